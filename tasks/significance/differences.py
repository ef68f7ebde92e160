"""How far one score is from another, whether that may be chance, and what skipped rows may hide."""

import math
from dataclasses import dataclass, replace

import numpy as np

from saiten.metrics.base.metric import Metric
from saiten.metrics.base.uncertainty import uncertainty_of
from saiten.tasks.result import Score
from saiten.tasks.significance.distributions import (
    MIN_TESTED,
    Z_95,
    least_p_value,
    sign_flip_test,
    two_tails,
)
from saiten.tasks.significance.intervals import Estimate, kish_size, wilson
from saiten.tasks.significance.resampling import (
    MIN_BUCKETS,
    Interval,
    Resamples,
    Sample,
    resampling_sample,
)

_CHANGES_TO_DETECT = 7.9
"""The mean number of changed rows at which `MIN_TESTED` of them turn up four times in five."""


@dataclass(frozen=True)
class Difference:
    delta: float
    interval: Interval | None = None
    p_value: float | None = None
    error: float = 0
    """The standard error, or what stands for it in a test's power."""
    least_p_value: float = 0
    resolution: float = 0
    """A smaller difference is seldom significant, however small `error` is."""
    baseline_error: float | None = None
    """The standard error that the baseline's rows alone give a score, unless that is a share."""

    @staticmethod
    def from_interval(delta: float, interval: Interval) -> "Difference":
        """With the p-value that is 5% when the interval just reaches zero."""
        error = interval.reach(-delta) / Z_95
        p_value = two_tails(delta / error) if error else float(delta == 0)
        return Difference(delta, interval, p_value, (interval.below + interval.above) / 2 / Z_95)

    def times(self, sign: float) -> "Difference":
        interval = self.interval and self.interval.times(sign)
        return replace(self, delta=sign * self.delta, interval=interval)


def direction(metric: Metric, value: float) -> int:
    """1 where a higher value would be better, and -1 where a lower one would."""
    higher = metric.higher_wins() if metric.best_value is None else value < metric.best_value
    return 1 if higher else -1


def is_share(metric: Metric, scored: Estimate) -> bool:
    """Whether each row is a success or a failure, so that none is an outlier."""
    return metric.is_share or scored.proportion


def compare_estimates(
    metric: Metric,
    ours: Estimate,
    theirs: Estimate,
    seed: int,
    *,
    paired: bool,
    p_only: bool = False,
) -> tuple[Difference, Difference]:
    """The difference in value, and the gain: the same on a scale where more is better.

    With `p_only`, there is an interval only where the p-value comes from it.
    """

    def combined(delta: float, sign: int) -> Difference:
        if ours.doubt or theirs.doubt:
            return Difference(delta)
        if paired:
            difference = _paired(metric, ours, theirs, delta, sign, seed, p_only)
        else:
            difference = _unpaired(ours, theirs, delta, sign)
        return replace(difference, baseline_error=_baseline_error(metric, ours, theirs))

    difference, way = combined(ours.value - theirs.value, -1), direction(metric, ours.value)
    if direction(metric, theirs.value) == way:
        return difference, difference.times(way)
    # On opposite sides of the best value, two scores are equally good when their sum is twice it.
    gain = metric.merit(ours.value) - metric.merit(theirs.value)
    return difference, combined(way * gain, 1).times(way)


def _baseline_error(metric: Metric, ours: Estimate, theirs: Estimate) -> float | None:
    """For the smaller side's rows. It is at least one row's part of the score, if all are alike."""
    if theirs.resamples is None or is_share(metric, ours):
        return None
    rows = theirs.sums.rows
    error = max(float(np.linalg.norm(theirs.resamples.influence)), abs(theirs.value) / rows)
    return error * math.sqrt(max(1, rows / ours.sums.rows))


def _unpaired(ours: Estimate, theirs: Estimate, delta: float, sign: int) -> Difference:
    """The two intervals add in quadrature, side by side (Newcombe, 1998; Zou and Donner, 2008)."""
    if ours.interval is None or theirs.interval is None:
        return Difference(delta)
    one, other = ours.interval, theirs.interval.times(sign)
    below, above = math.hypot(one.below, other.below), math.hypot(one.above, other.above)
    return Difference.from_interval(delta, Interval(below, above, f"unpaired {one.method}"))


