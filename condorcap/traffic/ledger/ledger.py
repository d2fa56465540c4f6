"""Picks the updates out of the traffic, and decides what became of each."""

from __future__ import annotations

from typing import Final

from condorcap.traffic.coverage import Coverage
from condorcap.traffic.flow import Endpoint, Flow, TcpFlow, UdpFlow
from condorcap.traffic.ledger.accounts import (
    POSSIBLY_VANISHED,
    REJECTED,
    AdAccount,
    History,
    Sender,
)
from condorcap.traffic.ledger.book import Book
from condorcap.traffic.ledger.origin import Origin
from dissectors import limits
from dissectors.cedar import datagrams
from dissectors.cedar.commands import COLLECTOR_PORT, INVALIDATIONS, NUMBERS, UPDATES
from dissectors.cedar.datagrams import DatagramMessage
from dissectors.cedar.message import Message
from dissectors.cedar.session import Session
from dissectors.cedar.sinful import parse_sinful
from dissectors.cedar.values import Malformed
from dissectors.network.icmp import IcmpError
from dissectors.packet import MILLISECOND

_INVALIDATE_KEY: Final = NUMBERS["DC_INVALIDATE_KEY"]
_OWN_AD: Final = NUMBERS["UPDATE_COLLECTOR_AD"]
_FIRST_UPDATES: Final = 8  # of a flow, that are searched for signs of forwarding
# A message's datagrams leave back to back, so only this near its edge can a capture cut one.
_EDGE: Final = 250 * MILLISECOND
_IDLE_SPELL: Final = 500 * MILLISECOND
# Sizes that tell an encrypted update from other messages when nothing else does.
_SMALLEST_CERTAIN_UPDATE: Final = 2000
_LARGEST_UPDATE: Final = 128 * limits.KIB


