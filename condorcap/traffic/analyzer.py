"""The packet pass: the same for a file and for a live interface."""

from __future__ import annotations

from typing import Final

from condorcap.capture.info import CaptureInfo
from condorcap.traffic.coverage import Coverage
from condorcap.traffic.flow import Flow, TcpFlow, UdpFlow
from condorcap.traffic.flow_table import IDLE_LIMIT, FlowTable
from condorcap.traffic.hooks import Hooks
from condorcap.traffic.hosts import Hosts
from condorcap.traffic.latency import REASSEMBLY, Latency
from condorcap.traffic.ledger.ledger import Ledger
from condorcap.traffic.routes import Routes
from condorcap.traffic.selection import Selection
from dissectors import limits
from dissectors.cedar import datagrams
from dissectors.cedar.ciphers import Keyring
from dissectors.cedar.commands import COLLECTOR_PORT
from dissectors.cedar.context import Context
from dissectors.cedar.message import Message
from dissectors.network import dns, icmp
from dissectors.network.order import LEAP
from dissectors.packet import ACK, SECOND, SYN, TCP, UDP, Packet

_SWEEP_INTERVAL: Final = 30 * SECOND
CLOCK_JUMP: Final = 86400 * SECOND
_BULK: Final = 16 * limits.KIB
_FOREVER: Final = 2**62 - 1


