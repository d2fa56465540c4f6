"""Keeps Python's collector of cycles out of the way of a pass."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

NEW_OBJECTS = 1_000_000  # between collections: the pass makes many, and next to no cycles
_MANY = 100_000

_unsearched = False  # an earlier pass left objects that the collector has not counted


@contextmanager
def seldom_collected() -> Iterator[None]:
    """Only the pass that made the change undoes it, so several may overlap."""
    global _unsearched
    before = gc.get_threshold()
    if not 0 < before[0] < NEW_OBJECTS:
        yield
        return
    if _unsearched:
        gc.collect()
    gc.set_threshold(NEW_OBJECTS, *before[1:])
    try:
        yield
    finally:
        _unsearched = gc.get_count()[0] > _MANY and not gc.get_freeze_count()
        if _unsearched:  # they go straight to the oldest generation, and are spared three searches
            gc.freeze()
            gc.unfreeze()
        gc.set_threshold(*before)
