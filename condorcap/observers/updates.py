"""What the ledger does not keep: pauses in updates, and what their receiver says that it lost."""

from __future__ import annotations

import re
from typing import Final

from condorcap.observers.incidents import Incident, Incidents
from condorcap.traffic.analyzer import Analyzer
from condorcap.traffic.flow import Endpoint, Flow, UdpFlow
from dissectors import limits
from dissectors.cedar.commands import COLLECTOR_PORT
from dissectors.cedar.datagrams import DatagramMessage, looks_like_cedar
from dissectors.cedar.message import Message
from dissectors.network.icmp import REASSEMBLY_EXPIRED, IcmpError
from dissectors.packet import MILLISECOND, UDP

NOT_REASSEMBLED: Final = "not reassembled"  # the receiver says that IP fragments never came

_PAUSE: Final = 250 * MILLISECOND
_MOST_RHYTHMS: Final = 16  # per sender and collector
_COUNTS_LOSS: Final = re.compile(rb"UpdatesLost = [1-9]")
_LARGEST_ANSWER: Final = 512 * limits.KIB
_ANSWER_BYTES: Final = 16 * limits.MIB


class Rhythm:
    """The pauses between one process's updates, and how far its message number moved in them."""

    __slots__ = (
        "flow", "frame", "jump", "jump_end", "jump_pause", "least_step", "longest_plain_pause",
        "pace",
    )  # fmt: skip

    def __init__(self, flow: int) -> None:
        self.flow = flow
        self.least_step = 0x10000  # above any message number
        self.longest_plain_pause = 0  # across which the number moved about as little as ever
        # The longest other pause.
        self.jump_pause = 0
        self.jump = 0
        self.jump_end = 0
        self.frame = 0
        self.pace = 0  # the mean time per update outside it


class Updates:
    def __init__(self, analyzer: Analyzer, incidents: Incidents) -> None:
        self._incidents = incidents
        self._budget = _ANSWER_BYTES
        self._senders = analyzer.ledger.senders
        self.rhythms: dict[tuple[str, Endpoint], dict[int, Rhythm]] = {}  # then by flow id
        # UpdatesLost and the frame that gave it, by slot name.
        self.reported: dict[str, tuple[int, int]] = {}
        analyzer.hooks.update.append(self._update)
        analyzer.hooks.on_commands(["QUERY_STARTD_ADS"], self._message)
        analyzer.hooks.icmp.append(self._icmp)
        analyzer.hooks.flow_closed.append(self._flow_closed)

    def age(self, before: int) -> None:
        """An old outage must not hide a shorter one."""
        for key, rhythms in list(self.rhythms.items()):
            if (key[0], key[1], "udp") not in self._senders:
                del self.rhythms[key]
            for one in rhythms.values():
                if one.jump_end < before:
                    one.jump = one.jump_pause = 0
        self.reported = {}  # the collector counts from its own start

    def _update(self, flow: Flow, message: Message) -> None:
        if not isinstance(message, DatagramMessage):
            return
        pause = message.idle_before or 0
        if pause < _PAUSE or message.advance < 1 or not isinstance(flow, UdpFlow):
            return
        key = (flow.client[0], flow.server)
        sender = self._senders.get((key[0], key[1], "udp"))
        if (
            not message.encrypted
            and not message.damaged
            and (sender is None or not sender.forwards)
        ):
            return  # its sequence numbers say more
        if key not in self.rhythms and len(self.rhythms) >= limits.TRACKED_HOSTS:
            return
        rhythms = self.rhythms.setdefault(key, {})
        rhythm = rhythms.get(flow.id)
        if rhythm is None:
            rhythm = rhythms[flow.id] = Rhythm(flow.id)
        if message.advance < rhythm.least_step - 1:
            rhythm.longest_plain_pause = 0
        rhythm.least_step = min(rhythm.least_step, message.advance)
        if message.advance <= rhythm.least_step + 1:
            rhythm.longest_plain_pause = max(rhythm.longest_plain_pause, pause)
        if message.advance > 2 and pause > rhythm.jump_pause:
            rhythm.jump_pause, rhythm.jump = pause, message.advance
            rhythm.jump_end, rhythm.frame = message.time, message.frame
        rhythm.pace = (message.time - flow.start - rhythm.jump_pause) // max(flow.received - 2, 1)

    def _icmp(self, flow: Flow | None, error: IcmpError) -> None:
        quoted, time = error.quoted, error.time
        if error.kind != REASSEMBLY_EXPIRED or quoted.protocol != UDP:
            return
        if quoted.destination_port == COLLECTOR_PORT or looks_like_cedar(quoted):
            target = (quoted.destination, quoted.destination_port)
            incident = Incident(NOT_REASSEMBLED, quoted.source, target, time, time, error.frame)
            incident.size = quoted.length
            self._incidents.add(incident)

    def _flow_closed(self, flow: Flow) -> None:
        if self.rhythms and flow.transport == "udp":
            rhythms = self.rhythms.get((flow.client[0], flow.server), {})
            rhythm = rhythms.get(flow.id)
            if rhythm is not None and (not rhythm.jump or len(rhythms) > _MOST_RHYTHMS):
                del rhythms[flow.id]
                if not rhythms:
                    del self.rhythms[flow.client[0], flow.server]

    def _message(self, flow: Flow, message: Message) -> None:
        if message.name != "answer" or b"UpdatesLost = " not in message.payload:
            return
        affordable = message.size <= min(self._budget, _LARGEST_ANSWER)
        if not affordable or _COUNTS_LOSS.search(message.payload) is None:
            return
        self._budget -= message.size
        for ad in message.ads:
            name, lost = ad.text("Name"), ad.integer("UpdatesLost")
            if name and lost:
                self.reported[name] = (lost, message.frame)
