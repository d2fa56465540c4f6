"""Who waited for whom on a connection, and how much of each wait the network took."""

from __future__ import annotations

from dissectors.cedar.message import NOBODY, PEER, SENDER, Message
from dissectors.tcp.connection import TcpConnection


class Wait:
    """The silence after a message, until the next one begins."""

    __slots__ = (
        "after", "asker", "command", "duration", "end", "end_frame", "handshake", "is_reply",
        "network", "placed", "queued", "silent", "start", "start_frame", "turn",
    )  # fmt: skip

    def __init__(self, message: Message) -> None:
        self.after = message.name
        self.command = message.command_name
        self.handshake = message.handshake
        self.queued = message.queued  # long by design
        self.placed = not (message.inferred or message.unplaced)  # no gap came just before it
        self.turn = message.turn
        self.asker = message.side
        self.silent = message.side if message.turn == SENDER else 1 - message.side
        self.start = message.last_time
        self.start_frame = message.last_frame
        self.end = 0
        self.duration = 0
        self.end_frame = 0  # 0 while it lasts
        self.is_reply = False  # a request-to-reply time of the command itself
        self.network = 0  # round trip and loss repair; the rest is the silent daemon's

    def is_ended_by(self, message: Message) -> bool:
        """Whether the message is one that somebody was waiting for."""
        if message.inferred or not (message.frames or message.raw):
            return False  # the capture may have missed the real one
        if self.handshake and message.handshake:
            return True
        if message.side == self.asker:
            return self.turn == SENDER
        return self.turn == PEER or message.answers

    def end_with(self, message: Message, tcp: TcpConnection, hole_time: int) -> None:
        """`hole_time` is when data from the message's sender last arrived beyond a hole."""
        self.silent, self.end, self.end_frame = message.side, message.time, message.frame
        self.duration = max(message.time - self.start, 0)
        self.is_reply = message.answers and message.side != self.asker
        if message.side != self.asker:
            request = tcp.sides[1] if self.asker else tcp.sides[0]
            self.network = request.rtt_min or 0
            if self.start < request.last_repair_time <= message.time:
                self.network += request.last_repair_time - self.start
        if self.start < hole_time < message.time:
            self.network += message.time - hole_time
        self.network = min(self.network, self.duration)

    @property
    def is_owed(self) -> bool:
        """The protocol says that `silent` must speak next."""
        return self.turn != NOBODY
