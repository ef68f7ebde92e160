"""The bootstrap and the jackknife over buckets of rows, written once for every metric.

A `Sample` holds sums by bucket, and applies a formula to them reweighted, with a bucket dropped, or
with buckets swapped. `Resamples` turns that into an interval, and widens it for skew.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from saiten.infra.buffers import Array, to_numpy
from saiten.metrics.base.metric import Metric, Totals
from saiten.metrics.base.sums import (
    ORIGIN,
    PRODUCTS,
    Cells,
    Sums,
    add_up,
    align_moments,
    sorted_cells,
)
from saiten.tasks.aggregate.partial_sums import RESERVED, PartialSums, unescaped
from saiten.tasks.per_value import PerValue
from saiten.tasks.significance.distributions import Z_95, critical_value

_WIDE = 1024
"""Totals of more numbers than this are too costly to bootstrap."""
_BLOCK_VALUES = 1 << 21
"""How many numbers a block of totals holds, and all the units of a wide sample."""
_MIN_UNITS = 64
_MAX_SHAPE = 0.8
"""Some limit is needed: at a shape of 1 the mean is infinite, and so is any bound (Bahadur and
Savage, 1956). The variance is infinite from 1/2, and squared t(3) errors have 2/3."""
_SHAPES = _MAX_SHAPE * (np.arange(8)[:, None] + 0.5) / 8
_LOG_MEANS = np.linspace(-1, 3, 50)
"""The grid of the posterior, on which the prior is flat. Means are relative to the observed one."""
_USUAL_SKEWNESS = math.sqrt(8)
"""That of squared normal errors. Up to it, the widened bootstrap covers without a fitted tail."""
REPLICATES = 1_000
MIN_BUCKETS = 20
"""With fewer, an interval that claims 95% covers too much less."""
_MAX_UNDEFINED = 0.05
_MAX_BIAS = 0.25
"""In standard errors. A shift of this size costs an interval less than 1% of its coverage."""


def weight_by_bucket(sums: PartialSums) -> tuple[Array, Array]:
    """The buckets that count towards one group's score, in order, and their weight or rows."""
    counts = sums.counts.columns
    weights = np.bincount(
        to_numpy(sums.counts.keys["bucket"]), counts.get("weight", counts["rows"])
    )
    buckets = np.flatnonzero(weights)
    return buckets, weights[buckets]


