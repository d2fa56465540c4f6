"""Gathers what the HTML report shows. However long the capture, it keeps only so many rows."""

from __future__ import annotations

import heapq
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from condorcap.analysis.flow import Flow
from condorcap.analysis.jobs.attempt import Attempt
from condorcap.analysis.jobs.tracker import JobTracker
from condorcap.analysis.series import Series
from condorcap.excerpts import Excerpts
from condorcap.findings.finding import Verdict
from condorcap.pipeline import Run
from condorcap.report import html
from condorcap.report.clocks import clock_rows
from condorcap.report.flows import _badness, flow_row
from condorcap.report.jobs import job_row
from condorcap.report.latency import latency_rows
from condorcap.report.loss import ad_rows, sender_rows
from condorcap.report.sheets import MOST_ROWS, Sheet, sheet

_Item = TypeVar("_Item")


class _Worst(Generic[_Item]):
    def __init__(self, badness: Callable[[_Item], Any]) -> None:
        self.total = 0
        self._badness = badness
        self._heap: list[tuple[Any, int, _Item]] = []

    def add(self, item: _Item) -> None:
        self.total += 1
        heapq.heappush(self._heap, (self._badness(item), -self.total, item))
        if len(self._heap) > MOST_ROWS:
            heapq.heappop(self._heap)

    def items(self) -> list[_Item]:
        return [item for _, _, item in sorted(self._heap, reverse=True)]


class Dossier:
    """Build it before the pass, on a run that has a timeline."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._series = Series(run.analyzer)
        self._excerpts = Excerpts(run)
        self._flows = _Worst(_badness)
        self._attempts: _Worst[Attempt] = _Worst(lambda attempt: attempt.outcome == "failed")
        self._jobs = JobTracker(run.analyzer, self._attempts.add)
        run.analyzer.hooks.flow_closed.append(self._flow_closed)

    def _flow_closed(self, flow: Flow) -> None:
        if flow.condor:
            self._flows.add(flow)

    def html(self, verdict: Verdict) -> str:
        run, findings = self._run, verdict.findings[: html.MOST_FINDINGS]
        cases = list(map(html.Case, findings, self._excerpts.around(findings)))
        secrets = run.request.show_secrets
        return html.page(self._series, verdict, cases, self._sheets(), run.warnings, secrets)

    def _sheets(self) -> list[Sheet]:
        run = self._run
        analyzer, info, hosts = run.analyzer, run.capture.info, run.analyzer.hosts
        self._jobs.finish()
        attempts = self._attempts.items()
        for attempt in attempts:
            attempt.job = attempt.job or run.job_of(attempt.activation_flow)
        tables = {
            "senders": sender_rows(analyzer),
            "ads": ad_rows(analyzer),
            "jobs": [job_row(attempt, info) for attempt in attempts],
            "latency": latency_rows(analyzer),
            "flows": [flow_row(flow, info, hosts, run.logs) for flow in self._flows.items()],
            "clocks": clock_rows(run.logs),
        }
        totals = {"jobs": self._attempts.total, "flows": self._flows.total}
        return [sheet(id, rows, totals.get(id, len(rows)), hosts) for id, rows in tables.items()]
