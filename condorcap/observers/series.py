"""Updates and TCP segments over time, for plots."""

from __future__ import annotations

from collections.abc import Hashable
from statistics import median_low
from typing import Final

from condorcap.observers.grid import MOST_COLUMNS, Grid, Row
from condorcap.traffic.analyzer import Analyzer
from condorcap.traffic.flow import Flow, TcpFlow
from condorcap.traffic.ledger.accounts import (
    ATTRIBUTED,
    INCOMPLETE,
    RECEIVED,
    VANISHED,
    AdAccount,
    Sender,
)
from dissectors.packet import SECOND, Packet
from dissectors.tcp.consumer import RETRANSMISSION

# What is counted, beside the ledger's kinds.
SEGMENTS: Final = ATTRIBUTED + 1
RESENT: Final = ATTRIBUTED + 2
EVERY_SENDER: Final = "every sender"
EVERY_AD: Final = "every ad"

# So many senders and ads are followed from their start, and as many again from their first loss.
_MOST_FOLLOWED = 10_000
_MOST_UNNAMED = 200
_JITTER = 0.9


class _Updates:
    """Of a sender or an ad, or of all."""

    __slots__ = ("lost", "received", "since")

    def __init__(self, since: int) -> None:
        self.since = since  # the time from which the counts are whole
        self.received = Row()
        self.lost: Row | None = None

    def row(self, is_lost: bool) -> Row:
        if not is_lost:
            return self.received
        if self.lost is None:
            self.lost = Row()
        return self.lost


class Series:
    """Attach it before the capture is read."""

    def __init__(self, analyzer: Analyzer, interval: int | None = None) -> None:
        self.analyzer = analyzer
        self.grid = Grid(interval or SECOND)
        self.needless = 0  # retransmissions of data that the receiver had
        self._fixed = interval is not None
        self._totals = [Row() for _ in range(RESENT + 1)]
        self._every_sender, self._every_ad = _Updates(0), _Updates(0)
        self._senders: dict[Hashable, _Updates] = {}
        self._ads: dict[Hashable, _Updates] = {}
        self._unnamed: dict[Sender, list[int]] = {}  # times of lost updates whose ad is not known
        # Segments and resent ones, of flows that may be HTCondor's.
        self._undecided: dict[int, tuple[int, int]] = {}
        analyzer.ledger.book.listeners.append(self._entry)
        analyzer.hooks.segment.append(self._sent)
        analyzer.hooks.on_events([RETRANSMISSION], self._resent)
        analyzer.hooks.flow_closed.append(self._flow_closed)

    def edges(self, most_columns: int, per_ad: bool = False) -> range:
        """Of the interval that was asked for, or else of a round one.

        `per_ad` makes it long enough to hold an update of a typical ad.
        """
        if self._fixed:
            return self.grid.edges(MOST_COLUMNS)
        periods = [ad.interval for ad in self._ads if isinstance(ad, AdAccount) and ad.interval]
        span = self.grid.columns * self.grid.interval
        period = min(int(median_low(periods) * _JITTER), span // 4) if per_ad and periods else 0
        return self.grid.edges(most_columns, period)

    def counts(self, kind: int, edges: range) -> list[int]:
        return self.grid.counts(self._totals[kind], edges)

    def add(self, kind: int, time: int, count: int) -> None:
        self.grid.add(self._totals[kind], time, count)

    def updates(self, whose: Hashable, edges: range) -> tuple[list[int], list[int]]:
        """Received and lost, of a sender or an ad. Both are 0 until it came to be followed."""
        updates = self._followed(whose) or _Updates(0)
        received, lost = (
            [
                count if start >= updates.since else 0
                for start, count in zip(edges, self.grid.counts(row, edges), strict=False)
            ]
            for row in (updates.received, updates.lost or Row())
        )
        return received, lost

    def is_whole(self, whose: Sender | AdAccount) -> bool:
        """Whether it was followed from its first update."""
        updates = self._followed(whose)
        return updates is not None and updates.since == 0

    def _followed(self, whose: Hashable) -> _Updates | None:
        if whose in (EVERY_SENDER, EVERY_AD):
            return self._every_sender if whose == EVERY_SENDER else self._every_ad
        return self._senders.get(whose) or self._ads.get(whose)

    def _entry(
        self, time: int, sender: Sender, ad: AdAccount | None, kind: int, count: int
    ) -> None:
        if kind == ATTRIBUTED:
            self._attribute(time, sender, ad, count)
            return
        self.add(kind, time, count)
        if kind not in (RECEIVED, INCOMPLETE, VANISHED):
            return
        lost = kind != RECEIVED
        self.grid.add(self._every_sender.row(lost), time, count)
        self._count(self._senders, sender, lost, time, count)
        if ad is not None:
            self._count_ad(ad, lost, time, count)
        elif kind == INCOMPLETE and sender in self._senders:
            times = self._unnamed.setdefault(sender, [])
            times.append(time)
            del times[:-_MOST_UNNAMED]

    def _attribute(self, middle: int, sender: Sender, ad: AdAccount | None, count: int) -> None:
        """Puts each at the time of a nameless lost update near the middle of the ad's silence."""
        unnamed = self._unnamed.get(sender, [])
        times = sorted(unnamed, key=lambda time: abs(time - middle))[:count]
        for time in times:
            unnamed.remove(time)
        for time in times + [middle] * (count - len(times)):
            self._count_ad(ad, True, time, 1)

    def _count_ad(self, ad: AdAccount | None, lost: bool, time: int, count: int) -> None:
        self.grid.add(self._every_ad.row(lost), time, count)
        self._count(self._ads, ad, lost, time, count)

    def _count(
        self, followed: dict[Hashable, _Updates], whose: Hashable, lost: bool, time: int, count: int
    ) -> None:
        updates = followed.get(whose)
        if updates is None:
            if len(followed) >= (2 if lost else 1) * _MOST_FOLLOWED:
                return
            since = 0 if len(followed) < _MOST_FOLLOWED else self.analyzer.now
            updates = followed[whose] = _Updates(since)
        self.grid.add(updates.row(lost), time, count)

    def _sent(self, flow: TcpFlow, packet: Packet) -> None:
        self._segment(flow, False, packet.time)

    def _resent(self, flow: TcpFlow, kind: str, side: int, packet: Packet) -> None:
        if packet.length:
            self._segment(flow, True, packet.time)

    def _segment(self, flow: Flow, is_resent: bool, time: int) -> None:
        if flow.condor:
            self.add(RESENT if is_resent else SEGMENTS, time, 1)
        else:
            segments, resent = self._undecided.get(flow.id, (0, 0))
            self._undecided[flow.id] = (segments + (not is_resent), resent + is_resent)

    def _flow_closed(self, flow: Flow) -> None:
        early = self._undecided.pop(flow.id, None)
        if flow.condor and isinstance(flow, TcpFlow):
            first, second = flow.tcp.sides
            self.needless += first.spurious_retransmissions + second.spurious_retransmissions
            if early is not None:
                self.add(SEGMENTS, max(flow.start, self.analyzer.since), early[0])
                self.add(RESENT, max(flow.start, self.analyzer.since), early[1])
