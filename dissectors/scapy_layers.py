"""Scapy layers for CEDAR, to explore and build packets. Nothing is bound until `bind` is called.

Fields hold the bytes as sent; `show` and `repr` redact secrets.
"""

# ruff: noqa: RUF012 (Scapy wants fields_desc as a list)
from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from scapy import fields
from scapy.layers.inet import TCP, UDP
from scapy.packet import Packet, Raw, bind_bottom_up, split_bottom_up

from dissectors.cedar import datagrams
from dissectors.cedar.classad import to_text
from dissectors.cedar.commands import COLLECTOR_PORT
from dissectors.cedar.datagrams import HAS_MAC, IS_ENCRYPTED, MAC_SIZE
from dissectors.cedar.resync import HEADER, HEADER_WITH_MAC, frame_length
from dissectors.cedar.secrets import REDACTED, redact_attribute, redact_text
from dissectors.cedar.values import INTEGER_SIZE, SECRET_MARKER, Malformed, Reader, small_integer

_STRING = re.compile(rb"[ -~]+\0")
_COUNT = re.compile(rb"(?=\0{5}[\0\1]..[A-Za-z_])", re.DOTALL)
_FRAME_BUFFER = 4096
_FRAGMENT_SIZE = 1000


class _OpaqueField(fields.StrField):
    def i2repr(self, pkt: Packet | None, x: bytes) -> str:
        return f"<{len(x)} bytes>"


class _TextField(fields.StrNullField):
    def i2repr(self, pkt: Packet | None, x: bytes) -> str:
        # Claim ids and transfer keys are sent as bare strings, and both hold a "#".
        return repr(REDACTED if b"#" in x else redact_text(to_text(x)))


class _AttributeField(fields.StrNullField):
    def i2repr(self, pkt: Packet | None, x: bytes) -> str:
        name, sign, expression = (part.strip() for part in to_text(x).partition("="))
        return repr(f"{name} = {redact_attribute(name, expression)}" if sign else name)


class _AttributeListField(fields.FieldListField):
    """The marker in front of a secret is kept as an entry, and is not counted."""

    def i2count(self, pkt: Packet | None, val: list[bytes]) -> int:
        return len(val) - val.count(SECRET_MARKER)

    def getfield(self, pkt: Packet, s: bytes) -> tuple[bytes, list[bytes]]:
        entries, start, left = [], 0, pkt.count
        while left > 0 and (end := s.find(b"\0", start)) >= 0:
            entries.append(s[start:end])
            left -= entries[-1] != SECRET_MARKER
            start = end + 1
        return s[start:], entries


class CedarInt(Packet):
    name = "CEDAR integer"
    fields_desc = [fields.SignedLongField("value", 0)]


class CedarString(Packet):
    name = "CEDAR string"
    fields_desc = [_TextField("value", b"")]


class CedarBytes(Packet):
    """Ciphertext, a piece of a message, or values of no known shape."""

    name = "CEDAR bytes"
    fields_desc = [_OpaqueField("value", b"")]


class CedarAd(Packet):
    name = "ClassAd"
    fields_desc = [
        fields.FieldLenField("count", None, count_of="attributes", fmt="!q"),
        _AttributeListField("attributes", [], _AttributeField("attribute", b"")),
        fields.StrNullField("my_type", b""),
        fields.StrNullField("target_type", b""),
    ]


def _ad_end(data: bytes, start: int) -> int | None:
    """Where the ad at `start` ends, if a whole and readable one is there."""
    reader = Reader(data, start)
    with suppress(Malformed):
        # A count that is read one byte early is too small, so attributes land in the trailer.
        if reader.at_ad() and not (ad := reader.ad()).partial:
            return None if "=" in (ad.expression("MyType") or "") else reader.position
    return None


