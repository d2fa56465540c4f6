from itertools import pairwise

import pytest

from dissectors.cedar.message import NOBODY, PEER
from dissectors.packet import SECOND
from tests.dissectors.conversations.replay import conversation, keyring, recording
from tests.recordings import PCAPS, logs

CLEAR = [
    (scenario, path.name.partition(".")[0])
    for scenario in ("healthy-clear", "ccb-nat", "tcp-loss", "ipv6-skew")
    for path in sorted((PCAPS / scenario).glob("*.pcap.xz"))
]


def messages_of(scenario, host, keys=None):
    return [one for messages in recording(scenario, host, keys).values() for one in messages]


def names(*arguments, **options):
    return [one.name for one in conversation(*arguments, **options)]


@pytest.mark.parametrize(("scenario", "host"), CLEAR)
def test_every_message_is_named_and_wholly_decoded(scenario, host):
    messages = messages_of(scenario, host)
    assert len(messages) > 50
    assert {(bool(one.name), bool(one.command_name)) for one in messages} == {(True, True)}
    assert {(one.state, one.undecoded) for one in messages} == {("clear", 0)}


@pytest.mark.parametrize("scenario", ["job-variety", "single-host", "auth-failures"])
def test_the_commands_of_tools_are_named_too(scenario):
    messages = messages_of(scenario, "submit" if scenario == "job-variety" else "cm")
    assert [one.command_name for one in messages if not one.name or one.undecoded] == []


@pytest.mark.parametrize(
    ("scenario", "host"),
    [
        *[(scenario, "submit") for scenario in ("healthy-clear", "secure-keys", "secure-token")],
        *[(scenario, "exec1") for scenario in ("job-variety", "secure-keys", "ccb-nat")],
    ],
)
def test_a_healthy_pool_has_no_long_silence_that_anyone_owes(scenario, host):
    silences = []
    for messages in recording(scenario, host).values():
        for before, after in pairwise(messages):
            owed = (before.turn != NOBODY or after.answers) and not before.queued
            silences.append((after.time - before.last_time > SECOND, owed))
    assert (True, False) in silences
    assert (True, True) not in silences


def test_a_startd_that_is_stuck_owes_its_reply():
    request, reply = conversation("REQUEST_CLAIM", "dns-stall-server", "submit")
    assert (request.turn, request.queued, reply.answers) == (PEER, False, True)
    assert reply.time - request.time > 20 * SECOND


def test_roles_swap_after_activation_and_an_event_gets_no_reply():
    messages = conversation("ACTIVATE_CLAIM", "wrong-interface", "submit")
    assert [(one.name, one.from_client, one.answers) for one in messages[:4]] == [
        ("activation", True, False),
        ("activation reply", False, True),
        ("get_job_info", False, False),
        ("get_job_info reply", True, True),
    ]
    event = next(one for one in messages if one.name == "ulog")
    assert event.turn == NOBODY
    assert (
        event.ad("ad").text("ErrorMsg")
        in (logs("wrong-interface", "submit") / "job.log").read_text()
    )


@pytest.mark.parametrize(
    "command",
    ["REQUEST_CLAIM", "ACTIVATE_CLAIM", "FILETRANS_UPLOAD", "FILETRANS_DOWNLOAD", "RELEASE_CLAIM"],
)
def test_what_is_said_of_encrypted_messages_agrees_with_their_plain_text(command):
    keys = keyring(logs("secure-keys", "exec1"))
    sealed = conversation(command, "secure-keys", "submit")
    opened = conversation(command, "secure-keys", "submit", keys)
    assert sealed[0].name == opened[0].name
    for blind, seen in zip(sealed, opened, strict=True):
        assert blind.name in (None, "call", "reply", seen.name)
        assert blind.plain_size == len(seen.payload)
        assert blind.turn in (NOBODY, seen.turn)
        assert seen.answers or not blind.answers
        if command == "ACTIVATE_CLAIM":
            assert blind.answers == seen.answers


def test_a_transfer_with_an_empty_file_and_a_folder():
    messages = conversation("FILETRANS_DOWNLOAD", "job-variety", "submit")
    assert [one.text("name") for one in messages if one.name == "file name"] == [
        "nothing.out",
        "results",
        "results/part.dat",
    ]
    assert [one.integer("size") for one in messages if one.name == "file size"] == [0, 7000]
    assert [(one.size, one.payload) for one in messages if one.raw] == [(7000, b"")]
    assert all(one.queued for one in messages if one.name.startswith("go-ahead"))


def test_only_attributes_that_ask_for_it_are_acknowledged():
    messages = conversation("QMGMT_WRITE_CMD", "job-variety", "submit")
    assert sum(one.name == "SetAttribute" and one.turn == NOBODY for one in messages) > 50
    for call, following in pairwise(messages):
        assert (call.turn == PEER) == following.answers
        assert following.answers == (not following.from_client)


def test_a_negotiation_has_several_rounds_on_one_socket():
    said = names("NEGOTIATE", "healthy-clear", "submit")
    assert said[:5] == [
        "round",
        "SEND_RESOURCE_REQUEST_LIST",
        "JOB_INFO",
        "NO_MORE_JOBS",
        "END_NEGOTIATE",
    ]
    assert said.count("round") > 1
    assert said.count("PERMISSION_AND_AD") == 2
