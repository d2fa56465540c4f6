"""The fields of a message, written as a table row: `"claim_id:secret job:ad interval:int?"`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from dissectors.cedar.message import Decoder, Fields
from dissectors.cedar.values import Reader


def _rest(reader: Reader) -> int:
    return len(reader.block(reader.remaining))


_KINDS: Final[dict[str, Callable[[Reader], object]]] = {
    "int": lambda reader: reader.integer(),
    "byte": lambda reader: reader.byte(),
    "double": lambda reader: reader.double(),
    "str": lambda reader: reader.string(),
    "secret": lambda reader: reader.secret(),
    "ad": lambda reader: reader.ad(),
    "opaque": _rest,  # bytes that are never shown; the field is their number
}


def layout(row: str) -> Decoder:
    """A decoder for `name:kind` pairs. The message may end before a field marked `?`."""
    steps = [
        (name, _KINDS[kind.rstrip("?")], kind.endswith("?"))
        for name, _, kind in [field.partition(":") for field in row.split()]
    ]

    def decode(reader: Reader, fields: Fields) -> None:
        for name, read, optional in steps:
            if optional and reader.remaining == 0:
                return
            fields[name] = read(reader)

    return decode