class Ledger:
    def __init__(self, overruns: limits.Overruns, coverage: Coverage, interval: int | None) -> None:
        self._coverage = coverage
        self._overruns = overruns
        self._origins: dict[int, Origin] = {}  # by flow id
        self._sessions: dict[str, Origin] = {}
        self._collectors: set[Endpoint] = set()
        self._forwarders: set[str] = set()  # collectors, by their own addresses
        self._short_messages: dict[str, int] = {}  # by sending host
        self.history = History(interval)
        self.book = Book(overruns, self.history, coverage)
        self.senders: dict[tuple[str, Endpoint, str], Sender] = {}
        self.forgotten_received = 0  # updates of the senders that `forget` dropped
        self.capture_start = 0
        self.capture_end: int | None = None  # known once the capture is over

    def worst_senders(self) -> list[Sender]:
        senders = [one for one in self.senders.values() if any(one.by_kind)]
        return sorted(senders, key=_harm, reverse=True)

    def worst_ads(self) -> list[AdAccount]:
        ads = [ad for one in self.senders.values() for ad in one.ads.values() if ad.sender is one]
        return sorted(ads, key=lambda ad: -ad.lost)

    def datagram(self, flow: UdpFlow, message: DatagramMessage, evicted: bool) -> bool:
        """Takes any UDP message, and says whether it is an update."""
        origin = self._origins.get(flow.id)
        update = self._is_udp_update(flow, message, origin)
        if update and origin is None:
            origin = self._new_origin(flow)
        if message.number is None:
            host = flow.client[0]
            if host in self._short_messages:
                self._short_messages[host] += 1
        elif origin is not None and message.idle_before is not None:
            self._follow_numbers(origin, message)
        certain = not message.complete and not evicted and self._was_lost(message)
        flow.received += message.complete
        flow.incomplete += certain
        if origin is None or not update:
            self._other(flow, message)
            return update
        self._follow_session(origin)
        if flow.received < _FIRST_UPDATES and self._is_forwarded(flow, message):
            origin.sender.forwards = True
        if message.complete:
            self.book.received(origin, message)
        elif certain or not self._is_cut(message):
            self.book.incomplete(origin, message, certain)
        if message.complete or certain:
            _count_datagrams(origin.sender, message)
        return True

    def stream_message(self, flow: TcpFlow, message: Message) -> bool:
        """Takes any TCP message, and says whether it is an update."""
        if message.handshake:
            if flow.session.auth_command in UPDATES:
                self._note_collector(flow.server)
                self._note_forwarder(flow.session)
            return False
        if message.from_client and (message.damaged or message.inferred) and not message.unfinished:
            known = self.senders.get((flow.client[0], flow.server, "tcp"))
            if known is not None:
                known.last_hole_frame = message.last_frame
        if message.name != "update" and not self._is_unlabelled_update(flow, message):
            self._other(flow, message)
            return False
        origin = self._origins.get(flow.id) or self._new_origin(flow)
        start_seen = message.frames > 0 and not (message.damaged and message.inferred)
        if origin is None or not start_seen:
            return True
        if not message.unfinished:
            self.book.received(origin, message)
        elif flow.tcp.ending == "reset":
            self.book.incomplete(origin, message, True)
            origin.sender.last_hole_frame = message.last_frame
        return True

    def refused(self, error: IcmpError) -> None:
        """An ICMP error about a UDP datagram. These are rate-limited, so some are never sent."""
        quoted = error.quoted
        collector = (quoted.destination, quoted.destination_port)
        update = quoted.source_port
        if datagrams.is_fragment(quoted.payload):
            update = update << 16 | datagrams.message_number(quoted.payload)
        elif quoted.payload and quoted.length < _SMALLEST_CERTAIN_UPDATE:
            return
        if error.kind != "port unreachable" or not self._is_collector(collector):
            return
        sender = self._sender(quoted.source, collector, "udp")
        if sender is not None and update not in sender.refused:
            sender.refused = [*sender.refused[-15:], update]
            self._reject(sender, "port unreachable", error.time, error.frame)

    def flow_closed(self, flow: Flow) -> None:
        origin = self._origins.pop(flow.id, None) if self._origins else None
        if origin is not None:
            origin.sender.origins -= 1
            for session_id in origin.session_ids:
                self._sessions.pop(session_id, None)

    def forget(self, before: int) -> None:
        """For a pass with no end: drops idle ads, and idle senders that never lost anything."""
        for key, sender in list(self.senders.items()):
            for name in [
                name for name, ad in sender.ads.items() if ad.seen < before and not ad.gaps
            ]:
                del sender.ads[name]
                self.book.tracked_ads -= 1
            if sender.last_time < before and not sender.episodes and not sender.origins:
                del self.senders[key]
                self.forgotten_received += sender.received
        hosts = {sender.host for sender in self.senders.values()}
        self._short_messages = {host: self._short_messages[host] for host in hosts}

    def _is_collector(self, server: Endpoint) -> bool:
        return server[1] == COLLECTOR_PORT or server in self._collectors

    def _note_collector(self, server: Endpoint) -> None:
        if len(self._collectors) < limits.TRACKED_HOSTS:
            self._collectors.add(server)

    def _note_forwarder(self, session: Session) -> None:
        if session.client_daemon != "COLLECTOR" or session.auth_command == _OWN_AD:
            return
        if session.client_address is not None and len(self._forwarders) < limits.TRACKED_HOSTS:
            self._forwarders.add(session.client_address)

    def _is_forwarded(self, flow: UdpFlow, message: DatagramMessage) -> bool:
        if not message.encrypted:
            return b"\0LastHeardFrom = " in message.payload  # only a collector adds it
        text = flow.session.client_address
        address = parse_sinful(text)
        if address is None or text in self._forwarders:
            return address is not None
        if address.sock is None:
            return address.port == COLLECTOR_PORT
        return address.sock.startswith("collector")

    def _is_udp_update(
        self, flow: UdpFlow, message: DatagramMessage, origin: Origin | None
    ) -> bool:
        if message.command is not None:
            return message.command in UPDATES
        if message.number is None:
            return message.size >= _SMALLEST_CERTAIN_UPDATE and self._is_collector(flow.server)
        return origin is not None or message.length > 2 or self._is_collector(flow.server)

    def _is_unlabelled_update(self, flow: TcpFlow, message: Message) -> bool:
        """An encrypted stream joined in the middle: only an update socket is never answered."""
        return (
            message.command is None
            and message.encrypted
            and message.from_client
            and _SMALLEST_CERTAIN_UPDATE <= message.size <= _LARGEST_UPDATE
            and flow.tcp.sides[1 - message.side].bytes == 0
            and self._is_collector(flow.server)
        )

    def _is_cut(self, message: DatagramMessage) -> bool:
        """Whether the capture's start or end accounts for everything that is missing."""
        first, last = min(message.parts), message.highest_index
        at_start = message.idle_before is None and message.time - self.capture_start < _EDGE
        at_end = self.capture_end is not None and self.capture_end - message.last_time < _EDGE
        return (
            last - first + 1 == message.fragments
            and (first == 0 or at_start)
            and (last == message.last_index or (at_end and not message.overtaken))
        )

    def _was_lost(self, message: DatagramMessage) -> bool:
        blind = self._coverage.was_blind(message.time - _EDGE, message.last_time + _EDGE)
        return not blind and not self._is_cut(message)

    def _sender(self, host: str, collector: Endpoint, transport: str) -> Sender | None:
        sender = self.senders.get((host, collector, transport))
        if sender is None:
            if len(self.senders) >= limits.TRACKED_HOSTS:
                self._overruns.count("tracked senders")
                return None
            sender = self.senders[host, collector, transport] = Sender(host, collector, transport)
            twin = self.senders.get((host, collector, "tcp" if transport == "udp" else "udp"))
            if twin is not None:
                sender.ads = twin.ads
            self._short_messages.setdefault(host, 0)
            self._note_collector(collector)
        return sender

    def _new_origin(self, flow: Flow) -> Origin | None:
        sender = self._sender(flow.client[0], flow.server, flow.transport)
        if sender is None:
            return None
        origin = self._origins[flow.id] = Origin(flow, sender)
        origin.short_messages = self._short_messages[sender.host]
        sender.origins += 1
        return origin

    def _follow_numbers(self, origin: Origin, message: DatagramMessage) -> None:
        if origin.readable:
            return
        origin.saw_step(message.advance)
        short_messages = self._short_messages[origin.sender.host]
        if message.advance > 1:
            self.book.jumped(origin, message, short_messages - origin.short_messages)
        origin.short_messages = short_messages

    def _follow_session(self, origin: Origin) -> None:
        session_id, known = origin.flow.session.id, origin.session_ids
        if session_id is not None and session_id not in known:
            known.append(session_id)
            self._sessions[session_id] = origin
            if len(known) > 2:
                self._sessions.pop(known.pop(0), None)

    def _other(self, flow: Flow, message: Message) -> None:
        if message.command == _INVALIDATE_KEY and message.from_client:
            try:
                origin = self._sessions.get(message.reader().string().partition("\n")[0])
            except Malformed:
                return
            if origin is not None and origin.sender.collector[0] == flow.client[0]:
                self._reject(origin.sender, "stale session", message.time, message.frame)
        elif message.name == "invalidation" and message.command in INVALIDATIONS:
            self._invalidate(flow, message)

    def _invalidate(self, flow: Flow, message: Message) -> None:
        """The collector drops the ad, so its next update starts afresh."""
        query = message.ad("query")
        sender = self.senders.get((flow.client[0], flow.server, flow.transport))
        if query is not None and sender is not None:
            ad = sender.ads.get(f"{query.text('TargetType')}\0{query.text('Name')}")
            if ad is not None:
                ad.sequence = ad.stored_sequence = None

    def _reject(self, sender: Sender, why: str, time: int, frame: int) -> None:
        self.book.enter(time, sender, None, REJECTED, 1)
        sender.note(why, time, frame, 1)


def _harm(sender: Sender) -> tuple[int, int, int]:
    missed = sender.lost + sender.by_kind[REJECTED]
    return missed, sender.by_kind[POSSIBLY_VANISHED], sender.received


def _count_datagrams(sender: Sender, message: DatagramMessage) -> None:
    sender.datagrams_received += message.fragments
    sender.lengths[message.length] = sender.lengths.get(message.length, 0) + 1
    after_idle_spell = (message.idle_before or 0) > _IDLE_SPELL
    sender.bursts += after_idle_spell
    if not message.complete:
        for position in message.missing:
            sender.datagrams_lost += 1
            sender.missing_by_position[position] = sender.missing_by_position.get(position, 0) + 1
            sender.bursts_beheaded += after_idle_spell and position == 0
