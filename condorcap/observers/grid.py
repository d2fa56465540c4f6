"""Rows of counts over time, in columns that widen so that memory does not follow the time read."""

from __future__ import annotations

from array import array
from collections.abc import Iterator
from typing import Final

from dissectors.packet import SECOND

MOST_COLUMNS: Final = 300

_HOUR = 3600
_ROUND = (1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800, _HOUR, 2 * _HOUR, 6 * _HOUR)
_DAY = 24 * _HOUR * SECOND
_COUNT_BITS: Final = 32
_COUNTS: Final = 2**_COUNT_BITS  # that a cell can hold
_MOST_RECENT: Final = 32
_NO_CELLS: Final = array("I")


def _multiples(interval: int) -> Iterator[int]:
    """The interval and ever longer multiples of it, which are round where that is possible."""
    yield interval
    for longer in [*(n * SECOND for n in _ROUND), _DAY]:
        if longer > interval and longer % interval == 0:
            yield longer
    longest = _DAY if _DAY % interval == 0 else interval
    while True:
        longest *= 2
        yield longest


class Row:
    """Counts gather by column, then in a list, and only then in cells, which few rows come to."""

    __slots__ = ("cells", "column", "count", "interval", "recent", "start")

    def __init__(self) -> None:
        self.column = 0  # the latest, among those of the grid's first interval
        self.count = 0
        self.recent: list[int] = []  # each such a column and its count
        self.cells = _NO_CELLS
        self.start = 0  # of the cells, which follow the grid when next they are written
        self.interval = 0


class Grid:
    """Columns start at multiples of their length."""

    def __init__(self, interval: int = SECOND) -> None:
        self.interval = self._first_interval = interval
        self.start = self._first_start = 0
        self.columns = 0
        # The latest column of the first interval, in which the next time most likely falls too.
        self._column = self._column_start = self._column_end = 0

    def reach(self, time: int) -> None:
        """Makes room for the time, which may widen the columns."""
        if self._column_start <= time < self._column_end:
            return
        if not self.columns:
            self.start = self._first_start = time - time % self.interval
        self._column = (time - self._first_start) // self._first_interval
        self._column_start = self._time_of(self._column)
        self._column_end = self._column_start + self._first_interval
        column = (time - self.start) // self.interval
        if 0 <= column < MOST_COLUMNS:
            self.columns = max(self.columns, column + 1)
            return
        first, last = min(time, self.start), max(time, self._last)
        self.interval = self._fitting(first, last, MOST_COLUMNS, 0)
        self.start = first - first % self.interval
        self.columns = (last - self.start) // self.interval + 1

    def add(self, row: Row, time: int, count: int) -> None:
        self.reach(time)
        if self._column != row.column and row.count:
            row.recent.append((row.column << _COUNT_BITS) + min(row.count, _COUNTS - 1))
            row.count = 0
            if len(row.recent) > _MOST_RECENT:
                self._settle(row)
        row.column = self._column
        row.count += count

    def edges(self, most_columns: int, shortest: int = 0) -> range:
        """Where columns begin and end, once they are merged into a few that are long enough."""
        interval = self._fitting(self.start, self._last, most_columns, shortest)
        return range(self.start - self.start % interval, self._last + interval + 1, interval)

    def counts(self, row: Row, edges: range) -> list[int]:
        return self._merged(row, edges.start, edges.step, len(edges) - 1)

    @property
    def _last(self) -> int:
        return self.start + max(self.columns - 1, 0) * self.interval

    def _settle(self, row: Row) -> None:
        """Moves its recent counts into its cells."""
        recent, row.recent = row.recent, []
        if row.start != self.start or row.interval != self.interval:
            counts = self._merged(row, self.start, self.interval, MOST_COLUMNS)
            row.cells = array("I", [min(count, _COUNTS - 1) for count in counts])
            row.start, row.interval = self.start, self.interval
        for entry in recent:
            cell = (self._time_of(entry >> _COUNT_BITS) - self.start) // self.interval
            row.cells[cell] = min(row.cells[cell] + (entry & (_COUNTS - 1)), _COUNTS - 1)

    def _time_of(self, column: int) -> int:
        return self._first_start + column * self._first_interval

    def _fitting(self, first: int, last: int, most_columns: int, shortest: int) -> int:
        return next(
            interval
            for interval in _multiples(self.interval)
            if interval >= shortest and last // interval - first // interval < most_columns
        )

    def _merged(self, row: Row, start: int, interval: int, columns: int) -> list[int]:
        merged = [0] * columns
        for column, count in enumerate(row.cells.tolist()):
            if count:
                merged[(row.start + column * row.interval - start) // interval] += count
        for column, count in [(row.column, row.count), *[divmod(n, _COUNTS) for n in row.recent]]:
            if count:
                merged[(self._time_of(column) - start) // interval] += count
        return merged