class Analyzer:
    def __init__(
        self,
        info: CaptureInfo,
        selection: Selection | None = None,
        keyring: Keyring | None = None,
        loss_interval: int | None = None,
        idle_limit: int = IDLE_LIMIT,
        flows_before: int = 0,
    ) -> None:
        self.info = info
        self.selection = selection or Selection()
        self.hooks = Hooks()
        self.hosts = Hosts()
        self.routes = Routes()
        self.latency = Latency()
        self.coverage = Coverage()
        self.ledger = Ledger(info.overruns, self.coverage, loss_interval)
        self.counts_updates = True  # or else they skip the ledger, and go out as other messages
        self.now = 0  # the capture's time
        self.saw_condor = False  # selected or not
        self.since, self.until = 0, _FOREVER
        self._context = Context(info.overruns, keyring)
        self._narrowed = self.selection.narrows_flows
        self._flows = FlowTable(self._context, idle_limit, flows_before)
        self._reassembling: dict[int, UdpFlow] = {}
        self._searching: dict[int, TcpFlow] = {}
        self._last_tick = self._last_sweep = 0
        self._breaks = self._drop_spans = 0
        self._started = False

    def open_flows(self) -> list[Flow]:
        """The selected flows that have not yet gone to `hooks.flow_closed`."""
        return [flow for flow in self._flows.open.values() if self._classify(flow)]

    def feed(self, packets: list[Packet]) -> None:
        if packets and not self._started:
            self._start(self.info.start or packets[0].time)
        for start, end in self.info.breaks[self._breaks :]:
            self.coverage.blind(start, end)
            self._breaks += 1
        for start, end in self.info.drop_spans[self._drop_spans :]:
            self.coverage.blind(start, end)
        self._drop_spans = max(len(self.info.drop_spans) - 1, 0)  # the last may still grow
        for index, packet in enumerate(packets):
            if not 0 <= packet.time - self._last_tick < SECOND:
                self._follow_clock(packet, packets[min(index + 1, len(packets) - 1)])
            self.now = packet.time
            if packet.protocol == TCP:
                self._tcp(packet)
            elif packet.protocol == UDP:
                self._udp(packet)
            elif not packet.duplicate:
                self._icmp(packet)
            if self._flows.closing:
                self._close_flows()

    def advance(self, now: int) -> None:
        """Lets state expire. A live source calls this too, when no packet comes."""
        self.now = self._last_tick = now
        for udp in list(self._reassembling.values()):
            self._expire_datagrams(udp, now - datagrams.STALE_AFTER, False)
        for tcp in [flow for flow in self._searching.values() if now - flow.end > SECOND]:
            del self._searching[tcp.id]
            if tcp.cedar is not None:
                tcp.cedar.settle()
                self._take_messages(tcp)
        self._flows.expire_closed(now)
        if abs(now - self._last_sweep) > _SWEEP_INTERVAL:
            self._last_sweep = now
            self._flows.expire_idle(now)
        self._close_flows()
        self.ledger.book.settle(now)
        for hook in self.hooks.tick:
            hook(now)

    def forget(self, before: int, keep: set[str]) -> None:
        """For a pass with no end: drops idle ads and senders, and hosts that nothing refers to."""
        self.ledger.forget(before)
        self.routes.clear()
        self._context.forget_openings()
        hosts = set(keep)
        for sender in self.ledger.senders.values():
            hosts.update((sender.host, sender.collector[0]))
        for flow in self._flows.open.values():
            hosts.update((flow.client[0], flow.server[0]))
            flow.delays = None  # a few kB in a lasting flow, and only its own row shows them
        self.hosts.keep_only(hosts)

    def finish(self) -> None:
        """The capture is over."""
        self.ledger.capture_end = self.now
        self._flows.expire_all()
        self._close_flows()
        self.ledger.book.settle(None)

    def _start(self, time: int) -> None:
        self._started = True
        self.now = self._last_tick = self._last_sweep = self.ledger.capture_start = time
        if self.selection.since is not None:
            self.since = self.selection.since.resolve(time)
        if self.selection.until is not None:
            self.until = self.selection.until.resolve(time)

    def _follow_clock(self, packet: Packet, following: Packet) -> None:
        in_line = self.now - LEAP <= packet.time <= following.time + LEAP
        if not in_line and following.time >= self.now - LEAP:
            self.info.overruns.count("clock jump")
            packet.time = self.now  # one wild stamp must not expire everything
        elif abs(packet.time - self.now) > CLOCK_JUMP:
            self.info.overruns.count("clock jump")
            self.coverage.blind(min(self.now, packet.time), max(self.now, packet.time))
        if abs(packet.time - self._last_tick) >= SECOND:
            self.advance(packet.time)

    def _wanted(self, flow: Flow, time: int) -> bool:
        return self.since <= time <= self.until and (
            not self._narrowed or self.selection.wants(flow, self.hosts)
        )

    def _tcp(self, packet: Packet) -> None:
        flow = None if packet.flags & (SYN | ACK) == SYN else self._flows.recent(packet)
        side = -1 if flow is None else flow.side_of(packet)
        if flow is None or side < 0 or flow.tcp.is_reused_by(packet):
            flow = self._flows.tcp(packet)
            side = flow.side_of(packet)
        flow.end = max(flow.end, packet.time)
        if self.hooks.packet:
            self._pass_on(flow, packet)
        if self.hooks.segment and packet.length and self._is_news(flow, packet):
            for hook in self.hooks.segment:
                hook(flow, packet)
        flow.tcp.packet(side, packet)
        if self._flows.events.count:
            self._take_events(flow)
        cedar = flow.cedar
        if cedar is not None and not cedar.foreign:
            if cedar.messages:
                self._take_messages(flow)
            if cedar.searching:
                self._searching[flow.id] = flow
        if flow.watcher is not None:
            if not packet.duplicate and packet.time <= self.until:
                flow.watcher.packet(side, packet)
        elif not flow.bulky and flow.direction(side).bytes > _BULK:
            self._offer_bulk(flow, side)

    def _offer_bulk(self, flow: TcpFlow, side: int) -> None:
        if self._wanted(flow, self.now):
            flow.bulky = True
            for hook in self.hooks.bulk:
                hook(flow, side)

    def _take_events(self, flow: TcpFlow) -> None:
        events = self._flows.events
        if self._wanted(flow, self.now):
            for index in range(events.count):
                event = events.held[index]
                self.hooks.tell_event(flow, event.kind, event.side, event.packet)
        events.count = 0
        if flow.tcp.closed and not flow.lingering:
            self._flows.linger(flow)

    def _take_messages(self, flow: TcpFlow) -> None:
        cedar = flow.cedar
        if cedar is None or not cedar.recognised:
            return
        flow.condor = True
        for message in cedar.messages:
            self._note(flow, message)
            wait = flow.take_turn(message)
            if not self._wanted(flow, message.time):
                continue
            if wait is not None:
                if wait.is_reply and not wait.queued:
                    self.latency.add_reply(flow, self.routes.of(flow), wait)
                for hook in self.hooks.wait:
                    hook(flow, wait)
            is_update = self.counts_updates and self.ledger.stream_message(flow, message)
            self._publish(flow, message, is_update)
        cedar.messages.clear()

    def _udp(self, packet: Packet) -> None:
        long = datagrams.is_fragment(packet.payload)
        if long:
            flow = self._flows.long_message(packet)
        elif datagrams.is_short_message(packet):
            flow = self._flows.short_message(packet)
        else:
            flow = self._flows.foreign_udp(packet)
        flow.count(packet)
        if self.hooks.packet:
            self._pass_on(flow, packet)
        stream = flow.stream
        if packet.duplicate:
            return
        if stream is None:
            self._dns(flow, packet)
            return
        had_pending = len(stream.pending) > 0
        message = stream.fragment(packet) if long else stream.short(packet)
        if message is not None:
            self._take_datagram(flow, message, False)
        elif not had_pending:
            self._reassembling[flow.id] = flow
        if self._context.datagram_bytes > limits.PENDING_UDP_BYTES:
            self._shed_datagrams()

    def _take_datagram(
        self, flow: UdpFlow, message: datagrams.DatagramMessage, evicted: bool
    ) -> None:
        self._note(flow, message)
        if not self._wanted(flow, message.time):
            return
        if message.complete and message.fragments > 1:
            spread = message.last_time - message.time
            flow.note_delay(spread)
            self.latency.add(message.command_name, flow.server, REASSEMBLY, spread)
        is_update = self.counts_updates and self.ledger.datagram(flow, message, evicted)
        self._publish(flow, message, is_update)

    def _expire_datagrams(self, flow: UdpFlow, before: int, evicted: bool) -> None:
        if flow.stream is not None:
            for message in flow.stream.expire(before):
                if evicted:
                    self.info.overruns.count("pending UDP fragments")
                self._take_datagram(flow, message, evicted)
            if not flow.stream.pending:
                self._reassembling.pop(flow.id, None)

    def _shed_datagrams(self) -> None:
        """Content goes first, which changes no count. Then the flows that hold the most."""
        for flow in self._reassembling.values():
            for _ in range(flow.stream.lighten() if flow.stream else 0):
                self.info.overruns.count("content of unfinished UDP messages")
        for flow in sorted(self._reassembling.values(), key=_pending_bytes, reverse=True):
            if self._context.datagram_bytes > limits.PENDING_UDP_BYTES * 3 // 4:
                self._expire_datagrams(flow, _FOREVER, True)

    def _note(self, flow: Flow, message: Message) -> None:
        self.saw_condor = True
        flow.note_message(message)
        # Every update of a process gives the same addresses.
        if message.name != "update" or flow.updates_read < 2:
            flow.updates_read += message.name == "update" and not message.damaged
            self.hosts.learn(flow, message)

    def _publish(self, flow: Flow, message: Message, is_update: bool) -> None:
        if is_update:
            for hook in self.hooks.update:
                hook(flow, message)
        else:
            self.hooks.tell_message(flow, message)

    def _is_news(self, flow: Flow, packet: Packet) -> bool:
        return not packet.duplicate and self._wanted(flow, packet.time)

    def _pass_on(self, flow: Flow, packet: Packet) -> None:
        if self._is_news(flow, packet):
            for hook in self.hooks.packet:
                hook(flow, packet)

    def _dns(self, flow: UdpFlow, packet: Packet) -> None:
        if packet.has_dns_port:
            message = dns.parse(packet.payload) if self.hooks.dns else None
            if message is not None and self._wanted(flow, packet.time):
                for hook in self.hooks.dns:
                    hook(flow, packet, message)

    def _icmp(self, packet: Packet) -> None:
        self.coverage.note_ports(0, 0)
        error = icmp.parse_error(packet)
        if error is None:
            return
        flow = self._flows.find(error.quoted)
        if flow is not None:
            flow.icmp_error, flow.icmp_frame = error.kind, error.frame
        if flow is None and (self._narrowed or not self.since <= error.time <= self.until):
            return
        if flow is None or self._wanted(flow, error.time):
            if error.quoted.protocol == UDP:
                self.ledger.refused(error)
            for hook in self.hooks.icmp:
                hook(flow, error)

    def _close_flows(self) -> None:
        closing, self._flows.closing = self._flows.closing, []
        for flow in closing:
            if isinstance(flow, UdpFlow):
                self._expire_datagrams(flow, _FOREVER, self.ledger.capture_end is None)
            elif isinstance(flow, TcpFlow):
                self._finish_streams(flow)
        for flow in closing:
            self.ledger.flow_closed(flow)
            self.coverage.note_ports(flow.client[1], flow.server[1])
            if self._classify(flow):
                if flow.condor and isinstance(flow, TcpFlow):
                    self.latency.add_opening(flow, self.routes.of(flow))
                    self.coverage.add(flow)
                for hook in self.hooks.flow_closed:
                    hook(flow)

    def _finish_streams(self, flow: TcpFlow) -> None:
        if self._searching:
            self._searching.pop(flow.id, None)
        flow.tcp.finish()
        self._flows.events.count = 0
        if flow.cedar is not None:
            flow.cedar.finish()
            self._take_messages(flow)

    def _classify(self, flow: Flow) -> bool:
        """Marks an attempt on an HTCondor address as HTCondor's; says if the flow is selected."""
        if (
            isinstance(flow, TcpFlow)
            and not flow.condor
            and not (flow.cedar and flow.cedar.foreign)
        ):
            ends = [flow.server] if flow.tcp.saw_opening else [flow.server, flow.client]
            flow.condor = any(
                end[1] == COLLECTOR_PORT or end in self.hosts.advertised for end in ends
            )
        self.saw_condor = self.saw_condor or flow.condor
        return flow.end >= self.since and self._wanted(flow, max(flow.start, self.since))


def _pending_bytes(flow: UdpFlow) -> int:
    return sum([message.held for message in flow.stream.pending.values()]) if flow.stream else 0
