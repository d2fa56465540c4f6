"""The load table's rows over time."""

from __future__ import annotations

from typing import Final

from condorcap.observers.demand import Demand
from condorcap.observers.grid import MOST_COLUMNS, Grid, Row
from condorcap.observers.load import Load
from dissectors.packet import MILLISECOND, SECOND

_MOST_FOLLOWED = 10_000
_UNIT: Final = MILLISECOND // 10  # of waiting: a cell of the grid then holds five days of it


class LoadSeries:
    """Attach it before the capture is read."""

    def __init__(self, load: Load, interval: int | None = None) -> None:
        self.grid = Grid(interval or SECOND)
        # So many rows are followed from their start, and as many again from their first long wait.
        self.followed: dict[Demand, tuple[Row, Row]] = {}  # requests, and waiting
        self._others = Demand("", ("", 0), None)
        self._others.hears_server = True
        self._fixed = interval is not None
        load.listeners.append(self._add)

    def edges(self, most_columns: int) -> range:
        """Of the interval that was asked for, or else of a round one."""
        return self.grid.edges(MOST_COLUMNS if self._fixed else most_columns)

    def requests(self, demand: Demand, edges: range) -> list[int]:
        return self.grid.counts(self.followed[demand][0], edges)

    def busy(self, demand: Demand, edges: range) -> list[int]:
        return [units * _UNIT for units in self.grid.counts(self.followed[demand][1], edges)]

    def _add(self, demand: Demand, start: int, end: int, requests: int) -> None:
        grid, rows = self.grid, self.followed.get(demand)
        asked, waited = self._follow(demand) if rows is None else rows
        grid.reach(end)
        if requests:
            grid.add(asked, start, requests)
        while start < end:
            grid.reach(start)
            until = min(end, start - start % grid.interval + grid.interval)
            grid.add(waited, start, until // _UNIT - start // _UNIT)
            start = until

    def _follow(self, demand: Demand) -> tuple[Row, Row]:
        room = 2 * _MOST_FOLLOWED if demand.busy >= SECOND else _MOST_FOLLOWED
        demand = demand if len(self.followed) < room else self._others
        if demand not in self.followed:
            self.followed[demand] = (Row(), Row())
        return self.followed[demand]
