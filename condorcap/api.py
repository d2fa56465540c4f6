"""The public Python interface. The rest of the package, pandas and matplotlib load on first use."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from condorcap.errors import CondorcapError
from condorcap.result import Analysis

if TYPE_CHECKING:
    from pandas import DataFrame

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def _paths(paths: Paths | None) -> tuple[str, ...]:
    several = [paths] if isinstance(paths, str | os.PathLike) else paths
    return () if several is None else tuple(os.fspath(path) for path in several)


def analyze(
    paths: Paths,
    *,
    logs: Paths | None = None,
    keys: Paths | None = None,
    collector_ads: str | os.PathLike[str] | None = None,
    interval: float | None = None,
    log_time_format: str | None = None,
    log_timezone: str | None = None,
    log_offset: float | None = None,
    show_secrets: bool = False,
    points: Mapping[str, Paths] | None = None,
) -> Analysis:
    """Reads captures of one host or of several, or a folder, as `condorcap analyze` does.

    Each keyword is the command-line option of that name; `interval` is in seconds, and
    `points` gives each host's files.
    """
    from condorcap.capture.garbage import seldom_collected
    from condorcap.runs.request import Request
    from dissectors.packet import SECOND

    if interval is not None and not 0.001 <= interval <= 10**9:
        raise CondorcapError(f"interval {interval!r} is not a number of seconds from 0.001 up")
    request = Request(
        _paths(paths),
        keys=_paths(keys),
        logs=_paths(logs),
        log_time_format=log_time_format,
        log_timezone=log_timezone,
        log_offset=log_offset,
        collector_ads=None if collector_ads is None else os.fspath(collector_ads),
        show_secrets=show_secrets,
        points=tuple((host, x) for host, files in (points or {}).items() for x in _paths(files)),
    )
    with seldom_collected():  # through the verdict too, as in the command
        return Analysis(request, None if interval is None else round(interval * SECOND))


def messages(
    paths: Paths, *, keys: Paths | None = None, show_secrets: bool = False
) -> Iterator[dict[str, Any]]:
    """Every CEDAR message, one at a time, as the rows of `condorcap messages --format json`."""
    from condorcap.report.messages import message_row
    from condorcap.runs.request import Request
    from condorcap.runs.rows import read_messages
    from condorcap.runs.start import start

    run = start(Request(_paths(paths), keys=_paths(keys)))
    for flow, message in read_messages(run):
        yield message_row(flow, message, run.capture.info, show_secrets)


def compare(first: Paths, second: Paths | None = None) -> DataFrame:
    """One-way loss and delay between two capture points: the table of `condorcap compare`.

    What the command would warn of is in the table's `attrs["warnings"]`.
    """
    from condorcap.report.compare import COMPARE_COLUMNS, compare_caveats, compare_rows
    from condorcap.report.frames import data_frame
    from condorcap.runs.compare import CompareRun
    from condorcap.runs.run import Run
    from condorcap.traffic.selection import Selection

    warnings: list[str] = []

    def read(run: Run, name: str) -> None:
        run.complete()
        warnings.extend(run.warnings)

    sides = [_paths(paths) for paths in (first, second) if paths is not None]
    comparison = CompareRun(sides).compare(Selection(), read)
    table = data_frame(COMPARE_COLUMNS, compare_rows(comparison))
    table.attrs["warnings"] = [*warnings, *compare_caveats(comparison)]
    return table
