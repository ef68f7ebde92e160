"""Systems and slices whose names differ by outer spaces or Unicode form."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import pyarrow.compute as pc

from saiten.metrics.base.facts import Fact, Facts
from saiten.tasks.plan.plan import Ruling
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.shape.rules.rule import BoundMetric, Rule
from saiten.tasks.slices import tidied


@dataclass(frozen=True)
class UntidyNames(Rule):
    """Says which columns' names were tidied. `Layout.names` does that wherever rows are grouped."""

    name = "names"

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        return [cls()] if metric.plan.layout.group_columns else []

    def count(self, partition: LoadedPartition) -> Facts:
        layout = partition.layout
        systems = [{layout.system: layout.system}] if layout.system else []
        counts: dict[Fact, int] = {}
        for slicing in [*systems, *layout.slicings]:
            _, stored = partition.as_stored(slicing.values())
            for name, texts in zip(slicing, stored, strict=True):
                if (names := tidied(texts)) is not texts:
                    changed = pc.not_equal(names.dictionary_decode(), texts.dictionary_decode())
                    counts["untidy", name] = changed.true_count
        return Facts(counts)

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        for (column,) in facts.named("untidy"):
            yield Ruling(
                f"The names in column {column!r} were read without their outer spaces, and in "
                "composed Unicode."
            )
