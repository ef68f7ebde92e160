"""One partition in memory: read once, and checked and converted once for each kind.

Its groupings say where each row is summed: in which slice, and in which bucket.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, is_text, list_buffers, offsets_of, plain, to_numpy
from saiten.infra.errors import InputError
from saiten.infra.hashing import hash_rows
from saiten.infra.jit import kernel
from saiten.infra.parsing import as_floats
from saiten.infra.quoting import quote
from saiten.metrics.base.facts import Fact
from saiten.metrics.base.kinds import ANYTHING, Column, Invalid, Kind, Number
from saiten.metrics.base.statistic import Batch
from saiten.metrics.base.sums import Cells, Sums, constant, find_cells, take_keys, tally
from saiten.metrics.text.unicode import normalized
from saiten.tasks.plan.plan import Binding, Input, Inputs, Layout
from saiten.tasks.repeats import names_a_row
from saiten.tasks.shape.indexing import IndexedPartition
from saiten.tasks.slices import slice_keys, slice_values
from saiten.tasks.table import UNLABELLED

_WEIGHT = "<weight>"
_SAMPLE_SALT = np.uint64(int.from_bytes(b"sample"))
"""Stored baselines have been sampled with it, so it never changes."""


class Weight(Number):
    def read(self, name: str, values: pa.Array) -> Column:
        numbers = as_floats(values)
        weights = to_numpy(numbers)
        invalid = ~((weights >= 0) & (weights < np.inf))
        return Column(
            numbers, [Invalid(name, invalid, "but a weight must be a finite number, 0 or more")]
        )


WEIGHT = Weight()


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

    def count(
        self, unscored: Array, sample: Array | None, id_hashes: Array | None, weights: Array | None
    ) -> Sums:
        """How many rows of each cell were scored, how many skipped, and a sketch of which.

        `unscored` and `sample` are masks of rows. A row outside the sample counts as neither.
        """
        cell_of, size, sizes = self.cells.of_row, len(self.cells), self._sizes
        if sample is not None:
            sizes = np.bincount(cell_of[self.of_members(sample)], minlength=size)
            unscored = unscored & sample
        left_out = np.flatnonzero(self.of_members(unscored))
        skipped_cells = cell_of[left_out]
        skipped = np.bincount(skipped_cells, minlength=size)
        negative = skipped_cells[:0]
        if id_hashes is not None and len(left_out):
            negative = skipped_cells[self.of_members(id_hashes)[left_out] >> 63 == 1]
        signs = skipped - 2 * np.bincount(negative, minlength=size)
        columns = {"rows": sizes - skipped, "skipped": skipped, "skipped_signs": signs}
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


class LoadedPartition:
    """The columns of a partition that a task needs. Whatever is made from them is made once."""

    def __init__(
        self, part: IndexedPartition, layout: Layout, columns: Iterable[str], **batch_fields: Any
    ) -> None:
        self.part, self.layout, self.size = part, layout, part.partition.rows
        names = [
            *columns,
            *layout.group_columns,
            *(replace(layout, ids=()) if part.id_hashes_in else layout).bucket_columns,
            *[UNLABELLED] * layout.unlabelled,
        ]
        self._table = part.partition.read(list(dict.fromkeys(names)))
        self._batch_fields = batch_fields
        self._made: dict[Hashable, Any] = {}

    def head(self, rows: int) -> "LoadedPartition":
        """Its first rows, for which nothing is made yet."""
        head = object.__new__(LoadedPartition)
        head.part, head.layout, head.size = self.part, self.layout, rows
        head._table, head._batch_fields, head._made = self._table[:rows], self._batch_fields, {}
        return head

    def column(self, name: str) -> pa.Array:
        return self._once(("column", name), lambda: plain(self._table[name]))

    def input(
        self, names: tuple[str, ...], kind: Kind = ANYTHING, span: slice = slice(None)
    ) -> pa.Array:
        """The values of an input as the user gave them."""
        columns = [self.column(column)[span] for column in names]
        return columns[0] if len(columns) == 1 else _side_by_side(list(map(kind.itemised, columns)))

    def as_stored(self, columns: Iterable[str]) -> tuple[Array | None, list[pa.DictionaryArray]]:
        """The `slice_values` of these columns, before their names are tidied."""
        names = tuple(columns)
        return self._once(("slices", names), lambda: slice_values(list(map(self.column, names))))

    @cached_property
    def systems(self) -> pa.DictionaryArray:
        if self.layout.system:
            _, [texts] = self.as_stored([self.layout.system])
            return self.layout.names(texts)
        return constant(pa.nulls(1, pa.large_string()), self.size)

    @cached_property
    def ids(self) -> list[pa.Array]:
        """The id columns or, without any, each row's position in its system."""
        return [self.column(name) for name in self.layout.ids] or [pa.array(self._positions())]

    @cached_property
    def has_id(self) -> Array | None:
        """A mask of the rows in which some id column is not empty, or None if that is all."""
        if not all(column.null_count or is_text(column.type) for column in self.ids):
            return None
        named = np.logical_or.reduce([names_a_row(column) for column in self.ids])
        return None if named.all() else named

    @cached_property
    def id_hashes(self) -> Array | None:
        if not self.layout.bucketed:
            return None
        if store := self.part.id_hashes_in:
            return np.frombuffer(store.read(self.part.id_hashes_name), np.uint64, self.size).copy()
        hashes = hash_rows(self.ids)
        if self.part.null_ids and self.has_id is not None:
            by_position = hash_rows([pa.array(hashes), pa.array(self._positions())])
            return np.where(self.has_id, hashes, by_position)
        return hashes

    def _positions(self) -> Array:
        """The position of each row in its system."""
        if len(self.part.rows_before) == 1:
            [start] = self.part.rows_before.values()
            return np.arange(start, start + self.size)
        codes, positions = to_numpy(self.systems.indices), np.empty(self.size, np.int64)
        for code, system in enumerate(self.systems.dictionary.to_pylist()):
            mine = codes == code
            positions[mine] = self.part.rows_before[system] + np.arange(np.count_nonzero(mine))
        return positions

    @cached_property
    def groupings(self) -> list[Grouping]:
        """For the corpus, and then for each slicing."""
        groupings, bits = [], self.bucket_bits(self.id_hashes)
        for slicing, buckets in zip(({}, *self.layout.slicings), self.part.buckets, strict=True):
            rows, stored = self.as_stored(slicing.values())
            systems = self.systems if rows is None else self.systems.take(rows)
            values = dict(zip(slicing, map(self.layout.names, stored), strict=True))
            groupings.append(Grouping.of(slice_keys(systems, values), rows, bits, buckets))
        return groupings

    def bucket_bits(self, hashes: Array | None) -> Array:
        """The low bits of each row's hash, or with `--cluster-by` of its cluster's."""
        if hashes is None or not self.layout.bucketed:
            return np.zeros(self.size, np.int16)
        if self.layout.cluster_by:
            hashes = hash_rows([self.column(self.layout.cluster_by)])
        return hashes.astype(np.int16)

    def sample(self, binding: Binding) -> Array | None:
        """A mask of the rows in a binding's sample, or None if it reads all.

        What is resampled together is sampled together: a cluster, or one of many values of `per=`.
        """
        if binding.sample == 1:
            return None
        per = None if binding.per in self.part.few_values else binding.per
        unit = self.layout.cluster_by or per

        def draw() -> Array:
            hashes = hash_rows([self.column(unit)]) if unit else self.id_hashes
            assert hashes is not None
            # Hashing once more makes the sample independent of the buckets and the search.
            return (hash_rows([pa.array(hashes ^ _SAMPLE_SALT)]) >> 11) / 2**53

        return self._once(("draws", unit), draw) < binding.sample

    def select(self, binding: Binding, outcomes: Mapping[Any, Any] | None = None) -> Batch:
        """The valid rows of a step's sample. Invalid ones raise, unless they are to be skipped.

        `outcomes` are those of its corpus passes.
        """
        step, inputs = binding.step, dict(binding.inputs)
        sources = [binding.input(name, kind) for name, kind in step.inputs().items()]
        batch = self._once(frozenset(sources), lambda: self._batch(sources))
        faults = [fault for source in sources for fault in self.read(source).invalid]
        excused = None
        if binding.weight:
            inputs[_WEIGHT] = (binding.weight,)
            faults += self.read(Input(_WEIGHT, inputs[_WEIGHT], WEIGHT)).invalid
            excused = self.weights(binding.weight) == 0
        if (sample := self.sample(binding)) is not None:
            faults.append(Invalid("id", ~sample, "which is outside the sample"))
            excused = ~sample if excused is None else excused | ~sample
        if self.layout.unlabelled and not binding.reads_unlabelled:
            unlabelled = to_numpy(self.column(UNLABELLED))
            faults.append(Invalid("reference", unlabelled, "which has no truth"))
            excused = unlabelled if excused is None else excused | unlabelled
        batch = self._without(faults, batch, inputs, excused)
        batch = batch.with_corpus_passes(outcomes) if outcomes else batch
        return self._without(step.invalid(batch), batch, inputs, excused) if len(batch) else batch

    def weights(self, column: str) -> Array:
        """The weight of each row. That of a row whose weight is invalid is arbitrary."""
        return to_numpy(self.read(Input(_WEIGHT, (column,), WEIGHT)).values)

    def values(self, source: Input) -> pa.Array:
        """An input's plain values after `--normalize` and its rewrites, before its kind reads."""

        def make() -> pa.Array:
            if not source.rewrites:
                form = self.layout.normalize if source.kind.normalized else None
                return normalized(self.input(source.columns, source.kind), form)
            *earlier, last = source.rewrites
            return last.apply(self.values(replace(source, rewrites=tuple(earlier))))

        return self._once(("values", source), make)

    def read(self, source: Input) -> Column:
        """An input in the form of its kind, with its invalid rows still in it."""
        return self._once(source, lambda: source.kind.convert(source.name, self.values(source)))

    def _batch(self, sources: Sequence[Input]) -> Batch:
        values = {source.name: self.read(source).values for source in sources}
        facts: dict[Fact, int] = {
            (fact, source.name, source.quoted): count
            for source in sources
            for fact, count in self.read(source).facts.items()
        }
        known = {"facts": facts, "locator": self.part.partition.locate, **self._batch_fields}
        return Batch(values, self.systems, self.id_hashes, self.part.index, **known)

    def _without(
        self, faults: Iterable[Invalid], batch: Batch, inputs: Inputs, excused: Array | None
    ) -> Batch:
        """The batch less its faulty rows, which raise unless they are to be skipped.

        `excused` marks the partition's rows that are left out, if faulty, without an error.
        """
        present = [fault for fault in faults if fault.rows.any()]
        if not present:
            return batch
        keep = ~np.logical_or.reduce([fault.rows for fault in present])
        positions = np.arange(len(batch)) if batch.positions is None else batch.positions
        refused = ~keep if excused is None else ~keep & ~excused[positions]
        if refused.any() and not self.layout.skip_invalid:
            row = refused.argmax()
            first = next(fault for fault in present if fault.rows[row])
            raise InputError(self._message_for(first, inputs[first.input], int(positions[row])))
        return self._once((batch, keep.tobytes()), lambda: batch.filter(keep))

    def _message_for(self, fault: Invalid, columns: tuple[str, ...], row: int) -> str:
        value = self.input(columns)[row].as_py()
        return (
            f"{self.part.partition.locate(row)}: column {' + '.join(map(repr, columns))} holds "
            f"{quote(value)}, {fault.problem}. "
            f"{fault.remedy}, or pass --on-invalid skip to leave such rows out."
        )

    def _once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]


def _side_by_side(columns: Sequence[pa.LargeListArray]) -> pa.LargeListArray:
    """Each row's values from all the columns in one list."""
    lists = [list_buffers(column) for column in columns]
    dtype = next((items.type for items, _ in lists if items.type != pa.null()), pa.null())
    owners = np.concatenate([np.repeat(np.arange(len(o) - 1), np.diff(o)) for _, o in lists])
    items = pa.concat_arrays([items.cast(dtype) for items, _ in lists])
    offsets = offsets_of(np.bincount(owners, minlength=len(columns[0])))
    return pa.LargeListArray.from_arrays(offsets, items.take(np.argsort(owners, kind="stable")))
