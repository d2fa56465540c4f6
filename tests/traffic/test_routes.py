"""Connections reach their rows through a shared route, which must never lead to a wrong one."""

from collections import Counter

from condorcap.capture.files import Capture
from condorcap.traffic.analyzer import Analyzer
from condorcap.traffic.latency import CONNECT
from dissectors.packet import SECOND
from tests.captures import START, timed, write_pcap
from tests.findings.judging import watching
from tests.machines import Machine

HOUR = 3600 * SECOND


def feed(analyzer, path, machines, start=START):
    frames = [frame for machine in machines for frame in machine.connection()]
    for batch in Capture([write_pcap(path, timed(frames, 1000, start))]).batches():
        analyzer.feed(batch)


def counts(observers):
    """Connections by their client, as each table has them."""
    paths = observers.so_far()[1].paths
    return [
        {one.client: one.requests for one in observers.load.demands.values()},
        {
            host: path.answers_sooner
            for (host, _), path in paths.items()
            if host.startswith("10.1.")
        },
    ]


def begun(tmp_path):
    return watching(Analyzer(Capture([write_pcap(tmp_path / "none", [])]).info))


def test_each_of_many_hosts_is_counted_in_its_own_rows(tmp_path):
    machines = [Machine(number, 1) for number in range(1, 1500)]  # enough to share buckets
    callers = machines + machines[::2] + machines[::3]
    analyzer, observers = begun(tmp_path)
    feed(analyzer, tmp_path / "a", callers)
    observers.finish()
    expected = Counter(machine.address for machine in callers)
    requests, votes = counts(observers)
    assert requests == expected
    assert {host: abs(count) for host, count in votes.items()} == expected


def test_a_host_that_was_forgotten_gets_new_rows(tmp_path):
    returning, other = Machine(1, 1), Machine(2, 1)
    analyzer, observers = begun(tmp_path)
    feed(analyzer, tmp_path / "a", [returning] * 3)
    feed(analyzer, tmp_path / "b", [other], START + HOUR)
    analyzer.advance(START + 2 * HOUR)
    observers.forget(START + HOUR // 2)
    assert all(returning.address not in table for table in counts(observers))
    feed(analyzer, tmp_path / "c", [returning] * 2, START + 3 * HOUR)
    observers.finish()
    assert [abs(table[returning.address]) for table in counts(observers)] == [2, 2]
    connects = [one for (*_, phase), one in analyzer.latency.groups.items() if phase == CONNECT]
    assert sum(one.total.count for one in connects) == 6
