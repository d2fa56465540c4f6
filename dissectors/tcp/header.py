"""Sequence arithmetic, and the TCP options that loss analysis reads."""

from __future__ import annotations

from typing import Final

from librt.strings import read_u32_be

SEQUENCE_SPACE: Final = 1 << 32
SEQUENCE_MASK: Final = SEQUENCE_SPACE - 1
_HALF_SPACE: Final = 1 << 31

_END: Final = 0
_PADDING: Final = 1
_MSS: Final = 2
_SACK: Final = 5
_TIMESTAMPS: Final = 8


def distance(to: int, origin: int) -> int:
    """How far `to` lies after `origin`, by the shorter way round 2**32; negative if before."""
    return ((to - origin + _HALF_SPACE) & SEQUENCE_MASK) - _HALF_SPACE


def maximum_segment_size(options: bytes) -> int | None:
    at = _find(options, _MSS, 4)
    return None if at < 0 else options[at + 2] << 8 | options[at + 3]


def timestamp(options: bytes) -> int | None:
    at = _find(options, _TIMESTAMPS, 10)
    return None if at < 0 else _word(options, at + 2)


def echoed_timestamp(options: bytes) -> int | None:
    at = _find(options, _TIMESTAMPS, 10)
    return None if at < 0 else _word(options, at + 6)


def sack_blocks(options: bytes, origin: int) -> list[tuple[int, int]]:
    """The selectively acknowledged ranges, as distances from the sequence number `origin`."""
    at = _find(options, _SACK, 10)
    if at < 0:
        return []
    return [
        (distance(_word(options, edge), origin), distance(_word(options, edge + 4), origin))
        for edge in range(at + 2, at + options[at + 1] - 7, 8)
    ]


def _find(options: bytes, kind: int, least_size: int) -> int:
    at = 0
    while at + 1 < len(options) and options[at] != _END:
        if options[at] == _PADDING:
            at += 1
            continue
        size = options[at + 1]
        if size < 2 or at + size > len(options):
            break
        if options[at] == kind and size >= least_size:
            return at
        at += size
    return -1


def _word(options: bytes, at: int) -> int:
    return int(read_u32_be(options, at))
