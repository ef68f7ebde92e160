"""Leaves out the files and row groups in which `--where` can match no row.

Each comparison is tried on a column's bounds by the code that filters the rows, so the two agree.
The pruning of deltalake and PyIceberg knows nothing of `--timezone`, or of numbers stored as text.
"""

import datetime as dt
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import polars as pl
import pyarrow as pa

from saiten.infra.buffers import is_text, plain_type
from saiten.infra.parsing import TextType
from saiten.infra.storage.files import File
from saiten.tasks.read.expressions import Expression
from saiten.tasks.read.formats.columnar import Bounds
from saiten.tasks.read.formats.columns import TEXT, types_of
from saiten.tasks.read.formats.parquet import Parquet
from saiten.tasks.read.lakehouse.live_files import LiveFile, has_bounds
from saiten.tasks.read.sql_comparisons import Misplaced
from saiten.tasks.read.sql_syntax import names_in, split_at
from saiten.tasks.read.tables.collection import Origin, TableFile
from saiten.tasks.read.tables.listing import Listing
from saiten.tasks.read.tables.text_types import text_type_of
from saiten.tasks.settings.sections import ColumnUses
from saiten.tasks.table import ColumnIndex, normalize_name

_MIRRORED = {"<": ">", "<=": ">=", "=": "=", "==": "=", ">=": "<=", ">": "<"}
_LITERAL_WORDS = {"DATE", "TIMESTAMP", "TRUE", "FALSE"}


@dataclass(frozen=True)
class FolderValue:
    """A value from a folder's name, which may be a number, a date or text."""

    text: str


@dataclass(frozen=True)
class RowFilter:
    """Tells from the bounds of some columns that `--where` can keep no row."""

    expression: Expression
    columns: tuple[str, ...]
    """The columns of the data that it reads as they are."""

    def may_match(self, bounds: Mapping[str, tuple[Any, Any]]) -> bool:
        """`bounds` has the least and the greatest value of some columns, nulls aside."""
        known = {name: pair for name, pair in bounds.items() if name in self.columns}
        return not known or self._may_hold(self.expression.tokens, known)

    def _may_hold(self, tokens: Sequence[str], bounds: Mapping[str, tuple[Any, Any]]) -> bool:
        for separator, combine in (("OR", any), ("AND", all)):
            if len(parts := split_at(tokens, separator)) > 1:
                return combine(self._may_hold(part, bounds) for part in parts)
        if _is_bracketed(tokens):
            return self._may_hold(tokens[1:-1], bounds)
        spellings = self.expression.spellings
        words = {word for word in names_in(tokens) if word in spellings}
        if len(words) != 1 or (column := spellings[word := words.pop()]) not in bounds:
            return True
        low, high = bounds[column]
        readings = [TextType()]
        if isinstance(folder := bounds[column][0], FolderValue):
            low, high, readings = folder.text, folder.text, _possible_readings(folder.text)
        elif isinstance(low, str) and self._may_parse(column, low, high):
            readings = _possible_readings(low)
            # The bounds of text say nothing about the numbers or times that it spells.
            spelled = text_type_of([low, high])
            if low != high and not (spelled.kind == "date" and spelled.iso):
                return True
        if any(reading.kind in ("date", "time") and not reading.iso for reading in readings):
            return True  # these rows may be the ones that show the order of day and month
        composed = isinstance(low, str) and self.expression.composes_text
        if composed and not (low == high and low.isascii()):
            return True  # composing changes the order of text
        if low == high:
            return self._holds_for_some(tokens, word, [low], readings)
        return any(
            all(self._holds_for_some(test, word, [low, high], readings) for test in tests)
            for tests in _as_inequalities(tokens, word)
        )

    def _may_parse(self, column: str, low: str, high: str) -> bool:
        """Whether the filter may read a text column with these bounds as anything but text."""
        if self.expression.readings.get(column, TextType()).kind != "text":
            return True
        spells_more = low[:1].isdigit() or text_type_of([low, high]).kind != "text"
        return self.expression.may_need_dates and spells_more

    def _holds_for_some(
        self, tokens: Sequence[str], word: str, values: Sequence[Any], readings: Sequence[TextType]
    ) -> bool:
        """Whether one of the values, or null, passes. Where that cannot be told, it may."""
        column, answers = self.expression.spellings[word], []
        part = replace(self.expression, tokens=tuple(tokens), spellings={word: column})
        for reading in readings:
            text_types = {} if reading.kind == "text" else {column: reading}
            test = replace(part, text_types=text_types, readings=text_types)
            with suppress(pl.exceptions.PolarsError, pa.ArrowException, TypeError, OverflowError):
                try:
                    answers.append(test.evaluate({column: pa.array([*values, None])}, 0).any())
                except Misplaced:
                    return True  # the filter may have to refuse these rows
        return not answers or any(answers)


def _possible_readings(text: str) -> list[TextType]:
    """Every way in which a column that holds this text may yet be parsed."""
    spelled = text_type_of([text])
    if spelled.kind in ("integer", "float"):
        return [TextType(), spelled, *(TextType("float", mark) for mark in ".,")]
    return [TextType(), spelled]


def _is_bracketed(tokens: Sequence[str]) -> bool:
    """Whether the first token opens a bracket that the last one closes."""
    depth = 0
    for index, token in enumerate(tokens):
        depth += (token == "(") - (token == ")")
        if depth == 0:
            return 0 < index == len(tokens) - 1
    return False


