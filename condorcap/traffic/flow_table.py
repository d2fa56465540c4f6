"""The flows that are open: finding a packet's flow, and choosing the ones to close."""

from __future__ import annotations

from collections import deque
from typing import Final

from condorcap.traffic.events import Events
from condorcap.traffic.flow import Flow, TcpFlow, UdpFlow
from dissectors import limits
from dissectors.cedar import datagrams
from dissectors.cedar.context import Context
from dissectors.packet import SECOND, TCP, Packet
from dissectors.tcp.connection import ReassemblyBudget

Key = tuple[str, int, str, int]
ProcessKey = tuple[str, str, int, bytes]

_LINGER: Final = 60 * SECOND
_MOST_LINGERING: Final = 2000
_RECENT_MASK: Final = 1023
_UNANSWERED_IDLE: Final = 180 * SECOND  # longer than the kernel's gaps between SYNs
_FOREIGN_UDP_IDLE: Final = 600 * SECOND
IDLE_LIMIT: Final = 2 * 3600 * SECOND


def _pair(packet: Packet) -> Key:
    return _key(packet.source, packet.source_port, packet.destination, packet.destination_port)


def _key(one: str, one_port: int, other: str, other_port: int) -> Key:
    """The same for both directions."""
    if one_port < other_port or (one_port == other_port and one < other):
        return one, one_port, other, other_port
    return other, other_port, one, one_port


def _place(one_port: int, other_port: int) -> int:
    return (one_port + other_port) & _RECENT_MASK


class FlowTable:
    """Flows that leave the table gather in `closing`, for the caller to finish."""

    def __init__(self, context: Context, idle_limit: int, flows_before: int) -> None:
        self._context = context
        self._budget = ReassemblyBudget(context.overruns)
        self._idle_limit = idle_limit
        self._count = flows_before
        self._tcp: dict[object, TcpFlow] = {}
        self._recent: list[TcpFlow | None] = [None] * (_RECENT_MASK + 1)
        self._udp: dict[Key, UdpFlow] = {}
        self._processes: dict[ProcessKey, UdpFlow] = {}
        self._keys: dict[int, list[ProcessKey]] = {}  # of each CEDAR UDP flow, by its id
        self._latest_process: UdpFlow | None = None  # a message's fragments come in a row
        self._lingering: deque[TcpFlow] = deque()
        self.open: dict[int, Flow] = {}
        self.closing: list[Flow] = []
        self.events = Events()

    def recent(self, packet: Packet) -> TcpFlow | None:
        """A guess at the packet's connection, which spares the making and hashing of a key."""
        return self._recent[_place(packet.source_port, packet.destination_port)]

    def tcp(self, packet: Packet) -> TcpFlow:
        key: object = _pair(packet)  # so that compiled code makes one tuple of it
        flow = self._tcp.get(key)
        if flow is None or flow.tcp.is_reused_by(packet):
            if flow is not None:
                self._remove(flow)
            self._make_room()
            flow = TcpFlow(self._count, packet, self._context, self._budget, self.events)
            self.open[flow.id] = self._tcp[key] = flow
            flow.key = key
        self._recent[_place(packet.source_port, packet.destination_port)] = flow
        return flow

    def long_message(self, packet: Packet) -> UdpFlow:
        process = datagrams.process_id(packet.payload)
        flow = self._latest_process
        if flow is not None and flow.process == process and flow.carries(packet):
            return flow
        key = (packet.source, packet.destination, packet.destination_port, process)
        flow = self._processes.get(key)
        if flow is None:
            by_address = self._address_key(packet, packet.payload[datagrams.FRAGMENT_HEADER :])
            flow = self._processes.get(by_address)
            if flow is None or flow.process or not by_address[3]:
                flow = self._new_cedar_flow(packet)
            flow.process = process
            self._file(flow, key)
            if by_address[3]:
                self._file(flow, by_address)
        self._latest_process = flow
        return flow

    def short_message(self, packet: Packet) -> UdpFlow:
        """A short message has no process id, but may give its sender's address."""
        key = self._address_key(packet, packet.payload)
        flow = self._processes.get(key)
        if flow is None:
            flow = self._new_cedar_flow(packet)
            self._file(flow, key)
        return flow

    def foreign_udp(self, packet: Packet) -> UdpFlow:
        key = _pair(packet)
        flow = self._udp.get(key)
        if flow is None:
            self._make_room()
            flow = self._udp[key] = UdpFlow(self._count, packet, None)
            self.open[flow.id] = flow
        return flow

    def find(self, quoted: Packet) -> Flow | None:
        """The flow of a packet that an ICMP error quotes."""
        if quoted.protocol == TCP:
            return self._tcp.get(_pair(quoted))
        key = self._address_key(quoted, quoted.payload)
        if datagrams.is_fragment(quoted.payload):
            key = (key[0], key[1], key[2], datagrams.process_id(quoted.payload))
        return self._udp.get(_pair(quoted)) or self._processes.get(key)

    def linger(self, flow: TcpFlow) -> None:
        flow.linger()
        self._lingering.append(flow)
        if len(self._lingering) > _MOST_LINGERING:
            self._remove(self._lingering.popleft())

    def expire_closed(self, now: int) -> None:
        while self._lingering and abs(now - self._lingering[0].end) > _LINGER:
            self._remove(self._lingering.popleft())

    def expire_idle(self, now: int) -> None:
        for flow in [flow for flow in self.open.values() if now - flow.end > self._patience(flow)]:
            self._remove(flow)

    def expire_all(self) -> None:
        for flow in list(self.open.values()):
            self._remove(flow)
        self._lingering.clear()

    def _patience(self, flow: Flow) -> int:
        if isinstance(flow, TcpFlow):
            return self._idle_limit if flow.tcp.established else _UNANSWERED_IDLE
        return self._idle_limit if flow.condor else min(_FOREIGN_UDP_IDLE, self._idle_limit)

    def _address_key(self, packet: Packet, payload: bytes) -> ProcessKey:
        address = datagrams.sender_address(payload) or ""
        return packet.source, packet.destination, packet.destination_port, address.encode()

    def _new_cedar_flow(self, packet: Packet) -> UdpFlow:
        self._make_room()
        flow = UdpFlow(self._count, packet, datagrams.DatagramStream(self._context))
        self.open[flow.id] = flow
        return flow

    def _file(self, flow: UdpFlow, key: ProcessKey) -> None:
        self._processes[key] = flow
        self._keys.setdefault(flow.id, []).append(key)

    def _make_room(self) -> None:
        """For one more flow. At the limit the idlest go, those that never carried CEDAR first."""
        self._count += 1
        if len(self.open) >= limits.OPEN_FLOWS:
            ranked = sorted(self.open.values(), key=_worth_keeping)
            for flow in ranked[: limits.OPEN_FLOWS // 10]:
                self._context.overruns.count("open flows")
                self._remove(flow)

    def _remove(self, flow: Flow) -> None:
        if self.open.pop(flow.id, None) is None:
            return
        self.closing.append(flow)
        if isinstance(flow, TcpFlow):
            self._recent[_place(flow.tcp.ports[0], flow.tcp.ports[1])] = None
            del self._tcp[flow.key]
        elif not flow.condor:
            self._udp.pop(_key(flow.client[0], flow.client[1], *flow.server), None)
        else:
            self._latest_process = None
            for key in self._keys.pop(flow.id, []):
                if self._processes.get(key) is flow:
                    del self._processes[key]


def _worth_keeping(flow: Flow) -> tuple[bool, int]:
    return flow.message_count > 0, flow.end
