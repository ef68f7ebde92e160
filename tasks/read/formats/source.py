"""What every format provides: a file's columns, and its rows in batches."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from enum import Enum, auto
from pathlib import Path
from typing import ClassVar, Self, TypeAlias

import polars as pl
import pyarrow as pa

from saiten.infra.hashing import digest
from saiten.infra.storage.files import File
from saiten.tasks.read.formats.paths import CellPath

POSITION = "<position>"
"""The column that says where in its file each row is."""


@dataclass(frozen=True)
class Use:
    """One way in which the run uses a column. It tells a reader what the cells may stand for."""

    numeric: bool = False
    """The cells are numbers, even if the format holds only text."""
    text: bool = False
    """The cells are prose, whatever else they look like."""
    ids: bool = False
    """The cells name things, as in a ranking, so their spelling matters."""
    lists: bool = False
    """A cell may hold several values."""
    maps: bool = False
    """A cell may map names to numbers."""
    documents: bool = False
    """A cell is a JSON document, whose values must keep the types that they were written in."""
    takes_floats: bool = False
    """A cell may be a number with a fraction, as a label may."""
    as_stored: bool = False
    """UUIDs and INT96 times are not decoded, because stored runs have hashed them as they are."""
    parse_as_float: bool = False
    """Nothing shows or hashes how the numbers are written, so they need not be kept as text."""


Wanted: TypeAlias = Mapping[str, frozenset[Use]]
"""The columns to read, each with its uses. One that only groups rows, such as an id, has none."""


class Quoting(Enum):
    """How delimited text writes a quote within a cell."""

    DOUBLED = auto()
    BACKSLASH = auto()
    NONE = auto()
    """Cells are not quoted, so a quote is an ordinary character."""


class ReadAgain(Exception):
    """A first reading cannot go on: the file has other quoting, or must be read in one piece."""


@dataclass(frozen=True)
class Source(ABC):
    """A file whose format is settled. Small and picklable."""

    file: File
    schema: pa.Schema
    """Every addressable column, typed as far as the file's head or footer tells."""

    unit: ClassVar[str] = "line"
    """What positions count, from 1."""
    open_ended: ClassVar[bool] = False
    """Whether later rows can have columns that the schema lacks."""
    untyped: ClassVar[bool] = False
    """Whether every cell is text, also where it spells a number or a date."""
    enters_cells: ClassVar[bool] = False
    """Whether `batches` follows a `CellPath` itself. If not, it is asked for the path's column."""

    @abstractmethod
    def batches(self, wanted: Wanted) -> Iterator[pa.Table]:
        """The wanted columns and `POSITION`, a few megabytes at a time. Types may vary."""

    def cell_paths(self, names: Container[str]) -> dict[str, CellPath]:
        """Those of these columns that lie within the cells of another."""
        fields = (field for field in self.schema if field.name in names)
        return {field.name: path for field in fields if (path := CellPath.of(field))}

    def stored_columns(self, wanted: Wanted) -> Wanted:
        """What `batches` must give for the wanted columns to be made."""
        if self.enters_cells or not (paths := self.cell_paths(wanted)):
            return wanted
        holders: Wanted = {path.column: frozenset() for path in paths.values()}
        return {**holders, **{name: uses for name, uses in wanted.items() if name not in paths}}

    def pieces(self) -> Sequence[Self]:
        """Consecutive parts of the file that tasks can read side by side."""
        return [self]

    def find_quoting(self) -> frozenset[Quoting]:
        """What the rows of the whole file show, if its format has quoting."""
        return frozenset()

    def with_quoting(self, shown: frozenset[Quoting]) -> Self:
        """The source for a second reading, which never raises `ReadAgain`."""
        return self

    def estimated_bytes(self, wanted: Wanted) -> float:
        """Roughly how many bytes the wanted columns take in memory."""
        return self.file.size

    def notation(self, column: str) -> tuple[str, str | None]:
        """What hints at a column's decimal mark: the cells' separator, and the user's `--decimal`.

        A format with types has neither.
        """
        return "", None

    def locate(self, position: int) -> str:
        return f"{shown(self.file)}, {self.unit} {position}"

    def __str__(self) -> str:
        return shown(self.file)

    @property
    def key(self) -> str:
        """Equal only for the same bytes, read in the same way."""
        settings = (getattr(self, field.name) for field in fields(self))
        parts = [part.key if isinstance(part, Source) else part for part in settings]
        return digest(type(self).__name__, [p for p in parts if not isinstance(p, pa.Schema)])


@dataclass(frozen=True)
class ItemSource(Source):
    """Has the columns `id` and one of lists, but gives a row for each item. A join gathers them."""

    def arrange(self, items: pl.DataFrame, locate: Callable[[int], str]) -> pl.DataFrame:
        """Puts each `group`'s `item`s in their final order and form. `row` is for `locate`."""
        return items


def lists_of_text(uses: Iterable[Use]) -> bool:
    """Whether the column is used as several texts a row, as references are."""
    return any(use.text and use.lists for use in uses)


def single_text(uses: Iterable[Use]) -> bool:
    """Whether the column is used as one text a row, as a prediction is."""
    return any(use.text and not use.lists for use in uses)


def is_prose(wanted: Wanted) -> bool:
    return any(use.text for uses in wanted.values() for use in uses)


def shown(file: File) -> str:
    """A file's name in messages: relative to the working folder, if it lies within."""
    return file.url.removeprefix(f"{Path.cwd()}/")
