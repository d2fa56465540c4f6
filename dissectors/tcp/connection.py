"""One TCP connection: its opening, its two directions, its silences and its end."""

from __future__ import annotations

from typing import Final

from dissectors.packet import ACK, FIN, PSH, RST, SYN, Packet
from dissectors.tcp.backlog import ReassemblyBudget
from dissectors.tcp.consumer import (
    ESTABLISHED,
    FIN_SENT,
    RESET,
    SYN_ACK_SENT,
    SYN_SENT,
    ZERO_WINDOW,
    StreamConsumer,
)
from dissectors.tcp.direction import Direction
from dissectors.tcp.header import SEQUENCE_MASK, distance, maximum_segment_size
from dissectors.tcp.numbering import BELIEVABLE_JUMP, UNKNOWN

__all__ = ["Direction", "ReassemblyBudget", "StreamConsumer", "TcpConnection"]

_CONTROL: Final = SYN | FIN | RST | ACK
_NOBODY: Final = -1


class TcpConnection:
    """Side 0 opened the connection or, where that was not seen, sent the first packet."""

    __slots__ = (
        "closed", "connect_time", "duplicates", "ended_by", "ended_frame", "ended_time",
        "established", "first_frame", "handshake_rtt", "hosts", "last_frame", "last_syn_time",
        "last_time", "longest_silence", "longest_silence_start", "longest_survived_silence",
        "ports", "reset_by", "saw_opening", "sides", "start", "syn_ack_time", "syns", "waker",
        "waking_offset", "waking_silence",
    )  # fmt: skip

    def __init__(self, first: Packet, consumer: StreamConsumer, shared: ReassemblyBudget) -> None:
        self.hosts: tuple[str, str] = (first.source, first.destination)
        self.ports: tuple[int, int] = (first.source_port, first.destination_port)
        if first.flags & _CONTROL == SYN | ACK:
            self.hosts = (first.destination, first.source)
            self.ports = (first.destination_port, first.source_port)
        self.sides = (Direction(0, consumer, shared), Direction(1, consumer, shared))
        self.start = first.time
        self.last_time = first.time
        self.first_frame = first.frame
        self.last_frame = first.frame
        self.duplicates = 0
        self.saw_opening = False
        self.syns = 0
        self.last_syn_time = 0
        self.syn_ack_time = 0  # UNKNOWN once repeated, when no ACK can be timed against it
        self.established = False
        self.handshake_rtt: int | None = None  # latest SYN to the handshake's final ACK
        self.connect_time: int | None = None  # first SYN to that ACK
        self.closed = False
        self.reset_by = _NOBODY
        self.ended_by: int | None = None
        self.ended_time: int | None = None
        self.ended_frame: int | None = None
        self.longest_silence = 0
        self.longest_silence_start = first.time
        self.longest_survived_silence = 0
        self.waker = _NOBODY  # broke `waking_silence`, and awaits an ACK for `waking_offset`
        self.waking_silence = 0
        self.waking_offset = 0

    @property
    def ending(self) -> str:
        if not self.established and self.syns > 0 and self.syn_ack_time == 0:
            return "refused" if self.reset_by == 1 else "unanswered"
        if self.reset_by != _NOBODY:
            return "reset"
        if self.closed:
            return "closed"
        return "open" if self.ended_by is None else "half closed"

    def is_reused_by(self, packet: Packet) -> bool:
        """Whether the packet opens a new connection between the same endpoints."""
        if packet.flags & (SYN | RST) != SYN or packet.duplicate:
            return False
        opener = packet.source_port == self.ports[0] and packet.source == self.hosts[0]
        numbering = (self.sides[0] if opener else self.sides[1]).numbering
        if numbering.origin == UNKNOWN:
            return self.established and not self.saw_opening and not packet.flags & ACK
        if numbering.origin != (packet.seq + 1) & SEQUENCE_MASK:
            return True
        return self.closed and self.established and not packet.flags & ACK

    def packet(self, side: int, packet: Packet) -> None:
        if side == 0:
            sender, receiver = self.sides
        else:
            receiver, sender = self.sides
        sender.packets += 1
        sender.bytes += packet.length
        if packet.duplicate:
            self.duplicates += 1
            return
        self.last_frame = packet.frame
        silence = packet.time - self.last_time
        if silence > 0:
            self.last_time = packet.time
            if silence > self.longest_survived_silence:
                self._note_silence(sender, packet, silence)
        else:
            silence = 0
        numbering = sender.numbering
        if (
            packet.flags & _CONTROL == ACK
            and packet.seq == (numbering.origin + sender.sent) & SEQUENCE_MASK
            and numbering.anchored
            and sender.backlog is None
            and sender.fin_time is None
            and self.established
            and not receiver.window_closed
        ):
            self._acknowledgement(sender, receiver, packet)
            if packet.length > 0:
                sender.next_segment(packet, silence)
        elif packet.flags & RST:
            self._reset(sender, receiver, packet)
            return
        elif packet.flags & SYN:
            self._syn(sender, receiver, packet)
        else:
            self._locate(sender, receiver, packet, silence)
        sender.last_time = packet.time
        if sender.backlog is not None or sender.acked > sender.delivered:
            sender.stop_waiting(packet.time, receiver.last_time)
        if receiver.backlog is not None or receiver.acked > receiver.delivered:
            receiver.stop_waiting(packet.time, packet.time)

    def finish(self) -> None:
        """No more packets will come: deliver what is held."""
        for direction in self.sides:
            direction.skip_acknowledged()
        for direction in self.sides:
            direction.flush()

    def ignore_payload(self) -> None:
        """Stop calling the consumer's `data` and `gap`. Events and measurements go on."""
        for direction in self.sides:
            direction.ignore_payload()

    def _note_silence(self, sender: Direction, packet: Packet, silence: int) -> None:
        if silence > self.longest_silence:
            self.longest_silence = silence
            self.longest_silence_start = packet.time - silence
        if silence > self.waking_silence and self.established:
            self.waker = sender.side
            self.waking_silence = silence
            self.waking_offset = sender.acked + (1 if packet.length > 1 else 0)

    def _syn(self, sender: Direction, receiver: Direction, packet: Packet) -> None:
        sender.mss = maximum_segment_size(packet.options)
        self._open(sender, packet.seq + 1)
        if packet.flags & ACK:
            if self.syn_ack_time == 0 and self.syns == 1 and sender.side == 1:
                receiver.handshake_rtt = max(packet.time - self.last_syn_time, 0)
            self.syn_ack_time = packet.time if self.syn_ack_time == 0 else UNKNOWN
            self._open(receiver, packet.ack)
            sender.consumer.event(SYN_ACK_SENT, sender.side, packet)
        else:
            self.syns += 1
            self.last_syn_time = packet.time
            sender.consumer.event(SYN_SENT, sender.side, packet)
        if packet.length > 0 and sender.sent == 0:  # TCP Fast Open
            sender.next_segment(packet, 0)

    def _open(self, direction: Direction, first_byte: int) -> None:
        numbering = direction.numbering
        if not numbering.anchored:
            numbering.origin = first_byte & SEQUENCE_MASK
            numbering.anchored = numbering.from_syn = True
            self.saw_opening = self.saw_opening or not self.established

    def _establish(self, sender: Direction, receiver: Direction, packet: Packet) -> None:
        """Whoever sends an ACK has heard from the other end."""
        self.established = True
        if not self.saw_opening:
            return
        self._open(receiver, packet.ack)
        self._open(sender, packet.seq)
        if sender.side == 0 and packet.ack == receiver.numbering.origin:
            if self.syns > 0 and packet.time >= self.last_syn_time:
                self.handshake_rtt = packet.time - self.last_syn_time
                self.connect_time = max(packet.time - self.start, self.handshake_rtt)
            if 0 < self.syn_ack_time <= packet.time:
                receiver.handshake_rtt = packet.time - self.syn_ack_time
        sender.consumer.event(ESTABLISHED, sender.side, packet)

    def _reset(self, sender: Direction, receiver: Direction, packet: Packet) -> None:
        numbering = sender.numbering
        if numbering.anchored and self.established:
            start = numbering.offset(packet.seq, sender.sent)
            highest = max(sender.sent, sender.acked)
            if not sender.acked - BELIEVABLE_JUMP <= start <= highest + BELIEVABLE_JUMP:
                return
        sender.last_time = packet.time
        receiver.skip_acknowledged()
        sender.skip_acknowledged()
        if not self.closed:
            self.closed = True
            self.reset_by = sender.side
            self._end(sender, packet)
        sender.consumer.event(RESET, sender.side, packet)

    def _end(self, sender: Direction, packet: Packet) -> None:
        if self.ended_by is None:
            self.ended_by = sender.side
            self.ended_time = packet.time
            self.ended_frame = packet.frame

    def _locate(self, sender: Direction, receiver: Direction, packet: Packet, silence: int) -> None:
        """Find the place in its stream of a segment that is not simply the next one."""
        numbering = sender.numbering
        if not numbering.anchored and not self._join(sender, receiver, packet, silence):
            return
        start = numbering.offset(packet.seq, sender.sent)
        if start < -1 and numbering.from_syn:
            return
        if start > max(sender.sent, sender.acked) + BELIEVABLE_JUMP:
            earlier = numbering.confirmed_by(packet)
            if earlier is None:
                return
            self._segment(sender, receiver, earlier, 0)
        self._segment(sender, receiver, packet, silence)

    def _join(self, sender: Direction, receiver: Direction, packet: Packet, silence: int) -> bool:
        """Start a stream whose SYN was not seen at its first real data; False until then."""
        numbering = sender.numbering
        if not self.established and packet.flags & ACK:
            self._establish(sender, receiver, packet)
            if numbering.anchored:
                return True
        acked = numbering.origin
        behind = acked != UNKNOWN and distance(packet.seq, acked) == -1
        lone_byte = packet.length == 1 and packet.seq != acked and not packet.flags & PSH
        if packet.flags & FIN or packet.length > 1 or (packet.length and not (behind or lone_byte)):
            numbering.origin = packet.seq
            numbering.anchored = True
            return True
        if packet.flags & ACK:
            self._acknowledgement(sender, receiver, packet)
        if behind or lone_byte:
            sender.keep_alive(packet, silence)
        return False

    def _segment(
        self, sender: Direction, receiver: Direction, packet: Packet, silence: int
    ) -> None:
        start = sender.numbering.offset(packet.seq, sender.sent)
        if packet.flags & ACK:
            if not self.established:
                self._establish(sender, receiver, packet)
            self._acknowledgement(sender, receiver, packet)
        if not sender.numbering.from_syn and sender.data_segments == 1:
            # The first segment seen may have been a retransmission from well behind.
            sender.predates_capture = max(sender.predates_capture, start)
        sender.any_segment(start, packet, silence, receiver, self.handshake_rtt)
        if packet.flags & FIN and sender.fin_time is None:
            sender.fin_time = packet.time
            sender.fin_offset = start + packet.length
            if 0 <= sender.fin_offset < sender.acked:
                sender.acked = sender.fin_offset
                sender.fin_acked = True
            self.closed = self.closed or receiver.fin_time is not None
            self._end(sender, packet)
            sender.consumer.event(FIN_SENT, sender.side, packet)

    def _acknowledgement(self, sender: Direction, receiver: Direction, packet: Packet) -> None:
        """Apply what `sender`'s packet says about the bytes coming the other way."""
        if packet.window != 0:
            sender.window_closed = False
        elif not packet.flags & FIN:
            sender.zero_windows += 1
            if not sender.window_closed:
                sender.window_closed = True
                sender.consumer.event(ZERO_WINDOW, sender.side, packet)
        numbering = receiver.numbering
        if not numbering.anchored:
            numbering.origin = packet.ack
            receiver.unanswered = None
        else:
            offset = numbering.offset(packet.ack, receiver.sent)
            if offset > receiver.sent and not self._unseen_bytes(sender, receiver, packet, offset):
                return
            if offset == receiver.acked < receiver.sent and packet.length == 0:
                receiver.note_duplicate_ack(packet)
            receiver.acknowledge(offset, packet)
            if receiver.acked > receiver.delivered and (packet.length > 0 or packet.flags & FIN):
                receiver.skip_acknowledged()
        if self.waker == receiver.side and receiver.acked >= self.waking_offset:
            self.longest_survived_silence = self.waking_silence
            self.waker = _NOBODY

    def _unseen_bytes(
        self, sender: Direction, receiver: Direction, packet: Packet, offset: int
    ) -> bool:
        """Whether to believe an ACK for more than `receiver` was seen to send."""
        numbering = receiver.numbering
        if not numbering.believes_ack(packet.ack, offset - max(receiver.sent, receiver.acked)):
            return False
        if not numbering.from_syn and receiver.data_segments == 1 and receiver.acked == 0:
            receiver.predates_capture = max(receiver.predates_capture, offset)
        doubted = numbering.doubted
        if doubted is not None:
            start = numbering.offset(doubted.seq, receiver.sent)
            if receiver.sent <= start < offset:
                numbering.doubted = None
                self._segment(receiver, sender, doubted, 0)
        return True
