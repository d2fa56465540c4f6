import gc
import weakref

import pytest

import condorcap
from condorcap.capture.files import Capture
from condorcap.runs.run import Run
from tests.recordings import capture


def test_the_collector_is_tuned_only_while_captures_are_read():
    before = gc.get_threshold()
    first, second = (Capture([capture("healthy-clear", "cm")]).batches() for _ in range(2))
    next(first)
    next(second)
    assert gc.get_threshold()[0] > before[0]
    list(first)
    second.close()
    assert gc.get_threshold() == before


def test_the_api_tunes_it_through_the_verdict(monkeypatch):
    before, during, verdict = gc.get_threshold(), [], Run.verdict
    monkeypatch.setattr(
        Run, "verdict", lambda run: during.append(gc.get_threshold()) or verdict(run)
    )
    condorcap.analyze(capture("healthy-clear", "cm"))
    assert during[0][0] > before[0]
    assert gc.get_threshold() == before


@pytest.mark.parametrize("many", [0, 100_000])
def test_analyses_that_are_let_go_are_freed(monkeypatch, many):
    monkeypatch.setattr("condorcap.capture.garbage._MANY", many)
    runs = []
    for _ in range(60 if many else 3):
        runs.append(weakref.ref(condorcap.analyze(capture("healthy-clear", "cm"))._run.observers))
    assert sum(run() is None for run in runs) > 0
