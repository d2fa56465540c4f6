"""Totals over HTCondor's flows: by path, by listener, and overall."""

from __future__ import annotations

from typing import Final

from condorcap.traffic.flow import Endpoint, Flow, TcpFlow
from condorcap.traffic.route import Route
from dissectors import limits
from dissectors.cedar.commands import COLLECTOR_PORT, QUERIES, UPDATES
from dissectors.packet import SECOND
from dissectors.tcp.direction import Direction

DEFAULT_SOCKET: Final = "collector"  # SHARED_PORT_DEFAULT_ID

_MOST_PATHS: Final = 2 * limits.TRACKED_HOSTS
_MOST_LABELS: Final = 200
_MOST_SERVED: Final = 300
_STUCK_AFTER: Final = 2 * SECOND
_NOTHING: Final = (0, 0, 0)


class Path:
    """What one host sent to another."""

    __slots__ = (
        "answers_sooner", "first_heard", "first_loss", "last_heard", "last_loss", "last_opened",
        "longest_survived_silence", "lossy_flows", "lost", "mark", "old", "opened_frame",
        "opened_port", "segments", "since",
    )  # fmt: skip

    def __init__(self) -> None:
        self.segments = 0  # of data, on connections that kept working
        self.lost = 0
        self.lossy_flows = 0
        self.first_loss: tuple[int, int, int] | None = None  # frame, flow and its start
        self.last_loss = 0
        self.longest_survived_silence = 0
        self.first_heard = 0  # the start of the earliest flow that it was heard on
        self.last_heard = 0  # other than by a SYN or a reset
        self.answers_sooner = 0  # handshakes in which it did, less those in which its peer did
        self.last_opened = 0  # a connection that was accepted
        self.opened_frame = 0
        self.opened_port = 0
        # Segments, lost ones and lossy flows, as of the latest `Totals.age` and the one before.
        self.mark = self.old = _NOTHING
        self.since = 0  # the time of the one before

    def lately(self) -> Path:
        """Its loss, less what has aged."""
        if not self.since:
            return self
        path = Path()
        path.segments = max(self.segments - self.old[0], 0)
        path.lost = max(self.lost - self.old[1], 0)
        path.lossy_flows = max(self.lossy_flows - self.old[2], min(path.lost, 1))
        path.last_loss = self.last_loss
        if self.first_loss is not None:
            frame, flow, start = self.first_loss
            path.first_loss = (frame, flow, max(start, self.since))
        return path

    def absorb(self, other: Path) -> None:
        self.segments += other.segments
        self.lost += other.lost
        self.lossy_flows += other.lossy_flows
        self.old, self.since = other.old, other.since
        self.note_loss(other.first_loss)
        self.last_loss = max(self.last_loss, other.last_loss)
        self.note_silence(other.longest_survived_silence)
        self.note_heard(other.first_heard, other.last_heard)
        self.answers_sooner += other.answers_sooner
        self.note_opening(other.last_opened, other.opened_frame, other.opened_port)

    def note_heard(self, first: int, last: int) -> None:
        if last > 0:
            self.first_heard = min(self.first_heard or first, first)
            self.last_heard = max(self.last_heard, last)

    def note_loss(self, loss: tuple[int, int, int] | None) -> None:
        if loss is not None and (self.first_loss is None or loss[0] < self.first_loss[0]):
            self.first_loss = loss

    def note_silence(self, survived: int) -> None:
        self.longest_survived_silence = max(self.longest_survived_silence, survived)

    def note_opening(self, time: int, frame: int, port: int) -> None:
        if time > self.last_opened:
            self.last_opened, self.opened_frame, self.opened_port = time, frame, port


