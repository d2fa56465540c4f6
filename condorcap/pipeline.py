"""Wires the stages together: keys, then the packet pass, then logs, then findings."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator
from dataclasses import replace

from condorcap.analysis.analyzer import Analyzer
from condorcap.analysis.flow import Flow
from condorcap.analysis.selection import Selection
from condorcap.capture.files import Capture
from condorcap.errors import CondorcapError
from condorcap.logs.keys import read_keys
from condorcap.report.caveats import capture_caveats
from condorcap.request import Request
from dissectors.cedar.ciphers import Keyring
from dissectors.cedar.datagrams import STALE_AFTER
from dissectors.cedar.message import Message
from dissectors.packet import SECOND, Packet

# Rows are finished out of order. This many are held back to be put right.
_REORDERED_ROWS = 4096


class Run:
    """One pass over a capture. Add to `analyzer.hooks`, then call one of the methods that read."""

    def __init__(self, request: Request, loss_interval: int | None = None) -> None:
        self.request = request
        # Told the share read and the packets so far; no packets means that reading is over.
        self.on_progress: Callable[[float | None, int | None], None] | None = None
        material, self._warnings = read_keys(request.keys)
        self._keyring = Keyring(material) if len(material) else None
        selection = self._with_hindsight(request.selection)
        self.capture = Capture(request.captures)
        self.analyzer = Analyzer(self.capture.info, selection, self._keyring, loss_interval)

    @property
    def warnings(self) -> list[str]:
        return [*self._warnings, *capture_caveats(self.analyzer)]

    def warn(self, warning: str) -> None:
        self._warnings.append(warning)

    def steps(self) -> Iterator[None]:
        """Reads the capture, pausing after each batch so that results can be streamed."""
        for batch in self.capture.batches():
            self.analyzer.feed(batch)
            if self.on_progress:
                self.on_progress(self.capture.progress(), self.capture.info.packets)
            yield
        self.analyzer.finish()
        if self.on_progress:
            self.on_progress(1, None)

    def complete(self) -> None:
        for _ in self.steps():
            pass

    def flows(self, foreign: bool = False) -> Iterator[Flow]:
        """Each flow once it is over; with `foreign`, also those that are not HTCondor's."""
        held: list[tuple[int, Flow]] = []

        def hold(flow: Flow) -> None:
            if foreign or flow.condor:
                heapq.heappush(held, (flow.id, flow))

        self.analyzer.hooks.flow_closed.append(hold)
        for _ in self.steps():
            while len(held) > _REORDERED_ROWS:
                yield heapq.heappop(held)[1]
        yield from (flow for _, flow in sorted(held))

    def messages(self) -> Iterator[tuple[Flow, Message]]:
        """In the order of their first packets, unless one takes long to finish."""
        held: list[tuple[int, int, int, Flow, Message]] = []
        commands = self.request.selection.commands

        def hold(flow: Flow, message: Message) -> None:
            if not commands or message.command_name in commands:
                heapq.heappush(held, (message.frame, flow.id, flow.message_count, flow, message))

        self.analyzer.hooks.message.append(hold)
        self.analyzer.hooks.update.append(hold)
        for _ in self.steps():
            settled = self.analyzer.now - STALE_AFTER - 2 * SECOND
            while held and (len(held) > _REORDERED_ROWS or held[0][4].time < settled):
                yield heapq.heappop(held)[3:]
        yield from (entry[3:] for entry in sorted(held))

    def _with_hindsight(self, selection: Selection) -> Selection:
        """Reads the capture a first time, where choosing the flows takes that."""
        request = self.request
        if not request.display_filter:
            return selection
        if "-" in request.captures:
            raise CondorcapError("--job and -Y read the capture twice, so save it to a file first")
        chosen = self._matching_flows(request.display_filter)
        return replace(
            selection, flows=chosen if selection.flows is None else chosen & selection.flows
        )

    def _matching_flows(self, display_filter: str) -> frozenset[int]:
        from condorcap.capture.display_filter import matching_frames

        first = Run(Request(self.request.captures))
        info = first.capture.info
        frames = {path: matching_frames(path, display_filter) for path in info.files}
        flows: set[int] = set()

        def match(flow: Flow | None, frame: int) -> None:
            path, number = info.locate(frame)
            if flow is not None and number in frames[path]:
                flows.add(flow.id)

        def match_packet(flow: Flow, packet: Packet) -> None:
            match(flow, packet.frame)

        first.analyzer.hooks.packet.append(match_packet)
        first.analyzer.hooks.icmp.append(lambda flow, error: match(flow, error.frame))
        first.complete()
        return frozenset(flows)
