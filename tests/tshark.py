"""Running tshark with the plug-in."""

import functools
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from condorcap.capture.wireshark_plugin import PLUGIN

LOAD_PLUGIN = ["-X", f"lua_script:{PLUGIN}"]


@functools.cache
def _runs_lua():
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        Path(script.name).write_text('print("lua ran")')
        Path(script.name).chmod(0o644)
        command = ["tshark", "-X", f"lua_script:{script.name}", "-r", "-"]
        return b"lua ran" in subprocess.run(command, input=b"", capture_output=True).stdout


def require_tshark():
    if not shutil.which("tshark"):
        pytest.skip("tshark is not installed")
    if not _runs_lua():
        pytest.skip("this tshark runs no Lua scripts (recent ones refuse them to root)")


def tshark(path, *options, load=LOAD_PLUGIN):
    require_tshark()
    result = subprocess.run(
        ["tshark", "-n", "-r", path, *load, *options], capture_output=True, text=True, check=True
    )
    assert "Lua" not in result.stderr
    return result.stdout


def dissect(path, *fields, options=(), load=LOAD_PLUGIN):
    """For each of the fields, its values in the whole capture as (frame, text)."""
    names = ["frame.number", "_ws.lua.error", "_ws.malformed", *fields]
    output = tshark(path, "-T", "json", *options, *(f"-e{name}" for name in names), load=load)
    found = {name: [] for name in names}
    for packet in json.loads(output):
        layers = packet["_source"]["layers"]
        for name, values in layers.items():
            found[name] += [(int(layers["frame.number"][0]), value) for value in values]
    assert found["_ws.lua.error"] == found["_ws.malformed"] == []
    return [found[name] for name in fields]


def texts(values):
    return [text for _, text in values]
