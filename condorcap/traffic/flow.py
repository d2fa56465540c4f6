"""A flow: one TCP connection, one process's CEDAR datagrams to a peer, or a UDP endpoint pair."""

from __future__ import annotations

from typing import Final

from condorcap.traffic.distribution import Distribution
from condorcap.traffic.events import Events
from condorcap.traffic.route import Route
from condorcap.traffic.waits import Wait
from dissectors.cedar.commands import COLLECTOR_PORT
from dissectors.cedar.connection import CedarConnection
from dissectors.cedar.context import Context
from dissectors.cedar.datagrams import DatagramStream
from dissectors.cedar.message import Message
from dissectors.cedar.session import Session
from dissectors.packet import ACK, Packet
from dissectors.tcp.connection import Direction, ReassemblyBudget, TcpConnection
from dissectors.tcp.consumer import OUT_OF_ORDER, RESET, SYN_ACK_SENT, SYN_SENT, StreamConsumer

Endpoint = tuple[str, int]

_NOTHING_KNOWN: Final = Session()
_MOST_COMMANDS: Final = 32


class Flow(StreamConsumer):
    __slots__ = (
        "commands",
        "condor",
        "delays",
        "end",
        "first_frame",
        "icmp_error",
        "icmp_frame",
        "id",
        "message_count",
        "request",
        "start",
        "transport",
        "updates_read",
    )  # fmt: skip

    def __init__(self, id: int, transport: str, first: Packet) -> None:
        self.id = id
        self.transport = transport
        self.start = first.time
        self.end = first.time
        self.first_frame = first.frame
        self.condor = False  # CEDAR, or an attempt on an HTCondor address; final once closed
        self.commands: tuple[str, ...] = ()  # in order of first use
        self.message_count = 0
        self.updates_read = 0  # searched for addresses
        self.request: object = None  # observers.load keeps it here, to need no table by id
        self.delays: Distribution | None = None  # request to reply; on UDP, first to last fragment
        self.icmp_error: str | None = None  # the latest that one of its packets drew
        self.icmp_frame: int | None = None

    @property
    def client(self) -> Endpoint:
        """The end that issued the command, whoever dialled."""
        raise NotImplementedError

    @property
    def server(self) -> Endpoint:
        raise NotImplementedError

    @property
    def session(self) -> Session:
        raise NotImplementedError

    @property
    def loss_rate(self) -> float | None:
        """The share that the network lost: of data segments on TCP, of messages on UDP."""
        raise NotImplementedError

    def endpoint(self, side: int) -> Endpoint:
        """Side 0 sent the SYN or, on UDP, the first datagram."""
        return self.server if side else self.client

    @property
    def command(self) -> str | None:
        return self.commands[0] if self.commands else None

    def note_message(self, message: Message) -> None:
        self.message_count += 1
        if message.name == "DC_AUTHENTICATE" and self.session.relayed:
            self.commands = ()  # what the broker relays is the flow's command
        name = message.command_name
        routing = message.handshake and message.command != self.session.command
        if not name or routing or name == self.command:
            return
        if name not in self.commands and len(self.commands) < _MOST_COMMANDS:
            self.commands += (name,)

    def note_delay(self, duration: int) -> None:
        if self.delays is None:
            self.delays = Distribution()
        self.delays.add(duration)


class Watcher:
    """Is given each further packet of one connection. Compiled, that is quicker than a hook."""

    __slots__ = ()

    def packet(self, side: int, packet: Packet) -> None:
        raise NotImplementedError


