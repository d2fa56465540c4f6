"""A fault in the capture must not pass for a fault in the pool."""

import json

import pytest

from dissectors.packet import TCP, UDP
from tests.captures import read_packets, read_pcap, write_pcap
from tests.commands import invoke
from tests.findings.judging import (
    clipped,
    faults,
    judged,
    one_sided,
    only,
    recorded,
    thinned,
    told,
)
from tests.recordings import PCAPS, address, capture, logs

HEALTHY = [
    (entry["scenario"], host)
    for entry in json.loads((PCAPS / "expected.json").read_text())
    if not entry["findings"]
    for host in entry["captures"]
]
CUTS = 6


def spoilt(scenario, host):
    packets = recorded(scenario, host)
    for step in range(1, CUTS):
        cut = len(packets) * step // CUTS + step
        yield f"up to {cut}", packets[:cut]
        yield f"from {cut}", packets[cut:]
    for share in (0.03, 0.3):
        yield f"without {share:.0%}", thinned(packets, share, len(packets))
    middle = range(len(packets) // 2, len(packets) // 2 + 40)
    yield "with a lapse", [p for n, p in enumerate(packets) if n not in middle or p.protocol != TCP]
    for length in (30, 300):
        yield f"clipped to {length}", clipped(packets, length)
    for outgoing in (False, True):
        yield f"outgoing: {outgoing}", one_sided(packets, packets[0].source, outgoing)


@pytest.mark.parametrize(("scenario", "host"), HEALTHY)
def test_a_healthy_pool_stays_healthy(scenario, host):
    alarms = {how: faults(judged(packets)) for how, packets in spoilt(scenario, host)}
    assert {how: ids for how, ids in alarms.items() if ids} == {}


@pytest.mark.parametrize(("scenario", "host"), HEALTHY)
def test_packets_recorded_twice(scenario, host, tmp_path):
    records, link_type = read_pcap(capture(scenario, host))
    doubled = [(time + delay, *rest) for time, *rest in records for delay in (0, 1)]
    assert not faults(judged(read_packets(write_pcap(tmp_path / "twice", doubled, link_type))))


@pytest.mark.parametrize("scenario", ["healthy-clear", "secure-keys", "ccb-nat"])
def test_a_few_packets_cannot_prove_a_clock_wrong(scenario, tmp_path):
    records, link_type = read_pcap(capture(scenario, "submit"))
    end = write_pcap(tmp_path / "end", records[-30:], link_type)
    result = invoke("analyze", end, "--log", logs(scenario, "submit"), "--fail-on", "warning")
    assert result.exit_code == 0


def test_missed_packets_and_a_missing_direction_are_reported():
    packets, own = recorded("healthy-clear", "submit"), address("healthy-clear", "submit")
    for spoiled, word in (
        (thinned(packets, 0.1, 1), "missed packets"),
        (one_sided(packets, own, True), "one-sided"),
    ):
        finding = only(judged(spoiled), "capture.incomplete")
        assert word in finding.subject
        assert "tcpdump" in finding.advice


def test_a_capture_that_drops_packets_blames_no_sender():
    packets = recorded("single-host", "cm")
    kept = [packet for number, packet in enumerate(packets) if number % 13]
    verdict = judged(kept)
    assert not faults(verdict)
    assert "no sender is blamed" in told(only(verdict, "capture.incomplete"))
    # With its TCP traffic whole, the same datagrams are the network's loss.
    only_udp = [p for number, p in enumerate(packets) if number % 13 or p.protocol != UDP]
    assert faults(judged(only_udp)) == {"udp.update_loss"}


@pytest.mark.parametrize(("dropped", "expected"), [(2, {"udp.update_loss"}), (30, set())])
def test_the_captures_own_count_of_drops_is_weighed(dropped, expected):
    assert faults(judged(recorded("udp-loss", "cm"), dropped)) == expected


@pytest.mark.parametrize(
    ("scenario", "host"), [("firewall-idle", "exec1"), ("mtu-blackhole", "submit")]
)
def test_a_dead_path_is_never_random_loss(scenario, host):
    assert [how for how, left in spoilt(scenario, host) if "tcp.loss" in faults(judged(left))] == []
