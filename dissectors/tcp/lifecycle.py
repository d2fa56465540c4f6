"""How a connection opened, when it fell silent, and how it ended."""

from __future__ import annotations

from typing import Final

from dissectors.packet import ACK, RST, SYN, Packet
from dissectors.tcp.backlog import ReassemblyBudget
from dissectors.tcp.consumer import ESTABLISHED, RESET, SYN_ACK_SENT, SYN_SENT, StreamConsumer
from dissectors.tcp.direction import Direction
from dissectors.tcp.header import SEQUENCE_MASK, maximum_segment_size
from dissectors.tcp.numbering import BELIEVABLE_JUMP, UNKNOWN

_NOBODY: Final = -1


class Lifecycle:
    """Side 0 opened the connection or, where that was not seen, sent the first packet."""

    __slots__ = (
        "closed", "connect_time", "duplicates", "ended_by", "ended_frame", "ended_time",
        "established", "first_frame", "handshake_rtt", "hosts", "last_frame", "last_syn_time",
        "last_time", "longest_silence", "longest_silence_start", "longest_survived_silence",
        "ports", "reset_by", "rival_syn_ack", "saw_opening", "sides", "start", "syn_ack_time",
        "syns", "waker", "waking_offset", "waking_silence",
    )  # fmt: skip

    def __init__(self, first: Packet, consumer: StreamConsumer, shared: ReassemblyBudget) -> None:
        self.hosts: tuple[str, str] = (first.source, first.destination)
        self.ports: tuple[int, int] = (first.source_port, first.destination_port)
        if first.flags & (SYN | ACK | RST) == SYN | ACK:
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
        self.rival_syn_ack = False  # a second one, with another sequence number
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
        if not opener and self._answers_syn(packet):
            return False
        numbering = (self.sides[0] if opener else self.sides[1]).numbering
        if numbering.origin == UNKNOWN:
            return not self.saw_opening and not packet.flags & ACK
        if numbering.origin != (packet.seq + 1) & SEQUENCE_MASK:
            return True
        return self.closed and self.established and not packet.flags & ACK

    def _answers_syn(self, packet: Packet) -> bool:
        numbering = self.sides[0].numbering
        return packet.flags & ACK != 0 and numbering.from_syn and packet.ack == numbering.origin

    def _note_silence(self, sender: Direction, packet: Packet, silence: int) -> None:
        if silence > self.longest_silence:
            self.longest_silence = silence
            self.longest_silence_start = packet.time - silence
        if silence > self.waking_silence and self.established:
            self.waker = sender.side
            self.waking_silence = silence
            self.waking_offset = sender.acked + (1 if packet.length > 1 else 0)

    def _note_answer(self, waker: Direction) -> None:
        if waker.acked >= self.waking_offset:
            self.longest_survived_silence = self.waking_silence
            self.waker = _NOBODY

    def _syn(self, sender: Direction, receiver: Direction, packet: Packet) -> None:
        numbering = sender.numbering
        if numbering.anchored and numbering.origin != (packet.seq + 1) & SEQUENCE_MASK:
            self.rival_syn_ack = True
            return
        sender.mss = maximum_segment_size(packet.options) or 0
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
            sender.next_segment(packet, 0, receiver)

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
        server = self.sides[1]
        if self.rival_syn_ack and server.sent == 0:  # this packet shows which of them counts
            server.numbering.origin = packet.seq if sender is server else packet.ack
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
        if self._is_stray_reset(sender, receiver, packet):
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

    def _is_stray_reset(self, sender: Direction, receiver: Direction, packet: Packet) -> bool:
        if sender.numbering.anchored and self.established:
            start = sender.numbering.offset(packet.seq, sender.sent)
            highest = max(sender.sent, sender.acked)
            return not sender.acked - BELIEVABLE_JUMP <= start <= highest + BELIEVABLE_JUMP
        if receiver.numbering.from_syn and packet.flags & ACK:
            return not 0 <= receiver.numbering.offset(packet.ack, 0) <= receiver.sent + 1
        return False
