"""Exact one-sided tests, for telling a pattern from chance."""

from __future__ import annotations

from collections.abc import Iterable
from math import exp, lgamma, log

_NEGLIGIBLE = 1e-12


def binomial_tail(hits: int, trials: int, chance: float) -> float:
    """The probability of at least so many hits."""
    if hits <= trials * chance:
        return 1.0  # a bound, where the exact figure is of no interest
    return _sum_falling(
        _log_choose(trials, n) + n * log(chance) + (trials - n) * log(1 - chance)
        for n in range(hits, trials + 1)
    )


def fisher_tail(hits: int, trials: int, other_hits: int, other_trials: int) -> float:
    """The probability that a group has at least so many of the hits, if both groups are alike."""
    if hits * other_trials <= other_hits * trials:
        return 1.0  # as above
    all_hits = hits + other_hits
    ways = _log_choose(trials + other_trials, all_hits)
    return _sum_falling(
        _log_choose(trials, n) + _log_choose(other_trials, all_hits - n) - ways
        for n in range(hits, min(trials, all_hits) + 1)
    )


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


def _sum_falling(logarithms: Iterable[float]) -> float:
    total = 0.0
    for term in map(exp, logarithms):
        total += term
        if term <= total * _NEGLIGIBLE:
            break
    return min(total, 1.0)
