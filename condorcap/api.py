"""The public Python interface."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import Any

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def _paths(paths: Paths) -> tuple[str, ...]:
    several = [paths] if isinstance(paths, str | os.PathLike) else paths
    return tuple(os.fspath(path) for path in several)


def messages(
    paths: Paths, *, keys: Paths = (), show_secrets: bool = False
) -> Iterator[dict[str, Any]]:
    """Every CEDAR message, one at a time, as the rows of `condorcap messages --format json`."""
    from condorcap.pipeline import Run
    from condorcap.report.messages import message_row
    from condorcap.request import Request

    run = Run(Request(_paths(paths), keys=_paths(keys)))
    for flow, message in run.messages():
        yield message_row(flow, message, run.capture.info, show_secrets)
