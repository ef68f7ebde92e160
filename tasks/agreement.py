"""The agreement stage: how well each metric follows people's scores, by row and by system.

A metric is taken on the scale where more is better, as people's scores are. So a correlation is
positive where they agree, for an error rate too.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, to_numpy
from saiten.infra.executor import with_progress
from saiten.metrics.base.metric import Metric
from saiten.tasks.aggregate.partial_sums import Measurements
from saiten.tasks.aggregate.ratings import Ratings
from saiten.tasks.plan.plan import Plan
from saiten.tasks.result import Agreement, Result, Score
from saiten.tasks.significance.distributions import Z_95, critical_value
from saiten.tasks.significance.resampling import MIN_BUCKETS

MIN_SYSTEMS = 5
"""With fewer, not even a perfect order is significant, and there is no interval."""
_NEARLY_ONE = 1 - 1e-15
"""Fisher's z of a perfect correlation would be infinite."""
_FOLDS, _FEW_FOLDS, _MANY_ROWS = 100, 30, 100_000
"""The jackknife leaves out one of so many folds at a time, and takes fewer for many rows."""


@dataclass(frozen=True)
class Pairs:
    """A metric's merit and people's score, for each of some rows or systems."""

    metric: Array
    people: Array
    weights: Array | None = None

    def __len__(self) -> int:
        return len(self.people)

    def __getitem__(self, kept: Array) -> "Pairs":
        weights = None if self.weights is None else self.weights[kept]
        return Pairs(self.metric[kept], self.people[kept], weights)


Correlation = Callable[[Pairs], float]


def measure_agreement(plan: Plan, measured: Measurements, result: Result) -> Result:
    """Adds a line for each metric and level that has two or more values to compare."""
    ratings, lines, notes = measured.ratings, list[Agreement](), []
    assert ratings is not None
    for label in with_progress("Correlating", plan.metrics):
        metric, ci = plan.metrics[label], plan.settings.ci
        scores = [s for s in result.score_list if s.metric == label and not s.slice]
        levels = _of_rows(label, metric, ratings, ci), _of_systems(metric, scores, ratings, ci)
        lines += filter(None, levels)
        if not any(levels):
            why = "fewer than two rows or systems have both its score and people's"
            notes.append(f"{label} has no agreement, as {why}.")
    return replace(result, agreement_list=lines, warnings=[*result.warnings, *notes])


def _of_rows(label: str, metric: Metric, ratings: Ratings, ci: bool) -> Agreement | None:
    """Rows of one id, or of one cluster, share a bucket. The jackknife drops them together."""
    if label not in ratings.values:
        return None
    pairs = Pairs(metric.merit(ratings.values[label]), ratings.people, ratings.weights.get(label))
    scored = ~np.isnan(pairs.metric) & (pairs.weights is None or pairs.weights > 0)
    if len(pairs := pairs[scored]) < 2:
        return None
    buckets, units = np.unique(ratings.buckets[scored], return_inverse=True)
    folds = units % (_FOLDS if len(pairs) <= _MANY_ROWS else _FEW_FOLDS)
    fields: dict[str, Any] = {}
    for name, correlation in {"kendall": kendall, "pearson": pearson}.items():
        value, reach = correlation(pairs), math.nan
        if ci and len(buckets) >= MIN_BUCKETS:
            reach = _jackknife_reach(correlation, pairs, folds)
        fields |= _fields(name, _fisher_interval(value, reach))
    return Agreement(metric=label, level="row", count=len(pairs), **fields)


