"""Columns of `t` and `f`, as Postgres writes booleans, and of `true` and `false` among numbers.

These are rewritten for each metric, and not by the readers, because stored runs have hashed the
references as they were written.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl
import pyarrow as pa

from saiten.infra.buffers import is_list, is_text
from saiten.infra.parsing import BOOLEANS, TextType, cleaned
from saiten.metrics.base.facts import Fact, Facts
from saiten.metrics.base.kinds import Number
from saiten.metrics.classification.kinds import Label, Scores
from saiten.tasks.plan.plan import Input, Rewrite, Ruling
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.shape.rules.rule import BoundMetric, Rule

_SAMPLE_ROWS = 100
_FORMS = {"t": "letter", "f": "letter", "true": "word", "false": "word"}
_FORMS |= dict.fromkeys(["0", "1", "0.0", "1.0"], "digit")


class AsBooleans(Rewrite):
    name = "booleans"

    def apply(self, values: pa.Array) -> pa.Array:
        return TextType("boolean").parse(values, "UTC").to_arrow()

    def type_after(self, dtype: pa.DataType) -> pa.DataType:
        return pa.bool_()


@dataclass(frozen=True)
class BooleanText(Rule):
    """Reads a whole column of such text as booleans, where a metric needs numbers, or where the
    labels on the other side are 0 and 1, or true and false."""

    name = "spellings"
    source: Input
    other_side: Input | None
    """For labels, those that they are compared with."""

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        texts = [source for source in metric.inputs() if is_text(metric.type_of(source))]
        yield from (cls(text, None) for text in texts if isinstance(text.kind, Number | Scores))
        sides = metric.input("reference", Label), metric.input("prediction", Label)
        for source, other in (sides, sides[::-1]):
            if source and other and source in texts and not is_list(metric.type_of(other)):
                yield cls(source, other)

    def count(self, partition: LoadedPartition) -> Facts:
        values = partition.values(self.source)
        if not set(_distinct(values[:_SAMPLE_ROWS])) <= BOOLEANS.keys():
            return Facts({("source", "other"): 1})
        sides = {"source": values}
        sides |= {"other side": partition.values(self.other_side)} if self.other_side else {}
        counts: dict[Fact, int] = {
            (side, _FORMS.get(text, "other")): 1
            for side, column in sides.items()
            for text in _distinct(column)
        }
        return Facts(counts)

    def refuted(self, facts: Facts, unseen_rows: int) -> bool:
        if facts["source", "other"] or facts["source", "digit"]:
            return True
        # Two sides that both have the letters already agree, and labels know the words.
        return bool(self.other_side and (facts["other side", "letter"] or facts["source", "word"]))

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        needed = not self.other_side or facts["other side", "digit"] or facts["other side", "word"]
        if needed and facts.named("source") and not self.refuted(facts, 0):
            note = f"Column {self.source.quoted} spells booleans, which were read as 1 and 0."
            yield Ruling(note, rewrites={self.source.name: AsBooleans()})


def _distinct(values: pa.Array) -> list[str]:
    """In lower case, and without the marks of a missing value."""
    return cleaned(pl.Series(values).unique()).drop_nulls().to_list()
