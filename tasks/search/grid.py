"""The slices that `--find-slices` tries: the common values of its columns, and of their pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement, pairwise
from secrets import token_hex

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, is_number, plain, to_numpy
from saiten.infra.executor import Executor, Job, Store
from saiten.metrics.base.sums import table_from_bytes, table_to_bytes
from saiten.tasks.plan.plan import Layout
from saiten.tasks.shape.indexing import IndexedPartition, IndexedTable
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.slices import Slice, as_text

MAX_LEVELS = 1_000
"""Only so many of a column's commonest values are tried."""
_BINS = 5
_FEW_NUMBERS = 20
"""A column with no more distinct numbers than this is not binned."""
MAX_TRIED = 20_000
"""The most slices in a grid. The largest are kept."""
MIN_ROWS = 30
_SAMPLED_ROWS = 100_000
_MIN_SAMPLED = 5
_PAIRED_LEVELS = 200
"""Only so many of a column's commonest values are paired with those of another."""


@dataclass(frozen=True)
class Levels:
    """The values, or the bins of numbers, that a column is cut into."""

    names: Sequence[str | None]
    """Bins in order and then null, or values with the commonest first."""
    edges: Sequence[float] = ()

    @staticmethod
    def of(sample: pa.Array, edges: Sequence[float] = ()) -> "Levels":
        """`edges` are those of an earlier run, whose bins must be kept."""
        if edges := edges or _quantile_edges(sample):
            texts = [f"{edge:.0f}" if edge.is_integer() else str(edge) for edge in edges]
            inner = (f"[{low},{high})" for low, high in pairwise(texts))
            return Levels([f"<{texts[0]}", *inner, f">={texts[-1]}", None], edges)
        counts = pl.Series("value", plain(as_text(sample))).value_counts()
        common = counts.sort("count", "value", descending=[True, False])
        return Levels(common["value"].head(MAX_LEVELS).to_list())

    def codes(self, column: pa.Array) -> Array:
        """Each row's index in `names`, or the index after the last for any other value."""
        if pa.types.is_dictionary(column.type):
            return self.codes(column.dictionary)[to_numpy(column.indices)]
        if self.edges:
            numbers = _numbers(column)
            codes = np.isnan(numbers) * np.uint16(len(self.edges) + 1)
            for edge in self.edges:
                codes += numbers >= edge
            return codes
        texts, known = as_text(column), pa.array(self.names, pa.large_string())
        indices = pc.index_in(texts.dictionary, known).fill_null(len(known))
        return to_numpy(indices).astype(np.uint16)[to_numpy(texts.indices)]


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
        return self.slices[tuple(np.minimum(codes[column], size - 1) for column, size in sides)]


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
        values = {name: texts[name].combine_chunks() for name in texts.column_names}
        numbers = part.partition.read(sorted(set(self.columns.values()) - set(values)))
        values |= {name: plain(numbers[name]) for name in numbers.column_names}
        return np.stack([self.levels[name].codes(values[c]) for name, c in self.columns.items()])

    def holds(self, values: Slice, codes: Array) -> Array:
        """Whether each row is in a slice."""
        names = list(self.columns)
        return np.logical_and.reduce(
            [codes[names.index(name)] == self.levels[name].names.index(v) for name, v in values]
        )


