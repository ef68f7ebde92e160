"""Sums a statistic for thousands of overlapping slices at once, into one dense array.

A row is in one slice for each pair of searched columns. One kernel finds that slice and adds the
row to it, which is many times faster than listing the row's slices and summing by key.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, to_numpy
from saiten.infra.jit import kernel
from saiten.infra.row_cache import RowCache
from saiten.metrics.base.statistic import Rows
from saiten.metrics.base.sums import ORIGIN, PRODUCTS, Sums, find_cells
from saiten.tasks.aggregate.partial_sums import RESERVED, PartialSums, escaped
from saiten.tasks.aggregate.summing import has_one_entry_each, measure_rows
from saiten.tasks.plan.plan import Binding, Layout
from saiten.tasks.search.grid import SliceGrid
from saiten.tasks.shape.indexing import IndexedPartition
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.slices import Slice, SliceKey

SEARCH_BUCKETS = 64


@dataclass(frozen=True)
class SearchedStatistic:
    """What a task of the search needs to measure a partition's rows again."""

    binding: Binding
    outcomes: Mapping[Any, Any]
    layout: Layout
    systems: Sequence[str | None]
    cache: RowCache

    def measure(self, part: IndexedPartition) -> tuple[LoadedPartition, Rows]:
        needed = [column for column, _ in self.binding.kinds()]
        partition = LoadedPartition(part, self.layout, needed, cache=self.cache)
        batch = partition.select(self.binding, self.outcomes)
        return partition, measure_rows(self.binding.statistic, batch, partition.size)

    def system_of_rows(self, partition: LoadedPartition) -> Array:
        """Each row's index in `systems`."""
        names = pa.array(self.systems, pa.large_string())
        indices = pc.index_in(partition.systems.dictionary, names)
        return to_numpy(indices)[to_numpy(partition.systems.indices)]

    def group_keys(self, slices: Sequence[Slice]) -> pa.Array:
        """The `SliceKey` of every system as text, for one slice after another."""
        keys = [SliceKey(system, values).key for values in slices for system in self.systems]
        return pa.array(keys, pa.large_string())


