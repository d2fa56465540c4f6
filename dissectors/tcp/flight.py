"""The segments that await acknowledgement, and the round-trip times they yield."""

from __future__ import annotations

from typing import Final

from dissectors.packet import Packet

_TRACKED_SEGMENTS: Final = 512
_KEPT_SAMPLES: Final = 128


class Segment:
    """The first transmission of some data or a FIN."""

    __slots__ = ("end", "frame", "next", "silence_before", "size", "time")

    def __init__(self, end: int, packet: Packet, silence_before: int) -> None:
        self.end = end
        self.size = packet.length
        self.time = packet.time
        self.frame = packet.frame
        self.silence_before = silence_before
        self.next: Segment | None = None


class Flight:
    __slots__ = (
        "ambiguous", "count", "early", "largest_acked", "newest", "oldest", "rtt_min", "samples",
        "skipped", "stride",
    )  # fmt: skip

    def __init__(self) -> None:
        self.oldest: Segment | None = None
        self.newest: Segment | None = None
        self.count = 0
        self.largest_acked = 0
        self.ambiguous = 0  # Karn's rule: ACKs up to this offset may answer a retransmission
        self.rtt_min = -1
        # The first round-trip times, which compiled code holds without a list.
        self.early = (-1, -1, -1, -1, -1)
        self.samples: list[int] | None = None  # and then every `stride`th
        self.stride = 1
        self.skipped = 0

    def add(self, end: int, packet: Packet, silence_before: int) -> None:
        if self.count >= _TRACKED_SEGMENTS:
            return
        segment = Segment(end, packet, silence_before)
        newest = self.newest
        if newest is None:
            self.oldest = segment
        else:
            newest.next = segment
        self.newest = segment
        self.count += 1

    def acknowledge(self, offset: int, time: int) -> None:
        segment = self.oldest
        while segment is not None and segment.end <= offset:
            if segment.end > self.ambiguous:
                if segment.size > self.largest_acked:
                    self.largest_acked = segment.size
                if segment.end == offset and time >= segment.time:
                    self._sample(time - segment.time)
            self.count -= 1
            segment = segment.next
        self.oldest = segment
        if segment is None:
            self.newest = None

    def rtt_median(self) -> int | None:
        ordered = sorted(self.samples or [rtt for rtt in self.early if rtt >= 0])
        if not ordered:
            return None
        return (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) // 2

    def _sample(self, rtt: int) -> None:
        if rtt < self.rtt_min or self.rtt_min < 0:
            self.rtt_min = rtt
        if self.samples is None:
            vacant, first, second, third, fourth = self.early
            if vacant < 0:
                self.early = (first, second, third, fourth, rtt)
                return
            self.samples = list(self.early)
        self.skipped += 1
        if self.skipped < self.stride:
            return
        self.skipped = 0
        self.samples.append(rtt)
        if len(self.samples) == _KEPT_SAMPLES:
            self.samples = self.samples[1::2]
            self.stride *= 2
