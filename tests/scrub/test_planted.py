"""Secrets planted in built traffic, wherever segments, fragments and holes may cut them."""

import random
import struct

import pytest

from condorcap.runs.request import Request
from condorcap.scrub.folder import scrub
from condorcap.scrub.values import FILLER
from dissectors.packet import ACK, ICMP, SYN, UDP
from tests import commands, wire
from tests.captures import (
    START,
    ethernet,
    ipv4,
    read_packets,
    read_pcap,
    tcp_frame,
    timed,
    udp,
    udp_frame,
    write_pcap,
)  # fmt: skip
from tests.recordings import PCAPS
from tests.scrub.judging import leaks
from tests.wire import COLLECTOR, SENDER, ad, framed, integer, string

CLIENT, SERVER = (SENDER, 40000), (COLLECTOR, 9618)
# Nothing that scrub keeps or invents holds these capitals, so even a scrap of a secret shows.
SCRAPS = [a + b for a in "JQ" for b in "JQ"]
ADDRESS = f"<{SENDER}:9618?addrs={SENDER}-9618&alias=hidden.example.org&sock=startd_1_abcd>"


def secret(chance):
    return "".join(chance.choices("JQ", k=chance.randint(20, 90)))


def planted_ad(chance, *more):
    entries = [
        f'ClaimId = "{ADDRESS}#1700000000#7#[Encryption=\\"YES\\";]{secret(chance)}"',
        f'Environment = "A={secret(chance)} Name = {secret(chance)}"',
        f'TransferInput = "https://ann:{secret(chance)}@host/{secret(chance)}"',
        f"{secret(chance)} = {secret(chance)}",
        f'HoldReason = "Failed to open /home/{secret(chance)}: {secret(chance)}"',
        f'Requirements = Owner == "{secret(chance)}"',
        f'MyAddress = "{ADDRESS}"',
        *[f'Padding{n} = "{secret(chance)}"' for n in range(chance.randint(0, 90))],
        *more,
    ]
    chance.shuffle(entries)
    return ad(*entries)


def update(chance, number):
    stamp = [f"UpdateSequenceNumber = {number}", "DaemonStartTime = 1", 'MyType = "Machine"']
    return integer(0) + planted_ad(chance, 'Name = "slot1@hidden.example.org"', *stamp)


def connection(chance, stream, loss):
    """Cut at random, with some segments missing, and some sent again with other bounds."""
    frames = [
        tcp_frame(CLIENT, SERVER, seq=99, flags=SYN),
        tcp_frame(SERVER, CLIENT, seq=0, ack=100, flags=SYN | ACK),
    ]
    at = 0
    while at < len(stream):
        end = min(at + chance.choice([1, 3, 7, 40, 500, 1448]), len(stream))
        spans = [] if chance.random() < loss else [(at, end)]
        if chance.random() < 0.2:
            spans.append((max(at - chance.randint(0, 900), 0), end))
        frames += [
            tcp_frame(CLIENT, SERVER, stream[a:b], len(frames) + n, seq=100 + a, ack=1)
            for n, (a, b) in enumerate(spans)
        ]
        frames.append(tcp_frame(SERVER, CLIENT, seq=1, ack=100 + end))
        at = end
    return frames


def scrubbed(tmp_path, frames):
    original = write_pcap(tmp_path / "in.pcap", timed(frames))
    scrub(Request((str(original),)), tmp_path / "out", None)
    result = next((tmp_path / "out").glob("*.pcap"))
    payloads = b"\n".join(packet.payload for packet in read_packets(result))
    assert [one for one in [*SCRAPS, SENDER, "hidden", "example"] if one.encode() in payloads] == []
    return original, result


def shape(path):
    columns = ("name", "size", "state", "command")
    return [[row[one] for one in columns] for row in commands.rows("messages", path)]


@pytest.mark.parametrize("loss", [0, 0.03])
@pytest.mark.parametrize("seed", range(8))
def test_a_stream_cut_anywhere(tmp_path, seed, loss):
    chance = random.Random(seed)
    stream = b"".join(framed(update(chance, number)) for number in range(6))
    original, result = scrubbed(tmp_path, connection(chance, stream, loss))
    assert shape(result) == shape(original) != []
    if not loss:
        copies = {}
        for packet in read_packets(result):
            for offset, byte in enumerate(packet.payload, packet.seq):
                assert copies.setdefault(offset, byte) == byte
        assert len(copies) == len(stream)


@pytest.mark.parametrize("acknowledged", [False, True])
def test_a_segment_sent_again_long_after(tmp_path, acknowledged):
    chance = random.Random(0)
    stream = b"".join(framed(update(chance, number)) for number in range(100))
    frames = connection(chance, b"", 0)
    for at in [*range(0, len(stream), 1448), 0]:
        part = stream[at : at + 1448]
        frames.append(tcp_frame(CLIENT, SERVER, part, len(frames), seq=100 + at, ack=1))
        if acknowledged:
            frames.append(tcp_frame(SERVER, CLIENT, seq=1, ack=100 + at + len(part)))
    original, result = scrubbed(tmp_path, frames)
    assert shape(result) == shape(original) != []
    first, again = [one.payload for one in read_packets(result) if one.seq == 100 and one.length]
    assert first != FILLER * 1448
    assert again == (FILLER * 1448 if acknowledged else first)


