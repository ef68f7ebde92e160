"""Corrects the comparisons and casts that Polars' SQL would get wrong without a word.

Polars takes the date of an instant in UTC, compares a date with a number as a count of days, knows
only ISO dates in quotes, and orders numerals by the alphabet. So each such operand is typed before
the expression runs, and is then replaced or refused.
"""

import datetime as dt
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from saiten.infra.parsing import (
    BOOLEANS,
    TextType,
    as_floats,
    time_parts,
    times_from,
    with_decimal_points,
)

_EXTREMES = {"GREATEST", "LEAST"}
ORDERINGS = {"<", "<=", ">", ">=", "BETWEEN", *_EXTREMES}
COMPARISONS = {"=", "==", "<>", "!=", "<=>", "IN", *ORDERINGS}
LOCAL_TYPES = {"DATE", "TIME", "TIMESTAMP", "DATETIME"}
_OPERAND_ENDS = {
    ",",
    "AND",
    "OR",
    "NOT",
    "AS",
    "IS",
    "WHEN",
    "THEN",
    "ELSE",
    *COMPARISONS - _EXTREMES,
}
_OPENING, _CLOSING = {"(", "[", "CASE"}, {")", "]", "END"}
_UNSORTABLE_DATE = (
    r"(?i)^\s*([0-9]{1,2}[-/. ]([0-9]{1,2}|[a-z]{3,9})[-/. ][0-9]{2}"
    r"|[0-9]{4}[/.年][0-9]{1,2}[/.月][0-9]|[a-z]{3,9}\.? [0-9]{1,2},? [0-9]{4})"
)
"""The start of a date that is not written as 2026-09-05 is, also with a year of two digits."""


class Mismatch(pl.exceptions.PolarsError):
    """The operands' types do not go together. Another reading of a text column may fit."""


class Misplaced(pl.exceptions.PolarsError):
    """A row's text would be ordered otherwise than the number or the date that it spells."""


class _Operation(NamedTuple):
    """A comparison or a cast."""

    word: str
    """The operator, or the type that is cast to."""
    operands: list[slice]
    """Their ranges of tokens."""


def select(frame: pl.DataFrame, tokens: Sequence[str]) -> pl.Series:
    return frame.sql(f"SELECT ({' '.join(tokens)}) AS value FROM self").to_series()


