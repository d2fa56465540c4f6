import json
import struct
from ipaddress import ip_address
from pathlib import Path

import pytest

from condorcap.capture.files import Capture
from condorcap.capture.folder import Point, read_folder, write_manifest
from condorcap.errors import CondorcapError
from condorcap.scrub.renaming import Renaming
from condorcap.scrub.text import Text
from tests import commands, wire
from tests.captures import (
    START,
    block,
    interface_block,
    packet_block,
    read_packets,
    tcp_frame,
    timed,
    udp_frame,
    write_pcap,
)  # fmt: skip
from tests.recordings import capture
from tests.scrub.judging import leaks, outcome, translated

UPDATES = [
    frame
    for number in range(4)
    for frame in wire.datagrams(wire.update("slot1@hidden.example.org", number), number)
]


@pytest.fixture
def original(tmp_path):
    return write_pcap(tmp_path / "hidden.pcap", timed(UPDATES))


def test_the_mapping_is_private_and_renames_a_later_capture_alike(original, tmp_path):
    mapping, before = tmp_path / "mapping", original.read_bytes()
    said = commands.text("scrub", original, "-o", tmp_path / "a", "--mapping", mapping)
    assert f"{len(UPDATES)} of {len(UPDATES)} packets" in said and "Still shows" in said
    commands.text("scrub", original, "-o", tmp_path / "b", "--mapping", mapping)
    commands.text("scrub", original, "-o", tmp_path / "c")
    a, b, c = (next((tmp_path / name).glob("*.pcap")) for name in "abc")
    assert a.read_bytes() == b.read_bytes() != c.read_bytes()
    saved = json.loads(mapping.read_text())
    assert a.stem == saved["names"]["hidden"]
    assert read_packets(a)[0].source == saved["addresses"][wire.SENDER]
    assert mapping.stat().st_mode & 0o777 == 0o600
    assert original.read_bytes() == before


def test_it_refuses_to_overwrite_or_to_post_the_mapping(original, tmp_path):
    with pytest.raises(CondorcapError, match="exists already"):
        commands.invoke("scrub", original, "-o", tmp_path)
    with pytest.raises(CondorcapError, match="outside the folder"):
        commands.invoke("scrub", original, "-o", tmp_path / "a", "--mapping", tmp_path / "a" / "m")
    with pytest.raises(CondorcapError, match="not a mapping"):
        commands.invoke("scrub", original, "-o", tmp_path / "a", "--mapping", original)
    assert list(tmp_path.iterdir()) == [original]


def test_a_leak_leaves_no_output(original, tmp_path, monkeypatch):
    names = Text.names
    monkeypatch.setattr(Text, "names", lambda self, text: names(self, text) and text)
    with pytest.raises(CondorcapError, match="would have remained"):
        commands.invoke("scrub", original, "-o", tmp_path / "a", "--mapping", tmp_path / "m")
    assert list(tmp_path.iterdir()) == [original]


def test_metadata_and_other_traffic_go_and_drops_and_times_stay(tmp_path):
    web = tcp_frame((wire.SENDER, 5000), ("192.0.2.99", 8080), b"GET /hidden")
    time = udp_frame((wire.SENDER, 123), ("192.0.2.99", 123), b"hidden")
    section = struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1)
    blocks = [
        block(0x0A0D0D0A, section, [(1, b"hidden"), (3, b"hidden")]),
        interface_block(options=[(9, b"\x09"), (2, b"hidden"), (11, b"\0host hidden")]),
        block(4, struct.pack("<HH4B", 1, 11, 192, 0, 2, 7) + b"hidden\0"),
        *(packet_block(*record) for record in timed([web, *UPDATES, time, time[:-1] + b"!"])),
        block(5, bytes(12), [(5, struct.pack("<Q", 17))]),
    ]
    (tmp_path / "in").write_bytes(b"".join(blocks))
    commands.text("scrub", tmp_path / "in", "-o", tmp_path / "out")
    assert leaks(tmp_path / "out", [b"hidden", bytes([192, 0, 2, 7]), b"\2\0\0\0\0\1"]) == []
    result = Capture(list((tmp_path / "out").glob("*.pcap")))
    ports = [packet.destination_port for batch in result.batches() for packet in batch]
    assert ports == [9, *[9618] * len(UPDATES), 9]
    info = result.info
    assert (info.dropped, info.start, info.end) == (17, START, START + (len(UPDATES) + 2) * 10**6)


