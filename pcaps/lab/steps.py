"""The list of scenarios, and steps that several share."""

import time
from collections.abc import Callable

from pool import Pool

SCENARIOS: dict[str, Callable[[Pool], None]] = {}


def scenario(function: Callable[[Pool], None]) -> Callable[[Pool], None]:
    SCENARIOS[function.__name__.replace("_", "-")] = function
    return function


def run_jobs(pool: Pool, count: int = 3, input_bytes: int = 20_000) -> None:
    pool.start()
    time.sleep(12)
    pool.submit(count, seconds=4, input_bytes=input_bytes)
    pool.wait_for("submit", "work/job.log", "Job terminated.", min(count, 2), seconds=150)
    pool.truth["condor_status"] = pool.run("submit", "condor_status -af Name State").splitlines()
    time.sleep(3)


def collector_view(pool: Pool) -> None:
    """Record the collector's own counters per slot, as condor_status prints them."""
    fields = ("UpdateSequenceNumber", "UpdatesTotal", "UpdatesSequenced", "UpdatesLost")
    rows = [
        line.split()
        for line in pool.run("cm", f"condor_status -af Name {' '.join(fields)}").splitlines()
    ]
    (pool.out / "condor_status.txt").write_text(pool.run("cm", "condor_status -any -long"))
    pool.truth["collector_view"] = {
        row[0]: dict(zip(fields, map(int, row[1:]), strict=True)) for row in rows
    }
