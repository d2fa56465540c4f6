"""Who asks what of each daemon, and how long the answers take."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from condorcap.observers.demand import Demand, Ports
from condorcap.observers.spells import Request, Server, Spell, keep
from condorcap.traffic.analyzer import Analyzer
from condorcap.traffic.coverage import saw_all
from condorcap.traffic.flow import Endpoint, Flow, TcpFlow
from condorcap.traffic.route import Route
from condorcap.traffic.waits import Wait
from dissectors import limits
from dissectors.cedar.message import Message
from dissectors.packet import SECOND, Packet
from dissectors.tcp.consumer import FIN_SENT, RESET

Listener = Callable[[Demand, int, int, int], None]
"""Told the row, a span of time in which the server owed an answer, and how many requests came."""

_LONGEST_QUESTION: Final = 4000  # bytes, with its handshake


class Load:
    """A request is a connection's command, or else one update or datagram."""

    def __init__(self, analyzer: Analyzer) -> None:
        self._analyzer = analyzer
        self.demands: dict[tuple[str, Endpoint, str | None], Demand] = {}
        self.ports: dict[str, Ports] = {}  # by host
        self.listeners: list[Listener] = []
        self._servers: dict[tuple[Endpoint, str], Server] = {}  # with the id behind a shared port
        self._spells: list[Spell] = []  # those that are over
        hooks = analyzer.hooks
        hooks.message.append(self._message)
        hooks.update.append(self._update)
        hooks.wait.append(self._wait)
        hooks.on_events([FIN_SENT, RESET], self._event)
        hooks.flow_closed.append(self._flow_closed)

    def heaviest_first(self) -> list[Demand]:
        return sorted(self.demands.values(), key=_weight, reverse=True)

    def spells(self) -> list[Spell]:
        """In which a daemon was slow to answer, with those that may not be over."""
        latest = [server.spell for server in self._servers.values()]
        return self._spells + [spell for spell in latest if spell is not None]

    def age(self, before: int) -> None:
        self._spells = [spell for spell in self._spells if spell.end >= before]
        for server in self._servers.values():
            if server.spell is not None and server.spell.end < before:
                server.spell = None

    def forget(self, before: int) -> None:
        """Drops what was idle since then."""
        self.demands = {
            key: one for key, one in self.demands.items() if one.last >= before or one.flows > 0
        }
        clients = {one.client for one in self.demands.values()}
        self.ports = {host: one for host, one in self.ports.items() if host in clients}
        for key, server in list(self._servers.items()):
            if server.last_spoke < before:
                keep(self._spells, self._servers.pop(key).spell)

    def _update(self, flow: Flow, message: Message) -> None:
        request = _request_of(flow) or self._begin(flow, message)
        demand = request.demand
        if demand is None:
            demand = self._place(flow, request, message.command_name)
        else:
            name = message.command_name
            if name != demand.command and (name is not None or flow.transport == "udp"):
                heard, demand = demand.hears_server, self._demand(flow, name)
                demand.hears_server = demand.hears_server or heard
            if request.counted_ahead:
                request.counted_ahead = False
            else:
                self._count(demand, message.time)
        demand.bytes_to_server += message.wire_size

    def _message(self, flow: Flow, message: Message) -> None:
        if not isinstance(flow, TcpFlow) or message.name == "invalidation":
            self._update(flow, message)
            return
        request = _request_of(flow) or self._begin(flow, message)
        if message.from_client:
            request.bytes_to_server += message.wire_size
        else:
            request.bytes_to_client += message.wire_size
        demand = request.demand
        if demand is None:
            if flow.command is None and message.handshake and message.name != "DC_AUTHENTICATE":
                return  # only the way to the daemon so far
            demand = self._place(flow, request, flow.command)
            request.counted_ahead = message.handshake
        if message.name == "query":
            request.query = message
        elif message.name == "answer" and request.query is not None:
            # A daemon sends an answer while it is still working out the rest.
            self._owed(request, max(request.end, request.query.last_time), message.last_time)
        request.hand_over_bytes(demand)

    def _wait(self, flow: TcpFlow, wait: Wait) -> None:
        request = _request_of(flow)
        if request is None or wait.silent == flow.client_side or wait.queued:
            return
        if flow.session.relayed and not flow.session.reversed:
            return  # the broker only passes on what another host owes
        end = wait.start + wait.duration
        self._owed(request, wait.start + wait.network, end)

    def _owed(self, request: Request, start: int, end: int) -> None:
        if request.server is not None:
            request.server.spoke(start, end)
        self._charge(request, start, end)

    def _charge(self, request: Request, start: int, end: int) -> None:
        demand = request.demand
        if demand is not None and end >= start:
            demand.busy += end - start
            request.wait = max(request.wait, 0) + end - start
            request.end = max(request.end, end)
            for listener in self.listeners:
                listener(demand, start, end, 0)

    def _event(self, flow: TcpFlow, kind: str, side: int, packet: Packet) -> None:
        """A request is settled when both ends have closed, unless a message is still to come."""
        request = _request_of(flow)
        if request is not None:
            request.stop_holding()
            if flow.tcp.closed and not (flow.has_begun(0) or flow.has_begun(1)):
                self._settle(flow, request)

    def _flow_closed(self, flow: Flow) -> None:
        request, flow.request = _request_of(flow), None
        if request is None:
            return
        demand = request.demand or self._place(flow, request, flow.command)
        request.hand_over_bytes(demand)
        request.stop_holding()
        demand.flows -= 1
        if isinstance(flow, TcpFlow):
            self._settle(flow, request)

    def _settle(self, flow: TcpFlow, request: Request) -> None:
        demand, wait = request.demand, flow.wait
        if request.settled or demand is None:
            return
        request.settled = True
        server = flow.direction(1 - flow.client_side)
        if server.packets == 0:
            return
        demand.hears_server = True
        if not saw_all(flow, content=True):
            self._owed_by_headers(flow, request)
        elif wait is not None and _is_unanswered(flow, wait):
            end = flow.tcp.ended_time or min(self._analyzer.now, self._analyzer.until)
            self._charge(request, wait.start, end)
        if request.wait >= 0:
            demand.note_wait(request.wait)
            if request.server is not None:
                keep(self._spells, request.server.served(flow, request, demand))
        request.query = None

    def _owed_by_headers(self, flow: TcpFlow, request: Request) -> None:
        """Where messages cannot be followed: a short question, an answer, and at once the close."""
        client, server = flow.direction(flow.client_side), flow.direction(1 - flow.client_side)
        asked, answered = max(client.acked_time, request.end), server.acked_time
        closed = flow.tcp.ended_time
        if closed is None or abs(closed - answered) > SECOND or client.sent > _LONGEST_QUESTION:
            return
        may_be_query = flow.command is None or flow.command.startswith("QUERY_")
        if may_be_query and flow.tcp.saw_opening and asked < answered:
            self._owed(request, asked, answered)

    def _begin(self, flow: Flow, message: Message) -> Request:
        request = flow.request = Request(message.time, message.frame)
        return request

    def _place(self, flow: Flow, request: Request, command: str | None) -> Demand:
        route = self._analyzer.routes.of(flow) if isinstance(flow, TcpFlow) else None
        if route is not None and route.command == command and not flow.session.reversed:
            demand, request.server = self._on_route(flow, route)
        else:
            demand = self._demand(flow, command)
            request.server = None if route is None else self._server(flow, demand.server)
        request.demand = demand
        demand.flows += 1
        self._count(demand, request.start)
        if isinstance(flow, TcpFlow):
            if flow.tcp.saw_opening and demand.client == flow.tcp.hosts[0]:
                self._note_port(demand.client, flow.tcp.ports[0])
            if flow.direction(1 - flow.client_side).packets > 0:
                demand.hears_server = True
            if flow.tcp.ended_by is None:
                request.holding = True
                demand.open += 1
            demand.most_open = max(demand.most_open, demand.open or 1)
        else:
            demand.hears_server = True  # it owes nothing
        return demand

    def _on_route(self, flow: Flow, route: Route) -> tuple[Demand, Server | None]:
        demand, server = route.demand, route.daemon
        if isinstance(demand, Demand) and isinstance(server, Server):
            return demand, server
        demand = route.demand = self._demand(flow, route.command)
        daemon = route.daemon = self._server(flow, demand.server)
        return demand, daemon

    def _note_port(self, host: str, port: int) -> None:
        ports = self.ports.get(host)
        if ports is None:
            ports = self.ports[host] = Ports(port)
        ports.add(port)

    def _count(self, demand: Demand, time: int) -> None:
        demand.requests += 1
        demand.last = time
        for listener in self.listeners:
            listener(demand, time, time, 1)

    def _demand(self, flow: Flow, command: str | None) -> Demand:
        client, server = flow.client[0], flow.server
        if flow.session.reversed:
            server = (server[0], 0)  # it dialled, from a port that is new each time
        demand = self.demands.get((client, server, command))
        if demand is None:
            if len(self.demands) >= limits.TRACKED_HOSTS:
                self._analyzer.info.overruns.count("rows of load")
                client, server, command = "", ("", 0), None
            demand = self.demands.setdefault(
                (client, server, command), Demand(client, server, command)
            )
        return demand

    def _server(self, flow: Flow, endpoint: Endpoint) -> Server | None:
        key = (endpoint, flow.session.shared_port_id or "")
        server = self._servers.get(key)
        if server is None and endpoint[0] and len(self._servers) < limits.TRACKED_HOSTS:
            server = self._servers[key] = Server(endpoint, self._analyzer.hosts)
        return server


def _request_of(flow: Flow) -> Request | None:
    request = flow.request
    return request if isinstance(request, Request) else None


def _is_unanswered(flow: TcpFlow, wait: Wait) -> bool:
    owed = wait.is_owed and wait.silent != flow.client_side
    return owed and not wait.queued and not flow.has_begun(wait.silent)


def _weight(demand: Demand) -> tuple[int, int]:
    return demand.busy, demand.requests