class Corrected:
    """An expression's `tokens`, and the `frame` to run them on, with both corrected."""

    def __init__(
        self, tokens: Sequence[str], frame: pl.DataFrame, types: Mapping[str, TextType], zone: str
    ) -> None:
        """`types` tells what the frame's columns spell, whether or not they have been parsed."""
        self.tokens, self.frame, self._types, self._zone = list(tokens), frame, types, zone
        # An inner operation is shorter than the one around it, and must be corrected first.
        operations = _operations([token.upper() for token in tokens])
        for word, operands in sorted(
            operations, key=lambda op: op.operands[-1].stop - op.operands[0].start
        ):
            if word in COMPARISONS:
                self._compare(word, operands)
            else:
                self._cast(word, operands[0])

    def _compare(self, operator: str, operands: Sequence[slice]) -> None:
        quoted = [span for span in operands if self._literal(span) is not None]
        computed = [(span, self._dtype(span)) for span in operands if span not in quoted]
        times = [(span, dtype) for span, dtype in computed if dtype in (pl.Date, pl.Datetime)]
        if any(dtype == pl.Boolean for _, dtype in computed):
            for span in quoted:
                self._as_boolean(span)
        if operator in ORDERINGS and not times:
            self._order_by_value(operands, quoted, computed)
        if not times and not any(is_date_literal(self.tokens[span][0]) for span in quoted):
            return
        for span, dtype in computed:
            if dtype.is_numeric():
                raise self._number_as_date(span)
            if dtype == pl.String:
                self._require_sortable(operator, span)
        instants = [span for span, dtype in times if _is_instant(dtype)]
        for span in instants if len(instants) < len(times) else ():
            self._replace_with(span, self._local_times(span))
        for span in quoted if times else ():
            self._as_iso(span, instant=len(instants) == len(times))
        if any(":" in self._text(span) for span in quoted):  # Polars sets no clock against a date
            for span in (span for span, dtype in times if dtype == pl.Date):
                self._replace_with(span, select(self.frame, self.tokens[span]).cast(pl.Datetime))

    def _order_by_value(
        self,
        operands: Sequence[slice],
        quoted: Sequence[slice],
        computed: Sequence[tuple[slice, pl.DataType]],
    ) -> None:
        """A column is ordered by the alphabet only where that is the order of what it spells."""
        if any(dtype.is_numeric() for _, dtype in computed):
            for span in quoted:
                self._as_number(span)
        texts = [s for s, dtype in computed if dtype == pl.String and self._name(s) in self.frame]
        for span in texts:
            column = self._types.get(self._name(span), TextType())
            if column.kind in ("integer", "float"):
                raise Mismatch(f"{self._text(span)} would be compared as text, and holds numbers")
            if self.frame[self._name(span)].str.contains(_UNSORTABLE_DATE).any():
                raise Misplaced(
                    f"the dates in {self._text(span)} would be compared as text, as some have no "
                    "century or other values are no dates. Give their format, as in "
                    f"STRPTIME({self._text(span)}, '%m/%d/%y')"
                )
        if texts and all(dtype == pl.String for _, dtype in computed):
            first, *others = (select(self.frame, self.tokens[span]) for span in operands)
            if any(_ordered_otherwise(first, other) for other in others):
                raise Misplaced(
                    f"the numbers in {self._text(texts[0])} would be compared as text, as other "
                    f"values are no numbers. Use TRY_CAST({self._text(texts[0])} AS DOUBLE)"
                )

    def _as_number(self, span: slice) -> None:
        """A number in quotes, such as '15%' or '10,5', has the columns' decimal mark."""
        if is_date_literal(self.tokens[span][0]):
            return
        mark = min((column.decimal for column in self._types.values()), default=".")
        text = pl.Series([self._literal(span)]).to_arrow()
        if (number := as_floats(with_decimal_points(text, mark))[0].as_py()) is None:
            raise Mismatch(f"{self._text(span)} is compared with a number")
        digits = (self._literal(span) or "").strip()
        self._put(span, digits if digits.isascii() and digits.isdigit() else repr(number))

    def _cast(self, target: str, span: slice) -> None:
        if self._literal(span) is not None:
            if is_date_literal(self.tokens[span][0]):
                self._as_iso(span, instant=False, date_only=target == "DATE")
            return
        dtype = self._dtype(span)
        if dtype.is_numeric() and target == "DATE":
            raise self._number_as_date(span)
        if _is_instant(dtype):
            self._replace_with(span, self._local_times(span))
        # Polars' DATE() takes only text, and guesses its format from the first row.
        if [token.upper() for token in self.tokens[: span.start][-2:]] == ["DATE", "("]:
            self.tokens[span.start - 2] = "CAST"
            self.tokens[span.stop] = "AS DATE)"

    def _require_sortable(self, operator: str, span: slice) -> None:
        """Text may be set against a date only if it is no column, or no order is asked for."""
        if (column := self._types.get(self._name(span))) is None:
            return
        if column.kind in ("integer", "float"):
            raise self._number_as_date(span)
        if operator in ORDERINGS and not column.iso:
            raise Mismatch(f"{self._text(span)} would be compared with a date as text")

    def _number_as_date(self, span: slice) -> Mismatch:
        number = self._text(span)
        return Mismatch(
            f"{number} is a number, and is used as a date. For days such as 20260602, add "
            f"--column \"day=STRPTIME(CAST({number} AS TEXT), '%Y%m%d')\", and for milliseconds "
            f"since 1970, --column 'at=CAST({number} * 1000 AS TIMESTAMPTZ)'"
        )

    def _as_boolean(self, span: slice) -> None:
        if (value := BOOLEANS.get((self._literal(span) or "").lower())) is None:
            raise Mismatch(f"{self._text(span)} is compared with true or false")
        self._put(span, str(value).upper())

    def _as_iso(self, span: slice, instant: bool, date_only: bool = False) -> None:
        """A date in quotes follows the columns' order of day and month, unless it shows its own."""
        orders = {column.day_first for column in self._types.values()} - {None}
        day_first = orders.pop() if len(orders) == 1 else None
        time, has_clock = _parse_literal(self._literal(span) or "", self._zone, day_first)
        if time is None:
            raise Mismatch(
                f"{self._text(span)} is no date, or its day and month could be either way round. "
                "Write it as '2026-12-31'"
            )
        time = time if instant else time.replace(tzinfo=None)
        self._put(span, f"'{time if has_clock and not date_only else time.date()}'")

    def _local_times(self, span: slice) -> pl.Series:
        instants = select(self.frame, self.tokens[span])
        return instants.dt.convert_time_zone(self._zone).dt.replace_time_zone(None)

    def _replace_with(self, span: slice, values: pl.Series) -> None:
        name = f"<local time {self.frame.width}>"
        self.frame = self.frame.with_columns(values.alias(name))
        self._put(span, f'"{name}"')

    def _put(self, span: slice, token: str) -> None:
        """Empty tokens fill the rest of the range, so that the other ranges stay true."""
        self.tokens[span] = [token] + [""] * (span.stop - span.start - 1)

    def _text(self, span: slice) -> str:
        return " ".join(filter(None, self.tokens[span]))

    def _name(self, span: slice) -> str:
        return self._text(span).strip('"`')

    def _literal(self, span: slice) -> str | None:
        first, *rest = self.tokens[span]
        return first[1:-1] if first.startswith("'") and not rest else None

    def _dtype(self, span: slice) -> pl.DataType:
        with suppress(pl.exceptions.PolarsError):  # the whole expression will say what is wrong
            return select(self.frame.clear(), self.tokens[span]).dtype
        return pl.Null()


