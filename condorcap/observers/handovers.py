"""The daemons behind each shared port that were seen to answer."""

from __future__ import annotations

from collections.abc import Container
from typing import Final

from condorcap.traffic.analyzer import Analyzer
from condorcap.traffic.flow import Flow, TcpFlow
from dissectors import limits

_MOST_PER_KIND: Final = 8


class Served:
    """The latest connection on which a daemon spoke."""

    __slots__ = ("frame", "is_listed", "start")

    def __init__(self, start: int, frame: int) -> None:
        self.start = start
        self.frame = frame
        self.is_listed = True

    def note(self, flow: Flow) -> None:
        if self.start < flow.start:
            self.start, self.frame = flow.start, flow.first_frame


Sockets = dict[tuple[str, str], dict[str, Served]]  # by host and kind, then by id


def socket_kind(id: str) -> str:
    """`startd` of `startd_9_c071`. Names that were configured, as a collector's is, have none."""
    kind, _, process = id.partition("_")
    return kind if process[:1].isdigit() else ""


class Handovers:
    def __init__(self, analyzer: Analyzer) -> None:
        self._analyzer = analyzer
        self._closed: Sockets = {}
        analyzer.hooks.flow_closed.append(self._flow_closed)

    def served(self) -> Sockets:
        sockets = {
            key: {id: Served(one.start, one.frame) for id, one in ids.items()}
            for key, ids in self._closed.items()
        }
        for flow in self._analyzer.open_flows():
            if isinstance(flow, TcpFlow) and _was_answered(flow):
                _row(sockets, flow).note(flow)
        return sockets

    def keep_only(self, hosts: Container[str]) -> None:
        self._closed = {key: ids for key, ids in self._closed.items() if key[0] in hosts}

    def _flow_closed(self, flow: Flow) -> None:
        if isinstance(flow, TcpFlow) and _was_answered(flow):
            route = self._analyzer.routes.of(flow)
            served = route.handover
            if not isinstance(served, Served) or not served.is_listed:
                if len(self._closed) >= limits.TRACKED_HOSTS:
                    self._closed.clear()
                    self._analyzer.routes.clear()
                served = route.handover = _row(self._closed, flow)
            served.note(flow)


def _was_answered(flow: TcpFlow) -> bool:
    return flow.session.shared_port_id is not None and flow.direction(1 - flow.client_side).sent > 0


def _row(sockets: Sockets, flow: TcpFlow) -> Served:
    id = flow.session.shared_port_id or ""
    ids = sockets.setdefault((flow.server[0], socket_kind(id)), {})
    served = ids.get(id)
    if served is None:
        served = ids[id] = Served(flow.start, flow.first_frame)
        if len(ids) > _MOST_PER_KIND:
            ids.pop(next(iter(ids))).is_listed = False
    return served
