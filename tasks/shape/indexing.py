"""Counts the systems and slices, and gives each partition its position in the run."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import plain, to_numpy
from saiten.infra.errors import InputError, suggest
from saiten.infra.executor import Executor, Job, Partition, Store, concatenate
from saiten.metrics.base.sums import find_cells
from saiten.tasks.per_value import FEW, PerValue
from saiten.tasks.plan.plan import Layout, Plan
from saiten.tasks.slices import as_text, slice_values
from saiten.tasks.table import MAX_SYSTEMS, Table, too_many_systems

MAX_SLICES = 2_000
MAX_SYSTEM_SLICES = 20_000
"""The most that the systems times all their slices may come to."""
BUCKETS = 1024
_CELLS = 128 * BUCKETS
"""Many slices get fewer buckets each, so that a slicing's sums never outgrow this."""


@dataclass(frozen=True)
class IndexedPartition:
    """A partition with its position in the run."""

    partition: Partition
    index: int
    rows_before: Mapping[str | None, int]
    """For each system in it, how many rows earlier partitions hold."""
    buckets: Sequence[int]
    """How many buckets the corpus has, and then each slicing: powers of two."""
    day: int = 0
    """Under `--window`, the index of its day. An id may repeat from day to day."""
    null_ids: bool = False
    """Whether the run has rows without an id, which then go by their position."""
    id_hashes_in: Store | None = None
    """Where the check of the ids has left their hashes, so that they need not be read again."""
    few_values: frozenset[str] = frozenset()
    """As `IndexedTable.few_values`."""

    @property
    def id_hashes_name(self) -> str:
        return f"id-hashes/{self.partition.key}-{self.index}"

    def __str__(self) -> str:
        return str(self.partition)


@dataclass(frozen=True, kw_only=True)
class IndexedTable(Table):
    """A table that is ready to be measured, as its systems and slices have been counted."""

    parts: Sequence[IndexedPartition]
    """The partitions, each with its position in the run."""
    rows: Mapping[str | None, int]
    """The size of each system, in order of appearance."""
    few_values: frozenset[str] = frozenset()
    """The columns of `per=` that have fewer than `FEW` values."""
    long: "IndexedTable | None" = None
    """With `--group`, the table as it was read."""
    may_hold_copies: bool = False
    """Whether some rows are alike in their id and in all that was read of them."""


class _Remembered:
    """A table's only partition, which several stages read. A process reads each column once."""

    def __init__(self, partition: Partition) -> None:
        self._partition, self.rows, self.key = partition, partition.rows, partition.key
        self._columns: dict[str, pa.ChunkedArray] = {}

    def read(self, columns: Sequence[str]) -> pa.Table:
        if not columns:
            return self._partition.read(columns)
        if unread := [name for name in columns if name not in self._columns]:
            table = self._partition.read(unread)
            self._columns |= {name: table[name] for name in unread}
        return pa.table({name: self._columns[name] for name in columns})

    def locate(self, row: int) -> str:
        return self._partition.locate(row)

    def __str__(self) -> str:
        return str(self._partition)

    def __reduce__(self) -> tuple[object, ...]:
        return _Remembered, (self._partition,)


@dataclass(frozen=True)
class _Count:
    """The rows of each system in each partition, and the distinct slices of each slicing."""

    systems: list[dict[str | None, int]]
    slices: list[set[tuple[str | None, ...]]]