def lay_out_slices(
    columns: Mapping[str, str],
    layout: Layout,
    table: IndexedTable,
    edges: Mapping[str, Sequence[float]],
    executor: Executor,
) -> tuple[SliceGrid, Array]:
    """The grid, and the codes of the sample of rows that it was chosen from."""
    rate, folder = min(1, _SAMPLED_ROWS / sum(table.rows.values())), f"search/{token_hex(8)}"
    task = partial(_sample, list(columns.values()), layout, rate, executor.scratch, folder)
    [sample] = executor.run(Job("Sampling slices", task, table.parts, pa.concat_tables))
    sampled = {name: plain(sample[column]) for name, column in columns.items()}
    levels = {name: Levels.of(values, edges.get(name, ())) for name, values in sampled.items()}
    codes = np.stack([levels[name].codes(values) for name, values in sampled.items()])

    names = list(columns)
    pairs = combinations_with_replacement(range(len(names)), 2)
    sizes = [len(levels[name].names) for name in names]
    counts = {pair: _rows_by_cell(pair, sizes, codes) for pair in pairs}
    largest = np.sort(np.concatenate([by_cell.ravel() for by_cell in counts.values()]))[::-1]
    least = max(MIN_ROWS * rate, _MIN_SAMPLED, *largest[MAX_TRIED : MAX_TRIED + 1] + 1)

    crossings, slices = [Crossing(0, 0, np.zeros((1, 1), np.int32))], list[Slice]([()])
    for pair, by_cell in counts.items():
        numbers = np.full(by_cell.shape, -1, np.int32)
        for cell in np.argwhere(by_cell >= least).tolist():
            numbers[tuple(cell)] = len(slices)
            named = zip(dict.fromkeys(names[column] for column in pair), cell, strict=False)
            slices.append(tuple(sorted((name, levels[name].names[code]) for name, code in named)))
        if numbers.max() > 0:
            crossings.append(Crossing(*pair, numbers))
    return SliceGrid(columns, levels, crossings, slices, executor.scratch, folder), codes


def _rows_by_cell(pair: tuple[int, int], sizes: Sequence[int], codes: Array) -> Array:
    """How many sampled rows each level of a column has, or each pair of two columns' levels.

    The count is 0 for a cell that is no slice: that of all other values, or one with every row.
    """
    single = pair[0] == pair[1]
    height, width = (min(sizes[column], _PAIRED_LEVELS) + 1 for column in pair)
    if single:
        height, width = sizes[pair[0]] + 1, 1
    cells = Crossing(*pair, np.arange(height * width).reshape(height, width)).of_rows(codes)
    counts = np.bincount(cells, minlength=height * width).reshape(height, width)
    counts[counts == len(cells)] = 0
    counts[-1] = 0
    if not single:
        counts[:, -1] = 0
    return counts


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
    partition = LoadedPartition(part, layout, columns)
    chosen, texts, sample = np.flatnonzero(in_sample(partition, rate)), {}, {}
    for name in columns:
        if not is_number((column := partition.column(name)).type):
            column = layout.names(as_text(column))
            width = pa.int8() if len(column.dictionary) < 128 else pa.int32()
            texts[name] = column.cast(pa.dictionary(width, pa.large_string()))
        sample[name] = plain(column.take(chosen))
    scratch.write(f"{folder}/{part.index}", table_to_bytes(pa.table(texts)))
    return pa.table(sample)


def _numbers(column: pa.Array) -> Array:
    return pl.Series(column).cast(pl.Float64, strict=False).to_numpy()


def _quantile_edges(sample: pa.Array) -> list[float]:
    """None unless the column holds many numbers, which a text file may have spelt out."""
    if not is_number(sample.type):
        texts = pl.Series(sample).drop_nulls()
        texts = texts.filter(texts != "")
        if texts.cast(pl.Float64, strict=False).has_nulls() or texts.str.contains(r"^0\d").any():
            return []
    numbers = _numbers(sample)
    distinct = np.unique(numbers := numbers[np.isfinite(numbers)])
    if len(distinct) <= _FEW_NUMBERS:
        return []
    quantiles = np.quantile(numbers, np.arange(_BINS) / _BINS, method="inverted_cdf")
    # A number that fills more than a bin, as 0 often does, gets one to itself.
    indices, repeats = np.unique(np.searchsorted(distinct, quantiles), return_counts=True)
    indices = np.union1d(indices, indices[repeats > 1] + 1)
    indices = indices[(indices > 0) & (indices < len(distinct))]
    return _rounded(distinct[indices].tolist(), np.sort(numbers))


def _rounded(edges: list[float], numbers: Array) -> list[float]:
    """Rounds the edges to the fewest digits, from three, that move few of the sorted numbers."""
    below = np.searchsorted(numbers, edges)
    for digits in range(3, 17):
        short = [float(f"{edge:.{digits}g}") for edge in edges]
        if np.abs(np.searchsorted(numbers, short) - below).max() <= len(numbers) / 200:
            return sorted(set(short))
    return edges
