"""A table of key columns and of columns that add up."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, plain, read_only, to_numpy
from saiten.infra.jit import kernel
from saiten.metrics.base import moments
from saiten.metrics.base.cells import Cells, find_cells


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
        if moments.ORIGIN in columns:
            pooled[moments.ORIGIN], columns[moments.PRODUCTS] = moments.align(
                columns.pop(moments.ORIGIN), columns[moments.PRODUCTS], cells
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
    places = pa.array(entries)
    return {name: key.take(places) for name, key in keys.items()}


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
        for place in range(entries.shape[1]):
            totals[cell, place] += entries[entry, place]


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
