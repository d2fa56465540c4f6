"""Where the tests find real captures, and the true answers that go with them."""

import json
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PCAPS = ROOT / "pcaps"
SHARED = ROOT.parent / "shared"

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is not there")


def capture(scenario, host):
    return PCAPS / scenario / f"{host}.pcap.xz"


def logs(scenario, host):
    return PCAPS / scenario / "logs" / host


def truth(scenario):
    return json.loads((PCAPS / scenario / "truth.json").read_text())


def address(scenario, host, family="ip"):
    return truth(scenario)["hosts"][host][family]