def _next_value(data: bytes, start: int, previous: Packet | None) -> tuple[type[Packet], int]:
    """The kind of value at `start`, and where it ends."""
    if end := _ad_end(data, start):
        return CedarAd, end
    if small_integer(data, start) is not None and not Reader(data, start).at_ad():
        return CedarInt, start + INTEGER_SIZE
    # Text at the very start may be the tail of a secret that began in the piece before.
    if isinstance(previous, CedarInt | CedarString) and (text := _STRING.match(data, start)):
        return CedarString, text.end()
    counts = (found.start() for found in _COUNT.finditer(data, start + 1))
    return CedarBytes, next((at for at in counts if _ad_end(data, at)), len(data))


class _ValueListField(fields.PacketListField):
    def getfield(self, pkt: Packet, s: bytes) -> tuple[bytes, list[Any]]:
        values: list[Packet] = []
        start = 0
        while start < len(s):
            kind, end = _next_value(s, start, values[-1] if values else None)
            values.append(kind(s[start:end]))
            start = end
        return b"", values


class CedarMessage(Packet):
    """Values carry no type tags, so dissection goes by their shape."""

    name = "CEDAR message"
    fields_desc = [_ValueListField("values", [])]

    @property
    def ads(self) -> list[CedarAd]:
        return [value for value in self.values if isinstance(value, CedarAd)]


def _length_at(data: bytes, start: int) -> int:
    header = data[start : start + HEADER]
    return frame_length(header[0], int.from_bytes(header[1:])) if len(header) == HEADER else 0


def _header_size(data: bytes, start: int = 0) -> int | None:
    """No flag announces a MAC: the size after which the data ends or another header follows."""
    if length := _length_at(data, start):
        for size in (HEADER, HEADER_WITH_MAC):
            end = start + size + length
            if end == len(data) or _length_at(data, end):
                return size
    return None


_FRAME_HEADER = (
    fields.ByteEnumField("end", 1, {0: "more", 1: "last"}),
    fields.FieldLenField("length", None, length_of="body", fmt="!I"),
)
_FRAME_BODY = fields.PacketLenField("body", CedarMessage(), CedarMessage, lambda pkt: pkt.length)


class CedarFrame(Packet):
    """A piece of a message on TCP. Its payload is the next frame."""

    name = "CEDAR frame"
    match_subclass = True
    fields_desc = [*_FRAME_HEADER, _FRAME_BODY]

    @classmethod
    def dispatch_hook(cls, _pkt: bytes | None = None, *args: Any, **kwargs: Any) -> type[Packet]:
        if not _pkt or cls is CedarMacFrame:
            return cls
        if not 0 < _length_at(_pkt, 0) <= len(_pkt) - HEADER:
            return Raw
        return CedarMacFrame if _header_size(_pkt) == HEADER_WITH_MAC else cls

    def guess_payload_class(self, payload: bytes) -> type[Packet]:
        return CedarFrame

    @classmethod
    def tcp_reassemble(cls, data: bytes, *state: Any) -> Packet | None:
        """For `TCPSession`: waits for the end of a message, and passes file contents on as Raw."""
        start = 0
        while length := _length_at(data, start):
            last, size = data[start], _header_size(data, start)
            if size is None and start + HEADER_WITH_MAC + length > len(data):
                return None
            start += (size or HEADER) + length
            if start == len(data) and not last:
                return None
        return cls(data)


class CedarMacFrame(CedarFrame):
    name = "CEDAR frame with MAC"
    fields_desc = [
        *_FRAME_HEADER,
        fields.XStrFixedLenField("mac", bytes(MAC_SIZE), MAC_SIZE),
        _FRAME_BODY,
    ]


def _if_flag(flag: int, field: Any) -> fields.ConditionalField:
    return fields.ConditionalField(field, lambda pkt: bool(pkt.flags & flag))


