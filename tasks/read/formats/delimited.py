"""CSV and TSV. The header settles the separator, and all the rows together the quoting.

Arrow parses the cells, but it takes a stray quote for text and may swallow the rows after it.
So it gets only rows that `Dialect.split` has shown to be well formed.

A file is first read as RFC 4180 has it. If a row does not fit, the reader raises `ReadAgain`,
`find_quoting` looks at the whole file, and a second reading is final.
"""

import csv
import io
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from saiten.infra.buffers import Array, to_numpy
from saiten.infra.errors import InputError
from saiten.tasks.read.formats import limits
from saiten.tasks.read.formats.columns import TEXT
from saiten.tasks.read.formats.header import SEPARATORS, Header
from saiten.tasks.read.formats.source import POSITION, Quoting, ReadAgain, Wanted
from saiten.tasks.read.formats.streams import Stream, TextSource, count_lines
from saiten.tasks.read.formats.tabular import Tabular

_QUOTED = {'"': r'"[^"]*(?:""[^"]*)*', "\\": r'"[^"\\]*(?:\\[\s\S][^"\\]*)*'}
"""A quoted cell up to its closing quote, by what escapes a quote within it."""

csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.ROW_BYTES))


@dataclass(frozen=True)
class Delimited(Tabular, TextSource):
    dialect: "Dialect"
    header_end: int
    """How many bytes of text lie above the first row of data."""
    header_text: bytes
    is_settled: bool = False
    """Whether this is the second reading, in which a row that does not fit is an error."""

    @staticmethod
    def open(
        stream: Stream, quotes: bool, expected: Collection[str], decimal: str | None
    ) -> "Delimited":
        """Takes the separator that gives a header with the most `expected` names."""
        head = stream.head()
        dialects = list(map(Dialect, SEPARATORS)) if quotes else [Dialect("\t", "")]
        headers = {d: Header.find(d.rows(head, 1, padded=True), expected) for d in dialects}
        dialect = max(dialects, key=lambda d: (headers[d].known(expected), len(headers[d].schema)))
        header = headers[dialect]
        top = head.splitlines(keepends=True)[: header.position + "".join(header.names).count("\n")]
        header_text = b"".join(top[header.position - 1 :])
        source = Delimited(
            stream.file,
            header.schema,
            replace(stream, row_start=dialect.row_start(len(header.names))),
            decimal,
            header,
            dialect,
            sum(map(len, top)),
            header_text,
            separator=dialect.separator,
        )
        if len(top) > header.position and dialect.split(header_text + b"\n")[1]:
            raise source._unclosed_quote(header.position)
        return source

    def batches(self, wanted: Wanted) -> Iterator[pa.Table]:
        try:
            yield from super().batches(wanted)
        except InputError:
            # A later row may show other quoting, under which this one is right.
            if not self.is_settled and self._quoting_of_rows() - {Quoting.DOUBLED}:
                raise ReadAgain from None
            raise

    def find_quoting(self) -> frozenset[Quoting]:
        return replace(self, stream=replace(self.stream, span=None))._quoting_of_rows()

    def with_quoting(self, shown: frozenset[Quoting]) -> Self:
        """The first piece takes the whole file, as the others may have begun within a row."""
        if not self.dialect.escape or (Quoting.NONE in shown and self._may_be_unquoted):
            escape = ""
        else:
            escape = "\\" if Quoting.BACKSLASH in shown else '"'
        span = (self.file.size, self.file.size) if self._is_later_piece else None
        stream, dialect = replace(self.stream, span=span), replace(self.dialect, escape=escape)
        return replace(self, stream=stream, dialect=dialect, is_settled=True)

    def _require_whole(self) -> None:
        if self.stream.span:
            raise ReadAgain

    def _tables(self) -> Iterator[pa.Table]:
        for line, rows in self._well_formed_rows():
            if not self.is_settled and self._quoted_breaks_between_rows(rows).any():
                raise ReadAgain
            yield self._parse(rows, line)

    def _well_formed_rows(self) -> Iterator[tuple[int, bytes]]:
        """Blocks of whole rows below the header, each with the number of its first line."""
        rest, line = b"", 1
        skip = 0 if self._is_later_piece else self.header_end
        for first, text in self.stream.lines():
            line = line if rest else first + len(text[:skip].splitlines())
            rows, rest = self.dialect.split(rest + text[skip:])
            skip = max(0, skip - len(text))
            if rows:
                yield line, rows
            line += count_lines(rows) if rest else 0
            if len(rest) > limits.ROW_BYTES or (rest and not self.dialect.is_open(rest)):
                break
        if not rest:
            return
        if not self.is_settled:
            raise ReadAgain(*self._quotings_that_fit(rest))
        if len(rest) > limits.ROW_BYTES and self.dialect.is_open(rest):
            raise limits.row_too_long(self.locate(line))
        raise self._unclosed_quote(line)

    def _parse(self, rows: bytes, first_line: int) -> pa.Table:
        width = len(self.header.names)
        padded = self.header_text.count(f"{self.separator} ".encode()) >= width - 1 > 0
        with suppress(pa.ArrowInvalid):
            table = self.dialect.table(rows, width)
            lines = np.arange(first_line, first_line + len(table))
            if b'"' in rows and len(table) != count_lines(rows):
                breaks = sum(to_numpy(pc.count_substring(cells, "\n")) for cells in table.columns)
                lines += np.cumsum(breaks) - breaks
            columns = [pc.ascii_ltrim(cells, " ") if padded else cells for cells in table.columns]
            return pa.table([*columns, lines], [*table.column_names, POSITION])
        return self.header.table(self.dialect.rows(rows, first_line, padded), self.locate)

    def _quoting_of_rows(self) -> frozenset[Quoting]:
        """What this piece's rows show. Most rows fit any quoting, and show none."""
        if not self.dialect.escape:
            return frozenset()
        doubled_quote = re.compile(rf'(?<![^{self.separator}\r\n])"[^"\\]*""'.encode())
        is_quoted = has_quotation = False
        try:
            for _, rows in self._well_formed_rows():
                breaks = self._quoted_breaks_between_rows(rows)
                has_quotation = has_quotation or bool(breaks.any())
                is_quoted = is_quoted or not breaks.all()
                is_quoted = is_quoted or bool(b'""' in rows and doubled_quote.search(rows))
        except ReadAgain as misfit:
            return frozenset(misfit.args)
        if is_quoted:
            return frozenset([Quoting.DOUBLED])
        return frozenset([Quoting.NONE] if has_quotation else [])

    def _quotings_that_fit(self, misfit: bytes) -> Iterator[Quoting]:
        """The other ways to read text that begins with a row that RFC 4180 does not allow."""
        spark = Dialect(self.separator, "\\")
        if b'\\"' in misfit and (spark.split(misfit)[0] or spark.is_open(misfit)):
            yield Quoting.BACKSLASH
        if self._may_be_unquoted:
            yield Quoting.NONE

    def _quoted_breaks_between_rows(self, rows: bytes) -> Array:
        """For each line break within quotes, whether the lines on both sides are full rows.

        In a TSV file that does not quote, this is how a quotation over several rows looks.
        """
        width = len(self.header.names)
        if not (self.dialect.escape and self._may_be_unquoted and width > 1 and b'"' in rows):
            return np.zeros(0, np.bool_)
        ends, quotes, tabs = (np.flatnonzero(np.frombuffer(rows, np.uint8) == c) for c in b'\n"\t')
        tab_counts = np.diff(np.searchsorted(tabs, ends), prepend=0)
        filled = (tab_counts > 0) | (np.diff(ends, prepend=-1) > 1 + (b"\r" in rows))
        is_full = tab_counts[filled] == width - 1
        in_quotes = np.searchsorted(quotes, ends[filled]) % 2 == 1
        return (is_full[:-1] & is_full[1:])[in_quotes[:-1]]

    @property
    def _may_be_unquoted(self) -> bool:
        return self.separator == "\t" and b'"' not in self.header_text

    @property
    def _is_later_piece(self) -> bool:
        return bool(self.stream.span and self.stream.span[0])

    def _unclosed_quote(self, line: int) -> InputError:
        tabs = self.separator == "\t"
        return InputError(
            f"{self.locate(line)}: a cell that opens with a quote does not end with one. If the "
            "file is not cut off, put quotes around the whole cell and double those within it"
            + (", or pass --format unquoted-tsv if quotes are just text here." if tabs else ".")
        )


