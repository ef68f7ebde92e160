"""Excel workbooks. Cells are spelled as text, and then read like those of a CSV file."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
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

    def weight(self, wanted: Wanted) -> float:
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

    def _tables(self) -> Iterator[Callable[[], pa.Table]]:
        with _workbook(self.file) as book:
            rows = _rows(book[self.sheet], self.decimal, len(self.header.names))
            body = islice(rows, self.header.position, None)
            while run := list(islice(body, _BATCH_ROWS)):
                yield partial(self.header.table, run, self.locate)
        _loaded.cache_clear()

    def _uncomputed(self) -> Iterator[tuple[int, str]]:
        """openpyxl gives None for these. XlsxWriter stores 0, and asks for all to be computed."""
        from openpyxl.utils import get_column_letter

        names = {get_column_letter(n).encode(): name for n, name in enumerate(self.header.names, 1)}
        with _workbook(self.file) as book, book[self.sheet]._get_source() as xml:
            stale = b'fullCalcOnLoad="1"' in book._archive.read("xl/workbook.xml")
            text = b""
            while block := xml.read(limits.MIB):
                text = text[-(1 << 16) :] + block
                for cell in (
                    re.finditer(_UNCOMPUTED % (b"0?" * stale), text) if b"<f" in text else ()
                ):
                    yield int(cell[2]), names.get(cell[1], "")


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
        yield position, [_spelled(cell, decimal) for cell in row]


def _spelled(cell: Any, decimal: str | None) -> str:
    if isinstance(cell, str):
        return cell.replace("_x000D_", "\r")
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal or ".")
    return "" if cell is None else str(cell).removesuffix(" 00:00:00")
