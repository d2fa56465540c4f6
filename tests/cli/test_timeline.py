import csv
import io
import re
from datetime import datetime

import pytest

from condorcap.errors import CondorcapError
from tests.commands import invoke, rows, text
from tests.logs.aligning import log_text, only, packets, saved
from tests.recordings import address, capture, logs

HEALTHY = capture("healthy-clear", "submit")
POOL_LOGS = logs("healthy-clear", "submit").parent


def test_every_row_is_in_order_and_csv_agrees():
    arguments = ("timeline", HEALTHY, "--log", logs("healthy-clear", "submit"))
    found = rows(*arguments)
    assert [row["time"] for row in found] == sorted(row["time"] for row in found)
    assert sum(row["kind"] == "message" for row in found) == len(rows("messages", HEALTHY))
    assert {row["source"] == "capture" for row in found} == {True, False}
    table = list(csv.DictReader(io.StringIO(text(*arguments, "--format", "csv"))))
    assert [row["time"] for row in table] == [row["time"] for row in found]


def test_a_write_comes_before_its_packet_on_a_skewed_clock():
    found = rows("timeline", capture("ipv6-skew", "exec1"), "--log", logs("ipv6-skew", "exec1"))
    wire = packets("ipv6-skew", "exec1")
    writes = [row for row in found if row["text"].startswith("condor_write") and row["frame"]]
    assert len(writes) > 50
    for row in writes:
        sent = float(wire[row["frame"]]["frame.time_epoch"])
        assert datetime.fromisoformat(row["time"]).timestamp() == pytest.approx(sent, abs=0.3)


@pytest.mark.parametrize(
    ("scenario", "host", "expected"),
    [
        ("mtu-blackhole", "exec1", "startd on exec1 waited 20 s for schedd on submit"),
        ("negotiator-firewall", "submit", "schedd on submit waited 20 s for negotiator on cm"),
        ("dns-stall-server", "exec1", "schedd on submit waited 30 s for startd on exec1"),
        ("dns-stall-server", "exec1", "in-addr.arpa, not answered"),
        ("wrong-interface", "exec1", "ICMP host unreachable for 10.77.200.10"),
    ],
)
@pytest.mark.parametrize("with_logs", [False, True])
def test_text_tells_the_story_briefly(scenario, host, expected, with_logs):
    options = ["--log", logs(scenario, host)] if with_logs else []
    lines = text("timeline", capture(scenario, host), *options).splitlines()
    assert expected in " ".join(" ".join(lines).split())
    assert max(map(len, lines)) <= 100
    assert len(lines) < 200


def test_a_healthy_pool_has_no_silences():
    assert [row for row in rows("timeline", HEALTHY) if row["kind"] == "silence"] == []


def test_narrowing_applies_to_log_lines_and_leaves_the_clocks_alone():
    arguments = ("timeline", HEALTHY, "--log", POOL_LOGS)
    whole = rows(*arguments)
    flow = next(row["flow"] for row in whole if "ACTIVATE_CLAIM" in row["text"] and row["flow"])
    assert rows(*arguments, "--flow", flow) == [row for row in whole if row["flow"] == flow]
    since, until = whole[len(whole) // 2]["time"], whole[-300]["time"]
    part = rows(*arguments, "--since", since[:19], "--until", until[:19])
    assert [row for row in part if row["kind"] == "log"] == [
        row for row in whole if row["kind"] == "log" and since[:19] <= row["time"] < until[:19]
    ]
    execute = address("healthy-clear", "exec1")
    for row in rows(*arguments, "--host", execute):
        assert (
            f"{row['sender']} {row['receiver']}".count(f"{execute}:") or "/exec1/" in row["source"]
        )


def test_around():
    pcap = capture("negotiator-firewall", "submit")
    found = rows("timeline", pcap, "--around", "+60")
    assert found
    assert found == rows("timeline", pcap, "--since", "+30", "--until", "+90")
    assert invoke("timeline", pcap, "--around", "+60", "--since", "+1").exit_code == 2


@pytest.mark.parametrize("scenario", ["healthy-clear", "secure-token"])
def test_one_job(scenario):
    pcap, folder = capture(scenario, "submit"), logs(scenario, "submit").parent
    found = rows("timeline", pcap, "--log", folder, "--job", "1.1")
    assert {row["job"] for row in found} == {None, "1.1"}
    flows = rows("flows", pcap, "--log", folder, "--job", "1.1")
    commands = [flow["command"] for flow in flows]
    for command in ("ACTIVATE_CLAIM", "FILETRANS_UPLOAD", "FILETRANS_DOWNLOAD"):
        assert commands.count(command) == 1
    assert {row["flow"] for row in found} - {None} == {flow["flow"] for flow in flows}


def test_keys_reveal_a_job():
    pcap, folder = capture("secure-keys", "submit"), logs("secure-keys", "submit").parent
    by_keys = rows("flows", pcap, "--job", "1.0", "--keys", folder)
    (activation,) = [flow for flow in by_keys if flow["command"] == "ACTIVATE_CLAIM"]
    shadow_log = only(log_text("secure-keys", "submit", "ShadowLog"), r"\(1\.0\).*CONNECT")
    assert f"<{activation['client']}?" in shadow_log


def test_a_job_is_found_on_the_wire_alone():
    shadow_log = only(log_text("healthy-clear", "submit", "ShadowLog"), r"\(1\.0\).*CONNECT")
    flows = rows("flows", HEALTHY, "--job", "1.0")
    (activation,) = [flow for flow in flows if flow["command"] == "ACTIVATE_CLAIM"]
    assert f"<{activation['client']}?" in shadow_log


@pytest.mark.parametrize(
    ("pcap", "job", "message"),
    [
        (HEALTHY, "7.0", r"not in the capture \(it has 1.0, 1.1, 1.2\)"),
        (capture("secure-token", "submit"), "1.0", "encrypted.*--keys.*--log"),
        ("-", "1.0", "save it to a file"),
    ],
)
def test_a_job_that_cannot_be_found(pcap, job, message):
    with pytest.raises(CondorcapError, match=message):
        invoke("flows", pcap, "--job", job)


def test_a_file_that_is_no_log_is_named_and_the_others_are_used(tmp_path):
    stray = saved(tmp_path, "notes.txt", "Dear list,\nnothing works.\n")
    result = invoke("timeline", HEALTHY, "--log", stray, "--log", logs("healthy-clear", "submit"))
    assert f"{stray} is not an HTCondor log" in result.stderr
    assert re.search(r"log lines read from 5 files, 0 skipped, [1-9]\d\d matched", result.stdout)


def test_secrets_in_log_lines_are_redacted(tmp_path):
    original = log_text("secure-keys", "exec1", "StartLog")
    keys = set(re.findall(r"KEYPRINTF: \[\d+\] ([0-9a-f]{32})", original))
    claim = "<10.77.3.10:9618>#1798199108#2#0123456789abcdef0123456789abcdef01234567"
    log = saved(
        tmp_path, "StartLog", original.replace("Request accepted.", f"ERROR \x1b]0; {claim}")
    )
    arguments = ("timeline", capture("secure-keys", "exec1"), "--log", log)
    assert keys
    for options in (["--all"], ["--format", "json"]):
        shown = text(*arguments, *options)
        assert "KEYPRINTF" in shown
        assert "\x1b" not in shown
        assert not any(secret in shown for secret in (*keys, "0123456789abcdef"))
    shown = text(*arguments, "--format", "json", "--show-secrets")
    assert claim in shown
    assert not any(key in shown for key in keys)
