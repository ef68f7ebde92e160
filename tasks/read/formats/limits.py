"""The most that Saiten reads. Each limit is far above real data, and keeps a task in memory."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import (
    Array,
    is_list,
    is_text,
    list_buffers,
    plain,
    text_buffers,
    to_numpy,
)
from saiten.infra.errors import InputError
from saiten.tasks.read.formats.source import Wanted, lists_of_text

MIB = 1 << 20
CELL_BYTES = 16 * MIB
ROW_BYTES = 64 * MIB
"""For a line or record of a text format, with the columns that nobody reads."""
REFERENCES = 10_000
NESTING = 32
FIELDS = 1_000
"""How many different keys the objects of a column may have."""
EXPANSION = 500
"""How many times its own size a compressed file may hold, beyond `FREE_EXPANSION_BYTES`."""
FREE_EXPANSION_BYTES = 256 * MIB


def row_too_long(where: str) -> InputError:
    return InputError(
        f"{where}: the row is longer than the limit of {ROW_BYTES // MIB} MiB. Check that the "
        "file has line ends and that its quotes are closed, or shorten the row."
    )


def too_deep(where: str) -> InputError:
    return InputError(
        f"{where}: values are nested deeper than the limit of {NESTING} levels. Flatten them."
    )


def check_expansion(where: str, stored: int, expanded: int) -> None:
    if expanded > max(FREE_EXPANSION_BYTES, EXPANSION * stored):
        raise InputError(
            f"{where}: the file expands past the limit of {EXPANSION} times its size. "
            "If it is sound, decompress it first."
        )


def check_cells(table: pa.Table, wanted: Wanted, locate: Callable[[int], str]) -> None:
    """Refuse the first cell that is too large, holds too many references, or is broken text."""

    def check(name: str, sizes: Array, limit: int, unit: str) -> None:
        if sizes.max(initial=0) > limit:
            row = int(np.argmax(sizes > limit))
            raise InputError(
                f"{locate(row)}: column {name!r} holds {sizes[row]:,} {unit}, and the limit is "
                f"{limit:,}. Shorten the cell, or remove the row."
            )

    for name in wanted.keys() & table.column_names:
        column = table[name]
        _check_encoding(name, column, locate)
        if column.nbytes > CELL_BYTES:
            sizes = np.concatenate([_bytes_of(plain(chunk)) for chunk in column.chunks])
            check(name, sizes, CELL_BYTES, "bytes")
        if lists_of_text(wanted[name]) and is_list(column.type):
            counts = to_numpy(pc.list_value_length(column).fill_null(0))
            check(name, counts, REFERENCES, "references")


def _check_encoding(name: str, column: pa.ChunkedArray, locate: Callable[[int], str]) -> None:
    """The readers of Parquet and Arrow files take the writer's word that text is UTF-8."""
    try:
        for chunk in column.chunks:
            _in_one_piece(chunk).validate(full=True)
    except pa.ArrowInvalid:
        for row, cell in enumerate(column):
            try:
                cell.as_py()
            except UnicodeDecodeError:
                raise InputError(
                    f"{locate(row)}: column {name!r} holds bytes that are not UTF-8. "
                    "Write the file again, with the text decoded."
                ) from None


def _in_one_piece(values: pa.Array) -> pa.Array:
    """Texts as a single text, if no character spans two. Arrow checks that many times faster."""
    texts = values.flatten() if is_list(values.type) else values
    if texts.type not in (pa.string(), pa.large_string()) or texts.null_count:
        return values
    data, offsets = text_buffers(plain(texts))
    if not len(data) or (data.take(offsets[:-1], mode="clip") & 0xC0 == 0x80).any():
        return values
    return pa.LargeStringArray.from_buffers(1, *map(pa.py_buffer, (offsets[[0, -1]], data)))


def _bytes_of(values: pa.Array) -> Array:
    if is_text(values.type):
        return to_numpy(pc.binary_length(values).fill_null(0))
    if is_list(values.type):
        items, offsets = list_buffers(values)
        if is_text(items.type) or pa.types.is_nested(items.type):
            return np.diff(np.append(0, np.cumsum(_bytes_of(items)))[offsets])
        return 8 * np.diff(offsets)
    if pa.types.is_struct(values.type):
        fields = (_bytes_of(plain(field)) for field in values.flatten())
        return sum(fields, np.zeros(len(values), np.int64))
    return np.full(len(values), 8)
