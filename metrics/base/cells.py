"""Numbers the distinct combinations of key columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, plain, read_only, to_numpy
from saiten.infra.jit import kernel

_DENSE = 1 << 22
"""Up to this many possible combinations are numbered through a table, and more by hashing."""


@dataclass(frozen=True)
class Cells:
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
    found = 0
    for row in range(np.uint64(len(codes))):
        code = np.uint64(codes[row])
        if numbers[code] < 0:
            numbers[code] = found
            first_rows[found] = row
            found += 1
        cell_of_row[row] = numbers[code]
    return first_rows[:found]


@kernel
def _tally(codes: Array, counts: Array) -> None:
    for code in codes:
        counts[np.uint64(code)] += 1
