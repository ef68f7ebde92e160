"""Runs and relevance judgements (qrels) with a line for each query and document.

TREC's have six and four fields. MS MARCO's runs and BEIR's qrels have three.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import polars as pl
import pyarrow as pa

from saiten.infra.buffers import plain
from saiten.infra.errors import InputError
from saiten.infra.quoting import private
from saiten.tasks.read.formats.columns import TEXT
from saiten.tasks.read.formats.lines import parsed_lines
from saiten.tasks.read.formats.source import POSITION, ItemSource, Wanted
from saiten.tasks.read.formats.streams import Stream, TextSource

RUN = r"(?i)\S+\s+Q?0\s+\S+\s+\S+\s+[-+.\dE]+\s+\S.*"
QRELS = r"(?i)\S+\s+(?:Q?0|[\d.]+)\s+\S+\s+-?\d+(?:\.0)?"
SHORT = r"\S+\s+\S+\s+-?\d+(?:\.0)?"
BEIR_HEADER = r"query-id\s+corpus-id\s+score"


def _fields() -> tuple[pl.Expr, pl.Expr]:
    """An item's document, and its score, rank or grade."""
    return pl.col("item").struct.field("id"), pl.col("item").struct.field("n")


def looks_like(pattern: str, head: bytes) -> bool:
    """Whether half the first lines match. A malformed line should not change the format."""
    matches = [bool(re.fullmatch(pattern, line)) for line in _sample(head)]
    return 2 * sum(matches) >= max(len(matches), 1)


def _sample(head: bytes) -> list[str]:
    lines = (line.strip() for line in head.decode().split("\n", 1_000))
    return list(islice((x for x in lines if x and not re.match(f"#|{BEIR_HEADER}", x)), 20))


@dataclass(frozen=True)
class _Trec(ItemSource, TextSource):
    form: str
    """A line's fields, as the format's manual names them."""

    def batches(self, wanted: Wanted) -> Iterator[pa.Table]:
        names, fields = self.form.split(), pl.col("line").str.extract_all(r"[^ \t]+")
        count = fields.list.len()
        text = fields.list.get(-1 if len(names) < 6 else 4, null_on_oob=True)
        number = pl.when(count == len(names)).then(
            text.str.strip_suffix(".0").cast(pl.Int64, strict=False)
        )
        if "score" in names:  # more fields may follow the tag
            number = pl.when(count >= len(names)).then(
                text.cast(pl.Float64, strict=False).fill_nan(None)
            )
        document = fields.list.get(names.index("document"), null_on_oob=True)
        parts = [fields.list.first().alias("query"), document.alias("id"), number.alias("n")]
        for rows in parsed_lines(self.stream, parts, self.form, f"#|{BEIR_HEADER}"):
            query, *item = (plain(rows[name].to_arrow()) for name in ("query", "id", "n"))
            items = pa.StructArray.from_arrays(item, ["id", "n"])
            columns = {name: query if name == "id" else items for name in wanted}
            yield pa.table(columns | {POSITION: rows[POSITION].to_arrow()})


@dataclass(frozen=True)
class TrecRun(_Trec):
    tag: str
    """The run's name for itself, on its first line."""

    @staticmethod
    def open(stream: Stream) -> TrecRun:
        short = looks_like(SHORT, head := stream.head())
        form = "query document rank" if short else "query Q0 document rank score tag"
        tag = next((words[5] for words in map(str.split, _sample(head)) if len(words) > 5), "")
        schema = pa.schema([("id", TEXT), ("prediction", pa.large_list(TEXT))])
        return TrecRun(stream.file, schema, stream, form, tag)

    def arrange(self, items: pl.DataFrame, locate: Callable[[int], str]) -> pl.DataFrame:
        """Sorts by score and then by document id, both descending, as trec_eval does."""
        document, number = _fields()
        if "score" in self.form:
            return items.sort("group", number, document, descending=True).with_columns(
                item=document
            )
        items = items.sort("group", number)
        expected = (number.first().clip(0, 1) + pl.int_range(pl.len())).over("group")
        if len(misranked := items.filter(expected != number)):
            where = locate(misranked["row"][0])
            raise InputError(
                f"{where}: the third field is a rank, but this query's do not count 1, 2, 3 "
                "and so on. Remove repeated lines or, if these are scores, write TREC's six fields."
            )
        return items.with_columns(item=document)


@dataclass(frozen=True)
class Qrels(_Trec):
    @staticmethod
    def open(stream: Stream) -> Qrels:
        form = (
            "query document grade" if looks_like(SHORT, stream.head()) else "query 0 document grade"
        )
        judgements = pa.large_list(pa.struct([("id", TEXT), ("grade", pa.int64())]))
        return Qrels(stream.file, pa.schema([("id", TEXT), ("relevant", judgements)]), stream, form)

    def arrange(self, items: pl.DataFrame, locate: Callable[[int], str]) -> pl.DataFrame:
        """A judgement may be repeated, but not contradicted."""
        document, number = _fields()
        items = items.filter(pl.struct("group", document, number).is_first_distinct())
        again = items.filter(~pl.struct("group", document).is_first_distinct())
        if len(again):
            row, item = again.select("row", "item").row(0)
            named = private(f" {item['id']!r}")
            raise InputError(
                f"{locate(row)}: the document{named} already has another grade "
                "for this query. Keep one of the two lines."
            )
        return items.with_columns(item=pl.struct(id=document, grade=number)).sort("group", document)
