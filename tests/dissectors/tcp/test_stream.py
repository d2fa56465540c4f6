"""Reassembly: each byte once and in order, and gaps where bytes are missing."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dissectors.limits import MIB, OUT_OF_ORDER_BYTES, OUT_OF_ORDER_BYTES_PER_STREAM
from dissectors.packet import ACK, FIN, PSH, RST, SECOND, SYN
from tests.dissectors.tcp.traffic import CLIENT, SERVER, Wire

quick = settings(max_examples=200, derandomize=True, deadline=None, database=None)
TEXTS = (bytes(range(100)), bytes(range(100, 200)))
origins = st.tuples(*[st.integers(2**32 - 100, 2**32 - 1) | st.integers(0, 2**32 - 1)] * 2)


@quick
@given(origins, st.lists(st.tuples(*map(st.integers, (0, 0, 1), (1, 99, 40))), max_size=40))
def test_any_segments_give_the_first_copy_of_each_byte(origins, segments):
    wire = Wire(origins)
    model = ({}, {})
    for number, (side, start, size) in enumerate(segments):
        wire.send(side, start, bytes([number]) * size)
        for offset in range(start, start + size):
            model[side].setdefault(offset, number)
    wire.connection.finish()
    for side, seen in enumerate(model):
        assert wire.stream(side) == [seen.get(i) for i in range(max(seen, default=-1) + 1)]
    assert wire.frames == [data[0] + 4 for _, data in wire.calls if isinstance(data, bytes)]
    assert wire.budget.held == 0


@quick
@given(origins, st.data())
def test_capture_loss_in_a_dialogue_keeps_the_order_and_is_not_network_loss(origins, data):
    wire = Wire(origins)
    position, model = [0, 0], []
    for turn in range(data.draw(st.integers(1, 5))):
        side = turn % 2
        segments = []
        for size in data.draw(st.lists(st.integers(2, 6), min_size=1, max_size=5)):
            text = TEXTS[side][position[side] : position[side] + size]
            missed = data.draw(st.booleans())
            model += [(side, None if missed else byte) for byte in text]
            segments += [] if missed else [(position[side], text)]
            position[side] += size
        for start, text in data.draw(st.permutations(segments)):
            wire.send(side, start, text, ack=position[1 - side], after=1000)
        wire.send(1 - side, position[1 - side], ack=position[side], after=SECOND)
        wire.send(1 - side, position[1 - side], ack=position[side], after=SECOND)
    wire.connection.finish()
    assert model == [
        (side, byte)
        for side, item in wire.calls
        for byte in (item if isinstance(item, bytes) else [None] * item)
    ]
    for side, direction in enumerate(wire.connection.sides):
        assert direction.uncaptured_bytes == model.count((side, None))
        assert (direction.lost_segments, direction.hole_since) == (0, None)


numbers = st.integers(-3, 30) | st.integers(-(2**31), 2**31) | st.integers(0, 200_000)
garbage = st.tuples(
    st.integers(0, 1),
    numbers,
    st.binary(max_size=8),
    numbers,
    st.sampled_from([ACK, ACK, ACK, ACK | FIN, SYN, SYN | ACK, RST, 0, FIN, 0x3F]),
    st.sampled_from([0, 1000, SECOND, -SECOND, 20 * SECOND]),
    st.sampled_from([0, 1000]),
    st.binary(max_size=12) | st.binary(min_size=8, max_size=8).map(b"\1\1\5\x0a\1\1".__add__),
)


@quick
@given(st.booleans(), st.lists(garbage, min_size=1, max_size=30))
def test_garbage_leaves_the_books_balanced(handshake, packets):
    wire = Wire(handshake=handshake)
    for *arguments, window, options in packets:
        wire.send(*arguments, window=window, options=options)
    wire.connection.finish()
    assert wire.budget.held == 0
    for side, direction in enumerate(wire.connection.sides):
        items = [item for sender, item in wire.calls if sender == side]
        assert sum(i if isinstance(i, int) else len(i) for i in items) == direction.sent
        assert 0 <= direction.lost_segments <= direction.retransmissions <= direction.data_segments


def test_missed_request_bytes_are_settled_before_the_reply():
    wire = Wire()
    wire.send(CLIENT, 5, b"tail")
    wire.send(SERVER, 0, b"reply", ack=12)
    assert wire.calls == [(CLIENT, 5), (CLIENT, b"tail"), (CLIENT, 3), (SERVER, b"reply")]


def test_ack_recorded_just_before_its_data_makes_no_gap():
    wire = Wire()
    wire.send(SERVER, 0, ack=8)
    wire.send(CLIENT, 4, b"5678")
    wire.send(CLIENT, 0, b"1234")
    assert wire.calls == [(CLIENT, b"1234"), (CLIENT, b"5678")]
    assert (wire.client.uncaptured_bytes, wire.client.retransmissions) == (0, 0)


def test_missed_fin_is_not_a_missed_byte():
    wire = Wire()
    wire.send(CLIENT, 0, b"data")
    wire.send(SERVER, 0, ack=5, flags=ACK | FIN)
    wire.send(CLIENT, 5, ack=1, after=SECOND)
    wire.connection.finish()
    assert wire.calls == [(CLIENT, b"data")]


def test_clipped_bytes_become_a_gap_of_their_own_kind():
    wire = Wire()
    wire.send(CLIENT, 10, b"cd", length=10)
    wire.send(CLIENT, 0, b"ab", length=10)
    assert [item for _, item in wire.calls] == [b"ab", 8, b"cd", 8]
    assert (wire.client.clipped_bytes, wire.client.uncaptured_bytes) == (16, 0)


def test_one_sided_capture_stops_waiting_for_a_hole():
    wire = Wire(handshake=False)
    wire.send(CLIENT, 0, b"one")
    wire.send(CLIENT, 6, b"three")
    wire.send(CLIENT, 11, b"four", after=60 * SECOND)
    assert [item for _, item in wire.calls] == [b"one", 3, b"three", b"four"]


def test_hole_is_described_while_it_is_filled_and_after_finish():
    wire = Wire()
    beyond = wire.send(CLIENT, 4, b"late")
    wire.send(SERVER, 0)
    seen = []
    wire.calls = type("Spy", (), {"append": lambda *_: seen.append(wire.client.hole_since)})()
    wire.send(CLIENT, 0, b"head", after=60 * SECOND)
    assert seen == [beyond.time] * 2
    assert wire.client.hole_since is None
    assert wire.events == ["out of order", "retransmission", "hole filled"]
    beyond = wire.send(CLIENT, 11, b"more")
    wire.connection.finish()
    hole = (wire.client.hole_since, wire.client.hole_size, wire.client.hole_frame)
    assert hole == (beyond.time, 3, beyond.frame)


def test_hole_that_never_fills_is_given_up_at_the_limit():
    wire = Wire()
    block = bytes(60_000)
    for start in range(10, OUT_OF_ORDER_BYTES_PER_STREAM + MIB, len(block)):
        wire.send(CLIENT, start, block, after=1)
        assert wire.budget.held <= OUT_OF_ORDER_BYTES_PER_STREAM
    assert wire.calls[:2] == [(CLIENT, 10), (CLIENT, block)]
    assert wire.budget.overruns.counts == {"out-of-order bytes": 1}


def test_connections_share_one_budget():
    budget = Wire().budget
    block = bytes(MIB)
    for _ in range(OUT_OF_ORDER_BYTES // MIB + 1):
        wire = Wire(budget=budget)
        wire.send(CLIENT, 10, block)
    assert budget.held <= OUT_OF_ORDER_BYTES
    assert wire.calls == [(CLIENT, 10), (CLIENT, block)]


def test_ignoring_payload_frees_it_and_keeps_measuring():
    wire = Wire()
    wire.send(CLIENT, 4, bytes(50_000))
    wire.connection.ignore_payload()
    wire.send(CLIENT, 50_004, bytes(50_000))
    assert wire.budget.held < 1000
    wire.send(CLIENT, 0, b"head", after=SECOND)
    assert (wire.calls, wire.client.lost_segments, wire.client.sent) == ([], 1, 100_004)


@pytest.mark.parametrize("wild", [100_000, 2**30, -(2**30), -500_000])
@pytest.mark.parametrize("flags", [ACK, ACK | FIN, RST])
def test_wild_numbers_cost_only_their_packets(wild, flags):
    wire = Wire()
    for start in (0, 4, 8):
        wire.send(CLIENT, wild + start, b"junk", flags=flags)
        wire.send(SERVER, 0, ack=wild)
        wire.send(CLIENT, start, b"good", after=SECOND)
        wire.send(SERVER, 0, ack=start + 4)
    wire.connection.finish()
    assert wire.calls == [(CLIENT, b"good")] * 3
    assert (wire.connection.ending, wire.client.retransmissions) == ("open", 0)


@pytest.mark.parametrize("jump", [MIB, 2**30, 3 * 2**30])
def test_stream_resumes_after_the_capture_missed_a_lot(jump):
    wire = Wire()
    for start in range(jump, jump + 40, 4):
        wire.send(CLIENT, start, b"data")
        wire.send(SERVER, 0, ack=start + 4)
    wire.connection.finish()
    (_, missed), *rest = wire.calls
    assert len(rest) >= 9
    assert missed + 4 * len(rest) == jump + 40
    assert (wire.client.uncaptured_bytes, wire.client.lost_segments) == (missed, 0)


@pytest.mark.parametrize("probe", [b"", b"\0"])
def test_joining_at_a_keepalive_invents_nothing(probe):
    wire = Wire(handshake=False)
    for _ in range(2):
        wire.send(CLIENT, -1, probe, after=SECOND)
        wire.send(SERVER, 0)
    wire.send(CLIENT, 0, b"update")
    wire.connection.finish()
    assert wire.calls == [(CLIENT, b"update")]
    assert wire.client.keepalives >= 1
    assert wire.client.stuck() is None
    assert not wire.connection.saw_opening


def test_joining_at_a_retransmission_blames_neither_network_nor_capture():
    wire = Wire(handshake=False)
    wire.send(CLIENT, 0, b"again", flags=ACK | PSH)
    wire.send(SERVER, 0, ack=50)
    wire.send(CLIENT, 50, b"new")
    wire.send(CLIENT, -5, b"older")
    wire.connection.finish()
    assert [item for _, item in wire.calls] == [b"again", 45, b"new"]
    assert (wire.client.lost_segments, wire.client.uncaptured_bytes) == (0, 0)


def test_joining_with_data_in_flight_makes_no_gap():
    wire = Wire(handshake=False)
    wire.send(SERVER, 0, ack=0)
    wire.send(CLIENT, 3000, b"data")
    wire.send(SERVER, 0, ack=1500)
    wire.connection.finish()
    assert [item for _, item in wire.calls] == [b"data"]
