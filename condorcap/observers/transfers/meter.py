"""Splits the time of a bulk connection by what its sender was waiting for.

A segment is judged by the acknowledgements that its sender had when it sent it, which its echoed
timestamp tells. So the answer is the same wherever on the path the capture was taken.
"""

from __future__ import annotations

from typing import Final

from librt.strings import read_u32_be

from condorcap.traffic.flow import TcpFlow, Watcher
from dissectors.packet import ACK, MILLISECOND, PSH, RST, SYN, Packet
from dissectors.tcp.header import distance, echoed_timestamp, timestamp

_FIRST_SLICE: Final = 20 * MILLISECOND
_MOST_SLICES: Final = 128
_MOST_ACKS: Final = 1024  # on their way to the sender, at most one a millisecond
_USUAL_MSS: Final = 1460
_LARGEST_SCALE: Final = 14
_NOISE: Final = 3 * MILLISECOND  # of timestamps and of scheduling
_JITTER: Final = 15 * MILLISECOND  # what other traffic may add to a round trip
_PROMPT: Final = 8  # a sender that waited for an ACK goes on within this part of the gap
_STALL: Final = 3
_NONE: Final = -1


class Slice:
    """A stretch of time. Its four states can add up to less, while the receiver has the word."""

    __slots__ = ("end", "flight", "path", "receiver", "sender", "sent", "start", "window")

    def __init__(self, start: int, sent: int) -> None:
        self.start = self.end = start
        self.sent = sent  # by its end
        self.flight = 0  # the most bytes unacknowledged
        self.window = 0  # full, though of its usual size
        self.receiver = 0  # full, and shrunk by unread data
        self.sender = 0  # nothing to send
        self.path = 0  # none of these

    def joined(self, later: Slice) -> Slice:
        both = Slice(self.start, later.sent)
        both.end = later.end
        both.flight = max(self.flight, later.flight)
        both.window = self.window + later.window
        both.receiver = self.receiver + later.receiver
        both.sender = self.sender + later.sender
        both.path = self.path + later.path
        return both


class _Ack:
    __slots__ = ("acked", "later", "stamp", "time", "window")

    def __init__(self, time: int, stamp: int, acked: int, window: int) -> None:
        self.time = time
        self.stamp = stamp
        self.acked = acked
        self.window = window  # not scaled
        self.later: _Ack | None = None


