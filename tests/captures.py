"""Reading, writing and building captures for tests.

A record is `(time in nanoseconds, frame bytes, wire length)`.
"""

import ipaddress
import lzma
import struct
from pathlib import Path

from condorcap.capture.files import Capture
from dissectors.packet import ACK, SECOND, TCP, UDP

ETHERNET = 1
START = 1_700_000_000 * SECOND


def read_pcap(path):
    """The records and link type of a little-endian pcap file, plain or .xz."""
    data = Path(path).read_bytes()
    if str(path).endswith(".xz"):
        data = lzma.decompress(data)
    tick = {b"\xd4\xc3\xb2\xa1": 1000, b"\x4d\x3c\xb2\xa1": 1}[data[:4]]
    records, at = [], 24
    while at < len(data):
        seconds, ticks, size, wire_length = struct.unpack_from("<IIII", data, at)
        at += 16 + size
        records.append((seconds * SECOND + ticks * tick, data[at - size : at], wire_length))
    return records, struct.unpack_from("<I", data, 20)[0]


def read_packets(*paths):
    return [packet for batch in Capture(paths).batches() for packet in batch]


def timed(frames, step=1_000_000, start=START):
    """Records for whole frames, `step` nanoseconds apart."""
    return [(start + index * step, frame, len(frame)) for index, frame in enumerate(frames)]


def pcap_bytes(records, link_type=ETHERNET, order="<", nanoseconds=True):
    magic, tick = (0xA1B23C4D, 1) if nanoseconds else (0xA1B2C3D4, 1000)
    parts = [struct.pack(order + "IHHiIII", magic, 2, 4, 0, 0, 262144, link_type)]
    for time, frame, wire_length in records:
        fields = (time // SECOND, time % SECOND // tick, len(frame), wire_length)
        parts += [struct.pack(order + "IIII", *fields), frame]
    return b"".join(parts)


def _padded(data):
    return data + bytes(-len(data) % 4)


def block(kind, body, options=(), order="<"):
    """A pcapng block. `options` are pairs of code and bytes."""
    body = _padded(body)
    for code, value in options:
        body += struct.pack(order + "HH", code, len(value)) + _padded(value)
    size = struct.pack(order + "I", len(body) + 12)
    return struct.pack(order + "I", kind) + size + body + size


def section_block(order="<"):
    return block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1), order=order)


def interface_block(link_type=ETHERNET, options=((9, b"\x09"),), order="<"):
    return block(1, struct.pack(order + "HHI", link_type, 0, 0), options, order)


def packet_block(ticks, frame, wire_length, interface=0, order="<"):
    fields = (interface, ticks >> 32, ticks & 0xFFFFFFFF, len(frame), wire_length)
    return block(6, struct.pack(order + "IIIII", *fields) + frame, order=order)


def pcapng_bytes(records, link_type=ETHERNET, order="<"):
    head = section_block(order) + interface_block(link_type, order=order)
    return head + b"".join(packet_block(*record, order=order) for record in records)


def write_pcap(path, records, link_type=ETHERNET):
    Path(path).write_bytes(pcap_bytes(records, link_type))
    return path


def write_pcapng(path, records, link_type=ETHERNET):
    Path(path).write_bytes(pcapng_bytes(records, link_type))
    return path


def ethernet(payload, ethertype=None):
    """Without `ethertype`, the payload is an IP packet of either version."""
    ethertype = ethertype or (0x86DD if payload[0] >> 4 == 6 else 0x0800)
    return b"\2\0\0\0\0\2\2\0\0\0\0\1" + struct.pack("!H", ethertype) + payload


def _packed(*hosts):
    return b"".join(ipaddress.ip_address(host).packed for host in hosts)


def ipv4(source, destination, protocol, payload, ip_id=0, ttl=64, fragment=0):
    """`fragment` is the raw field: 0x2000 for more fragments, plus the offset over 8."""
    fields = (0x45, 0, 20 + len(payload), ip_id, fragment, ttl, protocol, 0)
    return struct.pack("!BBHHHBBH", *fields) + _packed(source, destination) + payload


def ipv6(source, destination, protocol, payload, ttl=64):
    header = struct.pack("!IHBB", 6 << 28, len(payload), protocol, ttl)
    return header + _packed(source, destination) + payload


def ip(source, destination, protocol, payload, ip_id=0, ttl=64):
    if ":" in source:
        return ipv6(source, destination, protocol, payload, ttl)
    return ipv4(source, destination, protocol, payload, ip_id, ttl)


def tcp(
    source_port, destination_port, payload=b"", seq=0, ack=0, flags=ACK, window=65535, options=b""
):
    options = _padded(options)
    fields = (seq % 2**32, ack % 2**32, (20 + len(options)) << 2, flags, window, 0, 0)
    return struct.pack("!HHIIBBHHH", source_port, destination_port, *fields) + options + payload


def udp(source_port, destination_port, payload=b""):
    return struct.pack("!HHHH", source_port, destination_port, 8 + len(payload), 0) + payload


def tcp_frame(source, destination, payload=b"", ip_id=0, ttl=64, **fields):
    """An Ethernet frame between two `(host, port)` pairs. `fields` are those of `tcp`."""
    segment = tcp(source[1], destination[1], payload, **fields)
    return ethernet(ip(source[0], destination[0], TCP, segment, ip_id, ttl))


def udp_frame(source, destination, payload=b"", ip_id=0, ttl=64):
    """An Ethernet frame between two `(host, port)` pairs."""
    datagram = udp(source[1], destination[1], payload)
    return ethernet(ip(source[0], destination[0], UDP, datagram, ip_id, ttl))
