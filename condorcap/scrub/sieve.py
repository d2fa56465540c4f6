"""Makes a capture file of the spooled blocks that stay."""

from __future__ import annotations

from collections.abc import Callable
from typing import BinaryIO, Final

from librt.strings import BytesWriter

from condorcap.scrub import records
from condorcap.scrub.spool import LABEL_SIZE, Span, Spool, read_label
from dissectors.limits import KIB

_CHUNK: Final = 256 * KIB
# An empty datagram from and to 0.0.0.0:9. Silences are measured to the ends of a capture, so it
# stands in for a file's first or last packet where that is left out.
_MARKER: Final = bytes.fromhex(
    "000000000000 000000000000 0800 4500001c 00000000 40110000 00000000 00000000 00090009 00080000"
)


class Sieve:
    """Since `out` may be the spool's own file, it never runs ahead of what has been read."""

    def __init__(self, spool: Spool, keeps: Callable[[int], bool], out: BinaryIO) -> None:
        self._spool = spool
        self._keeps = keeps
        self._out = out
        self._held = bytearray(records.file_start())  # for want of room
        self._start = self._end = 0  # of blocks in the spool that stay as they are

    def write(self, span: Span, dropped: int | None) -> int:
        """Gives the number of packets that stay."""
        kept = drops = 0
        time = taken = -1  # of the latest block, and of the latest that is in the file
        self._start = self._end = span.start
        for batch in self._spool.labels(span):
            for at in range(0, len(batch), LABEL_SIZE):
                owner, own_drops, size, time = read_label(batch, at)
                is_kept = self._keeps(owner)
                drops += own_drops
                if is_kept and not drops:
                    self._end += size
                else:
                    self._copy()
                    if is_kept or taken < 0:
                        block = self._spool.read(self._end, size) if is_kept else _marker(time)
                        self._put(records.with_drops(block, drops))
                    self._start = self._end = self._end + size
                if is_kept or taken < 0:
                    kept, drops, taken = kept + is_kept, 0, time
        self._copy()
        if time > taken or drops:
            self._held += records.with_drops(_marker(time), drops)
        if dropped is not None:
            self._held += records.statistics_block(time, dropped)
        self._out.write(self._held)
        return kept

    def _copy(self) -> None:
        if self._start == self._end:
            return
        self._put(b"")
        if self._out is self._spool.file and not self._held and self._start == self._out.tell():
            self._start = self._out.seek(self._end)  # they are in place already
        while self._start < self._end:
            data = self._spool.read(self._start, min(_CHUNK, self._end - self._start))
            self._start += len(data)
            self._put(data)

    def _put(self, data: bytes) -> None:
        self._held += data
        room = self._start - self._out.tell()
        self._out.write(self._held[:room])
        del self._held[:room]


def _marker(time: int) -> bytes:
    block = BytesWriter()
    records.write_packet(block, time, _MARKER, b"", 0)
    return block.getvalue()
