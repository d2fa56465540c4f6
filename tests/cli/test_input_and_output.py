import csv
import io
import json
import lzma
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from tests.captures import read_pcap, timed, udp_frame, write_pcap
from tests.commands import command_line, invoke, process, rows, text
from tests.recordings import address, capture
from tests.wire import datagrams, update

UDP_LOSS = capture("udp-loss", "cm")
SUBMIT = capture("healthy-clear", "submit")
TABLES = ["flows", "messages", "loss", "jobs", "timeline"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b"", "empty"), (b"\x89PNG" * 9, "not a packet capture")],
)
def test_unreadable_input_is_one_line_and_status_2(content, cause, tmp_path):
    if content is not None:
        (tmp_path / "in").write_bytes(content)
    done = process("flows", "--format", "csv", tmp_path / "in", text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr


def test_standard_input():
    done = process("loss", "--format", "json", "-", input=lzma.decompress(UDP_LOSS.read_bytes()))
    assert json.loads(done.stdout) == rows("loss", UDP_LOSS)


def test_a_file_cut_short_gives_what_came_before_and_a_warning(tmp_path):
    (tmp_path / "cut").write_bytes(lzma.decompress(UDP_LOSS.read_bytes())[:-10])
    whole_records = read_pcap(UDP_LOSS)[0][:-1]
    result = invoke("loss", "--format", "json", tmp_path / "cut")
    assert "cut short" in result.stderr
    assert json.loads(result.stdout) == rows("loss", write_pcap(tmp_path / "a", whole_records))


def test_no_htcondor_traffic_gives_the_tcpdump_command(tmp_path):
    other = write_pcap(
        tmp_path / "a", timed([udp_frame(("192.0.2.1", 1), ("192.0.2.2", 2), bytes(40))])
    )
    result = invoke("flows", other)
    assert result.exit_code == 0
    assert re.search("no HTCondor traffic.*tcpdump ", result.stderr)


def test_a_short_snap_length_gives_the_tcpdump_command(tmp_path):
    clipped = [(time, frame[:68], size) for time, frame, size in read_pcap(SUBMIT)[0]]
    result = invoke("flows", write_pcap(tmp_path / "a", clipped))
    assert re.search("snap length of 68.*tcpdump .*-s 0", result.stderr)


@pytest.mark.parametrize("command", TABLES)
def test_csv_has_the_columns_of_json_and_text_fits_the_page(command):
    table = list(csv.DictReader(io.StringIO(text(command, "--format", "csv", SUBMIT))))
    assert [list(row) for row in table] == [list(row) for row in rows(command, SUBMIT)]
    assert max(map(len, text(command, capture("ipv6-skew", "submit")).splitlines())) <= 100


@pytest.mark.parametrize("command", ["analyze", "flows", "loss"])
def test_text_stays_short_for_many_hosts_with_the_worst_first(command, tmp_path):
    frames = []
    for sequence in (1, 2, 3):
        for host in range(400):
            sent = datagrams(
                update(f"slot{host}", sequence), sequence, sender=f"10.0.{host // 250}.{host % 250}"
            )
            frames += sent[1:] if (host, sequence) == (377, 2) else sent
    lines = text(command, write_pcap(tmp_path / "a", timed(frames))).splitlines()
    assert len(lines) < 60
    assert "10.0.1.127" in " ".join(lines[: 2 if command != "analyze" else 5])


@pytest.mark.parametrize(
    "path", [UDP_LOSS, SUBMIT, capture("ccb-nat", "exec1")], ids=["udp", "jobs", "ccb"]
)
def test_no_secret_is_shown_unless_asked_for(path):
    wire = lzma.decompress(path.read_bytes()).decode("latin1")
    secrets = set(re.findall(r'(?:[#\]]|ClaimId = ")([0-9a-f]{25,})', wire))
    pieces = {secret[at : at + 16] for secret in secrets for at in (0, len(secret) - 16)}
    assert any(piece in text("messages", "--long", "--show-secrets", path) for piece in pieces)
    outputs = [text(command, "--format", "json", path) for command in [*TABLES, "analyze"]]
    shown = "".join([*outputs, text("messages", "--long", path)])
    assert [piece for piece in pieces if piece in shown] == []


def test_selection_by_host_name_network_port_command_and_flow():
    everything = rows("flows", SUBMIT)
    exec1 = address("healthy-clear", "exec1")
    with_exec1 = [row for row in everything if exec1 in row["client"] + row["server"]]
    for host in (exec1, "exec1", "exec1.pool.test", f"{exec1}/24"):
        assert rows("flows", SUBMIT, "--host", host) == with_exec1
    assert rows("flows", SUBMIT, "--flow", 6) == [everything[5]]
    assert rows("flows", SUBMIT, "--port", everything[5]["client"].split(":")[1]) == [everything[5]]
    assert {row["command"] for row in rows("messages", SUBMIT, "--command", "442")} == {
        "REQUEST_CLAIM"
    }


def test_a_window_of_time_fakes_no_loss():
    everything = rows("messages", UDP_LOSS)
    since, until = everything[100]["time"], everything[200]["time"]
    window = ["--since", since, "--until", until]
    assert rows("messages", UDP_LOSS, *window) == everything[100:201]
    assert (
        rows("messages", UDP_LOSS, "--since", since[11:-1], "--until", until) == everything[100:201]
    )
    assert sum(row["vanished"] for row in rows("loss", UDP_LOSS, *window)) == 0


@pytest.mark.parametrize(
    "option", [("--since", "noon"), ("--command", "REQUEST_CLAM"), ("--job", "x")]
)
def test_bad_usage_is_status_2(option):
    assert invoke("flows", SUBMIT, *option).exit_code == 2


def test_a_closed_pipe_ends_quietly():
    child = subprocess.Popen(
        command_line("messages", "--long", UDP_LOSS), stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    child.stdout.readline()
    child.stdout.close()
    assert (child.stderr.read(), child.wait()) == (b"", 141)


def test_ctrl_c_ends_quietly_and_keeps_the_old_output(tmp_path):
    (tmp_path / "out").write_text("good")
    child = subprocess.Popen(
        command_line("messages", "-", "-o", tmp_path / "out"),
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    child.stdin.write(lzma.decompress(UDP_LOSS.read_bytes()))  # returns once it is being read
    child.send_signal(signal.SIGINT)
    assert (child.stderr.read(), child.wait()) == (b"", 130)
    assert [(one.name, one.read_text()) for one in tmp_path.iterdir()] == [("out", "good")]


def test_at_a_terminal_the_first_ctrl_c_waits_for_the_pipe_to_end():
    screen, terminal = os.openpty()
    child = subprocess.Popen(
        command_line("loss", "-", "--format", "json"),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=terminal,
    )
    child.stdin.write(lzma.decompress(UDP_LOSS.read_bytes()))  # returns once it is being read
    child.send_signal(signal.SIGINT)
    output, _ = child.communicate(timeout=60)
    os.close(terminal)
    shown = os.read(screen, 65536)
    os.close(screen)
    assert (child.returncode, json.loads(output)) == (0, rows("loss", UDP_LOSS))
    assert b"Ctrl-C again" in shown


def test_a_named_pipe_cannot_be_read_twice(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    done = process("flows", tmp_path / "pipe", "--job", "1.0", text=True)
    assert (done.returncode, "save it to a file" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    "arguments",
    [
        ("loss", "--interval", "5"),
        ("loss", "--format", "csv", "--top", "3"),
        ("flows", "--show-secrets"),
    ],
)
def test_an_option_without_effect_says_so(arguments):
    option = [one for one in arguments if one.startswith("--")][-1]
    assert f"{option} does nothing" in invoke(*arguments, SUBMIT).stderr


@pytest.mark.parametrize("command", TABLES)
def test_an_empty_selection_is_named(command):
    assert "select no traffic" in invoke(command, SUBMIT, "--host", "nowhere").stderr
    assert not invoke(command, SUBMIT, "--host", "cm").stderr


def test_frames_of_rotated_files_stand_under_their_file(tmp_path):
    records, _ = read_pcap(SUBMIT)
    write_pcap(tmp_path / "a", records[:300])
    write_pcap(tmp_path / "b", records[300:])
    files = (tmp_path / "b", tmp_path / "a")
    shown, name = [], None
    for line in text("messages", *files).splitlines()[1:]:
        if line.startswith("In "):
            name = line[-2]
        else:
            shown.append((name, line.split()[1]))
    assert shown == [(row["file"][-1], f"#{row['frame']}") for row in rows("messages", *files)]


def test_an_incomplete_update_says_how_much_of_it_came():
    shown = text("messages", UDP_LOSS)
    assert "UDP message, 6 of 7 fragments" in shown
    assert "(partial)" not in shown


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_one_line():
    named = process("flows", SUBMIT, "-o", "/dev/full", text=True)
    with Path("/dev/full").open("w") as full:
        redirected = subprocess.run(
            command_line("flows", SUBMIT), stdout=full, stderr=subprocess.PIPE, text=True
        )
    for done in (named, redirected):
        assert (done.returncode, done.stderr.count("\n")) == (2, 1)
        assert "No space left" in done.stderr


def test_output_is_refused_where_it_cannot_go_or_would_destroy_the_input(tmp_path):
    (tmp_path / "in").write_bytes(SUBMIT.read_bytes())
    for output in (tmp_path / "missing" / "out", tmp_path / "in", tmp_path):
        done = process("flows", tmp_path / "in", "-o", output, text=True)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert (tmp_path / "in").read_bytes() == SUBMIT.read_bytes()


def test_analyze_loads_no_heavy_library():
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    imports = process("analyze", SUBMIT, env=environment, text=True).stderr
    loaded = set(re.findall(r"\| +(\w+)$", imports, re.M))
    assert "click" in loaded
    assert not loaded & {
        "pandas",
        "matplotlib",
        "scapy",
        "pyshark",
        "rich",
        "jinja2",
        "cryptography",
    }


def test_top_gives_the_first_messages_and_counts_the_rest():
    path = capture("udp-loss", "cm")
    whole, top = (text("messages", path, *more).splitlines() for more in ((), ("--top", 3)))
    assert top[:-1] == whole[:4]
    assert top[-1].startswith(f"... and {len(rows('messages', path)) - 3} more messages.")