@lru_cache(maxsize=1024)
def is_date_literal(token: str) -> bool:
    has_digit = token.startswith("'") and any(map(str.isdigit, token))
    return has_digit and time_parts(pl.Series([token[1:-1]]))["year"].item() is not None


@lru_cache(maxsize=1024)
def _parse_literal(text: str, zone: str, day_first: bool | None) -> tuple[dt.datetime | None, bool]:
    """The time, which is in `zone` if the text has an offset, and whether the text has a clock."""
    parts = time_parts(pl.Series([text]))
    has_offset = parts["offset"].item() is not None
    times = (times_from(parts, zone if has_offset else "UTC", order) for order in (None, day_first))
    time = next(filter(None, (series.item() for series in times)), None)
    if time and not has_offset:
        time = time.replace(tzinfo=None)
    return time, parts["hour"].item() is not None


def _ordered_otherwise(left: pl.Series, right: pl.Series) -> bool:
    """Whether some pair of texts spells numbers whose order is not that of the alphabet."""
    a, b = (pl.Series(as_floats(texts.to_arrow())) for texts in (left, right))
    return bool((((a < b) & (left > right)) | ((a > b) & (left < right))).any())


def _is_instant(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Datetime) and dtype.time_zone is not None


def _operations(words: Sequence[str]) -> Iterator[_Operation]:
    def at(index: int) -> str:
        return words[index] if 0 <= index < len(words) else ""

    for index, word in enumerate(words):
        operands = []
        if word in _EXTREMES:
            operands = [_operand(words, index + 2, 1)] if at(index + 1) == "(" else []
            while operands and at(operands[-1].stop) == ",":
                operands.append(_operand(words, operands[-1].stop + 1, 1))
        elif word in COMPARISONS:
            left = _operand(words, index - 1 - (at(index - 1) == "NOT"), -1)
            operands = [left, _operand(words, index + 1 + (word == "IN"), 1)]
            while word == "IN" and at(operands[-1].stop) == ",":
                operands.append(_operand(words, operands[-1].stop + 1, 1))
            if word == "BETWEEN":
                operands.append(_operand(words, operands[-1].stop + 1, 1))
        elif word in LOCAL_TYPES and at(index + 1) != "WITH":
            if at(index - 1) == "AS":
                operands = [_operand(words, index - 2, -1)]
            elif at(index - 1) == "::":
                operands = [_term_before(words, index - 1)]
            elif at(index + 1).startswith("'"):
                operands = [slice(index + 1, index + 2)]
            elif word == "DATE" and at(index + 1) == "(":
                argument = _operand(words, index + 2, 1)
                operands = [argument] if at(argument.stop) == ")" else []
        if operands and all(span.start < span.stop for span in operands):
            yield _Operation(word, operands)


def _operand(words: Sequence[str], start: int, step: int) -> slice:
    """The range of the operand that begins at `start` or, with a `step` of -1, that ends there."""
    index, depth = start, 0
    while 0 <= index < len(words) and (depth or words[index] not in _OPERAND_ENDS):
        depth += step * ((words[index] in _OPENING) - (words[index] in _CLOSING))
        if depth < 0:
            break
        index += step
    return slice(start, index) if step > 0 else slice(index + 1, start + 1)


def _term_before(words: Sequence[str], end: int) -> slice:
    """The name, brackets or call that a `::` at `end` casts."""
    start, depth = end, 0
    while start > 0 and (depth or start == end):
        start -= 1
        depth += (words[start] in _CLOSING) - (words[start] in _OPENING)
    called = start > 0 and words[start] == "(" and words[start - 1].isidentifier()
    return slice(start - (called and words[start - 1] not in {*_OPERAND_ENDS, "CASE"}), end)
