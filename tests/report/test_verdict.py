"""A finding as text."""

import pytest

from condorcap.findings.finding import ERROR, Finding
from condorcap.observers.incidents import Quote
from condorcap.report.verdict import finding_lines
from tests import commands
from tests.captures import timed, write_pcap
from tests.machines import Machine


def shown(evidence):
    quotes = (Quote("logs/ShadowLog", 4, "the cause"),)
    finding = Finding("job.failed", ERROR, (), "", "", "", "", (evidence,), log_lines=quotes)
    return "\n".join(finding_lines(finding))


def test_the_first_log_line_is_shown_once():
    assert shown("ShadowLog:4 says: the cause").count("the cause") == 1
    assert shown("ShadowLog:45 says: something else").count("the cause") == 1


@pytest.mark.parametrize("hosts", [2, 100])
def test_the_verdict_on_a_pool_of_any_size_fits_a_screen(tmp_path, hosts):
    machines = [Machine(number, 8) for number in range(1, hosts + 1)]
    frames = [
        frame
        for turn in range(80 if hosts == 2 else 24)
        for number, machine in enumerate(machines)
        for frame in machine.update()[: -1 if number % 2 and turn % 4 == 1 else None]
    ]
    lines = commands.text("analyze", write_pcap(tmp_path / "a.pcap", timed(frames))).splitlines()
    assert any(line.startswith("WARNING udp.update_loss") for line in lines)
    assert len(lines) <= 48
