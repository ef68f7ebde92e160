"""Brings the tables that Python programs have into Arrow."""

from collections.abc import Mapping
from typing import Any

import polars as pl
import pyarrow as pa

from saiten.metrics.errors import InputError

_UNREADABLE = (pa.ArrowException, TypeError, ValueError, OverflowError)


def as_table(frame: Any) -> tuple[pa.Table, dict[str, str]]:
    """The table, and what is wrong with any columns that it holds nulls for.

    A column of mixed types is no fault until a metric asks for it.
    """
    faults: dict[str, str] = {}
    try:
        if isinstance(frame, pl.DataFrame | pl.LazyFrame):
            frame = frame.lazy().collect().to_arrow()
        elif isinstance(frame, Mapping) or hasattr(frame, "iloc"):
            names, columns = [], []
            for name, values in frame.items():
                names.append(str(name))
                try:
                    columns.append(_as_column(values))
                except _UNREADABLE as error:
                    faults[str(name)] = str(error)
                    columns.append(pa.nulls(len(values)))
            frame = pa.table(columns, names)
        return _with_nested_fields(pa.table(frame)), faults
    except _UNREADABLE as error:
        raise InputError(
            f"The data cannot be read as a table: {error}. Pass a Polars, Arrow or pandas table, "
            "or a dict of equally long lists."
        ) from error


def _as_column(values: Any) -> pa.Array | pa.ChunkedArray:
    if getattr(values, "ndim", 1) == 2:
        return pl.Series(values).to_arrow()
    try:
        column = pa.table({"values": values})["values"]
    except _UNREADABLE:
        # pandas writes NaN for missing text, and single references may stand among lists of them.
        listed = any(isinstance(value, list) for value in values)
        cells = [[value] if listed and isinstance(value, str) else value for value in values]
        column = pa.array(cells, from_pandas=True)
    return pa.nulls(len(column)) if column.null_count == len(column) else column


def _with_nested_fields(table: pa.Table) -> pa.Table:
    """Add `output.text` beside the struct column `output`."""
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_struct(column.type):
            fields = _with_nested_fields(pa.table({name: column}).flatten())
            for field, values in zip(fields.schema, fields.columns, strict=True):
                table = table.append_column(field, values)
    return table
