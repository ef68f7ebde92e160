"""Parses text as numbers, booleans and times.

A value cannot always show its decimal mark, or whether its day comes before its month. The read
stage decides those from whole columns, in `text_types.py`, and gives each a `TextType`.
"""

import datetime as dt
from dataclasses import dataclass
from typing import Literal, TypeAlias

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import is_text, plain, text_bytes
from saiten.infra.errors import InputError

ValueKind: TypeAlias = Literal["integer", "float", "boolean", "date", "time", "text"]

BOOLEANS = {"true": True, "false": False, "t": True, "f": False}
_MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"]
# Unicode's own NFKC would also turn 10² into 102.
_ASCII_FORMS = {chr(ord(sign) + 0xFEE0): sign for sign in "0123456789.,+-%/:"}
_ASCII_FORMS["\N{MINUS SIGN}"] = "-"


@dataclass(frozen=True)
class TextType:
    """What all the values of a text column spell, and how they write it."""

    kind: ValueKind = "text"
    decimal: str = "."
    day_first: bool | None = None
    """The order in a date such as 25.01.2026, or None if the column does not show it."""
    untyped: bool = False
    """Whether the format holds only text, as CSV does, so that nobody chose text as the type."""
    formatted: bool = False
    """Whether the values are written for people to read, as `85%`, `1 Dec 2026` and `t` are."""
    iso: bool = False
    """Whether they are dates that also sort rightly as text."""
    utc: bool = False
    """Whether they are instants that were stored without their zone, as Spark's INT96 times are."""
    doubt: str | None = None
    """If the values have two readings, the refusal for a run that needs them parsed."""

    def require_one_reading(self) -> None:
        if self.doubt:
            raise InputError(self.doubt)

    def parse(self, values: pa.Array, zone: str) -> pl.Series:
        """Text that is not of this type becomes null. Instants come in `zone`, and so does text
        of a time without an offset."""
        if pa.types.is_timestamp(values.type) and (values.type.tz or self.utc):
            instants = values.cast(pa.timestamp(values.type.unit, "UTC"))  # Polars knows no +05:30
            return pl.Series(instants).dt.convert_time_zone(zone)
        if self.kind == "text" or not (is_text(values.type) or values.type == pa.null()):
            return pl.Series(values)
        texts = cleaned(pl.Series(values))
        if self.kind == "integer":
            return texts.cast(pl.Int64, strict=False)
        if self.kind == "float":
            return pl.Series(as_floats(with_decimal_points(texts.to_arrow(), self.decimal)))
        if self.kind == "boolean":
            return texts.replace_strict(BOOLEANS, default=None, return_dtype=pl.Boolean)
        times = as_times(texts, zone if self.kind == "time" else "UTC", self.day_first)
        return times.dt.date() if self.kind == "date" else times


def cleaned(texts: pl.Series) -> pl.Series:
    """In lower case and without outer spaces, and with null for marks such as `NA`."""
    values = texts.cast(pl.String).str.strip_chars().str.to_lowercase()
    return values.set(values.is_in(_MISSING).fill_null(False), None)


def with_ascii_digits(texts: pl.Series) -> pl.Series:
    """Replaces full-width digits and signs, and the typographer's minus."""
    return texts.str.replace_many(_ASCII_FORMS)


# Numbers

_CURRENCY = r"[\p{Sc}\\]\s?"
"""Shift JIS has the yen sign where ASCII has the backslash, and is decoded to the latter."""
_UNIT = r"\s?[%\p{Sc}円元]"
_EXPONENT = r"([eE][-+]?\d+)?"


def number_pattern(digits: str) -> str:
    """A pattern for a cell that holds these digits, with any sign, currency or percent sign."""
    return rf"^\s*[-+]?({_CURRENCY}[-+]?)?({digits})({_UNIT})?\s*$"


