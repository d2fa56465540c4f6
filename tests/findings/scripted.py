"""Connections built by hand, for faults that no recording holds. Times are in seconds."""

from dissectors.packet import ACK, FIN, PSH, RST, SECOND, SYN, TCP, UDP, Packet
from tests import wire
from tests.captures import START

CM, SUBMIT, EXEC = "192.0.2.1", "192.0.2.2", "192.0.2.7"
CLIENT, SERVER = 0, 1


class Script:
    def __init__(self):
        self._packets = []

    def add(self, at, protocol, source, destination, payload=b"", **fields):
        packet = Packet(START + round(at * SECOND), 0, protocol, source[0], destination[0])
        packet.source_port, packet.destination_port = source[1], destination[1]
        packet.payload, packet.length, packet.window = payload, len(payload), 500
        for name, value in fields.items():
            setattr(packet, name, value)
        self._packets.append(packet)

    def call(self, at, client, server):
        return Call(self, at, (client, 30000 + len(self._packets) % 30000), server)

    def lookup(self, at, host, id, answered_at=None):
        question = b"\0\1\0\0\0\0\0\0\2cm\4test\0\0\1\0\1"
        ends = (host, 40000 + id), ("192.0.2.53", 53)
        self.add(at, UDP, *ends, id.to_bytes(2) + b"\1\0" + question)
        if answered_at is not None:
            self.add(answered_at, UDP, *ends[::-1], id.to_bytes(2) + b"\x81\x80" + question)

    def packets(self, until=None):
        if until is not None:
            self.add(until, UDP, ("198.51.100.1", 123), ("198.51.100.2", 123), b"time")
        self._packets.sort(key=lambda packet: packet.time)
        for frame, packet in enumerate(self._packets, 1):
            packet.frame = frame
        return self._packets


class Call:
    """Each step follows the one before by a millisecond, plus any `after`."""

    def __init__(self, script, at, client, server):
        self._script, self._at, self._ends = script, at, (client, server)
        self._next = [1001, 5001]

    def raw(self, side, flags, payload=b"", after=0, back=0, **fields):
        self._at += after + 0.001
        ends = self._ends[::-1] if side else self._ends
        numbers = {"seq": self._next[side] - back, "ack": self._next[1 - side]}
        self._script.add(self._at, TCP, *ends, payload, flags=flags, **numbers, **fields)
        return self

    def syn(self, times=1):
        for attempt in range(times):
            self.raw(CLIENT, SYN, after=2 ** (attempt - 1) if attempt else 0, back=1)
        return self

    def opened(self):
        return self.syn().raw(SERVER, SYN | ACK, back=1).raw(CLIENT, ACK)

    def refused(self):
        return self.syn().raw(SERVER, RST | ACK)

    def says(self, side, message, after=0, **acknowledgement):
        data = wire.framed(message)
        self.raw(side, PSH | ACK, data, after)
        self._next[side] += len(data)
        return self.raw(1 - side, ACK, **acknowledgement)

    def repeats(self, side, message, times, after=0):
        """The message is never acknowledged."""
        for attempt in range(times):
            self.raw(side, PSH | ACK, wire.framed(message), 0.2 * 2**attempt if attempt else after)
        return self

    def hangs_up(self, side, after=0):
        self.raw(side, FIN | ACK, after=after)
        self._next[side] += 1
        return self.raw(1 - side, ACK)


def request(command, *entries):
    return wire.integer(60010) + wire.ad(f"Command = {command}", *entries)


def resumed(command):
    """Opens an AES session without waiting for an answer, so the rest is ciphertext."""
    return request(command, 'UseSession = "YES"', 'Sid = "cm:1:2:3"', 'CryptoMethods = "AES"')
