"""The pcapng format."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from condorcap.capture.records import RecordReader, u16, u32
from dissectors.limits import RECORD_SIZE
from dissectors.network.decoder import PacketDecoder
from dissectors.packet import SECOND, Packet

if TYPE_CHECKING:
    from mypy_extensions import i64

PCAPNG_MAGIC: Final = b"\n\r\r\n"

SECTION: Final = 0x0A0D0D0A
INTERFACE: Final = 1
_OBSOLETE_PACKET: Final = 2
_SIMPLE_PACKET: Final = 3
STATISTICS: Final = 5
ENHANCED_PACKET: Final = 6
# Wireshark gives these a frame number: journal entries, system calls and custom blocks.
_OTHER_FRAMES: Final = frozenset((9, 0x204, 0x216, 0x221, 0xBAD, 0x40000BAD))

TIME_RESOLUTION: Final = 9
_FILTER: Final = 11
_TIME_OFFSET: Final = 14
PACKET_DROPS: Final = 4
INTERFACE_DROPS: Final = 5
_SYSTEM_DROPS: Final = 7

_SMALLEST_BLOCK: Final = 12
_MOST_INTERFACES: Final = 65536
_HIGH_HALF_OF_2200: Final = 7_258_118_400 * SECOND >> 32  # compiled, all of it would be slow


class _Interface:
    def __init__(
        self, link_type: int, snap_length: int, ticks_per_second: int, offset: int
    ) -> None:
        self.link_type: i64 = link_type
        self.snap_length: i64 = snap_length
        self.ticks_per_second = ticks_per_second
        self.offset = offset
        self.tick: i64 = 0 if SECOND % ticks_per_second else SECOND // ticks_per_second
        # Two counts of the same drops, since the capture began.
        self.dropped_by_statistics = 0
        self.dropped_by_packets = 0
        self.last_time = -1
        self.is_used = False
        self._high: i64 = 0
        self._high_as_time = offset

    def time(self, high: i64, low: i64) -> int:
        if not self.tick:
            return (int(high) << 32 | int(low)) * SECOND // self.ticks_per_second + self.offset
        if high != self._high:  # so large a product is slow when compiled
            self._high = high
            self._high_as_time = (int(high) << 32) * int(self.tick) + self.offset
        return self._high_as_time + int(low * self.tick)


class PcapngReader(RecordReader):
    def __init__(self, decoder: PacketDecoder, frames_before: int, time_before: int) -> None:
        super().__init__(decoder, frames_before)
        self._is_big_endian = False
        self._interfaces: list[_Interface] = []
        self._time = time_before  # stands in where a record has no usable time

    def parse(self, data: bytes, at: i64, packets: list[Packet]) -> i64:
        available: i64 = len(data)
        self.needed = _SMALLEST_BLOCK
        while at + _SMALLEST_BLOCK <= available:
            kind = u32(data, at, self._is_big_endian)
            if kind == SECTION:
                self._is_big_endian = data[at + 8] == 0x1A
                if u32(data, at + 8, self._is_big_endian) != 0x1A2B3C4D:
                    self.damage = "a section has no byte-order mark"
                    break
            size = u32(data, at + 4, self._is_big_endian)
            if size > RECORD_SIZE:
                self.refuse_size(size)
                break
            size = (size + 3) & ~3
            if at + size > available:
                self.needed = size
                break
            end = at + size - 4
            if size < _SMALLEST_BLOCK or (u32(data, end, self._is_big_endian) + 3) & ~3 != size:
                self.damage = "a block's length is wrong"
                break
            if kind in (ENHANCED_PACKET, _OBSOLETE_PACKET):
                is_sound = self._timed_packet(kind, data, at + 8, end, packets)
            else:
                is_sound = self._other_block(kind, data, at + 8, end, packets)
            if not is_sound:
                self.damage = "a block is malformed"
                break
            at += size
        return at

    def _timed_packet(
        self, kind: i64, data: bytes, at: i64, end: i64, packets: list[Packet]
    ) -> bool:
        if at + 20 > end:
            return False
        big = self._is_big_endian
        index = u32(data, at, big) if kind == ENHANCED_PACKET else u16(data, at, big)
        size = u32(data, at + 12, big)
        if index >= len(self._interfaces) or at + 20 + size > end:
            return False
        interface = self._interfaces[index]
        time = interface.time(u32(data, at + 4, big), u32(data, at + 8, big))
        if time >= 0 and time >> 32 < _HIGH_HALF_OF_2200:
            self._time = time
            self.note_time(time)
        else:
            self.wild_times += 1
        options: i64 = at + 20 + ((size + 3) & ~3)
        if kind == ENHANCED_PACKET and options < end:
            self._drops_before(interface, self._options(data, options, end))
        interface.last_time = self._time
        self._record(interface, data, at + 20, size, u32(data, at + 16, big), packets)
        return True

    def _record(
        self,
        interface: _Interface,
        data: bytes,
        at: i64,
        size: i64,
        wire_length: i64,
        packets: list[Packet],
    ) -> None:
        self.frame += 1
        self.records += 1
        if wire_length > size:
            self.note_clipped(size)
        if not interface.is_used:
            interface.is_used = True
            self.link_types.add(interface.link_type)
        packet = self.decoder.decode(
            interface.link_type, data, at, at + size, wire_length, self._time, self.frame
        )
        if packet is not None:
            packets.append(packet)

    def _other_block(
        self, kind: int, data: bytes, at: i64, end: i64, packets: list[Packet]
    ) -> bool:
        if kind == SECTION:
            self.has_header = True
            self._interfaces = []
        elif kind == INTERFACE:
            if at + 8 > end or len(self._interfaces) >= _MOST_INTERFACES:
                return False
            self._interfaces.append(self._interface(data, at, end))
        elif kind == _SIMPLE_PACKET:
            if at + 4 > end or not self._interfaces:
                return False
            interface = self._interfaces[0]
            wire_length = u32(data, at, self._is_big_endian)
            size = min(wire_length, end - at - 4, interface.snap_length or wire_length)
            self._record(interface, data, at + 4, size, wire_length, packets)
        elif kind == STATISTICS and at + 12 <= end:
            self._statistics(u32(data, at, self._is_big_endian), self._options(data, at + 12, end))
        elif kind in _OTHER_FRAMES:
            self.frame += 1
        return True

    def _interface(self, data: bytes, at: i64, end: i64) -> _Interface:
        options = self._options(data, at + 8, end)
        resolution = self._number(options, TIME_RESOLUTION, 6) & 0xFF
        expression = options.get(_FILTER, b"")
        if expression.startswith(b"\0") and not self.filter:  # text, and not a compiled program
            self.filter = expression.strip(b"\0").decode("utf-8", "replace")
        return _Interface(
            u16(data, at, self._is_big_endian),
            u32(data, at + 4, self._is_big_endian),
            1 << (resolution & 0x7F) if resolution & 0x80 else 10**resolution,
            self._number(options, _TIME_OFFSET, 0) * SECOND,
        )

    def _statistics(self, index: int, options: dict[int, bytes]) -> None:
        counts = [self._number(options, code, -1) for code in (INTERFACE_DROPS, _SYSTEM_DROPS)]
        if index < len(self._interfaces) and max(counts) >= 0:
            interface = self._interfaces[index]
            total = max(counts[0], 0) + max(counts[1], 0)
            self._count_drops(interface, total, interface.dropped_by_packets)

    def _drops_before(self, interface: _Interface, options: dict[int, bytes]) -> None:
        count = self._number(options, PACKET_DROPS, -1)
        if count >= 0:
            total = interface.dropped_by_packets + count
            self._count_drops(interface, interface.dropped_by_statistics, total)
        if count > 0:
            self.decoder.note_drops(count)
            since = self._time if interface.last_time < 0 else interface.last_time
            self.drop_spans.append((min(since, self._time), self._time))

    def _count_drops(self, interface: _Interface, by_statistics: int, by_packets: int) -> None:
        before = max(interface.dropped_by_statistics, interface.dropped_by_packets)
        self.dropped = (self.dropped or 0) + max(by_statistics, by_packets) - before
        interface.dropped_by_statistics, interface.dropped_by_packets = by_statistics, by_packets

    def _options(self, data: bytes, at: i64, end: i64) -> dict[int, bytes]:
        options: dict[int, bytes] = {}
        while at + 4 <= end:
            code = u16(data, at, self._is_big_endian)
            size = u16(data, at + 2, self._is_big_endian)
            at += 4
            if not code or at + size > end:
                break
            options[code] = data[at : at + size]
            at += (size + 3) & ~3
        return options

    def _number(self, options: dict[int, bytes], code: int, default: int) -> int:
        value = options.get(code, b"")
        if not 0 < len(value) <= 8:
            return default
        return int.from_bytes(value if self._is_big_endian else value[::-1], "big", signed=True)