DECIMALS = {
    ",": number_pattern(rf"(\d+|[1-9]\d{{0,2}}([. \xa0\u202f]\d{{3}})+)?,\d+{_EXPONENT}"),
    ".": number_pattern(rf"\d*\.\d+{_EXPONENT}"),
}
"""Numbers in which each mark can be the decimal one."""
THOUSANDS = {
    ",": number_pattern(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?"),
    ".": number_pattern(r"[1-9]\d{0,2}(\.\d{3})+"),
}
"""Numbers in which each mark can stand between thousands."""


def as_floats(values: pa.Array) -> pa.DoubleArray:
    """Numbers, or text that spells them with a decimal point, as float64. Other text is null.

    >>> as_floats(pa.array(["1e3", " 85%", "-¥980", "1,5"])).to_pylist()
    [1000.0, 0.85, -980.0, None]
    """
    if not is_text(values.type):
        return values.cast(pa.float64(), safe=False)
    texts = pl.Series(values)
    numbers = texts.cast(pl.Float64, strict=False)
    if numbers.null_count() > texts.null_count():
        rest = (numbers.is_null() & texts.is_not_null()).arg_true()
        numbers = numbers.scatter(rest, _formatted_numbers(texts.gather(rest)))
    return numbers.to_arrow()


def _formatted_numbers(texts: pl.Series) -> pl.Series:
    bare = with_ascii_digits(texts).str.strip_chars().str.replace(f"^([-+]?){_CURRENCY}", "${1}")
    # An exponent gives the float that is nearest to 0.407, which 40.7 / 100 is not.
    bare = bare.str.replace(r"\s?%$", "e-2").str.replace(f"{_UNIT}$", "")
    return bare.cast(pl.Float64, strict=False)


def with_decimal_points(values: pa.Array | pa.ChunkedArray, decimal: str) -> pa.Array:
    """Rewrites numbers whose mark is `decimal` with a point, and with nothing between thousands.

    Stored runs have hashed references in this form, so it must not change.

    >>> with_decimal_points(pa.array(["1.234,50", "1.234", "2.5", "a,b"]), ",").to_pylist()
    ['1234.50', '1234', '2.5', 'a,b']
    """
    values = plain(values)
    if decimal == "." and not may_need_rewriting(values):
        return values
    texts = pl.Series(values).str.replace_all("\N{MINUS SIGN}", "-", literal=True)
    texts = texts.str.replace_all(r"[\xa0\u202f]([0-9]{3})", "${1}")
    narrow, other = with_ascii_digits(texts), "," if decimal == "." else "."
    ungrouped = narrow.str.replace_all(other, "", literal=True)
    texts = ungrouped.zip_with(narrow.str.contains(THOUSANDS[other]).fill_null(False), texts)
    if decimal == ",":
        pointed = ungrouped.str.replace_many({" ": "", ",": "."})
        texts = pointed.zip_with(narrow.str.contains(DECIMALS[","]).fill_null(False), texts)
    return texts.to_arrow()


def may_need_rewriting(texts: pa.LargeStringArray) -> bool:
    """Whether the texts hold a comma, or a character beyond ASCII."""
    data = text_bytes(texts)
    return bool((data == ord(",")).any() or data.max(initial=0) > 0x7F)


# Dates and times

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    form: str(number)
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for form in (name, name[:3])
} | {"sept": "9"}
_MONTH = rf"(?<month>{'|'.join(_MONTHS)})\.?"
_DAY = r"(?<day>[0-9]{1,2})(?:st|nd|rd|th|\.)?"
_YEAR_LAST = r"(?<day>[0-9]{1,2})[-/.](?<month>[0-9]{1,2})[-/.](?<year>[0-9]{4})"
_DATE_FORMATS = [
    r"(?<year>[0-9]{4})[-/.年](?<month>[0-9]{1,2})[-/.月](?<day>[0-9]{1,2})日?",
    _YEAR_LAST,
    rf"{_DAY}[- ]{_MONTH},?[- ](?<year>[0-9]{{4}})",
    rf"{_MONTH} {_DAY},? (?<year>[0-9]{{4}})",
]
_CLOCK = (
    r"(?:(?:t|,? )(?<hour>[0-9]{1,2}):(?<minute>[0-9]{2})(?<seconds>:[0-9]{2}(?:\.[0-9]+)?)?"
    r"(?: ?(?<half>am|pm))? ?(?<offset>z|utc|[+-][0-9]{2}(?::?[0-9]{2})?)?)?"
)


