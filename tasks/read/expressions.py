"""The SQL expressions of `--column` and `--where`, evaluated by Polars."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, product

import polars as pl
import pyarrow as pa

from saiten.infra.buffers import plain
from saiten.infra.errors import InputError, suggest
from saiten.infra.quoting import private
from saiten.tasks.read.sql_syntax import names_in, tokens_of
from saiten.tasks.read.text_types import DAY, TextType, read_as
from saiten.tasks.table import ColumnIndex

_MAX_READINGS = 256


@dataclass(frozen=True)
class Expression:
    name: str
    """Of the column that it makes."""
    flag: str
    text: str
    tokens: tuple[str, ...]
    spellings: Mapping[str, str]
    """The column behind each name, as the expression spells it."""
    zone: str
    text_types: Mapping[str, TextType] = field(default_factory=dict)
    """How it reads each column of text."""

    @staticmethod
    def parse(name: str, flag: str, text: str, index: ColumnIndex, zone: str) -> Expression:
        tokens = tokens_of(text, flag)
        spellings = {word: column for word in names_in(tokens) if (column := index.find(word))}
        return Expression(name, flag, text, tuple(tokens), spellings, zone)

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.spellings.values()))

    @property
    def names_a_date(self) -> bool:
        return any(re.match(f"'{DAY}", token) for token in self.tokens)

    def typed(
        self, index: ColumnIndex, readings: Mapping[str, Sequence[TextType]]
    ) -> tuple[Expression, pa.DataType]:
        """With the first way to read its text columns that makes it valid, and its result's type.

        `readings` lists the ways for each such column, best first.
        """
        empty = {column: pa.array([], index.types[column]) for column in self.needs}
        own = {column: readings[column] for column in self.needs if column in readings}
        uniform = [
            [kind if kind in ways else ways[0] for ways in own.values()]
            for kind in ("float", "text")
        ]
        errors = []
        for kinds in [*islice(product(*own.values()), _MAX_READINGS), *uniform]:
            candidate = replace(self, text_types=dict(zip(own, kinds, strict=True)))
            try:
                return candidate, plain(candidate.evaluate(empty, 0).to_arrow()).type
            except pl.exceptions.PolarsError as error:
                errors.append(error)
        for failure in errors:
            if absent := re.search(r'unable to find column "(.*?)";', str(failure)):
                raise InputError(
                    f"{self.flag} {self.text!r} names {absent[1]!r}, and {index.source} has no "
                    f"such column.{suggest(absent[1], index.names)} {index.listing()} "
                    "Text goes in single quotes."
                )
        texts = [column for column, ways in own.items() if list(ways) == ["text"]]
        hint = (
            f" Column {texts[0]!r} is text, as not all its values are numbers or dates."
            if texts
            else ""
        )
        raise InputError(f"{self._failure}: {_reason(errors[0])}.{hint}")

    def compute(
        self, columns: Mapping[str, pa.Array], rows: int, locate: Callable[[int], str]
    ) -> pa.Array:
        try:
            return plain(self.evaluate(columns, rows).to_arrow())
        except pl.exceptions.PolarsError as error:
            where = locate(self._first_failing(columns, rows))
            reason = private(f": {_reason(error)}")  # Polars quotes the values that it failed on
            raise InputError(f"{where}: {self._failure}{reason}.") from None

    def evaluate(self, columns: Mapping[str, pa.Array], rows: int) -> pl.Series:
        series = {column: self._series(column, columns[column]) for column in self.needs}
        named = {word: series[column] for word, column in self.spellings.items()}
        frame = pl.DataFrame(named or {"<row>": pl.repeat(True, rows, eager=True)})
        return frame.sql(f"SELECT ({' '.join(self.tokens)}) AS value FROM self").to_series()

    def _series(self, column: str, values: pa.Array) -> pl.Series:
        series = read_as(pl.Series(values), self.text_types.get(column, "text"), self.zone)
        if series.dtype.is_float():
            return series.fill_nan(None)  # to Polars, NaN is the largest number
        if series.dtype.is_integer() and series.dtype not in (pl.UInt64, pl.Int128):
            return series.cast(pl.Int64)  # narrow integers would wrap around
        aware = isinstance(series.dtype, pl.Datetime) and series.dtype.time_zone
        return series.dt.convert_time_zone(self.zone) if aware else series

    def _first_failing(self, columns: Mapping[str, pa.Array], rows: int) -> int:
        low, high = 0, rows
        while high - low > 1:
            middle = (low + high) // 2
            try:
                self.evaluate(
                    {name: columns[name][low:middle] for name in self.needs}, middle - low
                )
                low = middle
            except pl.exceptions.PolarsError:
                high = middle
        return low

    @property
    def _failure(self) -> str:
        return f"{self.flag} {self.text!r} cannot be evaluated"


def _reason(error: Exception) -> str:
    return re.sub(r" at Line: .*", "", str(error).strip().partition("\n")[0]).rstrip(".")
