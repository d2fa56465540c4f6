"""Loss, probes, round-trip times and what is stuck."""

import statistics

import pytest

from dissectors.packet import ACK, FIN, MILLISECOND, SECOND, SYN
from tests.dissectors.tcp.traffic import CLIENT, SERVER, Wire, stamps


def repeats(direction):
    return direction.retransmissions, direction.spurious_retransmissions, direction.lost_segments


def probed():
    wire = Wire()
    wire.send(CLIENT, 0, b"data", options=stamps(10))
    wire.send(CLIENT, 0, b"data", options=stamps(20))
    return wire


def test_tail_probe_is_not_loss_until_the_ack_says_so():
    wire = probed()
    assert repeats(wire.client) == (1, 0, 0)
    wire.send(SERVER, 0, ack=4, options=stamps(1, echo=20))
    assert repeats(wire.client) == (1, 0, 1)
    assert wire.client.first_loss_frame == 5
    assert wire.client.rtt_median() is None


def test_echo_of_the_first_copy_makes_a_repeat_spurious():
    wire = probed()
    wire.send(SERVER, 0, ack=4, options=stamps(1, echo=10))
    assert repeats(wire.client) == (1, 1, 0)


def test_dsack_takes_a_loss_back():
    wire = probed()
    wire.send(SERVER, 0, ack=4)
    wire.send(SERVER, 0, ack=4, options=wire.sack((0, 4)))
    assert repeats(wire.client) == (1, 1, 0)
    assert wire.client.first_loss_frame is None


def test_repeat_of_selectively_acknowledged_data_is_spurious():
    wire = Wire()
    wire.send(CLIENT, 0, b"lost")
    wire.send(CLIENT, 4, b"fine")
    wire.send(SERVER, 0, options=wire.sack((4, 8)))
    wire.send(CLIENT, 0, b"lost")
    wire.send(CLIENT, 4, b"fine")
    assert repeats(wire.client) == (2, 1, 1)


def test_repeat_of_acknowledged_data_is_spurious():
    wire = Wire()
    wire.send(CLIENT, 0, b"data")
    wire.send(SERVER, 0, ack=4)
    wire.send(CLIENT, 0, b"data")
    assert repeats(wire.client) == (1, 1, 0)


@pytest.mark.parametrize(
    ("beyond", "filler", "lost"),
    [
        ({"options": stamps(5)}, {"options": stamps(6)}, 1),
        ({"options": stamps(5)}, {"options": stamps(4), "after": SECOND}, 0),
        ({"ip_id": 65535}, {"ip_id": 2, "after": 1}, 1),
        ({"ip_id": 2}, {"ip_id": 65535, "after": SECOND}, 0),
        ({}, {"after": 10 * MILLISECOND}, 1),
        ({}, {"after": 1}, 0),
    ],
)
def test_hole_filled_by_resending_is_loss_and_by_reordering_is_not(beyond, filler, lost):
    wire = Wire()
    wire.send(CLIENT, 4, b"tail", **beyond)
    wire.send(SERVER, 0, after=1)
    wire.send(CLIENT, 0, b"head", **filler)
    assert (wire.client.lost_segments, wire.client.out_of_order) == (lost, 1 - lost)


def test_packets_recorded_twice_count_only_as_volume():
    wire = Wire()
    wire.send(CLIENT, 0, b"data")
    wire.send(CLIENT, 0, b"data", duplicate=True)
    assert (wire.client.packets, wire.client.bytes, wire.connection.duplicates) == (4, 8, 1)
    assert (wire.client.data_segments, wire.client.retransmissions) == (1, 0)


@pytest.mark.parametrize(("offset", "probe"), [(3, b""), (4, b"m")])
def test_window_probes_are_not_retransmissions(offset, probe):
    wire = Wire()
    wire.send(CLIENT, 0, b"data")
    for _ in range(3):
        wire.send(SERVER, 0, ack=4, window=0)
        wire.send(CLIENT, offset, probe)
    assert wire.connection.sides[SERVER].window_closed
    wire.send(SERVER, 0, ack=4)
    wire.send(CLIENT, 4, b"more")
    assert bytes(wire.stream(CLIENT)) == b"datamore"
    assert (wire.client.window_probes, wire.client.retransmissions) == (3, 0)
    assert wire.connection.sides[SERVER].zero_windows == 3
    assert wire.events == ["zero window"] + ["window probe"] * 3


