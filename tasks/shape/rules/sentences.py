"""Has ROUGE-Lsum find the sentences of a column that does not put them on lines."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from saiten.infra.buffers import to_numpy
from saiten.metrics.base.facts import Fact, Facts
from saiten.metrics.base.kinds import Text, Texts
from saiten.metrics.text.sentences import line_breaks
from saiten.tasks.plan.plan import Input, Ruling
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.shape.rules.language import first_texts
from saiten.tasks.shape.rules.rule import BoundMetric, Rule, labels_of

_FACTS = "lines", "runs_on"
_STRAY = 0.1
"""A model that writes running text still starts a paragraph now and then. A column has no lines
while the rows that have them are under this share of the rows whose sentences run on."""


@dataclass(frozen=True)
class RunningText(Rule):
    """Each system's predictions are judged apart, since one may write lines and another not. The
    references are the data set's, and are judged as one column."""

    prediction: Input
    reference: Input
    several_systems: bool

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        if metric.metric.name != "rougeLsum" or metric.is_set("split_sentences"):
            return
        prediction, reference = metric.input("prediction", Text), metric.input("reference", Texts)
        if prediction and reference:
            yield cls(prediction, reference, metric.plan.layout.system is not None)

    def count(self, partition: LoadedPartition) -> Facts:
        counts: Counter[Fact] = Counter()
        systems = partition.systems.dictionary.fill_null("").to_pylist()
        predictions = line_breaks(partition.read(self.prediction).values)
        references = line_breaks(first_texts(partition.read(self.reference).values))
        for fact, rows in zip(_FACTS, predictions, strict=True):
            by_system = np.bincount(to_numpy(partition.systems.indices)[rows]).tolist()
            for system, count in zip(systems, by_system, strict=False):
                counts[fact, "prediction", system] += count
        for fact, rows in zip(_FACTS, references, strict=True):
            counts[fact, "reference", ""] = int(rows.sum())
        return Facts(counts)

    def refuted(self, facts: Facts, unseen_rows: int) -> bool:
        return not self.several_systems and all(
            facts["lines", side, ""] >= _STRAY * (facts["runs_on", side, ""] + unseen_rows)
            for side in ("prediction", "reference")
        )

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        columns = {
            (self.prediction if side == "prediction" else self.reference).quoted
            for (side, system), count in facts.named("runs_on").items()
            if facts["lines", side, system] < _STRAY * count
        }
        if columns:
            note = (
                f"Some texts of {' and '.join(sorted(columns))} have several sentences on one "
                f"line, so {labels_of(metrics)} splits them, as with split_sentences=true."
            )
            yield Ruling(note, options={"split_sentences": True})
