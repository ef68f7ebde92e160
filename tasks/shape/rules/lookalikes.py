"""Texts and names that look alike and are not equal.

macOS saves text decomposed (NFD), and a system's or a slice's name may also have outer spaces.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import is_text, to_numpy
from saiten.metrics.base.facts import Fact, Facts
from saiten.metrics.base.kinds import Text, Texts
from saiten.metrics.text.unicode import normalized, unicode_forms
from saiten.tasks.plan.plan import Input, Rewrite, Ruling
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.shape.rules.rule import BoundMetric, Rule, leaves
from saiten.tasks.slices import tidied


class Composed(Rewrite):
    name = "nfc"

    def apply(self, values: pa.Array) -> pa.Array:
        return normalized(values, "nfc")


@dataclass(frozen=True)
class DecomposedSide(Rule):
    """Composes both sides if the references, or one system's predictions, are decomposed throughout
    and the other side is not. Any other text is left alone, as the reference tools leave it."""

    prediction: Input
    reference: Input
    several_systems: bool

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        prediction = metric.input("prediction", Text, Texts)
        reference = metric.input("reference", Text, Texts)
        if prediction and reference and metric.plan.settings.normalize is None:
            yield cls(prediction, reference, metric.plan.layout.system is not None)

    def count(self, partition: LoadedPartition) -> Facts:
        counts: dict[Fact, int] = {}
        names = [name or "" for name in partition.systems.dictionary.to_pylist()]
        for side in (self.prediction, self.reference):
            texts, rows = leaves(partition.values(side))
            if not is_text(texts.type):
                continue
            systems = to_numpy(partition.systems.indices)[rows]
            for form, mask in zip(("composed", "decomposed"), unicode_forms(texts), strict=True):
                sizes = np.bincount(systems[mask], minlength=len(names))
                counts |= {(form, n, side.name): size for n, size in zip(names, sizes, strict=True)}
        return Facts(counts)

    def refuted(self, facts: Facts, unseen_rows: int) -> bool:
        return not self.several_systems and len(facts.named("composed")) == 2

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        def systems(form: str, side: Input) -> set[str]:
            return {system for system, name in facts.named(form) if name == side.name}

        prediction, reference = self.prediction, self.reference
        if systems("composed", reference):
            odd = systems("decomposed", prediction) - systems("composed", prediction)
            if odd:
                yield self._ruling(prediction, min(odd), reference)
        elif systems("decomposed", reference) and systems("composed", prediction):
            yield self._ruling(reference, "", prediction)

    @staticmethod
    def _ruling(decomposed: Input, system: str, other: Input) -> Ruling:
        whose = f" of the system {system!r}" if system else ""
        return Ruling(
            f"Column {decomposed.quoted}{whose} is in decomposed Unicode and {other.quoted} is "
            "not, so both were composed (NFC).",
            rewrites=dict.fromkeys([decomposed.name, other.name], Composed()),
        )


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
