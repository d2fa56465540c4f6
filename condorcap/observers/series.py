"""Updates and TCP segments over time, for plots."""

from __future__ import annotations

from collections.abc import Hashable
from statistics import median_low
from typing import Final

from condorcap.observers.grid import MOST_COLUMNS, Grid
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

# Rows of the grid, beside one for each of the ledger's kinds.
SEGMENTS: Final = "segments"
RESENT: Final = "resent"
EVERY_SENDER: Final = "every sender"
EVERY_AD: Final = "every ad"

# So many senders and ads are followed from their start, and as many again from their first loss.
_MOST_FOLLOWED = 10_000
_MOST_UNNAMED = 200
_JITTER = 0.9


class Series:
    """Attach it before the capture is read."""

    def __init__(self, analyzer: Analyzer, interval: int | None = None) -> None:
        self.analyzer = analyzer
        self.grid = Grid(interval or SECOND)
        self.needless = 0  # retransmissions of data that the receiver had
        self._fixed = interval is not None
        self._senders: dict[Hashable, int] = {}  # by the time from which their counts are whole
        self._ads: dict[Hashable, int] = {}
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

    def counts(self, key: Hashable, edges: range) -> list[int]:
        return self.grid.counts(self.grid.rows.get(key), edges)

    def add(self, key: Hashable, time: int, count: int) -> None:
        self.grid.add(self.grid.row(key), time, count)

    def updates(self, whose: Hashable, edges: range) -> tuple[list[int], list[int]]:
        """Received and lost, of a sender or an ad. Both are 0 until it came to be followed."""
        since = self._senders.get(whose) or self._ads.get(whose) or 0
        received, lost = (
            [
                count if start >= since else 0
                for start, count in zip(edges, self.counts(_key(whose, fate), edges), strict=False)
            ]
            for fate in (False, True)
        )
        return received, lost

    def is_whole(self, whose: Sender | AdAccount) -> bool:
        """Whether it was followed from its first update."""
        return self._senders.get(whose, self._ads.get(whose)) == 0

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
        self.add(_key(EVERY_SENDER, lost), time, count)
        if self._follows(self._senders, sender, lost):
            self.add(_key(sender, lost), time, count)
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
        self.add(_key(EVERY_AD, lost), time, count)
        if self._follows(self._ads, ad, lost):
            self.add(_key(ad, lost), time, count)

    def _follows(self, followed: dict[Hashable, int], whose: Hashable, lost: bool) -> bool:
        if whose in followed:
            return True
        if len(followed) < _MOST_FOLLOWED:
            followed[whose] = 0
        elif lost and len(followed) < 2 * _MOST_FOLLOWED:
            followed[whose] = self.analyzer.now
        return whose in followed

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


def _key(whose: Hashable, lost: bool) -> Hashable:
    """Of a row of updates. Nearly all are received, so those need no tuple."""
    return (whose, lost) if lost else whose
