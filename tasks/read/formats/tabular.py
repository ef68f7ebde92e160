"""A file of text cells under a header, whether they come from CSV or from a workbook."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from saiten.infra.buffers import is_text, plain, to_numpy
from saiten.infra.errors import InputError
from saiten.infra.parsing import as_floats, with_decimal_points
from saiten.infra.quoting import quote
from saiten.tasks.read.formats.cells import Untyped
from saiten.tasks.read.formats.header import Header
from saiten.tasks.read.formats.source import POSITION, Wanted

_CAPTIONS = (
    "totals?|grand total|sum|average|mean|合計|総計|平均|合计|总计|합계"
    "|summe|gesamt|mittelwert|somme|moyenne|totale|totaal|итого"
)
_SUMMARY = rf"(?i)^\s*({_CAPTIONS}):?\s*$"


@dataclass(frozen=True)
class Tabular(Untyped):
    header: Header

    @abstractmethod
    def _tables(self) -> Iterator[pa.Table]:
        """The rows below the header, as `Header.table` gives them."""

    def _require_whole(self) -> None:
        """Raises `ReadAgain` if this is only a piece of the file."""

    def batches(self, wanted: Wanted) -> Iterator[pa.Table]:
        captions, scored = Counter[str](), {n: uses for n, uses in wanted.items() if uses}
        uncaptioned, ends_so = 0, False  # a spreadsheet's AutoSum writes no caption
        for table, first in self._read(wanted):
            if scored and len(first) and self.header.names[0] not in scored:
                cells = pl.Series(first)
                captions.update(cells.filter(cells.str.contains(_SUMMARY)))
                uncaptioned, ends_so = uncaptioned + int((cells == "").sum()), cells[-1] == ""
            yield table
        captions[""] = uncaptioned * ends_so
        if lone := [caption for caption, count in captions.items() if count == 1]:
            self._require_whole()
            for decimal in ".,":  # the file's mark is decided only later
                self._refuse_summaries(lone, scored, decimal)

    def _read(self, wanted: Wanted) -> Iterator[tuple[pa.Table, pa.ChunkedArray]]:
        """Each batch, with the cells of the file's first column."""
        for rows in self._tables():
            table = self.header.data_rows(rows, self.locate)
            columns = dict(zip([*self.header.names, POSITION], table.columns, strict=True))
            yield self.typed(columns, wanted), table.column(0)

    def _refuse_summaries(self, captions: list[str], wanted: Wanted, decimal: str) -> None:
        """A row that is called a total, and is one or is blank, would be scored like any other."""
        sums, count, suspects = np.zeros(len(wanted)), 0, []
        for table, first in self._read(wanted):
            texts = [plain(table[n]) if is_text(table[n].type) else plain(first) for n in wanted]
            floats = (as_floats(with_decimal_points(cells, decimal)) for cells in texts)
            numbers = np.array(list(map(to_numpy, floats))).T
            suspect = pl.Series(first).is_in(captions).to_numpy()
            sums, count = sums + np.nansum(numbers[~suspect], axis=0), count + (~suspect).sum()
            for row in map(int, np.flatnonzero(suspect)):
                blank = [cells[row].as_py() == "" for cells in texts]
                suspects.append(
                    (table[POSITION][row].as_py(), first[row].as_py(), numbers[row], blank)
                )
        for position, caption, numbers, blank in suspects if count > 1 else ():
            if caption:
                sum_or_mean = np.isclose(numbers, [sums, sums / count], rtol=0.02).any(axis=0)
                sums_up = np.logical_or(sum_or_mean, blank).all()
            else:  # it may merely lack its id, so it must show more
                sums_up = count > 2 and sums.all() and np.allclose(numbers, sums, rtol=0.001)
            if sums_up:
                first_cell = quote(caption, "a caption") if caption else "an empty cell"
                raise InputError(
                    f"{self.locate(position)}: the row begins with {first_cell}, and seems to sum "
                    "up the others. Remove it or, if it is data, give it another first cell."
                )