def _paired(
    metric: Metric,
    ours: Estimate,
    theirs: Estimate,
    delta: float,
    sign: int,
    seed: int,
    p_only: bool,
) -> Difference:
    """The interval is from a paired bootstrap, and the p-value from a paired permutation test."""
    buckets = ours.buckets
    if not np.array_equal(buckets, theirs.buckets):
        buckets = np.union1d(buckets, theirs.buckets)
    if len(buckets) < MIN_TESTED:
        return Difference(delta)

    def resampled(side: Estimate) -> Resamples:
        if side.resamples and len(side.buckets) == len(buckets):
            return side.resamples
        return Resamples.of(metric, resampling_sample(metric, [side.sums], buckets), seed)

    rounding = 1e-14 * max(abs(ours.value), abs(theirs.value))
    resamples, interval = resampled(ours).plus(resampled(theirs), sign), None
    permutable = sign < 0 and uncertainty_of(metric).exchangeable()
    if len(buckets) >= MIN_BUCKETS and not (p_only and permutable):
        method = f"paired {metric.statistic().resampling}"
        interval = resamples.interval(method, unbounded=metric.unbounded)
    if interval and ours.proportion:  # rows on which the two differ may just not have turned up
        unseen = wilson(0, kish_size(ours.sums)).above
        interval = Interval(
            max(interval.below, unseen), max(interval.above, unseen), interval.method
        )
    if not permutable:
        return Difference.from_interval(delta, interval) if interval else Difference(delta)
    sides = [ours.sums, theirs.sums]
    if uncertainty_of(metric).ignores_scale():
        # Else a swap would mix two scales, and drown any difference.
        sides = [side.standardised() for side in sides]
    effects = resampling_sample(metric, sides, buckets).swap_effects(metric)
    return Difference(
        delta,
        interval,
        # The effects add up to the difference, as far as the formula is linear.
        sign_flip_test(effects, min(abs(effects.sum()), abs(delta)), rounding),
        float(np.linalg.norm(resamples.influence)),
        least_p_value(len(buckets)),
        _CHANGES_TO_DETECT / kish_size(ours.sums) if ours.proportion else 0,
    )


@dataclass(frozen=True)
class HiddenLoss:
    """How much worse a comparison could be, and how many skipped rows could make it so."""

    size: float = 0
    rows: int = 0

    def __add__(self, other: "HiddenLoss") -> "HiddenLoss":
        return HiddenLoss(self.size + other.size, self.rows + other.rows)

    def taken_from(self, gain: Difference) -> Difference:
        """The gain if those rows had all gone against it.

        Each is one more row that changed, and adds its square to the variance. The p-value is
        corrected for continuity by one such row, as in McNemar's test, so that a few failed rows
        are no more significant than a few wrong ones.
        """
        if not self.size:
            return gain
        delta, added_error = gain.delta - self.size, self.size / math.sqrt(self.rows)
        error, p_value, interval = math.hypot(gain.error, added_error), None, None
        if gain.p_value is not None:
            p_value = two_tails(max(0, abs(delta) - self.size / self.rows) / error)
        if gain.interval:
            below = math.hypot(gain.interval.below, Z_95 * added_error)
            interval = replace(gain.interval, below=below)
        return replace(gain, delta=delta, interval=interval, p_value=p_value, error=error)


@dataclass(frozen=True)
class SkippedRows:
    """The changes in a score with its skipped rows at the low and the high end of the scale."""

    rows: int = 0
    to_low: float = 0
    to_high: float = 0
    higher_wins: bool = True

    @staticmethod
    def of(metric: Metric, scored: Estimate) -> "SkippedRows":
        """No changes for a metric whose skipped rows cannot hide a fall."""
        sums = scored.sums
        if not sums.skipped or math.isnan(scored.value):
            return SkippedRows()
        totals = Sample([sums], scored.buckets).totals
        # The weights of skipped rows are not kept, so each counts as much as the mean scored row.
        bounds = uncertainty_of(metric).skipped_bounds(
            totals, sums.skipped * float(totals.rows) / sums.rows
        )
        if bounds is None:
            return SkippedRows()
        low, high = (float(bound) - scored.value for bound in bounds)
        return SkippedRows(sums.skipped, low, high, metric.higher_wins())

    @property
    def at_worst(self) -> HiddenLoss:
        """What they may hide in a system's own score."""
        return self._loss(self.to_low if self.higher_wins else self.to_high)

    @property
    def at_best(self) -> HiddenLoss:
        """What they may hide in a baseline's score."""
        return self._loss(self.to_high if self.higher_wins else self.to_low)

    def ends(self, score: Score) -> tuple[Score, Score]:
        """The score and its interval, with those rows at the low end and at the high end."""
        return _moved(score, self.to_low), _moved(score, self.to_high)

    def _loss(self, change: float) -> HiddenLoss:
        return HiddenLoss(abs(change), self.rows if change else 0)


def _moved(score: Score, change: float) -> Score:
    if not change:
        return score
    value, low, high = (
        None if number is None else number + change
        for number in (score.value, score.ci_low, score.ci_high)
    )
    return replace(score, value=value, ci_low=low, ci_high=high)
