"""What the readers of pcap and pcapng share: chunks in, packets out, and a tally of the records."""

from __future__ import annotations

from typing import TYPE_CHECKING

from librt.strings import read_u16_be, read_u16_le, read_u32_be, read_u32_le

from dissectors.network.decoder import PacketDecoder
from dissectors.packet import Packet

if TYPE_CHECKING:
    from mypy_extensions import i64


class RecordReader:
    """Reads one file, given as chunks that may end anywhere."""

    def __init__(self, decoder: PacketDecoder, frames_before: int) -> None:
        self.decoder = decoder
        self.frame: i64 = frames_before
        self.records: i64 = 0
        self.clipped: i64 = 0
        self.snap_length: i64 = 0
        self.start = -1  # until a record has a time
        self.end = -1
        self.longest_silence = 0
        self.wild_times = 0
        self.dropped: int | None = None
        self.drop_spans: list[tuple[int, int]] = []  # until the caller takes them
        self.filter = ""
        self.link_types: set[int] = set()  # of the records, not of idle interfaces
        self.has_header = False
        self.damage = ""  # why nothing more can be read
        self.is_oversized = False
        self.needed: i64 = 0  # the bytes that `parse` wants at hand before it can go on
        self._held: list[bytes] = []
        self._held_size: i64 = 0

    def feed(self, chunk: bytes) -> list[Packet]:
        packets: list[Packet] = []
        at: i64 = 0
        # Only the record that straddles two chunks is copied.
        while self._held and at < len(chunk) and not self.damage:
            part = chunk[at : at + self.needed - self._held_size]
            at += len(part)
            self._hold(part)
            if self._held_size == self.needed:
                joined = b"".join(self._held)
                self._held.clear()
                self._held_size = 0
                self._hold(joined[self.parse(joined, 0, packets) :])
        if at < len(chunk) and not self.damage:
            self._hold(chunk[self.parse(chunk, at, packets) :])
        return packets

    def is_mid_record(self) -> bool:
        return self._held_size > 0

    def _hold(self, part: bytes) -> None:
        if part:
            self._held.append(part)
            self._held_size += len(part)

    def parse(self, data: bytes, at: i64, packets: list[Packet]) -> i64:
        """Read whole records from `at` on, set `needed` or `damage`, and say where that was."""
        raise NotImplementedError

    def refuse_size(self, size: int) -> None:
        self.damage = f"a record claims {size:,} bytes"
        self.is_oversized = True

    def note_time(self, time: int) -> None:
        if time > self.end:
            if self.end < 0:
                self.start = time
            elif time - self.end > self.longest_silence:
                self.longest_silence = time - self.end
            self.end = time
        elif time < self.start:
            self.start = time

    def note_clipped(self, size: i64) -> None:
        self.clipped += 1
        if size > self.snap_length:
            self.snap_length = size


def u32(data: bytes, at: i64, is_big_endian: bool) -> i64:
    return int(read_u32_be(data, at) if is_big_endian else read_u32_le(data, at))


def u16(data: bytes, at: i64, is_big_endian: bool) -> i64:
    return int(read_u16_be(data, at) if is_big_endian else read_u16_le(data, at))
