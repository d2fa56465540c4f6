"""The classic pcap format."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from condorcap.capture.records import RecordReader, u32
from dissectors.limits import RECORD_SIZE
from dissectors.network.decoder import PacketDecoder
from dissectors.packet import SECOND, Packet

if TYPE_CHECKING:
    from mypy_extensions import i64

_FILE_HEADER_SIZE: Final = 24
# By magic number: big-endian, nanoseconds per tick, size of a record's header.
PCAP_FORMS: Final[dict[bytes, tuple[bool, int, int]]] = {
    b"\xd4\xc3\xb2\xa1": (False, 1000, 16),
    b"\xa1\xb2\xc3\xd4": (True, 1000, 16),
    b"\x4d\x3c\xb2\xa1": (False, 1, 16),
    b"\xa1\xb2\x3c\x4d": (True, 1, 16),
    b"\x34\xcd\xb2\xa1": (False, 1000, 24),  # Kuznetzov's patched libpcap
    b"\xa1\xb2\xcd\x34": (True, 1000, 24),
}


class PcapReader(RecordReader):
    def __init__(self, decoder: PacketDecoder, frames_before: int) -> None:
        super().__init__(decoder, frames_before)
        self._is_big_endian = False
        self._tick: i64 = 0
        self._header_size: i64 = 0  # 0 while a file header is due
        self._link_type: i64 = 0

    def parse(self, data: bytes, at: i64, packets: list[Packet]) -> i64:
        while True:
            if not self._header_size:
                self.needed = _FILE_HEADER_SIZE
                if at + _FILE_HEADER_SIZE > len(data):
                    return at
                self._is_big_endian, self._tick, self._header_size = PCAP_FORMS[data[at : at + 4]]
                self._link_type = u32(data, at + 20, self._is_big_endian) & 0xFFFF
                self.has_header = True
                at += _FILE_HEADER_SIZE
            frame = self.frame
            at = self._records(data, at, packets)
            if self.frame > frame:
                self.records += self.frame - frame
                self.link_types.add(self._link_type)
            if self._header_size:
                return at

    def _records(self, data: bytes, at: i64, packets: list[Packet]) -> i64:
        decoder = self.decoder
        is_big_endian = self._is_big_endian
        header_size = self._header_size
        available: i64 = len(data)
        second: i64 = 0
        second_as_time = 0
        self.needed = header_size
        while at + header_size <= available:
            size = u32(data, at + 8, is_big_endian)
            start = at + header_size
            end = start + size
            if size > RECORD_SIZE:
                self.refuse_size(size)
                break
            if end > available:
                self.needed = header_size + size
                break
            seconds = u32(data, at, is_big_endian)
            if not size:
                if data[at : at + 4] in PCAP_FORMS:  # files joined with cat
                    self._header_size = 0
                    break
                if not seconds:
                    self.damage = "zeros stand in place of a record"
                    break
            if seconds != second:  # so large a product is slow when compiled
                second = seconds
                second_as_time = int(seconds) * SECOND
            time = second_as_time + int(u32(data, at + 4, is_big_endian) * self._tick)
            self.note_time(time)
            wire_length = u32(data, at + 12, is_big_endian)
            if wire_length > size:
                self.note_clipped(size)
            self.frame += 1
            packet = decoder.decode(
                self._link_type, data, start, end, wire_length, time, self.frame
            )
            if packet is not None:
                packets.append(packet)
            at = end
        return at
