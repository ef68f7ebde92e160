"""How far one score is from another, and whether that may be chance."""

import math
from dataclasses import dataclass, replace

import numpy as np

from saiten.metrics.base.metric import Metric
from saiten.tasks.significance.estimates import Estimate
from saiten.tasks.significance.p_values import MIN_TESTED, least_p_value, sign_flip_test
from saiten.tasks.significance.proportions import kish_size, wilson
from saiten.tasks.significance.resampling import MIN_BUCKETS, Interval, Resamples
from saiten.tasks.significance.sample import resampling_sample
from saiten.tasks.significance.student import Z_95, two_tails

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


def compare_estimates(
    metric: Metric, own: Estimate, their: Estimate, seed: int, *, paired: bool, p_only: bool = False
) -> tuple[Difference, Difference]:
    """The difference in value, and the gain: the same on a scale where more is better.

    With `p_only`, there is an interval only where the p-value comes from it.
    """

    def combined(delta: float, sign: int) -> Difference:
        if own.doubt or their.doubt:
            return Difference(delta)
        if paired:
            return _paired(metric, own, their, delta, sign, seed, p_only)
        return _unpaired(own, their, delta, sign)

    difference, way = combined(own.value - their.value, -1), direction(metric, own.value)
    if direction(metric, their.value) == way:
        return difference, difference.times(way)
    # On opposite sides of the best value, two scores are equally good when their sum is twice it.
    gain = metric.merit(own.value) - metric.merit(their.value)
    return difference, combined(way * gain, 1).times(way)


def _unpaired(own: Estimate, their: Estimate, delta: float, sign: int) -> Difference:
    """The two intervals add in quadrature, side by side (Newcombe, 1998; Zou and Donner, 2008)."""
    if own.interval is None or their.interval is None:
        return Difference(delta)
    one, other = own.interval, their.interval.times(sign)
    below, above = math.hypot(one.below, other.below), math.hypot(one.above, other.above)
    return Difference.from_interval(delta, Interval(below, above, f"unpaired {one.method}"))


def _paired(
    metric: Metric, own: Estimate, their: Estimate, delta: float, sign: int, seed: int, p_only: bool
) -> Difference:
    buckets = own.buckets
    if not np.array_equal(buckets, their.buckets):
        buckets = np.union1d(buckets, their.buckets)
    if len(buckets) < MIN_TESTED:
        return Difference(delta)

    def resampled(side: Estimate) -> Resamples:
        if side.resamples and len(side.buckets) == len(buckets):
            return side.resamples
        return Resamples.of(metric, resampling_sample(metric, [side.sums], buckets), seed)

    rounding = 1e-14 * max(abs(own.value), abs(their.value))
    resamples, interval = resampled(own).plus(resampled(their), sign), None
    permutable = sign < 0 and metric.exchangeable()
    if len(buckets) >= MIN_BUCKETS and not (p_only and permutable):
        method = f"paired {metric.statistic().resampling}"
        interval = resamples.interval(method, unbounded=metric.unbounded)
    if interval and own.proportion:  # rows on which the two differ may just not have turned up
        unseen = wilson(0, kish_size(own.sums)).above
        interval = Interval(
            max(interval.below, unseen), max(interval.above, unseen), interval.method
        )
    if not permutable:
        return Difference.from_interval(delta, interval) if interval else Difference(delta)
    sides = [own.sums, their.sums]
    if metric.ignores_scale:  # else a swap would mix two scales, and drown any difference
        sides = [side.standardised() for side in sides]
    effects = resampling_sample(metric, sides, buckets).swap_effects(metric)
    return Difference(
        delta,
        interval,
        # The effects add up to the difference, as far as the formula is linear.
        sign_flip_test(effects, min(abs(effects.sum()), abs(delta)), rounding),
        float(np.linalg.norm(resamples.influence)),
        least_p_value(len(buckets)),
        _CHANGES_TO_DETECT / kish_size(own.sums) if own.proportion else 0,
    )
