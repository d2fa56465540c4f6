"""Puts a packet that was recorded after its own answer back in front of it.

A tap or a mirror port can deliver one direction late. Nothing is answered before it was sent, so
the late packet takes the place and the time of its answer. All other packets keep theirs.
"""

from __future__ import annotations

from collections import deque
from typing import Final

from dissectors.network.icmp import parse_error
from dissectors.packet import ACK, DNS_PORT, FIN, MILLISECOND, RST, SECOND, SYN, TCP, UDP, Packet

_LATEST: Final = 100 * MILLISECOND  # below any retransmission time-out
LEAP: Final = 5 * SECOND  # a time that is further from its neighbours' may be a wild one
_MOST_HELD: Final = 200_000
_MOST_ANSWERS: Final = 256
_MOST_REMEMBERED: Final = 20_000
# A late direction is late all the time, so a capture that shows none is only sampled.
_WATCHED_SEGMENTS: Final = 4096
_UNWATCHED_SEGMENTS: Final = 65_536

_SEQUENCE_MASK: Final = 0xFFFFFFFF
_NEAR: Final = 1 << 25

Identity = tuple[str, int, int, int, int]


class _Way:
    """One direction of a TCP connection."""

    __slots__ = ("answers", "end", "lag")

    def __init__(self) -> None:
        self.end = -1  # the sequence number after all that it was seen to send
        self.lag = 0  # the most that one of its packets came after its answer
        self.answers: list[Packet] = []  # the peer's, to what may be still to come

    def has_sent(self, number: int) -> bool:
        return self.end >= 0 and _precedes(number, self.end)


class CausalOrder:
    def __init__(self) -> None:
        self._ways: dict[tuple[str, int, str, int], _Way] = {}
        self._replies: dict[Identity, Packet] = {}  # DNS answers and ICMP errors, by their cause
        self._held: list[Packet] = []
        self._waiting: deque[Packet] = deque()  # those of them whose cause may yet come
        self._causes: dict[int, list[Packet]] = {}  # by the frame that they go before
        self._released = 0  # the last frame given back
        self._watch = _WATCHED_SEGMENTS  # how many more; negative between samples

    def arrange(self, packets: list[Packet]) -> list[Packet]:
        """Takes the next packets, and gives those whose place is settled."""
        held, waiting = self._held, self._waiting
        for packet in packets:
            if packet.protocol == TCP:
                self._watch -= 1
                if self._watch < -_UNWATCHED_SEGMENTS:
                    self._watch = _WATCHED_SEGMENTS
                    self._ways.clear()
            answer = None if self._watch < 0 or packet.duplicate else self._answer_to(packet)
            if answer is None:
                held.append(packet)
            else:
                packet.time = min(packet.time, answer.time)
                self._causes.setdefault(answer.frame, []).append(packet)
                self._watch = _UNWATCHED_SEGMENTS
        while waiting and (len(held) > _MOST_HELD or not self._is_recent(waiting[0], held[-1])):
            waiting.popleft()
        count = held.index(waiting[0]) if waiting else len(held)
        # Only the next packet shows a time to be wild, so no batch ends on one or just after.
        for _ in range(2):
            if count > 1 and abs(held[count - 1].time - held[count - 2].time) > LEAP:
                count -= 1
        return self._release(count)

    def flush(self) -> list[Packet]:
        self._waiting.clear()
        return self._release(len(self._held))

    def _release(self, count: int) -> list[Packet]:
        settled, self._held = self._held, self._held[count:]
        del settled[count:]
        if settled:
            self._released = settled[-1].frame
        if not self._causes:
            return settled
        arranged: list[Packet] = []
        for packet in settled:
            if packet.frame in self._causes:
                arranged.extend(self._causes.pop(packet.frame))
            arranged.append(packet)
        return arranged

    def _is_recent(self, answer: Packet, packet: Packet) -> bool:
        return answer.frame > self._released and abs(packet.time - answer.time) <= _LATEST

    def _answer_to(self, packet: Packet) -> Packet | None:
        """The earlier packet that answers this one. If there is none, this one may be an answer."""
        error = self._replies.pop(_identity(packet), None) if self._replies else None
        if error is not None and not self._is_recent(error, packet):
            error = None
        if packet.protocol == TCP:
            return self._segment(packet, error)
        if error is not None:
            return error
        if packet.protocol != UDP:
            report = parse_error(packet)
            # Without an IP id, one datagram of a series cannot be told from the next.
            if report is not None and (report.quoted.ip_id or report.quoted.protocol == TCP):
                self._expect(_identity(report.quoted), packet)
        elif packet.source_port == DNS_PORT:
            self._expect(_query(packet.destination, packet.destination_port, packet), packet)
        return None

    def _expect(self, cause: Identity, reply: Packet) -> None:
        if not self._waiting or len(self._replies) >= _MOST_REMEMBERED:
            self._replies.clear()
        self._replies[cause] = reply
        self._waiting.append(reply)

    def _segment(self, packet: Packet, answer: Packet | None) -> Packet | None:
        way = self._way(
            packet.source, packet.source_port, packet.destination, packet.destination_port
        )
        is_new = not way.has_sent(packet.seq)
        if answer is None and way.answers:
            answer = self._acknowledgement(way, packet, is_new)
        if is_new:
            size = packet.length + (1 if packet.flags & (SYN | FIN) else 0)
            way.end = (packet.seq + size) & _SEQUENCE_MASK
        if answer is not None:
            way.lag = max(way.lag, packet.time - answer.time)
            return answer
        peer = self._way(
            packet.destination, packet.destination_port, packet.source, packet.source_port
        )
        if peer.lag or (packet.flags & ACK and not peer.has_sent(packet.ack - 1)):
            self._forget_old(peer, packet)
            if not peer.answers or peer.answers[-1].ack != packet.ack or packet.flags & RST:
                peer.answers.append(packet)
                self._waiting.append(packet)
        return None

    def _acknowledgement(self, way: _Way, packet: Packet, is_new: bool) -> Packet | None:
        """The first that covers the packet."""
        self._forget_old(way, packet)
        if not is_new and packet.length <= 1 and not way.lag:
            return None
        for answer in way.answers:
            # A repeat may truly follow its ACK, and a reset does not say what it answers.
            is_usual_lag = packet.time - answer.time < 2 * way.lag
            if answer.flags & RST and is_usual_lag and not packet.flags & SYN:
                return answer
            if answer.flags & ACK and _precedes(packet.seq, answer.ack):
                return answer if is_new or is_usual_lag else None
        return None

    def _forget_old(self, way: _Way, packet: Packet) -> None:
        answers = way.answers
        while answers and (len(answers) > _MOST_ANSWERS or not self._is_recent(answers[0], packet)):
            answers.pop(0)

    def _way(self, source: str, source_port: int, destination: str, destination_port: int) -> _Way:
        key = (source, source_port, destination, destination_port)
        way = self._ways.get(key)
        if way is None:
            if len(self._ways) >= _MOST_REMEMBERED:
                self._ways.clear()
            way = self._ways[key] = _Way()
        return way


def _precedes(number: int, later: int) -> bool:
    return 0 < (later - number) & _SEQUENCE_MASK < _NEAR


def _identity(packet: Packet) -> Identity:
    if packet.protocol == UDP and packet.destination_port == DNS_PORT:
        return _query(packet.source, packet.source_port, packet)
    return packet.source, packet.source_port, packet.ip_id, packet.ip_length, packet.seq


def _query(client: str, port: int, message: Packet) -> Identity:
    return client, port, int.from_bytes(message.payload[:2], "big"), 0, 0
