"""Sums by key, which is what partitions give and what is merged, stored and resampled.

Rows with equal keys share a *cell*, and `Sums` has an entry for each cell.

Second moments need care, because raw squares cancel: at an offset of 1e9 nothing is left of a
variance of 1. So each cell keeps an `ORIGIN` near its mean, and the sums of the `PRODUCTS` of
u = (1, x₁ − origin₁, x₂ − origin₂, ...). That matrix holds the count, the first and the second
moments, and the matrices of cells with the same origin simply add up.
"""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, plain, read_only, to_numpy
from saiten.infra.jit import kernel

ORIGIN = "_origin"
PRODUCTS = "_products"
"""The two columns that hold second moments."""

_DENSE = 1 << 22
"""Up to this many possible combinations are numbered through a table, and more by hashing."""


@dataclass(frozen=True)
class Cells:
    """Which rows have equal keys."""

    of_row: Array
    """Each row's cell, numbered in order of first appearance."""
    first_rows: Array
    """Each cell's first row."""

    def __len__(self) -> int:
        return len(self.first_rows)


def constant(value: pa.Array, rows: int) -> pa.DictionaryArray:
    """A column that repeats the one entry of `value`."""
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int8), value, safe=False)


def find_cells(keys: Sequence[pa.Array], rows: int) -> Cells:
    """Rows with equal keys share a cell. Null is a key like any other.

    The dictionary of a dictionary column must not repeat a value.
    """
    packed, size = None, 1
    for codes, values in filter(None, map(_encode, keys if rows else ())):
        if packed is None:
            packed, size = codes, values
            continue
        if size * values >= 1 << 62:
            packed, size = _hashed(pa.array(packed))
        packed = np.multiply(packed, values, dtype=np.int64)
        packed += codes
        size *= values
    if packed is None:
        return Cells(np.zeros(rows, np.int64), np.zeros(min(rows, 1), np.int64))
    if size > min(_DENSE, 64 * rows):
        packed, size = _hashed(pa.array(packed))
    of_row = np.empty(rows, np.int64)
    return Cells(of_row, _renumber(read_only(packed), size, of_row))


def sorted_cells(keys: Mapping[str, pa.Array], rows: int) -> tuple[dict[str, pa.Array], Cells]:
    """The distinct combinations of the keys in order, and cells that are numbered alike."""
    cells = find_cells(list(keys.values()), rows)
    if not keys:
        return {}, cells
    distinct = pa.table({name: plain(key.take(cells.first_rows)) for name, key in keys.items()})
    order = to_numpy(pc.sort_indices(distinct, [(name, "ascending") for name in keys]))
    in_order = Cells(np.argsort(order)[cells.of_row], cells.first_rows[order])
    return {name: plain(distinct[name].take(order)) for name in keys}, in_order


def tally(codes: Array, size: int) -> Array:
    """How often each code below `size` occurs: NumPy's bincount, in one pass."""
    counts = np.zeros(size, np.int64)
    _tally(read_only(codes), counts)
    return counts


def _encode(column: pa.Array) -> tuple[Array, int] | None:
    """Codes from 0 and how many there may be, or None for a column that has one value."""
    if pa.types.is_dictionary(column.type) and not column.indices.null_count:
        size = len(column.dictionary)
        return (to_numpy(column.indices), size) if size > 1 else None
    if pa.types.is_signed_integer(column.type) and not column.null_count:
        codes = to_numpy(column)
        if (high := int(codes.view(f"u{codes.itemsize}").max())) == 0:
            return None
        if high < min(_DENSE, 1 << (8 * codes.itemsize - 1)):  # else one is negative, or large
            return codes, high + 1
    return _hashed(plain(column))


def _hashed(column: pa.Array) -> tuple[Array, int]:
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    return to_numpy(encoded.indices), len(encoded.dictionary)


@kernel
def _renumber(codes: Array, size: int, cell_of_row: Array) -> Array:
    """Number codes below `size` in order of first appearance. Gives the first row of each."""
    numbers = np.full(size, -1, np.int64)
    first_rows = np.empty(min(size, len(codes)), np.int64)
    count = 0
    for row in range(np.uint64(len(codes))):
        code = np.uint64(codes[row])
        if numbers[code] < 0:
            numbers[code] = count
            first_rows[count] = row
            count += 1
        cell_of_row[row] = numbers[code]
    return first_rows[:count]


@kernel
def _tally(codes: Array, counts: Array) -> None:
    for code in codes:
        counts[np.uint64(code)] += 1


