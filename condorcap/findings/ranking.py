"""The order of findings: by harm, with each symptom after its cause."""

from __future__ import annotations

from dataclasses import replace

from condorcap.findings.finding import SEVERITIES, Finding

# Every id, from what stops a whole pool to what harms nothing.
BY_HARM = (
    "negotiator.blocked",
    "collector.down",
    "dns.stall",
    "address.mismatch",
    "path.one_way",
    "path.mtu_blackhole",
    "ccb.failed",
    "shared_port.failed",
    "connect.timeout",
    "connect.unreachable",
    "connect.refused",
    "security.auth_failed",
    "security.denied",
    "path.idle_timeout",
    "path.dead",
    "daemon.stall",
    "collector.host_drops",
    "udp.update_loss",
    "udp.loss_bias",
    "security.stale_session",
    "tcp.loss",
    "clock.skew",
    "capture.incomplete",
    "security.cleartext_secrets",
)


def harm(finding: Finding) -> tuple[int, int]:
    """The lower, the worse."""
    return -SEVERITIES.index(finding.severity), BY_HARM.index(finding.id)


def ranked(findings: list[Finding]) -> tuple[Finding, ...]:
    """A cause that was not found after all is struck from its symptom."""
    findings = sorted(findings, key=harm)
    causes = [_cause(finding, findings) for finding in findings]

    def family(index: int) -> list[Finding]:
        symptoms = [other for other, cause in enumerate(causes) if cause == index]
        return [findings[index], *(one for other in symptoms for one in family(other))]

    families = [family(index) for index, cause in enumerate(causes) if cause is None]
    families.sort(key=lambda members: min(map(harm, members)))
    return tuple(one for head, *rest in families for one in (replace(head, cause=None), *rest))


def _cause(symptom: Finding, findings: list[Finding]) -> int | None:
    """The finding of the cause's id that shares the most hosts with the symptom."""
    hosts = set(symptom.hosts)
    shared = {
        index: len(hosts.intersection(finding.hosts))
        for index, finding in enumerate(findings)
        if finding.id == symptom.cause
    }
    best = max(shared, key=lambda index: shared[index], default=None)
    return best if best is not None and shared[best] else None
