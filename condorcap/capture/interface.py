"""A network interface on Linux, read as pcap records.

Packets come through a buffer shared with the kernel (TPACKET_V3). Unlike a socket's own buffer,
its size is not held to `rmem_max`, and it takes no system call per packet.
"""

from __future__ import annotations

import ctypes
import logging
import mmap
import os
import select
import socket
import struct
import sys
from collections.abc import Sequence

from condorcap.capture import packet_filter
from condorcap.errors import CondorcapError
from dissectors.network.links import ETHERNET, RAW_IP

ANY = "any"
SNAP_LENGTH = 262144  # the most that Wireshark accepts
HANDOVER_MS = 50  # the kernel hands over a block when it is full, or this old
BLOCKS = 128

_BLOCK_SIZE = 512 * 1024
_COOKED = 276  # LINUX_SLL2
_COOKED_HEADER = 20
_ALL_PROTOCOLS = 3
_SOL_PACKET, _ADD_MEMBERSHIP, _RX_RING, _STATISTICS, _VERSION = 263, 1, 5, 6, 10
_TPACKET_V3, _PROMISCUOUS = 2, 1
_GET_FLAGS, _GET_HARDWARE = 0x8913, 0x8927
_UP_AND_RUNNING = 0x41
_ETHERNET_HARDWARE = (1, packet_filter.LOOPBACK_HARDWARE)
_HAD_VLAN_TAG = 0x10

_BLOCK = struct.Struct("8xIIII")  # ready, packets, offset of the first, length
_FRAME = struct.Struct("I8xI4xIH")  # offset of the next, captured length, status, offset of data
_RECORD = struct.Struct("IIII")  # as in a pcap file: seconds, nanoseconds, both lengths
_TAG = struct.Struct("32xIH")
_ADDRESS = struct.Struct("50x2siHBB8s")  # protocol, interface, hardware, direction, link address