@dataclass(frozen=True)
class Dialect:
    separator: str
    escape: str = '"'
    """What comes before a quote within quotes. Empty if quotes are ordinary characters."""

    def split(self, text: bytes) -> tuple[bytes, bytes]:
        """The well-formed rows with which `text` begins, rewritten as RFC 4180, and the rest."""
        if not self.escape or b'"' not in text:
            return text, b""
        strict = self._paired(text) if self.escape == '"' else self._prefix(text, self._strict_cell)
        rest = text[strict:]
        loose = self._prefix(rest, self._loose_cell) if rest else 0
        quoted = rf'(?<![^{self.separator}\r\n]) *({_QUOTED[self.escape]}") *'.encode()
        tidied = re.sub(quoted, lambda cell: self._doubled(cell[1]), rest[:loose])
        return self._doubled(text[:strict]) + tidied, rest[loose:]

    def is_open(self, rest: bytes) -> bool:
        """Whether this is one well-formed row so far, which ends within a quoted cell."""
        pattern = rf"\A(?:{self._loose_cell}[{self.separator}])* *{_QUOTED[self.escape]}\z"
        return bool(pl.Series([rest.decode()]).str.contains(pattern)[0])

    def row_start(self, width: int) -> bytes:
        """A pattern for three rows, which the lines within a quoted cell seldom are."""
        cell = f"(?>{Dialect(self.separator)._strict_cell})"
        return rf"(?:{cell}(?:[{self.separator}]{cell}){{{max(width - 1, 0)}}}\r?\n){{3}}".encode()

    def table(self, text: bytes, width: int) -> pa.Table:
        """Raises `ArrowInvalid` unless every row has that many cells, or is an empty line."""
        names, quote = list(map(str, range(width))), bool(self.escape) and '"'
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
    def _loose_cell(self) -> str:
        """A pattern for what people type too: spaces around quotes, and a quote within a cell.

        Between tabs neither is allowed, as they show that the file does not quote at all.
        """
        quoted, separator = _QUOTED[self.escape], self.separator
        if separator == "\t":
            return rf'(?:{quoted}"|[^"\t\r\n]*)'
        return rf'(?: *{quoted}" *| *(?:[^" {separator}\r\n][^{separator}\r\n]*)?)'

    def _prefix(self, text: bytes, cell: str) -> int:
        """How many bytes at the start of `text` are whole rows of such cells."""
        rows = rf"\A(?:{cell}(?:[{self.separator}]{cell})*[\r\n])*"
        rest = pl.lit(text).cast(pl.String).str.replace(rows, "")
        return len(text) - int(pl.select(rest.str.len_bytes()).item())

    def _paired(self, text: bytes) -> int:
        """A faster `_prefix` of strict cells, which looks only at the neighbours of the quotes."""
        data = np.frombuffer(text, np.uint8)
        quotes = np.flatnonzero(data == ord('"'))
        outside = quotes + 2 * (np.arange(len(quotes)) & 1) - 1  # of the pair that it belongs to
        stray = ~np.isin(data.take(outside, mode="clip"), list(f'"{self.separator}\r\n'.encode()))
        end = text.rfind(b"\n", 0, quotes[stray][0] if stray.any() else None)
        while (before := int(np.searchsorted(quotes, end))) % 2:
            end = text.rfind(b"\n", 0, quotes[before - 1])
        return end + 1

    def _doubled(self, text: bytes) -> bytes:
        """Rewrites Spark's backslashes as doubled quotes."""
        if self.escape == '"':
            return text
        return b"\\".join(part.replace(b'\\"', b'""') for part in text.split(b"\\\\"))
