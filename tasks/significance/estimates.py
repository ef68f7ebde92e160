"""One group's score, with the interval that suits it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from saiten.infra.buffers import Array
from saiten.metrics.base.metric import Metric, Totals
from saiten.metrics.base.ordered import OrderStatistic
from saiten.metrics.base.uncertainty import CalibrationBins, ClassShares
from saiten.tasks.aggregate.partial_sums import PartialSums
from saiten.tasks.settings.sections import Deciding
from saiten.tasks.significance import proportions, small_classes
from saiten.tasks.significance.calibration_error import calibration_reach
from saiten.tasks.significance.resampling import MIN_BUCKETS, Interval, Resamples
from saiten.tasks.significance.sample import Sample, resampling_sample, weight_by_bucket


@dataclass(frozen=True)
class Estimate:
    sums: PartialSums
    buckets: Array
    value: float = math.nan
    details: Mapping[str, Any] = field(default_factory=dict)
    doubt: str | None = None
    """The metric's reason why resampling these rows would mislead."""
    resamples: Resamples | None = None
    interval: Interval | None = None
    why_no_interval: str | None = None
    proportion: bool = False
    """Whether the value is a declared share, and every row's score is 0 or 1."""


def estimate(
    metric: Metric, sums: PartialSums, settings: Deciding, *, stored: bool = False
) -> Estimate:
    """`sums` are one group's. Those of a `stored` run lack an order statistic's facts."""
    buckets, _ = weight_by_bucket(sums)
    if not len(buckets) or sums.sums is None:
        reason = "every row has weight 0" if sums.rows else "every row was skipped"
        return Estimate(sums, buckets, details={"reason": reason})
    sample, statistic = Sample([sums], buckets), metric.statistic()
    value, totals = sample.value(metric), replace(sample.totals, facts=sums.own_facts)
    with np.errstate(all="ignore"):
        details = {} if stored else dict(metric.details(totals))
        if math.isnan(value) and not stored:
            details["reason"] = metric.why_undefined(totals)
    if math.isnan(value) or not settings.resamples:
        return Estimate(sums, buckets, value, details)
    knows = not (stored and isinstance(statistic, OrderStatistic))
    if knows and (doubt := metric.why_no_interval(totals)):
        return Estimate(sums, buckets, value, details, doubt, why_no_interval=doubt)
    if sample.wide:
        sample = resampling_sample(metric, [sums], buckets)
    resamples = Resamples.of(metric, sample, settings.seed)
    proportion = metric.share_column() in sums.binary
    found = Estimate(sums, buckets, value, details, resamples=resamples, proportion=proportion)
    interval = _interval(metric, found, totals, sample, settings)
    if isinstance(interval, str):
        return replace(found, why_no_interval=interval)
    return replace(found, interval=interval)


def _interval(
    metric: Metric, found: Estimate, totals: Totals, sample: Sample, settings: Deciding
) -> Interval | str:
    """The interval, or why there is none."""
    assert found.resamples is not None
    value, units, influence = found.value, len(found.buckets), found.resamples.influence
    size = proportions.kish_size(found.sums)
    # Many rows in few buckets show that rows share their ids.
    clustered = bool(settings.cluster_by) or units < min(size, 64) / 3
    plain = not clustered and "weight" not in found.sums.counts.columns
    if plain and (own := metric.own_interval(totals)):
        return Interval(value - own[0], own[1] - value, own[2])
    if units < MIN_BUCKETS and not (found.proportion and plain):
        unit, key = ("clusters", "values") if settings.cluster_by else ("rows", "ids")
        return f"too few {unit}: an interval needs about {MIN_BUCKETS} distinct {key}"
    if found.proportion:
        rows = proportions.effective_rows(found.sums, value, influence, clustered)
        return proportions.wilson(value, rows)
    structure = metric.structure(totals)
    if isinstance(structure, CalibrationBins):
        return _calibration_interval(metric, value, sample, size, settings.seed)
    limits = (-1, 0, 1) if metric.higher_wins() and metric.best_value is None else (0,)
    method = metric.statistic().resampling
    interval = found.resamples.interval(method, limits, unbounded=metric.unbounded)
    if interval is None:
        return "too few rows: the score is undefined in many resamples"
    if metric.is_share and interval.empty and round(value, 12) in (0, 1):
        # Every row is right, or none is, and as many rows as this may yet turn out otherwise.
        rows = proportions.effective_rows(found.sums, value, 0 * influence, clustered)
        interval = proportions.wilson(value, proportions.rarest_class(totals, rows))
    else:
        if rarer := proportions.rarer_sides(totals):
            # A ranking's errors come from a few rows. One more, at the wrong end, costs this much.
            interval = replace(interval, below=max(interval.below, value / min(rarer) / len(rarer)))
        if isinstance(structure, ClassShares):
            trials = structure.trials if plain else _effective_trials(metric, sample)
            if reach := small_classes.score_reach(structure, trials, float(totals.rows) / size):
                interval = interval.widened(*reach, "with score bounds for small classes")
    return _allowing_for_tuning(interval, value, totals, lowest=0 if metric.is_share else -1)


def _calibration_interval(
    metric: Metric, value: float, sample: Sample, effective_rows: float, seed: int
) -> Interval:
    by_unit = metric.structure(sample.by_unit())
    assert isinstance(by_unit, CalibrationBins)
    below, above = calibration_reach(by_unit, effective_rows, seed)
    return Interval(min(below, value), min(above, 1 - value), "multiplier bootstrap of the bins")


def _effective_trials(metric: Metric, sample: Sample) -> Array:
    by_unit = metric.structure(sample.by_unit())
    assert isinstance(by_unit, ClassShares)
    return small_classes.effective_trials(by_unit)


def _allowing_for_tuning(
    interval: Interval, value: float, totals: Totals, lowest: float
) -> Interval:
    """Measures the lower bound of a tuned score from its `cross_validated` one.

    The population's best score lies between the two. On average the tuned score is above it, as a
    maximum over noisy scores, and the cross-validated one is below, as that of thresholds which
    are not the best. Stochastic programming brackets an optimum in the same way.
    """
    optimism = value - totals.facts.get("cross_validated", math.nan)
    if not optimism > 0:
        return interval
    return replace(interval, below=min(interval.below + optimism, value - lowest))


def method_name(interval: Interval, cluster_by: str | None) -> str:
    return f"{interval.method}, clustered by {cluster_by}" if cluster_by else interval.method
