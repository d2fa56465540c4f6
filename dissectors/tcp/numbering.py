"""Turns one side's sequence numbers into stream offsets, and doubts the wild ones."""

from __future__ import annotations

from typing import Final

from dissectors.limits import KIB, MIB
from dissectors.packet import Packet
from dissectors.tcp.header import SEQUENCE_SPACE, distance

UNKNOWN: Final = -1
# A segment further ahead than this is believed only once another packet agrees.
BELIEVABLE_JUMP: Final = 64 * KIB
# Beyond any window in common use.
LARGEST_WINDOW: Final = 32 * MIB
_RUN_FOR_ANY_JUMP: Final = 8


class Numbering:
    __slots__ = ("agreeing", "anchored", "doubted", "doubted_ack", "from_syn", "origin")

    def __init__(self) -> None:
        self.origin = UNKNOWN  # the sequence number of offset 0
        self.anchored = False  # until a SYN or data is seen, `origin` follows the receiver's ACKs
        self.from_syn = False
        self.doubted: Packet | None = None
        self.agreeing = 0  # doubted segments in a row that follow on from each other
        self.doubted_ack = UNKNOWN

    def offset(self, number: int, near: int) -> int:
        """Numbers too far back for a retransmission are taken to have gone round."""
        step = distance(number, self.origin + near)
        return near + (step + SEQUENCE_SPACE if step < -LARGEST_WINDOW else step)

    def believes_ack(self, packet: Packet, jump: int) -> bool:
        """Judge an ACK that reaches `jump` bytes past everything known to have been sent."""
        # A reply cannot wait for a second opinion: the gap before it must be declared first.
        if jump <= (LARGEST_WINDOW if packet.length > 0 else BELIEVABLE_JUMP):
            return True
        earlier, self.doubted_ack = self.doubted_ack, packet.ack
        return earlier != UNKNOWN and 0 <= distance(packet.ack, earlier) <= LARGEST_WINDOW

    def confirmed_by(self, packet: Packet, jump: int) -> Packet | None:
        """Doubt a segment that is far ahead; return the one before once enough follow on."""
        earlier, self.doubted = self.doubted, packet
        if earlier is None or not 0 < distance(packet.seq, earlier.seq) <= LARGEST_WINDOW:
            self.agreeing = 0
        self.agreeing += 1
        if self.agreeing < (2 if jump <= LARGEST_WINDOW else _RUN_FOR_ANY_JUMP):
            return None
        self.doubted = None
        return earlier
