"""Quantiles of durations, in at most 5 kB however many there are."""

from __future__ import annotations

import struct
from array import array
from typing import Final

_EXACT_VALUES: Final = 512
_BUCKET_BITS: Final = 5  # 32 buckets to a doubling, so a value is off by at most 1.6 %
_SMALLEST_BITS: Final = 9  # the histogram starts at half a microsecond
_BUCKETS: Final = 36 << _BUCKET_BITS  # and ends near ten hours
_NO_CELLS: Final = array("I")


class Distribution:
    __slots__ = ("_cells", "_values", "count", "maximum")

    def __init__(self) -> None:
        self.count = 0
        self.maximum = 0
        self._values = b""  # while they are few; compiled, bytes grow quicker than an array
        self._cells = _NO_CELLS  # and then a histogram of them

    def add(self, value: int, times: int = 1) -> None:
        value = max(value, 0)  # the capturing clock may have stepped back
        self.count += times
        self.maximum = max(self.maximum, value)
        if self.count <= _EXACT_VALUES:
            packed = value.to_bytes(8, "little")
            self._values = self._values + (packed if times == 1 else packed * times)
            return
        if self._cells is _NO_CELLS:
            self._cells = array("I", [0]) * _BUCKETS
            for earlier in self._exact():
                self._cells[_bucket(earlier)] += 1
            self._values = b""
        bucket = _bucket(value)
        self._cells[bucket] = min(self._cells[bucket] + times, 0xFFFFFFFF)

    def absorb(self, other: Distribution) -> None:
        for value, times in other._ascending():
            self.add(value, times)
        self.maximum = max(self.maximum, other.maximum)

    def median(self) -> int | None:
        if not self.count:
            return None
        return (self._ranked((self.count + 1) // 2) + self._ranked(self.count // 2 + 1)) // 2

    def percentile(self, percent: int) -> int | None:
        return self._ranked(-(-self.count * percent // 100)) if self.count else None

    def _ranked(self, rank: int) -> int:
        for value, times in self._ascending():
            rank -= times
            if rank <= 0:
                return value
        return self.maximum

    def _exact(self) -> tuple[int, ...]:
        return struct.unpack(f"<{len(self._values) // 8}Q", self._values)

    def _ascending(self) -> list[tuple[int, int]]:
        if self.count <= _EXACT_VALUES:
            return [(value, 1) for value in sorted(self._exact())]
        filled = [(bucket, times) for bucket, times in enumerate(self._cells) if times]
        return [(min(_middle(bucket), self.maximum), times) for bucket, times in filled]


def _bucket(value: int) -> int:
    doublings = value.bit_length() - 1 - _SMALLEST_BITS
    if doublings < 0:
        return 0
    leading = value >> (doublings + _SMALLEST_BITS - _BUCKET_BITS)
    return min(((doublings - 1) << _BUCKET_BITS) + leading, _BUCKETS - 1)


def _middle(bucket: int) -> int:
    doublings, step = divmod(bucket, 1 << _BUCKET_BITS)
    return ((2 << _BUCKET_BITS) + 2 * step + 1) << (doublings + _SMALLEST_BITS - _BUCKET_BITS - 1)
