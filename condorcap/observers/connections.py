"""Follows HTCondor's connections through the pass, and sums them up on request."""

from __future__ import annotations

from typing import Final

from condorcap.observers import incidents as kinds
from condorcap.observers.failures import examine
from condorcap.observers.incidents import Incident, Incidents, Sign, on_flow
from condorcap.observers.paths import Totals, calls_collector
from condorcap.observers.silences import (
    EXPECTED,
    GUESSED,
    LEAST_SILENCE,
    LEAST_STALL,
    NOT_READING,
    PLAIN,
    ended_silence,
    is_expected,
    round_pause,
    unread_opening,
)
from condorcap.traffic.analyzer import Analyzer
from condorcap.traffic.flow import Endpoint, Flow, TcpFlow
from condorcap.traffic.waits import Wait
from dissectors import limits
from dissectors.cedar import session as outcomes
from dissectors.cedar.commands import COLLECTOR_PORT, release
from dissectors.cedar.message import NOBODY, PEER, Message
from dissectors.cedar.values import INTEGER_SIZE
from dissectors.network.icmp import IcmpError
from dissectors.packet import ACK, SECOND, TCP, Packet
from dissectors.tcp.consumer import ESTABLISHED, RESET, SYN_SENT, WINDOW_PROBE

# What a `Sign` is.
CONNECTION: Final = "connection"
KEEP_ALIVE: Final = "keep-alive"
DATAGRAM: Final = "unreadable datagram"  # not an update

_MOST_FILE_STREAMS: Final = 10_000
_LONGEST_UNSEEN: Final = 3600 * SECOND  # across a blind spell, a longer silence is a clock's jump


class _Contact:
    """The latest sign that one host reaches another."""

    __slots__ = ("frame", "opened", "time", "what")

    def __init__(self) -> None:
        self.time = self.frame = 0
        self.what = ""
        self.opened = 0  # its latest connection


