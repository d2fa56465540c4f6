"""Puts one side's segments in order, and decides when missing bytes will never come."""

from __future__ import annotations

from typing import Final

from dissectors.packet import MILLISECOND, SECOND, Packet
from dissectors.tcp.backlog import Backlog, ReassemblyBudget
from dissectors.tcp.consumer import HOLE_FILLED, OUT_OF_ORDER, StreamConsumer

# A capture from several queues can record an ACK this long before the data it acknowledges.
_RECORDING_DISORDER: Final = 20 * MILLISECOND
# Without ACKs, a hole is waited for through about five retransmission time-outs.
_ONE_SIDED_PATIENCE: Final = 10 * SECOND


class Stream:
    """Positions are offsets from the stream's first known byte; they do not wrap."""

    __slots__ = (
        "acked", "acked_time", "backlog", "budget", "clipped_bytes", "consumer", "delivered",
        "hole_frame", "hole_since", "hole_size", "overdue", "overdue_time", "predates_capture",
        "sent", "side", "uncaptured_bytes", "wanted",
    )  # fmt: skip

    def __init__(self, side: int, consumer: StreamConsumer, budget: ReassemblyBudget) -> None:
        self.side = side
        self.consumer = consumer
        self.budget = budget
        self.wanted = True
        self.sent = 0
        self.acked = 0  # ahead of `sent` when the capture missed data
        self.acked_time = 0
        self.delivered = 0
        self.backlog: Backlog | None = None
        self.overdue = 0  # acknowledged at `overdue_time`, before it could be delivered
        self.overdue_time = 0
        self.predates_capture = 0  # bytes missing below this offset were sent before we looked
        self.uncaptured_bytes = 0  # acknowledged, never seen
        self.clipped_bytes = 0  # cut off by the snap length
        self.hole_since: int | None = None  # the first hole that the receiver may have too
        self.hole_size = 0
        self.hole_frame = 0

    def deliver(self, size: int, payload: bytes, time: int, frame: int) -> None:
        self.delivered += size
        if self.wanted and len(payload) > 0:
            self.consumer.data(self.side, payload, time, frame)
        if self.wanted and len(payload) < size:
            self.consumer.gap(self.side, size - len(payload))

    def place(self, start: int, packet: Packet) -> None:
        """Take a segment from anywhere in the stream. An empty one can only reveal a hole."""
        end = start + packet.length
        backlog = self.backlog
        if backlog is None:
            if end <= self.sent:
                return
            backlog = self.backlog = Backlog(self.budget)
        opens = start > self.sent and start > self.acked
        fills = start <= self.delivered < end and self.hole_since is not None
        first_end = backlog.holes[0].end if fills else 0
        if end > self.sent:
            backlog.add_hole(self.sent, end, packet)
            self.sent = end
        if end > start:
            backlog.fill(start, packet.payload if self.wanted else b"", packet)
        if fills and end >= first_end:
            self.consumer.event(HOLE_FILLED, self.side, packet)
        self._release(backlog)
        if opens:
            self.consumer.event(OUT_OF_ORDER, self.side, packet)
        while backlog.holes and backlog.over_limit():
            self.budget.overruns.count("out-of-order bytes")
            self._skip_to(backlog.holes[0].end)

    def skip_acknowledged(self) -> None:
        """The receiver has these bytes, so they will not be sent again."""
        # One byte past all that was seen is more likely a FIN than data.
        self._skip_to(self.sent if self.acked == self.sent + 1 else self.acked)

    def stop_waiting(self, now: int, receiver_last_time: int) -> None:
        """Give up on the bytes that have been missing for too long."""
        if self.overdue > self.delivered and now - self.overdue_time > _RECORDING_DISORDER:
            self._skip_to(self.sent if self.overdue == self.sent + 1 else self.overdue)
        if self.overdue <= self.delivered < self.acked:
            self.overdue = self.acked
            self.overdue_time = self.acked_time
        backlog = self.backlog
        while backlog is not None and backlog.holes:
            hole = backlog.holes[0]
            since = hole.witness.time
            if receiver_last_time >= since or now - since <= _ONE_SIDED_PATIENCE:
                break
            self._skip_to(hole.end)

    def flush(self) -> None:
        self.skip_acknowledged()
        if self.backlog is not None:
            since, size, frame = self.hole_since, self.hole_size, self.hole_frame
            self._skip_to(self.sent)
            self.hole_since, self.hole_size, self.hole_frame = since, size, frame

    def ignore_payload(self) -> None:
        self.wanted = False
        if self.backlog is not None:
            self.backlog.drop_payloads()

    def describe_hole(self) -> None:
        """A hole that is acknowledged is the capture's alone, and holds nothing up."""
        backlog = self.backlog
        hole = None if backlog is None else backlog.first_hole_within(self.acked, self.sent)
        if hole is None:
            self.hole_since = None
            self.hole_size = self.hole_frame = 0
        else:
            self.hole_since = hole.witness.time
            self.hole_size = hole.end - hole.start
            self.hole_frame = hole.witness.frame

    def _skip_to(self, offset: int) -> None:
        while self.delivered < offset:
            start, end = self.delivered, offset
            backlog = self.backlog
            if backlog is None:
                self.sent = end
            else:
                end = min(end, backlog.holes[0].end)
                backlog.abandon_first_hole(end)
            missed = min(end, self.acked) - max(start, self.predates_capture)
            self.uncaptured_bytes += max(missed, 0)
            self.deliver(end - start, b"", 0, 0)
            if backlog is not None:
                self._release(backlog)

    def _release(self, backlog: Backlog) -> None:
        piece = backlog.take_piece(self.delivered)
        while piece is not None:
            self.deliver(piece.size, piece.payload, piece.time, piece.frame)
            piece = backlog.take_piece(self.delivered)
        if not backlog.holes:
            self.backlog = None
        self.describe_hole()