class TcpFlow(Flow):
    __slots__ = (
        "_context", "_events", "_hole_times", "bulky", "cedar", "command_messages", "key",
        "lingering", "reset_shows_gap", "route", "security_start", "security_time",
        "syn_ack_options", "syn_options", "tcp", "wait", "watcher",
    )  # fmt: skip

    def __init__(
        self,
        id: int,
        first: Packet,
        context: Context,
        budget: ReassemblyBudget,
        events: Events,
    ) -> None:
        super().__init__(id, "tcp", first)
        self._context = context
        self._events = events
        self._hole_times = (0, 0)
        self.cedar: CedarConnection | None = None  # made by the first byte
        self.wait: Wait | None = None  # the silence since the latest message
        self.command_messages = 0  # from the client, after the handshake
        self.security_start = -1  # until it is seen
        self.security_time: int | None = None
        self.key: object = None  # in the table of flows
        self.route: Route | None = None  # ask `Routes.of`
        self.lingering = False  # closed, and kept for stragglers
        self.reset_shows_gap = False  # its numbers lie beyond all that was seen
        self.syn_options: bytes | None = None
        self.syn_ack_options: bytes | None = None
        self.bulky = False  # it has gone to `hooks.bulk`
        self.watcher: Watcher | None = None  # set by an observer
        self.tcp = TcpConnection(first, self, budget)

    @property
    def client_side(self) -> int:
        if self.cedar is not None:
            return self.cedar.client_side
        first, second = self.tcp.ports
        if self.tcp.saw_opening or second == COLLECTOR_PORT:
            return 0
        return 1 if first == COLLECTOR_PORT or first < min(second, 1024) else 0

    def side_of(self, packet: Packet) -> int:
        """Which side sent the packet, or -1 if it is not this connection's."""
        first, second = self.tcp.hosts
        first_port, second_port = self.tcp.ports
        source, destination = packet.source_port, packet.destination_port
        if source == first_port and destination == second_port and packet.source == first:
            return 0 if packet.destination == second else -1
        if source == second_port and destination == first_port and packet.source == second:
            return 1 if packet.destination == first else -1
        return -1

    def has_begun(self, side: int) -> bool:
        """Whether that side may be in the middle of a message."""
        cedar = self.cedar
        return cedar is None or cedar.searching or cedar.unfinished(side) is not None

    def direction(self, side: int) -> Direction:
        return self.tcp.sides[1] if side else self.tcp.sides[0]

    def endpoint(self, side: int) -> Endpoint:
        hosts, ports = self.tcp.hosts, self.tcp.ports
        return (hosts[1], ports[1]) if side else (hosts[0], ports[0])

    @property
    def client(self) -> Endpoint:
        return self.endpoint(self.client_side)

    @property
    def server(self) -> Endpoint:
        return self.endpoint(1 - self.client_side)

    @property
    def session(self) -> Session:
        cedar = self.cedar
        return cedar.session if cedar is not None and cedar.recognised else _NOTHING_KNOWN

    @property
    def loss_rate(self) -> float | None:
        first, second = self.tcp.sides
        lost = first.lost_segments + second.lost_segments
        repeats = first.retransmissions + second.retransmissions
        # A segment lost before the capture point was sent, though it is not among those seen.
        sent = max(first.data_segments + second.data_segments, repeats + lost)
        return lost / sent if sent else None

    def data(self, side: int, payload: bytes, time: int, frame: int) -> None:
        cedar = self.cedar or self._start_cedar()
        cedar.data(side, payload, time, frame)
        if cedar.foreign:
            self.tcp.ignore_payload()

    def gap(self, side: int, size: int) -> None:
        (self.cedar or self._start_cedar()).gap(side, size, self.tcp.last_time, self.tcp.last_frame)

    def event(self, kind: str, side: int, packet: Packet) -> None:
        if kind == OUT_OF_ORDER:
            first, second = self._hole_times
            self._hole_times = (first, packet.time) if side else (packet.time, second)
        elif kind == SYN_SENT:
            self.syn_options = packet.options
        elif kind == SYN_ACK_SENT:
            self.syn_ack_options = packet.options
        elif kind == RESET and not self.reset_shows_gap:
            sender, receiver = self.direction(side), self.direction(1 - side)
            self.reset_shows_gap = _is_beyond(sender, packet.seq) or (
                packet.flags & ACK != 0 and _is_beyond(receiver, packet.ack)
            )
        self._events.add(kind, side, packet)

    def take_turn(self, message: Message) -> Wait | None:
        """The wait that this message ends, if anyone was waiting."""
        if message.name == "DC_AUTHENTICATE":
            self.security_start, self.command_messages = message.time, 0
        elif message.handshake:
            if self.security_start >= 0 and message.frame == self.session.outcome_frame:
                self.security_time = max(message.last_time - self.security_start, 0)
        elif message.from_client:
            self.command_messages += 1
        wait, self.wait = self.wait, None if message.unfinished else Wait(message)
        if wait is None or not wait.is_ended_by(message):
            return None
        wait.end_with(
            message, self.tcp, self._hole_times[1] if message.side else self._hole_times[0]
        )
        return wait

    def linger(self) -> None:
        """It has closed, and is kept only for its last ACKs and resets."""
        self.lingering = True
        first, second = self.tcp.sides
        if self.cedar is not None and first.is_spent and second.is_spent:
            self.tcp.ignore_payload()
            self.cedar.retire()

    def _start_cedar(self) -> CedarConnection:
        expected = self.tcp.ports[0] == COLLECTOR_PORT or self.tcp.ports[1] == COLLECTOR_PORT
        self.cedar = CedarConnection(
            self._context, self.tcp.saw_opening, self.client_side, expected
        )
        return self.cedar


class UdpFlow(Flow):
    __slots__ = (
        "_client", "_server", "bytes_to_client", "bytes_to_server", "duplicates", "incomplete",
        "packets", "process", "received", "stream", "vanished",
    )  # fmt: skip

    def __init__(self, id: int, first: Packet, stream: DatagramStream | None) -> None:
        super().__init__(id, "udp", first)
        self.stream = stream  # None unless it is CEDAR
        self.condor = stream is not None
        self._client = (first.source, 0 if self.condor else first.source_port)
        self._server = (first.destination, first.destination_port)
        self.process = b""  # the id in its fragment headers
        self.packets = 0
        self.bytes_to_server = 0
        self.bytes_to_client = 0
        self.duplicates = 0
        self.received = 0  # messages
        self.incomplete = 0
        self.vanished = 0

    @property
    def client(self) -> Endpoint:
        return self._client

    @property
    def server(self) -> Endpoint:
        return self._server

    @property
    def session(self) -> Session:
        return _NOTHING_KNOWN if self.stream is None else self.stream.session

    @property
    def loss_rate(self) -> float | None:
        lost = self.incomplete + self.vanished
        return lost / (self.received + lost) if self.received + lost else None

    def carries(self, packet: Packet) -> bool:
        return (
            packet.source == self._client[0]
            and packet.destination == self._server[0]
            and packet.destination_port == self._server[1]
        )

    def count(self, packet: Packet) -> None:
        self.packets += 1
        self.end = max(self.end, packet.time)
        if packet.duplicate:
            self.duplicates += 1
        if self.condor or (
            packet.source_port == self._client[1] and packet.source == self._client[0]
        ):
            self.bytes_to_server += packet.length
        else:
            self.bytes_to_client += packet.length


def _is_beyond(side: Direction, number: int) -> bool:
    return side.numbering.anchored and side.numbering.offset(number, side.sent) > side.sent + 1
