"""A capture that is stored in files or comes down a pipe."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from itertools import chain

from condorcap.capture.compression import DamagedStreamError
from condorcap.capture.garbage import seldom_collected
from condorcap.capture.info import CaptureInfo
from condorcap.capture.pcap import PcapReader
from condorcap.capture.pcapng import PCAPNG_MAGIC, PcapngReader
from condorcap.capture.records import RecordReader
from condorcap.capture.source import Source
from condorcap.errors import CondorcapError
from dissectors.limits import RECORD_SIZE, Overruns
from dissectors.network.decoder import PacketDecoder
from dissectors.network.links import LINK_TYPES
from dissectors.network.order import CausalOrder
from dissectors.packet import SECOND, Packet

# A pause between two files suggests a missing one if it is this long, and so many times longer
# than any silence inside them.
_SHORTEST_BREAK = SECOND
_BREAK_FACTOR = 3


class Capture:
    """The files of one capture point, in any order. "-" is standard input."""

    def __init__(self, paths: Sequence[str | os.PathLike[str]], frames_before: int = 0) -> None:
        self.info = CaptureInfo()
        self._frames = frames_before
        self._longest_silence = 0
        self._has_header = False
        self._link_types: set[int] = set()
        self._opened_pipes: dict[Source, Iterator[bytes]] = {}
        sources: dict[tuple[int, int], Source] = {}
        for path in paths:
            source = Source(os.fspath(path))
            sources.setdefault(source.identity, source)
        if not sources:
            raise CondorcapError("no capture file was given")
        self._sources = list(sources.values())
        if len(sources) > 1:
            self._sources.sort(key=lambda source: (self._first_time(source), source.path))
        self.info.files = [source.path for source in self._sources]
        sizes = [source.size for source in self._sources if source.size is not None]
        self._size = sum(sizes) if len(sizes) == len(sources) else 0
        self._size_done = 0
        self._current: Source | None = None

    def progress(self) -> float | None:
        """The share of the input that has been read, unless some of it is a pipe."""
        position = self._current.position if self._current else 0
        return min(1.0, (self._size_done + position) / self._size) if self._size else None

    def batches(self) -> Iterator[list[Packet]]:
        """All packets, a list for each chunk read. Can be run once."""
        order = CausalOrder()
        with seldom_collected():
            for source in self._sources:
                self._current = source
                yield from filter(None, map(order.arrange, self._read(source)))
                self._current = None
                self._size_done += source.size or 0
        if rest := order.flush():
            yield rest
        if not self._has_header:
            raise CondorcapError(self.info.warnings[0])
        if self._link_types and self._link_types.isdisjoint(LINK_TYPES):
            raise CondorcapError(
                f"{self._sources[0].name}: link type {min(self._link_types)} is not supported; "
                "record with tcpdump -i any"
            )

    def _first_time(self, source: Source) -> int:
        """Read up to the first timestamp. A file is closed again, and a pipe's bytes are kept."""
        chunks = source.chunks()
        taken: list[bytes] = []
        size = 0
        reader: RecordReader | None = None
        try:
            for chunk in chunks:
                taken.append(chunk)
                size += len(chunk)
                reader = reader or _reader_for(chunk, PacketDecoder(Overruns()), 0, 0)
                reader.feed(chunk)
                if reader.start >= 0 or reader.damage or size > RECORD_SIZE:
                    break
        except DamagedStreamError as error:
            chunks = _failing(error)
        if not source.can_reopen:
            self._opened_pipes[source] = chain(taken, chunks)
        if reader is None:
            return -1
        self._longest_silence = max(self._longest_silence, reader.longest_silence)
        return reader.start

    def _read(self, source: Source) -> Iterator[list[Packet]]:
        info = self.info
        info.first_frames.append(self._frames + 1)
        packets, clipped, dropped, previous_end = info.packets, info.clipped, info.dropped, info.end
        reader: RecordReader | None = None
        problem = ""
        try:
            for chunk in self._opened_pipes.pop(source, None) or source.chunks():
                reader = reader or _reader_for(chunk, info.decoder, self._frames, info.end or 0)
                batch = reader.feed(chunk)
                info.packets = packets + reader.records
                info.clipped = clipped + reader.clipped
                if reader.dropped is not None:
                    info.dropped = (dropped or 0) + reader.dropped
                    info.dropped_by_file[len(info.first_frames) - 1] = reader.dropped
                self._absorb(reader)
                if previous_end is not None and reader.start >= 0:
                    self._check_seam(source, previous_end, reader.start)
                    previous_end = None
                if batch:
                    yield batch
                if reader.damage:
                    break
        except DamagedStreamError as error:
            problem = str(error)
        self._report_end(source, reader, problem)

    def _absorb(self, reader: RecordReader) -> None:
        info = self.info
        self._frames = reader.frame
        self._has_header |= reader.has_header and bool(reader.records or not reader.damage)
        self._link_types |= reader.link_types
        self._longest_silence = max(self._longest_silence, reader.longest_silence)
        for start, end in reader.drop_spans:
            info.note_drops(start, end)
        reader.drop_spans.clear()
        info.filter = info.filter or reader.filter or None
        if reader.clipped:
            info.snap_length = max(info.snap_length or 0, reader.snap_length)
        if reader.start >= 0:
            info.start = reader.start if info.start is None else min(info.start, reader.start)
            info.end = max(info.end or 0, reader.end)

    def _check_seam(self, source: Source, previous_end: int, start: int) -> None:
        pause = start - previous_end
        if pause > max(_SHORTEST_BREAK, _BREAK_FACTOR * self._longest_silence):
            self.info.breaks.append((previous_end, start))
            self.info.warnings.append(
                f"{source.name}: starts {pause / SECOND:,.1f} s after the file before it ends; "
                "a file is probably missing"
            )
        elif pause < -_SHORTEST_BREAK:
            self.info.warnings.append(
                f"{source.name}: overlaps the file before it by {-pause / SECOND:,.1f} s; "
                "files given together should come from one capture point"
            )

    def _report_end(self, source: Source, reader: RecordReader | None, problem: str) -> None:
        notes = []
        if reader is None:
            notes.append(problem or "is empty")
        else:
            if reader.damage:
                problem = f"is corrupt: {reader.damage}"
            elif reader.is_mid_record():
                problem = problem or "is cut short"
            if problem and reader.records:
                notes.append(f"{problem}; the {reader.records:,} packets before that were read")
            elif problem:
                notes.append(f"{problem}, before any packet")
            elif not reader.records and len(self._sources) > 1:
                notes.append("holds no packets")
            if reader.wild_times:
                notes.append(
                    f"{reader.wild_times:,} packets with impossible timestamps were given "
                    "the time of the packet before"
                )
            if reader.is_oversized:
                self.info.overruns.count("record size")
        self.info.warnings += [f"{source.name}: {note}" for note in notes]


def _reader_for(head: bytes, decoder: PacketDecoder, frames: int, time: int) -> RecordReader:
    if head.startswith(PCAPNG_MAGIC):
        return PcapngReader(decoder, frames, time)
    return PcapReader(decoder, frames)


def _failing(error: Exception) -> Iterator[bytes]:
    yield from ()
    raise error
