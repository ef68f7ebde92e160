"""Columns of JSON: a model's replies, which may hold more than the document, or records."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from saiten.infra.buffers import Array, is_list, is_text, to_numpy
from saiten.metrics.answers.reasoning import after_reasoning
from saiten.metrics.base.kinds import Column, Invalid, Kind
from saiten.metrics.base.metric import Context, Metric, Totals
from saiten.metrics.structured.parsing import MAX_DEPTH, parse
from saiten.metrics.structured.records import as_json
from saiten.metrics.text.unicode import rewrite

_FENCE = "```"
_LANGUAGE = r"^(?i:json[5cl]?\b|[a-z][\w+-]*[ \t]*\r?\n)"
_SPACES = " \t\r\n\ufeff"


@dataclass(frozen=True)
class Json(Kind):
    """One text a row, which is JSON unless it is broken. Null is read as empty text.

    A reply loses its reasoning and its code fence. Records are written as JSON.
    """

    description = "JSON text or a record in each row"
    documents = True

    def accepts(self, dtype: pa.DataType) -> bool:
        return dtype not in (pa.binary(), pa.large_binary())

    def read(self, name: str, values: pa.Array) -> Column:
        if not is_text(values.type):
            return Column(as_json(values).fill_null(""))
        texts = values.fill_null("") if values.null_count else values
        found = after_reasoning(texts)
        reasoned = found.closed | found.unclosed
        if not reasoned.any():
            return Column(unfenced(texts))
        # In a text that is JSON as it stands, the tags are inside a string.
        reasoned[reasoned] = parse(unfenced(texts.filter(reasoned))).broken
        facts = {"reasoning": found.closed, "unfinished": found.unclosed}
        # Reasoning that never closes stays as it is, and so is broken.
        answers = pc.if_else(reasoned & ~found.unclosed, found.texts, texts)
        counts = {fact: int((rows & reasoned).sum()) for fact, rows in facts.items()}
        return Column(unfenced(answers), facts=counts)


JSON = Json()


def broken_reference(broken: Array) -> Invalid:
    return Invalid("reference", broken, f"which is not JSON of up to {MAX_DEPTH} levels")


def unfenced(texts: pa.LargeStringArray) -> pa.LargeStringArray:
    """Each text that is one Markdown code block, as what the block holds.

    >>> unfenced(pa.array(['```json\\n[1]\\n```', 'See ```[1]```'], pa.large_string())).to_pylist()
    ['[1]', 'See ```[1]```']
    """
    texts = pc.utf8_trim(texts, _SPACES)
    fenced = to_numpy(pc.and_(pc.starts_with(texts, _FENCE), pc.ends_with(texts, _FENCE)))
    return rewrite(texts, fenced, _inside_fence)


def _inside_fence(texts: pa.Array) -> pa.Array:
    inside = pc.replace_substring_regex(
        pc.ascii_trim(texts, "`"), _LANGUAGE, "", max_replacements=1
    )
    return pc.ascii_trim(inside, _SPACES[:-1])


class JsonMetric(Metric):
    """The mean of a `score` that compares two documents. Broken predictions are counted."""

    is_share = is_fraction = True

    nulls: Literal["value", "absent"] = Field(
        "value",
        description="Whether a key with null differs from no key. Unless it is given: absent if a "
        "side is a column of records, as in Parquet, which cannot tell the two apart.",
    )

    def settle(self, context: Context) -> Self:
        records = holds_records(context, "prediction") or holds_records(context, "reference")
        return self.defaulting(nulls="absent") if records else self

    def value(self, totals: Totals) -> Array:
        return totals.mean(self.share_column() or "score")

    def details(self, totals: Totals) -> dict[str, Any]:
        return {"broken": int(totals["broken"])}


def holds_records(context: Context, role: str) -> bool:
    """Whether an input has structs, in which a key that a row lacks has become a null."""
    dtype = context.types.get(role, pa.null())
    while pa.types.is_map(dtype) or is_list(dtype):
        dtype = dtype.item_type if pa.types.is_map(dtype) else dtype.value_type
    return pa.types.is_struct(dtype)
