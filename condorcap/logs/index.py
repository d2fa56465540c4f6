"""What is kept of a capture so that log lines can be looked up in it afterwards."""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterator
from typing import Final, NamedTuple

from condorcap.traffic.analyzer import Analyzer
from condorcap.traffic.flow import Endpoint, Flow, TcpFlow
from dissectors.cedar import datagrams
from dissectors.cedar.commands import SHARED_PORT_CONNECT
from dissectors.cedar.message import Message
from dissectors.cedar.resync import HEADER, HEADER_WITH_MAC
from dissectors.packet import FIN, RST, SECOND, SYN, Packet

# Landmarks, besides the names of commands and of security outcomes.
DIALLED: Final = "dialled"
UNANSWERED: Final = "unanswered"
GAVE_UP: Final = "gave up"  # one end broke a long silence by closing
SPOKE: Final = "spoke"  # data after a silence, as for a new command on an old connection
_LANDMARK_MESSAGES: Final = ("begin_execution", "job_exit")

RAW: Final = -1  # the body size of file contents, which have no header
NO_FRAGMENT: Final = -1
PACKET_FIELDS: Final = 7
# Places among those fields, which `Track.packets` lists.
FLAGS_AT: Final = 2
SEQUENCE_AT: Final = 3
LENGTH_AT: Final = 5
FRAME_FIELDS: Final = 3


class Track:
    """One flow. Side 0 dialled, or sent the first packet."""

    __slots__ = (
        "client_pid", "client_side", "closed", "closings", "commands", "condor", "end", "ends",
        "established", "frame", "frames", "gave_up", "id", "opened", "origins", "packets",
        "routing_size", "spoke", "start", "tcp",
    )  # fmt: skip

    def __init__(self, flow: Flow) -> None:
        self.id = flow.id
        self.tcp = isinstance(flow, TcpFlow)
        self.ends: tuple[Endpoint, Endpoint] = (flow.endpoint(0), flow.endpoint(1))
        self.start = self.end = flow.start
        self.spoke = 0  # when data last passed
        self.frame = flow.first_frame
        self.condor = self.opened = self.established = self.closed = False
        self.commands: tuple[str, ...] = ()
        self.client_side = 0
        self.client_pid: int | None = None
        self.closings: list[tuple[int, int] | None] = [None, None]  # first FIN or RST: time, frame
        self.gave_up: int | None = None  # the side that broke a long silence by closing
        self.origins = (0, 0)  # the sequence numbers of offset 0
        self.routing_size = 0  # of the client's request to a shared port
        # Of each side: time, frame, flags, sequence, acknowledgement, length and window.
        self.packets = (array("q"), array("q"))
        # Of each side's CEDAR frames: offset in the stream, size on the wire, size of the body.
        self.frames = (array("q"), array("q"))


class Mark(NamedTuple):
    time: int
    frame: int
    flow: int
    side: int  # that sent it
    size: int
    fragment: int
    last: int  # no fragment follows


class Marks:
    """Moments of the capture, filed under keys and found by time."""

    def __init__(self) -> None:
        self._values = array("q")
        self._rows: dict[Hashable, array[int]] = {}

    def add(self, mark: tuple[int, int, int, int, int, int, int], *keys: Hashable) -> None:
        row = len(self._values)
        self._values.extend(mark)
        for key in keys:
            rows = self._rows.get(key)
            if rows is None:
                rows = self._rows[key] = array("q")
            rows.append(row)

    def sort(self) -> None:
        for key, rows in self._rows.items():
            if len(rows) > 1:
                self._rows[key] = array("q", sorted(rows, key=self._values.__getitem__))

    def count(self, key: Hashable) -> int:
        return len(self._rows.get(key, ()))

    def between(self, key: Hashable, since: int, until: int, most: int) -> Iterator[Mark]:
        """Oldest first. Of too many, the latest."""
        rows, values = self._rows.get(key), self._values
        if rows is not None:
            first = bisect_left(rows, since, key=values.__getitem__)
            last = bisect_right(rows, until, first, key=values.__getitem__)
            for row in rows[max(first, last - most) : last]:
                yield tuple.__new__(Mark, values[row : row + 7])


