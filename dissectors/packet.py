"""One transport-layer packet: what every stage above the IP layer sees."""

from __future__ import annotations

from typing import Final

SECOND: Final = 1_000_000_000
MILLISECOND: Final = 1_000_000

ICMP: Final = 1
TCP: Final = 6
UDP: Final = 17
ICMPV6: Final = 58

DNS_PORT: Final = 53

FIN: Final = 0x01
SYN: Final = 0x02
RST: Final = 0x04
PSH: Final = 0x08
ACK: Final = 0x10


class Packet:
    """A TCP segment, UDP datagram or ICMP message of the innermost IP layer, after reassembly."""

    __slots__ = (
        "ack", "destination", "destination_port", "duplicate", "flags", "frame", "ip_id",
        "ip_length", "length", "options", "payload", "protocol", "seq", "source", "source_port",
        "time", "window",
    )  # fmt: skip

    def __init__(self, time: int, frame: int, protocol: int, source: str, destination: str) -> None:
        self.time = time  # nanoseconds since 1970
        self.frame = frame  # counts from 1 across all files of a capture
        self.protocol = protocol
        self.source = source
        self.destination = destination
        self.source_port = 0
        self.destination_port = 0
        self.ip_id = 0  # always 0 under IPv6
        self.ip_length = 0
        self.length = 0  # payload bytes on the wire; for ICMP, the whole message
        self.payload = b""  # shorter than `length` when the snap length cut it
        self.duplicate = False  # a second recording of an earlier packet
        self.seq = 0
        self.ack = 0
        self.flags = 0
        self.window = 0
        self.options = b""

    @property
    def has_dns_port(self) -> bool:
        return self.source_port == DNS_PORT or self.destination_port == DNS_PORT


def endpoint(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
