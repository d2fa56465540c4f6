"""A CEDAR message: where it was seen, how much of it can be read, and what it says."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from dissectors.cedar.classad import ClassAd, salvage
from dissectors.cedar.context import Context
from dissectors.cedar.values import Malformed, Reader, starts_ad

# Whose turn it is once a message has been sent.
NOBODY: Final = 0  # silence is normal, or we cannot tell
PEER: Final = 1
SENDER: Final = 2

Fields = dict[str, object]
"""Values are int, float, str, Secret, ClassAd, or lists of them."""

Decoder = Callable[[Reader, Fields], None]


class Message:
    __slots__ = (
        "_fields",
        "_sizes",
        "_undecoded",
        "answers",
        "body",
        "command",
        "command_name",
        "context",
        "damaged",
        "decoder",
        "decrypted",
        "encrypted",
        "frame",
        "frames",
        "from_client",
        "handshake",
        "inferred",
        "last_frame",
        "last_time",
        "misframed",
        "name",
        "offset",
        "oversized",
        "payload",
        "pieces",
        "plain_size",
        "queued",
        "raw",
        "raw_follows",
        "side",
        "size",
        "skipped",
        "time",
        "truncated",
        "turn",
        "unfinished",
        "unplaced",
        "wire_size",
    )  # fmt: skip

    def __init__(self, context: Context, side: int, time: int, frame: int, offset: int) -> None:
        self.side = side  # of the TCP connection; 0 on UDP
        self.from_client = True
        self.time = time
        self.frame = frame
        self.last_time = time
        self.last_frame = frame
        self.offset = offset  # of the first byte in its TCP stream
        self.size = 0  # without frame and fragment headers
        self.wire_size = 0
        self.plain_size = 0  # on TCP, `size` without what AES adds; 0 if that is unknown
        self.frames = 0  # on TCP, whose header was seen
        self._sizes: list[int] | None = None
        self.payload = b""  # plain text from the start to the first hole; empty if encrypted
        self.pieces: list[bytes] | None = None  # what survives after that hole
        self.body = 0  # where the fields start in `payload`
        self.damaged = False  # bytes are missing
        self.unfinished = False  # damaged because the stream ended first
        self.truncated = False  # damaged because we would hold no more of it
        self.misframed = False  # damaged because a frame header made no sense
        self.oversized = False  # that header claimed more than any receiver accepts
        self.inferred = False  # framing was found by search, so messages before may be missing
        self.raw = False  # file contents sent between frames
        self.encrypted = False  # and not opened
        self.decrypted = False
        self.context = context
        self.handshake = False  # routing and security, ahead of the command's own messages
        self.command: int | None = None
        self.command_name: str | None = None

        # Set by the conversation.
        self.name: str | None = None
        self.decoder: Decoder | None = None
        self.answers = False  # the reply to the peer's latest message
        self.turn = NOBODY
        self.queued = False  # may wait as long as it likes for its reply, as a go-ahead does
        self.raw_follows = 0  # unframed bytes that the sender writes next
        self.unplaced = False  # readable, but what came before it is missing

        self._fields: Fields | None = None
        self._undecoded = 0
        self.skipped = False

    @property
    def frame_sizes(self) -> list[int]:
        """A message that came whole in one frame, as most do, is spared the list."""
        return self._sizes or [self.size] * self.frames

    def add_frame(self, size: int) -> None:
        self.frames += 1
        if self._sizes is None:
            self._sizes = []
        self._sizes.append(size)

    def at_ad(self) -> bool:
        return starts_ad(self.payload, self.body, self.decrypted)

    def reader(self) -> Reader:
        return Reader(self.payload, self.body, self.decrypted, self.context)

    def describe(self, name: str, decoder: Decoder | None = None, turn: int = NOBODY) -> None:
        """Names the message. The decoder runs only if someone asks for the fields."""
        self.name = name
        self.decoder = decoder
        self.turn = turn
        self._fields = None

    @property
    def fields(self) -> Fields:
        if self._fields is None:
            self._fields = self._decode()
        return self._fields

    def _decode(self) -> Fields:
        fields: Fields = {}
        reader = self.reader()
        self.skipped = False
        if self.decoder is not None and self.payload:
            try:
                self.decoder(reader, fields)
            except Malformed:
                self.skipped = True
        self.skipped = self.skipped or reader.partial
        self._undecoded = reader.remaining
        if self.pieces and not reader.confidential:
            surviving = salvage(self.pieces)
            if surviving.items(True):
                fields["surviving"] = surviving
        return fields

    @property
    def undecoded(self) -> int | None:
        """Readable bytes that no field accounts for. Unknown while the message is encrypted."""
        _ = self.fields
        return None if self.encrypted else self._undecoded

    @property
    def state(self) -> str:
        _ = self.fields
        if self.damaged or self.skipped or self.unplaced:
            return "partial"
        return "encrypted" if self.encrypted else "decrypted" if self.decrypted else "clear"

    @property
    def ads(self) -> list[ClassAd]:
        found: list[ClassAd] = []
        for value in self.fields.values():
            values = value if isinstance(value, list) else [value]
            found.extend([item for item in values if isinstance(item, ClassAd)])
        return found

    def ad(self, field: str) -> ClassAd | None:
        value = self.fields.get(field)
        return value if isinstance(value, ClassAd) else None

    def integer(self, field: str) -> int | None:
        value = self.fields.get(field)
        return value if isinstance(value, int) else None

    def text(self, field: str) -> str | None:
        value = self.fields.get(field)
        return value if isinstance(value, str) else None
