"""ClassAds as they travel: `Name = expression` strings, looked into only when asked."""

from __future__ import annotations

import re
from typing import Final

from dissectors.cedar.secrets import redact_attribute

_REAL: Final = re.compile(
    r"[-+]?(?:[0-9]{1,40}\.?[0-9]{0,60}|\.[0-9]{1,60})(?:[eE][-+]?[0-9]{1,2})?"
)
_BARE_QUOTE: Final = re.compile(r'(?<!\\)"')
_KEYWORDS: Final[dict[str, object]] = {"true": True, "false": False, "undefined": None}
_WHOLE_ATTRIBUTE: Final = re.compile(rb"\0([A-Za-z_]\w{0,200} = [^\0]+)(?=\0)")
_NEEDLES: Final[dict[str, bytes]] = {}  # by the names that our code asks for
_SPACE: Final = 32
_EQUALS: Final = 61


def to_text(data: bytes) -> str:
    return data.decode("utf-8", "replace")


def _string(expression: str) -> str | None:
    if len(expression) < 2 or not expression.startswith('"') or not expression.endswith('"'):
        return None
    inside = expression[1:-1]
    if '"' not in inside:
        return inside
    return None if _BARE_QUOTE.search(inside) else inside.replace('\\"', '"')


def _is_integer(expression: str) -> bool:
    digits = expression[1:] if expression.startswith(("-", "+")) else expression
    return len(digits) < 20 and digits.isdigit() and digits.isascii()


def literal(text: str) -> object:
    """The value of a literal; any other expression stays text."""
    string = _string(text)
    if string is not None:
        return string
    if _is_integer(text):
        return int(text)
    if _REAL.fullmatch(text):
        return float(text)
    return _KEYWORDS.get(text.lower(), text)


class ClassAd:
    """Names ignore case, and a later duplicate wins."""

    __slots__ = ("_entries", "_lowered", "partial")

    def __init__(self, entries: bytes, partial: bool = False) -> None:
        """`entries` holds the attributes, each followed by a NUL."""
        self._entries = entries
        self._lowered = b""
        self.partial = partial

    def expression(self, name: str) -> str | None:
        if not self._lowered:
            self._lowered = b"\0" + self._entries.lower()
        lowered = self._lowered
        needle = _NEEDLES.get(name) or _NEEDLES.setdefault(name, b"\0" + name.lower().encode())
        start = lowered.rfind(needle)
        while start >= 0:
            after = start + len(needle)
            while lowered[after] == _SPACE:
                after += 1
            if lowered[after] == _EQUALS:
                # The lowered copy is one byte longer, so `after` is just past the sign here.
                return to_text(self._entries[after : self._entries.find(b"\0", after)]).strip()
            start = lowered.rfind(needle, 0, start)
        return None

    def text(self, name: str) -> str | None:
        expression = self.expression(name)
        return None if expression is None else _string(expression)

    def integer(self, name: str) -> int | None:
        expression = self.expression(name)
        return int(expression) if expression and _is_integer(expression) else None

    def flag(self, name: str) -> bool | None:
        """A boolean, which the security handshake spells "YES" and "NO"."""
        expression = self.expression(name)
        return None if expression is None else expression.lower() in ("true", '"yes"')

    def items(self, show_secrets: bool = False) -> list[tuple[str, str]]:
        """Names and expressions in the order they were sent."""
        found: dict[str, tuple[str, str]] = {}
        for entry in to_text(self._entries).split("\0"):
            name, sign, expression = entry.partition("=")
            name, expression = name.strip(), expression.strip()
            if sign and name.isidentifier():
                shown = expression if show_secrets else redact_attribute(name, expression)
                found[name.lower()] = (name, shown)
        return list(found.values())


def salvage(pieces: list[bytes]) -> ClassAd:
    """The whole attributes in the surviving pieces of a message. An earlier duplicate wins.

    An attribute cut by a hole is dropped: it could be the tail of a secret.
    """
    found: dict[bytes, bytes] = {}
    for piece in pieces:
        for entry in _WHOLE_ATTRIBUTE.findall(piece):
            found.setdefault(entry.partition(b" ")[0], entry + b"\0")
    return ClassAd(b"".join(found.values()), True)
