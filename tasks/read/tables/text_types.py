"""Decides what each column of text spells, from all of its rows.

Each batch gives `Evidence` as it is read, and evidence adds up, so the order of the rows never
matters. From the totals come each file's decimal marks, with which its numbers are rewritten for
the metrics, and each column's `TextType`, by which SQL and slices parse it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from functools import partial

import polars as pl
import pyarrow as pa

from saiten.infra.buffers import is_number, is_text, plain, text_bytes
from saiten.infra.errors import InputError
from saiten.infra.executor import Executor
from saiten.infra.parsing import (
    BOOLEANS,
    DECIMALS,
    THOUSANDS,
    TextType,
    ValueKind,
    as_floats,
    cleaned,
    has_two_readings,
    may_need_rewriting,
    time_parts,
    times_from,
    with_ascii_digits,
    with_decimal_points,
)
from saiten.infra.quoting import quote
from saiten.tasks.read.formats.columnar import INT96
from saiten.tasks.read.formats.source import POSITION, Use, Wanted
from saiten.tasks.read.tables.collection import TableFile

_SAMPLE_ROWS = 100
"""The first few values rule out most types, and spare the others the test."""
_CODE = r"^[+-]?(0[0-9]|[0-9]{19})"
"""With a leading zero, or too many digits for an integer, it is a code and not a number."""
_COMMA_CURRENCIES = r"[$£¥₩￥\\円]"
"""Amounts in these have commas between their thousands."""
_PLAIN_VALUE = r"^([-+]?([0-9.,]+(e[-+]?[0-9]+)?|inf)|true|false)$"
_PLAIN_TIME = r"^[0-9]{4}[-/][0-9]+[-/][-+0-9:. tzuc]+$"


class Fits(Flag):
    """The types that hold every value."""

    INTEGER = auto()
    POINT_NUMBER = auto()
    COMMA_NUMBER = auto()
    BOOLEAN = auto()
    DATE = auto()
    TIME = auto()
    ISO = auto()


class Shows(Flag):
    """What at least one value shows."""

    DECIMAL_POINT = auto()
    DECIMAL_COMMA = auto()
    THOUSANDS_COMMA = auto()
    POINT_BEFORE_THREE_DIGITS = auto()
    DAY_FIRST = auto()
    MONTH_FIRST = auto()
    FORMATTED = auto()
    NEEDS_REWRITING = auto()
    UNEXAMINED_POINTS = auto()
    """Points matter only beside decimal commas, so of plain numbers only a sample is examined."""


_EVERY_TYPE, _NOTHING = ~Fits(0), Shows(0)
_NUMBER_WITH = {".": Fits.POINT_NUMBER, ",": Fits.COMMA_NUMBER}
_NUMBER = Fits.POINT_NUMBER | Fits.COMMA_NUMBER


@dataclass(frozen=True)
class Evidence:
    """What some rows of one column tell about its type."""

    fits: Fits = _EVERY_TYPE
    shows: Shows = _NOTHING
    unclear: Mapping[str, str] = field(default_factory=dict)
    """Where the first value with two readings is: 1,234 under ",", 1.234 under ".", and 02/03/2026
    under "date"."""

    def __add__(self, later: Evidence) -> Evidence:
        unclear = {**later.unclear, **self.unclear}
        return Evidence(self.fits & later.fits, self.shows | later.shows, unclear)

    @property
    def has_only_points(self) -> bool:
        return Shows.DECIMAL_POINT in self.shows and Shows.DECIMAL_COMMA not in self.shows


class Examiner:
    """Gathers the evidence of one piece of a file, batch by batch."""

    def __init__(
        self, piece: TableFile, wanted: Wanted, parsed: Set[str], thorough: bool = False
    ) -> None:
        """`parsed` are the columns whose full type is needed, and not only their decimal mark."""
        self.piece, self.parsed, self.thorough = piece, parsed, thorough
        self.numbers = {name for name, uses in wanted.items() if _takes_numbers(piece, name, uses)}
        self.evidence = {name: Evidence() for name in wanted if name in {*self.numbers, *parsed}}

    def add(self, batch: pa.Table) -> None:
        for name in self.open_columns():
            self.evidence[name] += self._examine(name, batch)

    def open_columns(self) -> list[str]:
        """Those about which later rows can still tell something."""
        return [name for name, e in self.evidence.items() if e.fits or name in self.numbers]

    def _examine(self, name: str, batch: pa.Table) -> Evidence:
        if not is_text(batch[name].type):
            return _evidence_of_type(batch[name].type)
        cells = plain(batch[name])

        def quoted(row: int, what: str) -> str:
            place = self.piece.source.locate(batch[POSITION][row].as_py())
            return f"{place}: column {name!r} holds {quote(cells[row].as_py(), what)}"

        evidence = _evidence_of_values(cells, quoted) if name in self.parsed else Evidence()
        if name in self.numbers or evidence.fits & _NUMBER:
            separator, declared = self.piece.notation(name)
            expects_commas = separator == ";" or declared == ","
            thorough = self.thorough or declared == ","
            evidence += _evidence_of_marks(cells, expects_commas, thorough, quoted)
        return evidence


def _takes_numbers(piece: TableFile, name: str, uses: frozenset[Use]) -> bool:
    """Labels do where `1,0` is likely to be a number, and not a class of that name."""
    if not all(use.numeric or (use.takes_floats and not use.ids and not use.text) for use in uses):
        return False
    separator, declared = piece.notation(name)
    return any(use.numeric or declared or separator == ";" for use in uses)


def _evidence_of_type(dtype: pa.DataType) -> Evidence:
    """Typed values are cast to text if the column has text in other rows."""
    if pa.types.is_integer(dtype):
        return Evidence(Fits.INTEGER | _NUMBER)
    if is_number(dtype):
        return Evidence(_NUMBER, Shows.DECIMAL_POINT)
    if pa.types.is_date(dtype) or pa.types.is_timestamp(dtype):
        return Evidence(Fits.TIME | Fits.ISO | (Fits.DATE if pa.types.is_date(dtype) else Fits(0)))
    return Evidence({pa.null(): _EVERY_TYPE, pa.bool_(): Fits.BOOLEAN}.get(dtype, Fits(0)))


def _evidence_of_values(cells: pa.Array, quoted: Callable[[int, str], str]) -> Evidence:
    """The types that hold all the cells, missing ones aside."""
    possible = _EVERY_TYPE
    for some in (cells[:_SAMPLE_ROWS], cells):
        texts = cleaned(pl.Series(some))
        values = texts.drop_nulls()
        evidence = Evidence(_numbers_that_fit(values, possible))
        if Fits.BOOLEAN in possible and values.is_in(list(BOOLEANS)).all():
            evidence = Evidence(evidence.fits | Fits.BOOLEAN)
        if values.is_empty():
            evidence = Evidence()
        elif Fits.TIME in possible and not evidence.fits:
            evidence = _evidence_of_dates(texts, quoted)
        if not (possible := evidence.fits):
            return evidence
    if not values.str.contains(_PLAIN_TIME if Fits.TIME in possible else _PLAIN_VALUE).all():
        evidence += Evidence(shows=Shows.FORMATTED)
    return evidence


def _numbers_that_fit(values: pl.Series, possible: Fits) -> Fits:
    if not possible & _NUMBER or values.str.contains(_CODE).any():
        return Fits(0)
    if not values.cast(pl.Float64, strict=False).has_nulls():
        integers = not values.cast(pl.Int64, strict=False).has_nulls()
        return _NUMBER | (Fits.INTEGER if integers else Fits(0))
    fits = Fits(0)
    for mark, number in _NUMBER_WITH.items():
        if not as_floats(with_decimal_points(values.to_arrow(), mark)).null_count:
            fits |= number
    return fits


def _evidence_of_dates(texts: pl.Series, quoted: Callable[[int, str], str]) -> Evidence:
    values = texts.drop_nulls().unique(maintain_order=True)
    parts = time_parts(values)
    two_readings = parts.select(has_two_readings()).to_series()
    if (
        parts["year"].has_nulls()
        or (times_from(parts, "UTC", None).is_null() & ~two_readings).any()
    ):
        return Evidence(Fits(0))
    fits, shows, unclear = Fits.TIME, Shows(0), {}
    if parts["hour"].is_null().all():
        fits |= Fits.DATE
    if values.str.contains("^[0-9]{4}-[0-9]{2}-[0-9]{2}").all():
        fits |= Fits.ISO
    for part, order in (("day", Shows.DAY_FIRST), ("month", Shows.MONTH_FIRST)):
        if (parts["year_last"] & (parts[part] > 12)).any():
            shows |= order
    if two_readings.any():
        row = (texts == values.filter(two_readings)[0]).arg_true()[0]
        unclear["date"] = quoted(row, "a date")
    return Evidence(fits, shows, unclear)


def _evidence_of_marks(
    cells: pa.Array, expects_commas: bool, thorough: bool, quoted: Callable[[int, str], str]
) -> Evidence:
    """What the points and commas in numbers stand for. Where the file `expects_commas`, 1,234 is
    taken to show one."""
    shows = Shows.NEEDS_REWRITING if may_need_rewriting(cells) else Shows(0)
    if not shows and not (text_bytes(cells) == ord(".")).any():
        return Evidence()
    if not shows and not thorough and len(cells) > _SAMPLE_ROWS:
        cells, shows = cells[:_SAMPLE_ROWS], Shows.UNEXAMINED_POINTS
    texts, unclear = with_ascii_digits(pl.Series(cells)), {}
    for mark, decimal in ((".", Shows.DECIMAL_POINT), (",", Shows.DECIMAL_COMMA)):
        decimals, thousands = (texts.str.contains(form[mark]) for form in (DECIMALS, THOUSANDS))
        if mark == "." and thousands.any():
            shows |= Shows.POINT_BEFORE_THREE_DIGITS
            if expects_commas and (thousands & ~decimals).any():  # as 1.234.000 does
                shows |= Shows.DECIMAL_COMMA
        elif thousands.any():
            decimals &= ~(thousands & texts.str.contains(_COMMA_CURRENCIES))
            shows |= Shows.THOUSANDS_COMMA if (thousands & ~decimals).any() else Shows(0)
        if (decimals if mark == "," and expects_commas else decimals & ~thousands).any():
            shows |= decimal
        if (either := decimals & thousands).any():
            unclear[mark] = quoted(either.arg_true()[0], "a number")
    return Evidence(shows=shows, unclear=unclear)


def text_type_of(texts: Sequence[str]) -> TextType:
    """The type of a few texts that stand alone, such as the values of folders."""
    evidence = _evidence_of_values(pa.array(texts, pa.large_string()), lambda row, what: what)
    return _text_type(evidence, "." if Fits.POINT_NUMBER in evidence.fits else ",")


def _text_type(evidence: Evidence, decimal: str) -> TextType:
    kinds: dict[Fits, ValueKind] = {
        Fits.INTEGER: "integer",
        _NUMBER_WITH[decimal]: "float",
        Fits.BOOLEAN: "boolean",
        Fits.DATE: "date",
        Fits.TIME: "time",
    }
    kind: ValueKind = next((kind for fits, kind in kinds.items() if fits in evidence.fits), "text")
    orders = evidence.shows & (Shows.DAY_FIRST | Shows.MONTH_FIRST)
    day_first = {Shows.DAY_FIRST: True, Shows.MONTH_FIRST: False}.get(orders)
    doubt = None
    if kind in ("date", "time") and day_first is None and "date" in evidence.unclear:
        doubt = (
            f"{evidence.unclear['date']}, and the column does not show whether the day or the "
            "month comes first. Say so with --column \"NAME=STRPTIME(NAME, '%d/%m/%Y')\", or "
            "with '%m/%d/%Y'."
        )
    formatted, iso = Shows.FORMATTED in evidence.shows, Fits.ISO in evidence.fits
    return TextType(kind, decimal, day_first, formatted=formatted, iso=iso, doubt=doubt)


def settle_types(
    streamed: Sequence[tuple[TableFile, Mapping[str, Evidence] | None]],
    wanted: Wanted,
    parsed: Set[str],
    types: Mapping[str, pa.DataType],
    executor: Executor,
) -> tuple[list[TableFile], dict[str, TextType]]:
    """Returns the pieces with their decimal marks, and the type of each `parsed` column.

    `streamed` has each piece with its evidence, or None for one that is still unread.
    """
    texts = {name: uses for name, uses in wanted.items() if is_text(types[name])}
    pieces = [piece for piece, _ in streamed]
    unread = [piece for piece, known in streamed if known is None]
    examined = iter(_examine_in_place(unread, texts, parsed, executor))
    evidence = [next(examined) if known is None else known for _, known in streamed]

    marks = _DecimalMarks(pieces, evidence, wanted)
    if marks.may_group_thousands(Shows.UNEXAMINED_POINTS):
        evidence = executor.map("Typing", partial(_examine, wanted, parsed, True), pieces)
        marks = _DecimalMarks(pieces, evidence, wanted)
    if ";" not in marks.with_commas and marks.may_group_thousands(Shows.POINT_BEFORE_THREE_DIGITS):
        between_semicolons = executor.map("Typing", _shows_commas_between_semicolons, pieces)
        marks.with_commas |= {";"} if any(between_semicolons) else set()

    text_types = {}
    for name in parsed & wanted.keys():
        origins = [piece.columns[name] for piece in pieces if name in piece.columns]
        if name in texts:
            untyped = any(origin.untyped for origin in origins)
            text_types[name] = replace(marks.text_type(name), untyped=untyped)
        elif any(INT96 in (origin.field.metadata or {}) for origin in origins):
            text_types[name] = TextType("time", utc=True)
    return [replace(p, decimal_marks=marks.to_rewrite(p)) for p in pieces], text_types


def _examine_in_place(
    pieces: Sequence[TableFile], texts: Wanted, parsed: Set[str], executor: Executor
) -> list[Mapping[str, Evidence]]:
    """The first piece usually shows that a column is plain text, and the rest need not be read."""
    evidence: list[Mapping[str, Evidence]] = []
    for some in (pieces[:1], pieces[1:]):
        if not (some and Examiner(some[0], texts, parsed).evidence):
            break
        evidence += executor.map("Typing", partial(_examine, texts, parsed, False), some)
        parsed = {name for name in parsed & texts.keys() if evidence[0][name].fits}
    return evidence + [{}] * (len(pieces) - len(evidence))


def _examine(
    wanted: Wanted, parsed: Set[str], thorough: bool, piece: TableFile
) -> Mapping[str, Evidence]:
    examiner = Examiner(piece, wanted, parsed, thorough)
    for batch in piece.batches({name: wanted[name] for name in examiner.evidence}):
        examiner.add(batch)
        if not examiner.open_columns():
            break
    return examiner.evidence


def _shows_commas_between_semicolons(piece: TableFile) -> bool:
    """In such a file any column can show the decimal mark, even one that the run does not use."""
    whole, numbers = TableFile.of(piece.source), frozenset([Use(numeric=True)])
    texts = (name for name, origin in whole.columns.items() if is_text(origin.field.type))
    wanted = {name: numbers for name in texts if whole.notation(name)[0] == ";"}
    columns = _examine(wanted, set(), False, whole).values() if wanted else ()
    return any(Shows.DECIMAL_COMMA in column.shows for column in columns)


@dataclass
class _FileColumn:
    """One column of one file."""

    name: str
    separator: str
    declared: str | None
    """The user's `--decimal`."""
    uses: frozenset[Use]
    """By which a metric takes it as numbers. There are none if only SQL or a slice parses it."""
    evidence: Evidence = Evidence()


