"""Records that are written blank, filled in as their messages are understood, and then sifted."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO, Final, NamedTuple

from librt.strings import (
    BytesWriter,
    read_i32_le,
    read_u32_le,
    read_u64_le,
    write_i32_le,
    write_u32_le,
    write_u64_le,
)

from condorcap.capture.compression import CHUNK_SIZE
from condorcap.scrub.records import PACKET_DATA, Record, file_start, write_packet
from condorcap.scrub.values import filler

UNCLAIMED: Final = 0  # other owners are flow ids, or negative

LABEL_SIZE: Final = 20  # see `read_label`
_LABELS_AT_ONCE: Final = 1024 * LABEL_SIZE
_BATCH: Final = CHUNK_SIZE * 3 // 2  # a whole chunk is spooled before it is analyzed
_BOOKKEEPING: Final = 200


class Span(NamedTuple):
    """Some blocks in a row."""

    start: int  # in the file
    labels: range


class Place:
    """One record, and the part of a packet's payload that it holds."""

    __slots__ = (
        "drops", "headers", "is_assembled", "label", "offset", "owner", "payload", "position",
        "size", "time", "uncaptured",
    )  # fmt: skip

    def __init__(
        self, record: Record, owner: int, headers: bytes, size: int, uncaptured: int
    ) -> None:
        self.time = record.time
        self.drops = min(record.drops, 0xFFFFFFFF)
        self.owner = owner
        self.headers = headers
        self.payload = b""  # while all of it is blank
        self.size = size
        self.uncaptured = uncaptured
        self.offset = 0  # in the packet's payload, which IP may have fragmented
        self.is_assembled = False  # such a fragment has found its packet
        self.label = -1  # its position, once it is written
        self.position = -1  # of its payload


class Spool:
    """No byte of a packet's own payload is ever written here."""

    def __init__(self, file: BinaryIO, labels: BinaryIO) -> None:
        self.file = file  # as pcapng, which it stays if no block is left out
        self._labels = labels
        self._blocks = BytesWriter()  # kept, so that it need not grow again
        self._written = file.write(file_start())
        self._labelled = 0
        self._span_start, self._span_label = self._written, 0
        # The latest two batches wait in memory, where nearly all are filled in.
        self._older: list[Place] = []
        self._newer: list[Place] = []
        self._newer_size = 0

    def add(self, place: Place) -> None:
        if self._newer_size > _BATCH:
            self._write_older()
        self._newer.append(place)
        self._newer_size += place.size + _BOOKKEEPING

    def claim(self, places: list[Place], owner: int) -> None:
        for place in places:
            place.owner = owner
            if place.label >= 0:
                os.pwrite(self._labels.fileno(), struct.pack("<i", owner), place.label)

    def begin(self, places: list[Place], header: bytes) -> None:
        """As `fill`, for the first bytes of a payload, which nothing will overwrite."""
        place = places[0]
        if len(places) > 1 or place.label >= 0 or place.payload or place.offset:
            self.fill(places, 0, header)
        else:  # so that the rest can be put in whole
            place.headers = place.headers + header
            place.offset, place.size = len(header), place.size - len(header)

    def fill(self, places: list[Place], offset: int, data: bytes) -> None:
        """Puts `data` at that offset of one packet's payload. What lies outside it is left out."""
        for place in places:
            shift = offset - place.offset
            start, end = max(shift, 0), min(shift + len(data), place.size)
            if start >= end:
                continue
            part = data if len(data) == end - start else data[start - shift : end - shift]
            if place.label >= 0:
                os.pwrite(self.file.fileno(), part, place.position + start)
            elif len(part) == place.size:
                place.payload = part
            else:
                before = place.payload or filler(place.size)
                place.payload = before[:start] + part + before[end:]

    def end_span(self) -> Span:
        """All that was added since the previous call."""
        self._write_older()
        self._write_older()
        span = Span(self._span_start, range(self._span_label, self._labelled, _LABELS_AT_ONCE))
        self._span_start, self._span_label = self._written, self._labelled
        return span

    def labels(self, span: Span) -> Iterator[bytes]:
        for start in span.labels:
            size = min(_LABELS_AT_ONCE, span.labels.stop - start)
            yield os.pread(self._labels.fileno(), size, start)

    def read(self, start: int, size: int) -> bytes:
        return os.pread(self.file.fileno(), size, start)

    def _write_older(self) -> None:
        blocks, labels = self._blocks, BytesWriter()
        for place in self._older:
            payload = place.payload or filler(place.size)
            size = write_packet(blocks, place.time, place.headers, payload, place.uncaptured)
            write_i32_le(labels, place.owner)
            write_u32_le(labels, place.drops)
            write_u32_le(labels, size)
            write_u64_le(labels, place.time)
            place.label = self._labelled
            place.position = self._written + PACKET_DATA + len(place.headers)
            place.headers = place.payload = b""
            self._labelled += LABEL_SIZE
            self._written += size
        self.file.write(blocks.getvalue())
        self.file.flush()
        blocks.truncate(0)
        self._labels.write(labels.getvalue())
        self._labels.flush()
        self._older, self._newer, self._newer_size = self._newer, [], 0


def read_label(labels: bytes, at: int) -> tuple[int, int, int, int]:
    """A block's owner, the count of drops before it, its size and its time."""
    return (
        int(read_i32_le(labels, at)),
        int(read_u32_le(labels, at + 4)),
        int(read_u32_le(labels, at + 8)),
        int(read_u64_le(labels, at + 12)),
    )
