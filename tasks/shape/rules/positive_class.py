"""Two classes: which one is positive, and whether precision, recall and F1 are of that one."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from saiten.infra.buffers import is_list, is_text
from saiten.infra.errors import InputError
from saiten.metrics.base.facts import Fact, Facts
from saiten.metrics.classification.classes import count_widths, usual_width
from saiten.metrics.classification.kinds import Label, Scores
from saiten.metrics.classification.labels import Averaged, ConfusionMetric
from saiten.metrics.classification.names import (
    MISSING,
    WORDS,
    among,
    in_brackets,
    in_order,
    is_fraction,
)
from saiten.metrics.classification.options import LabelMetric
from saiten.metrics.classification.positive import positive_among, positive_of, stray_labels
from saiten.metrics.classification.selection import SelectionRate
from saiten.metrics.classification.spellings import spelling_key
from saiten.tasks.plan.plan import Input, Ruling
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.shape.rules.label_counts import (
    count_labels,
    label_input,
    labels_on,
    listed_labels,
)
from saiten.tasks.shape.rules.rule import BoundMetric, Rule


@dataclass(frozen=True)
class TwoClasses(Rule):
    """Counts the labels and the length of the scores, until it is clear that there are more."""

    reference: Input
    prediction: Input | None
    score: Input | None
    listed: tuple[str, ...]
    weight: str | None
    """A row of weight 0 is often padding, whose label is no class."""

    @classmethod
    def of_inputs(cls, metric: BoundMetric) -> Iterable[Self]:
        """None for sets of labels, which have no positive class."""
        reference, prediction = label_input(metric, "reference"), label_input(metric, "prediction")
        unit = getattr(metric.metric, "unit", "row")
        lists = any(is_list(metric.type_of(side)) for side in (reference, prediction) if side)
        if reference and (unit == "token" or (unit == "row" and not lists)):
            score, weight = metric.input("score", Scores), metric.plan.binding(metric.label).weight
            yield cls(reference, prediction, score, listed_labels(metric), weight)

    def columns(self) -> list[str]:
        return [] if self.listed else [*super().columns(), *filter(None, [self.weight])]

    def count(self, partition: LoadedPartition) -> Facts:
        if self.listed:
            return Facts()
        counts: dict[Fact, int] = {}
        weighted = partition.weights(self.weight) != 0 if self.weight else None
        for side in filter(None, (self.reference, self.prediction)):
            found = count_labels(partition, side, rows=weighted)
            as_text = is_text(partition.values(side).type)  # any other fraction is an invalid row
            counts |= {fact: n for fact, n in found.items() if as_text or not is_fraction(fact[1])}
        widths = count_widths(partition.values(self.score)) if self.score else {}
        return Facts(counts | {("width", str(width)): rows for width, rows in widths.items()})

    def refuted(self, facts: Facts, unseen_rows: int) -> bool:
        return len(_distinct(labels_on(facts, "reference"))) > 2

    def labels(self, facts: Facts, more: Iterable[str] = ()) -> list[str]:
        return _distinct([*labels_on(facts, "reference"), *labels_on(facts, "prediction"), *more])

    def width(self, facts: Facts) -> int:
        """How many scores a row has."""
        return usual_width({int(size): rows for (size,), rows in facts.named("width").items()}, 2)

    def positive(self, metric: BoundMetric, labels: Sequence[str]) -> dict[str, Any]:
        """The option that a metric needs, if the positive class is not the one that sorts last."""
        positive = positive_of(labels)
        if positive == labels[-1] or (positive and positive not in labels):
            return {}
        has_option = "positive" in type(metric.metric).model_fields
        if positive and has_option:
            return {"positive": positive}
        raise InputError(
            f"{metric.label} needs a positive class, and the two labels of column "
            f"{self.reference.quoted}{in_brackets(labels)} do not say which it is. "
            f"{'Name it with the option positive=, or list' if has_option else 'List'} both with "
            "--labels, the positive one second."
        )


class PositiveClass(TwoClasses):
    """Takes the positive class from the labels' names, and never from their order."""

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        own = metric.metric
        needed = isinstance(own, LabelMetric) and own.assumes_positive()
        return cls.of_inputs(metric) if needed and not listed_labels(metric) else ()

    def refuted(self, facts: Facts, unseen_rows: int) -> bool:
        labels = self.labels(facts)
        return len(labels) > 2 or (len(labels) == 2 and positive_of(labels) == labels[1])

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        labels, width = self.labels(facts), self.width(facts)
        if len(labels) != 2 or width > 2:
            return
        for metric in metrics:
            assert isinstance(metric.metric, LabelMetric)
            if width == 1 or not metric.metric.is_symmetric():
                yield Ruling(metrics=[metric.label], options=self.positive(metric, labels))


