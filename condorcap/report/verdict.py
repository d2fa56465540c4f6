"""The verdict, as the first screen and as one JSON object."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import PurePath
from typing import TYPE_CHECKING

from condorcap.capture.info import CaptureInfo
from condorcap.findings.build import DOUBT
from condorcap.findings.finding import INFO, PROBABLE, WARNING, Finding, PointNote, Table, Verdict
from condorcap.findings.words import in_brief
from condorcap.report.clocks import clock_rows, clocks_text
from condorcap.report.latency import latency_rows, latency_text
from condorcap.report.loss import sender_rows, sender_table
from condorcap.report.tables import Row, aligned, paragraph
from condorcap.traffic.analyzer import Analyzer
from condorcap.wording import counted, duration, iso, period, seconds
from dissectors.packet import SECOND

if TYPE_CHECKING:
    from condorcap.logs.aligned import LogAnalysis

SCHEMA = 1

_SCREEN = 48  # lines
_NOTICEABLE = SECOND // 10
_BRIEF_ROWS = 3
_TOPIC_WIDTH = 13


def finding_row(finding: Finding) -> Row:
    return {
        "id": finding.id,
        "severity": finding.severity,
        "certainty": finding.certainty,
        "hosts": list(finding.hosts),
        "subject": finding.subject,
        "summary": finding.summary,
        "evidence": [
            line
            for item in finding.evidence
            for line in (aligned(item.headings, item.rows) if isinstance(item, Table) else [item])
        ],
        "advice": finding.advice,
        "settings": [asdict(setting) for setting in finding.settings],
        "cause": finding.cause,
        "limited_by": finding.limited_by,
        "where": finding.where,
        "time": iso(finding.time),
        "last": iso(finding.last),
        "frames": [number for _, number in finding.frames],
        "files": [path for path, _ in finding.frames],
        "flows": list(finding.flows),
        "log_lines": [
            {"log": line.log, "line": line.number, "text": line.text} for line in finding.log_lines
        ],
    }


def point_row(point: PointNote) -> Row:
    return {
        "name": point.name,
        "addresses": list(point.addresses),
        "files": list(point.files),
        "packets": point.packets,
        "dropped": point.dropped,
        "offset_s": seconds(point.offset),
        "uncertainty_s": seconds(point.bound),
    }


def points_table(points: Sequence[PointNote]) -> Table:
    rows = tuple(
        (
            point.name,
            point.addresses[0] if point.addresses else "none known",
            point.packets,
            None if point.offset is None else f"{point.offset / SECOND:+z.3f} s",
            _files(point.files),
        )
        for point in points
    )
    return Table(("captured at", "address", ">packets", ">clock", "files"), rows)


def _files(files: Sequence[str]) -> str:
    first = PurePath(files[0]).name if files else "capture"
    return f"{first} and {counted(len(files) - 1, 'more file')}" if len(files) > 1 else first


def verdict_object(analyzer: Analyzer, verdict: Verdict, logs: LogAnalysis | None = None) -> Row:
    info = analyzer.info
    return {
        "schema": SCHEMA,
        "capture": {
            "packets": info.packets,
            "start": iso(info.start),
            "end": iso(info.end),
            "dropped": info.dropped,
        },
        **({"points": [point_row(one) for one in verdict.points]} if verdict.points else {}),
        "loss": sender_rows(analyzer),
        "latency": latency_rows(analyzer),
        "clocks": clock_rows(logs),
        "findings": [finding_row(finding) for finding in verdict.findings],
    }


def verdict_lines(
    analyzer: Analyzer, verdict: Verdict, logs: LogAnalysis | None = None
) -> list[str]:
    """Tables, and then the detail of notes, give way if that makes warnings fit a screen."""
    opening = [*paragraph(title(analyzer.info, verdict), 0, 2), *paragraph(verdict.headline)]
    findings = [finding_lines(finding) for finding in _each_doubt_once(verdict.findings)]
    places = points_table(verdict.points)
    points = aligned(places.headings, places.rows, 2) if places.rows else []
    closing = [clocks_text(logs, analyzer.hosts), _limits(verdict)]
    if not verdict.reaches(WARNING):
        return _spaced([opening, points, _checked(verdict), *findings, *closing])
    brief = [
        lines if one.severity != INFO else _heading(one, f" (`condorcap explain {one.id}`)")
        for one, lines in zip(verdict.findings, findings, strict=True)
    ]
    middles = ([*findings, *_worst_rows(analyzer)], findings, brief)
    drafts = [_spaced([opening, points, *middle, *closing]) for middle in middles]
    return next((lines for lines in drafts if len(lines) <= _SCREEN), drafts[0])


def _spaced(blocks: list[list[str]]) -> list[str]:
    return [line for block in blocks if block for line in ["", *block]][1:]


def title(info: CaptureInfo, verdict: Verdict) -> str:
    """The capture and the pool, in a line."""
    source = counted(len(verdict.points), "capture point") if verdict.points else _files(info.files)
    parts = [counted(info.packets, "packet")]
    if info.start is not None and info.end is not None:
        parts.append(f"{duration(info.end - info.start)} ({period(info.start, info.end, info)})")
    return f"{source}: {', '.join(filter(None, [*parts, verdict.pool]))}"


def _each_doubt_once(findings: Sequence[Finding]) -> Iterator[Finding]:
    said: set[str | Table] = set()
    for one in findings:
        evidence = [f"{DOUBT}as above." if item in said else item for item in one.evidence]
        said.update(x for x in one.evidence if isinstance(x, str) and x.startswith(DOUBT))
        yield replace(one, evidence=tuple(evidence))


def _heading(finding: Finding, after: str = "") -> list[str]:
    doubt = " (probable)" if finding.certainty == PROBABLE else ""
    lines = paragraph(f"{finding.severity.upper()} {finding.id}  {finding.subject}{doubt}", 0, 4)
    return lines + paragraph(finding.summary + after, 2)


def finding_lines(finding: Finding) -> list[str]:
    lines = _heading(finding)
    for item in finding.evidence:
        lines += (
            aligned(item.headings, item.rows, 4) if isinstance(item, Table) else paragraph(item, 2)
        )
    for quote in finding.log_lines[:1]:
        place = f"{PurePath(quote.log).name}:{quote.number}"
        if not any(str(item).startswith(f"{place} says") for item in finding.evidence):
            lines += paragraph(f"{place}: {in_brief(quote.text)}", 4, 2)
    return lines + paragraph(f"Do: {finding.advice}", 2)


def _checked(verdict: Verdict) -> list[str]:
    return [
        line
        for topic, text in verdict.checked
        for line in paragraph(f"{topic:{_TOPIC_WIDTH}}{text}", 2, _TOPIC_WIDTH)
    ]


def _worst_rows(analyzer: Analyzer) -> list[list[str]]:
    senders = analyzer.ledger.worst_senders()
    waited = any(one.total.maximum >= _NOTICEABLE for one in analyzer.latency.groups.values())
    slowest = latency_text(analyzer, _BRIEF_ROWS, 2) if waited else []
    loss = [
        "Collector updates, worst first (`condorcap loss` has them all):",
        *sender_table(analyzer, senders[:_BRIEF_ROWS], 2),
    ]
    return [loss if senders else [], ["Latency, slowest first:", *slowest] if slowest else []]


def _limits(verdict: Verdict) -> list[str]:
    notes = [*(f"Not checked: {what}" for what in verdict.not_checked), *verdict.capture_next]
    return [line for note in notes for line in paragraph(note, 0, 2)]
