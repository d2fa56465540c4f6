from functools import cache

import pytest

from dissectors.packet import MILLISECOND, SECOND
from tests.captures import read_pcap, tcp_frame, timed, udp_frame
from tests.dissectors.network.helpers import A4, A6, B4, B6, decode
from tests.recordings import capture

FAMILIES = pytest.mark.parametrize(("a", "b"), [(A4, B4), (A6, B6)])
RECORDINGS = pytest.mark.parametrize(
    "recording", [("tcp-loss", "submit"), ("ipv6-skew", "submit"), ("udp-loss", "exec1")]
)


@cache
def records_of(recording):
    return read_pcap(capture(*recording))[0]


def verdicts(frames, link_type=1, step=100_000):
    return [int(packet.duplicate) for packet in decode(timed(frames, step), link_type)]


def forwarded(frame):
    at = 21 if frame[12] == 0x86 else 22
    return frame[:at] + bytes([(frame[at] - 1) % 256]) + frame[at + 1 :]


def tagged(frame):
    return frame[:12] + b"\x81\0\0\5" + frame[12:]


@RECORDINGS
def test_a_plain_recording_has_none(recording):
    assert not any(packet.duplicate for packet in decode(records_of(recording)))


@RECORDINGS
@pytest.mark.parametrize(
    ("delay", "change"), [(0, bytes), (300_000, bytes), (5_000, tagged), (2_000_000, forwarded)]
)
def test_a_doubled_recording_has_each_packet_once(recording, delay, change):
    records = records_of(recording)
    copies = [(time + delay, change(frame), 0) for time, frame, _ in records]
    packets = decode(sorted(records + copies, key=lambda record: record[0]))
    originals = [(packet.time, packet.seq) for packet in packets if not packet.duplicate]
    assert len(packets) == 2 * len(originals)
    assert sorted(originals) == sorted((packet.time, packet.seq) for packet in decode(records))


@FAMILIES
def test_three_recordings_of_each_packet(a, b):
    frames = [tcp_frame(a, b, b"x", seq=1), tcp_frame(a, b, seq=2), tcp_frame(a, b, seq=2, ack=5)]
    assert verdicts([frame for frame in frames for _ in range(3)], step=2000) == [0, 1, 1] * 3


@FAMILIES
def test_a_retransmission_after_a_time_out_is_none(a, b):
    assert verdicts([tcp_frame(a, b, b"x", ip_id=5)] * 2, step=200 * MILLISECOND) == [0, 0]


@FAMILIES
@pytest.mark.parametrize("ip_id", [0, 1])
def test_repeats_by_a_sender_that_does_not_number_its_packets(a, b, ip_id):
    data = [tcp_frame(a, b, b"x", seq=seq, ip_id=ip_id) for seq in (1, 2, 3, 2)]
    acks = [tcp_frame(b, a, ack=ack, ip_id=ip_id) for ack in (0, 1, 2, 2, 2, 2)]
    frames = data[:3] + acks + data[3:]
    assert verdicts(frames) == [0] * 10
    assert verdicts([frame for frame in frames for _ in range(2)]) == [0, 1] * 10


def test_runs_of_repeated_acks_one_after_another():
    acks = [0, 1, 2] + [ack for ack in range(3, 9) for _ in range(3)]
    assert not any(verdicts([tcp_frame(A6, B6, ack=ack) for ack in acks], step=4000))


def test_the_ip_id_tells_a_copy_from_a_repeat():
    assert verdicts([tcp_frame(A4, B4, ip_id=n) for n in (1, 2, 3, 3, 4)]) == [0, 0, 0, 1, 0]


def test_a_copy_on_another_interface_stands_out():
    def on(interface, ack):
        return (
            b"\x86\xdd\0\0\0\0\0" + bytes([interface]) + bytes(12) + tcp_frame(A6, B6, ack=ack)[14:]
        )

    assert verdicts([on(1, 1), on(1, 2), on(1, 3), on(2, 3), on(1, 3)], 276) == [0, 0, 0, 1, 0]


@pytest.mark.parametrize("change", [{"seq": 9, "ack": 1}, {"flags": 0x11}, {"window": 7}])
def test_segments_that_differ_in_one_field_are_no_copies(change):
    first, other = (tcp_frame(A6, B6, b"x", **{"seq": 1, "ack": 9} | one) for one in ({}, change))
    assert verdicts([first, other, first, other], step=0) == [0, 0, 1, 1]


def test_a_copy_that_waited_in_a_router():
    frame = udp_frame(A4, B4, b"x", ip_id=9)
    assert verdicts([frame, forwarded(frame)], step=SECOND // 2) == [0, 1]


@FAMILIES
@pytest.mark.parametrize("size", [100, 9000])
def test_datagrams_that_differ_only_in_their_last_byte(a, b, size):
    frames = [udp_frame(a, b, bytes(size) + bytes([last])) for last in (1, 2, 3)]
    assert verdicts(frames + frames, step=0) == [0, 0, 0, 1, 1, 1]


def test_copies_that_the_snap_length_cut_differently():
    frame = udp_frame(A4, B4, bytes(range(200)), ip_id=9)
    records = [(0, copy[:96], len(copy)) for copy in (frame, tagged(frame))]
    assert [packet.duplicate for packet in decode(records)] == [False, True]
