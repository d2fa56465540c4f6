"""The bytes of a message, where no field says what they are: ads, numbers, strings and the rest."""

from __future__ import annotations

import re
from typing import Final

from condorcap.scrub import harmless
from condorcap.scrub.ads import ATTRIBUTE, Ads
from condorcap.scrub.text import Text, blank
from dissectors.cedar.secrets import is_secret_name, public_claim_id

#: Like ciphertext, a run of these is no text, no small number and no frame header.
FILLER: Final = b"\xee"

_INTEGER: Final = rb"(?:\0{5}|\xff{5})..."
_LEADING_INTEGERS: Final = 24  # bytes
_NEXT_ATTRIBUTE: Final = rb"ZKM\0|[A-Za-z_]\w = [ -~]{1,4000}\0"
# Enciphered secrets have no length, so they end where dissectors.cedar.values takes them to end.
_VALUE: Final = re.compile(
    rb"(?P<count>(?:%s){0,2})(?P<ad>(?:%s|ZKM\0)++)"
    rb"(?P<types>(?<!ZKM\0)(?:[\w ()]{0,40}\0){2}|)"
    rb"|(?<=ZKM\0).{9,}?(?P<end>(?=%s)|\0\0(?=\0{6}|<|\Z)|\Z)"
    rb"|(?P<integer>%s)|(?P<empty>\0)|(?P<string>[ -~\n]{4,}+)(?:\0|\Z)"
    rb"|.+?(?=%s|\0{6}|\Z)" % (_INTEGER, ATTRIBUTE, _NEXT_ATTRIBUTE, _INTEGER, _NEXT_ATTRIBUTE),
    re.DOTALL,
)
_CONSTANT: Final = re.compile(
    r"[-+]?\d{1,19}(?:\.\d{1,25})?(?:E[-+]\d+)?|true|false|undefined|error", re.I | re.A
)
_ADDRESS: Final = re.compile(r"<[\w\[][^\s<>\"]*:\d+(?:\?[^\s<>\"]*)?>(?:#\d+#\d+)?")
_STRING: Final = re.compile(r'"((?:\\.|[^"\\])*+)("?)', re.DOTALL)
_BITMAP: Final = re.compile(r"(?:0x)?[0-9a-f]{1,256}")


def filler(size: int) -> bytes:
    return FILLER * size


class Values:
    """Every method gives as many bytes as it was given."""

    def __init__(self, text: Text) -> None:
        self.text = text
        self._ads = Ads(self._entry)

    def scrub(self, data: bytes, placed: bool) -> bytes:
        """Unless a decoder has `placed` them, only the first few numbers are believed."""
        parts: list[bytes] = []
        self._add_all(data, 0, placed, parts)
        return b"".join(parts)

    def add_update(self, data: bytes, start: int, parts: list[bytes]) -> None:
        """It is nothing but ads, and so needs no decoder."""
        self._add_all(data, self._ads.add_first(data, start, parts) or start, False, parts)

    def _add_all(self, data: bytes, start: int, placed: bool, parts: list[bytes]) -> None:
        at = start
        while at < len(data):
            believed = placed or at - start < _LEADING_INTEGERS
            at = self._ads.add_plain(data, at, parts) or self._add_value(data, at, believed, parts)

    def _entry(self, entry: bytes) -> bytes:
        return self.attribute(entry.decode("latin-1")).encode("latin-1")

    def _add_value(self, data: bytes, at: int, believed: bool, parts: list[bytes]) -> int:
        found = _VALUE.match(data, at)
        assert found is not None  # its last choice takes anything
        kind, whole = found.lastgroup, found[0]
        if kind == "types":
            types = found["types"]
            if len(types) > 2:
                types = b"\0".join([self._words(one) for one in types.split(b"\0")])
            parts += [found["count"], self._ads.entries(found["ad"]), types]
        elif kind == "string":
            parts.append(self._string(found["string"]).ljust(len(whole), b"\0"))
        elif kind == "end":
            parts.append(found["end"].rjust(len(whole), FILLER))
        elif kind and (believed or not any(whole)):
            parts.append(whole)
        else:
            parts.append(filler(len(whole)))
        return at + len(whole)

    def piece(self, data: bytes) -> bytes:
        """What follows a hole starts in the middle of something, perhaps of a secret."""
        start = data.find(b"\0") + 1
        if not start:
            return filler(len(data))
        return filler(start - 1) + b"\0" + self.scrub(data[start:], False)

    def attribute(self, entry: str) -> str:
        name, sign, value = entry.partition(" = ")
        if not sign:
            return entry if entry == "ZKM" else blank(entry)
        known = harmless.is_known(name.rstrip("0123456789"))
        return f"{name if known else blank(name)} = {self._value(name.lower(), value, known)}"

    def _value(self, name: str, value: str, known: bool) -> str:
        if _CONSTANT.fullmatch(value):
            return value if known and not is_secret_name(name) else blank(value)
        if name in harmless.EXPRESSION_ATTRIBUTES:
            return self.text.words(_STRING.sub(lambda one: f'"{blank(one[1])}{one[2]}', value))
        if len(value) < 2 or value[0] != '"' or value[-1] != '"':
            return blank(value)
        return f'"{self._quoted(name, value[1:-1])}"'

    def _quoted(self, name: str, value: str) -> str:
        text = self.text
        if public_claim_id(value):
            return text.claim(value)
        if _ADDRESS.fullmatch(value) or name in harmless.WORDED_ATTRIBUTES:
            return text.words(value)
        if name in harmless.NAMING_ATTRIBUTES:
            return text.names(value)
        if name in harmless.LINKING_ATTRIBUTES:
            return text.claim(value)
        if name == "nonce":  # all that tells one datagram from the next, at times
            return text.renaming.identifier(value)
        if name in harmless.REASON_ATTRIBUTES:
            return text.reason(value)
        return (
            value
            if name in harmless.BITMAP_ATTRIBUTES and _BITMAP.fullmatch(value)
            else blank(value)
        )

    def _words(self, data: bytes) -> bytes:
        return self.text.words(data.decode("latin-1")).encode("latin-1")

    def _string(self, data: bytes) -> bytes:
        """A claim id, an address, an attribute that was cut short, or anything else."""
        text = data.decode()
        name, sign, rest = text.partition(" = ")
        if sign and harmless.is_known(name):
            return f"{name} = {blank(rest)}".encode()
        return self._quoted("", text).encode()
