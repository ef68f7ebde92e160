"""Tells from the bounds of some columns that `--where` can keep no row of a row group or file."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import polars as pl
import pyarrow as pa

from saiten.tasks.read.expressions import Expression
from saiten.tasks.read.sql_syntax import names_in, split_at
from saiten.tasks.read.text_types import TEXT_TYPES, TextType, types_that_hold

_MIRRORED = {"<": ">", "<=": ">=", "=": "=", "==": "=", ">=": "<=", ">": "<"}
_LITERAL_WORDS = {"DATE", "TIMESTAMP", "TRUE", "FALSE"}


@dataclass(frozen=True)
class FolderValue:
    """A value from a folder's name, which may be a number, a date or text."""

    text: str


@dataclass(frozen=True)
class RowFilter:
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
        if isinstance(low, str) and types_that_hold(pl.Series([low])) == {"time", "text"}:
            return True  # it may yet be read as times, which have another order
        if low == high:
            return self._holds_for_some(tokens, word, [low])
        # The bounds of text say nothing about the numbers or times that it spells.
        if self.expression.text_types.get(column, "text") != "text" or isinstance(low, FolderValue):
            return True
        return any(
            all(self._holds_for_some(test, word, [low, high]) for test in tests)
            for tests in _as_inequalities(tokens, word)
        )

    def _holds_for_some(self, tokens: Sequence[str], word: str, values: Sequence[Any]) -> bool:
        """Whether one of the values, or null, passes. Where that cannot be told, it may."""
        column, answers = self.expression.spellings[word], []
        kinds: Sequence[TextType] = [self.expression.text_types.get(column, "text")]
        if isinstance(values[0], FolderValue):
            values = [value.text for value in values]
            kinds = [kind for kind in TEXT_TYPES if kind in types_that_hold(pl.Series(values))]
        for kind in kinds:
            test = replace(
                self.expression,
                tokens=tuple(tokens),
                spellings={word: column},
                text_types={column: kind},
            )
            with suppress(pl.exceptions.PolarsError, pa.ArrowException, TypeError, OverflowError):
                answers.append(test.evaluate({column: pa.array([*values, None])}, 0).any())
        return not answers or any(answers)


def _is_bracketed(tokens: Sequence[str]) -> bool:
    """Whether the first token opens a bracket that the last one closes."""
    depth = 0
    for place, token in enumerate(tokens):
        depth += (token == "(") - (token == ")")
        if depth == 0:
            return 0 < place == len(tokens) - 1
    return False


def _as_inequalities(tokens: Sequence[str], word: str) -> list[list[list[str]]]:
    """Alternatives that are each some inequalities. If a value between two bounds passes the
    test, then in one alternative a bound passes each inequality."""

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
