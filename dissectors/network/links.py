"""Link-layer and tunnel headers.

Each function looks at `data[start:end]` and gives the offset of the IP header inside, or a negative
number that says why there is none: a constant below, or an unknown ethertype with a minus sign.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

NO_IP: Final = -1  # and nothing that could hide any
CUT: Final = -2
UNKNOWN_LINK: Final = -3
UNKNOWN_GRE: Final = -4

ETHERNET: Final = 1
RAW_IP: Final = 101
_LINUX_COOKED: Final = 113
_LINUX_COOKED_2: Final = 276

_IPV4: Final = 0x0800
_IPV6: Final = 0x86DD
_MPLS: Final = 0x8847
_MPLS_MULTICAST: Final = 0x8848
_BRIDGED_ETHERNET: Final = 0x6558
_ERSPAN_1_OR_2: Final = 0x88BE
_ERSPAN_3: Final = 0x22EB
_NFLOG_PAYLOAD: Final = 9
_GRE_PORT: Final = 4754
_SMALLEST_ETHERTYPE: Final = 0x0600  # below are the lengths of LLC frames, such as spanning tree's
_SMALLEST_PKTAP_HEADER: Final = 108

# By ethertype, the bytes that come before the next ethertype.
_TAG_SIZES: Final = {
    0x8100: 2,  # VLAN
    0x88A8: 2,  # QinQ
    0x9100: 2,
    0x8926: 4,  # VN-Tag
    0x893F: 6,  # its standard form, 802.1BR
    0x8903: 14,  # FabricPath, with the inner addresses
    0x88E7: 16,  # provider backbone bridging, likewise
}
_NEVER_IP: Final = frozenset((
    0x0806, 0x8035, 0x0842, 0x888E, 0x88F7, 0x2001,  # ARP, RARP, wake-up, 802.1X, PTP, NHRP
    0x88CC, 0x2000, 0x8808, 0x8809, 0x8902, 0x8940,  # LLDP, CDP, pauses, bonding, link checks
    0x9000, 0x6002, 0x88F5, 0x88F6, 0x22EA, 0x8899,  # switches among themselves
    0x8906, 0x8914, 0x8915, 0x88A2,  # storage and RDMA
    0x88E1, 0x8912, 0x893A, 0x8137, 0x809B, 0x80F3,  # home and office networks
))  # fmt: skip
_NAMES: Final = {0x88E5: "MACsec", 0x8864: "PPPoE", 0x22F3: "TRILL", 0x894F: "NSH"}


def obstacle(reason: int, link_type: int) -> str:
    """What stood in the way of the IP header, in words."""
    if reason == CUT:
        return "cut before the IP header ends"
    if reason == UNKNOWN_LINK:
        return f"link type {link_type}"
    if reason == UNKNOWN_GRE:
        return "PPTP or source-routed GRE"
    name = _NAMES.get(-reason)
    return "ethertype 0x" + hex(-reason)[2:].zfill(4) + (f" ({name})" if name else "")


def _after_ethertype(ethertype: int, data: bytes, start: int, end: int) -> int:
    while ethertype != _IPV4 and ethertype != _IPV6:
        size = _TAG_SIZES.get(ethertype, 0)
        if size:
            start += size
        elif ethertype not in (_MPLS, _MPLS_MULTICAST):
            return (
                NO_IP if ethertype < _SMALLEST_ETHERTYPE or ethertype in _NEVER_IP else -ethertype
            )
        elif start + 4 >= end:
            return CUT
        elif not data[start + 2] & 1:
            start += 4
            continue
        elif data[start + 4] >> 4:  # the last label does not say what follows it
            return start + 4
        else:
            start += 20  # an Ethernet pseudowire's control word and addresses
        if start + 2 > end:
            return CUT
        ethertype = data[start] << 8 | data[start + 1]
        start += 2
    return start


def _typed_header(data: bytes, type_at: int, header_end: int, end: int) -> int:
    if header_end > end:
        return CUT
    return _after_ethertype(data[type_at] * 256 + data[type_at + 1], data, header_end, end)


def _ethernet(data: bytes, start: int, end: int) -> int:
    return _typed_header(data, start + 12, start + 14, end)


def _infiniband(data: bytes, start: int, end: int) -> int:
    return _typed_header(data, start + 40, start + 44, end)


def _pktap(data: bytes, start: int, end: int) -> int:
    """macOS puts this before a frame of another link type."""
    if start + 12 > end:
        return CUT
    size = int.from_bytes(data[start : start + 4], "little")
    link_type = int.from_bytes(data[start + 8 : start + 12], "little")
    if link_type in (149, 258) or size < _SMALLEST_PKTAP_HEADER:
        return UNKNOWN_LINK
    return find_ip(link_type, data, start + size, end)


def _linux_cooked(data: bytes, start: int, end: int) -> int:
    return _typed_header(data, start + 14, start + 16, end)


def _linux_cooked_2(data: bytes, start: int, end: int) -> int:
    return _typed_header(data, start, start + 20, end)


def _raw(data: bytes, start: int, end: int) -> int:
    return start


def _loopback(data: bytes, start: int, end: int) -> int:
    if start + 4 > end:
        return CUT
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


# By the link type numbers of pcap files. 12 and 14 are older numbers for raw IP, and 149 is
# the one that macOS itself gives PKTAP.
LINK_TYPES: Final[dict[int, Callable[[bytes, int, int], int]]] = {
    0: _loopback,
    ETHERNET: _ethernet,
    12: _raw,
    14: _raw,
    RAW_IP: _raw,
    108: _loopback,
    _LINUX_COOKED: _linux_cooked,
    149: _pktap,
    228: _raw,
    229: _raw,
    239: _nflog,
    242: _infiniband,
    258: _pktap,
    _LINUX_COOKED_2: _linux_cooked_2,
}


def find_ip(link_type: int, data: bytes, start: int, end: int) -> int:
    if link_type == ETHERNET:  # compiled, the table is too slow for the common ones
        return _ethernet(data, start, end)
    if link_type == _LINUX_COOKED_2:
        return _linux_cooked_2(data, start, end)
    if link_type == _LINUX_COOKED:
        return _linux_cooked(data, start, end)
    find = LINK_TYPES.get(link_type)
    return UNKNOWN_LINK if find is None else find(data, start, end)


def _tunnel_payload(ethertype: int, data: bytes, start: int, end: int) -> int:
    if ethertype == _BRIDGED_ETHERNET:
        return _ethernet(data, start, end)
    return _after_ethertype(ethertype, data, start, end)


def gre(data: bytes, start: int, end: int) -> int:
    if start + 4 > end:
        return CUT
    if data[start] & 0x40 or data[start + 1] & 7:
        return UNKNOWN_GRE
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
    """Whether a datagram to `port` is VXLAN, Geneve or GRE: any program may use their ports."""
    if start + 8 > end:
        return False
    if port in (4789, 8472):  # the second is Linux's default
        return data[start] & 0x7F == 0x08
    if port == 6081:
        ethertype = data[start + 2] << 8 | data[start + 3]
        return data[start] < 0x40 and ethertype in (_BRIDGED_ETHERNET, _IPV4, _IPV6)
    if port == _GRE_PORT:
        return not (data[start] & 0x4F or data[start + 1]) and data[start + 2] >= 8
    return False


def udp_tunnel(port: int, data: bytes, start: int, end: int) -> int:
    if port == _GRE_PORT:
        return gre(data, start, end)
    if port == 6081:
        ethertype = data[start + 2] << 8 | data[start + 3]
        return _tunnel_payload(ethertype, data, start + 8 + 4 * data[start], end)
    return _ethernet(data, start + 8, end)
