"""Matches TCP by the byte, since offload cuts one stream differently at each point.

A set of a segment's bytes is an integer with a bit for each.
"""

from __future__ import annotations

from collections.abc import Iterable

from condorcap.analysis.compare.point import Route
from dissectors.tcp.header import SEQUENCE_MASK, distance

_BLOCK_BITS = 13


class Segments:
    """Some segments of one direction of a connection, found by their sequence numbers."""

    def __init__(self, route: Route, indexes: Iterable[int]) -> None:
        self._route = route
        self._blocks: dict[int, list[int]] = {}
        for index in indexes:
            for block in _blocks(route.seqs[index], route.spans[index]):
                self._blocks.setdefault(block, []).append(index)

    def overlapping(self, seq: int, span: int) -> dict[int, int]:
        """Each segment that shares a byte with these, and how far after `seq` it starts."""
        seqs, spans = self._route.seqs, self._route.spans
        return {
            index: shift
            for block in _blocks(seq, span)
            for index in self._blocks.get(block, ())
            if -spans[index] < (shift := distance(seqs[index], seq)) < span
        }


def _blocks(seq: int, span: int) -> list[int]:
    blocks = range(seq >> _BLOCK_BITS, ((seq + span - 1) >> _BLOCK_BITS) + 1)
    return [block & SEQUENCE_MASK >> _BLOCK_BITS for block in blocks]


def whole(span: int) -> int:
    return (1 << span) - 1


def moved(bits: int, shift: int) -> int:
    return bits << shift if shift >= 0 else bits >> -shift


def packets_in(bits: int, segment_size: int) -> int:
    """How many packets on the wire it takes to carry these bytes."""
    count = 0
    while bits:
        bits >>= (bits & -bits).bit_length() - 1
        run = (~bits & bits + 1).bit_length() - 1
        count += -(-run // segment_size)
        bits >>= run
    return count
