"""capture.incomplete and clock.skew: faults in what we were given to read."""

from __future__ import annotations

from collections.abc import Iterator

from condorcap.analysis.ledger.accounts import UNCERTAIN
from condorcap.analysis.wording import TCPDUMP, counted, duration
from condorcap.findings import udp
from condorcap.findings.case import Case, listed, unique
from condorcap.findings.finding import INFO, WARNING, Finding
from dissectors.packet import SECOND

LEAST_SKEW = 2 * SECOND  # beyond the estimate's uncertainty


def incomplete(case: Case) -> Iterator[Finding]:
    info, tally = case.analyzer.info, case.tally
    faults: dict[str, str] = {}
    if info.dropped:
        faults["dropped packets"] = f"The capture dropped {counted(info.dropped, 'packet')}."
    elif tally.uncaptured_segments:
        faults["missed packets"] = (
            f"At least {counted(tally.uncaptured_segments, 'TCP segment')} got acknowledged but "
            f"not recorded (first in the connection of {case.mark(tally.uncaptured_frame)})."
        )
    if info.breaks:
        faults["a gap between files"] = f"{counted(len(info.breaks), 'file')} may be missing."
    if tally.one_sided:
        faults["one-sided"] = (
            f"Only one direction of {counted(tally.one_sided, 'connection')} was recorded."
        )
    if info.clipped:
        faults["clipped"] = (
            f"The snap length of {info.snap_length} bytes cut {counted(info.clipped, 'packet')}."
        )
    if not faults or not case.analyzer.saw_condor:
        return
    blamed = set(udp.lossy_senders(case))
    excused = sum(
        sender.by_kind[UNCERTAIN] + sender.lost * (sender not in blamed)
        for sender in case.analyzer.ledger.senders.values()
        if sender.transport == "udp"
    )
    doubt = (
        f"That may account for {counted(excused, 'missing UDP update')}, so no sender is blamed."
        if excused
        else "Faults may be hidden in what is missing."
    )
    yield Finding(
        "capture.incomplete",
        INFO,
        (),
        listed(list(faults), len(faults)),
        "The capture itself is incomplete.",
        " ".join([*faults.values(), doubt]),
        "give condorcap a core of its own, narrow --filter, and check that --version says compiled."
        if case.kernel is not None and info.dropped
        else f"capture again on the host itself, to a local disk: {TCPDUMP}",
        frames=(tally.uncaptured_frame,) * bool(tally.uncaptured_frame),
    )


def clock_skew(case: Case) -> Iterator[Finding]:
    skewed = [
        (clock, clock.skew)
        for clock in (case.logs.clocks if case.logs else [])
        if clock.skew is not None and abs(clock.skew) - (clock.uncertainty or 0) >= LEAST_SKEW
    ]
    if not skewed:
        return
    worst, skew = max(skewed, key=lambda item: item[0].matches)
    hosts = unique(clock.host for clock, _ in skewed if clock.host)
    who = case.name(worst.host) if worst.host else "the log's host"
    lead = f"{duration(abs(skew))} {'ahead of' if skew > 0 else 'behind'}"
    yield Finding(
        "clock.skew",
        WARNING,
        hosts,
        case.label(*hosts) if hosts else worst.log,
        f"The logs of {who} run {lead} the capture's clock.",
        f"Time zone aside, {worst.log.rpartition('/')[2]} on {who} runs {lead} the capture (give "
        f"or take {duration(worst.uncertainty)}, from {counted(worst.matches, 'matched line')})."
        + f" In all, {len(skewed):,} logs are off."
        * (len(skewed) > 1),
        f"check NTP (`chronyc tracking`) on {case.names(hosts) or who} and on the capturing host; "
        "either clock may be the wrong one.",
    )
