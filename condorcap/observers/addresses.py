"""Which addresses hosts advertise, dial and are seen at."""

from __future__ import annotations

from typing import Final

from condorcap.observers.attempts import Attempts
from condorcap.observers.incidents import Incidents, on_flow
from condorcap.observers.paths import calls_collector
from condorcap.traffic.analyzer import Analyzer
from condorcap.traffic.flow import Endpoint, Flow, TcpFlow
from condorcap.traffic.hosts import is_ipv6, is_loopback, keep_newest
from dissectors.cedar.commands import QUERIES, UPDATES
from dissectors.cedar.message import Message
from dissectors.cedar.sinful import Sinful, is_host_name, parse_sinful
from dissectors.network.dns import DnsMessage
from dissectors.network.dns_answers import answered_addresses
from dissectors.packet import Packet

# Kinds of incident. The source sent the request, and the target got it.
GAVE_LOOPBACK: Final = "gave a loopback address"  # to another host; `note` is that address
GAVE_NO_ADDRESS: Final = "gave no address"  # detail: PORT_ZERO if it dialled that
DIALLED_LOOPBACK: Final = "dialled loopback"  # detail: the other host's name; `note`: the caller
PORT_ZERO: Final = "port 0"

_LISTENING_DAEMONS: Final = ("MASTER", "SCHEDD", "STARTD", "NEGOTIATOR")
_MOST_QUERIES: Final = 32


class Naming:
    """One host took a name to mean an address: it looked it up, or dialled it by that name."""

    __slots__ = ("address", "by_daemon", "first", "frame", "is_void", "last", "name", "resolved")

    def __init__(self, name: str, address: str, time: int, frame: int) -> None:
        self.name = name
        self.address = address
        self.first = self.last = time
        self.frame = frame
        self.resolved = False  # a DNS answer said so
        self.by_daemon = 0  # when one last dialled it
        self.is_void = False  # the address has had another name since


class Call:
    """A request, and the address that its sender meant to reach."""

    __slots__ = ("client", "dialled", "flow", "frame", "server", "time")

    def __init__(self, flow: Flow, message: Message, dialled: Sinful) -> None:
        self.server = flow.server
        self.renew(flow, message, dialled)

    def renew(self, flow: Flow, message: Message, dialled: Sinful) -> None:
        self.client = flow.client[0]
        self.dialled = dialled
        self.flow = flow.id
        self.time = message.time
        self.frame = message.frame


