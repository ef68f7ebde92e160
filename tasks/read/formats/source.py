"""What every format provides: a file's columns, and its rows in batches."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import ClassVar, Self, TypeAlias

import polars as pl
import pyarrow as pa

from saiten.infra.storage.files import File
from saiten.metrics.base.kinds import Kind, Text, Texts
from saiten.tasks.digest import digest
from saiten.tasks.read.formats.clues import Clues

Wanted: TypeAlias = Mapping[str, frozenset[Kind]]
"""Columns, each with the kinds that metrics read it as. One that only groups rows has none."""

POSITION = "<position>"
"""The column that says where in its file each row is."""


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

    @abstractmethod
    def batches(self, wanted: Wanted) -> Iterator[pa.Table]:
        """The wanted columns and `POSITION`, a few megabytes at a time. Types may vary."""

    def pieces(self) -> Sequence[Self]:
        """Consecutive parts of the file that tasks can read side by side."""
        return [self]

    def knowing(self, clues: Clues) -> Self:
        """The same source, to be read as `clues` show it to be written."""
        return self

    def weight(self, wanted: Wanted) -> float:
        """Roughly how many bytes the wanted columns take in memory."""
        return self.file.size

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


def read_as(kinds: Iterable[Kind], *classes: type[Kind]) -> bool:
    return any(isinstance(kind, classes) for kind in kinds)


def is_prose(wanted: Wanted) -> bool:
    return any(read_as(kinds, Text, Texts) for kinds in wanted.values())


def shown(file: File) -> str:
    """A file's name in messages: relative to the working folder, if it lies within."""
    return file.url.removeprefix(f"{Path.cwd()}/")
