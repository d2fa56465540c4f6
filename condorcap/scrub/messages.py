"""A message's payload, field by field as its conversation decodes it."""

from __future__ import annotations

import re
from typing import Final

from condorcap.scrub import harmless
from condorcap.scrub.credentials import scrub_authentication
from condorcap.scrub.text import blank
from condorcap.scrub.values import FILLER, Values, filler
from dissectors.cedar.message import Message
from dissectors.cedar.secrets import Secret, is_secret_name
from dissectors.cedar.values import INTEGER_SIZE, Malformed, Reader, small_integer, starts_clear

_NUMBER_STARTS: Final = (b"\0\0", b"\xff\xff")
_NAMES_AN_ATTRIBUTE: Final = re.compile(r"Attribute|_attr$|^request$")
_PRINTABLE: Final = re.compile(rb"[ -~]+\0")


class _Ends(dict[str, object]):
    """Fields that note where the reader stood as each was stored."""

    def __init__(self, reader: Reader) -> None:
        super().__init__()
        self._reader = reader
        self.ends: list[tuple[str, object, int]] = []

    def __setitem__(self, name: str, value: object) -> None:
        self.ends.append((name, value, self._reader.position))
        super().__setitem__(name, value)


def scrub_payload(message: Message, values: Values, header: bytes = b"") -> tuple[bytes, bool]:
    """Also says whether file contents or credentials follow. `header` is its start, if done."""
    data, start = message.payload, len(header)
    if message.name == "authentication":
        return _still_clear(data, scrub_authentication(data, values.text)), True
    at = max(start, min(message.body, len(data)))
    parts = [header, values.scrub(data[start:at], True)]
    if message.name == "update" and not message.damaged:
        values.add_update(data, at, parts)
        return _joined(data, start, parts), False
    reader = message.reader()
    for name, value, end in _fields(message, reader):
        if reader.confidential and end == len(data):
            parts.append(filler(end - at))
        elif end > at:
            parts.append(_field(message, name, value, data[at:end], values))
        at = max(at, end)
    if at < len(data):
        parts.append(values.scrub(data[at:], reader.remaining == 0))
    return _joined(data, start, parts), reader.confidential


def _fields(message: Message, reader: Reader) -> list[tuple[str, object, int]]:
    """Each with its end, as far as they can be read."""
    if message.decoder is None or not message.payload:
        return []
    fields = _Ends(reader)
    try:  # noqa: SIM105 (compiled, `suppress` is slow)
        message.decoder(reader, fields)
    except Malformed:
        pass
    return fields.ends


def _joined(data: bytes, start: int, parts: list[bytes]) -> bytes:
    scrubbed = b"".join(parts)
    return scrubbed if start else _still_clear(data, scrubbed)


def _field(message: Message, name: str, value: object, data: bytes, values: Values) -> bytes:
    text = values.text
    if isinstance(value, float) or (isinstance(value, int) and len(data) <= INTEGER_SIZE):
        return data if len(data) == 1 or data.startswith(_NUMBER_STARTS) else filler(len(data))
    if isinstance(value, Secret) and name == "transfer_key" and _PRINTABLE.fullmatch(data):
        return text.claim(data[:-1].decode()).encode() + b"\0"
    if not isinstance(value, str):
        return values.scrub(data, True)
    if name == "address" and len(data) == INTEGER_SIZE:
        return bytes(4) + text.renaming.address(data[4:])
    if len(data) == 1:
        return data  # the empty string, or the null one
    *before, own, _ = data.decode("latin-1").split("\0")  # an assignment's value comes first
    if name == "target":
        own = text.socket(own)
    elif name in harmless.WORDED_FIELDS:
        own = "\n".join(map(text.words, own.split("\n")))
    elif name in harmless.NAMING_FIELDS:
        own = text.names(own)
    elif not (name == "name" and _is_attribute(message, own)):
        own = blank(own)
    return "\0".join([*map(blank, before), own, ""]).encode("latin-1")


def _is_attribute(message: Message, name: str) -> bool:
    return bool(_NAMES_AN_ATTRIBUTE.search(message.name or "")) and (
        harmless.is_known(name) or is_secret_name(name)
    )


def _still_clear(data: bytes, scrubbed: bytes) -> bytes:
    """Its first bytes are all that tells a message from ciphertext."""
    if not scrubbed.startswith(FILLER) or not starts_clear(data):
        return scrubbed
    if small_integer(data, 0) is not None:
        start = data[:INTEGER_SIZE]
    elif data.startswith(b"\0"):
        start = bytes(4)
    else:
        start = b"x" * 16 if len(data) > 16 else b"x" * (len(data) - 1) + b"\0"
    return start + scrubbed[len(start) :]
