"""Speech transcripts with an utterance's id on each line: Kaldi's `text`, and sclite's `trn`."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl
import pyarrow as pa

from saiten.infra.buffers import plain
from saiten.tasks.read.formats.lines import parsed_lines
from saiten.tasks.read.formats.source import POSITION, Wanted
from saiten.tasks.read.formats.streams import TextSource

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
