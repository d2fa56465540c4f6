"""Update loss and TCP retransmissions over time, each above the counts that it comes from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from condorcap.observers.series import EVERY_SENDER, RESENT, SEGMENTS, Series
from condorcap.report.plots import NothingToPlotError, canvas
from condorcap.traffic.ledger import accounts
from condorcap.traffic.ledger.accounts import Sender
from condorcap.wording import counted, named, percent

_MOST_COLUMNS = 30
_FEW = 5
_SENDER_STYLES = (
    (canvas.RED, "s"), (canvas.BLUE, "^"), (canvas.GREEN, "D"), (canvas.PURPLE, "v"),
    (canvas.ORANGE, "P"),
)  # fmt: skip
_NOT_LOST = (
    (accounts.POSSIBLY_VANISHED, "possibly lost", ":"),
    (accounts.REJECTED, "rejected", "--"),
)
_DOUBTS = (
    (accounts.POSSIBLY_VANISHED, "possibly lost", canvas.ORANGE),
    (accounts.UNCERTAIN, "missed by the capture?", canvas.GREY),
)


def draw(series: Series, ax: Axes | None = None) -> Axes:
    senders = series.analyzer.ledger.worst_senders()
    tcp = any(series.counts(SEGMENTS, series.edges(_MOST_COLUMNS)))
    if not senders and not tcp:
        raise NothingToPlotError(
            "nothing to plot: this traffic has no collector updates and no HTCondor data over TCP"
        )
    harmed = any(sum(sender.by_kind) > sender.received for sender in senders)
    heights = [3 if harmed or not tcp else 1.2, 1.3] if senders else []
    heights += [1.2 if harmed else 2.6, 1.3] if tcp else []
    ax = canvas.axes(ax, 1.2 + 0.85 * sum(heights))
    panels = canvas.stacked(ax, heights)
    edges = series.edges(_MOST_COLUMNS, per_ad=harmed)
    notes = []
    if senders:
        notes += _update_rates(panels[0], series, senders, edges)
        notes += _update_counts(panels[1], series, edges)
    else:
        notes.append("This traffic has no collector updates.")
    if tcp:
        _tcp(panels[-2], panels[-1], series, edges)
    subjects = ["Collector updates lost"] if senders else []
    subjects += ["TCP segments resent"] if tcp else []
    note = " ".join([*notes, f"Gap: no traffic. Hollow point: under {_FEW} were sent."])
    canvas.heading(ax, f"{' and '.join(subjects)} over time", note)
    canvas.time_axis(panels[-1], edges)
    ax.figure.align_ylabels(panels)
    return ax


def _update_rates(ax: Axes, series: Series, senders: list[Sender], edges: range) -> list[str]:
    received, lost = series.updates(EVERY_SENDER, edges)
    overall = _rate(ax, edges, lost, received, "all senders", color=canvas.INK, marker="o")
    entries = [(overall, f"all senders: {percent(_share(sum(lost), sum(received)))}")]
    lossy = [sender for sender in senders if sender.lost]
    worst = sorted(lossy, key=lambda sender: -sender.lost)[: len(_SENDER_STYLES)]
    for sender, (colour, marker) in zip(worst, _SENDER_STYLES, strict=False):
        name = canvas.label(_sender_name(series, sender, senders), 28)
        its_received, its_lost = series.updates(sender, edges)
        style = {"color": colour, "marker": marker, "linewidth": 1.1, "zorder": 1.9}
        line = _rate(ax, edges, its_lost, its_received, name, **style)
        entries.append((line, f"{name}: {sender.lost:,} of {sender.received + sender.lost:,}"))
    for kind, name, dashes in _NOT_LOST:
        counts = series.counts(kind, edges)
        if any(counts):
            others = [a + b for a, b in zip(received, lost, strict=True)]
            if kind == accounts.REJECTED:
                others = [max(a - b, 0) for a, b in zip(others, counts, strict=True)]
            line = _rate(ax, edges, counts, others, name, color=canvas.GREY, ls=dashes, marker="x")
            entries.append((line, f"{name}: {percent(_share(sum(counts), sum(others)))}"))
    canvas.legend(ax, entries)
    _rate_axis(ax, "Updates\nlost (%)")
    notes = [f"{sum(lost):,} of {counted(sum(lost) + sum(received), 'update')} lost"]
    notes[0] += f", by {len(lossy):,} of {counted(len(senders), 'sender')}." if lossy else "."
    if len(lossy) > len(worst):
        notes.append(f"The {len(worst)} that lost most are drawn.")
    if not all(series.is_whole(sender) for sender in worst):
        notes.append("Among so many senders, some are followed only after their first loss.")
    return notes


def _share(part: int, rest: int) -> float | None:
    return part / (part + rest) if part + rest else None


def _sender_name(series: Series, sender: Sender, senders: list[Sender]) -> str:
    hosts = series.analyzer.hosts
    twins = [other for other in senders if other.host == sender.host]
    name = hosts.name(sender.host)
    if any(other.collector != sender.collector for other in twins):
        name += f" to {named(sender.collector, hosts)}"
    if any(other.transport != sender.transport for other in twins):
        name += f" ({sender.transport.upper()})"
    return name


def _update_counts(ax: Axes, series: Series, edges: range) -> list[str]:
    received, lost = series.updates(EVERY_SENDER, edges)
    doubts = [(series.counts(kind, edges), name, colour) for kind, name, colour in _DOUBTS]
    doubts = [layer for layer in doubts if any(layer[0])]
    layers = [(received, "received", canvas.PALE), (lost, "lost", canvas.RED), *doubts]
    entries = _bars(ax, edges, layers, "Updates")
    notes = ["Those in doubt are not counted as lost."] if doubts else []
    rejected = series.counts(accounts.REJECTED, edges)
    if any(rejected):
        bars = _bar(ax, edges, rejected, "rejected", fill=False, hatch="////", linewidth=0)
        entries.append((bars, f"rejected: {sum(rejected):,} or more"))
        notes.append(f"At least {sum(rejected):,} arrived and were rejected.")
    canvas.legend(ax, entries)
    return notes


def _tcp(rates: Axes, counts: Axes, series: Series, edges: range) -> None:
    resent = series.counts(RESENT, edges)
    new = [a - b for a, b in zip(series.counts(SEGMENTS, edges), resent, strict=True)]
    line = _rate(rates, edges, resent, new, "TCP", color=canvas.BLUE, marker="o")
    words = f"all connections: {percent(_share(sum(resent), sum(new)))}"
    if needless := min(series.needless, sum(resent)):
        words += f"\n{needless:,} of the {sum(resent):,} resent had\nalready arrived"
    canvas.legend(rates, [(line, words)])
    _rate_axis(rates, "TCP segments\nresent (%)")
    layers = [(new, "sent once", canvas.PALE), (resent, "resent", canvas.BLUE)]
    canvas.legend(counts, _bars(counts, edges, layers, "Segments"))


def _middles(edges: range) -> canvas.Values:
    return canvas.days(start + edges.step // 2 for start in edges[:-1])


def _rate(
    ax: Axes, edges: range, part: Sequence[int], rest: Sequence[int], name: str, **style: Any
) -> Line2D:
    times, rates = _middles(edges), canvas.percentages(part, rest)
    line = ax.plot(times, rates, label=name, markersize=5, clip_on=False, **style)[0]
    few = np.add(part, rest) < _FEW
    hollow = ax.plot(times[few], rates[few], markersize=5, **style)[0]
    hollow.set(ls="none", mfc="white", clip_on=False, in_layout=False)
    return line


def _rate_axis(ax: Axes, name: str) -> None:
    top = ax.dataLim.y1 if ax.dataLim.y1 > 0 else 10
    ax.set_ylim(-0.04 * top, 1.06 * top)
    ax.set_ylabel(name)
    ax.grid(axis="y", color="#E6E6E6")


def _bar(ax: Axes, edges: range, counts: Sequence[int], name: str, **style: Any) -> Artist:
    left, right = canvas.days(edges[:2])
    return ax.bar(_middles(edges), counts, 0.9 * (right - left), label=name, **style).patches[0]


def _bars(
    ax: Axes, edges: range, layers: Sequence[tuple[list[int], str, str]], noun: str
) -> list[tuple[Artist, str]]:
    entries = []
    bottom = np.zeros(len(edges) - 1)
    for counts, name, colour in layers:
        bars = _bar(ax, edges, counts, name, bottom=bottom, color=colour)
        entries.append((bars, f"{name}: {sum(counts):,}"))
        bottom = bottom + counts
    ax.set_ylim(0, 1.06 * max(bottom.max(), 1))
    ax.set_ylabel(f"{noun}\nper {canvas.length(edges.step)}")
    ax.yaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    return entries[::-1]
