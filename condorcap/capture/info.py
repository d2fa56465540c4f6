"""What is known about a capture as a whole."""

from __future__ import annotations

from bisect import bisect_right

from dissectors.limits import Overruns
from dissectors.network.decoder import PacketDecoder
from dissectors.network.fragments import Route, Unassembled
from dissectors.packet import MILLISECOND

_MOST_DROP_SPANS = 10_000


class CaptureInfo:
    """Kept current by the packet source as it reads."""

    def __init__(self) -> None:
        self.files: list[str] = []  # in the order they are read
        self.packets = 0  # records, whether or not they could be decoded
        self.start: int | None = None
        self.end: int | None = None
        self.dropped: int | None = None  # by the capturing host, where it says
        self.dropped_by_file: dict[int, int] = {}  # by its place in `files`
        self.clipped = 0  # records that the snap length cut
        self.snap_length: int | None = None  # the length they were cut to
        self.warnings: list[str] = []
        self.overruns = Overruns()
        self.breaks: list[tuple[int, int]] = []  # spans between files where one seems to be missing
        self.drop_spans: list[tuple[int, int]] = []  # where a file says so; the last may grow
        self.filter: str | None = None  # the capture filter, where the file records it
        self.first_frames: list[int] = []  # of each of `files` that has been reached
        self.decoder = PacketDecoder(self.overruns)
        self.unreadable = self.decoder.unreadable  # records that may hide traffic, by the obstacle

    @property
    def unassembled(self) -> dict[Route, Unassembled]:
        """UDP datagrams that lack IP fragments, by source, destination and destination port."""
        return self.decoder.fragments.unassembled(self.end or 0)

    def note_drops(self, start: int, end: int) -> None:
        spans = self.drop_spans
        if spans and (0 <= start - spans[-1][1] <= MILLISECOND or len(spans) >= _MOST_DROP_SPANS):
            spans[-1] = (min(spans[-1][0], start), max(spans[-1][1], end))
        else:
            spans.append((start, end))

    def locate(self, frame: int) -> tuple[str, int]:
        """The file that holds a `Packet.frame`, and Wireshark's number for it there."""
        index = bisect_right(self.first_frames, frame) - 1
        if index < 0:  # a live capture
            return (self.files[0] if self.files else ""), frame
        return self.files[index], frame - self.first_frames[index] + 1
