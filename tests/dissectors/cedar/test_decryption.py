import re
import subprocess
import sys
from collections import Counter

import pytest
from cryptography.hazmat.decrepit.ciphers.algorithms import Blowfish, TripleDES
from cryptography.hazmat.primitives.ciphers import Cipher, modes

from condorcap.errors import CondorcapError
from condorcap.logs.keys import read_keys
from dissectors.cedar.ciphers import Keyring
from dissectors.cedar.keys import KeyMaterial
from tests.captures import read_packets, write_pcap
from tests.commands import invoke, rows, text
from tests.dissectors.conversations.replay import (
    keyring,
    only_flow,
    packets_in,
    packets_of,
    recording,
)
from tests.recordings import PCAPS, ROOT, capture, logs, truth
from tests.synthetic import Synthetic
from tests.wire import ad, integer, string

KEY = bytes(range(24))
CLAIMS = ("REQUEST_CLAIM", "ACTIVATE_CLAIM", "DEACTIVATE_CLAIM", "RELEASE_CLAIM", "FILETRANS")


def ring_of(*keys, claim_ids=()):
    material = KeyMaterial()
    for key in keys:
        material.add_key(key, None)
    for claim_id in claim_ids:
        material.add_claim_id(claim_id)
    return Keyring(material)


def claim_states(scenario, keys):
    """The states of the messages on each claim and file-transfer connection."""
    return [
        {one.state for one in messages if not one.handshake}
        for flow, messages in recording(scenario, "submit", keys).items()
        if flow.command.startswith(CLAIMS)
    ]


def encipher(algorithm, plain):
    """CFB by its definition, since the library is giving that mode up."""
    block, done = Cipher(algorithm, modes.ECB()).encryptor().update, bytes(8)
    for at in range(0, len(plain), 8):
        done += bytes(a ^ b for a, b in zip(plain[at : at + 8], block(done[-8:]), strict=False))
    return done[8:]


def prefixed(value):
    return integer(len(value) + 1) + string(value)


def resumed(command, cipher):
    capture = Synthetic()
    stream = capture.connect(("192.0.2.2", 30000), ("192.0.2.3", 9618))
    entries = ['UseSession = "YES"', f"Command = {command}", f'CryptoMethods = "{cipher}"']
    stream.say(0, 60010, ad(*entries, 'RemoteVersion = "$CondorVersion: 6.8.3 $"'))
    return capture, stream


def test_udp_updates_open_with_the_collector_s_log():
    path, keys = capture("udp-loss-secure", "cm"), logs("udp-loss-secure", "cm")
    messages = [one for one in rows("messages", path, "--keys", keys) if one["transport"] == "udp"]
    complete = [one for one in messages if not one["missing_fragments"]]
    assert Counter((one["state"], one["undecoded"]) for one in complete) == {("decrypted", 0): 329}
    lost = {one["name"]: one["lost"] for one in rows("loss", path, "--keys", keys, "--by", "ad")}
    view = truth("udp-loss-secure")["collector_view"]
    assert {name: lost[name] for name in view} == {name: view[name]["UpdatesLost"] for name in view}


def test_the_starter_s_log_opens_the_claims_and_no_negotiated_session():
    keys = keyring(logs("secure-keys", "exec1"))
    assert claim_states("secure-keys", keys) == [{"decrypted"}] * 13
    flows = recording("secure-keys", "submit", keys)
    negotiation = next(flows[flow] for flow in flows if flow.command == "NEGOTIATE")
    assert {one.state for one in negotiation if not one.handshake} == {"encrypted"}


def test_claim_ids_open_their_claims(tmp_path):
    path = tmp_path / "claims.txt"
    path.write_text("\n".join(truth("secure-token")["claim_ids"]))
    assert claim_states("secure-token", keyring(path)) == [{"decrypted"}] * 12


def test_blowfish_with_a_mac_opens_with_the_logs():
    flows = recording("secure-blowfish", "cm", keyring(PCAPS / "secure-blowfish" / "logs"))
    messages = [one for messages in flows.values() for one in messages if not one.handshake]
    assert {(one.state, one.undecoded) for one in messages} == {("decrypted", 0)}
    names = {found.text("Name") for one in messages if one.name == "answer" for found in one.ads}
    assert names
    assert all(
        name in (PCAPS / "secure-blowfish" / "condor_status.txt").read_text() for name in names
    )


@pytest.mark.parametrize(
    ("scenario", "host"),
    [("secure-token", "submit"), ("secure-blowfish", "cm"), ("udp-loss-secure", "cm")],
)
def test_wrong_keys_change_nothing(scenario, host):
    wrong = [claim_id[:-4] + "0000" for claim_id in truth("secure-token")["claim_ids"]]
    keys = ring_of(KEY, bytes(range(32)), claim_ids=wrong)
    packets = packets_of(scenario, host)
    plain, tried = only_flow(packets), only_flow(packets, keys)
    assert any(one.encrypted for one in plain)
    assert [(one.state, one.payload) for one in tried] == [
        (one.state, one.payload) for one in plain
    ]


