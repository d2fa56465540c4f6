"""Synthetic captures of what no release that we can run still sends: the standard universe, and
the 6.x forms of an update and a negotiation.

They are built from docs/protocol/, so they show consistency with it and nothing more.
"""

import ipaddress

from dissectors.packet import ACK, FIN, PSH, RST, SECOND, SYN
from tests.captures import START, tcp_frame, udp_frame
from tests.wire import ad, framed, integer, string

MANAGER, SUBMIT, EXECUTE = "192.0.2.1", "192.0.2.2", "192.0.2.3"
STARTD = (EXECUTE, 40000)
OLD_CLAIM_ID = f"<{EXECUTE}:40000>#1100000000#7"
EXECUTABLE = b"\x7fELF" + bytes(range(256)) * 20
CHECKPOINT = bytes(3000)
STREAM_PORT = 41000


class Synthetic:
    """Packets a millisecond apart."""

    def __init__(self):
        self.records = []
        self.now = START

    def add(self, frame):
        self.now += SECOND // 1000
        self.records.append((self.now, frame, len(frame)))

    def connect(self, client, server):
        return Stream(self, client, server).open()


class Stream:
    def __init__(self, capture, client, server):
        self.capture, self.ends, self.next = capture, (client, server), [1000, 5000]

    def segment(self, side, flags, payload=b""):
        ack = self.next[1 - side] if flags & ACK else 0
        fields = {"seq": self.next[side], "ack": ack, "flags": flags}
        number = len(self.capture.records) % 65535 + 1
        self.capture.add(tcp_frame(self.ends[side], self.ends[1 - side], payload, number, **fields))
        self.next[side] += len(payload) + bool(flags & (SYN | FIN))

    def open(self):
        for side, flags in ((0, SYN), (1, SYN | ACK), (0, ACK)):
            self.segment(side, flags)
        return self

    def raw(self, side, data):
        for at in range(0, len(data), 1400):
            self.segment(side, ACK | PSH, data[at : at + 1400])
            self.segment(1 - side, ACK)

    def say(self, side, *values):
        """One message of integers, strings, and bytes that are already encoded."""
        encode = {int: integer, str: string, bytes: bytes}
        self.raw(side, framed(b"".join(encode[type(value)](value) for value in values)))

    def close(self, side=0):
        for sender, flags in ((side, FIN | ACK), (1 - side, FIN | ACK), (side, ACK)):
            self.segment(sender, flags)


def old_job_ad():
    return ad("ClusterId = 12", "ProcId = 0", "JobUniverse = 1", types=("Job", "Machine"))


def old_slot_ad(*extra):
    return ad('Name = "vm1@old"', 'Machine = "old"', *extra, types=("Machine", "Job"))


def synthetic_old_pool():
    """A 6.x update, then a negotiation with one match and one rejection."""
    capture = Synthetic()
    private = ad(f'Capability = "{OLD_CLAIM_ID}"', types=("Machine", "Job"))
    update = integer(0) + old_slot_ad("UpdateSequenceNumber = 3") + private
    capture.add(udp_frame((EXECUTE, 30000), (MANAGER, 9618), update))
    schedd = capture.connect((MANAGER, 30001), (SUBMIT, 40001))
    schedd.say(0, 416, "alice@old")
    for decision in ((472, OLD_CLAIM_ID, old_slot_ad()), (426,)):
        schedd.say(0, 417)
        schedd.say(1, 419, old_job_ad())
        schedd.say(0, *decision)
    schedd.say(0, 417)
    schedd.say(1, 418)
    match = integer(440) + string(OLD_CLAIM_ID)
    capture.add(udp_frame((MANAGER, 30002), STARTD, match))
    return capture.records


def synthetic_standard_job(stream="transferred", announced=SUBMIT):
    """Job 12.0 fetches its executable, stores a checkpoint and exits, unless `stream` fails."""
    capture = Synthetic()
    activation = capture.connect((SUBMIT, 30010), STARTD)
    activation.say(0, 444, OLD_CLAIM_ID, 1, old_job_ad())
    activation.say(1, 1)
    activation.say(1, -1, 40010, 40011, _number(EXECUTE), "old")
    calls = capture.connect((SUBMIT, 30011), (EXECUTE, 40010))
    log = capture.connect((SUBMIT, 30012), (EXECUTE, 40011))
    activation.close()
    log.raw(1, b"Starter is running\n")
    calls.say(1, -27)
    calls.say(0, 0, 1, 12, 0, 1, "the rest of the record")
    calls.say(1, -25, "/spool/cluster12.ickpt.subproc0")
    calls.say(0, 0, len(EXECUTABLE), _number(announced), STREAM_PORT)
    _fetch(capture, stream, announced if announced != "0.0.0.0" else SUBMIT)
    if stream == "transferred":
        _run(capture, calls)
    calls.close(1)
    log.close(1)
    return capture.records


def _fetch(capture, outcome, host):
    dialled = ("198.51.100.9" if outcome == "elsewhere" else host, STREAM_PORT)
    stream = Stream(capture, (EXECUTE, 30020), dialled)
    if outcome in ("transferred", "short"):
        stream.open().raw(1, EXECUTABLE if outcome == "transferred" else EXECUTABLE[:1000])
        stream.close(1)
    elif outcome == "refused":
        stream.segment(0, SYN)
        stream.segment(1, RST | ACK)
    elif outcome != "none":
        for _ in range(3):
            stream.next[0] = 1000
            stream.segment(0, SYN)
            capture.now += 3 * SECOND


def _run(capture, calls):
    calls.say(1, -71, "$CondorVersion: 6.8.3 $")
    calls.say(0, 0)
    capture.now += 40 * SECOND
    calls.say(1, -26, "/spool/cluster12.proc0.subproc0.tmp", len(CHECKPOINT))
    calls.say(0, 0, _number(SUBMIT), STREAM_PORT + 1)
    stream = capture.connect((EXECUTE, 30021), (SUBMIT, STREAM_PORT + 1))
    stream.raw(0, CHECKPOINT)
    stream.raw(1, len(CHECKPOINT).to_bytes(4))
    stream.close()
    calls.say(1, -8, 2 << 8, bytes(18 * 8))
    calls.say(0, 0)


def _number(host):
    return int(ipaddress.IPv4Address(host))