def index_table(plan: Plan, table: Table, executor: Executor) -> IndexedTable:
    layout, partitions = plan.layout, table.partitions
    if len(partitions) == 1:
        partitions = [_Remembered(partitions[0])]
    counted = _Count([{None: partition.rows} for partition in partitions], [])
    if layout.group_columns:
        job = Job("Counting", partial(_count, layout), partitions, partial(_merge, layout))
        [counted] = executor.run(job)
    room = [_CELLS // len(slices) for slices in counted.slices]
    buckets = [BUCKETS, *(min(BUCKETS, 1 << (cells.bit_length() - 1)) for cells in room)]
    averaged = [m for m in map(plan.metrics.get, plan.bindings) if isinstance(m, PerValue)]
    columns = {m.column for m in averaged} - {m.column for m in averaged if m.of_groups}
    few = frozenset(column for column in columns if _has_few_values(column, partitions, executor))
    parts, rows = [], Counter[str | None]()
    for index, (partition, count) in enumerate(zip(partitions, counted.systems, strict=True)):
        before = {system: rows[system] for system in count}
        day = table.days[index] if table.days else 0
        parts.append(IndexedPartition(partition, index, before, buckets, day, few_values=few))
        rows.update(count)
    if (scores := len(rows) * sum(map(len, counted.slices))) > MAX_SYSTEM_SLICES:
        raise InputError(
            f"{len(rows):,} systems times their slices make {scores:,} scores for each metric, and "
            f"the limit is {MAX_SYSTEM_SLICES:,}. Use coarser slices, or fewer systems."
        )
    return IndexedTable(**vars(table), parts=parts, rows=dict(rows), few_values=few)


def _has_few_values(column: str, partitions: Sequence[Partition], executor: Executor) -> bool:
    """Whether a column has fewer than `FEW` values. The first partition usually settles it."""
    for some in (partitions[:1], partitions):
        if len(set().union(*executor.map("Counting", partial(_some_values, column), some))) >= FEW:
            return False
    return True


def _some_values(column: str, partition: Partition) -> set[str | None]:
    values = plain(partition.read([column])[column])
    for some in (values[:1000], values):
        if len(distinct := as_text(some).dictionary[:FEW]) == FEW:
            break
    return set(distinct.to_pylist())


def _count(layout: Layout, partition: Partition) -> _Count:
    table = partition.read(list(dict.fromkeys(layout.group_columns)))
    systems: dict[str | None, int] = {None: partition.rows}
    if layout.system:
        column = layout.names(as_text(table[layout.system]))
        sizes = np.bincount(to_numpy(column.indices)).tolist()
        systems = dict(zip(column.dictionary.to_pylist(), sizes, strict=True))
    slices = []
    for slicing in layout.slicings:
        _, values = slice_values([plain(table[name]) for name in slicing.values()])
        keys = list(map(layout.names, values))
        examples = find_cells(keys, len(keys[0])).first_rows[: MAX_SLICES + 1]
        slices.append(set(zip(*(key.take(examples).to_pylist() for key in keys), strict=True)))
    return _merge(layout, [_Count([systems], slices)])


def _merge(layout: Layout, counts: list[_Count]) -> _Count:
    systems = concatenate([count.systems for count in counts])
    if len(set().union(*systems)) > MAX_SYSTEMS:
        raise too_many_systems(layout.system)
    slices = [set().union(*seen) for seen in zip(*(count.slices for count in counts), strict=True)]
    for slicing, values in zip(layout.slicings, slices, strict=True):
        if len(values) > MAX_SLICES:
            raise InputError(
                f"--slice {','.join(slicing)} gives more than {MAX_SLICES:,} slices. Slice by a "
                "coarser column (COL:bins=… for numbers, COL:by=day for times), or use --per-row."
            )
    return _Count(systems, slices)


def require_system(baseline: str, systems: Sequence[str | None]) -> None:
    names = [system for system in systems if system is not None]
    if baseline not in names:
        listing = f" The systems are {', '.join(map(repr, names[:20]))}."
        if not names:
            listing = (
                " The data names no systems. Name their column with --system or, if each file is "
                "one, pass --system-per-file."
            )
        raise InputError(
            f"--baseline {baseline!r} is neither a system in the data nor a run stored under "
            f"--out.{suggest(baseline, names)}{listing}"
        )
    if len(systems) == 1:
        raise InputError(f"--baseline {baseline!r} is the only system. Add another to compare.")
