"""Sums a statistic for thousands of overlapping slices at once, into one dense array."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, to_numpy
from saiten.infra.executor import Store
from saiten.infra.jit import kernel
from saiten.metrics.base import moments
from saiten.metrics.base.cells import find_cells
from saiten.metrics.base.statistic import Rows
from saiten.metrics.base.sums import Sums
from saiten.tasks.aggregate.partial_sums import PartialSums
from saiten.tasks.aggregate.reserved_names import RESERVED, escaped
from saiten.tasks.aggregate.slice_grid import SliceGrid
from saiten.tasks.aggregate.summing import has_one_entry_each, measure_rows
from saiten.tasks.plan.binding import Binding
from saiten.tasks.plan.layout import Layout
from saiten.tasks.shape.indexing import IndexedPartition
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.slices import SliceKey

SEARCH_BUCKETS = 64


@dataclass(frozen=True)
class DenseSums:
    """A task whose outcome has the axes: slice, system, bucket, key and amount.

    The amounts are the rows, their weight if they have any, and then the statistic's columns.
    """

    binding: Binding
    outcomes: Mapping[Any, Any]
    layout: Layout
    grid: SliceGrid
    systems: Sequence[str | None]
    known: Sums
    """An entry for each combination of keys that the corpus has. Its first origin serves all."""
    cache: Store | None

    @property
    def shape(self) -> tuple[int, ...]:
        width = len(self._counts) + sum(map(math.prod, self._columns.values()))
        return len(self.grid.slices), len(self.systems), SEARCH_BUCKETS, len(self.known), width

    def __call__(self, part: IndexedPartition) -> Array:
        binding, totals = self.binding, np.zeros(self.shape)
        needed = [column for column, _ in binding.kinds()]
        partition = LoadedPartition(part, self.layout, needed, cache=self.cache)
        batch = partition.select(binding, self.outcomes)
        rows = measure_rows(binding.statistic, batch, partition.size)
        assert rows.skipped is not None
        if rows.skipped.all():
            return totals
        weights = partition.weights(binding.weight) if binding.weight else None
        owners, keys, amounts = self._entries(rows, weights)
        systems = pc.index_in(
            partition.systems.dictionary, pa.array(self.systems, pa.large_string())
        )
        places = to_numpy(systems)[to_numpy(partition.systems.indices)] * SEARCH_BUCKETS
        places += to_numpy(partition.groupings[0].keys["bucket"]) & (SEARCH_BUCKETS - 1)
        places = (places[owners] * len(self.known) + keys).astype(np.uint32)
        codes = np.ascontiguousarray(self.grid.codes(part)[:, owners])
        flat = totals.reshape(len(totals), -1, totals.shape[-1])
        for crossing in self.grid.crossings:
            _add(codes[crossing.one], codes[crossing.other], crossing.slices, places, amounts, flat)
        return totals

    def as_sums(self, totals: Array) -> PartialSums:
        groups = [SliceKey(system, own).key for own in self.grid.slices for system in self.systems]
        names = pa.array(groups, pa.large_string())
        totals = totals.reshape(len(groups), *totals.shape[2:])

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
        if moments.ORIGIN in self.known.columns:
            columns[moments.ORIGIN] = self.known.columns[moments.ORIGIN][np.zeros_like(key)]
        own = {name: values.take(key) for name, values in self.known.keys.items()}
        sums = Sums({**own, **keyed(group, bucket)}, columns)
        return PartialSums(Sums(keyed(*filled), counted), sums)

    @property
    def _counts(self) -> list[str]:
        return ["rows", "weight"] if self.binding.weight else ["rows"]

    @property
    def _columns(self) -> dict[str, tuple[int, ...]]:
        return {n: c.shape[1:] for n, c in self.known.columns.items() if n != moments.ORIGIN}

    def _entries(self, rows: Rows, weights: Array | None) -> tuple[Array | slice, Any, Array]:
        """The row, the place among the known keys, and the amounts of each entry."""
        assert rows.skipped is not None
        owners = slice(None) if rows.owners is None else rows.owners
        keys, columns = map(dict, escaped(rows.keys, rows.columns))
        size = len(rows.skipped) if rows.owners is None else len(rows.owners)
        if rows.moments:
            shifted = np.column_stack(rows.moments) - self.known.columns[moments.ORIGIN][0]
            shifted = np.column_stack([np.ones(size), shifted])
            columns[moments.PRODUCTS] = shifted[:, :, None] * shifted[:, None, :]
        amounts, start = np.ones((size, self.shape[-1])), len(self._counts)
        for name, shape in self._columns.items():
            end = start + math.prod(shape)
            amounts[:, start:end] = columns[name].reshape(size, end - start)
            if weights is not None and name not in rows.unweighted:
                amounts[:, start:end] *= weights[owners, None]
            start = end
        places: Any = 0
        if keys:
            known = Sums({name: self.known.keys[name] for name in keys}, {})
            both = Sums.concatenate([known, Sums(keys, {})]).cells()
            places = np.minimum(both.of_row[len(known) :], len(known) - 1)
        if not has_one_entry_each(rows):  # the rows are then counted in entries of their own
            scored = np.flatnonzero(~rows.skipped)
            amounts[:, : len(self._counts)] = 0
            counting = np.zeros((len(scored), amounts.shape[1]))
            counting[:, 0] = 1
            amounts, owners = np.vstack([amounts, counting]), np.concatenate([owners, scored])
            places = np.pad(np.broadcast_to(places, size), (0, len(scored)))
        if weights is not None:
            amounts[:, 1] = amounts[:, 0] * weights[owners]
        return owners, places, amounts


def distinct_keys(sums: Sums) -> Sums:
    """The first entry for each combination of a statistic's own keys."""
    own = [key for name, key in sums.keys.items() if name not in RESERVED]
    return sums.take(find_cells(own, len(sums)).first_rows)


@kernel
def _add(
    one: Array, other: Array, slices: Array, places: Array, amounts: Array, totals: Array
) -> None:
    """`Crossing.of_rows` and the summing in one pass, with a loop spared for the usual widths."""
    last, other_last = np.uint16(slices.shape[0] - 1), np.uint16(slices.shape[1] - 1)
    width = amounts.shape[1]
    for entry in range(len(places)):
        found = slices[min(one[entry], last), min(other[entry], other_last)]
        if found >= 0:
            own, place = np.uint32(found), places[entry]
            totals[own, place, 0] += amounts[entry, 0]
            totals[own, place, 1] += amounts[entry, 1]
            for column in range(2, width):
                totals[own, place, column] += amounts[entry, column]
