"""Writes the scrubbed files of one capture point."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from condorcap.capture.files import Capture
from condorcap.errors import CondorcapError
from condorcap.scrub.packets import PacketScrubber
from condorcap.scrub.sieve import Sieve
from condorcap.scrub.spool import Spool
from condorcap.scrub.values import Values


@dataclass
class Tally:
    read: int = 0
    kept: int = 0
    logs: int = 0
    start: int = 0  # of the first capture
    warnings: list[str] = field(default_factory=list)


def scrub_point(paths: Sequence[str], target: Path, values: Values, tally: Tally) -> None:
    """Into `target`, and any later files into `target` with a number added."""
    with (
        target.open("x+b") as first,
        tempfile.TemporaryFile(dir=target.parent) as labels,
    ):
        spool, capture = Spool(first, labels), Capture(paths)
        scrubber = PacketScrubber(capture, spool, values)
        scrubber.read()
        if not capture.info.packets:
            raise CondorcapError(f"{paths[0]}: holds no packets")
        tally.start = tally.start or capture.info.start or 0
        tally.read += capture.info.packets
        tally.warnings += capture.info.warnings
        if unreadable := sum(capture.info.unreadable.values()):
            tally.warnings.append(f"{paths[0]}: {unreadable:,} unreadable frame(s) are left out")
        files = scrubber.files()
        for number, (span, dropped) in enumerate(files[1:], 1):
            with target.with_name(f"{target.name}{number}").open("xb") as out:
                tally.kept += Sieve(spool, scrubber.keeps, out).write(span, dropped)
        # The first file takes the place of the spool, which halves the room that is needed.
        first.seek(0)
        tally.kept += Sieve(spool, scrubber.keeps, first).write(*files[0])
        first.truncate()
