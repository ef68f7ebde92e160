"""Text with one row on each line: plain lines, and speech transcripts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import plain
from saiten.infra.errors import InputError
from saiten.infra.quoting import quote
from saiten.tasks.read.formats.cells import Untyped
from saiten.tasks.read.formats.columns import TEXT
from saiten.tasks.read.formats.source import POSITION, Wanted, is_prose
from saiten.tasks.read.formats.streams import Stream, TextSource


@dataclass(frozen=True)
class Lines(Untyped, TextSource):
    """Plain text. A blank line is a row."""

    @staticmethod
    def open(stream: Stream, column: str, decimal: str | None) -> Lines:
        return Lines(stream.file, pa.schema({column: TEXT}), stream, decimal)

    def batches(self, wanted: Wanted) -> Iterator[pa.Table]:
        name = self.schema.names[0]
        as_they_are = is_prose(wanted) and wanted.keys() == {name}
        for first, text in self.stream.lines():
            lines = split_lines(text)
            table = {name: lines, POSITION: pa.array(np.arange(first, first + len(lines)))}
            yield pa.table(table) if as_they_are else self.typed(table, wanted)


def split_lines(text: bytes) -> pa.LargeStringArray:
    """The lines that end within `text`, without their LF or CRLF."""
    text = text.replace(b"\r\n", b"\n") if b"\r" in text else text
    return pc.split_pattern(pa.array([text], pa.large_binary()).view(TEXT), "\n").values[:-1]


def parsed_lines(
    stream: Stream, parts: Sequence[pl.Expr], form: str, comment: str | None
) -> Iterator[pl.DataFrame]:
    """Evaluates `parts` on each `line` that is not blank or a comment. A null is an error."""
    line = pl.col("line")
    for first, text in stream.lines():
        rows = pl.LazyFrame({"line": split_lines(text)}).select(
            line.str.strip_chars(), (first + pl.int_range(pl.len())).alias(POSITION)
        )
        kept = rows.filter(line != "", ~line.str.contains(f"^(?:{comment})") if comment else True)
        parsed = kept.with_columns(parts).collect()
        if len(malformed := parsed.filter(pl.any_horizontal(pl.all().is_null()))):
            wrong = malformed.row(0, named=True)
            raise InputError(
                f"{stream.locate(wrong[POSITION])}: {quote(wrong['line'], 'the line')} is not of "
                f"the form '{form}'. Correct or remove the line."
            )
        yield parsed


_TRANSCRIPTS = {
    "kaldi": (r"(?P<id>\S+)\s*(?P<text>.*)", "id words", None),
    # sclite takes `{ a / b }` for a choice of words, which would be scored here as five.
    "trn": (
        r"(?P<text>(?:[^{]|\{[^/{}]*\})*?)\s*\((?P<id>[^()\s]+)[^()]*\)",
        "words (id), with no choices in braces",
        ";;",
    ),
}
"""For each format of transcripts: a line's pattern, its form in words, and a comment's mark."""


@dataclass(frozen=True)
class Transcripts(TextSource):
    """Speech transcripts with an utterance's id on each line: Kaldi's `text`, or sclite's `trn`."""

    form: str

    @staticmethod
    def open(stream: Stream, column: str, form: str) -> Transcripts:
        return Transcripts(stream.file, pa.schema({"id": TEXT, column: TEXT}), stream, form)

    def batches(self, wanted: Wanted) -> Iterator[pa.Table]:
        pattern, form, comment = _TRANSCRIPTS[self.form]
        parts = pl.col("line").str.extract_groups(f"^{pattern}$").struct.unnest()
        for rows in parsed_lines(self.stream, [parts], form, comment):
            columns = {n: plain(rows["id" if n == "id" else "text"].to_arrow()) for n in wanted}
            yield pa.table(columns | {POSITION: rows[POSITION].to_arrow()})
