"""Quantiles of durations, in bounded memory."""

from __future__ import annotations

from typing import Final

_EXACT_VALUES: Final = 256
_KEPT_BITS: Final = 8


class Distribution:
    """Exact for the first 256 distinct values; later ones are rounded by at most 0.4 %."""

    __slots__ = ("count", "counts", "maximum")

    def __init__(self) -> None:
        self.count = 0
        self.maximum = 0
        self.counts: dict[int, int] = {}  # by value

    def add(self, value: int) -> None:
        value = max(value, 0)  # the capturing clock may have stepped back
        self.count += 1
        self.maximum = max(self.maximum, value)
        if len(self.counts) >= _EXACT_VALUES and value >> _KEPT_BITS:
            shift = value.bit_length() - _KEPT_BITS
            value = (value >> shift << shift) + (1 << shift - 1)
        self.counts[value] = self.counts.get(value, 0) + 1

    def median(self) -> int | None:
        if not self.count:
            return None
        return (self._ranked((self.count + 1) // 2) + self._ranked(self.count // 2 + 1)) // 2

    def percentile(self, percent: int) -> int | None:
        return self._ranked(-(-self.count * percent // 100)) if self.count else None

    def _ranked(self, rank: int) -> int:
        for value in sorted(self.counts):
            rank -= self.counts[value]
            if rank <= 0:
                return min(value, self.maximum)
        return self.maximum
