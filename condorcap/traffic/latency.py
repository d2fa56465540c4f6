"""Latency by command, server and phase."""

from __future__ import annotations

from typing import Final

from condorcap.traffic.distribution import Distribution
from condorcap.traffic.flow import Endpoint, TcpFlow
from condorcap.traffic.route import Route
from condorcap.traffic.waits import Wait

CONNECT: Final = "connect"
SECURITY: Final = "security"
REPLY: Final = "reply"
REASSEMBLY: Final = "reassembly"

Key = tuple[str | None, Endpoint | None, str]
"""Command, server and phase."""

# Without shared port every shadow is a new server. Past this many groups, servers are pooled.
_MOST_GROUPS: Final = 20_000


class LatencyGroup:
    __slots__ = ("daemon", "network", "total")

    def __init__(self) -> None:
        self.total = Distribution()
        self.network: Distribution | None = None  # the two shares, for replies
        self.daemon: Distribution | None = None


class Latency:
    def __init__(self) -> None:
        self.groups: dict[Key, LatencyGroup] = {}

    def slowest_first(self) -> list[tuple[Key, LatencyGroup]]:
        return sorted(self.groups.items(), key=lambda item: -item[1].total.maximum)

    def add(self, command: str | None, server: Endpoint, phase: str, duration: int) -> None:
        self._group(command, server, phase).total.add(duration)

    def add_reply(self, flow: TcpFlow, route: Route, wait: Wait) -> None:
        """Counted against the end that answered, which for system calls is the shadow."""
        flow.note_delay(wait.duration)
        if wait.silent == route.client_side:
            group = self._group(wait.command, (route.client, 0), REPLY)  # its port is new each time
        elif wait.command != route.command:
            group = self._group(wait.command, flow.server, REPLY)
        else:
            group = route.reply = self._on_route(route, route.reply, REPLY)
        group.total.add(wait.duration)
        if group.network is None or group.daemon is None:
            group.network, group.daemon = Distribution(), Distribution()
        group.network.add(wait.network)
        group.daemon.add(wait.duration - wait.network)

    def add_opening(self, flow: TcpFlow, route: Route) -> None:
        if flow.tcp.connect_time is not None:
            group = route.connect = self._on_route(route, route.connect, CONNECT)
            group.total.add(flow.tcp.connect_time)
        if flow.security_time is not None:
            group = route.security = self._on_route(route, route.security, SECURITY)
            group.total.add(flow.security_time)

    def _on_route(self, route: Route, known: object, phase: str) -> LatencyGroup:
        if isinstance(known, LatencyGroup):
            return known
        return self._group(route.command, (route.host, route.port), phase)

    def _group(self, command: str | None, server: Endpoint, phase: str) -> LatencyGroup:
        group = self.groups.get((command, server, phase))
        if group is None:
            key = (command, server if len(self.groups) < _MOST_GROUPS else None, phase)
            group = self.groups.get(key)
            if group is None:
                group = self.groups[key] = LatencyGroup()
        return group
