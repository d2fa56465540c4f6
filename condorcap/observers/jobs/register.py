"""The attempts that are being followed, and the keys by which later connections find them."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import Final

from condorcap.observers.jobs.attempt import Attempt
from condorcap.observers.jobs.conclusion import conclude
from condorcap.observers.jobs.connection import Connection
from condorcap.observers.jobs.progress import Progress
from condorcap.traffic.flow import TcpFlow
from dissectors.limits import Overruns
from dissectors.packet import SECOND

# A connection that nobody answers is reported three and a half minutes after its last packet.
_GRACE: Final = 300 * SECOND
_MOST_RESTING: Final = 20_000
_MOST_CONNECTIONS: Final = 1000
_MOST_KEYS: Final = 64
_MOST_EXPECTING: Final = 256


class Register:
    def __init__(self, overruns: Overruns, on_attempt: Callable[[Attempt], None]) -> None:
        self._overruns = overruns
        self._now = 0
        self._on_attempt = on_attempt
        # Those with no open flow, and since when.
        self._resting: OrderedDict[Progress, int] = OrderedDict()
        self._open: dict[int, tuple[Progress, Connection]] = {}  # by flow
        self._owners: dict[int, Progress] = {}  # by flow, closed ones too
        self._latest: dict[object, Progress] = {}
        self._expecting: dict[object, dict[Progress, None]] = {}

    def __bool__(self) -> bool:
        return bool(self._open or self._resting)

    def begin(self, attempt: Attempt, now: int) -> Progress:
        progress = Progress(attempt)
        self._rest(progress, now)
        return progress

    def file(self, progress: Progress, kind: str, value: object) -> None:
        """From now on the key finds this attempt: claims and shadows serve one job at a time."""
        if value is not None and self._remember(progress, (kind, value)):
            self._latest[kind, value] = progress

    def find(self, kind: str, value: object) -> Progress | None:
        return self._latest.get((kind, value))

    def expect(self, progress: Progress, key: object) -> None:
        """For a key that several attempts may share, such as the address of a shared port."""
        if self._remember(progress, key):
            waiting = self._expecting.setdefault(key, {})
            waiting[progress] = None
            if len(waiting) > _MOST_EXPECTING:
                del waiting[next(iter(waiting))]

    def expecting(self, key: object) -> list[Progress]:
        return list(self._expecting.get(key, ()))

    def owner(self, flow: int) -> Progress | None:
        entry = self._open.get(flow) if self._open else None
        return entry[0] if entry else None

    def connection(self, flow: int) -> Connection:
        return self._open[flow][1]

    def ever_owner(self, flow: int | None) -> Progress | None:
        return None if flow is None else self._owners.get(flow)

    def attach(self, progress: Progress, flow: TcpFlow) -> Connection:
        connection = Connection(flow)
        self._open[flow.id] = progress, connection
        progress.open_flows += 1
        self._resting.pop(progress, None)
        self.add(progress, connection)
        return connection

    def add(self, progress: Progress, connection: Connection) -> None:
        """For a connection that is not followed any further."""
        if len(progress.attempt.connections) < _MOST_CONNECTIONS:
            progress.attempt.connections.append(connection)
            self._owners[connection.flow] = progress
        else:
            self._overruns.count("connections per job")

    def detach(self, flow: TcpFlow, now: int) -> None:
        progress, connection = self._open.pop(flow.id)
        connection.refresh(flow)
        progress.open_flows -= 1
        if not progress.open_flows:
            self._rest(progress, now)

    def merge(self, kept: Progress, other: Progress) -> None:
        """They have turned out to be one attempt. `kept` has an open flow."""
        self._resting.pop(other, None)
        kept.attempt.absorb(other.attempt)
        for connection in other.attempt.connections:
            self._owners.pop(connection.flow, None)
            self.add(kept, connection)
            if connection.flow in self._open:
                self._open[connection.flow] = kept, connection
        kept.open_flows += other.open_flows
        kept.accepted = kept.accepted or other.accepted
        self._stop_expecting(other)
        for key in other.keys:
            if self._latest.get(key) is other:
                del self._latest[key]
                if self._remember(kept, key):
                    self._latest[key] = kept

    def expire(self, now: int, everything: bool = False) -> None:
        """Concludes the attempts that have been quiet for long enough."""
        self._now = now
        if everything:
            self._resting.update((progress, 0) for progress, _ in self._open.values())
            self._open.clear()
        while self._resting and (
            everything or abs(now - next(iter(self._resting.values()))) > _GRACE
        ):
            oldest = next(iter(self._resting))
            if not everything and oldest.may_go_on(now):
                del self._resting[oldest]
                self._resting[oldest] = now
            else:
                self._conclude_oldest()

    def following(self) -> list[Progress]:
        active = dict.fromkeys(progress for progress, _ in self._open.values())
        return [*self._resting, *active]

    def _remember(self, progress: Progress, key: object) -> bool:
        if key not in progress.keys and len(progress.keys) < _MOST_KEYS:
            progress.keys.append(key)
        return key in progress.keys

    def _rest(self, progress: Progress, now: int) -> None:
        if len(self._resting) >= _MOST_RESTING:
            if next(iter(self._resting)).may_go_on(now):
                self._overruns.count("jobs between connections")
            self._conclude_oldest()
        self._resting[progress] = now

    def _stop_expecting(self, progress: Progress) -> None:
        for key in progress.keys:
            waiting = self._expecting.get(key)
            if waiting is not None:
                waiting.pop(progress, None)
                if not waiting:
                    del self._expecting[key]

    def _conclude_oldest(self) -> None:
        progress = next(iter(self._resting))
        del self._resting[progress]
        self._stop_expecting(progress)
        for key in progress.keys:
            if self._latest.get(key) is progress:
                del self._latest[key]
        for flow in progress.attempt.flows:
            self._owners.pop(flow, None)
        self._on_attempt(conclude(progress, self._now))
