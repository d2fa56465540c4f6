"""Something sent again and again that is still unacknowledged."""

from __future__ import annotations


class Stuck:
    __slots__ = (
        "attempts", "frame", "keepalive", "last_time", "later_data_arrived", "peer_heard_since",
        "silence_before", "since", "size",
    )  # fmt: skip

    def __init__(self, since: int, frame: int, size: int, silence_before: int) -> None:
        self.since = since  # the first transmission seen, in `frame`
        self.frame = frame
        self.last_time = since
        self.attempts = 1
        self.size = size  # payload of the oldest unacknowledged segment; 0 for a FIN or keep-alive
        self.keepalive = False
        self.silence_before = silence_before  # of the whole connection, up to `since`
        self.later_data_arrived = False  # shown by SACKs or duplicate ACKs
        self.peer_heard_since = False  # any packet but a reset
