"""Headers, built anew from their harmless fields. Checksums would betray the bytes, and go."""

from __future__ import annotations

from typing import Final

from librt.strings import BytesWriter, read_u16_be, read_u32_be, write_u16_be, write_u32_be

from condorcap.scrub.records import Record
from condorcap.scrub.renaming import Renaming
from dissectors.limits import TUNNEL_DEPTH
from dissectors.network import links
from dissectors.network.decoder import (
    GRE,
    IPV4_IN_IP,
    IPV6_FRAGMENT,
    IPV6_IN_IP,
    extension_header_size,
)
from dissectors.packet import TCP, UDP

NO_CHECKSUM: Final = b"\xff\xff"  # zero is illegal for UDP over IPv6
_AFTER_WINDOW: Final = NO_CHECKSUM + bytes(2)
_PADDING: Final = b"\1"
_NO_MACS: Final = bytes(12)
_TIMESTAMPS: Final = b"\1\1\x08\x0a"
_OPTION_SIZES: Final = {2: (4,), 3: (3,), 4: (2,), 5: (10, 18, 26, 34), 8: (10,)}


class Layer:
    """The IP header at `start`. Raises IndexError if there is none before `end`."""

    __slots__ = (
        "_data", "_fragment", "_start", "body", "captured", "hosts", "id", "is_ipv6", "offset",
        "protocol", "size",
    )  # fmt: skip

    def __init__(self, data: bytes, start: int, end: int, wire_end: int) -> None:
        self._data, self._start, self._fragment = data, start, b""
        self.is_ipv6 = data[start] >> 4 == 6
        self.id = b""  # unless it is a fragment
        self.offset = 0
        if self.is_ipv6:
            self.hosts = data[start + 8 : start + 40]
            self.protocol, self.body = data[start + 6], start + 40
            length = int(read_u16_be(data, start + 4))
            wire_end = self.body + length if length else wire_end
            self._skip_extensions(end)
        else:
            self.hosts = data[start + 12 : start + 20]
            self.protocol, self.body = data[start + 9], start + (data[start] & 15) * 4
            length = int(read_u16_be(data, start + 2))
            wire_end = start + length if length else wire_end
            if field := int(read_u16_be(data, start + 6)) & 0x3FFF:
                self.id, self.offset = data[start + 4 : start + 6], (field & 0x1FFF) * 8
        self.size = wire_end - self.body  # of what it carries
        self.captured = min(wire_end, end) - self.body
        if self.captured < 0 or not (self.is_ipv6 or 0x45 <= data[start] <= 0x4F):
            raise IndexError

    def _skip_extensions(self, end: int) -> None:
        data = self._data
        while self.body <= end and (size := extension_header_size(self.protocol, data, self.body)):
            self.protocol, self.body = data[self.body], self.body + size
        if self.protocol == IPV6_FRAGMENT:
            field = int(read_u16_be(data, self.body + 2))
            if field & 0xFFF9:
                self._fragment = data[self.body : self.body + 8]
                self.id, self.offset = self._fragment[4:], field & 0xFFF8
            self.protocol, self.body = data[self.body], self.body + 8

    def content(self) -> bytes:
        return self._data[self.body : self.body + self.captured]

    def write_header(self, out: BytesWriter, renaming: Renaming, size: int) -> None:
        """For content of that size, and without options, extensions and flow label."""
        data, start, hosts = self._data, self._start, renaming.pair(self.hosts)
        length = size + (len(self._fragment) if self.is_ipv6 else 20)
        length = length if length <= 0xFFFF else 0
        if self.is_ipv6:
            following = IPV6_FRAGMENT if self._fragment else self.protocol
            write_u32_be(out, read_u32_be(data, start) & 0xFFF00000)
            write_u16_be(out, length)
            out.append(following)
            out.append(data[start + 7])
        else:
            out.append(0x45)
            out.append(data[start + 1])
            write_u16_be(out, length)
            write_u32_be(out, read_u32_be(data, start + 4))  # id and fragment offset
            write_u16_be(out, read_u16_be(data, start + 8))  # TTL and protocol
            write_u16_be(out, 0)
        out.write(hosts)
        out.write(self._fragment)

    def transport_header(self) -> bytes:
        """As much of it as was captured."""
        data, start = self._data, self.body
        if self.offset or (self.protocol != TCP and self.protocol != UDP):
            return b""
        if self.protocol == UDP:
            return (data[start : start + 6] + NO_CHECKSUM)[: self.captured]
        if self.captured < 20:
            return data[start : start + min(self.captured, 16)]
        options = data[start + 20 : start + min((data[start + 12] >> 4) * 4, self.captured)]
        if not (len(options) == 12 and options.startswith(_TIMESTAMPS)):
            options = _known_options(options)
        return data[start : start + 16] + _AFTER_WINDOW + options


def innermost_layer(record: Record) -> Layer | None:
    data, end = record.data, int(record.end)
    start = int(links.find_ip(record.link_type, data, record.start, end))
    for _ in range(TUNNEL_DEPTH + 1):
        if start < 0:
            break
        try:
            layer = Layer(data, start, end, max(int(record.start + record.wire_size), end))
        except IndexError:
            break
        if layer.protocol == TCP or layer.id:
            return layer
        body = layer.body
        port = int(read_u16_be(data, body + 2)) if body + 4 <= end else 0
        if layer.protocol in (IPV4_IN_IP, IPV6_IN_IP):
            start = body
        elif layer.protocol == GRE:
            start = links.gre(data, body, end)
        elif layer.protocol == UDP and links.is_udp_tunnel(port, data, body + 8, end):
            start = links.udp_tunnel(port, data, body + 8, end)
        else:
            return layer
    return None


def write_link_header(out: BytesWriter, record: Record, layer: Layer, renaming: Renaming) -> None:
    """Plain Ethernet, whatever the link was."""
    start, has_macs = int(record.start), record.link_type == links.ETHERNET
    out.write(renaming.pair(record.data[start : start + 12]) if has_macs else _NO_MACS)
    write_u16_be(out, 0x86DD if layer.is_ipv6 else 0x0800)


def _known_options(options: bytes) -> bytes:
    kept = b""
    while len(kept) < len(options) - 1 and (kind := options[len(kept)]):
        at = len(kept)
        size = 1 if kind == 1 else max(options[at + 1], 2)
        kept += options[at : at + size] if size in _OPTION_SIZES.get(kind, ()) else _PADDING * size
    return kept[: len(options)].ljust(len(options), b"\0")


def checksum(data: bytes) -> bytes:
    return (-int.from_bytes(data + bytes(len(data) % 2)) % 0xFFFF).to_bytes(2)