def _of_systems(
    metric: Metric, scores: Sequence[Score], ratings: Ratings, ci: bool
) -> Agreement | None:
    """The systems are the sample, so the intervals say what to expect of other such systems."""
    label, names = scores[0].metric, pa.array([s.system for s in scores], pa.large_string())
    systems = to_numpy(pc.index_in(ratings.systems, names))
    weights = ratings.weights.get(label, np.ones(len(systems)))
    with np.errstate(invalid="ignore"):
        totals = (np.bincount(systems, w, len(names)) for w in (weights * ratings.people, weights))
        means = np.divide(*totals)
    pairs = Pairs(metric.merit(np.array([score.value for score in scores], np.float64)), means)
    # The last digits of a sum depend on the order of the rows, and must not break a tie.
    pairs = Pairs(_rounded(pairs.metric), _rounded(means))[~np.isnan(pairs.metric + means)]
    if (count := len(pairs)) < 2:
        return None
    estimates = {
        "kendall": _tau_interval(kendall(pairs), count),
        "pearson": _fisher_interval(pearson(pairs), _pearson_reach(pairs)),
        "pairwise_accuracy": (1 + _tau_interval(2 * pairwise_accuracy(pairs) - 1, count)) / 2,
    }
    fields: dict[str, Any] = {}
    for name, estimate in estimates.items():
        fields |= _fields(name, estimate if ci and count >= MIN_SYSTEMS else estimate[:1])
    return Agreement(metric=label, level="system", count=count, **fields)


def kendall(pairs: Pairs) -> float:
    from saiten.metrics.ranks.kendall import kendall_tau

    return kendall_tau(pairs.metric, pairs.people, pairs.weights)


def pearson(pairs: Pairs) -> float:
    if len(pairs) < 2 or not (np.ptp(pairs.metric) and np.ptp(pairs.people)):
        return math.nan
    covariance = np.cov(pairs.metric, pairs.people, aweights=pairs.weights, ddof=0)
    return float(np.clip(covariance[0, 1] / np.sqrt(np.diag(covariance)).prod(), -1, 1))


def pairwise_accuracy(pairs: Pairs) -> float:
    """The share of the pairs that both sides order alike, or both tie (Kocmi and others, 2021)."""
    ours, theirs = (np.sign(np.subtract.outer(side, side)) for side in (pairs.metric, pairs.people))
    return float((ours == theirs)[np.triu_indices(len(pairs), 1)].mean())


def _jackknife_reach(correlation: Correlation, pairs: Pairs, folds: Array) -> float:
    """How far the 95% interval reaches to either side, on the scale of Fisher's z."""
    count = int(folds.max()) + 1
    spread = np.std([_fisher_z(correlation(pairs[folds != fold])) for fold in range(count)])
    return float(critical_value(count - 1) * spread * math.sqrt(count - 1))


def _pearson_reach(systems: Pairs) -> float:
    """Fisher's reach assumes normal scores. With an outlying system, the jackknife's is longer."""
    if len(systems) < MIN_SYSTEMS:
        return math.nan
    jackknifed = _jackknife_reach(pearson, systems, np.arange(len(systems)))
    return float(np.fmax(Z_95 / math.sqrt(len(systems) - 3), jackknifed))


def _fisher_z(value: float) -> float:
    return float(np.arctanh(np.clip(value, -_NEARLY_ONE, _NEARLY_ONE)))


def _fisher_interval(value: float, reach: float) -> Array:
    """A correlation, and the ends of its interval."""
    low, high = np.tanh(_fisher_z(value) + np.array([-reach, reach]))
    return np.array([value, np.minimum(low, value), np.maximum(high, value)])


def _tau_interval(tau: float, count: int) -> Array:
    """Tau, and the ends of a score interval, which has a width even if all pairs are in order.

    As in Wilson's, the variance is taken at each end: that of independent ranks, times 1 − tau².
    """
    pull = Z_95**2 * 2 * (2 * count + 5) / (9 * count * (count - 1))
    reach = math.sqrt(pull * (1 + pull - tau**2))
    return np.array([tau, (tau - reach) / (1 + pull), (tau + reach) / (1 + pull)]).clip(-1, 1)


def _fields(name: str, estimate: Array) -> dict[str, float]:
    """A value and its interval as the fields of an `Agreement`, less those that are undefined."""
    fields = zip([name, f"{name}_low", f"{name}_high"], estimate.tolist(), strict=False)
    return {field: number for field, number in fields if not math.isnan(number)}


def _rounded(values: Array) -> Array:
    return np.array([float(f"{value:.13g}") for value in values])
