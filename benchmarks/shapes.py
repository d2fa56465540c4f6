"""Builds large captures out of real ones: shapes.py SHAPE SIZE OUT.pcap [BUSY_COLLECTOR]"""

import lzma
import struct
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import zstandard

PCAPS = Path(__file__).resolve().parent.parent / "pcaps"
SHORT_CONNECTIONS = 100_000
BULK_TRANSFERS = 150
PEERS = 5000
RECORD = struct.Struct("<IIII")
FIN, SYN = 1, 2


def _connections(recording: str) -> list[list[tuple[int, bytes]]]:
    """The packets, with their microseconds, of each IPv4 connection that was seen whole."""
    data = lzma.decompress((PCAPS / recording).read_bytes())
    by_ends, at = defaultdict(list), 24
    while at < len(data):
        seconds, micros, size, _ = RECORD.unpack_from(data, at)
        frame, at = data[at + 16 : at + 16 + size], at + 16 + size
        if frame[12:14] == b"\x08\x00" and frame[23] == 6:
            ends = frozenset({frame[26:30] + frame[34:36], frame[30:34] + frame[36:38]})
            by_ends[ends].append((seconds * 10**6 + micros, frame))
    return [
        packets
        for packets in by_ends.values()
        if packets[0][1][47] == SYN and sum(frame[47] & FIN for _, frame in packets) >= 2
    ]


def _replay(templates: list[list[tuple[int, bytes]]], count: int, out: Path) -> None:
    """One connection after another, each from a new port and with one of many peers."""
    submit = bytes([10, 77, 2, 10])
    now = templates[0][0][0]
    with out.open("wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 262144, 1))
        for number in range(count):
            packets = templates[number % len(templates)]
            first_time, syn = packets[0]
            peer = bytes([10, 100]) + (number % PEERS + 1).to_bytes(2)
            port = (20000 + number % 39989).to_bytes(2)
            for time, frame in packets:
                hosts = submit + peer if frame[26:30] == submit else peer + submit
                ports = port + frame[36:38] if frame[26:30] == syn[26:30] else frame[34:36] + port
                stamp = divmod(now + time - first_time, 10**6)
                header = RECORD.pack(*stamp, len(frame), len(frame))
                file.write(header + frame[:26] + hosts + ports + frame[38:])
            now += packets[-1][0] - first_time + 100


def short_connections(size: int, out: Path) -> None:
    """A submit host's queries, claims and releases, half of them encrypted."""
    recordings = ("healthy-clear/submit.pcap.xz", "secure-token/submit.pcap.xz")
    found = [packets for one in recordings for packets in _connections(one)]
    _replay([packets for packets in found if len(packets) <= 20], SHORT_CONNECTIONS * size, out)


def bulk_transfer(size: int, out: Path) -> None:
    """600 kB input transfers in full-size segments, over a path that loses 3 % of them."""
    found = _connections("tcp-loss/submit.pcap.xz")
    _replay([packets for packets in found if len(packets) > 400], BULK_TRANSFERS * size, out)


def busy_collector(size: int, out: Path, recording: Path) -> None:
    with (zstandard.open if recording.suffix == ".zst" else open)(recording, "rb") as source:
        data = source.read()
    with out.open("wb") as file:
        repeat = [sys.executable, str(PCAPS / "lab" / "repeat.py"), str(size)]
        subprocess.run(repeat, input=data, stdout=file, check=True)


SHAPES = {"collector": busy_collector, "short": short_connections, "bulk": bulk_transfer}

if __name__ == "__main__":
    if len(sys.argv) < 4 or sys.argv[1] not in SHAPES:
        sys.exit(f"{__doc__}\nShapes: {', '.join(SHAPES)}")
    SHAPES[sys.argv[1]](int(sys.argv[2]), *map(Path, sys.argv[3:]))
