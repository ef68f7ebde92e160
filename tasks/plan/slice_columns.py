"""Slices by bins and by time: `--slice age:bins=18/30/65` and `--slice at:by=day`."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa

from saiten.infra.buffers import is_number, is_text
from saiten.infra.errors import InputError
from saiten.infra.quoting import quote
from saiten.tasks.read.text_types import TextType, read_as, types_that_hold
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
    reads: TextType
    """`float` or `time`."""
    zone: str
    edges: tuple[str, ...] = ()
    period: str | None = None

    @staticmethod
    def parse(typed: str, index: ColumnIndex, zone: str) -> SliceColumn | None:
        """None for a plain column."""
        if (match := _OPTION.fullmatch(typed)) is None or index.find(typed):
            return None
        column, value = index.key(match["column"], "--slice"), match["value"].strip()
        if match["option"] == "by":
            if value.lower() not in _PERIODS:
                raise InputError(f"In --slice {typed}, by= takes {', '.join(_PERIODS)}.")
            found = SliceColumn(typed, column, "time", zone, period=value.lower())
        else:
            edges = tuple(edge.strip() for edge in value.split("/"))
            numeric = "float" in types_that_hold(pl.Series(edges))
            found = SliceColumn(typed, column, "float" if numeric else "time", zone, edges)
            if (bounds := found._bounds()).null_count() or not (
                bounds.diff().to_physical()[1:] > 0
            ).all():
                raise InputError(
                    f"In --slice {typed}, give rising numbers or dates, as in bins=18/30/65."
                )
        found._check(index.types[column])
        return found

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.column,)

    def compute(
        self, columns: Mapping[str, pa.Array], rows: int, locate: Callable[[int], str]
    ) -> pa.Array:
        values = self._values(pl.Series(columns[self.column]), locate)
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
        places = np.searchsorted(self._bounds().to_physical().to_numpy(), numbers, "right")
        return bins.take(pa.array(places, mask=values.is_null().to_numpy()))

    def _bounds(self) -> pl.Series:
        return read_as(pl.Series(self.edges), self.reads, self.zone)

    def _values(self, given: pl.Series, locate: Callable[[int], str]) -> pl.Series:
        if given.dtype in (pl.String, pl.Null):
            values = read_as(given, self.reads, self.zone)
            unread = values.is_null() & read_as(given, "boolean", self.zone).is_not_null()
            for row in unread.arg_true().head(1):
                what = "a number" if self.reads == "float" else "a time such as 2026-12-01T03:00Z"
                raise InputError(
                    f"{locate(row)}: column {self.column!r} holds "
                    f"{quote(given[row], 'other text')}, and --slice {self.name} needs {what}. "
                    "Correct it, or convert the column with --column."
                )
            return values
        if self.reads == "float":
            # Through text, a float32 0.1 stays at the edge 0.1.
            exact = given.cast(pl.String) if given.dtype == pl.Float32 else given
            return exact.cast(pl.Float64).fill_nan(None)
        if isinstance(given.dtype, pl.Datetime) and given.dtype.time_zone:
            return given.dt.convert_time_zone(self.zone).dt.cast_time_unit("us")
        local = given.cast(pl.Datetime("us"))
        if self.period:
            return local
        return local.dt.replace_time_zone(self.zone, ambiguous="earliest", non_existent="null")

    def _check(self, dtype: pa.DataType) -> None:
        times = pa.types.is_timestamp(dtype) or pa.types.is_date(dtype)
        if (
            is_text(dtype)
            or dtype == pa.null()
            or (is_number(dtype) if self.reads == "float" else times)
        ):
            return
        remedy = "Give edges of the same kind."
        if self.period:
            remedy = (
                f"For seconds since 1970, add --column 'at=CAST({self.column} * 1e6 AS TIMESTAMP)'."
            )
        needed = "numbers" if self.reads == "float" else "times"
        raise InputError(
            f"--slice {self.name} needs {needed}, but column {self.column!r} holds "
            f"{describe(dtype)}. {remedy}"
        )
