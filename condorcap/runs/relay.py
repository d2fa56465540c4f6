"""Keeps what one point's pass tells its listeners, until it is known what others tell better."""

from __future__ import annotations

from collections import Counter

from condorcap.compare.survey import Survey
from condorcap.compare.vantage import Vantage
from condorcap.observers.demand import Demand
from condorcap.observers.jobs.attempt import Attempt
from condorcap.observers.series import RESENT, SEGMENTS, Series
from condorcap.observers.transfers.transfer import Transfer
from condorcap.runs.run import Run
from condorcap.traffic.flow import Flow, TcpFlow
from condorcap.traffic.ledger.accounts import ATTRIBUTED, AdAccount, Sender
from dissectors.packet import SECOND, Packet
from dissectors.tcp.consumer import RETRANSMISSION


class Relay:
    """It starts at the point only the observers that the joint run was asked for."""

    def __init__(self, joint: Run, point: Run, series: Series | None, history: bool) -> None:
        self._joint, self._series = joint, series
        self.attempts: list[Attempt] = []
        self.transfers: list[Transfer] = []
        self._updates: list[tuple[int, Sender, AdAccount | None, int, int]] = []
        self._waits: list[tuple[Demand, int, int, int]] = []
        self._segments: Counter[tuple[int, int, int]] = Counter()  # by flow, second and kind
        self._needless: dict[int, int] = {}  # retransmissions, by each TCP flow of HTCondor's
        asked, hooks = vars(joint.observers), point.analyzer.hooks
        if "jobs" in asked or joint.request.logs:
            point.observers.jobs.listeners.append(self.attempts.append)
        if "transfers" in asked:
            point.observers.transfers.foreign = joint.observers.transfers.foreign
            point.observers.transfers.listeners.append(self.transfers.append)
        if "load" in asked:
            load = point.observers.load  # asking starts it, which its totals need
            if joint.observers.load.listeners:
                load.listeners.append(lambda *wait: self._waits.append(wait))
        if series or history:
            point.analyzer.ledger.book.listeners.append(lambda *entry: self._updates.append(entry))
        if series:
            hooks.segment.append(self._segment)
            hooks.tcp_event.append(self._event)
            hooks.flow_closed.append(self._closed)

    def pass_on(self, survey: Survey, at: Vantage) -> None:
        """What belongs to the rows and flows that were taken from this point."""
        ledger, observers = self._joint.analyzer.ledger, self._joint.observers
        senders = set(ledger.senders.values())
        for time, sender, ad, kind, count in self._updates:
            if sender in senders:
                if kind != ATTRIBUTED:
                    ledger.history.add(at.common(time), kind, count)
                for entered in ledger.book.listeners:
                    entered(at.common(time), sender, ad, kind, count)
        demands = set(observers.load.demands.values()) if self._waits else set()
        for demand, start, end, requests in self._waits:
            if demand in demands:
                for waited in observers.load.listeners:
                    waited(demand, at.common(start), at.common(end), requests)
        if series := self._series:
            kept = {flow for flow in self._needless if survey.keeper(flow) == flow}
            series.needless += sum(self._needless[flow] for flow in kept)
            for (flow, second, what), count in self._segments.items():
                if flow in kept:
                    series.add(what, at.common(second * SECOND), count)

    def _segment(self, flow: TcpFlow, packet: Packet) -> None:
        self._segments[flow.id, packet.time // SECOND, SEGMENTS] += 1

    def _event(self, flow: TcpFlow, kind: str, side: int, packet: Packet) -> None:
        if kind == RETRANSMISSION and packet.length:
            self._segments[flow.id, packet.time // SECOND, RESENT] += 1

    def _closed(self, flow: Flow) -> None:
        if flow.condor and isinstance(flow, TcpFlow):
            self._needless[flow.id] = sum(one.spurious_retransmissions for one in flow.tcp.sides)
