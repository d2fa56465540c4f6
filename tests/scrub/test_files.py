"""What becomes of a capture's records: which stay, in which order, and with which drops."""

import random
import struct

import pytest

from condorcap.capture.files import Capture
from condorcap.errors import CondorcapError
from condorcap.runs.request import Request
from condorcap.scrub.check import Check
from condorcap.scrub.folder import scrub
from condorcap.scrub.renaming import Renaming
from dissectors.packet import ACK, SYN
from tests import commands, wire
from tests.captures import (
    block,
    interface_block,
    read_packets,
    section_block,
    tcp_frame,
    timed,
    udp_frame,
    write_pcap,
)  # fmt: skip

CLIENT, SERVER = (wire.SENDER, 40000), (wire.COLLECTOR, 9618)
NOT_IP = bytes(12) + b"\x08\x06"


def updates(count):
    return [
        frame
        for number in range(count)
        for frame in wire.datagrams(wire.update("slot1@hidden.example.org", number), number)
    ]


def foreign(number):
    return udp_frame((wire.SENDER, 123), ("192.0.2.99", 123), b"%01000d" % number)


def write_with_drops(path, records, drops):
    blocks = [section_block(), interface_block()]
    for (time, frame, size), count in zip(records, drops, strict=True):
        head = struct.pack("<5I", 0, time >> 32, time & 0xFFFFFFFF, size, size)
        blocks.append(block(6, head + frame, [(4, struct.pack("<Q", count))] if count else []))
    path.write_bytes(b"".join(blocks))
    return path


def read(paths):
    capture = Capture(paths)
    packets = [packet for batch in capture.batches() for packet in batch]
    times = [(one.time, one.length) for one in packets if one.destination_port == 9618]
    info = capture.info
    return times, info.dropped or 0, info.start, info.end, info.warnings


@pytest.mark.parametrize("share_dropping", [0, 0.1, 1])
@pytest.mark.parametrize("share_foreign", [0, 0.02, 0.9])
@pytest.mark.parametrize("files", [1, 3])
def test_every_packet_of_the_pool_and_every_drop_stays(
    tmp_path, files, share_foreign, share_dropping
):
    chance, frames = random.Random(files), [NOT_IP] if share_foreign else []
    for frame in updates(300):
        while chance.random() < share_foreign:
            frames.append(chance.choice([NOT_IP, foreign(len(frames))]))
        frames.append(frame)
    records = timed(frames)
    drops = [chance.randint(1, 9) if chance.random() < share_dropping else 0 for _ in records]
    size = len(records) // files + 1
    given = [
        write_with_drops(tmp_path / f"in.pcap{n}", records[at : at + size], drops[at : at + size])
        for n, at in enumerate(range(0, len(records), size))
    ]
    tally, _ = scrub(Request(tuple(map(str, given))), tmp_path / "out", None)
    written = sorted((tmp_path / "out").glob("*.pcap*"))
    assert (len(written), tally.read, tally.kept) == (files, len(frames), len(updates(300)))
    assert read(written) == read(given)
    assert read(written)[1] == sum(drops)


def test_a_message_that_ends_megabytes_after_it_began_is_filled_in(tmp_path):
    stream = wire.framed(wire.update("slot1@hidden.example.org", 17))
    frames = [
        tcp_frame(CLIENT, SERVER, seq=99, flags=SYN),
        tcp_frame(SERVER, CLIENT, seq=0, ack=100, flags=SYN | ACK),
        tcp_frame(CLIENT, SERVER, stream[:-9], seq=100, ack=1),
        *map(foreign, range(3000)),
        tcp_frame(CLIENT, SERVER, stream[-9:], seq=91 + len(stream), ack=1),
    ]
    original = write_pcap(tmp_path / "in.pcap", timed(frames, 1000))
    commands.text("scrub", original, "-o", tmp_path / "out")
    packets = read_packets(*(tmp_path / "out").glob("*.pcap"))
    assert len(packets) == 4
    assert b"UpdateSequenceNumber = 17\0" in packets[2].payload
    assert b"hidden" not in packets[2].payload


def test_a_damaged_file_is_scrubbed_up_to_the_damage(tmp_path):
    original = write_pcap(tmp_path / "in.pcap", timed(updates(3)))
    original.write_bytes(original.read_bytes()[:-5])
    tally, _ = scrub(Request((str(original),)), tmp_path / "out", None)
    assert tally.kept == len(updates(3)) - 1
    assert "cut short" in tally.warnings[0]


@pytest.mark.parametrize("leak", [b'Name = "hidden"\0', b'A = "<hidden:1>"\0', b"\0hidden\0"])
def test_the_check_finds_one_leak_among_many_repeats(tmp_path, leak):
    renaming, usual = Renaming(), b'\0A = "<x:1>"\0Name = "x"\0Cpus = 1\0'
    renaming.name("hidden")
    payloads = [usual * 3] * 2000
    write_pcap(tmp_path / "a.pcap", timed([udp_frame(CLIENT, SERVER, one) for one in payloads]))
    Check(renaming).folder(tmp_path)
    payloads[1500] = usual + leak + usual
    write_pcap(tmp_path / "a.pcap", timed([udp_frame(CLIENT, SERVER, one) for one in payloads]))
    with pytest.raises(CondorcapError, match="a name, hidden,"):
        Check(renaming).folder(tmp_path)


def test_each_file_keeps_its_own_count_of_drops_or_the_lack_of_one(tmp_path):
    records = timed(updates(6))
    given = [write_with_drops(tmp_path / "a", records[:2], [0, 11]), tmp_path / "b", tmp_path / "c"]
    write_pcap(given[1], records[2:4])
    write_with_drops(given[2], records[4:6], [7, 0])
    commands.text("scrub", *given, "-o", tmp_path / "out")
    captures = [Capture([path]) for path in sorted((tmp_path / "out").glob("*.pcap*"))]
    assert [len(list(one.batches())) for one in captures] == [1, 1, 1]
    assert [one.info.dropped for one in captures] == [11, None, 7]


def test_the_check_passes_no_file_that_it_cannot_read_to_the_end(tmp_path):
    path = write_pcap(tmp_path / "a.pcap", timed(updates(1)))
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(CondorcapError, match="could not be checked"):
        Check(Renaming()).folder(tmp_path)
