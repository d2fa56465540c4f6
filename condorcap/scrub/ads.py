"""Ads repeat, so their attributes are scrubbed in runs, and each run only once."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Final

from condorcap.scrub.cache import Cache
from dissectors.cedar.values import INTEGER_SIZE, small_integer, starts_ad
from dissectors.limits import MIB

ATTRIBUTE: Final = rb"[A-Za-z_][\w.]{0,200}+ = [^\0]*+\0"

_ATTRIBUTES: Final = re.compile(rb"(?:%s)++" % ATTRIBUTE)
_AFTER_STRING: Final = b'"\0'
_SHORTEST_RUN: Final = 128  # shorter ones are too many, and longer ones repeat too seldom
_ROOM: Final = 16 * MIB
_BOOKKEEPING: Final = 200
_NO_TYPES: Final = bytes(2)
_AFTER_AD: Final = bytes(3)
_BETWEEN_ADS: Final = _AFTER_AD + bytes(INTEGER_SIZE - 1)  # with a count below 256


class _Run:
    """Attributes up to and with one whose value is a string, or else up to the end of an ad."""

    __slots__ = ("next", "original", "scrubbed")

    def __init__(self, original: bytes, scrubbed: bytes) -> None:
        self.original = original
        self.scrubbed = scrubbed
        self.next: _Run | None = None  # what followed it last time, and so will most likely again


class Ads:
    def __init__(self, scrub_attribute: Callable[[bytes], bytes]) -> None:
        self._attributes: Cache[bytes] = Cache(scrub_attribute)
        self._runs: dict[bytes, _Run] = {}
        self._latest = _Run(b"", b"")
        self._size = 0

    def entries(self, data: bytes) -> bytes:
        return b"\0".join(self._attributes.each(data.split(b"\0")))

    def add_plain(self, data: bytes, at: int, parts: list[bytes]) -> int:
        """Takes the usual ad, after one or two numbers. Gives its end, or 0 if there is none."""
        start = at + INTEGER_SIZE
        if not starts_ad(data, at, False):
            if small_integer(data, at) is None or not starts_ad(data, start, False):
                return 0
            start += INTEGER_SIZE
        return self._add(data, at, start, data.find(_AFTER_AD, start) + 1, parts)

    def add_first(self, data: bytes, at: int, parts: list[bytes]) -> int:
        """Likewise, for the first of two. The second is short, so a search from behind is quick."""
        start = at + INTEGER_SIZE
        end: int = data.rfind(_BETWEEN_ADS, start) + 1
        return self._add(data, at, start, end, parts) if starts_ad(data, at, False) else 0

    def _add(self, data: bytes, at: int, start: int, end: int, parts: list[bytes]) -> int:
        taken, run = [data[at:start]], self._latest
        while start < end:
            guess = run.next
            if (
                guess is None
                or data[start : min(start + len(guess.original), end)] != guess.original
            ):
                guess = run.next = self._run_at(data, start, end)
                if guess is None:
                    return 0
            run = self._latest = guess
            taken.append(run.scrubbed)
            start += len(run.original)
        if start != end:
            return 0
        parts.extend(taken)
        parts.append(_NO_TYPES)
        return end + len(_NO_TYPES)

    def _run_at(self, data: bytes, start: int, end: int) -> _Run | None:
        """None unless it is all attributes."""
        stop: int = data.find(_AFTER_STRING, start + _SHORTEST_RUN, end)
        original = data[start : end if stop < 0 else stop + len(_AFTER_STRING)]
        run = self._runs.get(original)
        if run is None and _ATTRIBUTES.fullmatch(original):
            if self._size > _ROOM:
                self._forget()
            run = self._runs[original] = _Run(original, self.entries(original))
            self._size += 2 * len(original) + _BOOKKEEPING
        return run

    def _forget(self) -> None:
        for run in self._runs.values():
            run.next = None  # or their cycles would outlive them
        self._runs, self._size = {}, 0
