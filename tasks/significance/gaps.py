"""The gap between the highest and the lowest slice of each `--slice`, as Fairlearn has it."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from saiten.tasks.result import Gap, Score
from saiten.tasks.significance.distributions import SIGNIFICANCE, Z_95


def find_gaps(scores: Sequence[Score]) -> list[Gap]:
    """One for each system, metric and slicing. A slice without a score is left out."""
    slicings: dict[tuple[str | None, str, str], list[Score]] = defaultdict(list)
    for score in scores:
        if score.slice:
            slicings[score.system, score.metric, ",".join(score.slice)].append(score)
    return [_gap(*about, slices) for about, slices in slicings.items()]


def _gap(system: str | None, metric: str, by: str, slices: Sequence[Score]) -> Gap:
    defined = [score for score in slices if score.value is not None]
    if len(defined) < 2:
        return Gap(system=system, metric=metric, by=by, gap=None, ratio=None, lowest={}, highest={})
    values = [float(score.value or 0) for score in defined]
    low, high = min(values), max(values)
    ci_low, ci_high = _interval(defined)
    return Gap(
        system=system,
        metric=metric,
        by=by,
        gap=high - low,
        ratio=low / high if low >= 0 and high > 0 else None,
        lowest=defined[values.index(low)].slice,
        highest=defined[len(values) - 1 - values[::-1].index(high)].slice,
        ci_low=ci_low,
        ci_high=ci_high,
    )


def _interval(slices: Sequence[Score]) -> tuple[float | None, float | None]:
    """The interval of the largest difference of two slices, if each slice has its own.

    Noise alone parts the highest from the lowest, so a bootstrap would never reach a gap of 0.
    Instead, each pair's bounds come from its two intervals (Zou and Donner, 2008). The lower bound
    is the largest of theirs under Bonferroni's correction, as it must hold for all pairs at once.
    The upper bound needs none: it only has to hold for the pair that is truly farthest apart.
    """
    ends = np.array([(s.value, s.ci_low, s.ci_high) for s in slices], np.float64)
    if np.isnan(ends).any():
        return None, None
    values, below, above = ends[:, 0], ends[:, 0] - ends[:, 1], ends[:, 2] - ends[:, 0]
    ordered_pairs = len(values) * (len(values) - 1)
    widening = NormalDist().inv_cdf(1 - SIGNIFICANCE / ordered_pairs) / Z_95
    lower = upper = 0.0
    for index in range(len(values)):
        others = np.arange(len(values)) != index
        lead = values[index] - values[others]
        lower = max(lower, (lead - widening * np.hypot(below[index], above[others])).max())
        upper = max(upper, (lead + np.hypot(above[index], below[others])).max())
    return float(lower), float(upper)