class Connections:
    def __init__(self, analyzer: Analyzer, incidents: Incidents) -> None:
        self._analyzer = analyzer
        self._incidents = incidents
        self._closed = Totals(analyzer.info.overruns)
        self._contacts: dict[tuple[str, str], _Contact] = {}  # by source and destination
        # By flow id, until the flow closes.
        self._reverse: dict[int, Sign] = {}
        self._reporters: dict[int, str] = {}
        self._disowned: set[int] = set()
        self._closed_windows: dict[int, Incident] = {}
        self._rounds: dict[int, Sign] = {}  # the latest message, if the negotiator is to go on
        # Where a standard universe file stream was said to be: who said so, and in which frame.
        self._file_streams: dict[Endpoint, tuple[str, int]] = {}
        hooks = analyzer.hooks
        hooks.on_events([SYN_SENT, ESTABLISHED, RESET, WINDOW_PROBE], self._event)
        hooks.on_commands(["ALIVE", "NEGOTIATE", "DC_INVALIDATE_KEY", None], self._message)
        hooks.on_names(["get_file_stream reply", "put_file_stream reply"], self._file_stream)
        hooks.wait.append(self._wait)
        hooks.icmp.append(self._icmp)
        hooks.flow_closed.append(self._flow_closed)

    def so_far(self, incidents: Incidents) -> Totals:
        """The totals of all flows. The incidents of the open ones go into that store."""
        totals = Totals(limits.Overruns())
        for flow in self._analyzer.open_flows():
            self._add(totals, incidents, flow)
        totals.absorb(self._closed)
        return totals

    def age(self, before: int) -> None:
        self._closed.age(self.so_far(Incidents(limits.Overruns())), before)

    def forget(self, before: int) -> set[str]:
        """Drops idle paths that never had trouble, and gives the hosts of the others."""
        closed = self._closed
        troubled = self._incidents.hosts()
        # The latest stays, since no path at all means that no traffic was seen.
        cut = min(before, max([path.last_heard for path in closed.paths.values()], default=0))
        closed.paths = {
            pair: path
            for pair, path in closed.paths.items()
            if path.lately().lost or path.last_heard >= cut or troubled.issuperset(pair)
        }
        self._contacts = {pair: one for pair, one in self._contacts.items() if one.time >= before}
        kept = troubled | {host for pair in closed.paths for host in pair}
        closed.listeners = {end: one for end, one in closed.listeners.items() if end[0] in kept}
        return kept

    def _flow_closed(self, flow: Flow) -> None:
        self._add(self._closed, self._incidents, flow)
        if self._disowned:
            self._disowned.discard(flow.id)
        if self._reverse or self._reporters or self._closed_windows or self._rounds:
            self._rounds.pop(flow.id, None)
            self._reverse.pop(flow.id, None)
            self._reporters.pop(flow.id, None)
            self._closed_windows.pop(flow.id, None)

    def _add(self, totals: Totals, incidents: Incidents, flow: Flow) -> None:
        if not flow.condor:
            return
        undelivered, route = False, None
        if isinstance(flow, TcpFlow):
            disowned = bool(self._disowned) and flow.id in self._disowned
            found = examine(flow, self._analyzer.now, disowned)
            if not found:
                self._enter(incidents, flow, unread_opening(flow))
            for incident in found:
                undelivered = undelivered or incident.kind == kinds.UNDELIVERED
                incident.reverse = self._reverse.get(flow.id)
                if incident.kind == kinds.UNREACHABLE:
                    incident.note = self._reporters.get(flow.id)
                incident.announced = self._file_streams.get(incident.target)
                self._enter(incidents, flow, incident)
            if self._closed_windows:
                self._enter(incidents, flow, self._closed_windows.get(flow.id))
            if self._rounds and flow.id in self._rounds:
                last, now = self._rounds[flow.id], self._analyzer.now
                self._enter(incidents, flow, round_pause(flow, last, None, now))
            if totals is self._closed:
                route = self._analyzer.routes.of(flow)
        totals.add_flow(flow, undelivered, route)

    def _enter(self, incidents: Incidents, flow: TcpFlow, incident: Incident | None) -> None:
        analyzer = self._analyzer
        if incident is None or incident.end < analyzer.since or incident.start > analyzer.until:
            return
        hosts = analyzer.hosts
        client = hosts.client_daemon(flow)
        server = "collector" if calls_collector(flow) else hosts.server_daemon(flow)
        to_server = incident.target == flow.server
        incident.daemon = server if to_server else client
        if not flow.tcp.established and incident.target in hosts.advertised:
            # Behind a shared port the id was never sent, but a master is seldom called.
            meant = [one for one in hosts.advertised[incident.target].daemons if one != "master"]
            incident.daemon = meant[0] if len(meant) == 1 else incident.daemon
        if flow.command == "NEGOTIATE":
            incident.daemon = "schedd" if to_server else "negotiator"
        if incident.kind in (kinds.SILENCE, kinds.ROUND_PAUSE):
            blind = analyzer.coverage.was_blind(incident.start, incident.end)
            if blind and incident.duration > _LONGEST_UNSEEN:
                return
            _describe_silence(flow, incident, client, server)
        incidents.add(incident)

    def _wait(self, flow: TcpFlow, wait: Wait) -> None:
        if wait.duration >= LEAST_SILENCE:
            self._enter(self._incidents, flow, ended_silence(flow, wait))

    def _event(self, flow: TcpFlow, kind: str, side: int, packet: Packet) -> None:
        tcp = flow.tcp
        if kind == ESTABLISHED:
            self._sign(tcp.hosts, flow.start, flow.first_frame, CONNECTION).opened = flow.start
        elif kind == SYN_SENT and tcp.syns > 1:
            own = self._contacts.get(tcp.hosts)
            back = self._contacts.get((tcp.hosts[1], tcp.hosts[0]))
            if back is not None and back.time > (0 if own is None else own.opened):
                self._reverse[flow.id] = Sign(back.time, back.frame, back.what)
        elif kind == RESET:
            if packet.frame == tcp.ended_frame and not (flow.reset_shows_gap or packet.flags & ACK):
                self._disowned.add(flow.id)
        elif kind == WINDOW_PROBE:
            sender = flow.direction(side)
            if sender.acked_time and packet.time - sender.acked_time >= LEAST_STALL:
                self._window_stays_closed(flow, side, sender.acked_time, sender.acked_frame)

    def _window_stays_closed(self, flow: TcpFlow, side: int, since: int, frame: int) -> None:
        earlier = self._closed_windows.get(flow.id)
        if earlier is not None and earlier.start != since and flow.condor:
            self._enter(self._incidents, flow, earlier)
        incident = on_flow(kinds.SILENCE, flow, side, since, flow.end, frame)
        incident.ending = NOT_READING
        self._closed_windows[flow.id] = incident

    def _message(self, flow: Flow, message: Message) -> None:
        name = message.command_name
        if name == "ALIVE" and message.from_client and not message.handshake:
            self._sign((flow.client[0], flow.server[0]), message.time, message.frame, KEEP_ALIVE)
        elif name is None and flow.transport == "udp" and _is_unreadable(flow, message):
            self._sign((flow.client[0], flow.server[0]), message.time, message.frame, DATAGRAM)
        elif name == "NEGOTIATE" and isinstance(flow, TcpFlow) and not message.handshake:
            self._follow_round(flow, message)
        elif name == "DC_INVALIDATE_KEY" and isinstance(flow, TcpFlow) and message.from_client:
            time, peer = message.time, 1 - message.side
            incident = on_flow(kinds.SECURITY_REFUSAL, flow, peer, time, time, message.frame)
            incident.detail, incident.command = (outcomes.SESSION_NOT_FOUND,), None
            self._enter(self._incidents, flow, incident)

    def _file_stream(self, flow: Flow, message: Message) -> None:
        if len(self._file_streams) >= _MOST_FILE_STREAMS:
            self._file_streams.clear()
        announced = (message.text("address") or "", message.integer("port") or 0)
        self._file_streams[announced] = (flow.client[0], message.frame)

    def _follow_round(self, flow: TcpFlow, message: Message) -> None:
        last = self._rounds.pop(flow.id, None)
        whole = message.frames > 0 and not (message.inferred or message.unfinished)
        if last is not None and message.from_client and whole:
            self._enter(self._incidents, flow, round_pause(flow, last, message, 0))
        if message.from_client:
            # Under encryption, only END_NEGOTIATE is known by its size: a number alone.
            size = message.size if message.damaged and message.name else message.plain_size
            goes_on = size > INTEGER_SIZE and message.turn != PEER
        else:
            goes_on = message.name == "JOB_INFO" and message.turn == NOBODY
            goes_on = goes_on or (message.name == "NO_MORE_JOBS" and _asks_in_lists(flow))
        if goes_on and whole:
            sign = Sign(message.last_time, message.last_frame, message.name or "a message")
            self._rounds[flow.id] = sign

    def _icmp(self, flow: Flow | None, error: IcmpError) -> None:
        if flow is not None and error.quoted.protocol == TCP:
            self._reporters[flow.id] = error.reporter

    def _sign(self, pair: tuple[str, str], time: int, frame: int, what: str) -> _Contact:
        contact = self._contacts.get(pair)
        if contact is None:
            if len(self._contacts) >= limits.TRACKED_HOSTS:
                self._contacts.clear()
            contact = self._contacts[pair] = _Contact()
        contact.time, contact.frame, contact.what = time, frame, what
        return contact


