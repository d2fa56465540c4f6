"""CEDAR on TCP: a message is scrubbed whole, and dealt back to every segment that carried it."""

from __future__ import annotations

import re
from collections import deque
from typing import Final

from condorcap.scrub.messages import scrub_payload
from condorcap.scrub.spool import Place, Spool
from condorcap.scrub.values import Values, filler
from condorcap.traffic.flow import TcpFlow
from dissectors.cedar.message import Message
from dissectors.cedar.resync import HEADER, HEADER_WITH_MAC
from dissectors.limits import FRAME_SIZE, KIB, MIB
from dissectors.packet import Packet
from dissectors.tcp.direction import Direction

_REMEMBERED: Final = 16 * MIB  # of scrubbed messages, for segments that are sent again
_REMEMBERED_ONCE_RECEIVED: Final = 128 * KIB  # a needless copy that comes later stays blank
_HELD: Final = 128 * MIB  # of segments that wait for the end of their message
_HELD_BY_A_FILE: Final = 256 * KIB
_SEARCHED: Final = 4 * FRAME_SIZE  # a search for frames may yet find one this far back
_BOOKKEEPING: Final = 300


class _Segment:
    __slots__ = ("payload", "places", "seq")

    def __init__(self, packet: Packet, places: list[Place]) -> None:
        self.seq = packet.seq
        self.payload = packet.payload
        self.places = places


class _Stream:
    __slots__ = ("direction", "done", "held", "review_at", "scrubbed", "waiting")

    def __init__(self, direction: Direction) -> None:
        self.direction = direction
        self.waiting: list[_Segment] = []
        self.held = 0
        self.review_at = _HELD_BY_A_FILE
        self.done = 0  # the offset up to which messages have ended
        self.scrubbed: deque[tuple[int, bytes]] = deque()

    def is_oldest_received(self) -> bool:
        offset, data = self.scrubbed[0]
        return offset + len(data) <= self.direction.acked


