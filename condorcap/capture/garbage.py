"""Keeps Python's collector of cycles out of the way of a pass."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

NEW_OBJECTS = 1_000_000  # between collections: the pass makes many, and next to no cycles
_MANY = 100_000


@contextmanager
def seldom_collected() -> Iterator[None]:
    """Only the pass that made the change undoes it, so several may overlap."""
    before = gc.get_threshold()
    if not 0 < before[0] < NEW_OBJECTS:
        yield
        return
    gc.set_threshold(NEW_OBJECTS, *before[1:])
    try:
        yield
    finally:
        if gc.get_count()[0] > _MANY:  # or else each generation's turn would search them all again
            gc.collect()
        gc.set_threshold(*before)
