"""The kernel's packet filter: what it lets through by default, and how it is compiled."""

from __future__ import annotations

import ctypes
import socket
import struct
from collections.abc import Sequence

from condorcap.errors import CondorcapError

Instruction = tuple[int, int, int, int]  # of classic BPF: code, two jumps, operand

_MOST_RANGES = 16  # libpcap is slow to compile more, and the kernel limits a filter's size
_SO_ATTACH_FILTER = 26
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_PACKET_TYPE, _HARDWARE_TYPE = 0xFFFFF004, 0xFFFFF01C  # offsets that stand for metadata
_OUTGOING = 4
LOOPBACK_HARDWARE = 772

NOTHING: list[Instruction] = [(_RETURN, 0, 0, 0)]
# Loopback shows each packet leaving and then arriving.
_SKIP_LOOPBACK_COPY: list[Instruction] = [
    (_LOAD, 0, 0, _PACKET_TYPE),
    (_JUMP_IF_EQUAL, 0, 3, _OUTGOING),
    (_LOAD, 0, 0, _HARDWARE_TYPE),
    (_JUMP_IF_EQUAL, 0, 1, LOOPBACK_HARDWARE),
    *NOTHING,
]


def default_filter(ports: Sequence[range], ethernet: bool) -> str:
    every = {port for one in ports for port in one}
    firsts = sorted(port for port in every if port - 1 not in every)
    lasts = sorted(port for port in every if port + 1 not in every)
    if len(firsts) > _MOST_RANGES:
        raise CondorcapError(
            f"--port takes {_MOST_RANGES} separate ports or ranges at most; join some into a range"
        )
    terms = [
        *(f"portrange {first}-{last}" for first, last in zip(firsts, lasts, strict=True)),
        "port 53",
        "icmp",
        "icmp6",
        "ip[6:2] & 0x1fff != 0",  # a fragment after the first has no ports
        "ip6[6] = 44",
    ]
    wanted = " or ".join(f"({term})" for term in terms)
    # The kernel takes the outer tag off before it filters, but not always on the way out.
    return f"{wanted} or (vlan and ({wanted} or (vlan and ({wanted}))))" if ethernet else wanted


def compile_filter(expression: str, link_type: int, snap_length: int) -> list[Instruction]:
    from scapy.arch import common
    from scapy.error import Scapy_Exception

    try:
        program = common.compile_filter(expression, linktype=link_type)
    except ImportError:
        raise CondorcapError(
            "compiling the capture filter needs libpcap; install libpcap0.8 (Debian, Ubuntu) "
            "or libpcap (Red Hat)"
        ) from None
    except (Scapy_Exception, UnicodeError) as error:
        why = str(error).removeprefix(f"Failed to compile filter expression {expression!r} ")
        raise CondorcapError(
            f"bad capture filter {why}; write it as for tcpdump, such as 'port 9618'"
        ) from None
    code = ctypes.string_at(program.bf_insns, 8 * program.bf_len)
    common.free_filter(program)
    # What a filter returns is the length to keep, which Scapy sets to 65,535.
    return _SKIP_LOOPBACK_COPY + [
        (operation, yes, no, snap_length if operation == _RETURN and operand else operand)
        for operation, yes, no, operand in struct.iter_unpack("HBBI", code)
    ]


def attach(sock: socket.socket, program: Sequence[Instruction]) -> None:
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *one) for one in program))
    try:
        pointer = struct.pack("HP", len(program), ctypes.addressof(code))
        sock.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, pointer)
    except OSError as error:
        raise CondorcapError(
            f"the kernel refuses the capture filter ({error.strerror}); make it shorter"
        ) from None
