"""The results of a function, forgotten when they grow many."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final, Generic, TypeVar

from dissectors.limits import KIB, MIB

_T = TypeVar("_T", bound=str | bytes)
_ROOM: Final = 8 * MIB
_LONGEST: Final = 4 * KIB
_BOOKKEEPING: Final = 130


class Cache(Generic[_T]):
    def __init__(self, function: Callable[[_T], _T]) -> None:
        self._function = function
        self._results: dict[_T, _T] = {}
        self._size = 0

    def of(self, key: _T) -> _T:
        result = self._results.get(key)
        return self._learn(key) if result is None else result

    def each(self, keys: list[_T]) -> list[_T]:
        return [self.of(key) for key in keys]

    def clear(self) -> None:
        self._results.clear()
        self._size = 0

    def _learn(self, key: _T) -> _T:
        result = self._function(key)
        if len(key) <= _LONGEST:
            if self._size > _ROOM:
                self.clear()
            self._results[key] = result
            self._size += len(key) + len(result) + _BOOKKEEPING
        return result
