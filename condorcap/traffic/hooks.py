"""Where further measurements plug into the packet pass."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from condorcap.traffic.flow import Flow, TcpFlow
from condorcap.traffic.waits import Wait
from dissectors.cedar.message import Message
from dissectors.network.dns import DnsMessage
from dissectors.network.icmp import IcmpError
from dissectors.packet import Packet

EventHook = Callable[[TcpFlow, str, int, Packet], None]
MessageHook = Callable[[Flow, Message], None]


class Hooks:
    """Append a function to a list to have it called. Only selected traffic is passed on."""

    def __init__(self) -> None:
        # Every TCP and UDP packet but duplicates, before its messages. Costly: use only on request.
        self.packet: list[Callable[[Flow, Packet], None]] = []
        self.segment: list[Callable[[TcpFlow, Packet], None]] = []  # only those with TCP data
        # The kind (see dissectors.tcp.consumer), and the side that sent the packet.
        self.tcp_event: list[EventHook] = []
        self._by_event: dict[str, list[EventHook]] = {}
        # Once for a connection, when that side has sent much. See `TcpFlow.watcher`.
        self.bulk: list[Callable[[TcpFlow, int], None]] = []
        # Updates, which are most of a collector's traffic, come to `update` instead of `message`.
        self.message: list[MessageHook] = []
        self.update: list[MessageHook] = []
        self.unfinished: list[MessageHook] = []  # the stream ended in the middle of it
        self._by_name: dict[str | None, list[MessageHook]] = {}
        self._by_command: dict[str | None, list[MessageHook]] = {}
        # A wait that has ended. One that never does is still in `TcpFlow.wait`.
        self.wait: list[Callable[[TcpFlow, Wait], None]] = []
        # Every flow, HTCondor's or not: up to a minute after it closes, or when it is too idle.
        self.flow_closed: list[Callable[[Flow], None]] = []
        self.icmp: list[Callable[[Flow | None, IcmpError], None]] = []
        self.dns: list[Callable[[Flow, Packet, DnsMessage], None]] = []
        # About once a second of capture time, with that time.
        self.tick: list[Callable[[int], None]] = []

    def on_names(self, names: Iterable[str | None], hook: MessageHook) -> None:
        """As `message`, but costs nothing for other messages. None is those without a name."""
        for name in names:
            self._by_name.setdefault(name, []).append(hook)

    def on_commands(self, commands: Iterable[str | None], hook: MessageHook) -> None:
        """Likewise, by `Message.command_name`."""
        for command in commands:
            self._by_command.setdefault(command, []).append(hook)

    def on_events(self, kinds: Iterable[str], hook: EventHook) -> None:
        """As `tcp_event`, for these kinds only."""
        for kind in kinds:
            self._by_event.setdefault(kind, []).append(hook)

    def tell_event(self, flow: TcpFlow, kind: str, side: int, packet: Packet) -> None:
        hooks = self._by_event.get(kind)
        if hooks is not None:
            for hook in hooks:
                hook(flow, kind, side, packet)
        for hook in self.tcp_event:
            hook(flow, kind, side, packet)

    def tell_message(self, flow: Flow, message: Message) -> None:
        _call(self._by_name.get(message.name), flow, message)
        _call(self._by_command.get(message.command_name), flow, message)
        if message.unfinished:
            _call(self.unfinished, flow, message)
        _call(self.message, flow, message)


def _call(hooks: list[MessageHook] | None, flow: Flow, message: Message) -> None:
    if hooks is not None:
        for hook in hooks:
            hook(flow, message)
