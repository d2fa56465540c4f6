"""Gathers evidence during the packet pass, and applies every rule to it on request."""

from __future__ import annotations

from condorcap.analysis.analyzer import Analyzer
from condorcap.analysis.evidence.kernel import KernelCounters
from condorcap.analysis.wording import counted, named, percent
from condorcap.findings.finding import WARNING, Finding, Table, Verdict


class Judge:
    """Build it before the pass."""

    def __init__(self, analyzer: Analyzer) -> None:
        self._analyzer = analyzer

    def verdict(
        self,
        logs: object = None,
        collector_ads: list[dict[str, object]] | None = None,
        kernel: KernelCounters | None = None,
    ) -> Verdict:
        """On the traffic so far. It may be asked for at any time, and again."""
        hosts = self._analyzer.hosts
        findings = []
        for sender in self._analyzer.ledger.worst_senders():
            if sender.lost and sender.transport == "udp":
                episode, name = sender.episodes["lost"], hosts.name(sender.host)
                rows = tuple((ad.name, ad.lost) for ad in sender.ads.values())
                findings.append(
                    Finding(
                        "udp.update_loss",
                        WARNING,
                        (sender.host, sender.collector[0]),
                        f"{name} -> collector on {named(sender.collector, hosts)}",
                        f"{name} loses {percent(sender.loss_rate)} of its updates.",
                        f"{counted(sender.lost, 'UDP update')} never arrived whole.",
                        f"Set UPDATE_COLLECTOR_WITH_TCP = true on {name}.",
                        (Table(("ad", ">lost"), rows[:5]),),
                        tuple(episode.frames),
                        time=episode.start,
                    )
                )
        headline = findings[0].headline if findings else "No update was lost."
        return Verdict(tuple(findings), headline, "", (), (), ())
