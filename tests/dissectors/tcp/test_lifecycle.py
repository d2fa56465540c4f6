"""Openings, endings and port reuse."""

import pytest

from dissectors.packet import ACK, FIN, MILLISECOND, RST, SECOND, SYN
from tests.dissectors.tcp.traffic import CLIENT, HOSTS, SERVER, Wire

OPENING = [(CLIENT, -1, 0, SYN), (SERVER, -1, 0, SYN | ACK), (CLIENT, 0, 0, ACK)]
SERVER_FIN = (SERVER, 0, 0, FIN | ACK)


@pytest.mark.parametrize(
    ("packets", "ending", "ended_by"),
    [
        (OPENING[:1] * 2, "unanswered", None),
        ([OPENING[0], (SERVER, 12345, 0, RST | ACK)], "refused", SERVER),
        ([OPENING[0], (SERVER, 12345, 777, RST | ACK)], "unanswered", None),
        (OPENING, "open", None),
        ([*OPENING, SERVER_FIN], "half closed", SERVER),
        ([*OPENING, SERVER_FIN, (CLIENT, 0, 1, FIN | ACK), (CLIENT, 1, 0, RST)], "closed", SERVER),
        ([*OPENING, SERVER_FIN, (CLIENT, 0, 0, RST)], "reset", SERVER),
        ([*OPENING, (CLIENT, 0, 0, RST)], "reset", CLIENT),
    ],
)
def test_ending(packets, ending, ended_by):
    wire = Wire(handshake=False)
    for side, offset, ack, flags in packets:
        wire.send(side, offset, ack=ack, flags=flags)
    assert (wire.connection.ending, wire.connection.ended_by) == (ending, ended_by)
    assert wire.connection.closed == (ending in ("closed", "reset", "refused"))


def test_handshake_with_a_repeated_syn():
    wire = Wire(handshake=False)
    wire.send(CLIENT, -1, flags=SYN)
    wire.send(CLIENT, -1, flags=SYN, after=SECOND, options=b"\2\4\5\xb4")
    wire.send(SERVER, -1, flags=SYN | ACK)
    wire.send(CLIENT, 0)
    connection = wire.connection
    assert (connection.syns, connection.handshake_rtt) == (2, 2 * MILLISECOND)
    assert connection.connect_time == SECOND + 2 * MILLISECOND
    assert [side.rtt_min for side in connection.sides] == [None, MILLISECOND]
    assert [side.mss for side in connection.sides] == [1460, 0]
    assert (connection.longest_silence, connection.longest_silence_start) == (
        SECOND,
        connection.start,
    )
    assert wire.events == ["syn", "syn", "syn-ack", "established"]


def test_receiver_of_a_first_syn_ack_is_the_opener():
    wire = Wire(handshake=False)
    wire.send(SERVER, -1, flags=SYN | ACK)
    wire.send(CLIENT, 2, b"cd")
    wire.send(CLIENT, 0, b"ab")
    assert (wire.connection.hosts, wire.connection.saw_opening) == (HOSTS, True)
    assert wire.connection.handshake_rtt is None
    assert bytes(wire.stream(CLIENT)) == b"abcd"


def test_data_on_a_syn_is_delivered_once():
    wire = Wire(handshake=False)
    wire.send(CLIENT, -1, b"fast", flags=SYN)
    wire.send(SERVER, -1, ack=4, flags=SYN | ACK)
    wire.send(CLIENT, 4, b" open")
    assert bytes(wire.stream(CLIENT)) == b"fast open"


def test_only_a_new_opening_reuses_the_ports():
    wire = Wire()
    reuses = wire.connection.is_reused_by
    assert not reuses(wire.build(CLIENT, -1, flags=SYN))
    assert not reuses(wire.build(SERVER, -1, flags=SYN | ACK))
    assert not reuses(wire.build(CLIENT, 9999))
    assert reuses(wire.build(CLIENT, 9999, flags=SYN))
    assert reuses(wire.build(SERVER, 9999, ack=7777, flags=SYN | ACK))
    assert not reuses(wire.build(SERVER, 9999, flags=SYN | ACK))


@pytest.mark.parametrize("stray", [5, -5, 2**31])
@pytest.mark.parametrize("place", [1, 2, 3])
def test_a_stray_syn_ack_changes_nothing(stray, place):
    wire = Wire(handshake=False)
    for side, offset, ack, flags in [
        *OPENING[:place],
        (SERVER, stray, 0, SYN | ACK),
        *OPENING[place:],
    ]:
        wire.send(side, offset, ack=ack, flags=flags)
    wire.send(SERVER, 0, b"hello")
    wire.send(CLIENT, 0, b"bye", ack=5)
    wire.connection.finish()
    assert wire.calls == [(SERVER, b"hello"), (CLIENT, b"bye")]
    assert wire.events == ["syn", "syn-ack", "established"]