class Addresses:
    def __init__(self, analyzer: Analyzer, incidents: Incidents) -> None:
        self._incidents = incidents
        self._routes = analyzer.routes
        self._attempts = Attempts(analyzer, incidents)
        self._namings: dict[tuple[str, str], Naming] = {}  # by host and address
        self._latest: dict[tuple[str, str, bool], Naming] = {}  # by host, name and IP family
        self.queries: dict[str, list[Call]] = {}  # the latest to a collector, by who asked
        # The latest request that NAT passed on: by its server, and its command or socket.
        self.forwarded: dict[tuple[Endpoint, str], Call] = {}
        # For hosts that gave no address: when one of their daemons last had a shared port.
        self.addressed: dict[str, int] = {}
        analyzer.hooks.on_names(["DC_AUTHENTICATE"], self._message)
        analyzer.hooks.dns.append(self._dns)

    def naming(self, host: str, address: str) -> Naming | None:
        return self._namings.get((host, address))

    def successor(self, host: str, old: Naming) -> Naming | None:
        """What the name has meant to that host since, if that is another address."""
        new = self._latest.get((host, old.name, is_ipv6(old.address)))
        return new if new is not None and new.first > old.last else None

    def forget(self, before: int) -> None:
        """Drops what was idle since then, and explains no incident."""
        kept = self._incidents.hosts()
        self._namings = {
            key: one for key, one in self._namings.items() if one.last >= before or key[1] in kept
        }
        self._latest = {key: one for key, one in self._latest.items() if one.last >= before}
        self.queries = {host: one for host, one in self.queries.items() if one[-1].time >= before}
        self.forwarded = {key: one for key, one in self.forwarded.items() if one.time >= before}

    def _dns(self, flow: Flow, packet: Packet, message: DnsMessage) -> None:
        if message.is_response and is_host_name(message.name):
            for address in answered_addresses(packet.payload):
                host, name = packet.destination, message.name.lower()
                naming = self._naming(host, name, address, packet.time, packet.frame)
                naming.resolved = True
                self._use(host, naming, packet.time)

    def _naming(self, host: str, name: str, address: str, time: int, frame: int) -> Naming:
        naming = self._namings.get((host, address))
        if naming is None or naming.name != name:
            if naming is not None:
                naming.is_void = True
            naming = self._namings[host, address] = Naming(name, address, time, frame)
            if keep_newest(self._namings):
                self._routes.clear()
            keep_newest(self._latest)
        return naming

    def _use(self, host: str, naming: Naming, time: int) -> None:
        naming.last = time
        self._latest[host, naming.name, is_ipv6(naming.address)] = naming

    def _message(self, flow: Flow, message: Message) -> None:
        if not isinstance(flow, TcpFlow):
            return
        session = flow.session
        if session.relayed:
            return  # one end is the broker, which speaks for another host
        if flow.client[0] != flow.server[0] and not session.reversed:
            self._attempts.note_called(flow.server[1])
        if message.damaged:
            return
        own, dialled = parse_sinful(session.client_address), parse_sinful(session.server_address)
        if own is not None:
            self._own_address(flow, message, own)
        elif dialled is not None and dialled.port == 0:
            self._no_address(flow, message, (PORT_ZERO,))
        elif session.client_address is None and self._is_from_daemon(flow):
            self._no_address(flow, message, ())
        if dialled is not None and dialled.port and not session.reversed:
            self._dialled(flow, message, dialled, own)

    def _is_from_daemon(self, flow: TcpFlow) -> bool:
        """A resumed session does not say, and a tool may send an update too."""
        session = flow.session
        if session.client_daemon is None:
            return session.command in UPDATES and self.addressed.get(flow.client[0]) == 0
        return session.client_daemon in _LISTENING_DAEMONS

    def _own_address(self, flow: TcpFlow, message: Message, own: Sinful) -> None:
        client = flow.client[0]
        if client in self.addressed and own.sock is not None:
            self.addressed[client] = message.time
        if is_loopback(own.host) and not is_loopback(client) and client != flow.server[0]:
            alone = all(is_loopback(host) for host, _ in own.endpoints)
            if alone and "CCBID" not in own.parameters:
                self._add(GAVE_LOOPBACK, flow, message, (), own.host)

    def _no_address(self, flow: TcpFlow, message: Message, detail: tuple[str, ...]) -> None:
        self.addressed[flow.client[0]] = 0
        keep_newest(self.addressed)
        self._add(GAVE_NO_ADDRESS, flow, message, detail, flow.session.client_daemon)

    def _dialled(
        self, flow: TcpFlow, message: Message, dialled: Sinful, own: Sinful | None
    ) -> None:
        client, server, alias = flow.client[0], flow.server[0], dialled.host_name
        if is_loopback(server):
            # A host's daemons share one address, so this came from another host's ad.
            foreign = own is not None and not is_loopback(own.host) and own.alias != alias
            if own is not None and foreign and alias and dialled.sock:
                self._add(DIALLED_LOOPBACK, flow, message, (alias,), own.host)
            return
        route = self._routes.of(flow)
        if alias:
            naming, name = route.naming, alias if alias.islower() else alias.lower()
            if not isinstance(naming, Naming) or naming.is_void or naming.name != name:
                naming = self._naming(client, name, server, message.time, message.frame)
                route.naming = naming
            self._use(client, naming, message.time)
            if own is not None:
                naming.by_daemon = message.time
        asks = flow.session.command in QUERIES and calls_collector(flow)
        if asks:
            queries = self.queries.setdefault(client, [])
            queries.append(Call(flow, message, dialled))
            if len(queries) > _MOST_QUERIES:
                queries.pop(0)
            keep_newest(self.queries)
        call = route.forwarded
        if isinstance(call, Call) and call.dialled is dialled:
            call.renew(flow, message, dialled)
        elif dialled.host != server and _is_forwarded(dialled, server):
            wanted = flow.session.command_name if asks else (dialled.sock or "").partition("_")[0]
            key = (flow.server, wanted or "")
            first = Call(flow, message, dialled)
            route.forwarded = call = self.forwarded.setdefault(key, first)
            call.renew(flow, message, dialled)
            if keep_newest(self.forwarded):
                self._routes.clear()

    def _add(
        self, kind: str, flow: TcpFlow, message: Message, detail: tuple[str, ...], note: str | None
    ) -> None:
        incident = on_flow(kind, flow, flow.client_side, message.time, message.time, message.frame)
        incident.detail, incident.note = detail, note
        self._incidents.add(incident)


def _is_forwarded(dialled: Sinful, server: str) -> bool:
    """A caller may also pick any listed address, or the one on a private network."""
    if "PrivAddr" in dialled.parameters or "CCBID" in dialled.parameters:
        return False
    return not is_loopback(dialled.host) and all(host != server for host, _ in dialled.endpoints)
