"""Finds the route of a connection, so that each observer need not search its own tables."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from condorcap.traffic.flow import TcpFlow
from condorcap.traffic.route import Route

if TYPE_CHECKING:
    from mypy_extensions import i64

_BUCKETS: Final = 32_749  # a prime
_MOST_ROUTES: Final = 30_000


class Routes:
    """Chained by hand: a dict would need a key built, and fetched from memory, at each search."""

    def __init__(self) -> None:
        self._buckets: list[Route | None] = [None] * _BUCKETS
        self._all: list[Route] = []

    def of(self, flow: TcpFlow) -> Route:
        """By what is known of the connection now."""
        route, side, command = flow.route, flow.client_side, flow.command
        socket = flow.session.shared_port_id
        if (
            route is None
            or route.is_void
            or side != 0
            or route.command != command
            or route.socket != socket
        ):
            route = flow.route = self._find(flow, side, socket, command)
        return route

    def clear(self) -> None:
        """Whoever drops rows from a table that routes point into must call this."""
        for route in self._all:
            route.is_void, route.next = True, None
        self._buckets, self._all = [None] * _BUCKETS, []

    def _find(self, flow: TcpFlow, side: int, socket: str | None, command: str | None) -> Route:
        client = flow.endpoint(side)[0]
        host, port = flow.endpoint(1 - side)
        if side:  # the server dialled, from a port that is new each time
            lone = Route(client, host, port, side, socket, command)
            lone.is_void = True
            return lone
        bucket = (_low(client) * 31 + _low(host) + _low(socket) + _low(command) + port) % _BUCKETS
        route = self._buckets[bucket]
        while route is not None:
            if route.leads(client, host, port, socket, command):
                return route
            route = route.next
        if len(self._all) >= _MOST_ROUTES:
            self.clear()
        route = Route(client, host, port, side, socket, command)
        route.next, self._buckets[bucket] = self._buckets[bucket], route
        self._all.append(route)
        return route


def _low(text: str | None) -> int:
    """Compiled, sums of whole hashes would be slow."""
    whole: i64 = 0 if text is None else hash(text)
    return whole & 0xFFFFFF