def test_a_recorded_folder_keeps_its_facts_and_rotations(tmp_path):
    given, records = tmp_path / "given", timed(UPDATES)
    (given / "facts" / "hidden").mkdir(parents=True)
    (given / "facts" / "hidden" / "routes.txt").write_text("hidden")
    write_pcap(given / "hidden.pcap", records[:4])
    write_pcap(given / "hidden.pcap1", records[4:])
    settings = {"COLLECTOR_HOST": "hidden.example.org:9618", "UPDATE_INTERVAL": "300"}
    point = Point("hidden", (wire.COLLECTOR,), dropped=3, timezone="+05:30", settings=settings)
    write_manifest(given, [point], ["hidden: no logs"])
    commands.text("scrub", given, "-o", tmp_path / "out", "--mapping", tmp_path / "m")
    assert leaks(tmp_path / "out", [b"hidden", wire.COLLECTOR.encode()]) == []
    (new,) = read_folder(tmp_path / "out").points
    assert (len(new.captures), new.dropped, new.timezone) == (2, 3, "+05:30")
    assert new.settings["UPDATE_INTERVAL"] == "300"
    assert new.addresses == (read_packets(*new.captures)[0].destination,)
    assert translated(outcome([tmp_path / "out"]), tmp_path / "m") == translated(
        outcome([given]), None
    )


def test_two_capture_points_still_show_where_datagrams_are_lost(tmp_path):
    given = [capture("udp-loss", host) for host in ("cm", "exec1")]
    commands.text("scrub", *given, "-o", tmp_path / "out", "--mapping", tmp_path / "m")
    before = translated(outcome(given), None)
    assert before["findings"]
    assert translated(outcome([tmp_path / "out"]), tmp_path / "m") == before


def test_the_folder_remembers_the_format_of_its_logs_times(original, tmp_path):
    (tmp_path / "StartLog").write_text("14-Nov-2023 22:13:20 Failed to open it\n")
    given = ("--log", tmp_path / "StartLog", "--log-time-format", "%d-%b-%Y %H:%M:%S ")
    commands.text("scrub", original, *given, "-o", tmp_path / "out")
    result = commands.invoke("analyze", tmp_path / "out")
    assert "--log-time-format" not in result.stderr
    assert next((tmp_path / "out").rglob("StartLog")).read_text().startswith("14-Nov-2023 22:13:20")


def test_a_mapping_in_format_1_still_holds_and_a_newer_one_is_refused(original, tmp_path):
    saved = json.loads(Path(__file__).with_name("mapping-1.json").read_text())
    mapping = tmp_path / "mapping"
    mapping.write_text(json.dumps(saved))
    commands.text("scrub", original, "-o", tmp_path / "a", "--mapping", mapping)
    packets = read_packets(tmp_path / "a" / f"{saved['names']['hidden']}.pcap")
    assert packets[0].source == saved["addresses"][wire.SENDER]
    ipv6 = Renaming.load(mapping).address(ip_address("fd00:7::1a").packed)
    assert str(ip_address(ipv6)) == saved["addresses"]["fd00:7::1a"]
    mapping.write_text(json.dumps(saved | {"format": 2}))
    with pytest.raises(CondorcapError, match="upgrade condorcap"):
        commands.invoke("scrub", original, "-o", tmp_path / "b", "--mapping", mapping)
