import json
import random
import re
import statistics
from collections import Counter

import pytest

from condorcap.traffic.distribution import Distribution
from dissectors.packet import ACK, FIN, SYN
from tests import wire
from tests.captures import read_pcap, tcp_frame, timed, write_pcap
from tests.commands import rows
from tests.recordings import SHARED, address, capture, needs_shared, truth

PUBLIC = SHARED / "public-captures"
EXPECTED = json.loads((PUBLIC / "expected.json").read_text())["files"] if PUBLIC.is_dir() else {}


@needs_shared
@pytest.mark.parametrize("name", EXPECTED or ["none"])
def test_packets_and_bytes_are_tsharks(name):
    found = rows("flows", "--all", PUBLIC / name)
    assert not any(row["htcondor"] for row in found)
    tcp = [row for row in found if row["transport"] == "tcp"]
    for row, stream in zip(tcp, EXPECTED[name]["tcp"], strict=True):
        sent = {row["client"]: row["bytes_to_server"], row["server"]: row["bytes_to_client"]}
        assert (set(sent), row["packets"]) == ({stream["a"], stream["b"]}, stream["packets"])
        if not stream["clipped"]:
            assert sent == {
                stream["a"]: stream["bytes_a_to_b"],
                stream["b"]: stream["bytes_b_to_a"],
            }
    udp = [({row["client"], row["server"]}, row["packets"]) for row in found if row not in tcp]
    assert udp == [({pair["a"], pair["b"]}, pair["datagrams"]) for pair in EXPECTED[name]["udp"]]


def test_a_udp_flow_is_one_process():
    found = rows("flows", capture("udp-restart", "cm"), "--host", address("udp-restart", "exec1"))
    udp = [row for row in found if row["transport"] == "udp"]
    assert Counter(row["command"] for row in udp) == {"UPDATE_STARTD_AD": 2, "UPDATE_MASTER_AD": 1}
    assert {row["client"] for row in udp} == {address("udp-restart", "exec1") + ":0"}
    assert (
        sum(row["packets"] for row in udp)
        == truth("udp-restart")["udp_updates"]["datagrams_arrived"]
    )


def test_through_ccb_the_client_is_not_the_one_who_dialled():
    claims = rows("flows", capture("ccb-nat", "exec1"), "--command", "REQUEST_CLAIM")
    assert claims
    for row in claims:
        assert row["client"].startswith(address("ccb-nat", "submit"))
        assert row["dialled_by"] == "server"


def test_an_encrypted_flow_still_says_who_and_how():
    found = rows("flows", capture("secure-token", "cm"), "--command", "UPDATE_STARTD_AD")
    facts = (
        "client_daemon",
        "server_daemon",
        "client_version",
        "auth_method",
        "cipher",
        "security",
    )
    assert {tuple(row[fact] for fact in facts) for row in found} == {
        ("startd", "collector", "23.9.6", "TOKEN", "AES", "verdict encrypted")
    }


def test_failed_authentication_is_the_outcome():
    found = rows(
        "flows", capture("auth-failures", "cm"), "--host", address("auth-failures", "exec1")
    )
    assert {row["security"] for row in found} == {"authentication failed"}


def test_every_security_mode_of_other_releases_decodes():
    events = truth("mixed-versions")["events"]
    asked = [event["what"] for event in events if "slot1@" in event["what"]]
    answers = [
        row for row in rows("messages", capture("mixed-versions", "cm")) if row["name"] == "answer"
    ]
    assert Counter(row["state"] for row in answers) == Counter(
        "encrypted" if ", aes:" in what else "clear" for what in asked
    )
    for row in answers:
        names = {ad["Name"] for ad in row["ads"]}
        assert names in (set(), set(re.findall(r"slot\S+", asked[0])))


def test_a_wait_on_a_frozen_collector_is_the_daemons():
    found = rows("analyze", capture("dns-stall-server", "submit"))["latency"]
    assert {row["phase"] for row in found} == {"connect", "security", "reply"}
    slowest = found[0]
    assert slowest["server"].startswith(address("dns-stall-server", "exec1"))
    assert slowest["max_s"] == pytest.approx(
        30, abs=1
    )  # two tries of 15 s, as the resolver was set
    for row in found:
        assert (row["network_median_s"] or 0) < 0.01


def test_segments_that_the_router_dropped_are_lost_and_not_uncaptured():
    for host in ("submit", "exec1"):
        found = rows("flows", capture("tcp-loss", host))
        dropped = truth("tcp-loss")["router_dropped_packets"][0]
        assert sum(row["lost_segments"] for row in found) == dropped - 2  # an ACK and a FIN
        assert sum(row["uncaptured_bytes"] for row in found) == 0


def essentials(path):
    keys = ("source", "destination", "command", "name", "size", "state", "fields", "ads")
    return sorted(json.dumps([row[key] for key in keys]) for row in rows("messages", path))


@pytest.mark.parametrize("seed", range(3))
def test_reordering_each_burst_gives_the_same_messages(seed, tmp_path):
    original = capture("healthy-clear", "submit")
    records, chance = read_pcap(original)[0], random.Random(seed)
    for at in range(len(records) - 1):
        (first_time, first, _), (second_time, second, _) = records[at : at + 2]
        if (
            first[26:38] == second[26:38]
            and min(len(first), len(second)) > 66
            and chance.random() < 0.6
        ):
            records[at : at + 2] = [
                (first_time, second, len(second)),
                (second_time, first, len(first)),
            ]
    assert essentials(write_pcap(tmp_path / "a", records)) == essentials(original)


def test_doubled_packets_are_counted_and_nothing_else(tmp_path):
    original = capture("tcp-loss", "submit")
    doubled = write_pcap(tmp_path / "a", [one for one in read_pcap(original)[0] for _ in range(2)])
    for once, twice in zip(rows("flows", original), rows("flows", doubled), strict=True):
        assert (twice["packets"], twice["duplicates"]) == (2 * once["packets"], once["packets"])
        for same in ("retransmissions", "loss_rate", "messages", "reply_median_s"):
            assert twice[same] == once[same]


@pytest.mark.parametrize("count", [1, 2, 512, 513, 5000])
def test_quantiles_stay_within_their_stated_error(count):
    chance = random.Random(count)
    values = [int(chance.lognormvariate(14, 2)) for _ in range(count)]
    found = Distribution()
    for value in values:
        found.add(value)
    error = 0.016 if count > 512 else 1e-5
    assert found.median() == pytest.approx(statistics.median(values), rel=error)
    assert found.percentile(95) == pytest.approx(
        sorted(values)[-(-count * 95 // 100) - 1], rel=error
    )
    assert found.maximum == max(values)


@pytest.mark.parametrize(("closed", "count"), [(False, 2), (True, 1)])
def test_bytes_after_both_fins_are_no_message(tmp_path, closed, count):
    client, server = (wire.SENDER, 40000), (wire.COLLECTOR, 9618)
    query = wire.framed(wire.integer(5) + wire.ad("Requirements = true"))
    fin, end = FIN | ACK if closed else ACK, 100 + len(query)
    frames = [
        tcp_frame(client, server, seq=99, flags=SYN),
        tcp_frame(server, client, seq=0, ack=100, flags=SYN | ACK),
        tcp_frame(client, server, query, seq=100, ack=1, flags=fin),
        tcp_frame(server, client, seq=1, ack=end + closed, flags=fin),
        tcp_frame(server, client, wire.framed(wire.integer(0)), seq=1, ack=end + closed),
    ]
    assert len(rows("messages", write_pcap(tmp_path / "a.pcap", timed(frames)))) == count
