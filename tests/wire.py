"""Builds CEDAR bytes. What we build shows consistency; the recordings show correctness."""

import struct

from tests.captures import udp_frame

SENDER, COLLECTOR = "192.0.2.7", "192.0.2.1"


def integer(value):
    return struct.pack("!q", value)


def string(text):
    return (text if isinstance(text, bytes) else text.encode()) + b"\0"


def ad(*entries, types=("", "")):
    return integer(len(entries)) + b"".join(map(string, [*entries, *types]))


def framed(payload, mac=b""):
    """A message as a sender cuts it into TCP frames."""
    room = 4091 - len(mac)
    parts = [payload[at : at + room] for at in range(0, len(payload), room)]
    return b"".join(
        struct.pack("!BI", number == len(parts), len(part)) + mac + part
        for number, part in enumerate(parts, 1)
    )


def update(name, sequence, started=1000, padding=40):
    """An UPDATE_STARTD_AD with no security negotiation; three datagrams long by default."""
    filler = [f'Filler{n:03} = "{"x" * 40}"' for n in range(padding)]
    numbering = [f"UpdateSequenceNumber = {sequence}", f"DaemonStartTime = {started}"]
    return integer(0) + ad(f'Name = "{name}"', 'MyType = "Machine"', *filler, *numbering)


def encrypted(size, session="cm:1:2:3"):
    key_id = f"{session},<{SENDER}:4000>".encode()
    return b"CRAP" + struct.pack("!HHH", 2, 0, len(key_id)) + key_id + b"\xa5" * size


def fragments(payload, number, process=b"0123456789"):
    parts = [payload[at : at + 975] for at in range(0, len(payload), 975)]
    return [
        b"MaGic6.0"
        + struct.pack("!BHH", index == len(parts) - 1, index, len(part))
        + process
        + struct.pack("!H", number % 65536)
        + part
        for index, part in enumerate(parts)
    ]


def datagrams(payload, number, process=b"0123456789", sender=SENDER, collector=COLLECTOR):
    """The Ethernet frames of one long message, from a port of its own."""
    source = (sender, 20000 + number % 30000)
    return [
        udp_frame(source, (collector, 9618), fragment, ip_id=(number * 16 + index) % 65535 + 1)
        for index, fragment in enumerate(fragments(payload, number, process))
    ]