def test_a_changed_bit_fails_its_tag_and_costs_one_message():
    keys = keyring(logs("secure-keys", "exec1"))
    packets = list(packets_in("ACTIVATE_CLAIM", "secure-keys", "submit"))
    target = next(one for one in only_flow(packets, keys) if one.name == "register_job_info")
    at = next(at for at, packet in enumerate(packets) if packet.frame == target.frame)
    afresh = read_packets(capture("secure-keys", "submit"))  # the others are shared between tests
    changed = packets[at] = next(packet for packet in afresh if packet.frame == target.frame)
    changed.payload = changed.payload[:40] + bytes([changed.payload[40] ^ 1]) + changed.payload[41:]
    assert [one.frame for one in only_flow(packets, keys) if one.encrypted] == [target.frame]


@pytest.mark.parametrize("command", ["ACTIVATE_CLAIM", "FILETRANS_UPLOAD"])
def test_aes_goes_on_after_a_hole(command):
    keys = keyring(logs("secure-keys", "exec1"))
    packets = packets_in(command, "secure-keys", "submit")
    whole = [one for one in only_flow(packets, keys) if not one.handshake]
    with_iv = {next(one.frame for one in whole if one.side == side) for side in (0, 1)}
    holes = [p.frame for p in packets if p.length and whole[0].frame < p.frame < whole[-4].frame]
    for hole in set(holes) - with_iv:
        messages = only_flow([packet for packet in packets if packet.frame != hole], keys)
        opened = [one.payload for one in messages if one.decrypted]
        assert set(opened) <= {one.payload for one in whole}
        assert len(opened) >= len(whole) - 2


@pytest.mark.parametrize(("name", "algorithm"), [("3DES", TripleDES), ("BLOWFISH", Blowfish)])
def test_synthetic_transfer_of_a_large_file(tmp_path, name, algorithm):
    capture, stream = resumed(61001, name)
    for plain in (
        prefixed("1#key"),
        integer(1),
        integer(1),
        prefixed("big") + integer(420),
        integer(2**25),
    ):
        stream.say(0, encipher(algorithm(KEY), plain))
    stream.raw(0, b"\xa5" * 3000)
    packets = read_packets(write_pcap(tmp_path / "synthetic.pcap", capture.records))
    *_, named, size, contents = only_flow(packets, ring_of(KEY))
    assert (named.text("name"), size.integer("size"), contents.size) == ("big", 2**25, 3000)
    assert all(one.name != "file name" for one in only_flow(packets, ring_of(KEY[::-1])))


def test_synthetic_secrets_inside_a_clear_message(tmp_path):
    claim, attribute = prefixed("<192.0.2.3:1>#1#1#abcdef"), prefixed('TransferKey = "1#2"')
    secrets = encipher(Blowfish(KEY), claim + attribute)
    job = integer(4) + string("Cmd = 1") + string("Args = 2") + b"ZKM\0" + secrets[len(claim) :]
    capture, stream = resumed(444, "BLOWFISH")
    stream.say(0, secrets[: len(claim)], 1, job, "ClusterId = 7", "", "")
    packets = read_packets(write_pcap(tmp_path / "synthetic.pcap", capture.records))
    opened, sealed = only_flow(packets, ring_of(KEY))[-1], only_flow(packets)[-1]
    assert (opened.state, opened.undecoded) == ("clear", 0)
    assert opened.fields["claim_id"].text.endswith("#abcdef")
    assert [opened.ad("job").text("TransferKey"), opened.ad("job").integer("ClusterId")] == [
        "1#2",
        7,
    ]
    assert (sealed.state, sealed.fields["claim_id"].text) == ("partial", None)
    assert sealed.ad("job").text("TransferKey") is None


@pytest.mark.parametrize(
    "arguments",
    [("messages", "--long"), ("messages", "--format", "json"), ("jobs", "--format", "csv"),
     ("jobs", "--job", "1.0"), ("flows", "--format", "json")],
)  # fmt: skip
def test_no_output_holds_a_key(arguments):
    folder = logs("secure-keys", "exec1")
    messages = only_flow(packets_of("secure-keys", "submit"), keyring(folder))
    secrets = {key[:8].hex() for key in read_keys([folder])[0].keys}
    for one in messages:
        found = re.findall(rb'\]([0-9a-f]{64})|TransferKey = "(.*?)"', one.payload)
        secrets |= {b"".join(parts).decode() for parts in found}
    assert len(secrets) > 8
    result = invoke(*arguments, capture("secure-keys", "submit"), "--keys", folder)
    assert result.exit_code == 0
    assert [secret for secret in secrets if secret in result.output] == []


def test_a_useless_key_file_is_named_with_the_cause(tmp_path):
    (tmp_path / "empty.log").write_text("nothing here\n")
    for name, cause in (("empty.log", "no keys in"), ("missing.log", "(?i)no such")):
        with pytest.raises(CondorcapError, match=cause) as error:
            text("jobs", capture("secure-keys", "submit"), "--keys", tmp_path / name)
        assert name in str(error.value)


def test_without_keys_no_cipher_is_even_loaded():
    script = (
        "import sys; from tests.commands import rows; rows('jobs', sys.argv[1]);"
        " sys.exit('cryptography' in sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", script, capture("secure-keys", "submit")], cwd=ROOT, check=True
    )
