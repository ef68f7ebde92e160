"""Intervals by the bootstrap over buckets of rows, widened where a few buckets weigh much."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from saiten.infra.buffers import Array
from saiten.metrics.base.metric import Metric
from saiten.tasks.significance.sample import Sample, fold
from saiten.tasks.significance.skew import Skew, pareto_reach

REPLICATES = 1_000
MIN_BUCKETS = 20
"""With fewer, an interval that claims 95% covers too much less."""
SIGNIFICANCE = 0.05

_MAX_UNDEFINED = 0.05
_MAX_BIAS = 0.25
"""In standard errors. A shift of this size costs an interval less than 1% of its coverage."""


@dataclass(frozen=True)
class Interval:
    """A 95% interval, as its reach to either side of a value."""

    below: float
    above: float
    method: str

    @property
    def empty(self) -> bool:
        return self.below == self.above == 0

    def reach(self, direction: float) -> float:
        return self.above if direction > 0 else self.below

    def times(self, sign: float) -> "Interval":
        """The interval of the value times 1 or -1."""
        return Interval(self.reach(-sign), self.reach(sign), self.method)

    def widened(self, below: float, above: float, reason: str) -> "Interval":
        """The interval that reaches at least this far. If it grows, its method names the reason."""
        if below <= self.below and above <= self.above:
            return self
        below, above = max(self.below, float(below)), max(self.above, float(above))
        return Interval(below, above, f"{self.method}, {reason}")


@dataclass(frozen=True)
class Resamples:
    """How a value moves when its buckets are resampled."""

    value: float
    influence: Array
    replicates: Array | None
    """None for a wide sample."""

    @staticmethod
    def of(metric: Metric, sample: Sample, seed: int) -> "Resamples":
        replicates = None
        if not sample.wide:
            replicates = sample.replicates(metric, bootstrap_weights(sample.units, seed))
        return Resamples(sample.value(metric), jackknife(metric, sample), replicates)

    def plus(self, other: "Resamples", sign: float) -> "Resamples":
        """The sum or the difference of two values that have the same buckets."""
        units = min(len(self.influence), len(other.influence))
        influence = fold(self.influence, units) + sign * fold(other.influence, units)
        replicates = None
        if self.replicates is not None and other.replicates is not None:
            replicates = self.replicates + sign * other.replicates
        return Resamples(self.value + sign * other.value, influence, replicates)

    def interval(
        self, method: str, limits: tuple[float, ...] = (), *, unbounded: bool = False
    ) -> Interval | None:
        """None if many resamples are undefined. It crosses none of `limits` unless they do."""
        rounding = 1e-12 * (abs(self.value) or np.abs(self.influence).sum())
        skew = Skew(self.influence)
        if self.replicates is None:
            method = method.replace("bootstrap", "jackknife")
            below, above = (skew.error * skew.percentile(side) for side in (-1, 1))
            moves = np.array([-skew.error, skew.error])
        else:
            moves = np.sort(self.replicates[~np.isnan(self.replicates)]) - self.value
            if len(moves) < (1 - _MAX_UNDEFINED) * REPLICATES:
                return None
            if abs(drift := moves.mean()) > _MAX_BIAS * moves.std() + rounding:
                # A mean of many small ratios, such as macro F1, drifts one way in every resample.
                moves, method = moves - drift, f"{method}, recentred"
            places = np.array([0.025, 0.975]) * (len(moves) - 1)
            below, above = np.interp(places, np.arange(len(moves)), moves) * (-1, 1)
        if below + above <= rounding:
            return Interval(0, 0, method)
        below, above = max(0, below) * skew.widening(-1), max(0, above) * skew.widening(1)
        found = Interval(float(below), float(above), method)
        if unbounded:
            reaches = pareto_reach(-self.influence), pareto_reach(self.influence)
            found = found.widened(*reaches, "with a Pareto tail")
        seen = self.value + moves if self.replicates is None else self.replicates
        lowest, highest = min(np.nanmin(seen), self.value), max(np.nanmax(seen), self.value)
        below = min([found.below, *(self.value - x for x in limits if x <= lowest)])
        above = min([found.above, *(x - self.value for x in limits if x >= highest)])
        return Interval(below, above, found.method)


def jackknife(metric: Metric, sample: Sample) -> Array:
    """What each unit adds to the score. One without which it is undefined adds nothing."""
    rests = sample.leave_one_out(metric)
    centre = np.nansum(rests) / max(1, np.count_nonzero(~np.isnan(rests)))
    return np.nan_to_num(centre - rests) * (1 - 1 / sample.units)


@lru_cache(maxsize=16)
def bootstrap_weights(units: int, seed: int) -> Array:
    """How often each replicate draws each unit."""
    draws = np.random.default_rng([seed, 0]).integers(units, size=(REPLICATES, units))
    draws += units * np.arange(REPLICATES)[:, None]
    counts = np.bincount(draws.ravel(), minlength=draws.size)
    return counts.reshape(draws.shape).astype(np.float64)