class Streams:
    def __init__(self, spool: Spool, values: Values) -> None:
        self._spool = spool
        self._values = values
        self._streams: dict[tuple[int, int], _Stream] = {}
        self._history: deque[_Stream] = deque()  # whose each remembered message is, oldest first
        self._remembered = 0
        self._held = 0

    def packet(self, flow: TcpFlow, packet: Packet, places: list[Place]) -> None:
        if flow.cedar is not None and flow.cedar.foreign:
            self.forget(flow.id)
            return
        side = flow.side_of(packet)
        stream = self._streams.get((flow.id, side)) or self._streams.setdefault(
            (flow.id, side), _Stream(flow.direction(side))
        )
        if stream.done:
            start = stream.direction.numbering.offset(packet.seq, stream.done)
            for offset, data in reversed(stream.scrubbed):
                if offset + len(data) <= start:
                    break
                self._spool.fill(places, offset - start, data)
            if start + len(packet.payload) <= stream.done:
                return
        stream.waiting.append(_Segment(packet, places))
        self._count(stream, len(packet.payload) + _BOOKKEEPING)
        if stream.held > stream.review_at:
            self._review(flow, side, stream)

    def message(self, flow: TcpFlow, message: Message) -> None:
        stream = self._streams.get((flow.id, message.side))
        if stream is None:
            return
        start, end = message.offset, message.offset + message.wire_size
        segments = self._release(stream, end)
        if message.raw:
            return
        new, is_opaque = scrub_payload(message, self._values) if message.payload else (b"", False)
        whole = _framed(message, new)
        if whole is not None:
            self._deal(stream, segments, start, whole)
            return
        texts = [(message.payload, new)]
        if not is_opaque:
            texts += [(piece, self._values.piece(piece)) for piece in message.pieces or []]
        self._salvage(stream, segments, message, end, texts)

    def forget(self, flow: int) -> None:
        for side in (0, 1):
            if stream := self._streams.pop((flow, side), None):
                self._count(stream, -stream.held)
                stream.waiting = []

    def _count(self, stream: _Stream, size: int) -> None:
        stream.held += size
        self._held += size

    def _release(self, stream: _Stream, end: int) -> list[tuple[int, _Segment]]:
        """The segments that start before `end`, with their offsets. Those that go on wait on."""
        found, waiting = [], []
        for segment in stream.waiting:
            start = stream.direction.numbering.offset(segment.seq, stream.done)
            if start < end:
                found.append((start, segment))
            if start + len(segment.payload) > end:
                waiting.append(segment)
            else:
                self._count(stream, -len(segment.payload) - _BOOKKEEPING)
        stream.waiting, stream.done = waiting, max(stream.done, end)
        stream.review_at = stream.held + _HELD_BY_A_FILE
        return found

    def _review(self, flow: TcpFlow, side: int, stream: _Stream) -> None:
        """What will stay blank need not be held. Nor is anything else, if memory is short."""
        message = None if flow.cedar is None else flow.cedar.unfinished(side)
        if message is not None:
            end = 0
            if message.raw or self._held > _HELD:
                end = stream.direction.delivered
            elif message.damaged or not message.frames:
                end = stream.direction.delivered - _SEARCHED
            if end > stream.done:
                self._salvage(stream, self._release(stream, end), message, end, [])
        stream.review_at = 2 * stream.held + _HELD_BY_A_FILE

    def _salvage(
        self, stream: _Stream, segments: list[tuple[int, _Segment]], message: Message, end: int,
        texts: list[tuple[bytes, bytes]],
    ) -> None:  # fmt: skip
        """With bytes missing, frame headers and the readable `texts` must be sought."""
        sizes = {size.to_bytes(4) for size in message.frame_sizes}
        if not sizes:
            return
        headers = re.compile(rb"[\0\1](?:%s)" % b"|".join(map(re.escape, sizes)))
        signed = message.wire_size - message.size >= HEADER_WITH_MAC * message.frames
        header_size = HEADER_WITH_MAC if signed else HEADER
        following = message.offset  # where the next header is due
        for start, run in _runs(segments, message.offset, end):
            new, bodies, at = bytearray(filler(len(run))), [], 0
            while found := headers.search(run, max(following - start, 0)):
                new[found.start() : found.end()] = found[0]
                bodies.append((at, found.start()))
                at = found.start() + header_size
                following = start + at + int.from_bytes(found[0][1:])
            bodies.append((at, len(run)))
            body = b"".join([run[first:last] for first, last in bodies])
            new_body = bytearray(filler(len(body)))
            for old, scrubbed in texts:
                if old and (at := body.find(old)) >= 0:
                    new_body[at : at + len(old)] = scrubbed
            at = 0
            for first, last in bodies:
                size = max(last - first, 0)
                new[first : first + size] = new_body[at : at + size]
                at += size
            self._deal(stream, segments, start, bytes(new))

    def _deal(
        self, stream: _Stream, segments: list[tuple[int, _Segment]], offset: int, data: bytes
    ) -> None:
        for start, segment in segments:
            self._spool.fill(segment.places, offset - start, data)
        stream.scrubbed.append((offset, data))
        self._history.append(stream)
        self._remembered += len(data) + _BOOKKEEPING
        while self._remembered > _REMEMBERED or (
            self._remembered > _REMEMBERED_ONCE_RECEIVED and self._history[0].is_oldest_received()
        ):
            self._remembered -= len(self._history.popleft().scrubbed.popleft()[1]) + _BOOKKEEPING


def _framed(message: Message, payload: bytes) -> bytes | None:
    """The message as it stood in the stream, unless some of it is missing."""
    sizes = message.frame_sizes
    if message.damaged or not sizes or sum(sizes) != message.size:
        return None
    header_size, rest = divmod(message.wire_size - message.size, len(sizes))
    if header_size not in (HEADER, HEADER_WITH_MAC) or rest:  # 6.8 may end with an empty frame
        header_size, sizes = HEADER, [*sizes, 0]
    parts, at = [], 0
    for number, size in enumerate(sizes, 1):
        header = (b"\1" if number == len(sizes) else b"\0") + size.to_bytes(4, "big")
        body = payload[at : at + size]
        parts += [header, filler(header_size - HEADER), body, filler(size - len(body))]
        at += size
    return b"".join(parts)


def _runs(segments: list[tuple[int, _Segment]], start: int, end: int) -> list[tuple[int, bytes]]:
    """The unbroken stretches of the stream between these offsets."""
    runs: list[tuple[int, bytearray]] = []
    reached = start
    for offset, segment in sorted(segments, key=lambda one: one[0]):
        first = max(offset, reached)
        data = segment.payload[first - offset : end - offset]
        if data:
            if not runs or first > reached:
                runs.append((first, bytearray()))
            runs[-1][1].extend(data)
            reached = first + len(data)
    return [(offset, bytes(run)) for offset, run in runs]
