"""Packs the partitions of many small files into few.

A partition costs a task and, in a stored run, several requests for its checkpoints, however few
its rows are.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import methodcaller

import pyarrow as pa

from saiten.infra.hashing import digest
from saiten.infra.threads import map_waiting
from saiten.tasks.read.tables.collection import TableFile
from saiten.tasks.read.tables.copies import WithoutCopies
from saiten.tasks.read.tables.partitions import FilePartition, Parts, Size

FILES_PER_PACK = 32
"""About the average. Up to so many partitions are not packed, and keep their own checkpoints."""
_FEWEST_FILES, _MOST_FILES = 8, 128

Unpacked = FilePartition | WithoutCopies


@dataclass(frozen=True)
class Pack:
    """Neighbouring partitions as one."""

    parts: Sequence[Unpacked]
    rows: int
    key: str

    @property
    def member(self) -> TableFile:
        """The first file. The others belong to the same days of a window."""
        return self.parts[0].member

    def read(self, columns: Sequence[str]) -> pa.Table:
        if not columns:
            return pa.table({"": pa.nulls(self.rows)}).select([])
        tables = map_waiting(methodcaller("read", columns), self.parts)
        return pa.concat_tables(tables, promote_options="default")

    def locate(self, row: int) -> str:
        for part in self.parts:
            if row < part.rows:
                return part.locate(row)
            row -= part.rows
        raise IndexError(row)

    def __str__(self) -> str:
        return f"{self.member} and the {len(self.parts) - 1} after it"


def packed(
    parts: Parts[Unpacked], size: Size, days: Sequence[Sequence[str]]
) -> Parts[Unpacked | Pack]:
    """`days` has the locations of each day of a window. No pack spans two days."""
    if size.asked or len(parts.partitions) <= FILES_PER_PACK:
        return parts

    def days_of(part: Unpacked) -> list[bool]:
        return [part.member.locations.isdisjoint(day) for day in days]

    partitions = [
        Pack(run, sum(p.rows for p in run), digest([p.key for p in run])) if run[1:] else run[0]
        for _, neighbours in groupby(parts.partitions, days_of)
        for run in _runs(neighbours, size)
    ]
    return Parts(partitions, parts.types, parts.estimated_bytes, parts.warnings, parts.text_types)


def _runs(partitions: Iterator[Unpacked], size: Size) -> Iterator[list[Unpacked]]:
    """A run ends when it is full, or after a file whose name happens to say so.

    So a new or changed file moves no cut far away, and the other packs keep their checkpoints.
    """
    run: list[Unpacked] = []
    rows = held = 0.0
    for part in partitions:
        rows, held = rows + part.rows, held + part.estimated_bytes
        if run and rows > size.rows_at(held / rows):
            yield run
            run, rows, held = [], part.rows, part.estimated_bytes
        run.append(part)
        name = part.member.source.file.url.rpartition("/")[2]
        is_last = int(digest(name), 16) % FILES_PER_PACK == 0
        if len(run) >= (_FEWEST_FILES if is_last else _MOST_FILES):
            yield run
            run, rows, held = [], 0, 0
    if run:
        yield run
