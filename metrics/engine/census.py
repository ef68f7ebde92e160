"""A first look at the grouping columns alone: the systems, the slices, and where rows stand."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from saiten.metrics.buffers import to_numpy
from saiten.metrics.contract.cluster import Cluster, Job, Partition, concatenate
from saiten.metrics.engine.groups import as_text
from saiten.metrics.engine.layout import Layout
from saiten.metrics.errors import InputError
from saiten.metrics.sums.cells import find_cells

MAX_SYSTEMS = 1_000
MAX_SLICES = 2_000
BUCKETS = 1024
_CELLS = 128 * BUCKETS
"""Many slices get fewer buckets each, so that a slicing's sums never outgrow this."""


@dataclass(frozen=True)
class Part:
    """A partition with its place in the run."""

    partition: Partition
    index: int
    rows_before: Mapping[str | None, int]
    """For each system in it, how many rows earlier partitions hold."""
    buckets: Sequence[int]
    """How many buckets the corpus has, and then each slicing: powers of two."""

    def __str__(self) -> str:
        return str(self.partition)


@dataclass(frozen=True)
class Census:
    parts: Sequence[Part]
    rows: Mapping[str | None, int]
    """The size of each system, in order of appearance."""


@dataclass(frozen=True)
class _Count:
    systems: list[dict[str | None, int]]
    slices: list[set[tuple[str | None, ...]]]


def take_census(layout: Layout, partitions: Sequence[Partition], cluster: Cluster) -> Census:
    counted = _Count([{None: partition.rows} for partition in partitions], [])
    if layout.group_columns:
        job = Job("Counting", partial(_count, layout), partitions, partial(_merge, layout))
        [counted] = cluster.run(job)
    room = [_CELLS // len(slices) for slices in counted.slices]
    buckets = [BUCKETS, *(min(BUCKETS, 1 << (cells.bit_length() - 1)) for cells in room)]
    parts, rows = [], Counter[str | None]()
    for index, (partition, count) in enumerate(zip(partitions, counted.systems, strict=True)):
        parts.append(Part(partition, index, {system: rows[system] for system in count}, buckets))
        rows.update(count)
    return Census(parts, dict(rows))


def _count(layout: Layout, partition: Partition) -> _Count:
    table = partition.read(list(dict.fromkeys(layout.group_columns)))
    columns = {name: as_text(table[name]) for name in table.column_names}
    systems: dict[str | None, int] = {None: partition.rows}
    if layout.system:
        column = columns[layout.system]
        sizes = np.bincount(to_numpy(column.indices)).tolist()
        systems = dict(zip(column.dictionary.to_pylist(), sizes, strict=True))
    slices = []
    for slicing in layout.slicings:
        keys = [columns[name] for name in slicing.values()]
        examples = find_cells(keys, partition.rows).first_rows[: MAX_SLICES + 1]
        slices.append(set(zip(*(key.take(examples).to_pylist() for key in keys), strict=True)))
    return _merge(layout, [_Count([systems], slices)])


def _merge(layout: Layout, counts: list[_Count]) -> _Count:
    systems = concatenate([count.systems for count in counts])
    if len(set().union(*systems)) > MAX_SYSTEMS:
        raise InputError(
            f"Column {layout.system!r} has more than {MAX_SYSTEMS:,} values, too many to be "
            "systems. Name another with --system, or score all rows together with --system ''."
        )
    slices = [set().union(*seen) for seen in zip(*(count.slices for count in counts), strict=True)]
    for slicing, values in zip(layout.slicings, slices, strict=True):
        if len(values) > MAX_SLICES:
            raise InputError(
                f"--slice {','.join(slicing)} gives more than {MAX_SLICES:,} slices. Slice by a "
                "coarser column (bin numbers, group rare values), or use --per-row."
            )
    return _Count(systems, slices)
