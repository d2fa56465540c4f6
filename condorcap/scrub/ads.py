"""Ads repeat, so their attributes are scrubbed in runs, and each run only once."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Final

from condorcap.scrub.cache import Cache
from dissectors.cedar.values import INTEGER_SIZE, small_integer, starts_ad

ATTRIBUTE: Final = rb"[A-Za-z_][\w.]{0,200}+ = [^\0]*+\0"

_ATTRIBUTES: Final = re.compile(rb"(?:%s)++" % ATTRIBUTE)
# Where a long run ends, and where a short one does.
_AFTER_ADDRESS: Final = b'>"\0'
_AFTER_STRING: Final = b'"\0'
_NO_TYPES: Final = bytes(2)
_AFTER_AD: Final = bytes(3)
_BETWEEN_ADS: Final = _AFTER_AD + bytes(INTEGER_SIZE - 1)  # with a count below 256


class Ads:
    """A run that is not all attributes comes out short, which shows in the length of its ad."""

    def __init__(self, scrub_attribute: Callable[[bytes], bytes]) -> None:
        self._attributes: Cache[bytes] = Cache(scrub_attribute)
        self._short_runs: Cache[bytes] = Cache(self._short_run)
        self._long_runs: Cache[bytes] = Cache(self._long_run)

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
        runs = self._long_runs.each(data[start:end].split(_AFTER_ADDRESS))
        if sum(len(run) for run in runs) != end - start:
            return 0
        parts.append(data[at:start])
        parts.extend(runs)
        parts.append(_NO_TYPES)
        return end + len(_NO_TYPES)

    def _long_run(self, run: bytes) -> bytes:
        return b"".join(self._short_runs.each(_ended(run, _AFTER_ADDRESS).split(_AFTER_STRING)))

    def _short_run(self, run: bytes) -> bytes:
        whole = _ended(run, _AFTER_STRING)
        return self.entries(whole) if _ATTRIBUTES.fullmatch(whole) else b""


def _ended(run: bytes, separator: bytes) -> bytes:
    """With what it was split at. The last of a split has an end of its own, or is empty."""
    return run if not run or run.endswith(b"\0") else run + separator
