import asyncio
import bz2
import lzma
import os
import subprocess
import sys

import pytest

from condorcap.capture.display_filter import matching_frames
from condorcap.errors import CondorcapError
from tests.recordings import ROOT, capture, truth
from tests.tshark import require_tshark, tshark

RECORDING = str(capture("udp-loss", "cm"))


@pytest.fixture
def plain(tmp_path):
    require_tshark()
    path = tmp_path / "cm.pcap"
    path.write_bytes(lzma.decompress(capture("healthy-clear", "cm").read_bytes()))
    return path


def test_cedar_fields_find_the_messages_that_the_router_damaged():
    require_tshark()
    frames = matching_frames(RECORDING, "cedar.udp.fragment_missing")
    assert len(frames) == truth("udp-loss")["udp_updates"]["incomplete"]


def test_frames_are_those_of_tshark_whatever_the_compression(plain, tmp_path):
    display_filter = 'cedar.attr contains "slot1@" || tcp.flags.syn == 1'
    expected = set(
        map(int, tshark(plain, "-Y", display_filter, "-Tfields", "-eframe.number").split())
    )
    packed = tmp_path / "cm.bz2"
    packed.write_bytes(bz2.compress(plain.read_bytes()))
    assert len(expected) > 10
    assert matching_frames(str(packed), display_filter) == expected


def test_a_cut_file_gives_the_frames_before_the_cut(plain):
    plain.write_bytes(plain.read_bytes()[:500])
    assert matching_frames(str(plain), "tcp") == {1, 2, 3}


def test_works_inside_a_running_event_loop(plain):
    async def notebook_cell():
        return matching_frames(str(plain), "frame.number == 7")

    assert asyncio.run(notebook_cell()) == {7}


def test_a_bad_filter_is_one_line_and_never_shell_text(tmp_path, monkeypatch):
    require_tshark()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CondorcapError, match=r"\A-Y 'tcp.*': .*\S\Z"):
        matching_frames(RECORDING, "tcp; touch made\n`touch made`")
    assert not list(tmp_path.iterdir())


def test_leaves_no_warning_or_process_even_after_other_use_of_pyshark(plain):
    script = """
import os, sys, warnings, pyshark
if sys.version_info < (3, 14):
    with warnings.catch_warnings(action="ignore"):
        pyshark.FileCapture(sys.argv[1]).eventloop.close()
from condorcap.capture.display_filter import matching_frames
print(matching_frames(sys.argv[1], "frame.number == 2"))
try:
    os.wait()
except ChildProcessError:
    print("no child")
"""
    command = [sys.executable, "-W", "error", "-c", script, plain]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("{2}\nno child\n", "")


@pytest.mark.skipif(sys.platform != "linux", reason="pyshark also looks outside PATH there")
def test_without_tshark_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(CondorcapError, match="install tshark"):
        matching_frames(RECORDING, "tcp")


def test_a_pipe_is_refused_unread(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(CondorcapError, match="needs a file"):
        matching_frames(str(tmp_path / "pipe"), "tcp")
