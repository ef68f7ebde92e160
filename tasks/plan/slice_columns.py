"""Slices by bins and by time: `--slice age:bins=18/30/65` and `--slice at:by=day`."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa

from saiten.infra.buffers import is_number, is_text
from saiten.infra.errors import InputError
from saiten.infra.parsing import TextType, cleaned
from saiten.infra.quoting import quote
from saiten.tasks.read.tables.text_types import text_type_of
from saiten.tasks.table import ColumnIndex, describe

_PERIODS = {"hour": "%Y-%m-%dT%H", "day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m"}
_OPTION = re.compile(r"(?P<column>.+?)\s*:\s*(?P<option>bins|by)\s*=\s*(?P<value>.*)")


def slice_name(typed: str) -> str:
    """What results call the column of a slice.

    >>> slice_name("age:bins=18/30"), slice_name("a:b")
    ('age', 'a:b')
    """
    match = _OPTION.fullmatch(typed)
    return match["column"] if match else typed


@dataclass(frozen=True)
class SliceColumn:
    """The name of the bin or the period that each value falls in."""

    name: str
    column: str
    reading: TextType
    """How text is parsed, as a `float` or a `time`."""
    zone: str
    edges: tuple[str, ...] = ()
    period: str | None = None

    @staticmethod
    def parse(
        text: str, index: ColumnIndex, zone: str, text_types: Mapping[str, TextType]
    ) -> SliceColumn | None:
        """From the `text` of a `--slice`. None for a plain column."""
        if (match := _OPTION.fullmatch(text)) is None or index.find(text):
            return None
        column, value = index.key(match["column"], "--slice"), match["value"].strip()
        times = replace(text_types.get(column, TextType()), kind="time")
        if match["option"] == "by":
            if value.lower() not in _PERIODS:
                raise InputError(f"In --slice {text}, by= takes {', '.join(_PERIODS)}.")
            cut = SliceColumn(text, column, times, zone, period=value.lower())
        else:
            edges = tuple(edge.strip() for edge in value.split("/"))
            numeric = text_type_of(edges).kind in ("integer", "float")
            cut = SliceColumn(text, column, TextType("float") if numeric else times, zone, edges)
            bounds = cut._bounds()
            if bounds.has_nulls() or not (bounds.diff().to_physical()[1:] > 0).all():
                raise InputError(
                    f"In --slice {text}, give rising numbers or dates, as in bins=18/30/65."
                )
        cut._require_type(index.types[column])
        cut.reading.require_one_reading()
        return cut

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.column,)

    def compute(
        self, columns: Mapping[str, pa.Array], rows: int, locate: Callable[[int], str]
    ) -> pa.Array:
        values = self._values(columns[self.column], locate)
        if self.period:
            periods = values.dt.replace_time_zone(None).dt.truncate(
                "1h" if self.period == "hour" else "1d"
            )
            distinct = periods.to_arrow().dictionary_encode()
            names = pl.Series(distinct.dictionary).dt.strftime(_PERIODS[self.period])
            return names.to_arrow().take(distinct.indices)
        inner = (f"[{low},{high})" for low, high in pairwise(self.edges))
        bins = pa.array([f"<{self.edges[0]}", *inner, f">={self.edges[-1]}"], pa.large_string())
        numbers = values.to_physical().fill_null(0).to_numpy()
        indices = np.searchsorted(self._bounds().to_physical().to_numpy(), numbers, "right")
        return bins.take(pa.array(indices, mask=values.is_null().to_numpy()))

    def _bounds(self) -> pl.Series:
        return TextType(self.reading.kind).parse(pa.array(self.edges), self.zone)

    def _values(self, column: pa.Array, locate: Callable[[int], str]) -> pl.Series:
        values, numeric = self.reading.parse(column, self.zone), self.reading.kind == "float"
        if is_text(column.type):
            unparsed = (values.is_null() & cleaned(pl.Series(column)).is_not_null()).arg_true()
            if len(unparsed):
                row = unparsed[0]
                what = "a number" if numeric else "a time such as 2026-12-01T03:00Z"
                raise InputError(
                    f"{locate(row)}: column {self.column!r} holds "
                    f"{quote(column[row].as_py(), 'other text')}, and --slice {self.name} needs "
                    f"{what}. Correct it, or convert the column with --column."
                )
        if numeric:
            # Through text, a float32 0.1 stays at the edge 0.1.
            exact = values.cast(pl.String) if values.dtype == pl.Float32 else values
            return exact.cast(pl.Float64).fill_nan(None)
        if isinstance(values.dtype, pl.Datetime) and values.dtype.time_zone:
            return values.dt.cast_time_unit("us")
        local = values.cast(pl.Datetime("us"))
        if self.period:
            return local
        return local.dt.replace_time_zone(self.zone, ambiguous="earliest", non_existent="null")

    def _require_type(self, dtype: pa.DataType) -> None:
        numeric = self.reading.kind == "float"
        times = pa.types.is_timestamp(dtype) or pa.types.is_date(dtype)
        if is_text(dtype) or dtype == pa.null() or (is_number(dtype) if numeric else times):
            return
        remedy = "Give edges of the same kind."
        if self.period:
            instant = f"CAST({self.column} * 1e6 AS TIMESTAMPTZ)"
            remedy = f"For seconds since 1970, add --column 'at={instant}'."
        needed = "numbers" if numeric else "times"
        raise InputError(
            f"--slice {self.name} needs {needed}, but column {self.column!r} holds "
            f"{describe(dtype)}. {remedy}"
        )
