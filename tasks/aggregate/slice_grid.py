"""The slices that `--find-slices` tries: the common values of its columns, and of their pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations_with_replacement
from secrets import token_hex

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, is_number, plain
from saiten.infra.executor import Executor, Job, Store
from saiten.metrics.base.sums import table_from_bytes, table_to_bytes
from saiten.tasks.aggregate.slice_levels import Levels
from saiten.tasks.plan.layout import Layout
from saiten.tasks.shape.indexing import IndexedPartition, PartitionIndex
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.slices import Slice, as_text

MAX_TRIED = 20_000
MIN_ROWS = 30
_SAMPLED_ROWS = 100_000
_MIN_SAMPLED = 5
_PAIRED_LEVELS = 200


@dataclass(frozen=True)
class Crossing:
    """Two columns, or one twice, and the number of the slice for each pair of their codes.

    A code past the end counts as the last, and -1 stands for no slice.
    """

    one: int
    other: int
    slices: Array

    def of_rows(self, codes: Array) -> Array:
        sides = zip((self.one, self.other), self.slices.shape, strict=True)
        return self.slices[tuple(np.minimum(codes[place], size - 1) for place, size in sides)]


@dataclass(frozen=True)
class SliceGrid:
    columns: Mapping[str, str]
    """By the names that were typed."""
    levels: Mapping[str, Levels]
    crossings: Sequence[Crossing]
    """The first puts every row in slice 0."""
    slices: Sequence[Slice]
    scratch: Store
    folder: str
    """Holds each partition's text columns as dictionaries, so that text is decoded only once."""

    def codes(self, part: IndexedPartition) -> Array:
        """For each column, each row's level."""
        texts = table_from_bytes(self.scratch.read(f"{self.folder}/{part.index}"))
        found = {name: texts[name].combine_chunks() for name in texts.column_names}
        numbers = part.partition.read(sorted(set(self.columns.values()) - set(found)))
        found |= {name: plain(numbers[name]) for name in numbers.column_names}
        return np.stack([self.levels[name].codes(found[c]) for name, c in self.columns.items()])

    def holds(self, values: Slice, codes: Array) -> Array:
        """Whether each row is in a slice."""
        names = list(self.columns)
        return np.logical_and.reduce(
            [codes[names.index(name)] == self.levels[name].names.index(v) for name, v in values]
        )


def lay_out_slices(
    columns: Mapping[str, str],
    layout: Layout,
    index: PartitionIndex,
    edges: Mapping[str, Sequence[float]],
    executor: Executor,
) -> tuple[SliceGrid, Array]:
    """The grid, and the codes of the sample of rows that it was chosen from."""
    rate, folder = min(1, _SAMPLED_ROWS / sum(index.rows.values())), f"search/{token_hex(8)}"
    task = partial(_sample, list(columns.values()), layout, rate, executor.scratch, folder)
    [sample] = executor.run(Job("Sampling slices", task, index.parts, pa.concat_tables))
    sampled = {name: plain(sample[column]) for name, column in columns.items()}
    levels = {name: Levels.of(values, edges.get(name, ())) for name, values in sampled.items()}
    codes = np.stack([levels[name].codes(values) for name, values in sampled.items()])

    names, counts = list(columns), {}
    for pair in combinations_with_replacement(range(len(names)), 2):
        sizes = [len(levels[names[place]].names) for place in pair]
        single = pair[0] == pair[1]
        shape = (sizes[0] + 1, 1) if single else tuple(min(n, _PAIRED_LEVELS) + 1 for n in sizes)
        cells = Crossing(*pair, np.arange(shape[0] * shape[1]).reshape(shape)).of_rows(codes)
        counts[pair] = found = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
        found[-1], found[found == len(cells)] = 0, 0
        found[:, -1] *= single
    largest = np.sort(np.concatenate([found.ravel() for found in counts.values()]))[::-1]
    least = max(MIN_ROWS * rate, _MIN_SAMPLED, *largest[MAX_TRIED : MAX_TRIED + 1] + 1)

    crossings, slices = [Crossing(0, 0, np.zeros((1, 1), np.int32))], list[Slice]([()])
    for pair, found in counts.items():
        numbers = np.full(found.shape, -1, np.int32)
        for cell in np.argwhere(found >= least).tolist():
            numbers[tuple(cell)] = len(slices)
            own = zip(dict.fromkeys(names[place] for place in pair), cell, strict=False)
            slices.append(tuple(sorted((name, levels[name].names[code]) for name, code in own)))
        crossings += [Crossing(*pair, numbers)] * bool(numbers.max() > 0)
    return SliceGrid(columns, levels, crossings, slices, executor.scratch, folder), codes


def in_sample(partition: LoadedPartition, rate: float) -> Array:
    """Chooses rows by their id, so that any partitioning, and every system, gives the same."""
    assert partition.id_hashes is not None
    return partition.id_hashes >> 40 < rate * (1 << 24)


def _sample(
    columns: Sequence[str],
    layout: Layout,
    rate: float,
    scratch: Store,
    folder: str,
    part: IndexedPartition,
) -> pa.Table:
    partition = LoadedPartition(part, replace(layout, slicings=()), columns)
    chosen, texts, sample = np.flatnonzero(in_sample(partition, rate)), {}, {}
    for name in columns:
        if not is_number((column := partition.column(name)).type):
            column = layout.names(as_text(column))
            width = pa.int8() if len(column.dictionary) < 128 else pa.int32()
            texts[name] = column.cast(pa.dictionary(width, pa.large_string()))
        sample[name] = plain(column.take(chosen))
    scratch.write(f"{folder}/{part.index}", table_to_bytes(pa.table(texts)))
    return pa.table(sample)
