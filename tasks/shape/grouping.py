"""Where each row of a partition is summed: in which slice, and in which bucket."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, offsets_of
from saiten.infra.jit import kernel
from saiten.metrics.base.sums import Cells, Sums, find_cells, take_keys, tally


@dataclass(frozen=True)
class Grouping:
    """The keys under which rows are summed, for the corpus or for one slicing.

    A member is a row in one slice. A row that is in several slices, or in none, has that many.
    """

    keys: Mapping[str, pa.Array]
    """The `group` and the `bucket` of each member and, with `per=`, its value."""
    rows: Array | None
    """The row of each member, in rising order. None if the members are the rows."""
    buckets: int
    """How many buckets each slice has: a power of two."""

    @staticmethod
    def of(slices: pa.Array, rows: Array | None, bucket_bits: Array, buckets: int) -> "Grouping":
        """`slices` holds each member's `SliceKey` as text, and `bucket_bits` each row's hash."""
        bucket = (bucket_bits if rows is None else bucket_bits[rows]) & (buckets - 1)
        return Grouping({"group": slices, "bucket": pa.array(bucket)}, rows, buckets)

    def with_key(self, name: str, of_members: pa.Array) -> "Grouping":
        return replace(self, keys={**self.keys, name: of_members})

    def without_key(self, name: str) -> "Grouping":
        return replace(self, keys={other: key for other, key in self.keys.items() if other != name})

    @cached_property
    def cells(self) -> Cells:
        return find_cells(list(self.keys.values()), len(self.keys["group"]))

    @cached_property
    def cell_keys(self) -> Mapping[str, pa.Array]:
        return take_keys(self.keys, self.cells.first_rows)

    def of_members(self, of_rows: Array) -> Array:
        return of_rows if self.rows is None else of_rows[self.rows]

    def spread(self, owners: Array | None) -> tuple[Array | None, Array | None]:
        """Pairs entries, which belong to the rows `owners`, with each member of their row.

        Returns the entry and the member of each pair. None stands for all of them, in order.
        """
        if self.rows is None or owners is None:
            return (None, owners) if self.rows is None else (self.rows, None)
        starts = offsets_of(np.bincount(self.rows, minlength=owners.max(initial=0) + 1))
        sizes = np.diff(starts)[owners]
        within = np.arange(sizes.sum()) - np.repeat(offsets_of(sizes)[:-1], sizes)
        return np.repeat(np.arange(len(owners)), sizes), np.repeat(starts[owners], sizes) + within

    def count(self, skipped_rows: Array, id_hashes: Array | None, weights: Array | None) -> Sums:
        """How many rows of each cell were scored, how many skipped, and a sketch of which."""
        left_out, cell_of = np.flatnonzero(self.of_members(skipped_rows)), self.cells.of_row
        skipped_cells, size = cell_of[left_out], len(self.cells)
        skipped = np.bincount(skipped_cells, minlength=size)
        negative = skipped_cells[:0]
        if id_hashes is not None and len(left_out):
            negative = skipped_cells[self.of_members(id_hashes)[left_out] >> 63 == 1]
        signs = skipped - 2 * np.bincount(negative, minlength=size)
        columns = {"rows": self._sizes - skipped, "skipped": skipped, "skipped_signs": signs}
        if weights is not None:
            totals = _weight_sums(cell_of, self.of_members(weights), size)
            columns |= {"weight": totals[0], "squared_weight": totals[1]}
        return Sums(self.cell_keys, columns)

    @cached_property
    def _sizes(self) -> Array:
        of_row, size = self.cells.of_row, len(self.cells)
        return np.array([len(of_row)]) if size == 1 else tally(of_row, size)


@kernel
def _weight_sums(cell_of: Array, weights: Array, cells: int) -> Array:
    totals = np.zeros((2, cells))
    for member, cell in enumerate(cell_of):
        totals[0, cell] += weights[member]
        totals[1, cell] += weights[member] * weights[member]
    return totals
