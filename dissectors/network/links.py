"""Link-layer and tunnel headers.

Each function looks at `data[start:end]` and gives the offset of the IP header inside, or NO_IP.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

NO_IP: Final = -1
ETHERNET: Final = 1
RAW_IP: Final = 101

_IPV4: Final = 0x0800
_IPV6: Final = 0x86DD
_MPLS: Final = 0x8847
_MPLS_MULTICAST: Final = 0x8848
_BRIDGED_ETHERNET: Final = 0x6558
_ERSPAN_1_OR_2: Final = 0x88BE
_ERSPAN_3: Final = 0x22EB
_NFLOG_PAYLOAD: Final = 9


def _after_ethertype(ethertype: int, data: bytes, start: int, end: int) -> int:
    while ethertype != _IPV4 and ethertype != _IPV6:
        if start + 4 >= end:
            return NO_IP
        if ethertype in (0x8100, 0x88A8, 0x9100):  # VLAN and QinQ tags
            ethertype = data[start + 2] << 8 | data[start + 3]
        elif ethertype not in (_MPLS, _MPLS_MULTICAST):
            return NO_IP
        elif data[start + 2] & 1:  # the last label, which does not say what follows it
            if data[start + 4] >> 4:
                return start + 4
            if start + 22 > end:
                return NO_IP
            start += 18  # an Ethernet pseudowire's control word and header
            ethertype = data[start + 2] << 8 | data[start + 3]
        start += 4
    return start


def _typed_header(data: bytes, type_at: int, header_end: int, end: int) -> int:
    if header_end > end:
        return NO_IP
    return _after_ethertype(data[type_at] << 8 | data[type_at + 1], data, header_end, end)


def _ethernet(data: bytes, start: int, end: int) -> int:
    return _typed_header(data, start + 12, start + 14, end)


def _linux_cooked(data: bytes, start: int, end: int) -> int:
    return _typed_header(data, start + 14, start + 16, end)


def _linux_cooked_2(data: bytes, start: int, end: int) -> int:
    return _typed_header(data, start, start + 20, end)


def _raw(data: bytes, start: int, end: int) -> int:
    return start


def _loopback(data: bytes, start: int, end: int) -> int:
    if start + 4 > end:
        return NO_IP
    family = data[start] | data[start + 3]  # in the capturing host's byte order
    return start + 4 if family in (2, 10, 23, 24, 28, 30) else NO_IP


def _nflog(data: bytes, start: int, end: int) -> int:
    if start + 4 > end or data[start] not in (2, 10):
        return NO_IP
    start += 4
    while start + 4 <= end:
        # Attributes are in the capturing host's byte order, which their small type number shows.
        if data[start + 2]:
            size, kind = data[start] | data[start + 1] << 8, data[start + 2]
        else:
            size, kind = data[start] << 8 | data[start + 1], data[start + 3]
        if kind == _NFLOG_PAYLOAD:
            return start + 4
        if size < 4:
            break
        start += (size + 3) & ~3
    return NO_IP


# By the link type numbers of pcap files. 12 and 14 are older numbers for raw IP.
LINK_TYPES: Final[dict[int, Callable[[bytes, int, int], int]]] = {
    0: _loopback,
    ETHERNET: _ethernet,
    12: _raw,
    14: _raw,
    RAW_IP: _raw,
    108: _loopback,
    113: _linux_cooked,
    228: _raw,
    229: _raw,
    239: _nflog,
    276: _linux_cooked_2,
}


def _tunnel_payload(ethertype: int, data: bytes, start: int, end: int) -> int:
    if ethertype == _BRIDGED_ETHERNET:
        return _ethernet(data, start, end)
    return _after_ethertype(ethertype, data, start, end)


def gre(data: bytes, start: int, end: int) -> int:
    if start + 4 > end or data[start] & 0x40 or data[start + 1] & 7:  # source routing, or PPTP
        return NO_IP
    flags = data[start]
    ethertype = data[start + 2] << 8 | data[start + 3]
    has_sequence = flags >> 4 & 1
    start += 4 * (1 + (flags >> 7) + (flags >> 5 & 1) + has_sequence)  # checksum, key, sequence
    if ethertype == _ERSPAN_1_OR_2:  # only type II is numbered, and only it has a header
        return _ethernet(data, start + 8 * has_sequence, end)
    if ethertype == _ERSPAN_3 and start + 12 <= end:
        return _ethernet(data, start + 12 + 8 * (data[start + 11] & 1), end)
    return _tunnel_payload(ethertype, data, start, end)


def is_udp_tunnel(port: int, data: bytes, start: int, end: int) -> bool:
    """Whether a datagram to `port` is VXLAN or Geneve: any program may be using their ports."""
    if start + 8 > end:
        return False
    if port in (4789, 8472):  # the second is Linux's default
        return data[start] & 0x7F == 0x08
    if port == 6081:
        ethertype = data[start + 2] << 8 | data[start + 3]
        return data[start] < 0x40 and ethertype in (_BRIDGED_ETHERNET, _IPV4, _IPV6)
    return False


def udp_tunnel(port: int, data: bytes, start: int, end: int) -> int:
    if port == 6081:
        ethertype = data[start + 2] << 8 | data[start + 3]
        return _tunnel_payload(ethertype, data, start + 8 + 4 * data[start], end)
    return _ethernet(data, start + 8, end)
