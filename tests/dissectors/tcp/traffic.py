"""Builds TCP packets, and records what connections make of them."""

import struct

from dissectors.limits import Overruns
from dissectors.packet import ACK, MILLISECOND, SECOND, SYN, TCP, Packet
from dissectors.tcp.connection import ReassemblyBudget, TcpConnection

CLIENT, SERVER = 0, 1
HOSTS = ("192.0.2.1", "192.0.2.2")
PORTS = (40000, 9618)


class Recorder:
    def __init__(self):
        self.calls = []  # (side, bytes) for data and (side, size) for a gap
        self.frames = []
        self.events = []

    def data(self, side, payload, time, frame):
        assert payload
        self.calls.append((side, payload))
        self.frames.append(frame)

    def gap(self, side, size):
        assert size > 0
        self.calls.append((side, size))

    def event(self, kind, side, packet):
        self.events.append(kind)

    def stream(self, side):
        """A value per byte, None in gaps."""
        items = [item for sender, item in self.calls if sender == side]
        return [b for item in items for b in (item if isinstance(item, bytes) else [None] * item)]


class Wire(Recorder):
    """One connection. Positions are stream offsets, and a packet takes 1 ms unless told."""

    def __init__(self, origins=(1000, 5000), handshake=True, budget=None):
        super().__init__()
        self.origins = origins
        self.budget = budget or ReassemblyBudget(Overruns())
        self.time = 1_700_000_000 * SECOND
        self.frame = 0
        self.connection = None
        if handshake:
            self.send(CLIENT, -1, flags=SYN)
            self.send(SERVER, -1, flags=SYN | ACK)
            self.send(CLIENT, 0)
            self.events.clear()

    @property
    def client(self):
        return self.connection.sides[CLIENT]

    def build(self, side, offset, payload=b"", ack=0, flags=ACK, after=MILLISECOND, **fields):
        self.time += after
        self.frame += 1
        packet = Packet(self.time, self.frame, TCP, HOSTS[side], HOSTS[1 - side])
        packet.source_port, packet.destination_port = PORTS[side], PORTS[1 - side]
        packet.seq = (self.origins[side] + offset) % 2**32
        packet.ack = (self.origins[1 - side] + ack) % 2**32
        packet.flags, packet.window = flags, 1000
        packet.payload, packet.length = payload, len(payload)
        for name, value in fields.items():
            setattr(packet, name, value)
        return packet

    def send(self, side, *arguments, **fields):
        packet = self.build(side, *arguments, **fields)
        self.connection = self.connection or TcpConnection(packet, self, self.budget)
        self.connection.packet(self.connection.hosts.index(packet.source), packet)
        return packet

    def sack(self, *blocks):
        """An option for the server, about ranges of the client's stream."""
        edges = [(self.origins[CLIENT] + edge) % 2**32 for block in blocks for edge in block]
        return struct.pack(f"!4B{len(edges)}I", 1, 1, 5, 2 + 4 * len(edges), *edges)


def stamps(value, echo=0):
    return struct.pack("!4B2I", 1, 1, 8, 10, value, echo)


def follow(packets):
    """Every TCP connection among the packets, finished, in order of first appearance."""
    budget = ReassemblyBudget(Overruns())
    current, connections = {}, []
    for packet in packets:
        if packet.protocol != TCP:
            continue
        source = (packet.source, packet.source_port)
        key = frozenset([source, (packet.destination, packet.destination_port)])
        if key not in current or current[key].is_reused_by(packet):
            current[key] = TcpConnection(packet, Recorder(), budget)
            connections.append(current[key])
        connection = current[key]
        connection.packet(int(source != (connection.hosts[0], connection.ports[0])), packet)
    for connection in connections:
        connection.finish()
    return connections
