import os
import shutil
import stat
import subprocess

import pytest

from condorcap.capture.ring import Ring
from condorcap.errors import CondorcapError
from tests import captures


def records(numbers, size=100):
    frames = [captures.udp_frame(("10.0.0.1", n), ("10.0.0.2", 9618), bytes(size)) for n in numbers]
    start = captures.START + numbers[0] * 10**6
    return captures.pcap_bytes(captures.timed(frames, start=start))[24:]


def fill(path, numbers, size=10_000):
    ring = Ring(str(path), size, captures.ETHERNET)
    ring.write(records(numbers), len(numbers))
    ring.close()
    return ring


def kept(*paths):
    return [packet.source_port for packet in captures.read_packets(*paths)]


def test_it_keeps_the_latest_packets_within_its_size(tmp_path):
    ring = fill(tmp_path / "ring", range(1, 201))
    files = list(tmp_path.iterdir())
    assert 9_000 * 0.9 < sum(path.stat().st_size for path in files) <= 10_000
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}
    assert kept(*files) == list(range(ring.first_records[-1], 201))
    assert [kept(path)[0] for path in ring.paths] == ring.first_records


def test_a_packet_larger_than_a_file_gets_one_to_itself(tmp_path):
    ring = fill(tmp_path / "ring", [1, 2], size=1000)
    assert [kept(path) for path in ring.paths[:2]] == [[2], [1]]


def test_a_restart_keeps_the_run_before(tmp_path):
    fill(tmp_path / "ring", [1])
    fill(tmp_path / "ring", [2])
    assert (kept(tmp_path / "ring"), kept(tmp_path / "ring.1")) == ([2], [1])


def test_an_empty_file_is_replaced_by_a_private_one(tmp_path):
    (tmp_path / "ring").touch(0o644)
    fill(tmp_path / "ring", [1])
    assert [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()] == [0o600]


@pytest.mark.parametrize("name", ["ring", "ring.9"])
@pytest.mark.parametrize(
    "plant",
    [
        lambda path, other: path.symlink_to(other),
        lambda path, other: path.symlink_to(other.with_name("absent")),
        lambda path, other: captures.write_pcap(path, []),
        lambda path, other: os.mkfifo(path),
        lambda path, other: path.mkdir(),
    ],
)
def test_nothing_else_is_touched(tmp_path, name, plant):
    fill(tmp_path / "other", [1])
    plant(tmp_path / name, tmp_path / "other")
    before = {path: (path.lstat().st_ino, path.lstat().st_size) for path in tmp_path.iterdir()}
    with pytest.raises(CondorcapError, match="choose another name"):
        fill(tmp_path / "ring", [2])
    assert before == {p: (p.lstat().st_ino, p.lstat().st_size) for p in tmp_path.iterdir()}


def test_a_link_planted_later_stops_the_writing(tmp_path):
    ring = Ring(str(tmp_path / "ring"), 10_000, captures.ETHERNET)
    (tmp_path / "ring.1").symlink_to(tmp_path / "absent")
    with pytest.raises(CondorcapError, match=r"ring\.1 exists"):
        ring.write(records(range(1, 20)), 19)
    assert not (tmp_path / "absent").exists()
    assert kept(tmp_path / "ring") == list(range(1, ring.records + 1))


@pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is not installed")
def test_tshark_reads_a_file_that_was_never_closed(tmp_path):
    ring = Ring(str(tmp_path / "ring"), 10**6, captures.ETHERNET)
    ring.write(records([1001, 1002]), 2)
    fields = ["tshark", "-r", tmp_path / "ring", "-T", "fields", "-e", "udp.srcport"]
    assert subprocess.check_output(fields, text=True).split() == ["1001", "1002"]
    ring.close()
