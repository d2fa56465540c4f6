from pathlib import Path

from click.testing import CliRunner

from condorcap.cli.wireshark import command
from condorcap.errors import CondorcapError
from tests.captures import read_pcap, write_pcap
from tests.recordings import capture
from tests.tshark import dissect


def test_the_plugin_works_installed_by_path_and_both_at_once(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    path = write_pcap(tmp_path / "cm.pcap", read_pcap(capture("healthy-clear", "cm"))[0][:5])
    by_path = ["-X", f"lua_script:{CliRunner().invoke(command, ['path']).output.strip()}"]
    assert dissect(path, "cedar.command", load=by_path) == [[(4, "1")]]
    for _ in range(2):
        assert str(tmp_path) in CliRunner().invoke(command, ["install"]).output
    assert dissect(path, "cedar.command", load=[]) == [[(4, "1")]]
    assert dissect(path, "cedar.command", load=by_path) == [[(4, "1")]]


def test_a_folder_that_cannot_be_made_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path(tmp_path, ".local").touch()
    error = CliRunner().invoke(command, ["install"]).exception
    assert isinstance(error, CondorcapError)
    assert f"cannot install the plug-in in {tmp_path}" in str(error)
