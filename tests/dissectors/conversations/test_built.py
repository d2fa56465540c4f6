"""Messages that no recording holds. They are synthetic, so they show consistency alone."""

import json

import pytest

from dissectors.cedar.message import NOBODY, PEER
from tests.captures import read_packets, write_pcap
from tests.commands import rows, text
from tests.dissectors.conversations.replay import only_flow
from tests.synthetic import OLD_CLAIM_ID, Synthetic, synthetic_old_pool, synthetic_standard_job
from tests.wire import ad

CLAIM_ID = '<192.0.2.3:9618>#1700000000#1#[Encryption="NO";]' + "5ec2e7" * 8


@pytest.fixture
def talk(tmp_path):
    def write(*messages):
        capture = Synthetic()
        stream = capture.connect(("192.0.2.2", 30000), ("192.0.2.3", 9618))
        for side, *values in messages:
            stream.say(side, *values)
        return write_pcap(tmp_path / "synthetic.pcap", capture.records)

    return write


def test_synthetic_forms_of_release_6(tmp_path):
    path = write_pcap(tmp_path / "synthetic-6.x.pcap", synthetic_old_pool())
    messages = rows("messages", path)
    asking = ["SEND_JOB_INFO", "JOB_INFO"]
    assert [one["name"] for one in messages] == [
        "update", "round", *asking, "PERMISSION_AND_AD", *asking, "REJECTED", "SEND_JOB_INFO",
        "NO_MORE_JOBS", "claim",
    ]  # fmt: skip
    assert {(one["state"], one["undecoded"]) for one in messages} == {("clear", 0)}
    assert messages[0]["ads"][0]["MyType"] == "Machine"
    assert messages[1]["fields"] == {"owner": "alice@old"}
    assert OLD_CLAIM_ID not in json.dumps([messages, rows("jobs", path)])


def test_synthetic_standard_universe(tmp_path):
    messages = rows("messages", write_pcap(tmp_path / "synthetic.pcap", synthetic_standard_job()))
    fields = {one["name"]: one["fields"] for one in messages}
    assert {(one["command"], one["state"], one["undecoded"]) for one in messages} == {
        ("ACTIVATE_CLAIM", "clear", 0)
    }
    assert fields["standard universe ports"]["syscall_port"] == 40010
    assert fields["put_file_stream reply"] == {"result": 0, "address": "192.0.2.2", "port": 41001}


@pytest.mark.parametrize(
    "messages",
    [
        [(0, 1112, 10006, 1, 0, '"5ec2e7"', "TransferKey")],
        [(0, 1112, 10010, 1, 0, "TransferKey"), (1, 0, "5ec2e7")],
        [(0, 416, "alice"), (0, 472, f"{CLAIM_ID} {CLAIM_ID}", ad("A = 1"))],
        [(0, 442, CLAIM_ID, ad("A = 1"), "<192.0.2.2:1>", 300, 1, "5ec2e7")],
        [(1, -63), (0, 0, ad("A = 1")), (1, 286, '"5ec2e7"', "ClaimId")],
        [(1, -63), (0, 0, ad("A = 1")), (1, 288, "[a]xx", "[b]xx"), (0, 0, *["5ec2e7"] * 6)],
        [(0, 61001, "1#5ec2e7")],
    ],
)
def test_bare_secrets_are_shown_only_on_request(talk, messages):
    path = talk(*messages)
    assert "5ec2e7" not in text("messages", path, "--long") + json.dumps(rows("messages", path))
    assert "5ec2e7" in text("messages", path, "--long", "--show-secrets")


@pytest.mark.parametrize(
    "messages",
    [
        [(0, 479, "alice", "5ec2e7", 100)],
        [(1, -63), (0, 0, ad("A = 1")), (1, 120, 3, 6, b"5ec2e7")],
        [(1, -63), (0, 0, ad("A = 1")), (1, 302, ""), (0, 1, ad('Data = "5ec2e7"'))],
    ],
)
def test_credentials_and_file_contents_are_never_shown(talk, messages):
    shown = text("messages", talk(*messages), "--long", "--show-secrets")
    assert "5ec2e7" not in shown
    assert "length" in shown


def test_an_unknown_call_costs_only_itself(talk):
    path = talk((1, -63), (0, 0, ad("A = 1")), (1, 777, "new"), (0, 0), (1, -78), (0, 0))
    messages = only_flow(read_packets(path))[2:]
    assert [(one.name, one.turn, one.undecoded) for one in messages] == [
        ("call", NOBODY, 4),
        ("reply", NOBODY, 0),
        ("begin_execution", PEER, 0),
        ("begin_execution reply", NOBODY, 0),
    ]


def test_an_unknown_command_is_shown_as_such(talk):
    messages = rows("messages", talk((0, 4242, "what"), (1, 1)))
    assert [(one["command"], one["name"], one["undecoded"]) for one in messages] == [
        ("UNKNOWN_4242", None, 5),
        ("UNKNOWN_4242", None, 8),
    ]


def test_a_starter_s_updates_to_its_startd_are_not_a_collector_s(talk):
    update = ad('StarterIpAddr = "<192.0.2.3:1>"', "DiskUsage = 9")
    path = talk(
        (0, ad('Name = "slot1"', 'MyType = "Machine"'), ad()), (1, 0, update), (1, 1, update)
    )
    assert [(one["name"], one["undecoded"]) for one in rows("messages", path)] == [
        ("slot ad", 0),
        ("job update", 0),
        ("job update", 0),
    ]
    assert rows("loss", path) == []


def test_a_wait_in_the_transfer_queue_is_owed_by_nobody(talk):
    path = talk((0, 507, ad("Downloading = true")), (1, ad("Result = 1")), (0, "1 2 3"))
    request, reply, report = only_flow(read_packets(path))
    assert (request.queued, request.turn, reply.turn, report.turn) == (True, NOBODY, NOBODY, NOBODY)
