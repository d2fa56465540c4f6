"""Turns one direction of a TCP stream into messages."""

from __future__ import annotations

import re
from typing import Final

from librt.strings import read_u32_be

from dissectors import limits
from dissectors.cedar.context import Context
from dissectors.cedar.message import Message
from dissectors.cedar.resync import (
    HEADER,
    HEADER_WITH_MAC,
    FrameSearch,
    Segment,
    frame_length,
    plainly_unsigned,
)
from dissectors.cedar.values import small_integer

# Under AES a message's frames grow by 16 bytes each, so this length marks its first.
_FIRST_AES_FRAME: Final = 4107
_OPENING_STRING: Final = re.compile(rb"<[\d\[][ -~]{14}|[^\0=]{1,1024}\0\Z")


class Framer:
    """Call `push`, `gap` or `settle`, then `next` until it gives None."""

    __slots__ = (
        "_backlog", "_body_left", "_context", "_data", "_frame", "_header", "_header_size",
        "_held", "_inferred", "_last", "_message", "_offset", "_parts", "_pieces", "_position",
        "_raw_next", "_ready", "_search", "_side", "_time", "keep_payload", "mac_in_doubt",
    )  # fmt: skip

    def __init__(self, side: int, context: Context, from_start: bool) -> None:
        self._side = side
        self._context = context
        self._data = b""
        self._position = 0
        self._time = 0
        self._frame = 0
        self._backlog: list[Segment] | None = None  # in reverse order
        self._offset = 0
        self._header = b""
        self._header_size = HEADER
        self._body_left = 0
        self._last = False
        self._raw_next = 0
        self._message: Message | None = None
        self._ready: Message | None = None
        self._parts: list[bytes] | None = None
        self._pieces: list[bytes] | None = None
        self._held = 0
        self._inferred = False
        self._search: FrameSearch | None = None
        self.keep_payload = True
        self.mac_in_doubt = not from_start  # the next header may have either size
        if not from_start:
            self._start_search(False)

    @property
    def searching(self) -> bool:
        return self._search is not None

    @property
    def unfinished(self) -> Message | None:
        """The message whose first bytes have been seen, and not yet its last."""
        return self._message

    @property
    def is_idle(self) -> bool:
        return self._search is None and self._message is None

    def start_here(self) -> None:
        """The capture missed the SYN, but none of this direction's bytes."""
        self._search, self.mac_in_doubt = None, False

    def doubt_mac(self) -> None:
        """Frames that carried a MAC may cease to."""
        self._header_size, self.mac_in_doubt = HEADER, True

    def expect_raw(self, size: int) -> None:
        self._raw_next = size

    def push(self, data: bytes, time: int, frame: int) -> None:
        self._data = data
        self._position = 0
        self._time = time
        self._frame = frame

    def next(self) -> Message | None:
        while self._ready is None:
            if self._position >= len(self._data):
                if not self._backlog:
                    self.push(b"", self._time, self._frame)
                    return None
                data, time, frame = self._backlog.pop()
                self.push(data, time, frame)
            elif self._body_left > 0:
                self._read_body()
            elif self._search is not None:
                self._read_unframed(self._search)
            elif self._raw_next > 0:
                self._start_raw()
            elif not self._read_whole():
                self._read_header()
        message, self._ready = self._ready, None
        return message

    def gap(self, size: int) -> None:
        if self._raw_next > 0:
            self._start_raw()
        self._abandon_search()
        message = self._current()
        self._break_payload(message)
        inside = min(size, self._body_left)
        self._count(message, inside)
        self._body_left -= inside
        if inside and not self._body_left and self._last:
            self._complete(message)
        if size > inside:
            message = self._current()
            self._break_payload(message)
            self._count(message, size - inside)
            self._header = b""
            self._start_search(False)

    def settle(self) -> None:
        """The sender has paused."""
        search = self._search
        if search is not None:
            self._context.stream_bytes -= search.held
            if search.settle():
                self._resume(search)
            else:
                self._context.stream_bytes += search.held

    def end_turn(self) -> None:
        """The peer has spoken, so a message that was never found is over and another comes next."""
        message = self._message
        if self._search is not None and message is not None:
            self._abandon_search()
            if message.damaged:
                self._complete(message)
            self._start_search(True)

    def finish(self) -> None:
        self._abandon_search()
        self._search = None
        message = self._message
        if message is not None:
            message.damaged = message.unfinished = True
            self._complete(message)

    def _current(self) -> Message:
        message = self._message
        if message is None:
            message = self._message = Message(
                self._context, self._side, self._time, self._frame, self._offset
            )
            message.inferred, self._inferred = self._inferred, False
        return message

    def _count(self, message: Message, size: int) -> None:
        message.size += size
        self._offset += size

    def _read_whole(self) -> bool:
        """The short way, for a message of one frame that lies within one segment."""
        data, start = self._data, self._position
        body = start + self._header_size
        if self._message is not None or self.mac_in_doubt or body > len(data) or data[start] != 1:
            return False
        size = frame_length(1, _claimed(data, start))
        if not size or body + size > len(data):
            return False
        message = self._ready = self._current()
        message.frames, message.size, message.wire_size = 1, size, body + size - start
        if self.keep_payload:
            message.payload = data[body : body + size]
        self._message, self._position = None, body + size
        self._offset += message.wire_size
        return True

    def _read_header(self) -> None:
        data, start = self._data, self._position
        if self.mac_in_doubt:
            if not plainly_unsigned(data, start):
                self._start_search(True)
                return
            self.mac_in_doubt = False
        message = self._current()
        wanted = self._header_size - len(self._header)
        self._position = min(start + wanted, len(data))
        self._offset += self._position - start
        if self._header or self._position - start < wanted:
            self._header += data[start : self._position]
            if len(self._header) < self._header_size:
                return
            data, start, self._header = self._header, 0, b""
        claimed = _claimed(data, start)
        self._last = data[start] != 0
        self._body_left = frame_length(data[start], claimed)
        if self._body_left:
            message.add_frame(claimed)
        elif claimed == 0 and data[start] == 1 and message.size:
            self._complete(message)  # 6.8 ends a message that fills its buffer with an empty frame
        else:
            message.oversized = claimed > limits.FRAME_SIZE and data[start] <= 1
            message.misframed = True
            self._break_payload(message)
            message.size += self._header_size
            self._start_search(False)

    def _start_raw(self) -> None:
        self._current().raw = self._last = True
        self._body_left, self._raw_next = self._raw_next, 0

    def _read_body(self) -> None:
        message = self._current()
        start = self._position
        size = min(self._body_left, len(self._data) - start)
        self._position += size
        self._body_left -= size
        self._count(message, size)
        message.last_time = max(message.last_time, self._time)
        message.last_frame = max(message.last_frame, self._frame)
        if self.keep_payload and not message.raw and not message.truncated:
            self._keep(message, self._data[start : start + size])
        if self._last and not self._body_left:
            self._complete(message)

    def _keep(self, message: Message, part: bytes) -> None:
        context = self._context
        if self._held + len(part) > limits.MESSAGE_SIZE:
            context.overruns.count("message size")
            message.truncated = True
        elif context.stream_bytes > limits.UNFINISHED_MESSAGE_BYTES:
            context.overruns.count("bytes in unfinished messages")
            message.truncated = True
        else:
            if self._parts is None:
                self._parts = []
            self._parts.append(part)
            self._held += len(part)
            context.stream_bytes += len(part)

    def _break_payload(self, message: Message) -> None:
        message.damaged = True
        if self._pieces is None:
            self._pieces = []
        if self._parts or not self._pieces:
            self._pieces.append(self._take_parts())

    def _take_parts(self) -> bytes:
        parts, self._parts = self._parts, None
        return b"" if parts is None else b"".join(parts)

    def _complete(self, message: Message) -> None:
        if self._pieces is None:
            message.payload = self._take_parts()
        else:
            message.payload = self._pieces[0]
            message.pieces = [*self._pieces[1:], self._take_parts()]
        message.damaged = message.damaged or message.truncated
        message.wire_size = self._offset - message.offset
        self._context.stream_bytes -= self._held
        self._pieces, self._held = None, 0
        self._message, self._ready = None, message

    def _start_search(self, at_boundary: bool) -> None:
        sizes = (HEADER, HEADER_WITH_MAC) if self.mac_in_doubt else (self._header_size,)
        self._search = FrameSearch(sizes, at_boundary)

    def _read_unframed(self, search: FrameSearch) -> None:
        data = self._data[self._position :]
        self._position = len(self._data)
        self._current()
        context = self._context
        context.stream_bytes -= search.held
        if search.feed(data, self._time, self._frame):
            self._resume(search)
            return
        if context.stream_bytes > limits.UNFINISHED_MESSAGE_BYTES:
            search.give_up()
        context.stream_bytes += search.held

    def _abandon_search(self) -> None:
        search = self._search
        if search is not None:
            self._context.stream_bytes -= search.held
            search.give_up()
            self._count_skipped(search)

    def _count_skipped(self, search: FrameSearch) -> None:
        if search.skipped:
            message = self._current()
            self._break_payload(message)
            self._count(message, search.skipped)
            message.last_time, message.last_frame = search.skipped_time, search.skipped_frame

    def _resume(self, search: FrameSearch) -> None:
        """Goes on from the frame that was found, which may be the tail of a damaged message."""
        segments = search.remainder()
        self._backlog = (self._backlog or []) + segments[::-1]
        self._search, self._header_size, self.mac_in_doubt = None, search.header_size, False
        self._count_skipped(search)
        message = self._current()
        if search.at_boundary and not search.skipped:
            return
        if not _starts_message(b"".join([data for data, _, _ in segments]), search.header_size):
            self._break_payload(message)
            message.inferred = True
        elif message.damaged:
            self._complete(message)
            self._inferred = True
        else:
            message.inferred = True


def _claimed(data: bytes, start: int) -> int:
    """The length in the frame header at `start`."""
    return int(read_u32_be(data, start + 1))


def _starts_message(data: bytes, header_size: int) -> bool:
    length = int.from_bytes(data[1:HEADER])
    payload = data[header_size : header_size + length]
    if small_integer(payload, 0) is not None or (length == _FIRST_AES_FRAME and not data[0]):
        return True
    return _OPENING_STRING.match(payload) is not None and payload[:-1][:16].isascii()