class _DecimalMarks:
    """Decides the decimal mark of each column of each file.

    A column that shows only points keeps them. Otherwise the mark is the declared one, or else a
    comma if that column, or one of numbers in any file with the same separator, shows one.
    """

    def __init__(
        self,
        pieces: Sequence[TableFile],
        evidence: Sequence[Mapping[str, Evidence]],
        wanted: Wanted,
    ) -> None:
        self.by_file: dict[str, dict[str, _FileColumn]] = defaultdict(dict)
        self.across_files: dict[tuple[str, str], Evidence] = defaultdict(Evidence)
        for piece, of_piece in zip(pieces, evidence, strict=True):
            for name, seen in of_piece.items():
                uses = wanted[name] if _takes_numbers(piece, name, wanted[name]) else frozenset()
                new = _FileColumn(name, *piece.notation(name), uses)
                self.by_file[piece.source.file.url].setdefault(name, new).evidence += seen
                self.across_files[new.separator, name] += seen
        self.with_commas = {
            column.separator
            for column in self._columns()
            if column.uses and Shows.DECIMAL_COMMA in column.evidence.shows
        }
        self.with_points = {
            column.separator for column in self._columns() if column.evidence.has_only_points
        }

    def may_group_thousands(self, sign: Shows) -> bool:
        """Whether a column shows `sign`, and its points may yet prove to be no decimal marks."""
        return any(
            self._mark(column, {";"}) == "," and not column.declared
            for column in self._columns()
            if sign in column.evidence.shows and (column.uses or column.evidence.fits & _NUMBER)
        )

    def to_rewrite(self, piece: TableFile) -> dict[str, str]:
        """The mark of each column whose numbers a metric could not read as they are."""
        marks = {}
        for column in self.by_file[piece.source.file.url].values():
            is_read = self._is_rewritten(column) or (column.uses and self._shows_no_mark(column))
            if is_read and (doubt := self._doubt(column)):
                raise InputError(doubt)
            if self._is_rewritten(column):
                marks[column.name] = self._mark(column)
        return marks

    def text_type(self, name: str) -> TextType:
        """Of a column as the partitions give it, after any rewriting."""
        columns = [column for column in self._columns() if column.name == name]
        total = sum((column.evidence for column in columns), Evidence())
        if not all(_NUMBER_WITH[self._mark(column)] in column.evidence.fits for column in columns):
            return _text_type(replace(total, fits=total.fits & ~_NUMBER), ".")
        marked = (column for column in columns if column.evidence.shows & ~Shows.FORMATTED)
        marks = {"." if self._is_rewritten(column) else self._mark(column) for column in marked}
        doubt = next(filter(None, map(self._doubt, columns)), None)
        if len(marks) > 1:
            doubt = (
                f"Column {name!r} has decimal commas in some files and points in others. "
                "Save them all with one decimal mark."
            )
        numbers = _text_type(replace(total, fits=total.fits | _NUMBER), min(marks, default="."))
        return replace(numbers, doubt=doubt)

    def _columns(self) -> Iterator[_FileColumn]:
        return (column for file in self.by_file.values() for column in file.values())

    def _mark(self, column: _FileColumn, also_with_commas: Set[str] = frozenset()) -> str:
        everywhere = self.across_files[column.separator, column.name]
        if column.evidence.has_only_points or everywhere.has_only_points:
            return "."
        commas = column.separator in self.with_commas | also_with_commas
        return column.declared or (
            "," if commas or Shows.DECIMAL_COMMA in everywhere.shows else "."
        )

    def _is_rewritten(self, column: _FileColumn) -> bool:
        shows, numeric = column.evidence.shows, any(use.numeric for use in column.uses)
        grouped = Shows.POINT_BEFORE_THREE_DIGITS in shows and self._mark(column) == ","
        # Labels stay as they are in a table without decimal commas.
        applies = numeric or column.declared or column.separator in self.with_commas
        return bool(column.uses and applies) and (grouped or Shows.NEEDS_REWRITING in shows)

    def _shows_no_mark(self, column: _FileColumn) -> bool:
        """Semicolons hint at decimal commas, so between them 1.234 alone shows no decimal point."""
        return (
            column.separator == ";"
            and "." in column.evidence.unclear
            and ";" not in self.with_commas | self.with_points
        )

    def _doubt(self, column: _FileColumn) -> str | None:
        other = "," if self._mark(column) == "." and not self._shows_no_mark(column) else "."
        settled = other == "," and Shows.THOUSANDS_COMMA in column.evidence.shows
        if column.declared or settled or other not in column.evidence.unclear:
            return None
        remedy = "Pass --decimal , or --decimal . to say."
        return (
            f"{column.evidence.unclear[other]}, in which {other!r} may mark the decimals or the "
            f"thousands. {remedy if column.separator else 'Store the column as numbers.'}"
        )
