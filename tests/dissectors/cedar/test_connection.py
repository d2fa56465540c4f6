import struct
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dissectors import limits
from dissectors.cedar.connection import CedarConnection
from dissectors.cedar.context import Context
from tests.wire import ad, framed, integer, update

UPDATES = [framed(update(f"slot{n}", n, padding=20 * n)) for n in range(1, 8)]
STREAM = b"".join(UPDATES)
NAMES = [f"slot{n}" for n in range(1, 8)]

seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)
cuts = st.lists(st.integers(0, len(STREAM)), max_size=30)


def decode(steps, from_start=True, expected=False, context=None):
    """A step is (side, bytes), or (side, the size of a gap)."""
    context = context or Context(limits.Overruns())
    connection = CedarConnection(context, from_start, 0, expected)
    for frame, (side, step) in enumerate(steps, 1):
        if isinstance(step, int):
            connection.gap(side, step, frame, frame)
        elif step:
            connection.data(side, step, frame, frame)
    connection.finish()
    assert context.stream_bytes == 0
    return connection


def segments(data, at):
    edges = sorted({0, len(data), *(min(cut, len(data)) for cut in at)})
    return [(0, data[start:end]) for start, end in pairwise(edges)]


def whole_updates(connection):
    return [one.ads[0].text("Name") for one in connection.messages if one.state == "clear"]


@seeded
@given(cuts)
def test_any_segmentation_gives_the_same_messages(at):
    connection = decode(segments(STREAM, at))
    assert whole_updates(connection) == NAMES
    assert [one.wire_size for one in connection.messages] == list(map(len, UPDATES))


def test_byte_by_byte():
    assert whole_updates(decode(segments(STREAM, range(len(STREAM))))) == NAMES


@seeded
@given(st.integers(1, len(STREAM) - 1), cuts)
def test_joining_anywhere_gives_every_later_message(start, at):
    connection = decode(segments(STREAM[start:], at), from_start=False, expected=True)
    later = [name for n, name in enumerate(NAMES) if sum(map(len, UPDATES[:n])) >= start]
    assert whole_updates(connection) == later
    assert sum(one.wire_size for one in connection.messages) == len(STREAM) - start


@seeded
@given(st.integers(20, len(STREAM) - 1), st.integers(1, 6000))
def test_a_hole_costs_only_the_messages_that_it_touches(start, size):
    end = min(start + size, len(STREAM))
    connection = decode([(0, STREAM[:start]), (0, end - start), (0, STREAM[end:])])
    edges = [sum(map(len, UPDATES[:n])) for n in range(len(UPDATES) + 1)]
    spared = [n for n, (a, b) in zip(NAMES, pairwise(edges), strict=True) if b <= start or a >= end]
    assert whole_updates(connection) == spared


def test_joining_a_stream_whose_frames_carry_a_mac():
    signed = b"".join(framed(update(name, 1, padding=90), b"\x99" * 16) for name in NAMES)
    assert whole_updates(decode([(0, signed[700:])], from_start=False)) == NAMES[1:]


@pytest.mark.parametrize(
    "opening",
    [
        b"GET / HTTP/1.1\r\n\r\n",
        b"\x16\x03\x01\x02\x00" + bytes(512),
        framed(b"not a command at all"),
    ],
    ids=["http", "tls", "framed text"],
)
def test_other_protocols_are_foreign_even_on_the_collectors_port(opening):
    connection = decode([(0, opening)], expected=True)
    assert (connection.foreign, connection.recognised) == (True, False)


def test_a_frame_that_claims_four_gigabytes_costs_only_itself():
    context = Context(limits.Overruns())
    liar = struct.pack("!BI", 1, 2**32 - 1) + b"x" * 100
    connection = decode([(0, UPDATES[0] + liar + b"".join(UPDATES[1:]))], context=context)
    assert whole_updates(connection) == NAMES
    assert context.overruns.counts == {"frame size": 1}


def test_a_message_past_the_limit_is_measured_but_not_held():
    context = Context(limits.Overruns())
    frame = struct.pack("!BI", 0, limits.FRAME_SIZE) + bytes(limits.FRAME_SIZE)
    count = limits.MESSAGE_SIZE // limits.FRAME_SIZE + 2
    steps = [(0, UPDATES[0]), *[(0, frame)] * count, (0, framed(b"end") + UPDATES[1])]
    connection = decode(steps, context=context)
    assert whole_updates(connection) == NAMES[:2]
    assert connection.messages[1].size == count * limits.FRAME_SIZE + 3
    assert context.overruns.counts == {"message size": 1}


def test_unfinished_messages_past_their_limit_cost_only_those_that_must_be_held():
    context = Context(limits.Overruns())
    connection = CedarConnection(context, True, 0, True)
    context.stream_bytes = limits.UNFINISHED_MESSAGE_BYTES + 1  # in other connections
    for frame, data in enumerate([UPDATES[0], UPDATES[1][:50], UPDATES[1][50:], UPDATES[2]], 1):
        connection.data(0, data, frame, frame)
    assert whole_updates(connection) == [NAMES[0], NAMES[2]]
    assert [one.wire_size for one in connection.messages] == list(map(len, UPDATES[:3]))
    assert context.overruns.counts == {"bytes in unfinished messages": 1}


def handshake(*steps, authentication="YES"):
    request = integer(60010) + ad("Command = 5", 'NewSession = "YES"')
    policy = ad('Enact = "YES"', f'Authentication = "{authentication}"', 'Integrity = "NO"')
    talk = [(0, request), (1, policy), *steps]
    return decode(
        [(side, framed(one if isinstance(one, bytes) else integer(one))) for side, one in talk]
    )


def test_a_status_of_zero_is_not_an_empty_offer():
    verdict = ad('Sid = "s"', 'User = "me"', 'ReturnCode = "AUTHORIZED"')
    session = handshake(
        (0, 4), (1, 4), (1, b"/tmp/FS_x\0"), (0, 0), (1, 0), (1, 0), (1, verdict)
    ).session
    assert (session.outcome, session.method, session.user) == ("authorized", "FS", "me")


def test_the_only_method_fails():
    session = handshake(
        (0, 4), (1, 4), (1, b"/tmp/FS_x\0"), (0, 0), (1, -1), (0, 0), (1, 0)
    ).session
    assert (session.outcome, session.method, session.methods_tried) == (
        "authentication failed",
        None,
        ("FS",),
    )


def test_a_denial_in_clear():
    verdict = ad('Sid = "s"', 'ReturnCode = "DENIED"')
    assert handshake((1, verdict), authentication="NO").session.outcome == "denied"


def test_a_forgotten_session():
    request = integer(60010) + ad("Command = 5", 'UseSession = "YES"', "ResumeResponse = true")
    steps = [(0, framed(request)), (1, framed(ad('ReturnCode = "SID_NOT_FOUND"')))]
    assert decode(steps).session.outcome == "session not found"