class Listener:
    """When a collector, or another daemon on its port, was in use."""

    __slots__ = (
        "_listed", "first_used", "is_collector", "last_datagram", "last_served", "served", "sockets"
    )  # fmt: skip

    def __init__(self, first_used: int) -> None:
        self.first_used = first_used
        self.last_served = 0  # the start of a connection on which it spoke
        self.served: list[int] = []  # the latest such starts, about one a second
        self._listed = 0  # the last of them
        self.sockets: set[str] = set()  # the ids behind a shared port that the collector spoke at
        self.last_datagram = 0
        self.is_collector = False

    def absorb(self, other: Listener) -> None:
        self.first_used = min(self.first_used, other.first_used)
        self.last_served = max(self.last_served, other.last_served)
        self.last_datagram = max(self.last_datagram, other.last_datagram)
        self.is_collector = self.is_collector or other.is_collector
        self.served = other.served + self.served
        self.sockets = self.sockets | other.sockets

    def note_answer(self, flow: Flow) -> None:
        socket = flow.session.shared_port_id or DEFAULT_SOCKET
        if socket not in self.sockets and len(self.sockets) < _MOST_LABELS:
            if calls_collector(flow):
                self.sockets.add(socket)
            elif socket != DEFAULT_SOCKET:
                return  # another daemon says nothing of the collector beside it
        self.last_served = max(self.last_served, flow.start)
        if abs(flow.start - self._listed) >= SECOND or not self.served:
            self._listed = flow.start
            self.served.append(flow.start)
            if len(self.served) > _MOST_SERVED:
                self.served.pop(0)