def test_probe_byte_sent_again_once_the_window_opens_is_not_loss():
    wire = Wire()
    wire.send(SERVER, 0, window=0)
    wire.send(CLIENT, 0, b"m")
    wire.send(SERVER, 0)
    wire.send(CLIENT, 0, b"m")
    wire.send(SERVER, 0, ack=1)
    assert (wire.calls, repeats(wire.client)) == ([(CLIENT, b"m")], (0, 0, 0))


def test_one_sided_capture_is_not_stuck():
    wire = Wire(handshake=False)
    wire.send(CLIENT, -1, flags=SYN)
    wire.send(CLIENT, 0)
    for _ in range(3):
        wire.send(CLIENT, -1, after=60 * SECOND)
    assert (wire.client.keepalives, wire.client.stuck()) == (3, None)


def test_round_trip_times_of_a_long_transfer():
    wire = Wire()
    for n in range(3000):
        wire.send(CLIENT, 2 * n, b"ab")
        wire.send(SERVER, 0, ack=2 * n + 2, after=2 * MILLISECOND + n * 1000)
    assert wire.client.rtt_min == MILLISECOND
    assert wire.client.rtt_median() == pytest.approx(3.5 * MILLISECOND, rel=0.02)
    assert wire.client.largest_acked == 2


@pytest.mark.parametrize(
    ("offset", "payload", "flags"), [(0, b"data", ACK), (0, b"", ACK | FIN), (-1, b"", ACK)]
)
def test_unanswered_repeats_are_stuck_until_acknowledged(offset, payload, flags):
    wire = Wire()
    first = wire.send(CLIENT, offset, payload, flags=flags, after=300 * SECOND)
    assert wire.client.stuck() is None
    for _ in range(2):
        last = wire.send(CLIENT, offset, payload, flags=flags, after=SECOND)
    stuck = wire.client.stuck()
    assert (stuck.since, stuck.frame, stuck.last_time) == (first.time, first.frame, last.time)
    assert (stuck.attempts, stuck.size, stuck.silence_before) == (3, len(payload), 300 * SECOND)
    assert not stuck.peer_heard_since
    assert not stuck.later_data_arrived
    assert wire.connection.longest_survived_silence < SECOND
    wire.send(SERVER, 0, ack=len(payload) + bool(flags & FIN))
    assert wire.client.stuck() is None
    assert wire.connection.longest_survived_silence == 300 * SECOND


def test_duplicate_acks_show_that_later_data_arrived():
    wire = Wire()
    wire.send(CLIENT, 0, bytes(1400))
    wire.send(CLIENT, 1400, b"small")
    wire.send(SERVER, 0)
    wire.send(CLIENT, 0, bytes(1400), after=SECOND)
    assert wire.client.stuck().later_data_arrived
    assert wire.client.stuck().peer_heard_since


def test_keepalives_from_both_ends_that_are_answered_are_not_stuck():
    wire = Wire()
    for side in (CLIENT, SERVER) * 3:
        wire.send(side, -1, after=60 * SECOND)
        wire.send(1 - side, 0)
    assert [(side.keepalives, side.stuck()) for side in wire.connection.sides] == [(3, None)] * 2


@pytest.mark.parametrize("count", range(1, 9))
def test_the_median_of_a_few_round_trip_times_is_exact(count):
    wire, times = Wire(), [7, 2, 9, 4, 30, 1, 12, 5][:count]
    for n, time in enumerate(times):
        wire.send(CLIENT, 2 * n, b"ab")
        wire.send(SERVER, 0, ack=2 * n + 2, after=time * MILLISECOND)
    assert wire.client.rtt_median() == statistics.median(times) * MILLISECOND
