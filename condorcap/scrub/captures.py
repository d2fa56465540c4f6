"""Writes the scrubbed files of one capture point."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, Final

from condorcap.capture.files import Capture
from condorcap.errors import CondorcapError
from condorcap.scrub import records
from condorcap.scrub.packets import PacketScrubber, Span
from condorcap.scrub.spool import Spool
from condorcap.scrub.values import Values

# An empty datagram from and to 0.0.0.0:9. Silences are measured to the ends of a capture, so it
# stands in for a file's first or last packet where that is left out.
_MARKER: Final = bytes.fromhex(
    "000000000000 000000000000 0800 4500001c 00000000 40110000 00000000 00000000 00090009 00080000"
)


@dataclass
class Tally:
    read: int = 0
    kept: int = 0
    logs: int = 0
    start: int = 0  # of the first capture
    warnings: list[str] = field(default_factory=list)


def scrub_point(paths: Sequence[str], target: Path, values: Values, tally: Tally) -> None:
    """Into `target`, and any later files into `target` with a number added."""
    with target.open("x+b") as first:
        spool, capture = Spool(first), Capture(paths)
        scrubber = PacketScrubber(capture, spool, values)
        scrubber.read()
        if not capture.info.packets:
            raise CondorcapError(f"{paths[0]}: holds no packets")
        tally.start = tally.start or capture.info.start or 0
        tally.read += capture.info.packets
        tally.warnings += capture.info.warnings
        if unreadable := sum(capture.info.unreadable.values()):
            tally.warnings.append(f"{paths[0]}: {unreadable:,} unreadable frame(s) are left out")
        for number, span in enumerate(scrubber.spans[1:], 1):
            with target.with_name(f"{target.name}{number}").open("xb") as out:
                tally.kept += _Sieve(scrubber).write(spool, span, out)
        # The first file takes the place of the spool, which halves the room that is needed.
        first.seek(0)
        tally.kept += _Sieve(scrubber).write(spool, scrubber.spans[0], first)
        first.truncate()


class _Sieve:
    def __init__(self, scrubber: PacketScrubber) -> None:
        self._scrubber = scrubber
        self._parts = [records.file_start()]
        self._drops = 0  # since the latest block that was taken
        self._taken = b""  # that block
        self._latest = b""  # taken or not
        self._kept = 0

    def write(self, spool: Spool, span: Span, out: BinaryIO) -> int:
        """Gives the number of packets that stay."""
        for batch, read_up_to in spool.blocks(span.start, span.end):
            for owner, drops, block in batch:
                self._sift(owner, drops, block)
            data, room = b"".join(self._parts), read_up_to - out.tell()  # so as not to overtake
            out.write(data if len(data) <= room else data[:room])
            self._parts = [data[room:]]
        time = records.time_of(self._latest)
        if time > records.time_of(self._taken) or self._drops:
            self._parts.append(records.with_drops(_marker(self._latest), self._drops))
        if span.dropped is not None:
            self._parts.append(records.statistics_block(time, span.dropped))
        out.write(b"".join(self._parts))
        return self._kept

    def _sift(self, owner: int, drops: int, block: bytes) -> None:
        self._latest, self._drops = block, self._drops + drops
        is_kept = self._scrubber.keeps(owner)
        if is_kept or not self._taken:
            self._parts.append(
                records.with_drops(block if is_kept else _marker(block), self._drops)
            )
            self._kept, self._drops, self._taken = self._kept + is_kept, 0, block


def _marker(block: bytes) -> bytes:
    before, after = records.packet_frame(records.time_of(block), len(_MARKER), 0)
    return before + _MARKER + after
