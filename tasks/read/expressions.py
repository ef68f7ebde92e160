"""The SQL expressions of `--column` and `--where`, evaluated by Polars."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from itertools import islice, product
from unicodedata import normalize

import polars as pl
import pyarrow as pa

from saiten.infra.buffers import plain
from saiten.infra.errors import InputError, suggest
from saiten.infra.parsing import TextType
from saiten.infra.quoting import private
from saiten.tasks.read.sql_comparisons import (
    LOCAL_TYPES,
    ORDERINGS,
    Corrected,
    Mismatch,
    is_date_literal,
    select,
)
from saiten.tasks.read.sql_syntax import names_in, tokens_of
from saiten.tasks.table import ColumnIndex

_MAX_READINGS = 256
_AS_TEXT = TextType()
_ANY_READING = (_AS_TEXT, TextType("float"), TextType("time"), TextType("boolean"))
_ANY_TYPE = (
    *(pa.null(), pa.large_string(), pa.float64(), pa.timestamp("us")),
    *(pa.large_list(pa.large_string()), pa.large_list(pa.float64())),
)
"""What a column may prove to hold that has shown no value yet, as one within JSON text has not."""
_MAX_TYPINGS = len(_ANY_TYPE) ** 3


@dataclass(frozen=True)
class Expression:
    """One expression, and how it parses the text columns that it names."""

    name: str
    """Of the column that it makes."""
    flag: str
    text: str
    tokens: tuple[str, ...]
    spellings: Mapping[str, str]
    """The column behind each name, as the expression spells it."""
    zone: str
    text_types: Mapping[str, TextType] = field(default_factory=dict)
    """What its text columns spell, once their rows have been read."""
    readings: Mapping[str, TextType] = field(default_factory=dict)
    """How it parses each of them: by that type, or not at all if it needs the text."""

    @staticmethod
    def parse(name: str, flag: str, text: str, index: ColumnIndex, zone: str) -> Expression:
        tokens = tokens_of(text, flag)
        spellings = {word: column for word in names_in(tokens) if (column := index.find(word))}
        return Expression(name, flag, text, tuple(tokens), spellings, zone)

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.spellings.values()))

    @property
    def may_need_dates(self) -> bool:
        """Whether it names a date, casts to one, or asks which value comes first."""
        words = {token.upper() for token in self.tokens}
        return bool(words & (LOCAL_TYPES | ORDERINGS)) or any(map(is_date_literal, self.tokens))

    @property
    def composes_text(self) -> bool:
        """Whether it is a filter with a literal such as 'Zürich', which Unicode has in two forms.

        A file from macOS may have the other form, so the text on both sides is then composed.
        """
        literals = "".join(token for token in self.tokens if token.startswith("'"))
        return self.flag == "--where" and normalize("NFC", literals) != normalize("NFD", literals)

    def typed(
        self,
        index: ColumnIndex,
        text_types: Mapping[str, TextType],
        unread: Set[str] = frozenset(),
        wanted: pa.DataType | None = None,
    ) -> tuple[Expression, pa.DataType]:
        """Chooses the first readings of the text columns that make the expression valid.

        Returns it with the type of its result, which is `wanted` if some reading gives that. The
        `unread` columns may yet prove to spell anything.
        """
        known = {column: text_types[column] for column in self.needs if column in text_types}
        options = {column: self._readings_of(text_type) for column, text_type in known.items()}
        options |= {column: _ANY_READING for column in self.needs if column in unread}
        # Very many columns have too many combinations, so these two are always tried.
        uniform = [
            [next((r for r in ways if r.kind == kind), ways[0]) for ways in options.values()]
            for kind in ("float", "text")
        ]
        types = [index.types[column] for column in self.needs]
        typings = product(*(_ANY_TYPE if dtype == pa.null() else [dtype] for dtype in types))
        combinations = [*islice(product(*options.values()), _MAX_READINGS), *uniform]
        valid, errors = [], []
        for typing, readings in product(islice(typings, _MAX_TYPINGS), combinations):
            empty = {name: pa.array([], t) for name, t in zip(self.needs, typing, strict=True)}
            chosen = dict(zip(options, readings, strict=True))
            candidate = replace(self, text_types=known, readings=chosen)
            try:
                valid.append((candidate, plain(candidate.evaluate(empty, 0).to_arrow()).type))
            except pl.exceptions.PolarsError as error:
                errors.append(error)
                continue
            if wanted in (None, valid[-1][1]):
                for reading in readings:
                    reading.require_one_reading()
                return valid[-1]
        if valid:
            return valid[0]
        raise self._refusal(errors, index, known)

    def _readings_of(self, column: TextType) -> Sequence[TextType]:
        """A column that is all numbers, booleans or dates can still be text. The best is first.

        In a format with types, text is text first, unless it spells dates that may be compared.
        """
        if column.kind == "text" or column.utc:
            return [column]
        # Such an expression may make ids or references, whose text stored runs have hashed.
        words = {token.upper() for token in self.tokens}
        copies = len(self.tokens) == 1 or bool(words & {"||", "CONCAT", "CONCAT_WS"})
        parsed_first = column.untyped and not (column.formatted and copies)
        if parsed_first or (column.kind in ("date", "time") and self.may_need_dates):
            return [column, _AS_TEXT]
        return [_AS_TEXT, column]

    def _refusal(
        self, errors: Sequence[Exception], index: ColumnIndex, known: Mapping[str, TextType]
    ) -> InputError:
        for error in errors:
            if absent := re.search(r'unable to find column "(.*?)";', str(error)):
                return InputError(
                    f"{self.flag} {self.text!r} names {absent[1]!r}, and {index.source} has no "
                    f"such column.{suggest(absent[1], index.names)} {index.listing()} "
                    "Text goes in single quotes."
                )
        cause = next((error for error in errors if isinstance(error, Mismatch)), errors[0])
        message = f"{self._failure}: {_reason(cause)}."
        if texts := [name for name, column in known.items() if column.kind == "text"]:
            message += f" Column {texts[0]!r} is text, as not all its values are numbers or dates."
        return InputError(message)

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
        types = {w: self.text_types[c] for w, c in self.spellings.items() if c in self.text_types}
        tokens = self.tokens
        if self.composes_text:
            tokens = tuple(normalize("NFC", t) if t.startswith("'") else t for t in tokens)
            frame = frame.with_columns(
                column.str.normalize("NFC") for column in frame if column.dtype == pl.String
            )
        corrected = Corrected(tokens, frame, types, self.zone)
        return select(corrected.frame, corrected.tokens)

    def _series(self, column: str, values: pa.Array) -> pl.Series:
        series = self.readings.get(column, _AS_TEXT).parse(values, self.zone)
        if series.dtype.is_float():
            return series.fill_nan(None)  # to Polars, NaN is the largest number
        if series.dtype.is_integer() and series.dtype not in (pl.UInt64, pl.Int128):
            return series.cast(pl.Int64)  # narrow integers would wrap around
        return series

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
