import random
from collections import Counter

import pytest

from condorcap.observers import series as module
from condorcap.observers.grid import MOST_COLUMNS, Grid, Row
from condorcap.observers.series import EVERY_AD, EVERY_SENDER, Series
from condorcap.runs.request import Request
from condorcap.runs.run import Run
from dissectors.packet import SECOND
from tests.captures import START
from tests.pools import write_pool


@pytest.mark.parametrize("interval", [SECOND, 7 * SECOND, SECOND // 4])
@pytest.mark.parametrize("span_s", [1, 200, 5000, 10**6, 10**9])
def test_the_grid_counts_as_a_plain_counter_does_in_any_order(interval, span_s):
    chance = random.Random(span_s)
    entries = [(chance.choice("ab"), START + chance.randrange(span_s * SECOND)) for _ in range(500)]
    grid, rows = Grid(interval), {"a": Row(), "b": Row()}
    for key, time in entries:
        grid.add(rows[key], time, 2)
    assert max(len(row.cells) for row in rows.values()) <= MOST_COLUMNS
    edges = grid.edges(30)
    assert len(edges) <= 31
    expected = Counter(time - time % edges.step for key, time in entries if key == "a")
    counts = dict(zip(edges[:-1], grid.counts(rows["a"], edges), strict=True))
    assert {start: n // 2 for start, n in counts.items() if n} == expected


def test_past_the_limit_only_those_that_lose_are_followed(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_MOST_FOLLOWED", 3)
    path = write_pool(
        tmp_path / "a.pcap",
        20,
        ["slot1@{}"],
        10,
        lambda host, _, turn: host == 9 and turn in (2, 7),
    )
    run = Run(Request((str(path),)))
    series = Series(run.analyzer)
    run.complete()
    edges = series.edges(30)
    senders = list(run.analyzer.ledger.senders.values())
    for all_of_a_kind in (senders, [ad for sender in senders for ad in sender.ads.values()]):
        assert sum(any(series.updates(one, edges)[0]) for one in all_of_a_kind) == 3 + 1
    for whose in (EVERY_SENDER, EVERY_AD):
        assert [sum(counts) for counts in series.updates(whose, edges)] == [198, 2]
    late = run.analyzer.ledger.worst_ads()[0]
    assert not series.is_whole(late)
    # Its first loss would otherwise be drawn without the updates received around it.
    assert sum(series.updates(late, edges)[1]) == 1
