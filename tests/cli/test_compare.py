import csv
import io

import pytest

from condorcap.errors import CondorcapError
from condorcap.report.compare import COMPARE_COLUMNS, UPDATE_COLUMNS
from condorcap.report.tables import WIDTH
from tests.captures import read_pcap, write_pcap
from tests.commands import rows, text
from tests.recordings import address, capture, truth

FILES = capture("udp-outage", "exec1"), capture("udp-outage", "cm")
DROPPED = truth("udp-outage")["router_dropped_packets"][0]


def lost(*options):
    return sum(row["lost"] for row in rows("compare", *FILES, *options))


@pytest.mark.parametrize(("by", "columns"), [("path", COMPARE_COLUMNS), ("update", UPDATE_COLUMNS)])
def test_formats_agree(by, columns):
    table = list(
        csv.DictReader(io.StringIO(text("compare", *FILES, "--by", by, "--format", "csv")))
    )
    assert list(table[0]) == list(rows("compare", *FILES, "--by", by)[0]) == list(columns)
    assert sum(int(row["lost"]) for row in table) == DROPPED


def test_text_states_its_assumption_and_is_bounded():
    lines = text("compare", *FILES, "--top", "1").splitlines()
    assert max(len(line) for line in lines) <= WIDTH
    assert "equally long each way" in " ".join(lines)
    assert [line.split()[:2] for line in lines if " to B " in line] == [["exec1", "cm"]]
    assert sum("@exec1" in line for line in lines) <= 1
    assert "more updates" in text("compare", *FILES, "--by", "update", "--top", "2")


def test_selection():
    assert lost("--host", "exec1") == lost("--port", "9618") == DROPPED
    assert rows("compare", *FILES, "--host", address("udp-outage", "exec2")) == []
    assert "No packet" in text("compare", *FILES, "--port", "1")


def test_since_and_until_divide_the_loss():
    begin, end = (event["time"] for event in truth("udp-outage")["events"])
    start = read_pcap(FILES[0])[0][0][0] / 1e9
    middle = f"+{(begin + end) / 2 - start}"
    assert 0 < lost("--until", middle) == DROPPED - lost("--since", middle) < DROPPED
    assert lost("--until", f"+{begin - 1 - start}") == 0


def test_output_file(tmp_path):
    assert text("compare", *FILES, "-o", tmp_path / "out") == ""
    assert (tmp_path / "out").read_text() == text("compare", *FILES)


def test_refusals(tmp_path):
    empty = write_pcap(tmp_path / "empty", [])
    for files, message in (
        ((FILES[0], FILES[0]), "same recording"),
        ((FILES[0], capture("udp-loss", "cm")), "no packets in common"),
        ((FILES[0], empty), "no packets in common"),
        ((FILES[0], tmp_path / "absent"), "absent: No such file"),
        (("-", "-"), "standard input"),
    ):
        with pytest.raises(CondorcapError, match=message):
            text("compare", *files)


def test_secrets_in_an_ads_name_are_redacted(tmp_path):
    name, secret = b'Name = "slot1@exec1.pool.test"', b'Name = "<1.1.1.1:1>#1#1#abcde"'
    assert len(name) == len(secret)
    files = [
        write_pcap(
            tmp_path / path.name,
            [(t, frame.replace(name, secret), size) for t, frame, size in read_pcap(path)[0]],
        )
        for path in FILES
    ]
    output = text("compare", *files, "--by", "update", "--format", "json")
    assert "<1.1.1.1:1>" in output
    assert "abcde" not in output
