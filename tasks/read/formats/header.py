"""The row that names the columns of a CSV file or a spreadsheet, and the rows that fit it."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import multimode

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, plain, text_buffers
from saiten.infra.errors import InputError
from saiten.tasks.read.formats.columns import TEXT
from saiten.tasks.read.formats.source import POSITION
from saiten.tasks.read.formats.streams import CODE_FENCE, code_fence
from saiten.tasks.table import normalize_name

SEPARATORS = ",\t;|"
TITLE_ROWS = 50
"""The header is looked for within this many rows."""

Row = tuple[int, Sequence[str]]
"""A position, and the cells there."""


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    position: int

    @staticmethod
    def find(rows: Iterable[Row], expected: Collection[str]) -> "Header":
        """The first row with two `expected` names, else with one. Full rows beat titles."""
        filled = (Header(tuple(cells), position) for position, cells in rows if _extent(cells))
        headers = list(islice(filled, TITLE_ROWS)) or [Header((), 0)]
        usual = min(multimode(_extent(header.names) for header in headers))
        return max(headers, key=lambda h: (min(h.known(expected), 2), _extent(h.names) >= usual))

    @property
    def schema(self) -> pa.Schema:
        """A column without a name, such as a data frame's index, cannot be addressed."""
        return pa.schema([(name, TEXT) for name in self.names if name.strip()])

    def known(self, expected: Collection[str]) -> int:
        """How many of its names are among the `expected`."""
        return len(set(map(normalize_name, self.names)).intersection(expected))

    def table(self, rows: Iterable[Row], locate: Callable[[int], str]) -> pa.Table:
        """The cells by their index, and `POSITION`. Blank cells may end a row, or be left out."""
        width, least, kept = len(self.names), _extent(self.names), []
        for position, cells in rows:
            if len(cells) == width or (least <= len(cells) and not _extent(cells[width:])):
                kept.append([*cells[:width], *[""] * (width - len(cells)), position])
            elif _extent(cells) == 1 and cells[0].startswith(CODE_FENCE):
                raise code_fence(locate(position))
            elif _extent(cells):
                raise InputError(
                    f"{locate(position)}: the row has {len(cells)} cells, but the header has "
                    f"{least}. Complete or remove the row, and put quotes around any cell that "
                    "holds a separator or a line break."
                )
        schema = pa.schema([*((str(n), TEXT) for n in range(width)), (POSITION, pa.int64())])
        return pa.table([[row[n] for row in kept] for n in range(width + 1)], schema=schema)

    def data_rows(self, table: pa.Table, locate: Callable[[int], str]) -> pa.Table:
        """Drops blank rows, and the repeats of the header that concatenated files have."""
        names = [name.strip() for name in self.names]
        doubtful = table.take(_may_be_among(names, table.column(0))) if names else table
        for index in range(len(names)):
            cells = pc.ascii_trim_whitespace(doubtful.column(index))
            doubtful = doubtful.filter(pc.is_in(cells, pa.array([*names, ""], TEXT)))
        # Only a header with a word in it is told from data: `0,1` can be either.
        wordy, dropped = len(names) > 1 and re.search(r"[^\W\d]{2}", " ".join(names)), []
        for *row, position in zip(*doubtful.to_pydict().values(), strict=True):
            if not any(cells := [cell.strip() for cell in row]) or (wordy and cells == names):
                dropped.append(position)
            elif wordy and sorted(cells) == sorted(names):
                raise InputError(
                    f"{locate(position)}: the header comes again with its columns in another "
                    "order. Name the files that were joined, each as an input."
                )
        return (
            table.filter(pc.invert(pc.is_in(table[POSITION], pa.array(dropped))))
            if dropped
            else table
        )


def _may_be_among(names: Sequence[str], cells: pa.ChunkedArray) -> Array:
    """The rows whose cell is empty, or begins like one of the names or with white space."""
    likely = np.arange(256) <= ord(" ")
    likely[[name.encode()[0] for name in names if name]] = True
    data, offsets = text_buffers(plain(cells))
    starts = likely[data.take(offsets[:-1], mode="clip")] if len(data) else False
    return np.flatnonzero(starts | (offsets[:-1] == offsets[1:]))


def _extent(cells: Sequence[str]) -> int:
    """A row's width without the blank cells that end it."""
    return next((n for n in range(len(cells), 0, -1) if cells[n - 1].strip()), 0)


def has_header(head: bytes, expected: Collection[str]) -> bool:
    """Whether a file of unknown type is a table. Prose can hold ", label," too."""
    lines = list(filter(str.strip, head.decode().split("\n", TITLE_ROWS)[:TITLE_ROWS]))
    for separator in SEPARATORS if lines else "":
        rows = [
            [normalize_name(cell).strip('"') for cell in line.split(separator)] for line in lines
        ]
        known = [len(set(row).intersection(expected)) for row in rows]
        names = " " not in lines[0].strip() or len(set(map(len, rows))) == 1
        if max(known) > 1 or (known[0] and len(rows[0]) > 1 and names):
            return True
    return False