class CedarSecurity(Packet):
    name = "CEDAR security header"
    fields_desc = [
        fields.StrFixedLenField("magic", datagrams.SECURITY_MAGIC, len(datagrams.SECURITY_MAGIC)),
        fields.FlagsField("flags", IS_ENCRYPTED, 16, {HAS_MAC: "mac", IS_ENCRYPTED: "encrypted"}),
        fields.FieldLenField("mac_key_length", None, length_of="mac_key_id"),
        fields.FieldLenField("key_length", None, length_of="key_id"),
        _if_flag(HAS_MAC, fields.StrLenField("mac_key_id", b"", lambda pkt: pkt.mac_key_length)),
        _if_flag(HAS_MAC, fields.XStrFixedLenField("mac", bytes(MAC_SIZE), MAC_SIZE)),
        _if_flag(IS_ENCRYPTED, fields.StrLenField("key_id", b"", lambda pkt: pkt.key_length)),
    ]

    def guess_payload_class(self, payload: bytes) -> type[Packet]:
        return CedarBytes if self.flags & IS_ENCRYPTED else CedarMessage


def _opening(payload: bytes) -> type[Packet]:
    return CedarSecurity if payload.startswith(datagrams.SECURITY_MAGIC) else CedarMessage


class CedarFragment(Packet):
    """A piece of a long message on UDP. `sender` is random, and the same for a process's life."""

    name = "CEDAR fragment"
    fields_desc = [
        fields.StrFixedLenField("magic", datagrams.MAGIC, len(datagrams.MAGIC)),
        fields.ByteField("last", 1),
        fields.ShortField("number", 0),
        fields.LenField("length", None),
        fields.XStrFixedLenField("sender", bytes(10), 10),
        fields.ShortField("message", 0),
    ]

    def guess_payload_class(self, payload: bytes) -> type[Packet]:
        return CedarBytes if self.number else _opening(payload)


class CedarDatagram(Packet):
    """Dissects a UDP payload as a fragment, a security header or a short message."""

    @classmethod
    def dispatch_hook(cls, _pkt: bytes = b"", *args: Any, **kwargs: Any) -> type[Packet]:
        return CedarFragment if datagrams.is_fragment(_pkt) else _opening(_pkt)


def _cut(data: bytes, size: int) -> list[tuple[int, bytes]]:
    """Pieces of at most `size` bytes, each with its flag for the last."""
    return [(int(at + size >= len(data)), data[at : at + size]) for at in range(0, len(data), size)]


def to_frames(message: Packet) -> list[CedarFrame]:
    """The message cut as a sender cuts it for TCP."""
    pieces = _cut(bytes(message), _FRAME_BUFFER - HEADER)
    return [CedarFrame(end=last, body=CedarMessage(data)) for last, data in pieces]


def to_fragments(message: Packet, number: int = 0, sender: bytes = bytes(10)) -> list[Packet]:
    """The message cut as a sender cuts it for UDP. One that fits a datagram gets no header."""
    pieces = _cut(bytes(message), _FRAGMENT_SIZE - datagrams.FRAGMENT_HEADER)
    if len(pieces) == 1:
        return [message]
    return [
        CedarFragment(last=last, number=index, sender=sender, message=number)
        / CedarBytes(value=data)
        for index, (last, data) in enumerate(pieces)
    ]


def reassemble(pieces: Iterable[Packet]) -> Packet:
    """The message in all of its frames, or all of its fragments, given in order."""
    data = b"".join(
        bytes(piece.body if isinstance(piece, CedarFrame) else piece.payload) for piece in pieces
    )
    return _opening(data)(data)


_BINDINGS = [
    (lower, upper, side)
    for lower, upper in ((TCP, CedarFrame), (UDP, CedarDatagram))
    for side in ("sport", "dport")
]


def bind(port: int = COLLECTOR_PORT) -> None:
    """Makes Scapy dissect TCP and UDP on that port as CEDAR."""
    for lower, upper, side in _BINDINGS:
        bind_bottom_up(lower, upper, **{side: port})


def unbind(port: int = COLLECTOR_PORT) -> None:
    for lower, upper, side in _BINDINGS:
        split_bottom_up(lower, upper, **{side: port})
