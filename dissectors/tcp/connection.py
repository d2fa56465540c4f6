"""One TCP connection: finds each packet's place in the two streams."""

from __future__ import annotations

from typing import Final

from dissectors.packet import ACK, FIN, PSH, RST, SYN, Packet
from dissectors.tcp.backlog import ReassemblyBudget
from dissectors.tcp.consumer import FIN_SENT, ZERO_WINDOW, StreamConsumer
from dissectors.tcp.direction import Direction
from dissectors.tcp.header import SEQUENCE_MASK, distance
from dissectors.tcp.lifecycle import Lifecycle
from dissectors.tcp.numbering import BELIEVABLE_JUMP, LARGEST_WINDOW, UNKNOWN

__all__ = ["Direction", "ReassemblyBudget", "StreamConsumer", "TcpConnection"]

_CONTROL: Final = SYN | FIN | RST | ACK


class _NoConsumer(StreamConsumer):
    __slots__ = ()


_NO_CONSUMER: Final = _NoConsumer()


class TcpConnection(Lifecycle):
    __slots__ = ()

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
            and not sender.has_fin
            and self.established
            and not receiver.window_closed
        ):
            numbering.agreeing = 0
            self._acknowledgement(sender, receiver, packet)
            if packet.length > 0:
                sender.next_segment(packet, silence, receiver)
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
        first, second = self.sides
        first.skip_acknowledged()
        second.skip_acknowledged()
        first.flush()
        second.flush()
        # A cycle would keep both alive until a collection.
        first.consumer = second.consumer = _NO_CONSUMER

    def ignore_payload(self) -> None:
        """Stop calling the consumer's `data` and `gap`. Events and measurements go on."""
        self.sides[0].ignore_payload()
        self.sides[1].ignore_payload()

    def _locate(self, sender: Direction, receiver: Direction, packet: Packet, silence: int) -> None:
        """Find the place in its stream of a segment that is not simply the next one."""
        numbering = sender.numbering
        if not numbering.anchored and not self._join(sender, receiver, packet, silence):
            return
        start = numbering.offset(packet.seq, sender.sent)
        if start < -1 and numbering.from_syn:
            return
        jump = start - max(sender.sent, sender.acked)
        if jump > BELIEVABLE_JUMP:
            earlier = numbering.confirmed_by(packet, jump)
            if earlier is None:
                return
            self._segment(sender, receiver, earlier, 0)
        numbering.agreeing = 0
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
            sender.keep_alive(packet, silence, receiver)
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
        if packet.flags & FIN and sender.accept_fin(start + packet.length):
            self.closed = self.closed or receiver.has_fin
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
            if offset <= receiver.sent:
                numbering.doubted_ack = UNKNOWN
            elif not self._unseen_bytes(sender, receiver, packet, offset):
                return
            if offset == receiver.acked < receiver.sent and packet.length == 0:
                receiver.note_duplicate_ack(packet)
            receiver.acknowledge(offset, packet)
            if receiver.acked > receiver.delivered and (packet.length > 0 or packet.flags & FIN):
                receiver.skip_acknowledged()
        if self.waker == receiver.side:
            self._note_answer(receiver)

    def _unseen_bytes(
        self, sender: Direction, receiver: Direction, packet: Packet, offset: int
    ) -> bool:
        """Whether to believe an ACK for more than `receiver` was seen to send."""
        numbering = receiver.numbering
        doubted = numbering.doubted
        if doubted is not None:
            start = numbering.offset(doubted.seq, receiver.sent)
            if receiver.sent <= start < offset <= start + LARGEST_WINDOW:
                numbering.doubted = None
                self._segment(receiver, sender, doubted, 0)
        if not numbering.believes_ack(packet, offset - max(receiver.sent, receiver.acked)):
            return False
        if not numbering.from_syn and receiver.data_segments == 1 and receiver.acked == 0:
            receiver.predates_capture = max(receiver.predates_capture, offset)
        return True
