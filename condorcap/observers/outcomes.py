"""Whether each command got to its end and, if not, at which step it stopped."""

from __future__ import annotations

from typing import Final

from condorcap.observers.failures import LEAST_SYNS
from condorcap.observers.incidents import Incident, Incidents, on_flow
from condorcap.traffic.analyzer import Analyzer
from condorcap.traffic.coverage import saw_all
from condorcap.traffic.flow import Flow, TcpFlow
from dissectors import limits
from dissectors.cedar.commands import UPDATES
from dissectors.cedar.message import Message
from dissectors.cedar.session import REFUSALS
from dissectors.packet import SECOND

# The source is the client. Detail: the command, the last step, who owed the next, and who hung
# up. `note` is the daemon that did.
CUT_SHORT: Final = "cut short"
ERROR_REPLY: Final = "error reply"  # detail: the command; `note` is the server's words
OTHER_SERVICE: Final = "other service"  # a pool's host could not connect to it: a proxy, say

CLIENT: Final = "client"
SERVER: Final = "server"
MID_MESSAGE: Final = "part of a message"
NOT_CEDAR: Final = "an answer in another protocol"

# Ending a claim races with the claim's own end, so these are often cut short in any pool.
_TIDYING: Final = ("DEACTIVATE_CLAIM", "RELEASE_CLAIM")
_SETTLED: Final = 20 * SECOND

_Key = tuple[str, str, str]  # client, server and command


class Served:
    """Commands of one kind between two hosts that got to their end."""

    __slots__ = ("count", "last", "old")

    def __init__(self) -> None:
        self.count = 0
        self.old = 0  # as of the latest `age`
        self.last = 0  # when the latest began


class Outcomes:
    def __init__(self, analyzer: Analyzer, incidents: Incidents) -> None:
        self._analyzer = analyzer
        self._incidents = incidents
        self._served: dict[_Key, Served] = {}
        self._open: dict[_Key, Served] = {}  # as of the latest `so_far`
        self._cut: dict[int, int] = {}  # the side whose last message has no end, by flow id
        self._not_cedar: set[int] = set()  # those of them whose first answer has no frame
        analyzer.hooks.unfinished.append(self._unfinished)
        analyzer.hooks.on_names(["reply"], self._reply)
        analyzer.hooks.flow_closed.append(self._flow_closed)

    def served(self, client: str, server: str, command: str) -> Served:
        whole = Served()
        for table in [self._served, self._open]:
            if part := table.get((client, server, command)):
                whole.count, whole.last = whole.count + part.count, max(whole.last, part.last)
        return whole

    def so_far(self, incidents: Incidents) -> None:
        self._open = {}
        for flow in self._analyzer.open_flows():
            self._enter(flow, self._open, incidents)

    def age(self) -> None:
        """Drops the commands from before the previous call."""
        for one in self._served.values():
            one.count = one.old = one.count - one.old

    def forget(self, before: int) -> None:
        troubled = self._incidents.hosts()
        self._served = {
            key: one
            for key, one in self._served.items()
            if one.last >= before or key[0] in troubled
        }

    def _flow_closed(self, flow: Flow) -> None:
        self._enter(flow, self._served, self._incidents)
        if self._cut:
            self._cut.pop(flow.id, None)
            self._not_cedar.discard(flow.id)

    def _enter(self, flow: Flow, served: dict[_Key, Served], incidents: Incidents) -> None:
        command = flow.command
        if not flow.condor and isinstance(flow, TcpFlow) and not flow.tcp.established:
            self._other_service(flow, incidents)
        if command is None or not isinstance(flow, TcpFlow) or flow.session.outcome in REFUSALS:
            return
        owing = _owing(flow, command, self._cut.get(flow.id) if self._cut else None)
        if owing is None:
            lasting = flow.tcp.ended_by is None or flow.session.command in UPDATES
            if lasting and flow.end - flow.start < _SETTLED:
                return  # too short to show that it works
            one = self._row(flow, command, served)
            if one is not None:
                one.count, one.last = one.count + 1, max(one.last, flow.start)
            elif served is self._served:
                self._analyzer.info.overruns.count("commands between hosts")
        elif flow.tcp.ended_by is not None and _is_telling(flow, command):
            incident = _cut_short(flow, command, owing, flow.id in self._not_cedar)
            hosts = self._analyzer.hosts
            by_client = flow.tcp.ended_by == flow.client_side
            incident.daemon = hosts.server_daemon(flow)
            incident.note = hosts.client_daemon(flow) if by_client else incident.daemon
            incidents.add(incident)

    def _row(self, flow: TcpFlow, command: str, served: dict[_Key, Served]) -> Served | None:
        route = self._analyzer.routes.of(flow)
        if served is self._served and isinstance(route.served, Served):
            return route.served
        key = (route.client, route.host, command)
        one = served.get(key)
        if one is None and len(served) < limits.TRACKED_HOSTS:
            one = served[key] = Served()
        if served is self._served:
            route.served = one
        return one

    def _other_service(self, flow: TcpFlow, incidents: Incidents) -> None:
        failed = flow.tcp.syns >= LEAST_SYNS or flow.tcp.ending == "refused" or flow.icmp_error
        if failed and flow.client[0] in self._analyzer.hosts.speakers:
            incident = on_flow(OTHER_SERVICE, flow, 0, flow.start, flow.end, flow.first_frame)
            incident.ending = flow.icmp_error or flow.tcp.ending
            incidents.add(incident)

    def _unfinished(self, flow: Flow, message: Message) -> None:
        if isinstance(flow, TcpFlow):
            self._cut[flow.id] = message.side
            if message.damaged and not (message.from_client or message.offset or message.payload):
                self._not_cedar.add(flow.id)

    def _reply(self, flow: Flow, message: Message) -> None:
        if message.from_client or not isinstance(flow, TcpFlow):
            return
        ad = message.ad("reply") if b"ErrorString" in message.payload else None
        if ad is not None and (words := ad.text("ErrorString")):
            time = message.time
            incident = on_flow(ERROR_REPLY, flow, flow.client_side, time, time, message.frame)
            incident.detail, incident.note = (flow.command or "",), words[:1000]
            self._incidents.add(incident)


