"""Reads the values of one message. They carry no type tags, so the caller gives the order."""

from __future__ import annotations

import math
import re
from typing import Final

from dissectors import limits
from dissectors.cedar.ciphers import CfbKey
from dissectors.cedar.classad import ClassAd, to_text
from dissectors.cedar.context import Context
from dissectors.cedar.secrets import Secret

INTEGER_SIZE: Final = 8
SECRET_MARKER: Final = b"ZKM"
NULL_STRING: Final = 0xAD
_LONG_ATTRIBUTE: Final = 256
_LONGEST_NAME: Final = 201
_MOST_SPACES: Final = 8
_SURELY_TEXT: Final = 16  # printable bytes, or a few that end the message as a string
_NAME_BYTES: Final = bytes([bytes([byte]).isalnum() or byte == ord("_") for byte in range(256)])

_CLEAR_SECRET: Final = re.compile(rb"[ -~]{4,}\0|\0\Z|\0{7}")
_ATTRIBUTES: Final = re.compile(rb"[a-z] = [ -~]{1,2000}\0[A-Za-z_]\w{2,100} = ")
_AFTER_HIDDEN_ATTRIBUTE: Final = re.compile(rb"ZKM\0|\w\w = [ -~]{1,4000}\0")
_AFTER_HIDDEN_LAST_ATTRIBUTE: Final = re.compile(rb"\0\0(?:\0{6}|<|\Z)")
_AFTER_HIDDEN_FIELD: Final = re.compile(rb"\0{6}|\Z")


class Malformed(Exception):
    """The bytes are not the value that was asked for, or end before it does."""


def small_integer(data: bytes, start: int) -> int | None:
    """The integer at `start`, if it is as small as commands, counts and lengths are."""
    if len(data) < start + INTEGER_SIZE:
        return None
    fill = data[start]
    if (fill != 0 and fill != 0xFF) or any_differs(data, start + 1, start + 5, fill):
        return None
    low = data[start + 5] << 16 | data[start + 6] << 8 | data[start + 7]
    return low - 0x1000000 if fill else low


def any_differs(data: bytes, start: int, end: int, byte: int) -> bool:
    while start < end and data[start] == byte:
        start += 1
    return start < end


def starts_clear(data: bytes, start: int = 0) -> bool:
    """Whether an integer or text begins at `start`, which is most unlikely in ciphertext."""
    return (
        small_integer(data, start) is not None
        or _starts_text(data, start)
        or data[start : start + 4] == b"\0\0\0\0"
    )


def _starts_text(data: bytes, start: int) -> bool:
    end = start
    while end < len(data) and end - start < _SURELY_TEXT and ord(" ") <= data[end] <= ord("~"):
        end += 1
    return end - start == _SURELY_TEXT or (start + 3 <= end == len(data) - 1 and data[end] == 0)


def _starts_attribute(data: bytes, start: int) -> bool:
    """A name and an equals sign, or the marker of a secret one."""
    end = start
    while end < len(data) and end - start < _LONGEST_NAME and _NAME_BYTES[data[end]]:
        end += 1
    if end == start or end == len(data) or data[start] <= ord("9"):
        return False
    if data[end] == 0:
        return data[start:end] == SECRET_MARKER
    sign = end
    while sign + 1 < len(data) and sign - end < _MOST_SPACES and data[sign] == ord(" "):
        sign += 1
    return data[sign] == ord("=")


def starts_ad(data: bytes, start: int, prefixed: bool) -> bool:
    """Whether a ClassAd with at least one attribute starts there."""
    count = small_integer(data, start)
    first = start + (2 if prefixed else 1) * INTEGER_SIZE
    return count is not None and count > 0 and _starts_attribute(data, first)


def _are_plain(lines: list[str]) -> bool:
    """Neither an empty string nor the marker of a secret is among them."""
    return all(len(line) > len(SECRET_MARKER) for line in lines)


def holds_attributes(data: bytes) -> bool:
    return _ATTRIBUTES.search(data, 0, 4096) is not None