class Meter(Watcher):
    __slots__ = (
        "_acked", "_acks", "_back", "_clock", "_drained", "_forth", "_heard", "_lag", "_last_lag",
        "_length", "_newest", "_oldest", "_plug_ins", "_repaired", "_scale", "_scale_known",
        "_sent", "_seq", "_size", "_slice", "_stall", "_timed", "_timed_at", "_unexplained",
        "_widest", "_window", "answered", "answers", "brief", "deeply_queued", "longest_gap", "mss",
        "queued", "side", "slices", "stalled", "unscaled",
    )  # fmt: skip

    def __init__(self, flow: TcpFlow, side: int, now: int, plug_ins: bool) -> None:
        """`side` sends. With `plug_ins`, the receiver may fetch URLs before it answers."""
        self._plug_ins = plug_ins
        sender, receiver = flow.direction(side), flow.direction(1 - side)
        self.side = side
        self._sent = self._acked = self._repaired = sender.sent
        self._seq = sender.numbering.origin + sender.sent
        self._clock = self._heard = now
        self._length = _FIRST_SLICE
        self._slice = Slice(now, sender.sent)
        self.slices = [self._slice]
        self.mss = min(sender.mss or _USUAL_MSS, receiver.mss or sender.mss or _USUAL_MSS)
        self._scale_known = flow.syn_options is not None and flow.syn_ack_options is not None
        first, second = _window_scale(flow.syn_options), _window_scale(flow.syn_ack_options)
        self._scale = 0 if first is None or second is None else first if side else second
        self.unscaled = self._scale_known and (first is None or second is None)
        self._window = _NONE  # the latest that the sender has, not scaled
        self._widest = 0  # not scaled
        # The ACKs that the sender does not have yet. Compiled, a chain is quicker than a deque.
        self._oldest: _Ack | None = None
        self._newest: _Ack | None = None
        self._acks = 0
        self._back = receiver.rtt_min or _NONE  # from here to the sender and back
        self._forth = sender.rtt_min or _NONE
        self._timed, self._timed_at = _NONE, 0  # the segment whose round trip is being timed
        self._lag = self._last_lag = 0  # what a queue beyond the capture point adds
        self._unexplained = 0  # of the gap before a segment, by the window or a queue
        self._stall = False  # that gap is one
        self._size = 0  # of the latest segment
        self._drained = True  # it ended a write
        self.queued = 0  # the part of `path` in which the data stood in a queue
        self.deeply_queued = 0  # in one longer than jitter
        self.stalled = 0  # the part in gaps that a steady stream would not have
        self.brief = 0  # the part of `sender` in pauses of about a round trip at most
        self.longest_gap = 0
        self.answered = False  # the receiver spoke last
        self.answers = 0

    @property
    def rtt(self) -> int:
        return max(self._back, 0) + max(self._forth, 0)

    @property
    def flight(self) -> int:
        """The bytes unacknowledged in a good round trip."""
        return sorted([one.flight for one in self.slices])[len(self.slices) * 3 // 4]

    @property
    def heard_both(self) -> bool:
        """With one direction alone, nothing can be told."""
        return self._window >= 0

    def packet(self, side: int, packet: Packet) -> None:
        if packet.flags & (SYN | RST | ACK) != ACK:
            return
        if side != self.side:
            self._acknowledgement(packet)
        elif packet.length > 1:
            self._segment(packet)

    def _acknowledgement(self, packet: Packet) -> None:
        now = packet.time
        acked = self._sent + distance(packet.ack, self._seq)
        if 0 <= self._timed <= acked:
            self._time_round_trip(now - self._timed_at, packet.window)
        if packet.length > 0:
            self._answer(now)
        stamp = _stamp(packet.options, False)
        newest = self._newest
        if newest is not None and newest.stamp == stamp and now - newest.time < MILLISECOND:
            newest.acked, newest.window = acked, packet.window
            return
        self._newest = _Ack(now, stamp, acked, packet.window)
        self._acks += 1
        if newest is None:
            self._oldest = self._newest
        else:
            newest.later = self._newest
        if self._acks > _MOST_ACKS and self._oldest is not None:
            self._hear(self._oldest)

    def _time_round_trip(self, rtt: int, window: int) -> None:
        self._timed = _NONE
        if not 0 <= self._forth <= rtt:
            self._forth = rtt
        lag = 0 if self._has_shrunk(window) else rtt - self._forth  # a full receiver delays ACKs
        self._lag, self._last_lag = min(lag, self._last_lag), lag  # one may be a delayed ACK

    def _answer(self, now: int) -> None:
        """The receiver speaks, once it has emptied its buffer."""
        if self.answered or now <= self._clock:
            return
        self.answered = True
        self.answers += 1
        behind = sum([one.receiver for one in self.slices]) * 2 > self._clock - self.slices[0].start
        self._turn_slice(now)
        if behind or not self._plug_ins:
            self._slice.receiver += max(now - self._clock - max(self._forth, 0) - self._lag, 0)
        self._clock = self._slice.end = now

    def _segment(self, packet: Packet) -> None:
        now = max(packet.time, self._clock)
        self._turn_slice(now)
        step = distance(packet.seq + packet.length, self._seq)
        gap, self._unexplained = now - self._clock, 0
        if gap > self.longest_gap and not self.answered:
            self.longest_gap = gap
        self._stall = self._is_stall(gap, packet.length)
        self._follow_sender(now, _stamp(packet.options, True))
        # A write had gone out whole, and no acknowledgement is what let the next one go.
        idle = (now - self._heard) * _PROMPT > gap
        if not (self._drained and idle and step == packet.length):
            self._slice.path += self._unexplained
            self.stalled += self._unexplained if self._stall else 0
        elif not self.answered:
            self._slice.sender += self._unexplained
            if self._unexplained <= self.rtt + self.rtt // 4 + _JITTER:
                self.brief += self._unexplained
        self._slice.end = now
        self.answered = False
        self._size = packet.length
        short = packet.length % max(self.mss - len(packet.options), 1) != 0
        self._drained = short and step > 0 and packet.flags & PSH != 0
        if step != packet.length:  # a loss, whose repair would spoil the timing
            self._timed, self._repaired = _NONE, self._sent + max(step, 0)
        if step > 0:
            self._advance(step, now)

    def _follow_sender(self, now: int, echo: int) -> None:
        """Through the acknowledgements that it got before it sent the segment seen now."""
        lag = self._lag
        while (ack := self._oldest) is not None:
            heard = ack.time + max(self._back, 0)
            if heard > now if echo < 0 else distance(ack.stamp, echo) > 0:
                if self._back >= 0 and heard < now:  # the segment has been in a queue since before
                    lag += now - heard
                break
            if ack.stamp == echo >= 0 and not 0 <= self._back <= now - ack.time:
                self._back = now - ack.time
            self._spend(min(heard, now), ack.window, lag)
            self._hear(ack)
        self._spend(now, self._window, lag)

    def _advance(self, step: int, now: int) -> None:
        self._seq += step
        self._sent = self._slice.sent = self._sent + step
        if self._timed < 0 and self._acked >= self._repaired:
            self._timed, self._timed_at = self._sent, now
        flight = self._sent - self._acked
        if flight > self._slice.flight:
            self._slice.flight = flight
        if not self._scale_known and self._widest:  # take the least that the sender can have obeyed
            while flight > self._widest << self._scale and self._scale < _LARGEST_SCALE:
                self._scale += 1

    def _hear(self, ack: _Ack) -> None:
        self._oldest = ack.later
        self._acks -= 1
        if ack.later is None:
            self._newest = None
        if ack.acked >= self._acked:
            self._acked, self._window = ack.acked, ack.window
            self._heard = ack.time + self._back
            self._widest = max(self._widest, ack.window)

    def _has_shrunk(self, window: int) -> bool:
        return window * 2 <= self._widest

    def _is_stall(self, gap: int, size: int) -> bool:
        """Whether several such segments would have fitted, at the average rate so far."""
        if gap < _NOISE:
            return False
        first = self.slices[0]
        elapsed = (self._clock - first.start) // MILLISECOND
        return gap // MILLISECOND * self._sent > _STALL * max(size, self._size) * elapsed

    def _spend(self, until: int, next_window: int, lag: int) -> None:
        """Gives the time since the clock to the state that the sender was in."""
        time = until - self._clock
        if time <= 0:
            return
        self._clock = until
        flight = self._sent - self._acked
        if flight < 0 or self._window < 0:  # the capture missed something
            return
        rtt, window = self.rtt, self._window << self._scale
        slack = _NOISE + rtt // 8
        # Rather than send a small burst, a sender waits for more room.
        full = window - flight < max(self.mss, window // 4)
        withheld = time > rtt + slack and self._has_shrunk(next_window)
        if full and (withheld or self._has_shrunk(self._window)):
            self._slice.receiver += time
        elif lag > slack + (_JITTER if self._stall else 0) and flight > 0:  # queues drain evenly
            self._slice.path += time
            self.queued += time
            self.deeply_queued += time if lag > slack + _JITTER else 0
        elif full:
            self._slice.window += time
        else:
            self._unexplained += time

    def _turn_slice(self, now: int) -> None:
        if now - self._slice.start < self._length or self._slice.start == self._clock:
            return
        slices = self.slices
        if len(slices) == _MOST_SLICES:
            self.slices = [slices[at].joined(slices[at + 1]) for at in range(0, len(slices), 2)]
            self._length *= 2
        self._slice = Slice(self._clock, self._sent)
        self.slices.append(self._slice)


def _stamp(options: bytes, echoed: bool) -> int:
    if len(options) >= 12 and options[2] == 8 and options[0] == 1:  # as nearly everybody sends it
        return int(read_u32_be(options, 8 if echoed else 4))
    found = echoed_timestamp(options) if echoed else timestamp(options)
    return _NONE if found is None else found


def _window_scale(options: bytes | None) -> int | None:
    at = 0
    while options and at + 2 < len(options) and options[at]:
        if options[at] == 3:
            return min(options[at + 2], _LARGEST_SCALE)
        at += 1 if options[at] == 1 else max(options[at + 1], 2)
    return None
