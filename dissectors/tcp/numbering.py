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


class Numbering:
    __slots__ = ("anchored", "doubted", "doubted_ack", "from_syn", "origin")

    def __init__(self) -> None:
        self.origin = UNKNOWN  # the sequence number of offset 0
        self.anchored = False  # until a SYN or data is seen, `origin` follows the receiver's ACKs
        self.from_syn = False
        self.doubted: Packet | None = None
        self.doubted_ack = UNKNOWN

    def offset(self, number: int, near: int) -> int:
        """Numbers too far back for a retransmission are taken to have gone round."""
        step = distance(number, self.origin + near)
        return near + (step + SEQUENCE_SPACE if step < -LARGEST_WINDOW else step)

    def believes_ack(self, number: int, jump: int) -> bool:
        if jump <= LARGEST_WINDOW:
            return True
        earlier, self.doubted_ack = self.doubted_ack, number
        return earlier != UNKNOWN and 0 <= distance(number, earlier) <= LARGEST_WINDOW

    def confirmed_by(self, packet: Packet) -> Packet | None:
        """Doubt a segment that is far ahead, unless it follows on from the last doubted one."""
        earlier = self.doubted
        if earlier is not None and 0 < distance(packet.seq, earlier.seq) <= LARGEST_WINDOW:
            self.doubted = None
            return earlier
        self.doubted = packet
        return None