def _is_unreadable(flow: Flow, message: Message) -> bool:
    return message.encrypted or (message.damaged and flow.server[1] != COLLECTOR_PORT)


def _describe_silence(
    flow: TcpFlow, silence: Incident, client: str | None, server: str | None
) -> None:
    if flow.command == "NEGOTIATE":
        client, server = "negotiator", "schedd"
    elif flow.command == "RESCHEDULE" and client == "schedd":
        server = "negotiator"
    elif flow.command == "ACTIVATE_CLAIM" and (
        flow.command_messages > 1 or silence.note == "activation reply"
    ):
        server = "starter"  # it inherits the startd's socket
    silence.daemon, waiting = (
        (server, client) if silence.target == flow.server else (client, server)
    )
    footing = silence.detail[0] if len(silence.detail) == 1 else PLAIN
    if footing != GUESSED and is_expected(flow, silence):
        footing = EXPECTED
    elif silence.ending is None:
        footing = kinds.UNENDED
    session = flow.session
    if session.relayed and silence.target == (flow.client if session.reversed else flow.server):
        footing = GUESSED  # the broker only passes on what another host owes
    silence.detail = (silence.daemon or "", footing, waiting or "")


def _asks_in_lists(flow: TcpFlow) -> bool:
    """Before request lists, NO_MORE_JOBS closed the round."""
    return (release(flow.session.client_version) or (0, 0)) >= (8, 3)
