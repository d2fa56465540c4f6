"""Whole records: taken from the readers of captures, and written as pcapng."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, Final

from librt.strings import BytesWriter, write_u32_le

from condorcap.capture.pcapng import (
    ENHANCED_PACKET,
    INTERFACE,
    INTERFACE_DROPS,
    PACKET_DROPS,
    SECTION,
    STATISTICS,
    TIME_RESOLUTION,
)
from dissectors.limits import Overruns
from dissectors.network.decoder import PacketDecoder
from dissectors.packet import Packet

if TYPE_CHECKING:
    from mypy_extensions import i64


PACKET_DATA: Final = 28  # where a packet's bytes start in its block
_PADDINGS: Final = [bytes(-size % 4) for size in range(4)]


class Record:
    """Its bytes are `data[start:end]`. Those around them are other records'."""

    __slots__ = ("data", "drops", "end", "frame", "link_type", "start", "time", "wire_size")

    def __init__(
        self, link_type: i64, data: bytes, start: i64, end: i64, wire_size: i64, time: int,
        frame: int,
    ) -> None:  # fmt: skip
        self.link_type = link_type
        self.data = data
        self.start = start
        self.end = end
        self.wire_size = wire_size
        self.time = time
        self.frame = frame
        self.drops = 0  # just before it


class Tap(PacketDecoder):
    """Stands in for a capture's decoder, and so is given every record."""

    def __init__(self, take: Callable[[Record], Packet | None]) -> None:
        super().__init__(Overruns())
        self._take = take
        self._drops = 0

    def note_drops(self, count: int) -> None:
        self._drops += count

    def decode(
        self, link_type: i64, data: bytes, start: i64, end: i64, wire_length: i64, time: int,
        frame: int,
    ) -> Packet | None:  # fmt: skip
        record = Record(link_type, data, start, end, wire_length, time, frame)
        record.drops, self._drops = self._drops, 0
        return self._take(record)


def file_start() -> bytes:
    """A section with one Ethernet interface, whose times are in nanoseconds."""
    section = _block(SECTION, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))
    return section + _block(INTERFACE, struct.pack("<HHIHHII", 1, 0, 0, TIME_RESOLUTION, 1, 9, 0))


def write_packet(
    out: BytesWriter, time: int, headers: bytes, payload: bytes, uncaptured: int
) -> int:
    """Gives the size of its block."""
    captured = len(headers) + len(payload)
    size = PACKET_DATA + (captured + 3) // 4 * 4 + 4
    write_u32_le(out, ENHANCED_PACKET)
    write_u32_le(out, size)
    write_u32_le(out, 0)  # the interface
    write_u32_le(out, time >> 32)
    write_u32_le(out, time & 0xFFFFFFFF)
    write_u32_le(out, captured)
    write_u32_le(out, min(captured + uncaptured, 0xFFFFFFFF))
    out.write(headers)
    out.write(payload)
    out.write(_PADDINGS[captured % 4])
    write_u32_le(out, size)
    return size


def with_drops(block: bytes, drops: int) -> bytes:
    return _block(ENHANCED_PACKET, block[8:-4] + _count(PACKET_DROPS, drops)) if drops else block


def statistics_block(time: int, dropped: int) -> bytes:
    head = struct.pack("<III", 0, time >> 32, time & 0xFFFFFFFF)
    return _block(STATISTICS, head + _count(INTERFACE_DROPS, dropped))


def _block(kind: int, body: bytes) -> bytes:
    return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)


def _count(code: int, count: int) -> bytes:
    return struct.pack("<HHQI", code, 8, min(count, 2**63 - 1), 0)
