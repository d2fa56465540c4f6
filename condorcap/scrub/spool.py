"""Records that are written blank, filled in as their messages are understood, and then sifted."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import BinaryIO, Final

from condorcap.capture.records import u32
from condorcap.scrub.records import PACKET_DATA, Record, packet_frame
from condorcap.scrub.values import filler
from dissectors.limits import KIB

UNCLAIMED: Final = 0  # other owners are flow ids, or negative

# Each pcapng block follows its owner and the count of drops before it.
_LABEL_SIZE: Final = 8
_OWNER_BIAS: Final = 1 << 31
_BATCH: Final = 512 * KIB
_BOOKKEEPING: Final = 200

Block = tuple[int, int, bytes]  # its owner, the drops before it, and itself


class Place:
    """One record, and the part of a packet's payload that it holds."""

    __slots__ = (
        "drops", "headers", "is_assembled", "offset", "owner", "payload", "position", "size",
        "start", "time", "uncaptured",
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
        self.start = -1  # in the file, once it is there
        self.position = -1  # of its payload


class Spool:
    """No byte of a packet's own payload is ever written here."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._written = 0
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
            if place.start >= 0:
                os.pwrite(self._file.fileno(), _label(place), place.start)

    def fill(self, places: list[Place], offset: int, data: bytes) -> None:
        """Puts `data` at that offset of one packet's payload. What lies outside it is left out."""
        for place in places:
            shift = offset - place.offset
            start, end = max(shift, 0), min(shift + len(data), place.size)
            if start >= end:
                continue
            part = data if len(data) == end - start else data[start - shift : end - shift]
            if place.start >= 0:
                os.pwrite(self._file.fileno(), part, place.position + start)
            elif len(part) == place.size:
                place.payload = part
            else:
                before = place.payload or filler(place.size)
                place.payload = before[:start] + part + before[end:]

    def flush(self) -> int:
        """Gives the position after all that was added."""
        self._write_older()
        self._write_older()
        return self._written

    def blocks(self, start: int, end: int) -> Iterator[tuple[list[Block], int]]:
        """Batches of them between two such positions, each with the position after it."""
        wanted = _BATCH
        while start < end:
            data = os.pread(self._file.fileno(), min(wanted, end - start), start)
            batch, size = _whole_blocks(data)
            start, wanted = start + size, _BATCH if batch else 2 * wanted
            yield batch, start

    def _write_older(self) -> None:
        parts: list[bytes] = []
        for place in self._older:
            before, after = packet_frame(
                place.time, len(place.headers) + place.size, place.uncaptured
            )
            parts.append(_label(place) + before + place.headers)
            parts.append(place.payload or filler(place.size))
            parts.append(after)
            place.start = self._written
            place.position = place.start + _LABEL_SIZE + PACKET_DATA + len(place.headers)
            place.headers = place.payload = b""
            self._written = place.position + place.size + len(after)
        self._file.write(b"".join(parts))
        self._file.flush()
        self._older, self._newer, self._newer_size = self._newer, [], 0


def _label(place: Place) -> bytes:
    return (place.drops << 32 | place.owner + _OWNER_BIAS).to_bytes(_LABEL_SIZE, "little")


def _whole_blocks(data: bytes) -> tuple[list[Block], int]:
    found, at = [], 0
    while at + _LABEL_SIZE + PACKET_DATA <= len(data):
        start = at + _LABEL_SIZE
        end = start + int(u32(data, start + 4, False))
        if end > len(data):
            break
        owner, drops = int(u32(data, at, False)) - _OWNER_BIAS, int(u32(data, at + 4, False))
        found.append((owner, drops, data[start:end]))
        at = end
    return found, at
