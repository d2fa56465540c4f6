"""Tells retransmissions that made up for a loss from those that the receiver did not need."""

from __future__ import annotations

from typing import Final

from dissectors.packet import MILLISECOND, Packet
from dissectors.tcp.backlog import Witness
from dissectors.tcp.header import distance, echoed_timestamp, sack_blocks, timestamp

_REMEMBERED: Final = 64
_SHORTEST_TIMEOUT: Final = 200 * MILLISECOND
_USUAL_REORDERING: Final = 3 * MILLISECOND
_NEARBY_IP_IDS: Final = 4096


class Repeat:
    __slots__ = ("acked", "end", "frame", "lost", "start", "timestamp")

    def __init__(self, start: int, packet: Packet) -> None:
        self.start = start
        self.end = start + packet.length
        self.frame = packet.frame
        self.timestamp = timestamp(packet.options)
        self.lost = False  # counted as proof that an earlier copy was lost
        self.acked = False


class Repairs:
    """Exists only for a direction that has met a late segment, or a duplicate or selective ACK."""

    __slots__ = (
        "complaint_time", "first_forgotten_loss", "highest_end", "largest_acked", "last_time",
        "lost", "out_of_order", "recent", "retransmissions", "sacked", "spurious",
    )  # fmt: skip

    def __init__(self) -> None:
        self.retransmissions = 0
        self.spurious = 0
        self.lost = 0
        self.out_of_order = 0
        self.last_time = 0
        self.largest_acked = 0
        self.complaint_time = 0  # of the latest SACK or duplicate ACK
        self.recent: list[Repeat] = []  # not known to be spurious
        self.highest_end = 0
        self.first_forgotten_loss: int | None = None
        self.sacked: list[tuple[int, int]] = []

    def first_loss_frame(self) -> int | None:
        if self.first_forgotten_loss is None:
            for repeat in self.recent:
                if repeat.lost:
                    return repeat.frame
        return self.first_forgotten_loss

    def retransmitted(self, start: int, packet: Packet, acked: int, maybe_probe: bool) -> None:
        """A repeat of the stream's tail may be a mere probe, so its verdict waits for the ACK."""
        self.retransmissions += 1
        repeat = Repeat(start, packet)
        if repeat.end <= acked or _covers(self.sacked, start, repeat.end):
            self.spurious += 1
            return
        for earlier in self.recent:
            if not earlier.acked and earlier.start < repeat.end and start < earlier.end:
                self._count_lost(earlier)
                maybe_probe = False
        if not maybe_probe:
            self._count_lost(repeat)
        self.recent.append(repeat)
        self.highest_end = max(self.highest_end, repeat.end)
        if len(self.recent) > _REMEMBERED:
            forgotten = self.recent.pop(0)
            if forgotten.lost and self.first_forgotten_loss is None:
                self.first_forgotten_loss = forgotten.frame

    def acknowledged(self, before: int, offset: int, packet: Packet) -> None:
        """Learn from an ACK for `offset`; `before` was the highest one until now."""
        if offset > before and before < self.highest_end:
            self._judge_repeats(before, offset, echoed_timestamp(packet.options))
        blocks = [
            (offset + low, offset + high) for low, high in sack_blocks(packet.options, packet.ack)
        ]
        if blocks:
            low, high = blocks[0]
            if high <= offset or _covers(blocks[1:], low, high):  # D-SACK, RFC 2883
                self._arrived_twice(low, high)
                blocks.pop(0)
        if blocks:
            self.complaint_time = packet.time
        if offset >= before:
            self.sacked = blocks

    def was_resent(self, packet: Packet, witness: Witness, rtt: int | None, acks: bool) -> bool:
        """Whether a segment that fills a hole left its sender after the one that revealed it."""
        stamp = timestamp(packet.options)
        if stamp is not None and witness.timestamp is not None and stamp != witness.timestamp:
            return distance(stamp, witness.timestamp) > 0
        ids_apart = (packet.ip_id - witness.ip_id + 0x8000) % 0x10000 - 0x8000
        if -_NEARBY_IP_IDS < ids_apart < 0:
            return False
        delay = packet.time - witness.time
        counted_up = 0 < ids_apart < _NEARBY_IP_IDS
        if delay >= _SHORTEST_TIMEOUT or (counted_up and stamp is not None):
            return True
        if acks and self.complaint_time >= witness.time:
            return counted_up or delay >= (_USUAL_REORDERING if rtt is None else rtt // 2)
        return (counted_up or not acks) and delay >= max(rtt or 0, _USUAL_REORDERING)

    def _judge_repeats(self, before: int, offset: int, echo: int | None) -> None:
        for repeat in [each for each in self.recent if not each.acked and each.end <= offset]:
            repeat.acked = True
            stamp = repeat.timestamp
            # An ACK echoes the first segment that it newly covers (RFC 7323), so an older stamp
            # there means that an earlier copy arrived (RFC 3522).
            first = repeat.start <= before
            if first and echo and stamp is not None and distance(echo, stamp) < 0:
                self._count_spurious(repeat)
            else:
                self._count_lost(repeat)
                self.largest_acked = max(self.largest_acked, repeat.end - repeat.start)

    def _arrived_twice(self, low: int, high: int) -> None:
        for repeat in self.recent[::-1]:
            if low <= repeat.start and repeat.end <= high:
                self._count_spurious(repeat)
                high = repeat.start

    def _count_lost(self, repeat: Repeat) -> None:
        if not repeat.lost:
            repeat.lost = True
            self.lost += 1

    def _count_spurious(self, repeat: Repeat) -> None:
        self.recent.remove(repeat)
        self.spurious += 1
        if repeat.lost:
            self.lost -= 1


def _covers(blocks: list[tuple[int, int]], start: int, end: int) -> bool:
    return any(low <= start and end <= high for low, high in blocks)
