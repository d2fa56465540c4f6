"""Which daemons report to a collector, how regularly, and what time their ads give."""

from __future__ import annotations

import re
from typing import Final

from condorcap.traffic.analyzer import CLOCK_JUMP, Analyzer
from condorcap.traffic.flow import Flow, TcpFlow
from dissectors import limits
from dissectors.cedar.commands import COLLECTOR_PORT
from dissectors.cedar.datagrams import DatagramMessage
from dissectors.cedar.message import Message
from dissectors.packet import MILLISECOND, SECOND, Packet

_LEAST_ON_TIME: Final = 3  # equal pauses that show a timer
_SMALLEST_AD: Final = 2000  # bytes; an encrypted invalidation has about 1,400
_SAME_ROUND: Final = SECOND  # a daemon sends its ads in a burst
_JITTER: Final = 500 * MILLISECOND  # of a timer
_CLOCK_SAMPLES: Final = 3
_SAMPLE_EVERY: Final = 60 * SECOND  # after that many rounds
_OWN_TIME: Final = re.compile(rb"MyCurrentTime = (\d{1,11})\b")


class Reporter:
    """One process's updates to one collector."""

    __slots__ = (
        "_flow", "_idle", "_left", "_longest", "_pause", "_sampled", "_sent", "address", "beat",
        "collector", "daemon", "first", "first_frame", "frame", "host", "id", "interval", "last",
        "leads", "on_time", "round", "rounds", "sampled_frame",
    )  # fmt: skip

    def __init__(self, flow: Flow, daemon: str | None, time: int, frame: int) -> None:
        self.id = flow.id
        self.host = flow.client[0]
        self.collector = flow.server
        self.daemon = daemon
        self.address = flow.session.client_address  # its own, as it gives it
        self.first = self.last = self.round = time  # the last is when the latest round began
        self.first_frame = self.frame = frame
        self.rounds = 1
        self.interval = 0  # the longest pause between rounds, since events only shorten it
        self.beat = 0  # the pause that recurs, as a timer's does
        self.on_time = 0  # how often it did
        self._pause = 0
        self._longest = 0  # since the latest `age`
        self.leads: list[int] = []  # of its latest ads' time over the capture's
        self.sampled_frame = 0
        self._sampled = 0
        self._flow = flow if isinstance(flow, TcpFlow) else None  # while it is open
        self._sent = 0  # bytes of that stream, as of the latest update
        self._left = self._idle = False

    def heard(self, time: int, frame: int) -> None:
        if time - self.last >= _SAME_ROUND:
            self._note_pause(time - self.round)
            self.round = time
            self.rounds += 1
        self.last, self.frame, self._left = time, frame, False
        if self._flow is not None:
            self._sent = self._flow.direction(self._flow.client_side).sent

    def _note_pause(self, pause: int) -> None:
        if keeps_time(pause, self.beat):
            self.on_time += 1
        elif self.on_time < _LEAST_ON_TIME and (
            pause > self.beat or keeps_time(pause, self._pause)
        ):
            self.beat, self.on_time = pause, 1
        self.interval, self._pause = max(self.interval, pause), pause
        self._longest = max(self._longest, pause)

    def age(self) -> None:
        """One outage must not pass for its interval ever after."""
        if self._longest:
            self.interval, self._longest = max(self._longest, self.beat), 0

    def has_timer(self) -> bool:
        """No pause outlasts a timer, save for a lost update or a stall."""
        kept = keeps_time(self.interval, self.beat) or self.is_punctual()
        return kept and self.on_time >= _LEAST_ON_TIME

    def is_punctual(self) -> bool:
        """Nine pauses in ten are equal, but for one. Those between like jobs vary more."""
        return self.on_time >= max(2 * _LEAST_ON_TIME, (self.rounds - 2) * 9 // 10)

    def sample_clock(self, message: Message) -> None:
        wait = _SAME_ROUND if self.rounds <= _CLOCK_SAMPLES else _SAMPLE_EVERY
        if message.time - self._sampled < wait:
            return
        self._sampled = message.time
        found = _OWN_TIME.search(message.payload)
        # Only a collector adds LastHeardFrom, to the ads of others.
        if found is not None and b"LastHeardFrom = " not in message.payload:
            self.leads = [*self.leads[1 - _CLOCK_SAMPLES :], int(found[1]) * SECOND - message.time]
            self.sampled_frame = message.frame

    def withdraw(self) -> None:
        self._left = True

    def let_go(self) -> None:
        self._left, self._idle, self._flow = self.has_left(), self.is_idle(), None

    def has_left(self) -> bool:
        """Its ads were withdrawn, or either end closed the connection."""
        if self._left or self._flow is None:
            return self._left
        tcp = self._flow.tcp
        return tcp.closed or any(side.has_fin for side in tcp.sides)

    def is_idle(self) -> bool:
        """Its connection has carried nothing more, not even what could not be read."""
        flow = self._flow
        return self._idle if flow is None else flow.direction(flow.client_side).sent == self._sent


def keeps_time(pause: int, interval: int) -> bool:
    return abs(pause - interval) <= _JITTER


class Reporters:
    def __init__(self, analyzer: Analyzer) -> None:
        self._analyzer = analyzer
        self.by_flow: dict[int, Reporter] = {}
        self._latest: dict[str, Reporter] = {}  # by host
        self._by_packets = False
        self._now = 0
        analyzer.hooks.tick.append(self._tick)
        analyzer.hooks.update.append(self._update)
        analyzer.hooks.on_names(["invalidation"], self._message)
        analyzer.hooks.on_commands([None], self._message)
        analyzer.hooks.flow_closed.append(self._flow_closed)

    def forget(self, before: int) -> None:
        self.by_flow = {id: one for id, one in self.by_flow.items() if one.last >= before}
        self._latest = {host: one for host, one in self._latest.items() if one.last >= before}

    def _update(self, flow: Flow, message: Message) -> None:
        reporter = self._heard(flow, message.time, message.last_frame)
        if reporter is None:
            return
        if not message.encrypted:
            reporter.sample_clock(message)
        elif message.size < _SMALLEST_AD and isinstance(message, DatagramMessage):
            reporter.withdraw()  # it may be an invalidation

    def _heard(self, flow: Flow, time: int, frame: int) -> Reporter | None:
        reporter = self.by_flow.get(flow.id)
        if reporter is None:
            if len(self.by_flow) >= limits.TRACKED_HOSTS:
                self._analyzer.info.overruns.count("reporting daemons")
                return None
            reporter = Reporter(flow, self._analyzer.hosts.client_daemon(flow), time, frame)
            self.by_flow[flow.id] = self._latest[reporter.host] = reporter
        reporter.heard(time, frame)
        return reporter

    def _message(self, flow: Flow, message: Message) -> None:
        withdraws = message.name == "invalidation"
        if not withdraws and not (message.encrypted and message.command is None):
            return
        known = self._latest.get(flow.client[0])
        if known is None or known.collector != flow.server or not message.from_client:
            return
        if withdraws or isinstance(message, DatagramMessage):
            self.by_flow.get(flow.id, known).withdraw()
        elif _is_never_answered(flow):
            self._heard(flow, message.time, message.last_frame)  # a small ad, such as a master's

    def _tick(self, now: int) -> None:
        if self._now and abs(now - self._now) > CLOCK_JUMP:  # no silence can be timed across it
            for one in self.by_flow.values():
                one.withdraw()
        self._now = now
        # A snap length hides the messages, so packets have to do.
        if not self._by_packets and self._analyzer.info.clipped:
            self._by_packets = True
            self._analyzer.hooks.packet.append(self._packet)

    def _packet(self, flow: Flow, packet: Packet) -> None:
        clipped = len(packet.payload) < packet.length
        if clipped and packet.destination_port == COLLECTOR_PORT and _is_never_answered(flow):
            self._heard(flow, packet.time, packet.frame)

    def _flow_closed(self, flow: Flow) -> None:
        reporter = self.by_flow.get(flow.id) if self.by_flow else None
        if reporter is not None:
            reporter.let_go()
            if reporter.has_left() and reporter.rounds < 2:  # tools would fill the table
                del self.by_flow[flow.id]


def _is_never_answered(flow: Flow) -> bool:
    """As only a connection for updates is, if the capture began after its handshake."""
    if not isinstance(flow, TcpFlow) or flow.tcp.saw_opening:
        return False
    server = flow.direction(1 - flow.client_side)
    return server.packets > 0 and server.bytes == 0
