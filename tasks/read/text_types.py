"""Reads a column of text as the numbers, booleans or times that it spells."""

from __future__ import annotations

from typing import Literal, TypeAlias, get_args

import polars as pl

TextType: TypeAlias = Literal[
    "integer", "float", "decimal comma", "boolean", "date", "time", "text"
]
TEXT_TYPES: tuple[TextType, ...] = get_args(TextType)
"""A column has the first of these that holds all its values."""

_MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"]
# With a leading zero, or too many digits for an integer, it is a code and not a number.
_WHOLE = r"[+-]?(0|[1-9][0-9]{0,17})"
DAY = r"[0-9]{4}[-/][0-9]{1,2}[-/][0-9]{1,2}"
_PATTERNS: dict[TextType, str] = {
    "integer": _WHOLE,
    "float": rf"({_WHOLE}(\.[0-9]*)?|[+-]?\.[0-9]+)(e[+-]?[0-9]+)?|[+-]?inf",
    # 1,234 may as well be a thousand.
    "decimal comma": rf"{_WHOLE}(,([0-9]{{1,2}}|[0-9]{{4,}}))?|[+-]?0,[0-9]{{3}}",
    "boolean": "true|false",
}
_TIME = (
    rf"^(?<day>{DAY})(?:[t ](?<clock>[0-9]{{1,2}}:[0-9]{{2}})(?<seconds>:[0-9]{{2}}(?:\.[0-9]+)?)?"
    r" ?(?<offset>z|utc|[+-][0-9]{2}(?::?[0-9]{2})?)?)?$"
)


def types_that_hold(texts: pl.Series) -> frozenset[TextType]:
    """Those in which every value of the column can be read, missing ones aside."""
    values = _cleaned(texts).drop_nulls()
    samples = values.head(100), values  # the first few rule out most types
    return frozenset(kind for kind in TEXT_TYPES if all(_holds(kind, some) for some in samples))


def read_as(texts: pl.Series, kind: TextType, zone: str) -> pl.Series:
    """A value that the type does not hold is null. A time without an offset is in `zone`."""
    if kind == "text":
        return texts
    values = _cleaned(texts)
    if kind == "boolean":
        return values == "true"
    if kind in ("date", "time"):
        times = _times(values, zone)
        return times.dt.date() if kind == "date" else times
    numbers = values.str.replace(",", ".", literal=True) if kind == "decimal comma" else values
    return numbers.cast(pl.Int64 if kind == "integer" else pl.Float64, strict=False)


def _cleaned(texts: pl.Series) -> pl.Series:
    values = texts.cast(pl.String).str.strip_chars().str.to_lowercase()
    return values.set(values.is_in(_MISSING).fill_null(False), None)


def _holds(kind: TextType, values: pl.Series) -> bool:
    if kind == "text":
        return True
    if kind in _PATTERNS:
        return values.str.contains(f"^({_PATTERNS[kind]})$").all()
    spelled = values.str.contains(f"^{DAY}$" if kind == "date" else _TIME).all()
    return spelled and not _times(values, "UTC").null_count()


def _times(values: pl.Series, zone: str) -> pl.Series:
    parts = values.str.extract_groups(_TIME).struct.unnest()
    clock = pl.col("clock").fill_null("0:00") + pl.col("seconds").fill_null(":00")
    written = pl.col("day").str.replace_all("/", "-") + " " + clock
    offset = pl.col("offset").str.replace("z|utc", "+00")
    local = written.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
    absolute = (written + offset).str.to_datetime(
        "%Y-%m-%d %H:%M:%S%.f%#z", time_unit="us", time_zone="UTC", strict=False
    )
    local = local.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    either = pl.when(offset.is_null()).then(local).otherwise(absolute.dt.convert_time_zone(zone))
    return parts.select(either.alias(values.name)).to_series()
