"""Addresses as text, spelled as Wireshark spells them."""

from __future__ import annotations

from ipaddress import IPv4Address, IPv6Address
from typing import Final

_CACHED_ADDRESSES: Final = 65536


class Addresses:
    """Gives the same string object for the same address, so that it is hashed only once."""

    __slots__ = ("_ipv4", "_ipv6")

    def __init__(self) -> None:
        self._ipv4: dict[int, str] = {}
        self._ipv6: dict[bytes, str] = {}

    def ipv4(self, number: int) -> str:
        text = self._ipv4.get(number)
        if text is None:
            if len(self._ipv4) >= _CACHED_ADDRESSES:
                self._ipv4.clear()
            text = f"{number >> 24}.{number >> 16 & 255}.{number >> 8 & 255}.{number & 255}"
            self._ipv4[number] = text
        return text

    def ipv6(self, packed: bytes) -> str:
        text = self._ipv6.get(packed)
        if text is None:
            if len(self._ipv6) >= _CACHED_ADDRESSES:
                self._ipv6.clear()
            if packed.startswith(bytes(10) + b"\xff\xff"):
                text = f"::ffff:{IPv4Address(packed[12:])}"
            else:
                text = str(IPv6Address(packed))
            self._ipv6[packed] = text
        return text