class Reader:
    __slots__ = (
        "_context", "_data", "_key", "_prefixed", "_secrets", "confidential", "partial", "position",
    )  # fmt: skip

    def __init__(
        self, data: bytes, position: int = 0, prefixed: bool = False, context: Context | None = None
    ) -> None:
        """`prefixed` is for deciphered messages, whose strings follow their length."""
        self._data = data
        self._prefixed = prefixed
        self._context = context
        self._key: CfbKey | None = None
        self._secrets = b""  # the secrets of a clear message form one cipher stream
        self.position = position
        self.partial = False  # something was passed over
        self.confidential = False  # the rest of the message is never shown

    @property
    def remaining(self) -> int:
        return len(self._data) - self.position

    def block(self, size: int) -> bytes:
        if size < 0 or size > self.remaining:
            raise Malformed
        self.position += size
        return self._data[self.position - size : self.position]

    def opaque(self) -> int:
        """Passes over file contents or credentials, and gives their size."""
        self.confidential = True
        size, self.position = self.remaining, len(self._data)
        return size

    def integer(self) -> int:
        small = small_integer(self._data, self.position)
        if small is None:
            return int.from_bytes(self.block(INTEGER_SIZE), signed=True)
        self.position += INTEGER_SIZE
        return small

    def byte(self) -> int:
        return self.block(1)[0]

    def double(self) -> float:
        mantissa, exponent = self.integer(), self.integer()
        if abs(mantissa) >= 2**31 or abs(exponent) > 1023:
            raise Malformed
        return math.ldexp(mantissa / (2**31 - 1), exponent)

    def string(self) -> str:
        return to_text(self._string())

    def _string(self) -> bytes:
        if self._prefixed:
            size = self.integer()
            if size == 1:
                self.block(1)
                return b""
            text = self.block(size)
            if size == 0 or text.find(b"\0") != size - 1:
                raise Malformed
            return text[:-1]
        start = self.position
        if start < len(self._data) and self._data[start] == NULL_STRING:
            self.position += 1
            return b""
        end = self._data.find(b"\0", start)
        if end < 0:
            raise Malformed
        self.position = end + 1
        return self._data[start:end]

    def secret(self) -> Secret:
        """A string that is enciphered whenever the session has a key, even with encryption off."""
        if self.remaining <= 0:
            raise Malformed
        text = self._secret()
        if text is None:
            self._skip_to(_AFTER_HIDDEN_FIELD)
        return Secret(None if text is None else to_text(text))

    def _secret(self) -> bytes | None:
        data, start = self._data, self.position
        if self._prefixed or _CLEAR_SECRET.match(data, start):
            return self._string()
        keyring = self._context.keyring if self._context else None
        if self._key is None and keyring is not None:
            self._key = keyring.cfb_key(data[start : start + INTEGER_SIZE])
        if self._key is None:
            return None
        size = int.from_bytes(self._decipher(self._key, INTEGER_SIZE))
        return self._decipher(self._key, size).partition(b"\0")[0]

    def _decipher(self, key: CfbKey, size: int) -> bytes:
        done = len(self._secrets)
        self._secrets += self.block(size)
        plain = key.decrypt(self._secrets)[done:]
        # CFB needs only the last whole block and what follows it.
        self._secrets = self._secrets[max(0, len(self._secrets) // 8 * 8 - 8) :]
        return plain

    def _skip_to(self, landmark: re.Pattern[bytes]) -> bytes:
        """Passes over a secret of unknown length, and returns the landmark found after it."""
        self.partial = True
        found = landmark.search(self._data, min(self.position + INTEGER_SIZE + 1, len(self._data)))
        if found is None:
            raise Malformed
        self.position = found.start()
        return found[0]

    def at_ad(self) -> bool:
        return starts_ad(self._data, self.position, self._prefixed)

    def last_ad(self) -> ClassAd:
        """As `ad`, but quicker for one that ends the message and is sure to be looked into."""
        data, count = self._data, small_integer(self._data, self.position)
        if count is not None and not self._prefixed and data.endswith(b"\0\0\0") and self.at_ad():
            ad = ClassAd(data[self.position + INTEGER_SIZE : len(data) - 2])
            if len(ad.lines()) == count <= limits.AD_ATTRIBUTES and _are_plain(ad.lines()):
                self.position = len(data)
                return ad
        return self.ad()

    def ad(self, trailer: bool = True) -> ClassAd:
        """An ad that the message's end cuts short is returned as far as it goes, marked partial."""
        if small_integer(self._data, self.position) != 0 and not self.at_ad():
            raise Malformed
        count = self.integer()
        if count > limits.AD_ATTRIBUTES:
            if self._context is not None:
                self._context.overruns.count("attributes per ad")
            raise Malformed
        plain = self._plain_entries(count) if trailer and not self._prefixed else None
        if plain is not None:
            return ClassAd(plain)
        entries: list[bytes] = []
        was_partial, self.partial = self.partial, False
        try:
            self._attributes(count, entries)
            if trailer:
                for name in (b"MyType", b"TargetType"):
                    kind = self._string()
                    if kind and kind != b"(unknown type)":
                        entries.append(name + b' = "' + kind + b'"')
        except Malformed:
            self.partial = True
            self.position = len(self._data)
        entries.append(b"")
        ad = ClassAd(b"\0".join(entries), self.partial)
        self.partial = self.partial or was_partial
        return ad

    def _plain_entries(self, count: int) -> bytes | None:
        """Takes the usual ad in one piece: no secret marker, and two empty strings at its end."""
        data, start = self._data, self.position
        end = data.find(b"\0\0\0", start, start + count * _LONG_ATTRIBUTE)
        entries = data[start : end + 1] if end >= 0 else b""
        if not entries or entries.count(b"\0") != count or b"ZKM\0" in entries:
            return None
        self.position = end + 3
        return entries

    def _attributes(self, count: int, entries: list[bytes]) -> None:
        while count > 0:
            count -= 1
            entry = self._string()
            if len(entry) != 3 or entry != SECRET_MARKER:
                entries.append(entry)
                continue
            secret = self._secret()
            if secret is not None:
                entries.append(secret)
            elif count == 0:
                self._skip_to(_AFTER_HIDDEN_LAST_ATTRIBUTE)
            elif self._skip_to(_AFTER_HIDDEN_ATTRIBUTE) != SECRET_MARKER + b"\0":
                # Nothing shows where the ciphertext ends and this attribute's name begins.
                self._string()
                count -= 1
