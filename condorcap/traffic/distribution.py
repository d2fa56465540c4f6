"""Quantiles of durations, in a few kB however many there are."""

from __future__ import annotations

from typing import Final

from librt.vecs import append, vec
from mypy_extensions import i64, u32

_EXACT_VALUES: Final = 512
_LONGEST: Final = 2**62 - 1
_BUCKET_BITS: Final = 5  # 32 buckets to a doubling, so a value is off by at most 1.6 %
_SMALLEST_BITS: Final = 9  # the histogram starts at half a microsecond
_BUCKETS: Final = 36 << _BUCKET_BITS  # and ends near ten hours


class Distribution:
    __slots__ = ("_cells", "_values", "count", "maximum")

    def __init__(self) -> None:
        self.count = 0
        self.maximum = 0
        self._values = vec[i64]()  # while they are few
        self._cells = vec[u32]()  # and then a histogram of them

    def add(self, value: int, times: int = 1) -> None:
        value = min(max(value, 0), _LONGEST)  # the capturing clock may have jumped
        self.count += times
        self.maximum = max(self.maximum, value)
        if self.count <= _EXACT_VALUES:
            for _ in range(times):
                self._values = append(self._values, value)
            return
        if not len(self._cells):
            self._cells = vec[u32]([0] * _BUCKETS)
            for earlier in self._values:
                self._cells[_bucket(earlier)] += 1
            self._values = vec[i64]()
        bucket = _bucket(value)
        self._cells[bucket] = min(int(self._cells[bucket]) + times, 0xFFFFFFFF)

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

    def _ascending(self) -> list[tuple[int, int]]:
        if self.count <= _EXACT_VALUES:
            return sorted([(int(value), 1) for value in self._values])
        filled = [(bucket, int(times)) for bucket, times in enumerate(self._cells) if times]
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
