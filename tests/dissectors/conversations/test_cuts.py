"""Real connections, begun or holed at every one of their packets."""

import pytest

from dissectors.cedar.message import NOBODY
from tests.dissectors.conversations.replay import keyring, only_flow, packets_in
from tests.recordings import logs

CONNECTIONS = [
    *[
        (command, "job-variety", "submit", False)
        for command in (
            "NEGOTIATE", "REQUEST_CLAIM", "ACTIVATE_CLAIM", "FILETRANS_UPLOAD", "ACT_ON_JOBS",
            "FILETRANS_DOWNLOAD", "QMGMT_WRITE_CMD", "QUERY_JOB_ADS_WITH_AUTH", "RECYCLE_SHADOW",
        )
    ],
    ("CCB_REGISTER", "ccb-nat", "exec1", False),
    ("ACTIVATE_CLAIM", "ccb-nat", "exec1", False),
    *[
        (command, "secure-keys", "submit", opened)
        for command in ("REQUEST_CLAIM", "ACTIVATE_CLAIM", "FILETRANS_UPLOAD")
        for opened in (False, True)
    ],
]  # fmt: skip
VAGUE = ("call", "reply")


def with_data(packets):
    return [packet for packet in packets if packet.length]


def without(packets, *missing):
    return [packet for packet in packets if not any(packet is one for one in missing)]


def whole_names(messages):
    return [one.name for one in messages if one.name and not one.damaged and not one.handshake]


@pytest.mark.parametrize(("command", "scenario", "host", "opened"), CONNECTIONS)
def test_a_cut_never_makes_one_message_pass_for_another(command, scenario, host, opened):
    keys = keyring(logs(scenario, "exec1")) if opened else None
    packets = packets_in(command, scenario, host)
    truth = {}
    for one in only_flow(packets, keys):
        truth.setdefault((one.frame, one.size), []).append(one)
    data = with_data(packets)
    cuts = [packets[packets.index(first) :] for first in data]
    cuts += [without(packets, *data[at : at + size]) for at in range(len(data)) for size in (1, 3)]
    checked = 0
    for cut in cuts:
        for one in only_flow(cut, keys):
            if one.state == "partial" or (one.frame, one.size) not in truth:
                continue
            checked += 1
            same = truth[one.frame, one.size]
            assert one.encrypted or one.name in VAGUE or (one.name and one.undecoded == 0)
            assert one.name in (None, *VAGUE, *[real.name for real in same])
            assert not one.answers or any(real.answers for real in same)
            assert one.turn == NOBODY or one.queued or any(real.turn != NOBODY for real in same)
    assert checked > len(data)


@pytest.mark.parametrize(
    ("command", "scenario", "host", "first", "unplaced"),
    [
        ("NEGOTIATE", "job-variety", "submit", "PERMISSION_AND_AD", 0),
        ("REQUEST_CLAIM", "job-variety", "submit", "claim request", 0),
        ("ACTIVATE_CLAIM", "job-variety", "submit", "activation", 0),
        ("ACTIVATE_CLAIM", "job-variety", "submit", "register_job_info", 0),
        ("FILETRANS_UPLOAD", "job-variety", "submit", "transfer header", 0),
        ("FILETRANS_UPLOAD", "job-variety", "submit", "next item", 1),
        ("QMGMT_WRITE_CMD", "job-variety", "submit", "SetAttribute", 0),
        ("CCB_REGISTER", "ccb-nat", "exec1", "forwarded request", 0),
    ],
)
def test_a_late_start_decodes_all_that_follows(command, scenario, host, first, unplaced):
    packets = packets_in(command, scenario, host)
    whole = only_flow(packets)
    at = [one.name for one in whole].index(first)
    late = only_flow([packet for packet in packets if packet.frame >= whole[at].frame])
    assert whole_names(late) == whole_names(whole[at + unplaced :])


def test_a_hole_in_a_file_costs_that_file_alone():
    packets = packets_in("FILETRANS_UPLOAD", "job-variety", "submit")
    whole = only_flow(packets)
    largest = max(whole, key=lambda one: one.size)
    inside = [
        packet
        for packet in with_data(packets)
        if largest.frame <= packet.frame <= largest.last_frame
    ]
    assert len(inside) > 20
    for packet in inside:
        messages = only_flow(without(packets, packet))
        assert [(one.name, one.size) for one in messages] == [(one.name, one.size) for one in whole]
        assert [one.size for one in messages if one.state != "clear"] == [largest.size]


def test_after_a_lost_size_the_next_file_is_found():
    packets = packets_in("FILETRANS_UPLOAD", "job-variety", "submit")
    whole = only_flow(packets)
    size = next(one for one in whole if one.name == "file size" and one.integer("size") == 90000)
    messages = only_flow([packet for packet in packets if packet.frame != size.frame])
    assert [one.text("name") for one in messages if one.name == "file name"] == [
        one.text("name") for one in whole if one.name == "file name"
    ]
    assert messages[-1].name == "transfer acknowledgement"
