"""Addresses as text, spelled as Wireshark spells them."""

from __future__ import annotations

from ipaddress import IPv6Address
from typing import Final

_CACHED: Final = 8192
_IPV4_MAPPED: Final = bytes(10) + b"\xff\xff"


def address_text(packed: bytes) -> str:
    if len(packed) == 4:
        return f"{packed[0]}.{packed[1]}.{packed[2]}.{packed[3]}"
    if packed.startswith(_IPV4_MAPPED):
        return "::ffff:" + address_text(packed[12:])
    return str(IPv6Address(packed))


class Hosts:
    __slots__ = ("destination", "source")

    def __init__(self, source: str, destination: str) -> None:
        self.source = source
        self.destination = destination


class Addresses:
    """Gives the same string object for the same address, so that it is hashed only once."""

    __slots__ = ("_pairs", "_texts")

    def __init__(self) -> None:
        self._pairs: dict[bytes, Hosts] = {}
        self._texts: dict[bytes, str] = {}

    def hosts(self, packed: bytes) -> Hosts:
        """`packed` is a source and a destination, as they stand in an IP header."""
        hosts = self._pairs.get(packed)
        if hosts is None:
            if len(self._pairs) >= _CACHED:
                self._pairs.clear()
                self._texts.clear()
            half = len(packed) // 2
            hosts = Hosts(self._text(packed[:half]), self._text(packed[half:]))
            self._pairs[packed] = hosts
        return hosts

    def _text(self, packed: bytes) -> str:
        text = self._texts.get(packed)
        if text is None:
            text = self._texts[packed] = address_text(packed)
        return text
