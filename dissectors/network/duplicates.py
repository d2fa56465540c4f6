"""Tells a second recording of one packet from a packet that was sent twice.

Both look alike, checksums aside, which offload makes worthless. The evidence, best first:
the copy was seen at another place (TTL, interface, VLAN); the sender numbers its packets
(IPv4 id); it came too soon for any sender; or the packets before it were repeated as well.
"""

from __future__ import annotations

from typing import Final

from librt.vecs import vec
from mypy_extensions import i64

from dissectors.packet import MILLISECOND, SECOND, SYN, TCP, Packet

_REMEMBERED: Final = 1024
_BUCKETS: Final = 8192
_LONGEST_SEARCH: Final = 64
_KEPT_PAYLOAD: Final = 2048

_WINDOW: Final = 100 * MILLISECOND  # below any retransmission time-out
_FORWARDING_WINDOW: Final = SECOND  # a router's queue can be this long
_SOONER_THAN_A_RETRANSMISSION: Final = 20_000


class _Sighting:
    """It copies what tells packets apart, so that their memory is used again while it is cached."""

    __slots__ = (
        "ack", "content", "destination", "ip_id", "older", "options", "place", "ports", "repeats",
        "seq", "serial", "shape", "source", "time",
    )  # fmt: skip

    def __init__(self) -> None:
        self.serial: i64 = 0
        self.older: i64 = 0  # the serial of the one before it in its bucket
        self.time = 0
        self.place: i64 = 0
        self.repeats: i64 = 0  # how often it came again at the same place
        self.ip_id: i64 = 0
        self.seq: i64 = 0
        self.ack: i64 = 0
        self.ports: i64 = 0
        self.shape: i64 = 0
        self.source = self.destination = ""
        self.options = self.content = b""

    def take(self, packet: Packet, content: bytes, place: i64) -> None:
        self.time, self.place, self.repeats = packet.time, place, 0
        self.ip_id, self.seq, self.ack = packet.ip_id, packet.seq, packet.ack
        self.ports, self.shape = _ports(packet), _shape(packet)
        self.source, self.destination = packet.source, packet.destination
        self.options, self.content = packet.options, content

    def is_of(self, packet: Packet, content: bytes) -> bool:
        return (
            self.ip_id == packet.ip_id
            and self.seq == packet.seq
            and self.ack == packet.ack
            and self.ports == _ports(packet)
            and self.shape == _shape(packet)
            and self.has_hosts_of(packet)
            # The snap length cuts a copy elsewhere when its link header is longer.
            and (self.options.startswith(packet.options) or packet.options.startswith(self.options))
            and (self.content.startswith(content) or content.startswith(self.content))
        )

    def has_hosts_of(self, packet: Packet) -> bool:
        return self.source == packet.source and self.destination == packet.destination


class DuplicateDetector:
    """A hash table over a ring of the latest packets, which never allocates or deletes."""

    __slots__ = ("_newest", "_ring", "_serial")

    def __init__(self) -> None:
        self._ring = [_Sighting() for _ in range(_REMEMBERED)]
        self._newest = vec[i64]([-_REMEMBERED] * _BUCKETS)  # serials
        self._serial: i64 = 0

    def is_duplicate(self, packet: Packet, place: i64) -> bool:
        """Remember `packet`. `place` stands for where on its path it was recorded."""
        bucket: i64 = packet.ip_id + packet.source_port + packet.length
        if packet.protocol == TCP:
            bucket += packet.seq + packet.ack + packet.destination_port
        elif not packet.ip_id:
            bucket += hash(packet.payload[:24]) & 0xFFFF
        bucket &= _BUCKETS - 1
        content, newest = _content(packet), self._newest[bucket]
        earlier = self._find(packet, content, newest)
        if earlier is not None:
            delay = abs(packet.time - earlier.time)
            if place != earlier.place:
                if delay <= _WINDOW or (delay <= _FORWARDING_WINDOW and packet.ip_id != 0):
                    return True
            elif delay <= _WINDOW:
                earlier.repeats += 1
                earlier.time = packet.time
                return self._is_copy(packet, earlier, delay)
        self._serial = serial = self._serial + 1
        sighting = self._ring[serial & (_REMEMBERED - 1)]
        sighting.older = newest
        sighting.serial = self._newest[bucket] = serial
        sighting.take(packet, content, place)
        return False

    def _find(self, packet: Packet, content: bytes, serial: i64) -> _Sighting | None:
        """The latest sighting of `packet` in the bucket that starts with that serial."""
        left = _LONGEST_SEARCH
        while left > 0 and serial > self._serial - _REMEMBERED:
            left -= 1
            sighting = self._ring[serial & (_REMEMBERED - 1)]
            if sighting.is_of(packet, content):
                return sighting
            serial = sighting.older
        return None

    def _is_copy(self, packet: Packet, earlier: _Sighting, delay: int) -> bool:
        """Judge a packet that came again at the same place."""
        is_resendable = packet.protocol == TCP and (packet.length > 0 or packet.flags & SYN != 0)
        if not delay or (is_resendable and delay < _SOONER_THAN_A_RETRANSMISSION):
            return True
        # Runs of repeated ACKs follow one another, so they need more witnesses.
        wanted = 2 if packet.length else 16
        before = self._predecessors(earlier.serial, packet, wanted)
        if packet.ip_id and not (before and before[0].ip_id == packet.ip_id):
            return True
        # A doubling capture point doubles every packet; a sender repeats only some.
        before = before or self._predecessors(earlier.serial, None, wanted)
        copies: i64 = min([sighting.repeats for sighting in before]) if before else 1
        return earlier.repeats % (copies + 1) != 0

    def _predecessors(self, serial: i64, like: Packet | None, wanted: i64) -> list[_Sighting]:
        """The last few packets before this one, between the same hosts as `like` if given."""
        found: list[_Sighting] = []
        stop: i64 = max(serial - _LONGEST_SEARCH, self._serial - _REMEMBERED, 0)
        while serial - 1 > stop and len(found) < wanted:
            serial -= 1
            sighting = self._ring[serial & (_REMEMBERED - 1)]
            if like is None or sighting.has_hosts_of(like):
                found.append(sighting)
        return found


def _ports(packet: Packet) -> i64:
    source: i64 = packet.source_port
    return source << 16 | packet.destination_port


def _shape(packet: Packet) -> i64:
    length: i64 = packet.length
    return ((length << 16 | packet.window) << 8 | packet.flags) << 8 | packet.protocol


def _content(packet: Packet) -> bytes:
    """A stand-in for its payload that is cheap to keep. On TCP, the numbers say what that is."""
    if packet.protocol == TCP:
        return b""
    if packet.length <= _KEPT_PAYLOAD:
        return packet.payload
    is_whole = len(packet.payload) == packet.length
    return b"%d" % hash(packet.payload) if is_whole else packet.payload[:64]
