"""The attempts to run a job that one pass over a capture finds."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from itertools import count

from condorcap.analysis.jobs.attempt import Attempt
from condorcap.analysis.jobs.tracker import JobTracker
from condorcap.errors import CondorcapError
from condorcap.pipeline import Run

# Attempts end out of order. This many are held back to be put right.
_REORDERED_ROWS = 4096


def attempts(run: Run, job: str | None = None) -> Iterator[Attempt]:
    """Reads the capture, and gives every attempt or those of one job."""
    found = False
    for attempt in _in_order(run):
        if job is None or attempt.job == job:
            found = True
            yield attempt
    if job is not None and not found:
        raise CondorcapError(
            f"job {job} is not in the capture; `jobs` without --job lists those that are, and"
            " encrypted ones need --keys or --log"
        )


def _in_order(run: Run) -> Iterator[Attempt]:
    """Logs name the jobs that encryption hides, but only once the pass is over."""
    held: list[tuple[int, int, Attempt]] = []
    order = count()
    tracker = JobTracker(
        run.analyzer, lambda attempt: heapq.heappush(held, (attempt.start, next(order), attempt))
    )
    for _ in run.steps():
        while len(held) > _REORDERED_ROWS and not run.request.logs:
            yield heapq.heappop(held)[2]
    tracker.finish()
    for _, _, attempt in sorted(held):
        attempt.job = attempt.job or run.job_of(attempt.activation_flow)
        yield attempt
