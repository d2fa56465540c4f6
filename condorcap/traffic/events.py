"""The TCP events of the packet in hand, which wait until its connection is up to date."""

from __future__ import annotations

from dissectors.packet import Packet


class Event:
    __slots__ = ("kind", "packet", "side")

    def __init__(self, kind: str, side: int, packet: Packet) -> None:
        self.kind = kind
        self.side = side
        self.packet = packet


class Events:
    """The first `count` of `held` are new. The others stay to be used again."""

    __slots__ = ("count", "held")

    def __init__(self) -> None:
        self.count = 0
        self.held: list[Event] = []

    def add(self, kind: str, side: int, packet: Packet) -> None:
        if self.count == len(self.held):
            self.held.append(Event(kind, side, packet))
        event = self.held[self.count]
        event.kind, event.side, event.packet = kind, side, packet
        self.count += 1
