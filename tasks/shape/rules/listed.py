"""References that were stored as the text of a list: `"['Oslo', 'Christiania']"`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from saiten.infra.buffers import is_text
from saiten.metrics.base.facts import Facts
from saiten.metrics.base.kinds import Text, Texts
from saiten.tasks.plan.plan import Input, Rewrite, Ruling
from saiten.tasks.read.formats.lists import texts_in
from saiten.tasks.read.tables.spelled_lists import RULE, count_predicted_lists, lists_are_answers
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.shape.rules.printed import PrintedColumn
from saiten.tasks.shape.rules.rule import BoundMetric, Rule

_LISTS = pa.large_list(pa.large_string())


class Listed(Rewrite):
    name = "lists"

    def apply(self, values: pa.Array) -> pa.Array:
        lists = ((cell, texts_in(cell)) for cell in values.to_pylist())
        return pa.array([[cell] if items is None else items for cell, items in lists], _LISTS)

    def type_after(self, dtype: pa.DataType) -> pa.DataType:
        return _LISTS


@dataclass(frozen=True)
class ListedReferences(Rule):
    """Reads several references, where every cell that is not empty spells a list of texts.

    A column of nothing but lists of one is left to `PrintedColumn`.
    """

    name = RULE
    prediction: Input
    reference: Input

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        prediction, reference = metric.input("prediction", Text), metric.input("reference", Texts)
        if not (prediction and reference) or PrintedColumn.name in metric.plan.settings.as_is:
            return
        if is_text(metric.type_of(prediction)) and is_text(metric.type_of(reference)):
            yield cls(prediction, reference)

    def count(self, partition: LoadedPartition) -> Facts:
        others = 0
        for value in partition.values(self.reference):
            if (cell := value.as_py()) and cell.strip():
                if (items := texts_in(cell)) is None:
                    return Facts({"plain": 1})
                others += len(items) != 1
        predicted = count_predicted_lists(partition.values(self.prediction))
        return Facts.merge([predicted, Facts({"not of one": others})])

    def refuted(self, facts: Facts, unseen_rows: int) -> bool:
        return facts["plain"] > 0

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        if facts["not of one"] and not lists_are_answers(facts, self.reference.quoted):
            yield Ruling(
                f"Column {self.reference.quoted} spells lists, whose items were read as the "
                "references.",
                rewrites={self.reference.name: Listed()},
            )
