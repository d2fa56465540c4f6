"""The observers of one pass, each built at most once."""

from __future__ import annotations

from functools import cached_property

from condorcap.observers.addresses import Addresses
from condorcap.observers.ageing import SenderAges, pool_latency
from condorcap.observers.authentication import Authentications
from condorcap.observers.brokered import Brokered
from condorcap.observers.ccb import CcbTracker
from condorcap.observers.connections import Connections
from condorcap.observers.dns import Lookups
from condorcap.observers.file_streams import FileStreamTracker
from condorcap.observers.incidents import Incidents
from condorcap.observers.jobs.tracker import JobTracker
from condorcap.observers.load import Load
from condorcap.observers.matches import Matches
from condorcap.observers.outcomes import Outcomes
from condorcap.observers.paths import Totals
from condorcap.observers.reporters import Reporters
from condorcap.observers.restarts import Restarts
from condorcap.observers.results import Results
from condorcap.observers.secrets import Secrets
from condorcap.observers.transfers.tracker import Transfers
from condorcap.observers.updates import Updates
from condorcap.traffic.analyzer import Analyzer
from dissectors.limits import Overruns


class Observers:
    """An observer starts to watch when it is first asked for, so ask before the pass."""

    def __init__(self, analyzer: Analyzer) -> None:
        self.analyzer = analyzer
        self.incidents = Incidents(analyzer.info.overruns)  # those that are over
        self.file_streams = FileStreamTracker(analyzer)  # marks those flows as HTCondor's

    @cached_property
    def ccb(self) -> CcbTracker:
        return CcbTracker(self.analyzer)

    @cached_property
    def jobs(self) -> JobTracker:
        return JobTracker(self.analyzer, self.ccb, self.file_streams)

    @cached_property
    def load(self) -> Load:
        return Load(self.analyzer)

    @cached_property
    def transfers(self) -> Transfers:
        return Transfers(self.analyzer, self.incidents)

    def watch_for_trouble(self) -> None:
        """Starts the observers that the rules read."""
        analyzer, incidents = self.analyzer, self.incidents
        self.connections = Connections(analyzer, incidents)
        self.dns = Lookups(analyzer, incidents)
        self.updates = Updates(analyzer, incidents)
        self.secrets = Secrets(analyzer)
        self.brokered = Brokered(analyzer, self.ccb, incidents)
        self.authentications = Authentications(analyzer, incidents)
        self.addresses = Addresses(analyzer, incidents)
        self.reporters = Reporters(analyzer)
        self.outcomes = Outcomes(analyzer, incidents)
        self.matches = Matches(analyzer)
        self.results = Results(analyzer)
        self.senders = SenderAges(analyzer.ledger)
        self.jobs.listeners.append(self.results.add)
        self._watching = (
            self.outcomes,
            self.matches,
            Restarts(analyzer, incidents),
            self.authentications,
            self.addresses,
            self.reporters,
            self.load,
            self.transfers,
        )

    def so_far(self) -> tuple[Incidents, Totals]:
        """With what is still under way. It changes nothing, so it may be asked for at any time."""
        incidents = Incidents(Overruns())
        totals = self.connections.so_far(incidents)
        under_way = (self.dns, self.brokered, self.outcomes, self.authentications, self.transfers)
        for observer in under_way:
            observer.so_far(incidents)
        incidents.absorb(self.incidents)
        return incidents, totals

    def forget(self, before: int) -> None:
        """For a pass with no end: drops what was idle since then, and is in no finding."""
        for observer in self._watching:
            observer.forget(before)
        self.analyzer.forget(before, self.connections.forget(before))
        present = self.analyzer.hosts.speakers
        self.brokered.keep_only(present)
        self.dns.prompt = {host: n for host, n in self.dns.prompt.items() if host in present}

    def age(self, before: int) -> None:
        """For a pass with no end: the rules no longer see what preceded the previous call.

        `before` is the time of that call. Failures and successes age together, so shares stay true.
        """
        for counts in (self.incidents, self.results, self.outcomes, self.transfers, self.senders):
            counts.age()
        for reporter in self.reporters.by_flow.values():
            reporter.age()
        self.connections.age(before)
        self.load.age(before)
        self.updates.age(before)
        pool_latency(self.analyzer.latency, self.analyzer.hosts.speakers)
        self.analyzer.routes.clear()

    def finish(self) -> None:
        """The capture is over. Attempts come last, since the others add connections to them."""
        self.analyzer.finish()
        if "ccb" in vars(self):
            self.ccb.finish()
        self.file_streams.finish()
        if "jobs" in vars(self):
            self.jobs.finish()
