"""How delimited text is quoted.

Arrow's reader takes a stray quote for sound text, and may swallow the rows after it. So it gets
only rows that a pattern has shown to be well formed.
"""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv as arrow_csv

from saiten.infra.buffers import Array
from saiten.tasks.read.formats import limits
from saiten.tasks.read.formats.columns import TEXT

SEPARATORS = ",\t;|"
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
