"""The part of a run that gathers evidence and ends in a verdict."""

from __future__ import annotations

from condorcap.findings.finding import Verdict
from condorcap.findings.judge import Judge
from condorcap.logs.collector_ads import read_collector_ads
from condorcap.runs.run import Run


class Judging:
    """Build it before the run reads the capture, and ask for the verdict afterwards."""

    def __init__(self, run: Run) -> None:
        self._run = run
        path = run.request.collector_ads
        self._collector_ads = None if path is None else read_collector_ads(path)
        self._judge = Judge(run.analyzer)

    def verdict(self) -> Verdict:
        return self._judge.verdict(self._run.logs, self._collector_ads)
