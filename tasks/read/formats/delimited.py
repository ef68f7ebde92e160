"""CSV and TSV. The header settles the separator, and all the rows together the quoting."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Self

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from saiten.infra.buffers import Array, to_numpy
from saiten.infra.errors import InputError
from saiten.tasks.read.formats import limits
from saiten.tasks.read.formats.clues import WHOLE, Clues
from saiten.tasks.read.formats.columns import TEXT
from saiten.tasks.read.formats.header import SEPARATORS, Header
from saiten.tasks.read.formats.source import POSITION
from saiten.tasks.read.formats.streams import Stream, TextSource, count_lines
from saiten.tasks.read.formats.tabular import Tabular

_QUOTED = {'"': r'"[^"]*(?:""[^"]*)*', "\\": r'"[^"\\]*(?:\\[\s\S][^"\\]*)*'}
"""A quoted cell up to its closing quote, by what escapes a quote within it."""

csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.ROW_BYTES))


@dataclass(frozen=True)
class Dialect:
    separator: str
    escape: str = '"'
    """What comes before a quote within quotes. Empty if quotes are ordinary characters."""

    def cut(self, text: bytes) -> tuple[bytes, bytes]:
        """The well-formed rows with which `text` begins, as RFC 4180 spells them, and the rest."""
        if not self.escape or b'"' not in text:
            return text, b""
        strict = self._paired(text) if self.escape == '"' else self._prefix(text, self._strict_cell)
        rest = text[strict:]
        loose = self._prefix(rest, self._cell) if rest else 0
        quoted = rf'(?<![^{self.separator}\r\n]) *({_QUOTED[self.escape]}") *'.encode()
        tidied = re.sub(quoted, lambda cell: self._doubled(cell[1]), rest[:loose])
        return self._doubled(text[:strict]) + tidied, rest[loose:]

    def is_open(self, rest: bytes) -> bool:
        """Whether this is one sound row so far, which ends within a quoted cell."""
        pattern = rf"\A(?:{self._cell}[{self.separator}])* *{_QUOTED[self.escape]}\z"
        return bool(pl.Series([rest.decode()]).str.contains(pattern)[0])

    def row_start(self, width: int) -> bytes:
        """A pattern for three rows, which the lines within a quoted cell seldom are."""
        cell = f"(?>{Dialect(self.separator)._strict_cell})"
        return rf"(?:{cell}(?:[{self.separator}]{cell}){{{max(width - 1, 0)}}}\r?\n){{3}}".encode()

    def table(self, text: bytes, width: int) -> pa.Table:
        """Raises `ArrowInvalid` unless every row has that many cells, or is an empty line."""
        names, quote = [str(place) for place in range(width)], bool(self.escape) and '"'
        return arrow_csv.read_csv(
            pa.BufferReader(text),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=self.separator, quote_char=quote, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, TEXT)),
        )

    def rows(self, text: bytes, first: int, padded: bool) -> Iterator[tuple[int, list[str]]]:
        """The slow way, for rows of any width. Each comes with the number of its first line."""
        quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if self.escape else csv.QUOTE_NONE
        lines, line = io.StringIO(text.decode(), newline=""), first
        rows = csv.reader(lines, delimiter=self.separator, quoting=quoting, skipinitialspace=padded)
        for row in rows:
            yield line, row
            line = first + rows.line_num

    @property
    def _strict_cell(self) -> str:
        """A pattern for what programs write: no quote or escape outside quotes."""
        plain = rf'[^"{re.escape(self.escape)}{self.separator}\r\n]'
        lone = rf"|\\{plain}" if self.escape == "\\" else ""
        return rf'(?:{_QUOTED[self.escape]}"|(?:{plain}{lone})*)'

    @property
    def _cell(self) -> str:
        """A pattern for what people type too. Between tabs, a bare quote shows that none count."""
        quoted, mark = _QUOTED[self.escape], self.separator
        if mark == "\t":
            return rf'(?:{quoted}"|[^"\t\r\n]*)'
        return rf'(?: *{quoted}" *| *(?:[^" {mark}\r\n][^{mark}\r\n]*)?)'

    def _paired(self, text: bytes) -> int:
        """The `_prefix` of strict cells, from the neighbours of the quotes alone."""
        data = np.frombuffer(text, np.uint8)
        quotes = np.flatnonzero(data == ord('"'))
        outside = quotes + 2 * (np.arange(len(quotes)) & 1) - 1  # of the pair that it belongs to
        stray = ~np.isin(data.take(outside, mode="clip"), list(f'"{self.separator}\r\n'.encode()))
        end = text.rfind(b"\n", 0, quotes[stray][0] if stray.any() else None)
        while (before := int(np.searchsorted(quotes, end))) % 2:
            end = text.rfind(b"\n", 0, quotes[before - 1])
        return end + 1

    def _prefix(self, text: bytes, cell: str) -> int:
        rows = rf"\A(?:{cell}(?:[{self.separator}]{cell})*[\r\n])*"
        rest = pl.lit(text).cast(pl.String).str.replace(rows, "")
        return len(text) - int(pl.select(rest.str.len_bytes()).item())

    def _doubled(self, text: bytes) -> bytes:
        if self.escape == '"':
            return text
        return b"\\".join(part.replace(b'\\"', b'""') for part in text.split(b"\\\\"))


def open_between_full_rows(text: bytes, width: int) -> Array:
    """For each line end within quotes, whether the lines on both sides have a row's tabs."""
    ends, quotes, tabs = (np.flatnonzero(np.frombuffer(text, np.uint8) == c) for c in b'\n"\t')
    counts = np.diff(np.searchsorted(tabs, ends), prepend=0)
    filled = (counts > 0) | (np.diff(ends, prepend=-1) > 1 + (b"\r" in text))
    full, inside = counts[filled] == width - 1, np.searchsorted(quotes, ends[filled]) % 2 == 1
    return (full[:-1] & full[1:])[inside[:-1]]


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
