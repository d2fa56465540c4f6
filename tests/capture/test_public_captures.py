"""Other projects' captures, against what tshark makes of them."""

import json
import shutil
import subprocess
from collections import Counter

import pytest

from condorcap.capture.files import Capture
from dissectors.packet import TCP, UDP, endpoint
from tests.captures import read_packets
from tests.recordings import SHARED, needs_shared

FOLDER = SHARED / "public-captures"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())["files"] if SHARED.is_dir() else {}

pytestmark = needs_shared


@pytest.mark.parametrize("name", EXPECTED)
def test_counts_match_tshark(name):
    if ("snoop" in name or "netmon" in name) and not shutil.which("editcap"):
        pytest.skip("editcap is not installed")
    capture = Capture([FOLDER / name])
    packets, sizes = Counter(), Counter()
    for batch in capture.batches():
        for packet in batch:
            a = endpoint(packet.source, packet.source_port)
            b = endpoint(packet.destination, packet.destination_port)
            if packet.protocol in (TCP, UDP):
                packets[packet.protocol, *sorted((a, b))] += 1
            if packet.protocol == TCP:
                sizes[a, b] += packet.length

    expected_packets, expected_sizes = Counter(), Counter()
    for protocol, table, unit in ((TCP, "tcp", "packets"), (UDP, "udp", "datagrams")):
        for flow in EXPECTED[name][table]:
            a, b = flow["a"], flow["b"]
            expected_packets[protocol, *sorted((a, b))] += flow[unit]
            if protocol == TCP:
                expected_sizes[a, b] += flow["bytes_a_to_b"]
                expected_sizes[b, a] += flow["bytes_b_to_a"]
    assert capture.info.packets == EXPECTED[name]["packets"]
    # One of the files has times before 1970.
    assert all("impossible timestamps" in warning for warning in capture.info.warnings)
    assert packets == expected_packets
    if not any(flow["clipped"] for flow in EXPECTED[name]["tcp"]):
        assert sizes == expected_sizes


@pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is not installed")
@pytest.mark.parametrize(
    "name", ["pcapnggen-le-test202.pcapng", "pcapplusplus-pcapng-example.pcapng"]
)
def test_frame_numbers_and_times_match_tshark(name):
    command = ["tshark", "-n", "-r", FOLDER / name, "-Y", "tcp or udp or icmp or icmpv6"]
    command += ["-T", "fields", "-e", "frame.number", "-e", "frame.time_epoch"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    rows = [line.replace(".", "").split("\t") for line in lines]
    packets = read_packets(FOLDER / name)
    assert [packet.frame for packet in packets] == [int(number) for number, _ in rows]
    for packet, (_, time) in zip(packets, rows, strict=True):
        if time and int(time) < 2**63:
            assert packet.time == int(time)
