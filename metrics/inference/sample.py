"""One group's sums by bucket, which weights turn into totals."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.metrics.buffers import Array, offsets_of, plain, to_numpy
from saiten.metrics.contract.metric import Metric
from saiten.metrics.contract.totals import Totals
from saiten.metrics.engine.groups import Group
from saiten.metrics.engine.tally import Tally
from saiten.metrics.jit import kernel
from saiten.metrics.sums import moments
from saiten.metrics.sums.cells import Cells, find_cells
from saiten.metrics.sums.table import Sums, add_up

_BLOCK_VALUES = 1 << 21
"""Replicates are scored in blocks whose totals hold about this many numbers."""


@dataclass(frozen=True)
class GroupSums:
    """The part of a tally that belongs to one group."""

    counts: Sums
    sums: Sums | None
    facts: Mapping[str, Any] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        return int(self.counts.columns["rows"].sum())

    @property
    def skipped(self) -> int:
        return int(self.counts.columns["skipped"].sum())

    @property
    def buckets(self) -> Array:
        """The buckets that hold a scored row, in order."""
        return np.sort(to_numpy(self.counts.keys["bucket"])[self.counts.columns["rows"] > 0])

    @property
    def span(self) -> int:
        """The fewest buckets, as a power of two, that its rows may have been spread over."""
        return 1 << int(to_numpy(self.counts.keys["bucket"]).max()).bit_length()

    def folded(self, span: int) -> "GroupSums":
        """As if there had been only `span` buckets: a bucket is the low bits of a hash."""

        def fold(sums: Sums) -> Sums:
            buckets = pa.array(to_numpy(sums.keys["bucket"]) & (span - 1))
            return Sums({**sums.keys, "bucket": buckets}, sums.columns).added_up()

        if self.span <= span:
            return self
        return replace(self, counts=fold(self.counts), sums=self.sums and fold(self.sums))

    def standardised(self) -> "GroupSums":
        assert self.sums is not None
        columns = self.sums.columns
        changed = moments.standardised(columns[moments.ORIGIN], columns[moments.PRODUCTS])
        return replace(self, sums=Sums(self.sums.keys, {**columns, **changed}))


class ByGroup(Mapping[Group, GroupSums]):
    """A tally, looked up by group."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._counts = _entries_by_group(tally.counts)
        self._sums = {} if tally.sums is None else _entries_by_group(tally.sums)

    def __getitem__(self, group: Group) -> GroupSums:
        tally, key = self._tally, group.key
        sums = None if tally.sums is None else tally.sums.take(self._sums.get(key, np.arange(0)))
        return GroupSums(tally.counts.take(self._counts[key]), sums, tally.facts.get(key, {}))

    def __contains__(self, group: object) -> bool:
        return isinstance(group, Group) and group.key in self._counts

    def __iter__(self) -> Iterator[Group]:
        return map(Group.parse, self._counts)

    def __len__(self) -> int:
        return len(self._counts)


