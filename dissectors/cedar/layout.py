"""The fields of a message, written as a table row: `"claim_id:secret job:ad interval:int?"`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from dissectors.cedar.message import Decoder, Fields
from dissectors.cedar.values import Reader


def _address(reader: Reader) -> str:
    return ".".join([str(part) for part in (reader.integer() & 0xFFFFFFFF).to_bytes(4)])


_KINDS: Final[dict[str, Callable[[Reader], object]]] = {
    "int": lambda reader: reader.integer(),
    "byte": lambda reader: reader.byte(),
    "double": lambda reader: reader.double(),
    "str": lambda reader: reader.string(),
    "secret": lambda reader: reader.secret(),
    "ad": lambda reader: reader.ad(),
    "bare_ad": lambda reader: reader.ad(False),  # without the two type strings
    "ipv4": _address,
    "opaque": lambda reader: reader.opaque(),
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
