import subprocess
import sys
from collections import defaultdict

import pytest
from scapy.layers.inet import IP, TCP, UDP
from scapy.packet import Raw
from scapy.sendrecv import sniff
from scapy.sessions import TCPSession

import condorcap
from dissectors import scapy_layers
from dissectors.cedar.classad import to_text
from dissectors.scapy_layers import (
    CedarAd,
    CedarBytes,
    CedarDatagram,
    CedarFragment,
    CedarFrame,
    CedarInt,
    CedarMacFrame,
    CedarMessage,
    CedarSecurity,
    CedarString,
    reassemble,
    to_fragments,
    to_frames,
)
from tests.captures import read_pcap, write_pcap
from tests.recordings import ROOT, capture, truth

SECRET = "5ec2e7" * 8


@pytest.fixture
def bound(monkeypatch):
    monkeypatch.setattr("scapy.config.conf.debug_dissector", True)
    scapy_layers.bind()
    yield
    scapy_layers.unbind()


def unpacked(tmp_path, scenario, host, count=None):
    records, link_type = read_pcap(capture(scenario, host))
    return str(write_pcap(tmp_path / "unpacked.pcap", records[:count], link_type))


def names(message):
    return [
        [to_text(entry).partition("=")[0].strip() for entry in ad.attributes if b"=" in entry]
        for ad in message.ads
    ]


def rebuilt(layer):
    """Its bytes, made from its fields, with the lengths and counts worked out again."""
    layer = layer.copy()
    layer.clear_cache()
    for part in [*layer.iterpayloads(), *getattr(layer, "values", [])]:
        for name in {"length", "count", "key_length", "mac_key_length"} & set(part.fields):
            delattr(part, name)
    return bytes(layer)


@pytest.mark.parametrize("scenario", ["healthy-clear", "mixed-versions", "secure-blowfish"])
def test_frames_agree_with_the_decoder(bound, tmp_path, scenario):
    path = unpacked(tmp_path, scenario, "cm")
    found = []
    for packet in sniff(offline=path, session=TCPSession):
        frames = []
        for frame in packet[CedarFrame].iterpayloads() if CedarFrame in packet else []:
            frames.append(frame)
            if frame.end:
                message = reassemble(frames)
                assert rebuilt(message) == message.original
                found.append((len(message), [set(ad) for ad in names(message)]))
                frames = []
    expected = [(row["size"], list(map(set, row["ads"]))) for row in condorcap.messages([path])]
    assert len(found) > 50
    assert sorted(found, key=lambda one: one[0]) == sorted(expected, key=lambda one: one[0])


@pytest.mark.parametrize("scenario", ["udp-loss", "udp-loss-secure"])
def test_fragments_agree_with_the_decoder(bound, tmp_path, scenario):
    path = unpacked(tmp_path, scenario, "exec1", 150)
    groups, found = defaultdict(list), []
    for frame, packet in enumerate(sniff(offline=path), 1):
        if fragment := packet.getlayer(CedarFragment):
            assert rebuilt(fragment) == fragment.original
            group = groups[fragment.sender, fragment.message]
            group.append(fragment)
            if fragment.last:
                message = reassemble(group)
                cut_again = to_fragments(message, fragment.message, fragment.sender)
                assert list(map(bytes, cut_again)) == list(map(bytes, group))
                assert isinstance(message, CedarSecurity) == (scenario == "udp-loss-secure")
                ads = [] if isinstance(message, CedarSecurity) else names(message)
                found.append((frame, len(message), list(map(set, ads[1:]))))
    rows = [row for row in condorcap.messages([path]) if row["transport"] == "udp"]
    assert len(found) > 10
    assert found == [
        (row["last_frame"], row["size"], list(map(set, row["ads"])))
        for row in rows
        if row["state"] != "partial"
    ]


def test_builds_the_bytes_of_the_protocol():
    ad = CedarAd(attributes=["A = 1", "ZKM", "B = 2"])
    frame = CedarFrame(body=CedarInt(value=-2) / ad)
    payload = b"\xff" * 7 + b"\xfe" + bytes(7) + b"\2A = 1\0ZKM\0B = 2\0\0\0"
    assert bytes(frame) == b"\1\0\0\0\x22" + payload
    assert bytes(CedarSecurity(key_id="id") / CedarBytes(value="x")) == b"CRAP\0\2\0\0\0\2idx"
    assert [(f.end, len(f.body)) for f in to_frames(CedarBytes(value=bytes(5000)))] == [
        (0, 4091),
        (1, 909),
    ]


def test_tells_the_two_header_sizes_apart():
    signed = CedarMacFrame(mac=b"m" * 16, body=CedarInt(value=75) / CedarString(value="id"))
    frame = CedarFrame(bytes(CedarFrame(body=CedarInt(value=1)) / signed))
    assert [type(layer) for layer in frame.iterpayloads()] == [CedarFrame, CedarMacFrame]
    assert frame.payload.mac == b"m" * 16
    assert [value.value for value in frame.payload.body.values] == [75, b"id"]


@pytest.mark.parametrize("count", [1, ord("A"), 256 + ord("e")])
def test_finds_an_ad_behind_bytes_of_no_known_shape(count):
    ad = CedarAd(attributes=[f"Name{n} = 1" for n in range(count)])
    opaque, found = CedarMessage(b"<claim>\0" + bytes(ad)).values
    assert (opaque.value, found.attributes) == (b"<claim>\0", ad.attributes)


def test_display_redacts_secrets_even_in_pieces():
    values = [
        CedarInt(value=442),
        CedarString(value=f"1#{SECRET}"),
        CedarAd(attributes=[f'ClaimId = "{SECRET}"', 'Name = "slot1"']),
    ]
    data = bytes(CedarMessage(values=values))
    assert "slot1" in CedarMessage(data).show(dump=True)
    for cut in range(1, len(data)):
        for piece in CedarMessage(data[:cut]), CedarMessage(data[cut:]):
            assert SECRET[:6] not in piece.show(dump=True) + repr(piece)


def test_every_cut_of_a_datagram_builds_back(bound):
    security = CedarSecurity(flags="mac", mac_key_id="id")
    data = bytes(CedarFragment() / security / CedarInt(value=2) / CedarAd(attributes=["A = 1"]))
    for cut in range(len(CedarFragment() / security), len(data) + 1):
        assert bytes(CedarDatagram(data[:cut])) == data[:cut]
    assert CedarDatagram(data)[CedarMessage].ads[0].attributes == [b"A = 1"]


def test_nothing_is_bound_until_asked_or_after_unbinding():
    packets = [
        bytes(IP() / TCP(sport=40000, dport=9618) / CedarFrame(body=CedarInt())),
        bytes(IP() / UDP(sport=9618, dport=40000) / CedarFragment()),
    ]

    def layers():
        return [type(IP(packet).payload.payload) for packet in packets]

    assert layers() == [Raw, Raw]
    scapy_layers.bind()
    assert layers() == [CedarFrame, CedarFragment]
    scapy_layers.unbind()
    assert layers() == [Raw, Raw]


def test_the_example_finds_the_messages_that_the_router_damaged():
    command = [sys.executable, "-m", "examples.scapy_layers"]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert output.count("incomplete") == truth("udp-loss")["udp_updates"]["incomplete"]
