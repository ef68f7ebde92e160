"""Labels that are spelled in several ways, and texts that stand for no label: `NA`, or prose."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from saiten.infra.buffers import is_list, is_text, list_buffers
from saiten.infra.errors import InputError
from saiten.infra.quoting import private, quote, such_as
from saiten.metrics.base.facts import MAX_FACTS, Facts
from saiten.metrics.classification.decisions import Confusion
from saiten.metrics.classification.kinds import Scores, encode, names_of
from saiten.metrics.classification.labels import Averaged
from saiten.metrics.classification.names import (
    DIGITS,
    MISSING,
    PROSE,
    among,
    in_brackets,
    in_order,
    is_integer,
    is_numeral,
)
from saiten.metrics.classification.prose import NameStyle
from saiten.metrics.classification.sequences import Tokens, split_tokens
from saiten.metrics.classification.spellings import (
    by_spelling_key,
    class_number,
    marks_no_value,
    spelling_key,
)
from saiten.tasks.plan.plan import Input, Rewrite, Ruling
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.shape.rules.label_counts import (
    NotLabels,
    count_labels,
    label_input,
    labels_on,
    listed_labels,
    mostly_distinct,
)
from saiten.tasks.shape.rules.rule import BoundMetric, Rule


@dataclass(frozen=True)
class Renaming(Rewrite):
    plural: bool
    """Whether a row holds several labels, in a list or with spaces between."""

    @abstractmethod
    def renamed(self, names: Sequence[str]) -> list[str]:
        """The label that each of these canonical names is read as."""

    def apply(self, values: pa.Array) -> pa.Array:
        if not self.plural:
            return self._respelled(values)
        lists = split_tokens(values)
        items, offsets = list_buffers(lists)
        return pa.LargeListArray.from_arrays(offsets, self._respelled(items), mask=lists.is_null())

    def type_after(self, dtype: pa.DataType) -> pa.DataType:
        return pa.large_list(pa.large_string()) if self.plural else pa.large_string()

    def _respelled(self, values: pa.Array) -> pa.Array:
        labels = encode(values)
        return pa.array(self.renamed(names_of(labels)), pa.large_string()).take(labels.indices)


@dataclass(frozen=True)
class Respelled(Renaming):
    name = "labels"
    changes: tuple[tuple[str, str], ...]
    """Pairs of a canonical name and the label that it is read as."""

    def renamed(self, names: Sequence[str]) -> list[str]:
        changes = dict(self.changes)
        return [changes.get(name, name) for name in names]


@dataclass(frozen=True)
class WithoutProse(Renaming):
    name = "prose"
    style: NameStyle

    def renamed(self, names: Sequence[str]) -> list[str]:
        return [PROSE if self.style.is_prose(name) else name for name in names]


class EmptyIsNoClass(Rewrite):
    """Changes no value. It shows in the signature of an average that left out empty predictions."""

    name = "empty"

    def apply(self, values: pa.Array) -> pa.Array:
        return values


@dataclass(frozen=True)
class LabelSpellings(Rule):
    """Reads a label as the one class that it respells. The classes are `--labels`, or else the
    references' labels."""

    name = "spellings"
    reference: Input
    prediction: Input | None
    listed: tuple[str, ...]

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        reference, prediction = label_input(metric, "reference"), label_input(metric, "prediction")
        types = [metric.type_of(source) for source in (reference, prediction) if source]
        if reference and any(is_text(t.value_type if is_list(t) else t) for t in types):
            yield cls(reference, prediction, listed_labels(metric))

    def count(self, partition: LoadedPartition) -> Facts:
        return Facts(count_labels(partition, self.reference, self.prediction))

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        true, predicted = labels_on(facts, "reference"), labels_on(facts, "prediction")
        if len(true) >= MAX_FACTS - 1:  # some were not kept, so a match may not be the only one
            return
        classes = self.listed or _without_marks(true)
        if not self.listed and not mostly_distinct(true):
            self._refuse_two_spellings(classes, predicted, metrics)
        for source, labels in ((self.reference, true), (self.prediction, predicted)):
            if source and (changes := self._changes(labels, classes)):
                rewrite = Respelled(isinstance(source.kind, Tokens), tuple(changes.items()))
                yield Ruling(_note(source, changes), rewrites={source.name: rewrite})
        if facts["prediction", MISSING] and not self.listed:
            averages = [metric.label for metric in metrics if _averages_single_labels(metric)]
            yield Ruling(metrics=averages, rewrites={"prediction": EmptyIsNoClass()})
        if not self.listed:
            yield from self._hide_prose(classes, predicted, metrics)

    def _hide_prose(
        self, classes: Collection[str], predicted: Mapping[str, int], metrics: Sequence[BoundMetric]
    ) -> Iterable[Ruling]:
        """For the metrics that count by class. To the others prose is wrong as it stands."""
        by_class = [m.label for m in metrics if isinstance(m.metric.statistic(), Confusion)]
        if not (self.prediction and by_class) or NotLabels.name in metrics[0].plan.settings.as_is:
            return
        if not (strangers := predicted.keys() - classes):
            return
        style, plural = NameStyle.of(classes), isinstance(self.prediction.kind, Tokens)
        if prose := set(
            filter(style.is_prose, strangers - self._changes(strangers, classes).keys())
        ):
            yield Ruling(
                f"Predictions in column {self.prediction.quoted} that are free text"
                f"{such_as(min(prose))}, scored as wrong and as "
                f"{'one label' if plural else 'no class'}: {sum(predicted[p] for p in prose):,}.",
                by_class,
                rewrites={"prediction": WithoutProse(plural, style)},
            )

    def _changes(self, labels: Collection[str], classes: Collection[str]) -> dict[str, str]:
        """What each label that is no class is read as, where that is certain."""
        known, spellings = set(classes), by_spelling_key(classes)
        numeric = bool(known) and all(map(is_numeral, known))
        strangers = [label for label in labels if among(label, known) not in known]
        changes = self._numbered(strangers, known)
        for label in strangers:
            if not label.strip() or (numeric and marks_no_value(label)):
                changes[label] = MISSING
            elif len(matches := spellings.get(spelling_key(label), [])) == 1:
                changes.setdefault(label, matches[0])
        return changes

    def _numbered(self, labels: Iterable[str], classes: set[str]) -> dict[str, str]:
        """`LABEL_3` is the class 3, or the fourth of `--labels` that are not numbered from 0."""
        numbers = {label: n for label in labels if (n := class_number(label)) is not None}
        values = [int(digit) for c in classes if is_integer(digit := among(c, DIGITS))]
        if not numbers or any(class_number(name) is not None for name in classes):
            return {}
        if self.listed and (len(values) < len(classes) or min(values) != 0):
            return {label: self.listed[n] for label, n in numbers.items() if n < len(self.listed)}
        if not values or len(values) < len(classes):
            return {}
        from_one = min(values) > 0 and max(values) > max(1, *numbers.values())
        if from_one or (min(values) < 0 and len(values) > 1):
            raise InputError(
                f"The predicted classes are numbered from 0{such_as(min(numbers))}, and the labels "
                f"in column {self.reference.quoted}{in_brackets(in_order(classes))} may not be. "
                "List them in the model's order with --labels."
            )
        return {label: among(str(number), classes) for label, number in numbers.items()}

    def _refuse_two_spellings(
        self, classes: Collection[str], predicted: Collection[str], metrics: Sequence[BoundMetric]
    ) -> None:
        """A model that tells two spellings apart, as `a` and `A`, shows that they are classes. So
        does a list with a score for each."""
        groups = {
            key: group
            for key, group in by_spelling_key(classes).items()
            if len({among(label, DIGITS) for label in group}) > 1
        }
        if any(sum(label in predicted for label in group) > 1 for group in groups.values()):
            return
        if self.prediction:
            keys = set(map(spelling_key, predicted)) if groups else set()
            groups = {key: group for key, group in groups.items() if key in keys}
        elif all((s := m.input("score", Scores)) and is_list(m.type_of(s)) for m in metrics):
            return
        if groups:
            raise InputError(
                f"Column {self.reference.quoted} has labels that differ only in spelling"
                f"{in_brackets(min(groups.values()))}, and may be one class or several. List the "
                "classes with --labels: one spelling to merge them, or each to keep them apart."
            )


def _without_marks(labels: Collection[str]) -> list[str]:
    """`NA` is a missing value among numbers. Among names it may be North America."""
    filled = [label for label in labels if label.strip()]
    real = [label for label in filled if not marks_no_value(label)]
    return real if real and all(map(is_numeral, real)) else filled


def _averages_single_labels(metric: BoundMetric) -> bool:
    source = label_input(metric, "prediction")
    return isinstance(metric.metric, Averaged) and not (source and isinstance(source.kind, Tokens))


def _note(source: Input, changes: Mapping[str, str]) -> str:
    respelled = {old: new for old, new in changes.items() if new != MISSING}
    marks = sorted(changes.keys() - respelled.keys())
    done = []
    if respelled:
        old, new = min(respelled.items())
        example = private(f" ({quote(old)} as {quote(new)})")
        done.append(f"other spellings of a class were read as that class{example}")
    if marks:
        done.append(f"marks of a missing value{in_brackets(marks)} were read as null")
    return f"In column {source.quoted}, {', and '.join(done)}."
