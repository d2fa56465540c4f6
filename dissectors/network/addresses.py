"""Addresses as text, spelled as Wireshark spells them."""

from __future__ import annotations

from ipaddress import IPv6Address
from typing import TYPE_CHECKING, Final

if TYPE_CHECKING:
    from mypy_extensions import i64

_CACHED: Final = 32_768
_RECENT: Final = 509  # a prime, so that subnets do not collide
IPV4_MAPPED: Final = bytes(10) + b"\xff\xff"


def address_text(packed: bytes) -> str:
    if len(packed) == 4:
        return f"{packed[0]}.{packed[1]}.{packed[2]}.{packed[3]}"
    if packed.startswith(IPV4_MAPPED):
        return "::ffff:" + address_text(packed[12:])
    return str(IPv6Address(packed))


class _Recent:
    __slots__ = ("number", "text")

    def __init__(self) -> None:
        self.number: i64 = -1
        self.text = ""


class Addresses:
    """Gives the same string object for the same address, so that it is hashed only once."""

    __slots__ = ("_recent", "_texts")

    def __init__(self) -> None:
        self._recent = [_Recent() for _ in range(_RECENT)]
        self._texts: dict[int | bytes, str] = {}

    def ipv4(self, number: i64) -> str:
        recent = self._recent[number % _RECENT]
        if recent.number != number:
            text = self._texts.get(number) or self._spell(number, int(number).to_bytes(4, "big"))
            recent.number, recent.text = number, text
        return recent.text

    def text(self, packed: bytes) -> str:
        return self._texts.get(packed) or self._spell(packed, packed)

    def _spell(self, key: int | bytes, packed: bytes) -> str:
        if len(self._texts) >= _CACHED:
            self._texts.clear()
        text = self._texts[key] = address_text(packed)
        return text