@dataclass(frozen=True)
class Sums:
    """Entries under one or more keys. The first axis of every column runs over the entries."""

    keys: Mapping[str, pa.Array]
    columns: Mapping[str, Array]

    def __len__(self) -> int:
        return len(next(iter(self.keys.values())))

    def take(self, entries: Array) -> "Sums":
        return Sums(
            take_keys(self.keys, entries),
            {name: column[entries] for name, column in self.columns.items()},
        )

    def cells(self) -> Cells:
        return find_cells(list(self.keys.values()), len(self))

    def added_up(self, cells: Cells | None = None) -> "Sums":
        """One entry for each distinct combination of keys."""
        cells = self.cells() if cells is None else cells
        columns, pooled = dict(self.columns), {}
        if ORIGIN in columns:
            pooled[ORIGIN], columns[PRODUCTS] = align_moments(
                columns.pop(ORIGIN), columns[PRODUCTS], cells
            )
        return Sums(
            take_keys(self.keys, cells.first_rows),
            {name: add_up(column, cells) for name, column in columns.items()} | pooled,
        )

    @staticmethod
    def concatenate(parts: Sequence["Sums"]) -> "Sums":
        if len(parts) == 1:
            return parts[0]
        return Sums(
            {name: _join([part.keys[name] for part in parts]) for name in parts[0].keys},
            {
                name: np.concatenate([part.columns[name] for part in parts])
                for name in parts[0].columns
            },
        )

    @staticmethod
    def merge(parts: Sequence["Sums"]) -> "Sums":
        return Sums.concatenate(parts).added_up()

    def to_table(self) -> pa.Table:
        """Keys, then columns. A column with more axes is a list, whose shape is in the metadata."""
        flat = {name: _flatten(column) for name, column in self.columns.items()}
        shapes = {name: column.shape[1:] for name, column in self.columns.items()}
        return pa.table({**self.keys, **flat}, metadata={"shapes": json.dumps(shapes)})

    @staticmethod
    def from_table(table: pa.Table) -> "Sums":
        shapes = json.loads(table.schema.metadata[b"shapes"])
        arrays = {name: _join(table[name].chunks or [pa.array([], table[name].type)])
                  for name in table.column_names}  # fmt: skip
        columns = {
            name: to_numpy(arrays[name].flatten() if shape else arrays[name]).reshape(-1, *shape)
            for name, shape in shapes.items()
        }
        return Sums({name: key for name, key in arrays.items() if name not in shapes}, columns)

    def to_bytes(self) -> memoryview:
        return table_to_bytes(self.to_table())

    @staticmethod
    def from_bytes(data: bytes | memoryview) -> "Sums":
        return Sums.from_table(table_from_bytes(data))


def take_keys(keys: Mapping[str, pa.Array], entries: Array) -> dict[str, pa.Array]:
    indices = pa.array(entries)
    return {name: key.take(indices) for name, key in keys.items()}


def table_to_bytes(table: pa.Table) -> memoryview:
    """An Arrow IPC stream."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return memoryview(sink.getvalue()).cast("B")


def table_from_bytes(data: bytes | memoryview) -> pa.Table:
    return pa.ipc.open_stream(pa.py_buffer(data)).read_all()


def add_up(column: Array, cells: Cells) -> Array:
    """The sum of each cell's entries, as int64 or float64."""
    dtype = np.float64 if column.dtype.kind == "f" else np.int64
    if len(cells) == 1 and column.ndim == 1:
        return column.sum(dtype=dtype, keepdims=True)
    width = math.prod(column.shape[1:])
    entries = np.ascontiguousarray(column, bool if column.dtype == bool else dtype)
    entries = read_only(entries.reshape(len(column), width))
    totals = np.zeros((len(cells), width), dtype)
    _add_entries(entries, cells.of_row, totals)
    return totals.reshape(len(cells), *column.shape[1:])


@kernel
def _add_entries(entries: Array, cell_of_entry: Array, totals: Array) -> None:
    if entries.shape[1] == 1:  # spares the usual case an inner loop
        for entry, cell in enumerate(cell_of_entry):
            totals[np.uint64(cell), 0] += entries[entry, 0]
        return
    for entry, cell in enumerate(cell_of_entry):
        for index in range(entries.shape[1]):
            totals[cell, index] += entries[entry, index]


def _flatten(column: Array) -> pa.Array:
    values = pa.array(column.reshape(-1))
    if column.ndim == 1:
        return values
    return pa.FixedSizeListArray.from_arrays(values, math.prod(column.shape[1:]))


def _join(pieces: Sequence[pa.Array]) -> pa.Array:
    """One array from several. Dictionaries without nulls stay encoded, and are unified."""
    if len(pieces) == 1:
        return pieces[0]
    if all(pa.types.is_dictionary(p.type) and not p.dictionary.null_count for p in pieces):
        wide = pa.dictionary(pa.int32(), pieces[0].type.value_type)
        return pa.concat_arrays([piece.cast(wide) for piece in pieces])
    if len({piece.type for piece in pieces}) > 1 or pa.types.is_dictionary(pieces[0].type):
        pieces = [plain(piece) for piece in pieces]
    if len({piece.type for piece in pieces}) > 1:  # such as the labels of two stored runs
        pieces = [piece.cast(pa.large_string()) for piece in pieces]
    return pa.concat_arrays(pieces)