@dataclass(frozen=True)
class DenseSums:
    """A task whose outcome has the axes: slice, system, bucket, key and amount.

    The amounts are the rows, their weight if they have any, and then the statistic's columns.
    """

    statistic: SearchedStatistic
    grid: SliceGrid
    known: Sums
    """An entry for each combination of the statistic's keys that the corpus has. Moments are
    taken about the origin of the first."""

    @property
    def shape(self) -> tuple[int, ...]:
        width = len(self._counts) + sum(map(math.prod, self._columns.values()))
        systems = len(self.statistic.systems)
        return len(self.grid.slices), systems, SEARCH_BUCKETS, len(self.known), width

    def __call__(self, part: IndexedPartition) -> Array:
        binding, totals = self.statistic.binding, np.zeros(self.shape)
        partition, rows = self.statistic.measure(part)
        assert rows.skipped is not None
        if rows.skipped.all():
            return totals
        weights = partition.weights(binding.weight) if binding.weight else None
        owners, keys, amounts = self._entries(rows, weights)
        cells = self.statistic.system_of_rows(partition) * SEARCH_BUCKETS
        cells += partition.bucket_bits(partition.id_hashes) & (SEARCH_BUCKETS - 1)
        cells = (cells[owners] * len(self.known) + keys).astype(np.uint32)
        codes = np.ascontiguousarray(self.grid.codes(part)[:, owners])
        flat = totals.reshape(len(totals), -1, totals.shape[-1])
        for crossing in self.grid.crossings:
            _add(codes[crossing.one], codes[crossing.other], crossing.slices, cells, amounts, flat)
        return totals

    def as_sums(self, totals: Array) -> PartialSums:
        names = self.statistic.group_keys(self.grid.slices)
        totals = totals.reshape(len(names), *totals.shape[2:])

        def keyed(group: Array, bucket: Array) -> dict[str, pa.Array]:
            group = pa.DictionaryArray.from_arrays(group.astype(np.int32), names)
            return {"group": group, "bucket": pa.array(bucket.astype(np.int16))}

        counts = totals[..., : len(self._counts)].sum(axis=2)
        filled = np.nonzero(counts[..., 0])
        counted = dict(zip(self._counts, counts[filled].T, strict=True))
        counted["rows"] = counted["rows"].astype(np.int64)
        group, bucket, key = np.nonzero(totals.any(axis=-1))
        amounts, start, columns = totals[group, bucket, key], len(self._counts), {}
        for name, shape in self._columns.items():
            end = start + math.prod(shape)
            columns[name], start = amounts[:, start:end].reshape(-1, *shape), end
        if ORIGIN in self.known.columns:
            columns[ORIGIN] = self.known.columns[ORIGIN][np.zeros_like(key)]
        keys = {name: values.take(key) for name, values in self.known.keys.items()}
        sums = Sums({**keys, **keyed(group, bucket)}, columns)
        return PartialSums(Sums(keyed(*filled), counted), sums)

    @property
    def _counts(self) -> list[str]:
        return ["rows", "weight"] if self.statistic.binding.weight else ["rows"]

    @property
    def _columns(self) -> dict[str, tuple[int, ...]]:
        return {n: c.shape[1:] for n, c in self.known.columns.items() if n != ORIGIN}

    def _entries(self, rows: Rows, weights: Array | None) -> tuple[Array | slice, Any, Array]:
        """The row, the index among the known keys, and the amounts of each entry."""
        assert rows.skipped is not None
        owners = slice(None) if rows.owners is None else rows.owners
        keys, columns = map(dict, escaped(rows.keys, rows.columns))
        size = len(rows.skipped) if rows.owners is None else len(rows.owners)
        if rows.moments:
            shifted = np.column_stack(rows.moments) - self.known.columns[ORIGIN][0]
            shifted = np.column_stack([np.ones(size), shifted])
            columns[PRODUCTS] = shifted[:, :, None] * shifted[:, None, :]
        amounts, start = np.ones((size, self.shape[-1])), len(self._counts)
        for name, shape in self._columns.items():
            end = start + math.prod(shape)
            amounts[:, start:end] = columns[name].reshape(size, end - start)
            if weights is not None and name not in rows.unweighted:
                amounts[:, start:end] *= weights[owners, None]
            start = end
        key_indices: Any = 0
        if keys:
            known = Sums({name: self.known.keys[name] for name in keys}, {})
            both = Sums.concatenate([known, Sums(keys, {})]).cells()
            key_indices = np.minimum(both.of_row[len(known) :], len(known) - 1)
        if not has_one_entry_each(rows):  # the rows are then counted in entries of their own
            scored = np.flatnonzero(~rows.skipped)
            amounts[:, : len(self._counts)] = 0
            counting = np.zeros((len(scored), amounts.shape[1]))
            counting[:, 0] = 1
            amounts, owners = np.vstack([amounts, counting]), np.concatenate([owners, scored])
            key_indices = np.pad(np.broadcast_to(key_indices, size), (0, len(scored)))
        if weights is not None:
            amounts[:, 1] = amounts[:, 0] * weights[owners]
        return owners, key_indices, amounts


def distinct_keys(sums: Sums) -> Sums:
    """The first entry for each combination of a statistic's own keys."""
    keys = [key for name, key in sums.keys.items() if name not in RESERVED]
    return sums.take(find_cells(keys, len(sums)).first_rows)


@kernel
def _add(
    one: Array, other: Array, slices: Array, cells: Array, amounts: Array, totals: Array
) -> None:
    """`Crossing.of_rows` and the summing in one pass, with a loop spared for the usual widths."""
    last, other_last = np.uint16(slices.shape[0] - 1), np.uint16(slices.shape[1] - 1)
    width = amounts.shape[1]
    for entry in range(len(cells)):
        number = slices[min(one[entry], last), min(other[entry], other_last)]
        if number >= 0:
            index, cell = np.uint32(number), cells[entry]
            totals[index, cell, 0] += amounts[entry, 0]
            totals[index, cell, 1] += amounts[entry, 1]
            for column in range(2, width):
                totals[index, cell, column] += amounts[entry, column]
