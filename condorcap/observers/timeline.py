"""The capture's side of a timeline: messages, TCP events, DNS, ICMP errors and silences."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final

from condorcap.traffic.analyzer import Analyzer
from condorcap.traffic.flow import Endpoint, Flow, TcpFlow
from condorcap.traffic.waits import Wait
from condorcap.wording import counted, duration
from dissectors.cedar.message import Message
from dissectors.cedar.session import REFUSALS
from dissectors.network.dns import DnsMessage
from dissectors.network.icmp import IcmpError
from dissectors.packet import SECOND, Packet, endpoint
from dissectors.tcp import consumer

CAPTURE: Final = "capture"
MESSAGE: Final = "message"
TCP: Final = "tcp"
DNS: Final = "dns"
ICMP: Final = "icmp"
SILENCE: Final = "silence"
LOG: Final = "log"

LONG_SILENCE: Final = 2 * SECOND
_TCP_TROUBLE: Final = (consumer.RETRANSMISSION, consumer.ZERO_WINDOW, consumer.OUT_OF_ORDER)
_TCP_WORDS: Final = {
    consumer.SYN_SENT: "SYN",
    consumer.SYN_ACK_SENT: "SYN-ACK",
    consumer.FIN_SENT: "FIN",
    consumer.OUT_OF_ORDER: "data beyond a hole",
}
# Commands that an idle pool repeats all day.
_PERIODIC: Final = ("UPDATE_", "QUERY_", "DC_", "ALIVE", "QMGMT_")
_SERVER_FAILURES: Final = {2: "server failure", 5: "refused"}


@dataclass(slots=True)
class Entry:
    time: int
    kind: str
    text: str  # redacted, but not escaped
    frame: int | None = None
    flow: int | None = None
    sender: Endpoint | None = None  # of a silence, the end that was silent
    receiver: Endpoint | None = None  # of a silence, the end that waited
    routine: bool = True
    duration: int | None = None  # of a silence, which starts at `time`
    source: str = CAPTURE  # or a log's path
    line: int | None = None
    job: str | None = None  # that a log line names
    explanation: str | None = None  # what the wire shows about a log line


class Events:
    """Gathers the selected traffic during the pass. `title` describes a message."""

    def __init__(self, analyzer: Analyzer, title: Callable[[Message], str]) -> None:
        self.entries: list[Entry] = []
        # Asked about each event's time and flow, so that a caller can keep memory bounded.
        self.keep: Callable[[int, Flow | None], bool] = lambda time, flow: True
        self._analyzer = analyzer
        self._title = title
        self._of_flow: dict[int, list[Entry]] = {}
        self._announced: dict[int, str | None] = {}
        self._unended: dict[int, Wait] = {}  # a message that is never finished ends no wait
        self._queries: dict[tuple[int, int, str], Entry] = {}
        hooks = analyzer.hooks
        hooks.message.append(self._message)
        hooks.update.append(self._message)
        hooks.tcp_event.append(self._tcp)
        hooks.wait.append(self._wait)
        hooks.dns.append(self._dns)
        hooks.icmp.append(self._icmp)
        hooks.flow_closed.append(self._closed)

    def finish(self) -> None:
        for query in self._queries.values():
            if self._analyzer.now - query.time > LONG_SILENCE:
                query.text += ", not answered"
                query.routine = False
        self._queries.clear()
        self.entries.sort(key=lambda entry: (entry.time, entry.kind == SILENCE))

    def _add(self, flow: Flow, side: int, time: int, frame: int, kind: str, text: str) -> Entry:
        entry = Entry(
            time, kind, text, frame, flow.id, flow.endpoint(side), flow.endpoint(1 - side)
        )
        self._of_flow.setdefault(flow.id, []).append(entry)
        return entry

    def _message(self, flow: Flow, message: Message) -> None:
        if isinstance(flow, TcpFlow) and flow.wait is not None:
            earlier, self._unended[flow.id] = self._unended.get(flow.id), flow.wait
            if (
                earlier
                and not earlier.end_frame
                and earlier.is_owed
                and message.side != earlier.silent
            ):
                self._given_up(flow, earlier, message.time, "; then it went on without an answer")
        if not self.keep(message.time, flow):
            return
        title = self._title(message) or "message"
        entry = self._add(flow, message.side, message.time, message.frame, MESSAGE, title)
        command = flow.session.command_name if flow.transport == "tcp" else message.command_name
        if message.damaged or message.name in ("begin_execution", "job_exit"):
            entry.routine = False
        if command and command != self._announced.get(flow.id):
            entry.routine = entry.routine and command.startswith(_PERIODIC)
            if flow.transport == "tcp":
                self._announced[flow.id] = command
        if flow.session.outcome in REFUSALS and message.frame == flow.session.outcome_frame:
            entry.text += f": {flow.session.outcome}"
            entry.routine = False

    def _tcp(self, flow: TcpFlow, kind: str, side: int, packet: Packet) -> None:
        if not self.keep(packet.time, flow):
            return
        text = _TCP_WORDS.get(kind, kind)
        if kind == consumer.RETRANSMISSION and packet.length:
            text += f" of {counted(packet.length, 'byte')}"
        repeated = kind == consumer.SYN_SENT and packet.frame != flow.first_frame
        if repeated:
            text += " again"
        entry = self._add(flow, side, packet.time, packet.frame, TCP, text)
        aborted = kind == consumer.RESET and flow.tcp.ended_frame in (None, packet.frame)
        entry.routine = not (kind in _TCP_TROUBLE or repeated or aborted)

    def _wait(self, flow: TcpFlow, wait: Wait) -> None:
        if wait.duration >= LONG_SILENCE:
            share = f"; the network took {duration(wait.network)} of it"
            self._silence(flow, wait, wait.duration, share if wait.network >= SECOND else "")

    def _silence(self, flow: TcpFlow, wait: Wait, length: int, ending: str) -> None:
        after = " ".join(dict.fromkeys(filter(None, (wait.command, wait.after))))
        reason = f" after {after}" if after else ""
        if wait.queued:
            reason += " (which can take long by design)"
        self._waited(flow, wait.silent, wait.start, wait.start_frame, length, reason + ending)

    def _waited(
        self, flow: TcpFlow, silent: int, start: int, frame: int, length: int, reason: str
    ) -> None:
        if not self.keep(start, flow):
            return
        who, whom = self._name(flow, 1 - silent), self._name(flow, silent)
        text = f"{who} waited {duration(length)} for {whom}{reason}"
        entry = self._add(flow, silent, start, frame, SILENCE, text)
        entry.routine, entry.duration = False, length

    def _name(self, flow: TcpFlow, side: int) -> str:
        hosts = self._analyzer.hosts
        is_client = side == flow.client_side
        daemon = hosts.client_daemon(flow) if is_client else hosts.server_daemon(flow)
        if "ACTIVATE_CLAIM" in flow.commands and not is_client:
            daemon = None  # the startd hands this connection to a starter
        host = hosts.name(flow.endpoint(side)[0])
        return f"{daemon} on {host}" if daemon else host

    def _closed(self, flow: Flow) -> None:
        if isinstance(flow, TcpFlow):
            self._last_silence(flow)
        entries = self._of_flow.pop(flow.id, [])
        self._announced.pop(flow.id, None)
        if flow.condor or self._analyzer.selection.flows is not None:
            self.entries += entries

    def _last_silence(self, flow: TcpFlow) -> None:
        tcp, wait, analyzer = flow.tcp, self._unended.pop(flow.id, None), self._analyzer
        if tcp.ending == "unanswered":
            length = flow.end - flow.start
            if length >= LONG_SILENCE and flow.start >= analyzer.since:
                reason = f": {counted(tcp.syns, 'SYN')} drew no SYN-ACK, and it may have waited on"
                self._waited(flow, 1, flow.start, flow.first_frame, length, reason)
        elif wait and not wait.end_frame and wait.is_owed:
            ending = "; no whole message had come when the capture ended"
            if tcp.ended_by is not None:
                closer = analyzer.hosts.name(flow.endpoint(tcp.ended_by)[0])
                ending = f"; then {closer} closed the connection"
            self._given_up(flow, wait, tcp.ended_time or analyzer.now, ending)

    def _given_up(self, flow: TcpFlow, wait: Wait, time: int, ending: str) -> None:
        # A capture that never hears one end cannot call it silent.
        if time - wait.start >= LONG_SILENCE and flow.tcp.sides[wait.silent].packets:
            self._silence(flow, wait, time - wait.start, ending)

    def _dns(self, flow: Flow, packet: Packet, message: DnsMessage) -> None:
        if not self.keep(packet.time, flow):
            return
        word = "answer" if message.is_response else "query"
        entry = Entry(
            packet.time, DNS, f"DNS {word} {message.type} {message.name}", packet.frame, flow.id,
            (packet.source, packet.source_port), (packet.destination, packet.destination_port),
        )  # fmt: skip
        self.entries.append(entry)
        key = (flow.id, message.id, message.type)
        query = self._queries.pop(key, None)
        if not message.is_response:
            self._queries[key] = entry
            if query is not None:
                query.text += ", not answered"
                query.routine = False
            return
        if query is not None and packet.time - query.time >= LONG_SILENCE:
            entry.text += f", after {duration(packet.time - query.time)}"
            entry.routine = query.routine = False
        if message.rcode in _SERVER_FAILURES:
            entry.text += f": {_SERVER_FAILURES[message.rcode]}"
            entry.routine = False

    def _icmp(self, flow: Flow | None, error: IcmpError) -> None:
        if not self.keep(error.time, flow):
            return
        quoted = error.quoted
        mtu = f" (MTU {error.mtu})" if error.mtu else ""
        text = f"ICMP {error.kind}{mtu} for {endpoint(quoted.destination, quoted.destination_port)}"
        self.entries.append(
            Entry(
                error.time, ICMP, text, error.frame, flow.id if flow else None,
                (error.reporter, 0), (quoted.source, quoted.source_port), routine=False,
            )
        )  # fmt: skip