_SAMPLED = 29
"""An origin is the mean of one row in so many, which is near enough to the mean of all."""
_ORIGIN_X, _ORIGIN_Y, _WEIGHT, _U, _V, _UU, _UV, _VV = range(8)
_MATRIX = np.array([[_WEIGHT, _U, _V], [_U, _UU, _UV], [_V, _UV, _VV]])


def moments_by_cell(
    variables: tuple[Array, ...], cells: Cells, weights: Array | None = None
) -> dict[str, Array]:
    """The columns `ORIGIN` and `PRODUCTS` of these variables, with an entry for each cell."""
    values, size = [read_only(np.asarray(x, np.float64)) for x in variables], len(variables)
    origin, products = np.empty((len(cells), size)), np.empty((len(cells), size + 1, size + 1))
    for i, j in list(combinations(range(size), 2)) or [(0, 0)]:
        sums = _moments_of_pair(values[i], values[j], cells.of_row, cells.first_rows, weights)
        indices = np.array([0, i + 1, j + 1])
        origin[:, [i, j]], products[:, indices[:, None], indices] = sums[:, :2], sums[:, _MATRIX]
    return {ORIGIN: origin, PRODUCTS: products}


def align_moments(origin: Array, products: Array, cells: Cells) -> tuple[Array, Array]:
    """One origin for each cell, and every entry's products about the origin of its cell."""
    counts = products[:, 0, :1]
    anchor = origin[cells.first_rows]
    drift, total = np.zeros_like(anchor), np.zeros((len(cells), 1))
    np.add.at(drift, cells.of_row, counts * (origin - anchor[cells.of_row]) + products[:, 1:, 0])
    np.add.at(total, cells.of_row, counts)
    common = anchor + drift / np.where(total > 0, total, 1)
    # u about the common origin is shift @ u.
    shift = np.tile(np.eye(products.shape[1]), (len(origin), 1, 1))
    shift[:, 1:, 0] = origin - common[cells.of_row]
    return common, shift @ products @ shift.mT


def standardised_moments(origin: Array, products: Array) -> dict[str, Array]:
    """The same entries, had each variable been given mean 0 and variance 1 over them all."""
    _, products = align_moments(origin, products, find_cells([], len(origin)))
    total = products.sum(axis=0)
    rescale = np.diag([1, *(scatter(total).diagonal() / total[0, 0]) ** -0.5])
    rescale[1:, 0] = -total[1:, 0] / total[0, 0] * rescale.diagonal()[1:]
    return {ORIGIN: np.zeros_like(origin), PRODUCTS: rescale @ products @ rescale.T}


def scatter(products: Array) -> Array:
    """Sums of products about the mean. What is only rounding error becomes exactly 0."""
    count, first, second = products[..., :1, :1], products[..., 1:, :1], products[..., 1:, 1:]
    centred = second - first * first.mT / count
    return np.where(np.abs(centred) < 1e-14 * np.abs(second), 0.0, centred)


@kernel
def _moments_of_pair(
    x: Array, y: Array, cell_of_row: Array, first_rows: Array, weights: Array | None
) -> Array:
    """For each cell, the origins of x and y, and the sums of their distances u and v from them."""
    sums = np.zeros((len(first_rows), 8))
    # Measured from one of the cell's own values, the mean of a constant is exact.
    for index, first in enumerate(first_rows):
        sums[index, _ORIGIN_X], sums[index, _ORIGIN_Y] = x[first], y[first]
    for row in range(0, len(x), _SAMPLED if weights is None else 1):
        cell, weight = np.uint64(cell_of_row[row]), 1.0 if weights is None else weights[row]
        u, v = x[row] - sums[cell, _ORIGIN_X], y[row] - sums[cell, _ORIGIN_Y]
        sums[cell, _WEIGHT] += weight
        sums[cell, _U] += weight * u
        sums[cell, _V] += weight * v
    for index in range(len(sums)):
        if sums[index, _WEIGHT] > 0:
            sums[index, _ORIGIN_X] += sums[index, _U] / sums[index, _WEIGHT]
            sums[index, _ORIGIN_Y] += sums[index, _V] / sums[index, _WEIGHT]
        sums[index, _WEIGHT] = sums[index, _U] = sums[index, _V] = 0
    for row in range(np.uint64(len(x))):
        cell, weight = np.uint64(cell_of_row[row]), 1.0 if weights is None else weights[row]
        u, v = x[row] - sums[cell, _ORIGIN_X], y[row] - sums[cell, _ORIGIN_Y]
        sums[cell, _WEIGHT] += weight
        sums[cell, _U] += weight * u
        sums[cell, _V] += weight * v
        sums[cell, _UU] += weight * u * u
        sums[cell, _UV] += weight * u * v
        sums[cell, _VV] += weight * v * v
    return sums