class Sample:
    """The sums of one or more groups as units: the first group's `buckets`, then the next's."""

    def __init__(self, groups: Sequence[GroupSums], buckets: Array) -> None:
        self.units = len(groups) * len(buckets)
        self._rows = np.zeros(self.units, np.int64)
        units, parts = [], []
        for place, group in enumerate(groups):
            first, rows = place * len(buckets), group.counts.columns["rows"]
            own = to_numpy(group.counts.keys["bucket"])[rows > 0]
            self._rows[first + np.searchsorted(buckets, own)] = rows[rows > 0]
            assert group.sums is not None
            units.append(first + np.searchsorted(buckets, to_numpy(group.sums.keys["bucket"])))
            parts.append(group.sums)
        sums = Sums.concatenate(parts)
        self._unit_of_entry = np.concatenate(units)
        self._keys, self._cells = _sorted_keys(sums)
        self._columns = dict(sums.columns)
        if moments.ORIGIN in self._columns:
            _, self._columns[moments.PRODUCTS] = moments.align(
                self._columns.pop(moments.ORIGIN), self._columns[moments.PRODUCTS], self._cells
            )

    def totals(self) -> Totals:
        """The plain sums, with no leading axis."""
        columns = {name: add_up(column, self._cells) for name, column in self._columns.items()}
        if not self._keys:
            columns = {name: column.sum(axis=0) for name, column in columns.items()}
        return Totals(np.asarray(self._rows.sum()), columns, self._keys)

    def value(self, metric: Metric) -> float:
        """The score of all the units, which is NaN if undefined."""
        totals = self.totals()
        columns = {name: np.array([sums], np.float64) for name, sums in totals.columns.items()}
        rows = np.array([totals.rows], np.float64)
        return float(_apply(metric, replace(totals, rows=rows, columns=columns))[0])

    def replicates(self, metric: Metric, weights: Array) -> Array:
        """The score for each row of `weights`, which says how often each unit counts."""
        width = sum(math.prod(column.shape[1:]) for column in self._columns.values())
        block = max(1, _BLOCK_VALUES // max(1, width * len(self._cells)))
        values = []
        for start in range(0, len(weights), block):
            chosen = weights[start : start + block]
            columns = {name: self._weigh(column, chosen) for name, column in self._columns.items()}
            values.append(_apply(metric, Totals(chosen @ self._rows, columns, self._keys)))
        return np.concatenate(values)

    def _weigh(self, column: Array, weights: Array) -> Array:
        shape = column.shape[1:]
        entries = column.reshape(len(column), math.prod(shape)).astype(np.float64)
        if not self._keys:
            by_unit = np.zeros((self.units, entries.shape[1]))
            np.add.at(by_unit, self._unit_of_entry, entries)
            return (weights @ by_unit).reshape(len(weights), *shape)
        # A matrix of units by keys would be nearly all zeros.
        totals = np.zeros((len(self._cells), entries.shape[1], len(weights)))
        _add_weighted(entries, self._unit_of_entry, self._cells.of_row, weights.T.copy(), totals)
        return np.moveaxis(totals, -1, 0).reshape(len(weights), len(self._cells), *shape)


@kernel
def _add_weighted(
    entries: Array, units: Array, cells: Array, weights: Array, totals: Array
) -> None:
    """Replicates are on the last axis of `weights` and `totals`, where the loop vectorises."""
    for entry in range(len(entries)):
        for place in range(entries.shape[1]):
            amount, weight = entries[entry, place], weights[units[entry]]
            total = totals[cells[entry], place]
            for replicate in range(len(weight)):
                total[replicate] += amount * weight[replicate]


def _apply(metric: Metric, totals: Totals) -> Array:
    with np.errstate(all="ignore"):
        values = np.asarray(metric.value(totals), np.float64)
    return np.where(np.isfinite(values), values, np.nan)


def _sorted_keys(sums: Sums) -> tuple[dict[str, pa.Array], Cells]:
    """The distinct combinations of the statistic's own keys, and each entry's place in them."""
    keys = {name: key for name, key in sums.keys.items() if name not in ("group", "bucket")}
    cells = find_cells(list(keys.values()), len(sums))
    if not keys:
        return {}, cells
    distinct = pa.table({name: plain(key.take(cells.first_rows)) for name, key in keys.items()})
    order = to_numpy(pc.sort_indices(distinct, [(name, "ascending") for name in keys]))
    in_order = Cells(np.argsort(order)[cells.of_row], cells.first_rows[order])
    return {name: plain(distinct[name].take(order)) for name in keys}, in_order


def _entries_by_group(sums: Sums) -> dict[str, Array]:
    cells = find_cells([sums.keys["group"]], len(sums))
    bounds = offsets_of(np.bincount(cells.of_row))
    entries = np.split(np.argsort(cells.of_row, kind="stable"), bounds[1:-1])
    return dict(zip(sums.keys["group"].take(cells.first_rows).to_pylist(), entries, strict=False))
