"""Finds a frame boundary in a TCP stream. CEDAR has no magic number, so headers must chain."""

from __future__ import annotations

import re
from collections import deque
from typing import Final

from dissectors import limits
from dissectors.cedar.values import starts_clear

HEADER: Final = 5
HEADER_WITH_MAC: Final = 21
# Only a full buffer is sent as a non-final frame.
SMALLEST_FULL_FRAME: Final = 4096 - HEADER_WITH_MAC

_CHAIN: Final = 3
_MOST_CANDIDATES: Final = 64
# Matches a header's second byte, since a search for one literal byte is quick. Zeros do not match.
_POSSIBLE_HEADER: Final = re.compile(
    rb"\0(?!\0\0\0)(?:(?<=\x01\0)(?=[\0-\x10]..)|(?<=\0\0)(?=[\x01-\x10]..|\0[\x0f-\xff].))", re.S
)
_FOUND: Final = 0
_NEVER: Final = -1

Segment = tuple[bytes, int, int]
"""Bytes, with the time and frame of the packet that carried them."""


def frame_length(last: int, length: int) -> int:
    """The length, or 0 if no sender writes such a header."""
    smallest = 1 if last else SMALLEST_FULL_FRAME
    return length if last <= 1 and smallest <= length <= limits.FRAME_SIZE else 0


def plainly_unsigned(data: bytes, start: int) -> bool:
    """Whether clear text, and so no MAC, follows the five header bytes at `start`."""
    length = int.from_bytes(data[start + 1 : start + HEADER])
    opening = data[start + HEADER : start + HEADER + min(length, 16)]
    return length > 0 and len(opening) == min(length, 16) and (length < 8 or starts_clear(opening))


class FrameSearch:
    """Positions count from the first byte fed."""

    def __init__(self, header_sizes: tuple[int, ...], at_boundary: bool) -> None:
        """With `at_boundary` a message starts at once, and only the header's size is in doubt."""
        self._header_sizes = header_sizes
        self._buffer = bytearray()
        self._segments: deque[tuple[int, int, int]] = deque()  # end position, time, frame
        self._scanned = 0
        self._candidates: list[tuple[int, int, int]] = []  # bytes needed, position, header size
        self.at_boundary = at_boundary
        self.header_size = 0  # set when a frame is found
        self.skipped = 0
        self.skipped_time = 0
        self.skipped_frame = 0

    @property
    def held(self) -> int:
        return len(self._buffer)

    def feed(self, data: bytes, time: int, frame: int) -> bool:
        self._buffer += data
        end = self.skipped + len(self._buffer)
        self._segments.append((end, time, frame))
        if self.at_boundary and not self.skipped and plainly_unsigned(bytes(self._buffer[:21]), 0):
            return self._accept(0, HEADER)
        for header in _POSSIBLE_HEADER.finditer(self._buffer, self._scanned - self.skipped + 1):
            position = self.skipped + header.start() - 1
            self._candidates.extend([(0, position, size) for size in self._header_sizes])
        self._scanned = max(self._scanned, end - HEADER + 1)
        waiting = []
        for needed, position, size in self._candidates:
            if needed <= end:
                needed = self._follow(position, size, False)
            if needed == _FOUND:
                return self._accept(position, size)
            if needed != _NEVER:
                waiting.append((needed, position, size))
        if len(waiting) > _MOST_CANDIDATES:
            waiting = sorted(sorted(waiting)[:_MOST_CANDIDATES], key=lambda found: found[1])
        self._candidates = waiting
        self._skip_to(waiting[0][1] if waiting else self._scanned)
        return False

    def settle(self) -> bool:
        """The sender has paused, so a shorter chain that ends with its last byte will do."""
        for _, position, size in self._candidates:
            if self._follow(position, size, True) == _FOUND:
                return self._accept(position, size)
        return False

    def give_up(self) -> None:
        self._candidates = []
        self._scanned = self.skipped + len(self._buffer)
        self._skip_to(self._scanned)

    def remainder(self) -> list[Segment]:
        """Everything from the frame that was found."""
        segments, start = [], 0
        for end, time, frame in self._segments:
            segments.append((bytes(self._buffer[start : end - self.skipped]), time, frame))
            start = end - self.skipped
        return segments

    def _follow(self, position: int, header_size: int, paused: bool) -> int:
        """Walks a chain. Gives _FOUND, _NEVER, or the position that the stream must reach first."""
        buffer = self._buffer
        at = position - self.skipped
        for _ in range(_CHAIN):
            if at + HEADER > len(buffer):
                return self.skipped + at + HEADER
            last = buffer[at]
            length = frame_length(last, int.from_bytes(buffer[at + 1 : at + HEADER]))
            if not length:
                return _NEVER
            at += header_size + length
            if paused and last and at == len(buffer):
                break
        return _FOUND

    def _accept(self, position: int, header_size: int) -> bool:
        self._skip_to(position)
        self.header_size = header_size
        return True

    def _skip_to(self, position: int) -> None:
        if position <= self.skipped:
            return
        del self._buffer[: position - self.skipped]
        while self._segments and self.skipped < position:
            end, self.skipped_time, self.skipped_frame = self._segments[0]
            self.skipped = min(end, position)
            if end <= position:
                self._segments.popleft()
