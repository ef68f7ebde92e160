"""Plain text with one row on each line. A blank line is a row."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import plain
from saiten.infra.errors import InputError
from saiten.infra.quoting import quote
from saiten.tasks.read.formats.cells import Untyped
from saiten.tasks.read.formats.clues import patiently
from saiten.tasks.read.formats.columns import TEXT
from saiten.tasks.read.formats.source import POSITION, Wanted, is_prose
from saiten.tasks.read.formats.streams import Stream, TextSource


@dataclass(frozen=True)
class Lines(Untyped, TextSource):
    def batches(self, wanted: Wanted) -> Iterator[pa.Table]:
        def read(first: int, text: bytes) -> pa.Table:
            lines, name = split_lines(text), self.schema.names[0]
            table = {name: lines, POSITION: pa.array(np.arange(first, first + len(lines)))}
            as_they_are = is_prose(wanted) and wanted.keys() == {name}
            return pa.table(table) if as_they_are else self.typed(table, wanted)

        return patiently(partial(read, *run) for run in self.stream.lines())


def split_lines(text: bytes) -> pa.LargeStringArray:
    """The lines that end within `text`, without their LF or CRLF."""
    text = text.replace(b"\r\n", b"\n") if b"\r" in text else text
    return pc.split_pattern(pa.array([text], pa.large_binary()).view(TEXT), "\n").values[:-1]


def parsed_lines(
    stream: Stream, parts: Sequence[pl.Expr], form: str, comment: str | None
) -> Iterator[pl.DataFrame]:
    """The `parts` of each `line` that is neither blank nor a comment. None of them may be null."""
    line = pl.col("line")
    for first, text in stream.lines():
        rows = pl.LazyFrame({"line": split_lines(text)}).select(
            line.str.strip_chars(), (first + pl.int_range(pl.len())).alias(POSITION)
        )
        kept = rows.filter(line != "", ~line.str.contains(f"^(?:{comment})") if comment else True)
        parsed = kept.with_columns(parts).collect()
        for wrong in parsed.filter(pl.any_horizontal(pl.all().is_null())).head(1).rows(named=True):
            raise InputError(
                f"{stream.locate(wrong[POSITION])}: {quote(wrong['line'], 'the line')} is not of "
                f"the form '{form}'. Correct or remove the line."
            )
        yield parsed


_FORMS = {
    "kaldi": (r"(?P<id>\S+)\s*(?P<text>.*)", "id words", None),
    # sclite takes `{ a / b }` for a choice of words, which would be scored here as five.
    "trn": (
        r"(?P<text>(?:[^{]|\{[^/{}]*\})*?)\s*\((?P<id>[^()\s]+)[^()]*\)",
        "words (id), with no choices in braces",
        ";;",
    ),
}


@dataclass(frozen=True)
class Transcripts(TextSource):
    form: str

    def batches(self, wanted: Wanted) -> Iterator[pa.Table]:
        pattern, form, comment = _FORMS[self.form]
        parts = pl.col("line").str.extract_groups(f"^{pattern}$").struct.unnest()
        for rows in parsed_lines(self.stream, [parts], form, comment):
            columns = {n: plain(rows["id" if n == "id" else "text"].to_arrow()) for n in wanted}
            yield pa.table(columns | {POSITION: rows[POSITION].to_arrow()})