class Index:
    """Give it an analyzer that selects everything, and call `finish` after the pass."""

    def __init__(self, analyzer: Analyzer) -> None:
        self.tracks: dict[int, Track] = {}
        self.by_port: dict[int, list[Track]] = {}  # TCP, by either port, oldest first
        self.client_ports: set[int] = set()
        self.datagrams = Marks()  # by source port
        self.landmarks = Marks()  # by name, and by name and either host
        self.pairs: set[tuple[str, str]] = set()  # of hosts that talk, both ways round
        self.hosts: set[str] = set()
        self.round_trips: dict[str, int] = {}  # from the capture point to a host and back
        self.point: str | None = None  # the host that the capture was taken on, if that shows
        self.start = self.end = 0
        self._in_every_flow: set[str] | None = None
        analyzer.hooks.packet.append(self._packet)
        analyzer.hooks.message.append(self._message)
        analyzer.hooks.update.append(self._message)
        analyzer.hooks.flow_closed.append(self._closed)

    def finish(self, start: int, end: int) -> None:
        self.start, self.end = start, end
        self.datagrams.sort()
        self.landmarks.sort()
        for tracks in self.by_port.values():
            tracks.sort(key=lambda track: track.start)
        if self._in_every_flow and len(self._in_every_flow) == 1:
            (self.point,) = self._in_every_flow

    def would_show(self, name: str) -> bool:
        """Commands are named in the clear, but these messages may be encrypted."""
        return name not in _LANDMARK_MESSAGES or self.landmarks.count(name) > 0

    def _track(self, flow: Flow) -> Track:
        track = self.tracks.get(flow.id)
        if track is None:
            track = self.tracks[flow.id] = Track(flow)
        return track

    def _packet(self, flow: Flow, packet: Packet) -> None:
        track = self._track(flow)
        host, port = track.ends[0]
        side = 0 if packet.source == host and port in (0, packet.source_port) else 1
        time, frame, size, payload = packet.time, packet.frame, packet.length, packet.payload
        if track.tcp:
            track.packets[side].extend(
                (time, frame, packet.flags, packet.seq, packet.ack, size, packet.window)
            )
            if packet.flags & (FIN | RST) and track.closings[side] is None:
                track.closings[side] = time, frame
            if packet.flags & SYN:
                track.spoke = time
            elif size > 1:  # a keep-alive may have one byte
                if time - track.spoke >= SECOND:
                    self._landmark(SPOKE, track, time, frame)
                track.spoke = time
        elif not packet.has_dns_port:
            fragment, last = NO_FRAGMENT, 1
            if datagrams.is_fragment(payload):
                fragment, last = payload[9] << 8 | payload[10], payload[8]
            self.datagrams.add(
                (time, frame, flow.id, side, size, fragment, last), packet.source_port
            )

    def _message(self, flow: Flow, message: Message) -> None:
        track = self._track(flow)
        if not track.tcp:
            if message.command_name:
                self._landmark(message.command_name, track, message.time, message.frame)
            return
        if message.name in _LANDMARK_MESSAGES:
            self._landmark(str(message.name), track, message.time, message.frame)
        frames, offset, sizes = track.frames[message.side], message.offset, message.frame_sizes
        if message.raw:
            frames.extend((offset, message.wire_size, RAW))
            return
        if offset == 0 and message.command == SHARED_PORT_CONNECT:
            track.routing_size = message.wire_size
        signed = message.wire_size == sum(sizes) + HEADER_WITH_MAC * len(sizes)
        header = HEADER_WITH_MAC if signed else HEADER
        for size in sizes:
            frames.extend((offset, header + size, size))
            offset += header + size

    def _closed(self, flow: Flow) -> None:
        track, session = self._track(flow), flow.session
        track.end, track.condor, track.commands = flow.end, flow.condor, flow.commands
        track.client_pid = session.client_pid
        first, second = track.ends[0][0], track.ends[1][0]
        self.hosts.update((first, second))
        self.pairs.update(((first, second), (second, first)))
        if flow.condor:
            both = {first, second}
            self._in_every_flow = (
                both if self._in_every_flow is None else both & self._in_every_flow
            )
        if not isinstance(flow, TcpFlow):
            return
        tcp = flow.tcp
        track.ends = (flow.endpoint(0), flow.endpoint(1))
        track.client_side, track.opened = flow.client_side, tcp.saw_opening
        track.closed = tcp.closed
        track.established = tcp.ending not in ("refused", "unanswered")
        track.origins = (tcp.sides[0].numbering.origin, tcp.sides[1].numbering.origin)
        self.client_ports.add(tcp.ports[0 if track.opened else track.client_side])
        for port in set(tcp.ports):
            self.by_port.setdefault(port, []).append(track)
        for host, time in ((second, tcp.sides[0].rtt_min), (first, tcp.sides[1].rtt_min)):
            if time is not None:
                self.round_trips[host] = min(time, self.round_trips.get(host, time))
        side = tcp.ended_by
        if (
            side is not None
            and (closing := track.closings[side])
            and _had_waited(track, side, closing[0])
        ):
            track.gave_up = side
            mark = (closing[0], closing[1], flow.id, side, 0, NO_FRAGMENT, 1)
            self.landmarks.add(mark, (GAVE_UP, track.ends[side][0]))
        names = [*flow.commands, *filter(None, [session.outcome])]
        if track.opened:
            names += [DIALLED] if track.established else [DIALLED, UNANSWERED]
        for name in names:
            self._landmark(name, track, flow.start, flow.first_frame)

    def _landmark(self, name: str, track: Track, time: int, frame: int) -> None:
        keys = {name, (name, track.ends[0][0]), (name, track.ends[1][0])}
        self.landmarks.add((time, frame, track.id, 0, 0, NO_FRAGMENT, 1), *keys)


def _had_waited(track: Track, side: int, closed: int) -> bool:
    """Whether the side sent no data in the second before it closed, last words apart."""
    values = track.packets[side]
    for at in range(len(values) - PACKET_FIELDS, -1, -PACKET_FIELDS):
        if values[at + LENGTH_AT] and values[at] < closed - SECOND // 10:
            return values[at] <= closed - SECOND
    return track.start <= closed - SECOND
