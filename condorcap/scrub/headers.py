"""Headers, built anew from their harmless fields. Checksums would betray the bytes, and go."""

from __future__ import annotations

from typing import Final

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
    """The IP header at `start`. Raises IndexError if there is none."""

    __slots__ = (
        "_data", "_fragment", "_start", "body", "captured", "hosts", "id", "is_ipv6", "offset",
        "protocol", "size",
    )  # fmt: skip

    def __init__(self, data: bytes, start: int, wire_size: int) -> None:
        self._data, self._start, self._fragment = data, start, b""
        self.is_ipv6 = data[start] >> 4 == 6
        self.id = b""  # unless it is a fragment
        self.offset = 0
        if self.is_ipv6:
            self.hosts = data[start + 8 : start + 40]
            self.protocol, self.body = data[start + 6], start + 40
            length = data[start + 4] << 8 | data[start + 5]
            end = self.body + length
            self._skip_extensions()
        else:
            self.hosts = data[start + 12 : start + 20]
            self.protocol, self.body = data[start + 9], start + (data[start] & 15) * 4
            length = data[start + 2] << 8 | data[start + 3]
            end = start + length
            if field := (data[start + 6] & 0x3F) << 8 | data[start + 7]:
                self.id, self.offset = data[start + 4 : start + 6], (field & 0x1FFF) * 8
        self.size = (end if length else wire_size) - self.body  # of what it carries
        self.captured = min(self.size, len(data) - self.body)
        if (
            self.body > len(data)
            or self.size < 0
            or not (self.is_ipv6 or 0x45 <= data[start] <= 0x4F)
        ):
            raise IndexError

    def _skip_extensions(self) -> None:
        data = self._data
        while size := extension_header_size(self.protocol, data, self.body):
            self.protocol, self.body = data[self.body], self.body + size
        if self.protocol == IPV6_FRAGMENT:
            field = data[self.body + 2] << 8 | data[self.body + 3]
            if field & 0xFFF9:
                self._fragment = data[self.body : self.body + 8]
                self.id, self.offset = self._fragment[4:], field & 0xFFF8
            self.protocol, self.body = data[self.body], self.body + 8

    def content(self) -> bytes:
        return self._data[self.body : self.body + self.size]

    def add_header(self, parts: list[bytes], renaming: Renaming, size: int) -> None:
        """For content of that size, and without options, extensions and flow label."""
        data, start, hosts = self._data, self._start, renaming.pair(self.hosts)
        length = size + (len(self._fragment) if self.is_ipv6 else 20)
        length = length if length <= 0xFFFF else 0
        if self.is_ipv6:
            following = IPV6_FRAGMENT if self._fragment else self.protocol
            parts.append(bytes([data[start], data[start + 1] & 0xF0, 0, 0]) + length.to_bytes(2))
            parts.append(bytes([following, data[start + 7]]) + hosts + self._fragment)
            return
        if data[start] == 0x45 and data[start + 2] * 256 + data[start + 3] == length:
            parts.append(data[start : start + 10])
        else:
            parts.append(bytes([0x45, data[start + 1]]) + length.to_bytes(2))
            parts.append(data[start + 4 : start + 10])
        parts.append(b"\0\0")
        parts.append(hosts)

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
    data = record.data
    start = links.find_ip(record.link_type, data, 0, len(data))
    for _ in range(TUNNEL_DEPTH + 1):
        if start < 0:
            break
        try:
            layer = Layer(data, start, max(record.wire_size, len(data)))
        except IndexError:
            break
        if layer.protocol == TCP or layer.id:
            return layer
        body = layer.body
        port = data[body + 2] * 256 + data[body + 3] if body + 4 <= len(data) else 0
        if layer.protocol in (IPV4_IN_IP, IPV6_IN_IP):
            start = body
        elif layer.protocol == GRE:
            start = links.gre(data, body, len(data))
        elif layer.protocol == UDP and links.is_udp_tunnel(port, data, body + 8, len(data)):
            start = links.udp_tunnel(port, data, body + 8, len(data))
        else:
            return layer
    return None


def link_header(record: Record, layer: Layer, renaming: Renaming) -> bytes:
    """Plain Ethernet, whatever the link was."""
    data, kind = record.data, b"\x86\xdd" if layer.is_ipv6 else b"\x08\0"
    if record.link_type != links.ETHERNET:
        return _NO_MACS + kind
    return renaming.pair(data[:12]) + kind


def _known_options(options: bytes) -> bytes:
    kept = b""
    while len(kept) < len(options) - 1 and (kind := options[len(kept)]):
        at = len(kept)
        size = 1 if kind == 1 else max(options[at + 1], 2)
        kept += options[at : at + size] if size in _OPTION_SIZES.get(kind, ()) else _PADDING * size
    return kept[: len(options)].ljust(len(options), b"\0")


def checksum(data: bytes) -> bytes:
    return (-int.from_bytes(data + bytes(len(data) % 2)) % 0xFFFF).to_bytes(2)