def _owing(flow: TcpFlow, command: str, cut: int | None) -> int | None:
    """The side that must still speak, if the command is to do its work."""
    wait, client = flow.wait, flow.client_side
    if cut is not None or wait is None:
        return cut
    if wait.is_owed:
        return wait.silent
    if command.startswith("QMGMT_") and flow.command_messages <= 1:
        # Encrypted, any later call could be one of those that have no reply.
        if wait.handshake:
            return client
        tcp = flow.tcp
        waited = tcp.ended_by != client or (tcp.ended_time or 0) - wait.start >= SECOND
        return 1 - client if wait.asker == client and waited else None
    if flow.session.command in UPDATES and flow.session.client_daemon != "TOOL":
        # A daemon keeps its update socket, and a collector closes it when it refuses the ad.
        return 1 - client if flow.tcp.ended_by == 1 - client else None
    return None


def _is_telling(flow: TcpFlow, command: str) -> bool:
    if flow.wait is not None and flow.wait.after == "activation reply":
        return False  # it may say "try again"; how attempts end is judged as jobs
    return not command.startswith(_TIDYING) and flow.tcp.saw_opening and saw_all(flow, content=True)


def _cut_short(flow: TcpFlow, command: str, owing: int, not_cedar: bool) -> Incident:
    tcp, client, wait = flow.tcp, flow.client_side, flow.wait
    frame = flow.first_frame if wait is None else wait.start_frame
    incident = on_flow(CUT_SHORT, flow, client, flow.start, tcp.ended_time or flow.end, frame)
    incident.end_frame = tcp.ended_frame
    incident.ending = "reset" if tcp.reset_by == tcp.ended_by else "closed"
    incident.silence = 0 if wait is None else max(incident.end - wait.start, 0)
    step = NOT_CEDAR if not_cedar else MID_MESSAGE if wait is None else wait.after or "a message"
    closer = CLIENT if tcp.ended_by == client else SERVER
    incident.detail = (command, step, CLIENT if owing == client else SERVER, closer)
    return incident
