"""What was read from earlier messages, for later ones that differ only in a nonce or a key."""

from __future__ import annotations

from typing import Final

# What is new each time: in a resumed session, and in a new one.
_NONCE: Final = b"Nonce = "
_PUBLIC_KEY: Final = b"ECDHPublicKey = "
_LONGEST: Final = 2048
_MOST_KEPT: Final = 1024
_MOST_OF_ONE_SIZE: Final = 32


class _Reading:
    """A message, as the parts before and after its fresh value."""

    __slots__ = ("after", "before", "meaning")

    def __init__(self, before: bytes, after: bytes, meaning: object) -> None:
        self.before = before
        self.after = after
        self.meaning = meaning


class Repeats:
    """Found by size and then compared, which is far quicker than hashing."""

    __slots__ = ("_by_size", "_count")

    def __init__(self) -> None:
        self._by_size: dict[int, list[_Reading]] = {}
        self._count = 0

    def recall(self, payload: bytes) -> object:
        readings = self._by_size.get(len(payload))
        if readings is not None:
            for one in reversed(readings):
                if payload.startswith(one.before) and payload.endswith(one.after):
                    fresh = payload[len(one.before) : len(payload) - len(one.after)]
                    return None if 0 in fresh else one.meaning
        return None

    def remember(self, payload: bytes, meaning: object) -> None:
        if len(payload) > _LONGEST:
            return
        if self._count >= _MOST_KEPT:
            self._by_size.clear()
            self._count = 0
        before, name, rest = payload.partition(_NONCE if _NONCE in payload else _PUBLIC_KEY)
        _, end, after = rest.partition(b"\0")
        readings = self._by_size.setdefault(len(payload), [])
        if len(readings) >= _MOST_OF_ONE_SIZE:
            readings.pop(0)
        else:
            self._count += 1
        readings.append(_Reading(before + name, end + after, meaning))
