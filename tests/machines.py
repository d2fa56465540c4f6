"""A pool of any size, made of one recorded update and one recorded connection.

Only the names, addresses and numbers in them change.
"""

import re
import socket
import struct
from functools import cache

from tests.captures import read_pcap, udp_frame
from tests.recordings import address, capture

_FRAGMENT = 975
_HEADERS = struct.Struct("!16sHH16sHH2x8sBHH10sH")


@cache
def _recorded():
    """The payload of an update of a slot, and the frames of a connection to the collector."""
    frames = [frame for _, frame, _ in read_pcap(capture("udp-loss", "cm"))[0]]
    first = max(n for n, frame in enumerate(frames) if b'\0Name = "slot3@exec2' in frame)
    parts = [frame[67:] for frame in frames[first:] if frame[55:67] == frames[first][55:67]]
    port = frames[0][34:36]
    return b"".join(parts), [one for one in frames[:20] if port in (one[34:36], one[36:38])]


class Machine:
    """An execute host. Each call of `update` is for its next slot."""

    def __init__(self, number, slots, name=None):
        self.address = f"10.{1 + (number >> 16)}.{number >> 8 & 255}.{number & 255}"
        self.name = name or f"exec{number}"
        self._slots, self._sent, self._ip_id, self._connections = slots, 0, 0, 0
        self._process = number.to_bytes(10)
        self._frame = udp_frame((self.address, 40000), (address("udp-loss", "cm"), 9618))
        text = _recorded()[0].replace(address("udp-loss", "exec2").encode(), self.address.encode())
        text = text.replace(b"exec2", self.name.encode())
        self._pieces = re.split(rb"(?<=\0UpdateSequenceNumber = )\d+", text)

    def update(self):
        """The frames of one update."""
        turn, slot = divmod(self._sent, self._slots)
        self._sent += 1
        first = self._pieces[0].replace(b'\0Name = "slot3@', b'\0Name = "slot%d@' % (slot + 1), 1)
        text = (b"%d" % (turn + 1)).join([first, *self._pieces[1:]])
        frames = []
        for index, start in enumerate(range(0, len(text), _FRAGMENT)):
            part = text[start : start + _FRAGMENT]
            size, last = len(part), start + _FRAGMENT >= len(text)
            self._ip_id = self._ip_id % 0xFFFF + 1
            headers = _HEADERS.pack(
                self._frame[:16], size + 53, self._ip_id, self._frame[20:36], 9618, size + 33,
                b"MaGic6.0", last, index, size, self._process, self._sent & 0xFFFF,
            )  # fmt: skip
            frames.append(headers + part)
        return frames

    def connection(self):
        """The frames of one short connection, from a new port."""
        self._connections += 1
        recorded = _recorded()[1]
        host, port = socket.inet_aton(self.address), (10000 + self._connections % 50000).to_bytes(2)
        return [
            frame[:26] + host + frame[30:34] + port + frame[36:]
            if frame[26:30] == recorded[0][26:30]
            else frame[:30] + host + frame[34:36] + port + frame[38:]
            for frame in recorded
        ]