def _as_inequalities(tokens: Sequence[str], word: str) -> list[list[list[str]]]:
    """Rewrites a comparison of the column `word` as an OR of ANDs of inequalities.

    If a value in a range passes an inequality, so does one of the range's bounds. A comparison
    that has no such form gives an empty AND, which is true.

    >>> _as_inequalities(["a", "=", "3"], "a")
    [[['a', '>=', '3'], ['a', '<=', '3']]]
    """

    def is_column(token: str) -> bool:
        return list(names_in([token])) == [word]

    def is_literal(part: Sequence[str]) -> bool:
        plain = (t.upper() in _LITERAL_WORDS or t[0] in "'.0123456789" or t in "+-" for t in part)
        return all(plain) and not any(map(is_column, part))

    if len(tokens) > 2 and is_column(tokens[-1]) and tokens[-2] in _MIRRORED:
        tokens = [tokens[-1], _MIRRORED[tokens[-2]], *tokens[:-2]]
    name, operator, *rest = [*tokens, ""][:2] + list(tokens[2:])
    operator = operator.upper()
    if is_column(name) and operator in ("<", "<=", ">", ">=") and is_literal(rest):
        return [[list(tokens)]]
    ranges: list[Sequence[Sequence[str]]] = []
    if operator in ("=", "=="):
        ranges = [(rest, rest)]
    elif operator == "BETWEEN":
        ranges = [split_at(rest, "AND")]
    elif operator == "IN" and _is_bracketed(rest):
        ranges = [(item, item) for item in split_at(rest[1:-1], ",")]
    if is_column(name) and ranges and all(len(r) == 2 and all(map(is_literal, r)) for r in ranges):
        return [[[name, ">=", *low], [name, "<=", *high]] for low, high in ranges]
    return [[]]


@dataclass(frozen=True)
class Pruner:
    """Gives a `RowFilter` the bounds that folders, a table's log and Parquet's footers hold."""

    row_filter: RowFilter
    types: Mapping[str, pa.DataType]
    """The types of those columns that the filter will see as they are stored."""

    @staticmethod
    def of(
        row_filter: RowFilter, schema: pa.Schema, origins: Mapping[str, Sequence[Origin]]
    ) -> "Pruner":
        """Text that is typed in some files and not in others may yet be read as numbers."""
        alike = [n for n in row_filter.columns if len({o.untyped for o in origins[n]}) == 1]
        return Pruner(row_filter, {name: types_of(schema)[name] for name in alike})

    def without(self, names: Collection[str]) -> "Pruner":
        return replace(self, types={n: t for n, t in self.types.items() if n not in names})

    def keeps(self, member: TableFile) -> bool:
        """Whether a file may have a matching row, by its folders or its table's log."""
        logged = {}
        if isinstance(file := member.source, LiveFile):
            for name in member.source_columns(
                {n: frozenset() for n, t in self.types.items() if has_bounds(t)}
            ):
                with suppress(ValueError, OverflowError):  # Python has no such value
                    low, high = (end.as_py() for end in file.bounds(name))
                    logged[name] = low, high
        return self._may_match(member, logged)

    def parts(self, member: TableFile) -> Iterator[TableFile]:
        """The runs of a Parquet file's row groups that may have a matching row."""
        names = list(member.source_columns(dict.fromkeys(self.types, frozenset())))
        if not (names and isinstance(member.source, Parquet)):
            yield member
            return
        for groups in member.source.where(names, lambda stored: self._may_match(member, stored)):
            yield replace(member, source=groups)

    def _may_match(self, member: TableFile, stored: Bounds) -> bool:
        bounds = {}
        for name in self.types.keys() & member.columns:
            origin = member.columns[name]
            if origin.constant is None:
                ends = stored.get(origin.field.name)
            else:
                ends = (origin.constant.as_py(),) * 2
            if ends and None not in ends and _compares_alike(origin.field.type, self.types[name]):
                with suppress(OverflowError):
                    low, high = map(FolderValue, ends) if origin.untyped else _widened(*ends)
                    bounds[name] = low, high
        return not bounds or self.row_filter.may_match(bounds)


def ruled_out(listing: Listing, scoring: ColumnUses) -> set[File]:
    """The files whose `key=value` folders fail `--where`, known before any file is opened."""
    made = {normalize_name(text.partition("=")[0]).strip('"') for text in scoring.column}
    folders = (key for listed in listing.files.values() for key in listed.keys)
    keys = {key for key in folders if normalize_name(key) not in made}
    if not (scoring.where and keys):
        return set()
    index = ColumnIndex(pa.schema(dict.fromkeys(keys, TEXT)), listing.name)
    where = Expression.parse("", "--where", scoring.where, index, scoring.timezone)
    row_filter = RowFilter(where, where.needs)

    @cache
    def may_match(*pairs: tuple[str, str | None]) -> bool:
        return row_filter.may_match({k: (FolderValue(v),) * 2 for k, v in pairs if v is not None})

    return {file for file, at in listing.files.items() if not may_match(*at.keys.items())}


def _compares_alike(stored: pa.DataType, common: pa.DataType) -> bool:
    """Whether a file's values keep their order in the type that the table gives the column."""
    types = pa.types
    if all(types.is_integer(t) or t in (pa.float32(), pa.float64()) for t in (stored, common)):
        return True
    ordered = (is_text, types.is_boolean, types.is_date, types.is_timestamp)
    return plain_type(stored) == common and any(is_a(stored) for is_a in ordered)


def _widened(low: Any, high: Any) -> tuple[Any, Any]:
    """Delta's log cuts times to milliseconds, and a float32 is compared with a rounded literal."""
    if isinstance(high, dt.datetime):
        return low - dt.timedelta(milliseconds=1), high + dt.timedelta(milliseconds=1)
    if isinstance(high, float):
        low, high = low - 1e-6 * abs(low), high + 1e-6 * abs(high)
        return (low, high) if low <= high else (float("-inf"), float("inf"))
    return low, high
