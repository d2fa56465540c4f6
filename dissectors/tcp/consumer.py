"""What a connection tells the layer above it."""

from __future__ import annotations

from typing import Final, Protocol

from dissectors.packet import Packet

SYN_SENT: Final = "syn"
SYN_ACK_SENT: Final = "syn-ack"
ESTABLISHED: Final = "established"
FIN_SENT: Final = "fin"
RESET: Final = "reset"
RETRANSMISSION: Final = "retransmission"
KEEP_ALIVE: Final = "keep-alive"
WINDOW_PROBE: Final = "window probe"
ZERO_WINDOW: Final = "zero window"
OUT_OF_ORDER: Final = "out of order"
HOLE_FILLED: Final = "hole filled"


class StreamConsumer(Protocol):
    """Compiled classes should inherit from this, which makes the calls direct."""

    __slots__ = ()

    def data(self, side: int, payload: bytes, time: int, frame: int) -> None:
        """The next bytes that `side` sent, with the time and frame of the packet they came in."""
        return

    def gap(self, side: int, size: int) -> None:
        """The next `size` bytes that `side` sent will never be seen."""
        return

    def event(self, kind: str, side: int, packet: Packet) -> None:
        """Something other than data or an acknowledgement: one of the constants above."""
        return
