"""What all connections share that take one command from one host to one daemon."""

from __future__ import annotations


class Route:
    """It holds nothing of its own: only shortcuts to the rows that its connections are counted in.

    Each is None until its owner has first looked it up.
    """

    __slots__ = (
        "client", "client_side", "command", "connect", "daemon", "demand", "forwarded", "handover",
        "host", "inward", "is_void", "listener", "naming", "next", "outward", "port", "reply",
        "security", "served", "socket",
    )  # fmt: skip

    def __init__(
        self,
        client: str,
        host: str,
        port: int,
        client_side: int,
        socket: str | None,
        command: str | None,
    ) -> None:
        self.client = client
        self.host = host
        self.port = port
        self.client_side = client_side
        self.socket = socket  # the id behind a shared port
        self.command = command
        self.next: Route | None = None  # in its bucket
        self.is_void = False  # not to be used again, as when its rows may have been dropped

        self.connect: object = None  # traffic.latency
        self.security: object = None
        self.reply: object = None
        self.demand: object = None  # observers.load
        self.daemon: object = None
        self.outward: object = None  # observers.paths
        self.inward: object = None
        self.listener: object = None
        self.naming: object = None  # observers.addresses
        self.forwarded: object = None
        self.handover: object = None  # observers.handovers
        self.served: object = None  # observers.outcomes

    def leads(
        self, client: str, host: str, port: int, socket: str | None, command: str | None
    ) -> bool:
        ends = self.port == port and self.host == host and self.client == client
        return ends and self.command == command and self.socket == socket
