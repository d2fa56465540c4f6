"""What the capturing host's kernel says about packets that arrived and were then dropped."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class KernelCounters:
    """Counts are increases during the capture. None is unknown."""

    socket_drops: int | None = None  # datagrams, on the collector's own UDP socket
    receive_buffer_errors: int | None = None  # UDP RcvbufErrors, on any socket
    listen_overflows: int | None = None  # connections, on any listening socket
    socket_queue: int | None = None  # bytes that wait in the collector's socket now
    receive_buffer: int | None = None  # bytes that may wait there
    rmem_max: int | None = None
    addresses: tuple[str, ...] = ()  # the host's own
