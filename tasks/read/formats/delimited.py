"""CSV and TSV. The header settles the separator, and all the rows together the quoting."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import to_numpy
from saiten.infra.errors import InputError
from saiten.tasks.read.formats import limits
from saiten.tasks.read.formats.clues import WHOLE, Clues
from saiten.tasks.read.formats.dialect import SEPARATORS, Dialect, open_between_full_rows
from saiten.tasks.read.formats.header import Header
from saiten.tasks.read.formats.source import POSITION
from saiten.tasks.read.formats.streams import Stream, TextSource, count_lines
from saiten.tasks.read.formats.tabular import Tabular

_UNQUOTED, _BACKSLASHES, _DOUBLED = "unquoted", "backslashes", "doubled quotes"
_QUOTATION = "a quote open over lines that are each a full row"


@dataclass(frozen=True)
class Delimited(Tabular, TextSource):
    dialect: Dialect
    skip: int
    """The bytes of text above the first row of data."""
    titles: bytes
    """The header as it is written."""

    @staticmethod
    def open(
        stream: Stream, quotes: bool, expected: Collection[str], decimal: str | None
    ) -> "Delimited":
        head = stream.head()
        dialects = [Dialect(mark) for mark in SEPARATORS] if quotes else [Dialect("\t", "")]
        headers = {d: Header.find(d.rows(head, 1, padded=True), expected) for d in dialects}
        dialect = max(dialects, key=lambda d: (headers[d].known(expected), len(headers[d].schema)))
        header, mark = headers[dialect], dialect.separator
        top = head.splitlines(keepends=True)[: header.position + "".join(header.names).count("\n")]
        stream = replace(stream, row_start=dialect.row_start(len(header.names)))
        layout = dialect, sum(map(len, top)), b"".join(top[header.position - 1 :])
        source = Delimited(
            stream.file, header.schema, stream, decimal, header, *layout, separator=mark
        )
        if len(top) > header.position and dialect.cut(source.titles + b"\n")[1]:
            raise source._misquoted(header.position)
        return source

    def knowing(self, clues: Clues) -> Self:
        span = self.stream.span
        if span and WHOLE in clues.own:  # the first piece takes it all
            span = (self.file.size, self.file.size) if span[0] else None
        return replace(self, clues=clues, stream=replace(self.stream, span=span))

    def _require_whole(self) -> None:
        if self.stream.span:
            self.clues.note(WHOLE)

    def _tables(self) -> Iterator[Callable[[], pa.Table]]:
        dialect, rest, line = self._quoting(), b"", 1
        skip = 0 if self.stream.span and self.stream.span[0] else self.skip
        for first, text in self.stream.lines():
            line = line if rest else first + len(text[:skip].splitlines())
            text, skip = rest + text[skip:], max(0, skip - len(text))
            rows, rest = dialect.cut(text)
            if b'"' in text and self.dialect.escape and _UNQUOTED not in self.clues.own:
                self._note_quoting(dialect, text, rows)
            if rows:
                yield partial(self._table, dialect, rows, line)
            line += count_lines(rows) if rest else 0
            if rest and not dialect.is_open(rest):
                raise self._misquoted(line, rest)
            if len(rest) > limits.ROW_BYTES:
                raise self._misquoted(line, rest, limits.row_too_long(self.locate(line)))
        if rest:
            self._require_whole()
            raise self._misquoted(line, rest)

    def _table(self, dialect: Dialect, text: bytes, first: int) -> pa.Table:
        width = len(self.header.names)
        padded = self.titles.count(f"{self.separator} ".encode()) >= width - 1 > 0
        with suppress(pa.ArrowInvalid):
            table = dialect.table(text, width)
            lines = np.arange(first, first + len(table))
            if b'"' in text and len(table) != count_lines(text):
                breaks = sum(to_numpy(pc.count_substring(cells, "\n")) for cells in table.columns)
                lines += np.cumsum(breaks) - breaks
            columns = [pc.ascii_ltrim(cells, " ") if padded else cells for cells in table.columns]
            return pa.table([*columns, lines], [*table.column_names, POSITION])
        return self.header.table(dialect.rows(text, first, padded), self.locate)

    def _quoting(self) -> Dialect:
        """A file is quoted like the others of its table, unless it shows otherwise itself."""
        own, shared = self.clues.own, self.clues.shared
        shown = own if _DOUBLED in own else shared
        spans = any(_QUOTATION in clues and _DOUBLED not in clues for clues in (own, shared))
        unquoted = spans or _UNQUOTED in shown
        if not self.dialect.escape or (unquoted and self._may_be_unquoted):
            return Dialect(self.separator, "")
        return Dialect(self.separator, "\\" if _BACKSLASHES in shown else '"')

    @property
    def _may_be_unquoted(self) -> bool:
        return self.separator == "\t" and b'"' not in self.titles

    def _note_quoting(self, dialect: Dialect, text: bytes, rows: bytes) -> None:
        """Clues that are no fault under `dialect`, and yet speak against it."""
        doubled = rf'(?<![^{self.separator}\r\n])"[^"\\]*""'.encode()
        if dialect != self.dialect and re.search(doubled, text):
            self.clues.note(_DOUBLED)
        if self._may_be_unquoted and len(self.header.names) > 1:
            between_rows = open_between_full_rows(rows, len(self.header.names))
            if dialect.escape and between_rows.any():
                self.clues.note(_QUOTATION)
            if not dialect.escape and not between_rows.all():
                self.clues.note(_DOUBLED)

    def _misquoted(
        self, line: int, rest: bytes = b"", error: InputError | None = None
    ) -> InputError:
        """Unless another way of quoting fits: Spark's backslashes or, between tabs, none."""
        escaped = Dialect(self.separator, "\\")
        if b'\\"' in rest and (escaped.cut(rest)[0] or escaped.is_open(rest)):
            self.clues.note(_BACKSLASHES)
        if self._may_be_unquoted:
            self.clues.note(_UNQUOTED)
        tabs = self.separator == "\t"
        return error or InputError(
            f"{self.locate(line)}: a cell that opens with a quote does not end with one. If the "
            "file is not cut off, put quotes around the whole cell and double those within it"
            + (", or pass --format unquoted-tsv if quotes are just text here." if tabs else ".")
        )
