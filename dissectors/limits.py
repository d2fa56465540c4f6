"""Caps on what input can make us hold. Passing one costs that item alone, and is counted."""

from __future__ import annotations

from typing import Final

KIB: Final = 1024
MIB: Final = 1024 * KIB

RECORD_SIZE: Final = 16 * MIB
TUNNEL_DEPTH: Final = 8
PENDING_IP_FRAGMENT_BYTES: Final = 16 * MIB
OUT_OF_ORDER_BYTES_PER_STREAM: Final = 16 * MIB
OUT_OF_ORDER_BYTES: Final = 64 * MIB
FRAME_SIZE: Final = MIB
MESSAGE_SIZE: Final = 64 * MIB
UNFINISHED_MESSAGE_BYTES: Final = 256 * MIB
AD_ATTRIBUTES: Final = 100_000
PENDING_UDP_BYTES: Final = 64 * MIB
OPEN_FLOWS: Final = 100_000
TRACKED_ADS: Final = 1_000_000
TRACKED_HOSTS: Final = 100_000
LOG_LINE_LENGTH: Final = 64 * KIB


class Overruns:
    """How often each limit was passed, by a name fit for a report, such as "tunnel depth"."""

    def __init__(self) -> None:
        self.counts: dict[str, int] = {}

    def count(self, limit: str) -> None:
        self.counts[limit] = self.counts.get(limit, 0) + 1
