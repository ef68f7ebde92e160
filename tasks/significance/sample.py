"""Sums by bucket, and the scores that come of reweighting, dropping or swapping buckets."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from saiten.infra.buffers import Array, to_numpy
from saiten.metrics.base import moments
from saiten.metrics.base.cells import Cells, sorted_cells
from saiten.metrics.base.metric import Metric
from saiten.metrics.base.sums import Sums, add_up
from saiten.metrics.base.totals import Totals
from saiten.tasks.aggregate.partial_sums import PartialSums
from saiten.tasks.aggregate.reserved_names import RESERVED, unescaped

_WIDE = 1024
"""Totals of more numbers than this are too costly to bootstrap."""
_BLOCK_VALUES = 1 << 21
"""How many numbers a block of totals holds, and all the units of a wide sample."""
_MIN_UNITS = 64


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
        places, parts = [], []
        for side, group in enumerate(groups):
            assert group.sums is not None
            own, weights = weight_by_bucket(group)
            self._rows[side, np.searchsorted(buckets, own)] = weights
            of_entry = to_numpy(group.sums.keys["bucket"])
            counted = np.bincount(own, minlength=of_entry.max(initial=0) + 1)[of_entry] > 0
            parts.append(group.sums if counted.all() else group.sums.take(np.flatnonzero(counted)))
            places.append(np.searchsorted(buckets, of_entry[counted]))
        self._side_of_entry = np.repeat(np.arange(len(groups)), list(map(len, places)))
        self._place_of_entry = np.concatenate(places)
        keys = [{name: key for name, key in p.keys.items() if name not in RESERVED} for p in parts]
        joined = unescaped(Sums.concatenate([Sums(own, {}) for own in keys]).keys)
        self._keys, self._cells = sorted_cells(joined, len(self._place_of_entry))
        self._columns = unescaped(
            {name: np.concatenate([p.columns[name] for p in parts]) for name in parts[0].columns}
        )
        if moments.ORIGIN in self._columns:
            _, self._columns[moments.PRODUCTS] = moments.align(
                self._columns.pop(moments.ORIGIN), self._columns[moments.PRODUCTS], self._cells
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
        return np.hstack([self._less(metric, self._total, own) for (own,) in self._blocks()])

    def swap_effects(self, metric: Metric) -> Array:
        """What each unit adds to the first group's lead, in a score made of both groups' mean.

        A swap of the unit between the groups changes the sign of its effect and nothing else.
        """
        middle, effects = self._total / 2, []
        for own, their in self._blocks():
            half = (own - their) / 2
            effects.append(self._less(metric, middle, -half) - self._less(metric, middle, half))
        return np.nan_to_num(np.hstack(effects))

    def remainder(self, metric: Metric) -> float:
        """The score of the first group without the second, which is a part of it."""
        second = sum(part.sum(axis=0) for _, part in self._blocks())
        return float(self._less(metric, self._total, np.array([2 * second]))[0])

    @cached_property
    def _total(self) -> Array:
        parts = [self.totals.rows, *self.totals.columns.values()]
        return np.concatenate([np.ravel(part) for part in parts], dtype=np.float64)

    def _by_unit(self) -> Array:
        return np.vstack([own for (own,) in self._blocks()])

    def _less(self, metric: Metric, total: Array, parts: Array) -> Array:
        rest = total - parts
        if self._weighted:  # a class that is gone must not live on as rounding error
            rest[np.abs(rest) < 1e-13 * np.abs(total)] = 0
        return self._scores(metric, rest)

    def _blocks(self) -> Iterator[Array]:
        """Each group's totals by unit, some units at a time."""
        sides, step = len(self._rows), max(1, _BLOCK_VALUES // self._width)
        unit_of_entry = self._place_of_entry % self.units
        rows = np.stack([fold(side, self.units) for side in self._rows])
        for start in range(0, self.units, step):
            size = min(step, self.units - start)
            chosen = slice(None) if size == self.units else unit_of_entry // step == start // step
            places = self._side_of_entry[chosen] * size + unit_of_entry[chosen] - start
            places = places * len(self._cells) + self._cells.of_row[chosen]
            cells = Cells(places, np.empty(sides * size * len(self._cells), bool))
            columns = [add_up(column[chosen], cells) for column in self._columns.values()]
            parts = [rows[:, start : start + size], *columns]
            yield np.concatenate([part.reshape(sides, size, -1) for part in parts], axis=-1)

    def _scores(self, metric: Metric, flat: Array) -> Array:
        return evaluate(metric, self._as_totals(flat))

    def _as_totals(self, flat: Array) -> Totals:
        columns, start = {}, 1
        for name, shape in self._shapes.items():
            end = start + math.prod(shape)
            columns[name], start = flat[:, start:end].reshape(len(flat), *shape), end
        return Totals(flat[:, 0], columns, self._keys)


def resampling_sample(metric: Metric, groups: Sequence[PartialSums], buckets: Array) -> Sample:
    """A sample that only `value` is asked of, which may take the statistic's smaller form."""
    if sum(len(group.sums or ()) for group in groups) > _WIDE:
        groups = [
            replace(group, sums=group.sums and metric.condensed(group.sums)) for group in groups
        ]
    return Sample(groups, buckets)


def fold(amounts: Array, units: int) -> Array:
    """Amounts by bucket, or by smaller unit, added up by unit."""
    return np.bincount(np.arange(len(amounts)) % units, amounts)


def evaluate(metric: Metric, totals: Totals) -> Array:
    """The metric's formula, with NaN for whatever is not finite."""
    with np.errstate(all="ignore"):
        values = np.asarray(metric.value(totals), np.float64)
    return np.where(np.isfinite(values), values, np.nan)