class Sample:
    """The sums of one group, or of two that are paired, over the same `buckets`.

    A unit is one of those buckets or, in a wide sample, several. Totals are handled as flat
    vectors: the rows, and then each column's cells.
    """

    def __init__(self, groups: Sequence[PartialSums], buckets: Array) -> None:
        self._rows = np.zeros((len(groups), len(buckets)))
        self._weighted = any("weight" in group.counts.columns for group in groups)
        indices, parts = [], []
        for side, group in enumerate(groups):
            assert group.sums is not None
            filled, weights = weight_by_bucket(group)
            self._rows[side, np.searchsorted(buckets, filled)] = weights
            of_entry = to_numpy(group.sums.keys["bucket"])
            counted = np.bincount(filled, minlength=of_entry.max(initial=0) + 1)[of_entry] > 0
            parts.append(group.sums if counted.all() else group.sums.take(np.flatnonzero(counted)))
            indices.append(np.searchsorted(buckets, of_entry[counted]))
        self._side_of_entry = np.repeat(np.arange(len(groups)), list(map(len, indices)))
        self._bucket_of_entry = np.concatenate(indices)
        keys = [{name: key for name, key in p.keys.items() if name not in RESERVED} for p in parts]
        joined = unescaped(Sums.concatenate([Sums(each, {}) for each in keys]).keys)
        self._keys, self._cells = sorted_cells(joined, len(self._bucket_of_entry))
        self._columns = unescaped(
            {name: np.concatenate([p.columns[name] for p in parts]) for name in parts[0].columns}
        )
        if ORIGIN in self._columns:
            _, self._columns[PRODUCTS] = align_moments(
                self._columns.pop(ORIGIN), self._columns[PRODUCTS], self._cells
            )
        cells = (len(self._cells),) if self._keys else ()
        self._shapes = {name: cells + column.shape[1:] for name, column in self._columns.items()}
        self._width = 1 + sum(map(math.prod, self._shapes.values()))
        self.wide = self._width > _WIDE
        affordable = 1 << max(_MIN_UNITS, _BLOCK_VALUES // self._width).bit_length() - 1
        self.units = min(len(buckets), affordable)

    @cached_property
    def totals(self) -> Totals:
        """The plain sums, with no leading axis."""
        columns = {name: add_up(column, self._cells) for name, column in self._columns.items()}
        if not self._keys:
            columns = {name: column.sum(axis=0) for name, column in columns.items()}
        rows = np.asarray(self._rows.sum(), np.float64 if self._weighted else np.int64)
        return Totals(rows, columns, self._keys)

    def by_unit(self) -> Totals:
        """The totals of each unit, along the leading axis."""
        return self._as_totals(self._by_unit())

    def value(self, metric: Metric) -> float:
        """The score of all the units, which is NaN if undefined."""
        return float(self._scores(metric, self._total[None])[0])

    def replicates(self, metric: Metric, weights: Array) -> Array:
        """The score for each row of `weights`, which says how often each unit counts."""
        return self._scores(metric, weights @ self._by_unit())

    def leave_one_out(self, metric: Metric) -> Array:
        """The score without each unit."""
        return np.hstack(
            [self._score_without(metric, self._total, units) for (units,) in self._blocks()]
        )

    def swap_effects(self, metric: Metric) -> Array:
        """What each unit adds to the first group's lead, in a score made of both groups' mean.

        A swap of the unit between the groups changes the sign of its effect and nothing else.
        """
        middle, effects = self._total / 2, []
        for ours, theirs in self._blocks():
            half = (ours - theirs) / 2
            effects.append(
                self._score_without(metric, middle, -half)
                - self._score_without(metric, middle, half)
            )
        return np.nan_to_num(np.hstack(effects))

    def remainder(self, metric: Metric) -> float:
        """The score of the first group without the second, which is a part of it."""
        second = sum(part.sum(axis=0) for _, part in self._blocks())
        return float(self._score_without(metric, self._total, np.array([2 * second]))[0])

    @cached_property
    def _total(self) -> Array:
        parts = [self.totals.rows, *self.totals.columns.values()]
        return np.concatenate([np.ravel(part) for part in parts], dtype=np.float64)

    def _by_unit(self) -> Array:
        return np.vstack([units for (units,) in self._blocks()])

    def _score_without(self, metric: Metric, total: Array, parts: Array) -> Array:
        rest = total - parts
        if self._weighted:  # a class that is gone must not live on as rounding error
            rest[np.abs(rest) < 1e-13 * np.abs(total)] = 0
        return self._scores(metric, rest)

    def _blocks(self) -> Iterator[Array]:
        """Each group's totals by unit, some units at a time."""
        sides, step = len(self._rows), max(1, _BLOCK_VALUES // self._width)
        unit_of_entry = self._bucket_of_entry % self.units
        rows = np.stack([add_by_unit(side, self.units) for side in self._rows])
        for start in range(0, self.units, step):
            size = min(step, self.units - start)
            chosen = slice(None) if size == self.units else unit_of_entry // step == start // step
            indices = self._side_of_entry[chosen] * size + unit_of_entry[chosen] - start
            indices = indices * len(self._cells) + self._cells.of_row[chosen]
            cells = Cells(indices, np.empty(sides * size * len(self._cells), bool))
            columns = [add_up(column[chosen], cells) for column in self._columns.values()]
            parts = [rows[:, start : start + size], *columns]
            yield np.concatenate([part.reshape(sides, size, -1) for part in parts], axis=-1)

    def _scores(self, metric: Metric, flat: Array) -> Array:
        return _evaluate(metric, self._as_totals(flat))

    def _as_totals(self, flat: Array) -> Totals:
        columns, start = {}, 1
        for name, shape in self._shapes.items():
            end = start + math.prod(shape)
            columns[name], start = flat[:, start:end].reshape(len(flat), *shape), end
        return Totals(flat[:, 0], columns, self._keys)


def resampling_sample(metric: Metric, groups: Sequence[PartialSums], buckets: Array) -> Sample:
    """A sample for resampling alone, in which a wide statistic may take its condensed form."""
    if sum(len(group.sums or ()) for group in groups) > _WIDE and not isinstance(metric, PerValue):
        condensed = metric.statistic().condensed
        groups = [replace(group, sums=group.sums and condensed(group.sums)) for group in groups]
    return Sample(groups, buckets)


def add_by_unit(amounts: Array, units: int) -> Array:
    """Amounts by bucket, or by smaller unit, added up by unit."""
    return np.bincount(np.arange(len(amounts)) % units, amounts)


def _evaluate(metric: Metric, totals: Totals) -> Array:
    """The metric's formula, with NaN for whatever is not finite."""
    with np.errstate(all="ignore"):
        values = np.asarray(metric.value(totals), np.float64)
    return np.where(np.isfinite(values), values, np.nan)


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
        influence = add_by_unit(self.influence, units) + sign * add_by_unit(other.influence, units)
        replicates = None
        if self.replicates is not None and other.replicates is not None:
            replicates = self.replicates + sign * other.replicates
        return Resamples(self.value + sign * other.value, influence, replicates)

    def interval(
        self, method: str, limits: tuple[float, ...] = (), *, unbounded: bool = False
    ) -> Interval | None:
        """The percentile interval, or None if many resamples are undefined.

        It crosses none of the `limits` unless the resamples do.
        """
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
            ranks = np.array([0.025, 0.975]) * (len(moves) - 1)
            below, above = np.interp(ranks, np.arange(len(moves)), moves) * (-1, 1)
        if below + above <= rounding:
            return Interval(0, 0, method)
        below, above = max(0, below) * skew.widening(-1), max(0, above) * skew.widening(1)
        interval = Interval(float(below), float(above), method)
        if unbounded:
            reaches = pareto_reach(-self.influence), pareto_reach(self.influence)
            interval = interval.widened(*reaches, "with a Pareto tail")
        seen = self.value + moves if self.replicates is None else self.replicates
        lowest, highest = min(np.nanmin(seen), self.value), max(np.nanmax(seen), self.value)
        below = min([interval.below, *(self.value - x for x in limits if x <= lowest)])
        above = min([interval.above, *(x - self.value for x in limits if x >= highest)])
        return Interval(below, above, interval.method)


def jackknife(metric: Metric, sample: Sample) -> Array:
    """What each unit adds to the score. A unit without which it is undefined adds nothing."""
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


class Skew:
    """The standard error and the higher moments of a sum of influence values."""

    def __init__(self, influence: Array) -> None:
        self.units, largest = len(influence), np.abs(influence).max() or 1
        self.error = float(largest * np.linalg.norm(influence / largest))
        self._scaled = influence / (self.error or 1)
        shares = self._scaled * self._scaled
        self.skewness = float(shares @ self._scaled)
        self.concentration = float(shares @ shares)
        """One over the effective number of units that the variance comes from."""

    def percentile(self, side: int) -> float:
        """How many standard errors the percentile interval reaches (Cornish and Fisher)."""
        return Z_95 + side * (Z_95**2 - 1) * self.skewness / 6

    def widening(self, side: int) -> float:
        """How much further a score interval reaches.

        Like Wilson's, that takes the variance at its bound, u standard errors away, where skewness
        has changed it by the factor 1 + skewness × u. The variance is itself an estimate, with
        Satterthwaite's degrees of freedom.
        """
        t = critical_value(min(self.units - 1, 2 / max(self.concentration - 1 / self.units, 1e-9)))
        shift = side * t * Z_95 * self.skewness / 2
        reach = (shift + math.hypot(t, shift)) * math.sqrt(self.units / (self.units - 1))
        return max(1, reach / self.percentile(side))


def pareto_reach(influence: Array) -> float:
    """How far above the score its 95% interval must reach, or 0 if the upper tail is light.

    A resample holds nothing larger than the sample's largest value, so under a heavy tail the
    bootstrap's bound falls short. Here the largest influence values are taken to follow a
    generalised Pareto distribution, as in the peaks-over-threshold method, and the bound comes
    from the posterior of its mean.
    """
    units, scale = len(influence), np.abs(influence).max()
    # The tail is as long as in Pareto smoothed importance sampling (Vehtari and others, 2024).
    count = int(min(units / 5, 3 * math.sqrt(units)))
    if count < 2 or Skew(influence).skewness * math.sqrt(units) <= _USUAL_SKEWNESS:
        return 0
    values = np.sort(influence / scale)
    threshold = values[-count - 1]
    excesses = values[-count:] - threshold
    mean = excesses.mean()
    if mean < 1e-9:
        return 0
    of_tail = count * mean * max(0, _upper_mean(excesses / mean) - 1)
    # The rest of the error comes from the other values, and from how many lie in the tail.
    values[-count:] = threshold + mean
    return float(scale * math.hypot(of_tail, Z_95 * math.sqrt(units) * values.std()))


def _upper_mean(excesses: Array) -> float:
    """The posterior's 97.5th percentile of the mean excess. The observed mean must be 1."""
    scales = np.exp(_LOG_MEANS) * (1 - _SHAPES)
    logs = np.log1p((_SHAPES / scales)[..., None] * excesses).sum(axis=-1)
    log_likelihood = -len(excesses) * np.log(scales) - (1 + 1 / _SHAPES) * logs
    posterior = np.exp(log_likelihood - log_likelihood.max()).sum(axis=0)
    below = (np.cumsum(posterior) - posterior / 2) / posterior.sum()
    return math.exp(np.interp(0.975, below, _LOG_MEANS))