class Totals:
    def __init__(self, overruns: limits.Overruns) -> None:
        self._overruns = overruns
        self.paths: dict[tuple[str, str], Path] = {}
        self.listeners: dict[Endpoint, Listener] = {}
        # Flows, by how they ended and by what their openings said.
        self.endings: dict[str, int] = {}
        self.commands: dict[str, int] = {}
        self.versions: dict[str, int] = {}
        self.ciphers: dict[str, int] = {}  # "" is none
        self.new_sessions: dict[str, int] = {}  # by method; "" is none
        self.resumed = 0
        self.joined_late = 0
        self.spurious = 0

    def add_flow(self, flow: Flow, undelivered: bool, route: Route | None = None) -> None:
        """A route remembers its rows, so it goes to one Totals only."""
        session = flow.session
        if flow.commands:
            _count(self.commands, flow.commands[0], 1)
        if session.client_version is not None:
            _count(self.versions, session.client_version, 1)
        if session.encrypted is not None:
            _count(self.ciphers, (session.cipher or "unknown") if session.encrypted else "", 1)
        if isinstance(flow, TcpFlow):
            self._add_connection(flow, undelivered, route)
        else:
            self._path(flow.client[0], flow.server[0]).note_heard(flow.start, flow.end)
            listener = self._listener(flow, None)
            if listener is not None:
                listener.last_datagram = max(listener.last_datagram, flow.end)

    def absorb(self, other: Totals) -> None:
        """Adds the other's totals, which it leaves as they are."""
        for pair, path in self.paths.items():
            if pair in other.paths:
                path.absorb(other.paths[pair])
        for end, listener in self.listeners.items():
            if end in other.listeners:
                listener.absorb(other.listeners[end])
        self.paths = other.paths | self.paths
        self.listeners = other.listeners | self.listeners
        for mine, theirs in zip(self._labelled(), other._labelled(), strict=True):
            for label, count in theirs.items():
                _count(mine, label, count)
        self.resumed += other.resumed
        self.joined_late += other.joined_late
        self.spurious += other.spurious

    def age(self, whole: Totals, before: int) -> None:
        """`whole` has the open flows too, some of which last for weeks."""
        for pair, now in whole.paths.items():
            path = self._path(pair[0], pair[1])
            path.note_heard(now.first_heard, now.last_heard)
            path.old, path.mark = path.mark, (now.segments, now.lost, now.lossy_flows)
            path.since = before
            if path.last_loss < before:
                path.first_loss = None

    def _labelled(self) -> list[dict[str, int]]:
        return [self.endings, self.commands, self.versions, self.ciphers, self.new_sessions]

    def _add_connection(self, flow: TcpFlow, undelivered: bool, route: Route | None) -> None:
        tcp, session = flow.tcp, flow.session
        first, second = tcp.sides
        _count(self.endings, tcp.ending, 1)
        if not tcp.established:
            self._path(tcp.hosts[0], tcp.hosts[1])
            return
        forward, backward = self._both_paths(flow, route)
        if session.resumed:
            self.resumed += 1
        elif session.resumed is not None:
            _count(self.new_sessions, session.method or "", 1)
        if tcp.saw_opening:
            forward.note_opening(max(flow.start, tcp.last_syn_time), flow.first_frame, tcp.ports[1])
        else:
            self.joined_late += 1
        self._add_direction(flow, first, forward, undelivered)
        self._add_direction(flow, second, backward, undelivered)
        if first.handshake_rtt >= 0 and second.handshake_rtt >= 0:
            vote = 1 if second.handshake_rtt < first.handshake_rtt else -1
            forward.answers_sooner += vote
            backward.answers_sooner -= vote
        listener = self._listener(flow, route)
        if listener is not None and (first if flow.client_side else second).sent > 0:
            listener.note_answer(flow)

    def _add_direction(self, flow: TcpFlow, side: Direction, path: Path, dead: bool) -> None:
        if flow.tcp.reset_by != side.side:
            path.note_heard(flow.start, side.last_time)
        path.note_silence(flow.tcp.longest_survived_silence)
        if dead or side.last_repair_time - side.acked_time > _STUCK_AFTER:
            return  # its repeats say that the path is dead, not how lossy it is
        path.segments += side.data_segments
        if side.repairs is not None:
            self.spurious += side.spurious_retransmissions
            if side.lost_segments > 0:
                path.lost += side.lost_segments
                path.lossy_flows += 1
                path.last_loss = max(path.last_loss, side.last_repair_time)
                path.note_loss((side.first_loss_frame or flow.first_frame, flow.id, flow.start))

    def _both_paths(self, flow: TcpFlow, route: Route | None) -> tuple[Path, Path]:
        """From the host that opened the connection, and back."""
        if route is not None and isinstance(route.outward, Path) and isinstance(route.inward, Path):
            return route.outward, route.inward
        opener, accepter = flow.tcp.hosts
        outward, inward = self._path(opener, accepter), self._path(accepter, opener)
        if route is not None and len(self.paths) < _MOST_PATHS:
            route.outward, route.inward = outward, inward
        return outward, inward

    def _path(self, source: str, destination: str) -> Path:
        path = self.paths.get((source, destination))
        if path is None:
            path = Path()
            if len(self.paths) < _MOST_PATHS:
                self.paths[source, destination] = path
            else:
                self._overruns.count("tracked paths")
        return path

    def _listener(self, flow: Flow, route: Route | None) -> Listener | None:
        server, is_collector = flow.server, calls_collector(flow)
        if not is_collector and server[1] != COLLECTOR_PORT:
            return None
        known = None if route is None else route.listener
        listener = known if isinstance(known, Listener) else self.listeners.get(server)
        if listener is None:
            if len(self.listeners) >= limits.TRACKED_HOSTS:
                return None
            listener = self.listeners[server] = Listener(flow.start)
        if route is not None:
            route.listener = listener
        listener.first_used = min(listener.first_used, flow.start)
        listener.is_collector = listener.is_collector or is_collector
        return listener


def calls_collector(flow: Flow) -> bool:
    """A startd answers queries too, but only on a port or under an id of its own."""
    session = flow.session
    command = session.command if session.auth_command is None else session.auth_command
    return command in UPDATES or (
        command in QUERIES
        and flow.server[1] == COLLECTOR_PORT
        and session.shared_port_id in (None, DEFAULT_SOCKET)
    )


def _count(counts: dict[str, int], label: str, count: int) -> None:
    earlier = counts.get(label)
    if earlier is not None:
        counts[label] = earlier + count
    elif len(counts) < _MOST_LABELS:
        counts[label] = count
