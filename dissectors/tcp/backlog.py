"""The holes in a stream, and the bytes that wait behind them."""

from __future__ import annotations

from typing import Final

from dissectors.limits import OUT_OF_ORDER_BYTES, OUT_OF_ORDER_BYTES_PER_STREAM, Overruns
from dissectors.packet import Packet
from dissectors.tcp.header import timestamp

# Charged for each hole and piece, so that tiny or clipped segments cannot evade the limits.
_RECORD_COST: Final = 256


class ReassemblyBudget:
    """The out-of-order bytes that all connections hold together."""

    __slots__ = ("held", "overruns")

    def __init__(self, overruns: Overruns) -> None:
        self.overruns = overruns
        self.held = 0


class Witness:
    """The packet that revealed a hole."""

    __slots__ = ("frame", "ip_id", "time", "timestamp")

    def __init__(self, packet: Packet) -> None:
        self.time = packet.time
        self.frame = packet.frame
        self.ip_id = packet.ip_id
        self.timestamp = timestamp(packet.options)


class Hole:
    __slots__ = ("end", "start", "witness")

    def __init__(self, start: int, end: int, witness: Witness) -> None:
        self.start = start
        self.end = end
        self.witness = witness


class Piece:
    __slots__ = ("frame", "payload", "size", "time")

    def __init__(self, size: int, payload: bytes, time: int, frame: int) -> None:
        self.size = size  # on the wire: more than len(payload) when clipped
        self.payload = payload
        self.time = time
        self.frame = frame


class Backlog:
    """Holes and pieces never overlap, and together cover all that is sent but not delivered."""

    __slots__ = ("budget", "held", "holes", "pieces")

    def __init__(self, budget: ReassemblyBudget) -> None:
        self.budget = budget
        self.held = 0
        self.holes: list[Hole] = []  # in stream order
        self.pieces: dict[int, Piece] = {}  # by stream offset

    def add_hole(self, start: int, end: int, packet: Packet) -> None:
        self.holes.append(Hole(start, end, Witness(packet)))
        self._charge(_RECORD_COST)

    def first_hole_within(self, start: int, end: int) -> Hole | None:
        index = self._first_hole_ending_after(start)
        if index < len(self.holes) and self.holes[index].start < end:
            return self.holes[index]
        return None

    def fill(self, start: int, payload: bytes, packet: Packet) -> None:
        """Keep those parts of the segment at offset `start` that fall into holes."""
        holes = self.holes
        end = start + packet.length
        index = self._first_hole_ending_after(start)
        while index < len(holes) and holes[index].start < end:
            hole = holes[index]
            low, high = max(start, hole.start), min(end, hole.end)
            kept = payload[low - start : high - start]
            self.pieces[low] = Piece(high - low, kept, packet.time, packet.frame)
            rest: list[Hole] = []
            if hole.start < low:
                rest.append(Hole(hole.start, low, hole.witness))
            if high < hole.end:
                rest.append(Hole(high, hole.end, hole.witness))
            holes[index : index + 1] = rest
            index += len(rest)
            self._charge(len(kept) + len(rest) * _RECORD_COST)

    def take_piece(self, offset: int) -> Piece | None:
        piece = self.pieces.pop(offset, None)
        if piece is not None:
            self._charge(-len(piece.payload) - _RECORD_COST)
        return piece

    def abandon_first_hole(self, up_to: int) -> None:
        if up_to < self.holes[0].end:
            self.holes[0].start = up_to
        else:
            self.holes.pop(0)
            self._charge(-_RECORD_COST)

    def drop_payloads(self) -> None:
        for piece in self.pieces.values():
            self._charge(-len(piece.payload))
            piece.payload = b""

    def over_limit(self) -> bool:
        return self.held > OUT_OF_ORDER_BYTES_PER_STREAM or self.budget.held > OUT_OF_ORDER_BYTES

    def _charge(self, size: int) -> None:
        self.held += size
        self.budget.held += size

    def _first_hole_ending_after(self, offset: int) -> int:
        low, high = 0, len(self.holes)
        while low < high:
            middle = (low + high) >> 1
            if self.holes[middle].end > offset:
                high = middle
            else:
                low = middle + 1
        return low
