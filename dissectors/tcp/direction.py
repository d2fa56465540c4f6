"""What one side of a connection sent, and what became of it."""

from __future__ import annotations

from typing import Final

from dissectors.packet import FIN, Packet
from dissectors.tcp.backlog import ReassemblyBudget
from dissectors.tcp.consumer import KEEP_ALIVE, RETRANSMISSION, WINDOW_PROBE, StreamConsumer
from dissectors.tcp.flight import Flight
from dissectors.tcp.header import sack_blocks
from dissectors.tcp.numbering import UNKNOWN, Numbering
from dissectors.tcp.repairs import Repairs
from dissectors.tcp.stream import Stream
from dissectors.tcp.stuck import Stuck

_TIMESTAMPS_ONLY: Final = 12  # bytes of options on an ordinary segment


class Direction(Stream):
    __slots__ = (
        "acked_frame", "bytes", "data_segments", "fin_acked", "fin_offset", "flight",
        "handshake_rtt", "keepalives", "last_time", "mss", "numbering", "packets", "repairs",
        "unanswered", "window_closed", "window_probes", "zero_windows",
    )  # fmt: skip

    def __init__(self, side: int, consumer: StreamConsumer, budget: ReassemblyBudget) -> None:
        Stream.__init__(self, side, consumer, budget)
        self.numbering = Numbering()
        self.packets = 0
        self.bytes = 0
        self.data_segments = 0  # retransmissions included, probes not
        self.keepalives = 0
        self.window_probes = 0
        self.zero_windows = 0  # packets in which this side advertised one
        self.window_closed = False
        self.mss = 0  # the largest segment that this side offered to receive, if it did
        self.handshake_rtt = UNKNOWN  # this side's SYN to its acknowledgement
        self.acked_frame = 0
        self.last_time = 0
        self.fin_offset = -1  # until it sends a FIN
        self.fin_acked = False
        self.flight: Flight | None = None
        self.repairs: Repairs | None = None
        self.unanswered: Stuck | None = None

    @property
    def has_fin(self) -> bool:
        return self.fin_offset >= 0

    @property
    def is_spent(self) -> bool:
        """All its bytes, up to its FIN, have gone to the consumer."""
        return self.delivered == self.sent == self.fin_offset

    @property
    def retransmissions(self) -> int:
        """Segments that repeat data, whether or not the capture holds the first copy."""
        return 0 if self.repairs is None else self.repairs.retransmissions

    @property
    def spurious_retransmissions(self) -> int:
        return 0 if self.repairs is None else self.repairs.spurious

    @property
    def lost_segments(self) -> int:
        """Lost on either side of the capture point. A later D-SACK can take one back."""
        return 0 if self.repairs is None else self.repairs.lost

    @property
    def first_loss_frame(self) -> int | None:
        return None if self.repairs is None else self.repairs.first_loss_frame()

    @property
    def out_of_order(self) -> int:
        """Segments that were overtaken on the way, and not sent again."""
        return 0 if self.repairs is None else self.repairs.out_of_order

    @property
    def last_repair_time(self) -> int:
        return 0 if self.repairs is None else self.repairs.last_time

    @property
    def largest_acked(self) -> int:
        largest = 0 if self.flight is None else self.flight.largest_acked
        return largest if self.repairs is None else max(largest, self.repairs.largest_acked)

    @property
    def rtt_min(self) -> int | None:
        """From the capture point to the receiver and back."""
        least = UNKNOWN if self.flight is None else self.flight.rtt_min
        if least == UNKNOWN or 0 <= self.handshake_rtt < least:
            least = self.handshake_rtt
        return None if least == UNKNOWN else least

    def rtt_median(self) -> int | None:
        """Of data segments, so it includes delayed ACKs."""
        return None if self.flight is None else self.flight.rtt_median()

    def stuck(self) -> Stuck | None:
        stuck = self.unanswered
        if stuck is None or stuck.attempts < 2:
            return None
        if self.repairs is not None and not stuck.keepalive:
            complained = self.repairs.complaint_time >= stuck.since
            stuck.later_data_arrived = complained or len(self.repairs.sacked) > 0
        return stuck

    def next_segment(self, packet: Packet, silence: int, receiver: Direction) -> None:
        """Take the data that follows all sent so far, when nothing is missing."""
        size = packet.length
        self.data_segments += 1
        self.sent += size
        self._track(self.sent, packet, silence, receiver)
        self.clipped_bytes += size - len(packet.payload)
        self.deliver(size, packet.payload, packet.time, packet.frame)

    def any_segment(
        self, start: int, packet: Packet, silence: int, receiver: Direction, rtt: int | None
    ) -> None:
        size = packet.length
        end = start + size
        fin = packet.flags & FIN != 0
        if size <= 1 and not fin and self._is_probe(start, packet, silence, receiver):
            return
        if size == 0 and start <= self.sent + (0 if fin else 1):  # 1: after a FIN, seen or not
            if fin:
                self._bare_fin(start, packet, silence, receiver)
            return
        if size > 0:
            self.data_segments += 1
            self.clipped_bytes += size - len(packet.payload)
            # After a window probe of one byte, the next segment starts with that byte again.
            after_probe = self.window_probes > 0 and start == self.acked == self.sent - 1
            if start < self.sent and not after_probe:
                self._behind(start, packet, silence, receiver, rtt)
        if start > self.sent:
            self._flight().ambiguous = end
        if end > self.sent and (size > 0 or fin):
            self._track(end + 1 if fin else end, packet, silence, receiver)
        self.place(start, packet)

    def acknowledge(self, offset: int, packet: Packet) -> None:
        """Take the receiver's ACK for all before `offset`, in which a FIN counts as a byte."""
        before = self.acked
        data_offset = offset
        if 0 <= self.fin_offset < offset:
            data_offset = self.fin_offset
            self.fin_acked = True
            self.unanswered = None
        if data_offset > before:
            self.acked = data_offset
            self.acked_time = packet.time
            self.acked_frame = packet.frame
            self.unanswered = None
            if self.backlog is not None:
                self.describe_hole()
        flight = self.flight
        if flight is not None:
            flight.acknowledge(offset, packet.time)
        stuck = self.unanswered
        if stuck is not None:
            stuck.peer_heard_since = True
            if stuck.keepalive:
                self.unanswered = None
        repairs = self.repairs
        if repairs is None:
            if len(packet.options) <= _TIMESTAMPS_ONLY or not sack_blocks(packet.options, 0):
                return
            repairs = self._repairs()
        repairs.acknowledged(before, offset, packet)

    def accept_fin(self, offset: int) -> bool:
        """False for a repeat, and for a stray one with data already seen beyond it."""
        if self.has_fin or offset < max(self.sent - 1, 0):
            return False
        self.fin_offset = offset
        if offset < self.acked:
            self.acked = offset
            self.fin_acked = True
        return True

    def note_duplicate_ack(self, packet: Packet) -> None:
        self._repairs().complaint_time = packet.time

    def _is_probe(self, start: int, packet: Packet, silence: int, receiver: Direction) -> bool:
        """Probes repeat the last acknowledged byte, or offer one byte to a closed window."""
        end = self.sent + 1 if self.fin_acked else self.sent
        if receiver.window_closed and (start == self.acked - 1 or packet.length == 1):
            self.window_probes += 1
            self.consumer.event(WINDOW_PROBE, self.side, packet)
            if start >= self.acked:
                self.place(start, packet)
            return True
        if start != end - 1 or (packet.length == 1 and self.acked < self.sent and receiver.packets):
            return False
        self.keep_alive(packet, silence, receiver)
        return True

    def keep_alive(self, packet: Packet, silence: int, receiver: Direction) -> None:
        self.keepalives += 1
        stuck = self.unanswered
        if stuck is None:
            stuck = self.unanswered = Stuck(packet.time, packet.frame, 0, silence)
            stuck.keepalive = True
        elif stuck.keepalive and not self._one_sided(receiver):
            stuck.attempts += 1
            stuck.last_time = packet.time
        self.consumer.event(KEEP_ALIVE, self.side, packet)

    def _bare_fin(self, start: int, packet: Packet, silence: int, receiver: Direction) -> None:
        if not self.has_fin:
            if start == self.sent:
                self._track(start + 1, packet, silence, receiver)
            return
        self._flight().ambiguous = self.sent + 1
        if not self.fin_acked and self.acked >= start:
            self._another_attempt(packet, silence, receiver)
        self.consumer.event(RETRANSMISSION, self.side, packet)

    def _behind(
        self, start: int, packet: Packet, silence: int, receiver: Direction, rtt: int | None
    ) -> None:
        """A segment below the highest one seen was sent again, or overtaken."""
        end = start + packet.length
        repairs = self._repairs()
        repairs.last_time = packet.time
        self._flight().ambiguous = self.sent + (1 if self.has_fin else 0)
        hole = None if self.backlog is None else self.backlog.first_hole_within(start, end)
        if hole is not None and not repairs.was_resent(
            packet, hole.witness, rtt, receiver.packets > 0
        ):
            repairs.out_of_order += 1
            return
        if start < 0 or (hole is not None and end <= self.predates_capture):
            repairs.retransmissions += 1  # the first copy's fate is not in the capture
        else:
            repairs.retransmitted(start, packet, self.acked, hole is None and end >= self.sent)
        if hole is None and start <= self.acked < end:
            self._another_attempt(packet, silence, receiver)
        self.consumer.event(RETRANSMISSION, self.side, packet)

    def _another_attempt(self, packet: Packet, silence: int, receiver: Direction) -> None:
        if self._one_sided(receiver):
            return
        stuck = self.unanswered
        if stuck is None or stuck.keepalive:
            first = self._flight().oldest
            if first is None or first.end - first.size > self.acked + 1:
                self.unanswered = Stuck(packet.time, packet.frame, packet.length, silence)
                return
            earlier = stuck
            stuck = self.unanswered = Stuck(first.time, first.frame, 0, first.silence_before)
            if earlier is not None:  # the connection was already dead when the data was sent
                stuck.silence_before = max(stuck.silence_before, earlier.silence_before)
            stuck.peer_heard_since = receiver.last_time > first.time
        stuck.attempts += 1
        stuck.last_time = packet.time
        stuck.size = packet.length  # as on the wire, where the first copy was still offloaded

    def _one_sided(self, receiver: Direction) -> bool:
        """The handshake was completed, so the receiver's packets bypass the capture."""
        return self.numbering.from_syn and receiver.packets == 0

    def _track(self, end: int, packet: Packet, silence: int, receiver: Direction) -> None:
        flight = self._flight()
        if flight.oldest is None or receiver.packets > 0:  # one-sided, they would only pile up
            flight.add(end, packet, silence)

    def _flight(self) -> Flight:
        flight = self.flight
        if flight is None:
            flight = self.flight = Flight()
        return flight

    def _repairs(self) -> Repairs:
        repairs = self.repairs
        if repairs is None:
            repairs = self.repairs = Repairs()
        return repairs
