"""Shortens a timeline to what fits a picture or a page."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable
from typing import Any

from condorcap.analysis.events import Entry


def abridged(
    entries: Iterable[Entry], most: int, rank: Callable[[int, Entry], Any]
) -> list[Entry | int]:
    """The entries that rank lowest, in their order. A number stands for so many left out.

    `rank` is given each entry's position too.
    """
    total = 0

    def ranked(numbered: tuple[int, Entry]) -> Any:
        nonlocal total
        total += 1
        return rank(*numbered)

    rows: list[Entry | int] = []
    following = 0
    for position, entry in sorted(heapq.nsmallest(most, enumerate(entries), ranked)):
        rows += [position - following, entry] if position > following else [entry]
        following = position + 1
    return [*rows, total - following] if total > following else rows
