"""Excel workbooks. Cells are written out as text, and then read like those of a CSV file."""

import re
import warnings
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
from itertools import islice
from typing import Any
from xml.etree.ElementTree import ParseError

import pyarrow as pa

from saiten.infra.errors import InputError, suggest
from saiten.infra.quoting import private
from saiten.infra.storage.files import File
from saiten.tasks.read.formats import limits
from saiten.tasks.read.formats.header import Header, Row
from saiten.tasks.read.formats.source import Wanted, shown
from saiten.tasks.read.formats.tabular import Tabular

_BATCH_ROWS = 10_000
_UNCOMPUTED = (
    rb'<c r="([A-Z]+)(\d+)"((?:(?! t="str")[^>])*)><f[^<]*(?:</f>)?(?:<v ?/>|<v>%s</v>|</c>)'
)
_MERGED = rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"'
"""The first column, and the first and last row, of a merged cell."""


@dataclass(frozen=True)
class Xlsx(Tabular):
    sheet: str

    @staticmethod
    def open(
        file: File, sheet: str | None, expected: Collection[str], decimal: str | None
    ) -> "Xlsx":
        """Without `sheet`, the one whose header has the most expected names."""
        with _workbook(file) as book:
            pages = {page.title: page for page in book.worksheets}
            if sheet is not None and sheet not in pages:
                raise InputError(
                    f"{shown(file)} has no sheet {sheet!r}.{suggest(sheet, pages)} "
                    f"Its sheets are {', '.join(map(repr, pages))}."
                )
            visible = [name for name, page in pages.items() if page.sheet_state == "visible"]
            names = [sheet] if sheet is not None else visible or list(pages)
            headers = {name: Header.find(_rows(pages[name], decimal), expected) for name in names}
        merits = {name: (h.known(expected), bool(h.names)) for name, h in headers.items()}
        best = [name for name, merit in merits.items() if merit == max(merits.values())]
        if len(best) > 1 and merits[best[0]][0]:
            raise InputError(
                f"{shown(file)} has several sheets that could be scored: "
                f"{', '.join(map(repr, best))}. Name one with --sheet."
            )
        return Xlsx(file, headers[best[0]].schema, decimal, headers[best[0]], best[0])

    def locate(self, position: int) -> str:
        return f"{shown(self.file)}, sheet {self.sheet!r}, row {position}"

    def estimated_bytes(self, wanted: Wanted) -> float:
        return 3 * self.file.size

    def batches(self, wanted: Wanted) -> Iterator[pa.Table]:
        for row, name in self._uncomputed():
            if name in wanted and row > self.header.position:
                raise InputError(
                    f"{self.locate(row)}: column {name!r} holds a formula with no stored value. "
                    "Open and save the file in Excel or, if the cell is text that begins with =, "
                    "save the table as CSV or Parquet."
                )
        return super().batches(wanted)

    def _tables(self) -> Iterator[pa.Table]:
        with _workbook(self.file) as book:
            rows = _rows(book[self.sheet], self.decimal, len(self.header.names))
            body = self._with_merged_cells(islice(rows, self.header.position, None))
            while run := list(islice(body, _BATCH_ROWS)):
                yield self.header.table(run, self.locate)
        _loaded.cache_clear()

    def _with_merged_cells(self, rows: Iterable[Row]) -> Iterator[Row]:
        """A merged cell stores its value in its first row only, and holds for all of them."""
        from openpyxl.utils import column_index_from_string

        starts: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for letters, top, bottom in self._search(_MERGED, hint=b"mergeCell"):
            starts[int(top)].append((column_index_from_string(letters.decode()) - 1, int(bottom)))
        held: dict[int, tuple[str, int]] = {}
        for position, cells in rows:
            if held and any(cells):  # a row with no cell of its own is part of the one above
                above = {column: text for column, (text, last) in held.items() if position <= last}
                cells = [above.get(column, cell) for column, cell in enumerate(cells)]
            for column, last in starts.get(position, ()):
                if column < len(cells):
                    held[column] = cells[column], last
            yield position, cells

    def _uncomputed(self) -> Iterator[tuple[int, str]]:
        """The row and column of each formula without a value, which openpyxl would give as None.

        XlsxWriter stores 0 instead, and asks for all formulas to be computed on loading.
        """
        from openpyxl.utils import get_column_letter

        names = {get_column_letter(n).encode(): name for n, name in enumerate(self.header.names, 1)}
        with _workbook(self.file) as book:
            stale = b'fullCalcOnLoad="1"' in book._archive.read("xl/workbook.xml")
        for letters, row, _ in self._search(_UNCOMPUTED % (b"0?" * stale), hint=b"<f"):
            yield int(row), names.get(letters, "")

    def _search(self, pattern: bytes, hint: bytes) -> Iterator[tuple[bytes, ...]]:
        """The groups of each match in the sheet's XML, for what openpyxl skips when it streams.

        Blocks overlap, so a match may come twice. Only those that hold the `hint` are searched.
        """
        with _workbook(self.file) as book, book[self.sheet]._get_source() as xml:
            text = b""
            while block := xml.read(limits.MIB):
                text = text[-(1 << 16) :] + block
                if hint in text:
                    yield from re.findall(pattern, text)


@contextmanager
def _workbook(file: File) -> Iterator[Any]:
    try:
        yield _loaded(file)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, LookupError, ValueError, OSError, ParseError) as error:
        raise InputError(
            f"{shown(file)} cannot be read as an xlsx workbook{private(f' ({error})')}. "
            "If it is a zip archive, unpack it; otherwise save it again as xlsx or CSV."
        ) from None


@lru_cache(maxsize=1)
def _loaded(file: File) -> Any:
    """Loading takes as long as reading the rows, and the header, formulas and rows all need it."""
    import openpyxl

    warnings.filterwarnings("ignore", module="openpyxl")  # about styles and charts that it skips
    with file.open() as stored:
        content = BytesIO(stored.read())
    with zipfile.ZipFile(content) as archive:
        expanded = sum(entry.file_size for entry in archive.infolist())
    limits.check_expansion(shown(file), file.size, expanded)
    return openpyxl.load_workbook(content, read_only=True, data_only=True, keep_links=False)


def _rows(page: Any, decimal: str | None, width: int | None = None) -> Iterator[Row]:
    """Rows are padded to `width`, and notes to the right of it left out."""
    page.reset_dimensions()  # some programs record a wrong size
    for position, row in enumerate(page.iter_rows(max_col=width, values_only=True), 1):
        yield position, [_as_text(cell, decimal) for cell in row]


def _as_text(cell: Any, decimal: str | None) -> str:
    if isinstance(cell, str):
        return cell.replace("_x000D_", "\r")
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal or ".")
    return "" if cell is None else str(cell).removesuffix(" 00:00:00")