def time_parts(texts: pl.Series) -> pl.DataFrame:
    """The named groups of a date's format and of the clock, which are all null for other text.

    Where `year_last` is true, as for 25.01.2026, `day` and `month` may be the other way round.
    """
    texts = with_ascii_digits(texts).str.strip_chars().str.to_lowercase()
    first, *others = (f"^{date}{_CLOCK}$" for date in _DATE_FORMATS)
    parts = texts.str.extract_groups(first).struct.unnest()
    for pattern in others:
        if parts["year"].null_count() > texts.null_count():
            groups = texts.str.extract_groups(pattern).struct.unnest()
            parts = parts.select(pl.col(name).fill_null(groups[name]) for name in parts.columns)
    return parts.with_columns(
        pl.col("day").cast(pl.Int32),
        pl.col("month").replace(_MONTHS).cast(pl.Int32),
        year_last=texts.str.contains(f"^{_YEAR_LAST}"),
    )


def has_two_readings() -> pl.Expr:
    """Marks the `time_parts` that are another date if day and month change places."""
    day, month = pl.col("day"), pl.col("month")
    return pl.col("year_last") & (day <= 12) & (month <= 12) & (day != month)


def as_times(texts: pl.Series, zone: str, day_first: bool | None = None) -> pl.Series:
    """Times in `zone`, which is also that of a text without an offset. Other text is null.

    Without `day_first`, a date such as 02/03/2026 is null too, as it has two readings.

    >>> texts = pl.Series(["2026/9/5", "1 Dec 2026 1:05 PM", "10/20/2026", "02/03/2026"])
    >>> as_times(texts, "UTC").dt.strftime("%F %R").to_list()
    ['2026-09-05 00:00', '2026-12-01 13:05', '2026-10-20 00:00', None]
    """
    distinct = pc.dictionary_encode(texts.cast(pl.String).to_arrow())
    parts = time_parts(pl.Series(distinct.dictionary))
    return times_from(parts, zone, day_first).gather(pl.Series(distinct.indices))


def times_from(parts: pl.DataFrame, zone: str, day_first: bool | None) -> pl.Series:
    """As `as_times`, from the texts' `time_parts`."""
    day, month = pl.col("day"), pl.col("month")
    swapped = pl.col("year_last") & (month > 12 if day_first is None else pl.lit(not day_first))
    day, month = (pl.when(swapped).then(b).otherwise(a) for a, b in ((day, month), (month, day)))
    hour, half = pl.col("hour").cast(pl.Int32).fill_null(0), pl.col("half")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    minutes = pl.col("minute").fill_null("00") + pl.col("seconds").fill_null(":00")
    written = pl.format("{}-{}-{} {}:{}", "year", month, day, hour, minutes)
    if day_first is None:
        written = pl.when(~has_two_readings()).then(written)
    parts = parts.select(written=written, offset=pl.col("offset").str.replace("z|utc", "+00"))

    written, offset = pl.col("written"), pl.col("offset")
    local = written.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
    local = local.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    absolute = (written + offset).str.to_datetime(
        "%Y-%m-%d %H:%M:%S%.f%#z", time_unit="us", time_zone="UTC", strict=False
    )
    either = pl.when(offset.is_null()).then(local).otherwise(absolute.dt.convert_time_zone(zone))
    return parts.select(either).to_series()


def parse_date(text: str) -> dt.date | None:
    """The date that a text spells without a clock, or None. Raises `ValueError` if it spells two.

    >>> parse_date("25.01.2026"), parse_date("soon")
    (datetime.date(2026, 1, 25), None)
    """
    parts = time_parts(pl.Series([text]))
    if parts.select(has_two_readings()).item():
        raise ValueError("its day and month could be either way round, so write the year first")
    time: dt.datetime | None = times_from(parts, "UTC", None).item()
    return time.date() if time and parts["hour"].item() is None else None