class BinaryAverage(TwoClasses):
    """Makes `average=binary` the default for a task with a positive class, as in scikit-learn."""

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        own = metric.metric
        if not isinstance(own, ConfusionMetric):
            return
        if isinstance(own, Averaged) and own.average == "macro" and not metric.is_set("average"):
            yield from cls.of_inputs(metric) if len(listed_labels(metric)) <= 2 else ()
        elif own.singles_out_a_class() and not (own.positive or own.threshold):
            yield from cls.of_inputs(metric)  # so that it takes stray labels as the default does

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        for metric in metrics:
            true = _distinct([*labels_on(facts, "reference"), *metric.stored_labels])
            strays = stray_labels(true, labels_on(facts, "prediction"))
            if options := self._options(facts, metric, strays):
                yield Ruling(self._note(facts, strays), [metric.label], options=options)

    def _note(self, facts: Facts, strays: set[str]) -> str | None:
        if not (strays and self.prediction):
            return None
        count = sum(facts["prediction", label] for label in strays)
        return (
            f"Predictions in column {self.prediction.quoted} that are neither of the two classes"
            f"{in_brackets(in_order(strays))}, scored as wrong and as not positive: {count:,}."
        )

    def _options(self, facts: Facts, metric: BoundMetric, strays: set[str]) -> dict[str, Any]:
        binary = {"average": "binary"} if isinstance(metric.metric, Averaged) else {}
        if listed := self.listed:
            if self.score:  # the second of --labels is the class of the score
                return binary if len(listed) == 2 else {}
            positive = positive_of(listed)
            return binary | {"positive": positive} if positive in listed else {}
        labels = self.labels(facts, () if self.score else metric.stored_labels)
        labels = in_order(set(labels) - strays)
        positive = positive_of(labels)
        if self.width(facts) > 2 or not (positive or (self.score and len(labels) == 2)):
            return {}
        return binary | (self.positive(metric, labels) or {"_found_positive": positive})


@dataclass(frozen=True)
class SelectedClass(Rule):
    """Finds the positive class in the predictions, for `selection_rate`, which reads only them."""

    prediction: Input

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        if (source := metric.input("prediction", Label)) and not metric.plan.context.labels:
            yield cls(source)

    def count(self, partition: LoadedPartition) -> Facts:
        return Facts(count_labels(partition, self.prediction))

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        labels, rows = labels_on(facts, "prediction"), Counter[str]()
        for label, count in labels.items():
            rows[spelling_key(label)] += count
        column = f"column {self.prediction.quoted}{in_brackets(in_order(labels))}"
        for metric in metrics:
            assert isinstance(metric.metric, SelectionRate)
            named = metric.metric.positive
            if not named and not (found := positive_among(rows or {"0": 1})):
                raise InputError(
                    f"{metric.label} needs a positive class, and the labels of {column} do not say "
                    "which it is. Name it with the option positive= or, for scores, add threshold=."
                )
            if not named:
                yield Ruling(metrics=[metric.label], options={"_found_positive": found})
            elif not _may_be_a_class(spelling_key(named), rows):
                raise InputError(
                    f"positive={named} is none of the labels of {column}. Correct it or, if the "
                    "class was never predicted, list all classes with --labels."
                )


def _may_be_a_class(label: str, predicted: Counter[str]) -> bool:
    """A model that predicts only one label may have selected no row."""
    return label in predicted or len(predicted) <= 1


def _distinct(labels: Iterable[str]) -> list[str]:
    """In order. Beside booleans, 0 and 1 are booleans too."""
    names = set(labels) - {MISSING}
    return in_order(names if names.isdisjoint(WORDS) else {among(name, WORDS) for name in names})
