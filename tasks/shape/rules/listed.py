"""References or labels that were stored as the text of a list: `"['Oslo', 'Christiania']"`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from saiten.infra.buffers import is_text
from saiten.metrics.base.facts import Facts
from saiten.metrics.base.kinds import Text, Texts
from saiten.metrics.classification.kinds import Labels
from saiten.tasks.plan.plan import Input, Rewrite, Ruling
from saiten.tasks.read.formats.lists import texts_in
from saiten.tasks.read.stage import count_predicted_lists, lists_are_answers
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


class ListedOrNull(Listed):
    def apply(self, values: pa.Array) -> pa.Array:
        cells = values.dictionary_encode()
        lists = pa.array(map(texts_in, cells.dictionary.to_pylist()), _LISTS)
        return lists.take(cells.indices)


@dataclass(frozen=True)
class ListedLabels(Rule):
    """Reads lists of labels or tags, as from CSV, where every cell that is not empty spells one.

    A column of nothing but lists of one is left to `PrintedColumn`.
    """

    name = PrintedColumn.name
    source: Input

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        for source in metric.inputs():
            if isinstance(source.kind, Labels) and is_text(metric.type_of(source)):
                yield cls(source)

    def count(self, partition: LoadedPartition) -> Facts:
        texts, others = partition.values(self.source), 0
        for some in (texts[:1], texts):  # the first row usually settles it
            for value in some.unique():
                if (cell := value.as_py()) and cell.strip():
                    if (items := texts_in(cell)) is None:
                        return Facts({"plain": 1})
                    others += len(items) != 1
        return Facts({"not of one": others})

    def refuted(self, facts: Facts, unseen_rows: int) -> bool:
        return facts["plain"] > 0

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        if facts["not of one"]:
            yield Ruling(
                f"Column {self.source.quoted} spells lists, whose items were read as the labels.",
                rewrites={self.source.name: ListedOrNull()},
            )


@dataclass(frozen=True)
class ListedReferences(Rule):
    """Reads several references, where every cell that is not empty spells a list of texts.

    A column of nothing but lists of one is left to `PrintedColumn`.
    """

    name = "lists"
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
        predicted = Facts({**count_predicted_lists(partition.values(self.prediction))})
        return Facts.merge([predicted, Facts({"not of one": others})])

    def refuted(self, facts: Facts, unseen_rows: int) -> bool:
        return facts["plain"] > 0

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        if facts["not of one"] and not lists_are_answers(facts.counts, self.reference.quoted):
            yield Ruling(
                f"Column {self.reference.quoted} spells lists, whose items were read as the "
                "references.",
                rewrites={self.reference.name: Listed()},
            )
