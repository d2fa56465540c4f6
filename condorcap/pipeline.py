"""Wires the stages together: keys, then the packet pass, then logs, then findings."""

from __future__ import annotations

import heapq
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from condorcap.analysis.analyzer import Analyzer
from condorcap.analysis.flow import Flow
from condorcap.analysis.jobs.file_streams import FileStreamTracker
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

if TYPE_CHECKING:
    from condorcap.analysis.events import Entry, Events
    from condorcap.log_stage import LogStage
    from condorcap.logs.analysis import LogAnalysis

# Rows are finished out of order. This many are held back to be put right.
_REORDERED_ROWS = 4096
_JOBS_NAMED = 5


class Run:
    """One pass over a capture. Add to `analyzer.hooks`, then call one of the methods that read."""

    def __init__(
        self, request: Request, loss_interval: int | None = None, timeline: bool = False
    ) -> None:
        self.request = request
        # Told the share read and the packets so far; no packets means that reading is over.
        self.on_progress: Callable[[float | None, int | None], None] | None = None
        material, self._warnings = read_keys(request.keys)
        self._keyring = Keyring(material) if len(material) else None
        selection = request.selection
        if request.job or request.display_filter:
            if "-" in request.captures:
                raise CondorcapError(
                    "--job and -Y read the capture twice, so save it to a file first"
                )
            selection = replace(selection, flows=frozenset())  # until the first reading is done
        self.capture = Capture(request.captures)
        self.analyzer = Analyzer(self.capture.info, selection, self._keyring, loss_interval)
        self.logs: LogAnalysis | None = None  # after the pass, if logs were given
        self.events: Events | None = None
        self._log_stage: LogStage | None = None
        self._done = False
        if request.logs:
            from condorcap import log_stage

            self._log_stage = log_stage.LogStage(request, self.analyzer, self._keyring)
        elif request.log_timezone or request.log_time_format or request.log_offset is not None:
            self.warn("--log-timezone, --log-offset and --log-time-format do nothing without --log")
        if timeline:
            from condorcap.analysis import events
            from condorcap.report.messages import message_title

            FileStreamTracker(self.analyzer)  # marks raw file streams as HTCondor's
            self.events = events.Events(self.analyzer, message_title)

    @property
    def warnings(self) -> list[str]:
        return [*self._warnings, *capture_caveats(self.analyzer)]

    def warn(self, warning: str) -> None:
        self._warnings.append(warning)

    def steps(self) -> Iterator[None]:
        """Reads the capture, pausing after each batch so that results can be streamed."""
        self.analyzer.selection = self._with_hindsight(self.request.selection)
        for batch in self.capture.batches():
            self.analyzer.feed(batch)
            if self._log_stage:
                self._log_stage.feed(batch)
            if self.on_progress:
                self.on_progress(self.capture.progress(), self.capture.info.packets)
            yield
        self.analyzer.finish()
        if self.events:
            self.events.finish()
        if self._log_stage:
            self.logs = self._log_stage.finish(self.warn)
        self._done = True
        if self.on_progress:
            self.on_progress(1, None)

    def complete(self) -> None:
        for _ in self.steps():
            pass

    def job_of(self, flow: int | None) -> str | None:
        """The job that a flow serves. Known after the pass, and only if logs were given."""
        return None if self.logs is None or flow is None else self.logs.owners.jobs.get(flow)

    def timeline(self) -> Iterator[Entry]:
        """Packets and log lines in one order. Needs `timeline=True`; reads the logs again."""
        if not self._done:
            self.complete()
        sources = self._log_stage.timelines() if self._log_stage else []
        entries = self.events.entries if self.events else []
        return heapq.merge(entries, *sources, key=lambda entry: entry.time)

    def flows(self, foreign: bool = False) -> Iterator[Flow]:
        """Each flow once it is over; with `foreign`, also those that are not HTCondor's."""
        held: list[tuple[int, Flow]] = []

        def hold(flow: Flow) -> None:
            if foreign or flow.condor:
                heapq.heappush(held, (flow.id, flow))

        FileStreamTracker(self.analyzer)  # marks raw file streams as HTCondor's
        self.analyzer.hooks.flow_closed.append(hold)
        for _ in self.steps():
            # Logs name a flow's ends only after the pass.
            while len(held) > _REORDERED_ROWS and not self._log_stage:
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
        chosen = [] if selection.flows is None else [selection.flows]
        if request.display_filter:
            chosen.append(self._matching_flows(request.display_filter))
        if request.job:
            chosen.append(self._flows_of_job(request.job))
        return replace(selection, flows=frozenset.intersection(*chosen)) if chosen else selection

    def _first_run(self, request: Request) -> Run:
        def show(share: float | None, packets: int | None) -> None:
            if self.on_progress and packets is not None:
                self.on_progress(share, packets)

        first = Run(request)
        first.on_progress = show
        return first

    def _flows_of_job(self, job: str) -> frozenset[int]:
        from condorcap.analysis.jobs.attempt import Attempt
        from condorcap.analysis.jobs.tracker import JobTracker

        request = replace(self.request, selection=Selection(), job=None, display_filter=None)
        first = self._first_run(request)
        attempts: list[Attempt] = []
        tracker = JobTracker(first.analyzer, attempts.append)
        first.complete()
        tracker.finish()
        jobs = dict(first.logs.owners.jobs) if first.logs else {}
        for attempt in attempts:
            if attempt.job:
                jobs.update(dict.fromkeys(attempt.flows, attempt.job))
        if job not in jobs.values():
            nameless = any(
                not (each.job or first.job_of(each.activation_flow)) for each in attempts
            )
            raise CondorcapError(_no_such_job(job, set(jobs.values()), nameless))
        return frozenset(flow for flow, its_job in jobs.items() if its_job == job)

    def _matching_flows(self, display_filter: str) -> frozenset[int]:
        from condorcap.capture.display_filter import matching_frames

        first = self._first_run(Request(self.request.captures))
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


def _no_such_job(job: str, found: set[str], nameless: bool) -> str:
    shown = sorted(found, key=lambda each: [*map(int, re.findall("[0-9]{1,10}", each))])[
        :_JOBS_NAMED
    ]
    others = f" (it has {', '.join(shown)}{', ...' * (len(found) > len(shown))})" if found else ""
    advice = (
        "some jobs' traffic is encrypted or began earlier, so add --keys, or --log with the"
        " ShadowLog, StartLog or StarterLog"
        if nameless
        else "capture on the submit or execute host from before the job starts, or add --keys or"
        " --log"
    )
    return f"job {job} is not in the capture{others}; {advice}"
