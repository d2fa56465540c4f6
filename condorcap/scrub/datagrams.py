"""CEDAR on UDP: a message is scrubbed whole, and dealt back to its fragments."""

from __future__ import annotations

from functools import partial
from typing import Final

from condorcap.scrub.cache import Cache
from condorcap.scrub.messages import scrub_payload
from condorcap.scrub.spool import Place, Spool
from condorcap.scrub.values import FILLER, Values, filler
from dissectors.cedar import datagrams
from dissectors.cedar.datagrams import FRAGMENT_HEADER, SECURITY_HEADER, DatagramMessage
from dissectors.packet import Packet

_MARK_SIZE: Final = 8


class _Part:
    __slots__ = ("is_cut", "payload", "places", "size", "start")

    def __init__(self, packet: Packet, start: int, places: list[Place]) -> None:
        self.payload = packet.payload
        self.start = start  # after its header
        self.size = len(packet.payload) - start
        self.is_cut = len(packet.payload) < packet.length
        self.places = places


class Datagrams:
    def __init__(self, spool: Spool, values: Values) -> None:
        self._spool = spool
        self._values = values
        self._pending: dict[int, dict[int | None, dict[int, _Part]]] = {}  # flow, number, index
        self._hosts: Cache[bytes] = Cache(partial(values.text.renaming.digest, size=4))

    def packet(self, flow: int, packet: Packet, places: list[Place]) -> None:
        payload, number, index, start = packet.payload, None, 0, 0
        if datagrams.is_fragment(payload):
            number, index = datagrams.message_number(payload), payload[9] << 8 | payload[10]
            start = FRAGMENT_HEADER
            self._spool.begin(places, self._fragment_header(payload))
        part = _Part(packet, start, places)
        earlier = self._pending.setdefault(flow, {}).setdefault(number, {}).setdefault(index, part)
        if earlier is not part:
            earlier.places = earlier.places + places

    def message(self, flow: int, message: DatagramMessage) -> None:
        parts = self._pending.get(flow, {}).pop(message.number, {})
        runs: list[list[_Part]] = [[]]
        for index in sorted(parts):
            if index and (index - 1 not in parts or parts[index - 1].is_cut):
                runs.append([])
            runs[-1].append(parts[index])
        is_opaque = message.encrypted
        for run in filter(None, runs):
            data = _content(run, message if run is runs[0] else None)
            if run is not runs[0]:
                new = filler(len(data)) if is_opaque else self._values.piece(data)
            elif message.encrypted or not data.startswith(message.payload):
                new = self._opening(data)
            else:
                new, is_opaque = scrub_payload(message, self._values, self._security_header(data))
            at = 0
            for part in run:
                self._spool.fill(part.places, part.start, new[at : at + part.size])
                at += part.size

    def forget(self, flow: int) -> None:
        self._pending.pop(flow, None)

    def alone(self, payload: bytes) -> bytes:
        """The start of a datagram that ICMP quotes, or whose other IP fragments may not come."""
        if not datagrams.is_fragment(payload):
            return self._opening(payload)
        rest = payload[FRAGMENT_HEADER:]
        new = filler(len(rest)) if any(payload[9:11]) else self._opening(rest)
        return self._fragment_header(payload) + new

    def _fragment_header(self, payload: bytes) -> bytes:
        """Old releases begin a process's id with its IP address."""
        return payload[:13] + self._hosts.of(payload[13:17]) + payload[17:FRAGMENT_HEADER]

    def _opening(self, data: bytes) -> bytes:
        header = self._security_header(data)
        rest = data[len(header) :]
        if not header or not data[5] & datagrams.IS_ENCRYPTED:
            return header + self._values.scrub(rest, False)
        # Two datagrams that were equal to the last byte would pass for one recorded twice.
        mark = self._values.text.renaming.digest(rest[:_MARK_SIZE], _MARK_SIZE)
        return header + (filler(_MARK_SIZE) + mark)[: len(rest)].ljust(len(rest), FILLER)

    def _security_header(self, data: bytes) -> bytes:
        """Its key ids stay, and its MAC goes."""
        if not data.startswith(datagrams.SECURITY_MAGIC) or len(data) < SECURITY_HEADER:
            return b""
        header = data[:SECURITY_HEADER]
        for flag, at, mac in [
            (datagrams.HAS_MAC, 6, datagrams.MAC_SIZE),
            (datagrams.IS_ENCRYPTED, 8, 0),
        ]:
            if data[5] & flag:
                size = data[at] << 8 | data[at + 1]
                key_id = data[len(header) : len(header) + size].decode("latin-1")
                words = (
                    self._values.text.words(key_id) if len(key_id) == size else "x" * len(key_id)
                )
                header += words.encode("latin-1") + filler(mac)
        return header[: len(data)]


def _content(run: list[_Part], message: DatagramMessage | None) -> bytes:
    """The first run is most often the whole message, and need not be joined again."""
    size = sum([part.size for part in run])
    if message is not None and message.complete and len(message.payload) == size:
        return message.payload
    return b"".join([part.payload[part.start :] for part in run])
