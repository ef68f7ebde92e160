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
from saiten.infra.parsing import as_floats
from saiten.infra.quoting import quote
from saiten.tasks.read.formats.cells import Untyped
from saiten.tasks.read.formats.header import Header
from saiten.tasks.read.formats.source import POSITION, Wanted

_SUMMARY = r"(?i)^\s*(totals?|grand total|sum|average|mean|合計|総計|平均):?\s*$"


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
        for table, first in self._read(wanted):
            if scored and self.header.names[0] not in scored:
                cells = pl.Series(first)
                captions.update(cells.filter(cells.str.contains(_SUMMARY)))
            yield table
        if lone := [caption for caption, count in captions.items() if count == 1]:
            self._require_whole()
            self._refuse_summaries(lone, scored)

    def _read(self, wanted: Wanted) -> Iterator[tuple[pa.Table, pa.ChunkedArray]]:
        """Each batch, with the cells of the file's first column."""
        for rows in self._tables():
            table = self.header.data_rows(rows, self.locate)
            columns = dict(zip([*self.header.names, POSITION], table.columns, strict=True))
            yield self.typed(columns, wanted), table.column(0)

    def _refuse_summaries(self, captions: list[str], wanted: Wanted) -> None:
        """A row that is called a total, and is one or is blank, would be scored like any other."""
        sums, count, suspects = np.zeros(len(wanted)), 0, []
        for table, first in self._read(wanted):
            texts = [plain(table[n]) if is_text(table[n].type) else plain(first) for n in wanted]
            numbers = np.array([to_numpy(as_floats(cells)) for cells in texts]).T
            suspect = pl.Series(first).is_in(captions).to_numpy()
            sums, count = sums + np.nansum(numbers[~suspect], axis=0), count + (~suspect).sum()
            for row in map(int, np.flatnonzero(suspect)):
                blank = [cells[row].as_py() == "" for cells in texts]
                suspects.append(
                    (table[POSITION][row].as_py(), first[row].as_py(), numbers[row], blank)
                )
        for position, caption, numbers, blank in suspects if count > 1 else ():
            sum_or_mean = np.isclose(numbers, [sums, sums / count], rtol=0.02).any(axis=0)
            if np.logical_or(sum_or_mean, blank).all():
                raise InputError(
                    f"{self.locate(position)}: the row begins with {quote(caption, 'a caption')}, "
                    "and seems to sum up the others. Remove it or, if it is data, give it another "
                    "first cell."
                )