@pytest.mark.parametrize("host", ["10.0.0.1", "2001:db8::1"])
def test_a_cut_header_takes_nothing_from_the_next_record(tmp_path, host):
    whole = tcp_frame((host, 40000), (host + "0", 9618), b"JQ" * 40, seq=1)
    records = [(START + size, whole[:size], len(whole)) for size in range(14, len(whole))]
    original = write_pcap(tmp_path / "in.pcap", records)
    scrub(Request((str(original),)), tmp_path / "out", None)
    sizes = {time: len(frame) for time, frame, _ in records}
    kept = read_packets(next((tmp_path / "out").glob("*.pcap")))
    segments = [one for one in kept if one.destination_port == 9618]
    assert segments
    assert all(len(one.payload) == sizes[one.time] - (len(whole) - 80) for one in segments)


@pytest.mark.parametrize("seed", range(8))
def test_datagrams_lost_repeated_and_shuffled(tmp_path, seed):
    chance, frames = random.Random(seed), []
    for number in range(8):
        parts = wire.datagrams(update(chance, number), number)
        parts = [one for one in parts for _ in range(chance.choice([0, 2, *[1] * 10]))]
        frames += chance.sample(parts, len(parts))
    original, result = scrubbed(tmp_path, frames)
    assert shape(result) == shape(original) != []


def test_ip_fragments_and_quotations(tmp_path):
    chance = random.Random(0)
    datagram = udp(4000, 9618, update(chance, 1))
    frames = [
        ethernet(ipv4(SENDER, COLLECTOR, UDP, datagram[at : at + 400], id, 64, at // 8 | more))
        for id in (1, 2)
        for at in range(0, len(datagram), 400)
        for more in [0x2000 if at + 400 < len(datagram) else 0]
        if (id, at) != (2, 400)
    ]
    quotation = struct.pack("!BBHI", 11, 1, 0, 0) + frames[0][14:]
    frames.append(ethernet(ipv4(COLLECTOR, SENDER, ICMP, quotation)))
    original, result = scrubbed(tmp_path, frames)
    assert shape(result) == shape(original) != []
    assert len(read_packets(result)) == 2
    assert not any(scrap.encode() * 3 in result.read_bytes() for scrap in SCRAPS)


def test_a_file_that_looks_like_cedar_is_still_blanked(tmp_path):
    content = framed(ad("JobStatus = 31337", 'Name = "JQJQJQ"')) * 50
    messages = [integer(61001), string("1#JQJQJQ"), integer(1), integer(1), string("JQJQ.txt")]
    messages += [integer(0o644), integer(len(content))]
    stream = framed(messages[0] + messages[1]) + b"".join(map(framed, messages[2:])) + content
    original, result = scrubbed(tmp_path, connection(random.Random(0), stream, 0))
    assert "file contents" in [row[0] for row in shape(original)]
    assert shape(result) == shape(original)
    assert b"31337" not in result.read_bytes()


def test_checksums_do_not_depend_on_what_was_blanked(tmp_path):
    outputs = []
    for number, word in enumerate(("JJJJ", "QQQQ")):
        frame = bytearray(
            udp_frame(CLIENT, SERVER, integer(0) + ad('Name = "a"', f'Cmd = "{word}"'))
        )
        frame[24:26] = frame[40:42] = word[:2].encode()
        original = write_pcap(tmp_path / "in.pcap", timed([bytes(frame)]))
        scrub(Request((str(original),)), tmp_path / str(number), tmp_path / "mapping")
        outputs.append(next((tmp_path / str(number)).glob("*.pcap")).read_bytes())
    assert outputs[0] == outputs[1]
    assert b'Cmd = "xxxx"' in outputs[0]


@pytest.mark.parametrize("name", ["stock-clear-jobs/exec1", "dns-stall/exec1", "ip-fragments/cm"])
def test_damaged_packets_neither_crash_it_nor_show(tmp_path, name):
    chance = random.Random(name)
    records, link_type = read_pcap(PCAPS / f"{name}.pcap.xz")
    damaged = []
    for time, frame, wire_length in records[:700]:
        data = bytearray(frame)
        for _ in range(chance.choice([0, 0, 0, 1, 4])):
            data[chance.randrange(chance.choice([len(data), min(len(data), 80)]))] = (
                chance.randrange(256)
            )
        size = len(data) if chance.random() < 0.97 else chance.randrange(1, len(data))
        damaged.append((time, bytes(data[:size]), wire_length))
    original = write_pcap(tmp_path / "in.pcap", damaged, link_type)
    tally, _ = scrub(Request((str(original),)), tmp_path / "out", None)
    assert tally.kept > len(damaged) // 3
    assert leaks(tmp_path / "out", [b"alice", b"pool.test", b"cclab"]) == []
