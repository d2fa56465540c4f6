"""One direction recorded late."""

from collections import Counter

import pytest

from condorcap.capture.files import Capture
from condorcap.capture.info import CaptureInfo
from condorcap.traffic.analyzer import Analyzer
from dissectors.network.order import CausalOrder
from dissectors.packet import ACK, ICMP, MILLISECOND, SECOND, SYN
from tests.captures import ethernet, ipv4, read_pcap, tcp_frame, timed, udp_frame, write_pcap
from tests.dissectors.network.helpers import A4, B4, decode
from tests.recordings import capture

RESOLVER = ("10.0.0.9", 53)
SYN_FRAME = tcp_frame(A4, B4, seq=99, flags=SYN, ip_id=5)
EXCHANGES = {
    "opening": (SYN_FRAME, tcp_frame(B4, A4, seq=7, ack=100, flags=SYN | ACK)),
    "data": (tcp_frame(A4, B4, b"ask", seq=100, ack=8), tcp_frame(B4, A4, b"yes", seq=8, ack=103)),
    "dns": (udp_frame(A4, RESOLVER, b"id?"), udp_frame(RESOLVER, A4, b"id!")),
    "icmp": (SYN_FRAME, ethernet(ipv4(B4[0], A4[0], ICMP, b"\3\12" + bytes(6) + SYN_FRAME[14:]))),
}


@pytest.mark.parametrize("name", EXCHANGES)
@pytest.mark.parametrize(("delay", "frames"), [(5, [2, 1]), (300, [1, 2])])
def test_a_question_goes_before_its_answer_unless_it_is_far_behind(name, delay, frames):
    order = CausalOrder()
    packets = decode(timed(EXCHANGES[name][::-1], step=delay * MILLISECOND))
    arranged = [p for packet in packets for p in order.arrange([packet])] + order.flush()
    assert [packet.frame for packet in arranged] == frames
    assert arranged[0].time <= arranged[1].time


@pytest.mark.parametrize("jump", [3600 * SECOND, -3600 * SECOND])
@pytest.mark.parametrize("cut", range(1, 9))
def test_a_wild_time_is_put_right_wherever_a_chunk_ends(jump, cut):
    packets = decode(timed([udp_frame(A4, B4, b"%d" % n) for n in range(9)]))
    expected = [packets[3].time if n == 4 else one.time for n, one in enumerate(packets)]
    packets[4].time += jump
    order, analyzer, times = CausalOrder(), Analyzer(CaptureInfo()), []
    analyzer.hooks.packet.append(lambda flow, packet: times.append(packet.time))
    for batch in (order.arrange(packets[:cut]), order.arrange(packets[cut:]), order.flush()):
        analyzer.feed(batch)
    assert times == expected


def seen(path):
    source, found = Capture([path]), Counter()
    analyzer = Analyzer(source.info)
    analyzer.hooks.message.append(lambda flow, m: found.update([(flow.client, m.name, m.state)]))
    analyzer.hooks.flow_closed.append(lambda flow: found.update([(flow.client, flow.commands)]))
    for batch in source.batches():
        analyzer.feed(batch)
    analyzer.finish()
    return found, analyzer.coverage.missed_segments


@pytest.mark.parametrize("micros", [50, 1000, 30_000])
@pytest.mark.parametrize("inbound", [False, True])
def test_a_recording_reads_the_same(tmp_path, micros, inbound):
    path = capture("healthy-clear", "exec1")
    records, link_type = read_pcap(path)
    senders = {packet.frame: packet.source for packet in decode(records, link_type)}
    late = [
        (time + micros * 1000 if (senders.get(n) == "10.77.3.10") != inbound else time, *rest)
        for n, (time, *rest) in enumerate(records, 1)
    ]
    late.sort(key=lambda record: record[0])
    clean, _ = seen(path)
    assert sum(clean.values()) > 100
    assert seen(write_pcap(tmp_path / "late.pcap", late, link_type)) == (clean, 0)