class Interface:
    """Captures nothing until `start`, which like all that follows needs no privilege."""

    def __init__(
        self, name: str, ports: Sequence[range], expression: str | None, promiscuous: bool
    ) -> None:
        if sys.platform != "linux":
            raise CondorcapError(
                "sniff needs Linux; here, record with tcpdump and use condorcap analyze"
            )
        if name == ANY and promiscuous:
            raise CondorcapError("--promiscuous needs one interface; name it with -i")
        self.name = name
        self._promiscuous = promiscuous
        self._next_block = 0
        names = [known for _, known in socket.if_nameindex()]
        if name != ANY and name not in names:
            raise CondorcapError(
                f"no interface {name!r}; choose one of: {', '.join([ANY, *names[:20]])}"
            )
        ethernet = self._is_ethernet()
        self.link_type = ETHERNET if ethernet else _COOKED
        program = packet_filter.compile_filter(
            packet_filter.default_filter(ports, ethernet) if expression is None else expression,
            ETHERNET if ethernet else RAW_IP,
            SNAP_LENGTH - _COOKED_HEADER,
        )
        self._socket = _idle_socket(name, ethernet)
        packet_filter.attach(self._socket, program)
        layout = struct.pack("7I", _BLOCK_SIZE, BLOCKS, _BLOCK_SIZE, BLOCKS, HANDOVER_MS, 0, 0)
        self._socket.setsockopt(_SOL_PACKET, _VERSION, _TPACKET_V3)
        self._socket.setsockopt(_SOL_PACKET, _RX_RING, layout)
        self._buffer = mmap.mmap(self._socket.fileno(), _BLOCK_SIZE * BLOCKS)

    def start(self) -> None:
        if self.name != ANY:
            self._socket.bind((self.name, _ALL_PROTOCOLS))
        else:  # interface number 0, for which Python has no name
            address = struct.pack("HH16x", socket.AF_PACKET, socket.htons(_ALL_PROTOCOLS))
            if ctypes.CDLL(None, use_errno=True).bind(self._socket.fileno(), address, len(address)):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        if self._promiscuous:
            request = struct.pack("iHH8x", socket.if_nametoindex(self.name), _PROMISCUOUS, 0)
            self._socket.setsockopt(_SOL_PACKET, _ADD_MEMBERSHIP, request)

    def stop(self) -> None:
        """Takes no more packets. Those already taken can still be read."""
        packet_filter.attach(self._socket, packet_filter.NOTHING)

    def close(self) -> None:
        self._buffer.close()
        self._socket.close()

    def dropped(self) -> int:
        """Packets that found the buffer full since the last call."""
        return int(struct.unpack("III", self._socket.getsockopt(_SOL_PACKET, _STATISTICS, 12))[1])

    def stayed_up(self) -> bool:
        """Whether it is up, and was since the last call. Follows the name to a new device."""
        if self.name == ANY:
            return True
        went_down = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        try:
            if self._socket.getsockname()[0] != self.name:
                if self.link_type == _COOKED or self._is_ethernet():
                    self.start()
                return False
            return not went_down and self._ask(_GET_FLAGS) & _UP_AND_RUNNING == _UP_AND_RUNNING
        except OSError:
            return False

    def read(self, patience_s: float) -> bytes:
        """The next block's packets as pcap records in this machine's byte order, if it comes."""
        start = self._next_block * _BLOCK_SIZE
        if not _BLOCK.unpack_from(self._buffer, start)[0] & 1:
            select.select([self._socket], [], [], patience_s)
            if not _BLOCK.unpack_from(self._buffer, start)[0] & 1:
                return b""
        _, count, first, length = _BLOCK.unpack_from(self._buffer, start)
        block = self._buffer[start : start + length]
        self._buffer[start + 8 : start + 12] = bytes(4)
        self._next_block = (self._next_block + 1) % BLOCKS
        return _records(block, first, count, self.link_type == _COOKED)

    def _is_ethernet(self) -> bool:
        return self.name != ANY and self._ask(_GET_HARDWARE) in _ETHERNET_HARDWARE

    def _ask(self, request: int) -> int:
        import fcntl

        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as asker:
            answer = fcntl.ioctl(asker, request, struct.pack("40s", os.fsencode(self.name)))
        return int(struct.unpack_from("16xH", answer)[0])


def _idle_socket(name: str, ethernet: bool) -> socket.socket:
    """Bound to no protocol, so that nothing arrives before the filter is in place."""
    from scapy.arch.linux import L2ListenSocket

    logging.getLogger("scapy.runtime").setLevel(logging.ERROR)  # it misses its own dissectors
    try:
        if not ethernet:  # Scapy has no socket that takes off link headers of any kind
            return socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, 0)
        with L2ListenSocket(name, type=0, promisc=False, nofilter=1) as listener:
            return listener.ins.dup()
    except PermissionError:
        raise CondorcapError(
            "no privilege to capture; run it with sudo, or as a service with CAP_NET_RAW"
        ) from None


def _records(block: bytes, at: int, count: int, cooked: bool) -> bytes:
    parts: list[bytes] = []
    for _ in range(count):
        step, size, status, offset = _FRAME.unpack_from(block, at)
        frame = block[at + offset : at + offset + size]
        if cooked:
            protocol, *rest = _ADDRESS.unpack_from(block, at)
            header = struct.pack("!2s2xiHBB8s", protocol, *rest)
            parts += (_grown(block, at, _COOKED_HEADER), header, frame)
        elif status & _HAD_VLAN_TAG:
            tag, kind = _TAG.unpack_from(block, at)
            parts += (_grown(block, at, 4), frame[:12], struct.pack("!HH", kind, tag), frame[12:])
        else:
            parts += (block[at + 4 : at + 20], frame)
        at += step
    return b"".join(parts)


def _grown(block: bytes, at: int, extra: int) -> bytes:
    seconds, nanoseconds, size, wire_length = _RECORD.unpack_from(block, at + 4)
    return _RECORD.pack(seconds, nanoseconds, size + extra, wire_length + extra)
