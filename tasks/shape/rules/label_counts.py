"""How often each label occurs on either side, and the columns that this shows to hold no labels."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import pyarrow as pa

from saiten.infra.buffers import Array, is_list, to_numpy
from saiten.infra.errors import InputError
from saiten.infra.quoting import such_as
from saiten.metrics.base.facts import MAX_FACTS, Fact, Facts
from saiten.metrics.base.sums import find_cells, tally
from saiten.metrics.classification.kinds import FRACTION_REMEDY, Label, names_of, spread, where
from saiten.metrics.classification.names import (
    MISSING,
    among,
    in_brackets,
    in_order,
    is_fraction,
    is_numeral,
)
from saiten.metrics.classification.ratings import Rating
from saiten.metrics.classification.sequences import Tokens
from saiten.tasks.plan.plan import Input, Ruling
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.shape.rules.label_codings import find_recoding, unmatched
from saiten.tasks.shape.rules.rule import BoundMetric, Rule, labels_of

Counts: TypeAlias = Mapping[str, int]

_MANY = 20
"""Fewer distinct values than this are never taken for ids or free text."""
_FIRST_ROWS = 4096


def label_input(metric: BoundMetric, name: str) -> Input | None:
    """An input of labels, with a kind that depends on the column alone, so that all the rules and
    metrics that count its labels share the work."""
    if not (source := metric.input(name, Label)):
        return None
    has_lists = source.kind.plural and is_list(metric.type_of(source))
    plural = has_lists or isinstance(source.kind, Tokens)
    return replace(source, kind=Tokens() if plural else Label())


def listed_labels(metric: BoundMetric) -> tuple[str, ...]:
    """The canonical names of `--labels`, if it was given."""
    source = metric.input("reference", Label, Rating)
    return getattr(source and source.kind, "listed", None) or ()


def count_labels(
    partition: LoadedPartition, *sources: Input | None, rows: Array | None = None
) -> dict[Fact, int]:
    """The fact (input's name, label) for each label that occurs, in a mask of `rows` or in all.

    Of integers the rules ask only which ones occur, and in how many rows altogether. So once the
    first rows have shown them all, the other rows are counted under the first label, unread.
    """
    counts: dict[Fact, int] = {}
    for source in filter(None, sources):
        values = partition.read(source).values
        values = values if rows is None else values.filter(rows)
        labels = values.flatten() if is_list(values.type) else values
        codes, width = to_numpy(labels.indices), len(labels.dictionary)
        sizes = tally(codes[:_FIRST_ROWS], width)
        if width and sizes.all() and pa.types.is_integer(partition.values(source).type):
            sizes[0] += len(codes[_FIRST_ROWS:])
        else:
            sizes += tally(codes[_FIRST_ROWS:], width)
        counts |= {(source.name, n): size for n, size in zip(names_of(labels), sizes, strict=True)}
    return counts


def labels_on(facts: Facts, side: str) -> dict[str, int]:
    """One side's counts from `count_labels`, without the empty label."""
    return {label: count for (label,), count in facts.named(side).items() if label != MISSING}


def mostly_distinct(labels: Counts) -> bool:
    """Whether nearly every value occurs once. Of phrases, half of them are enough."""
    phrases = sum(" " in label for label in labels) > len(labels) / 2
    return len(labels) >= _MANY and len(labels) > (0.5 if phrases else 0.9) * sum(labels.values())


@dataclass(frozen=True)
class NotLabels(Rule):
    """Refuses placeholders, scores, ids, free text, and two sides that name different classes."""

    name = "labels"
    reference: Input
    prediction: Input | None
    prediction_is_list: bool
    ratings: bool = False
    """A rating that is never true still has its distance, so only another coding is refused."""

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        if listed_labels(metric) or getattr(metric.metric, "unit", None) == "entity":
            return
        prediction = metric.input("prediction", Label)
        if prediction and (reference := metric.input("reference", Label)):
            plural = isinstance(prediction.kind, Tokens) or is_list(metric.type_of(prediction))
            # Prose is judged as it was written, or a whole column of it would pass as empty.
            rewrites = tuple(rewrite for rewrite in prediction.rewrites if rewrite.name != "prose")
            yield cls(reference, replace(prediction, rewrites=rewrites), plural)
        elif ratings := metric.input("reference", Rating):
            rated = metric.input("prediction", Rating)
            prediction = replace(rated, kind=Label()) if rated else None
            yield cls(replace(ratings, kind=Label()), prediction, False, ratings=True)

    def count(self, partition: LoadedPartition) -> Facts:
        counts: dict[Fact, int] = {}
        for source in filter(None, (self.reference, self.prediction)):
            counts |= _count_by_system(partition, source)
        return Facts(counts | self._count_unmatched(partition, Facts(counts)))

    def _count_unmatched(self, partition: LoadedPartition, seen: Facts) -> dict[Fact, int]:
        """The fact ("pair", system, truth, prediction) for the labels that one side lacks here.
        A label that it lacks in all rows is one of those in every partition."""
        true, predicted = _by_system(seen, "reference"), _by_system(seen, "prediction")
        lost: set[str] = set()
        foreign: set[str] = set()
        for system in true.keys() | predicted.keys():
            lost |= unmatched(true.get(system, ()), predicted.get(system, ()))
            foreign |= unmatched(predicted.get(system, ()), true.get(system, ()))
        if not self.prediction or not (lost or foreign):
            return {}
        truth, said = (partition.read(side).values for side in (self.reference, self.prediction))
        if is_list(truth.type) or is_list(said.type):
            return {}
        rows = where(truth, lost.__contains__) | where(said, foreign.__contains__)
        return _count_rows("pair", [key.filter(rows) for key in (partition.systems, truth, said)])

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        true, predicted = _by_system(facts, "reference"), _by_system(facts, "prediction")
        classes = set().union(*true.values())
        if classes == {"-1"} and not any("-1" in labels for labels in predicted.values()):
            raise InputError(
                f"Every reference in column {self.reference.quoted} is -1, which marks a test set "
                "whose labels are hidden. Score a split that has labels or, if -1 is a class, "
                "list the classes with --labels."
            )
        complete = all(sum(map(len, side.values())) < MAX_FACTS for side in (true, predicted))
        pairs = facts.named("pair")
        for system, labels in predicted.items():
            if system not in true:
                continue
            if not self.ratings:
                self._refuse_scores(true[system], labels)
                if not self.prediction_is_list:
                    self._refuse_text_and_ids(true[system], labels, metrics)
            if not any(among(label, classes) in classes for label in labels):
                if complete and not self.ratings:
                    yield from self._nothing_shared(classes, labels, system)
            elif len(pairs) < MAX_FACTS:
                own = {(t, p): rows for (whose, t, p), rows in pairs.items() if whose == system}
                self._refuse_two_codings(find_recoding(classes, labels, own), system)

    def _refuse_two_codings(self, recoding: tuple[str, str] | None, system: str) -> None:
        if recoding and self.prediction:
            lost, foreign = recoding
            whose = f" of the system {system!r}" if system else ""
            raise InputError(
                f"Column {self.prediction.quoted}{whose} never holds one class of column "
                f"{self.reference.quoted}{in_brackets([lost])}, and often holds a label that is "
                f"never true{in_brackets([foreign])}, so the two seem to code the classes "
                "differently. Map one side onto the other with --column and a CASE expression. If "
                "those predictions are wrong, list all labels with --labels or pass --as-is labels."
            )

    def _refuse_scores(self, true: Counts, predicted: Counts) -> None:
        """Fractions are labels, as half stars are, where the other side has the same ones."""
        for source, own, other in (
            (self.prediction, predicted, true),
            (self.reference, true, predicted),
        ):
            fractions = [label for label in own if is_fraction(label) and label not in other]
            share = sum(map(own.__getitem__, fractions)) / sum(own.values())
            if source and share > (0.5 if any(map(is_fraction, other)) else 0.1):
                raise InputError(
                    f"Column {source.quoted} holds fractions that are no labels of the other side"
                    f"{such_as(fractions[0])}. {FRACTION_REMEDY}."
                )

    def _refuse_text_and_ids(
        self, true: Counts, predicted: Counts, metrics: Sequence[BoundMetric]
    ) -> None:
        """A table may well have one row for each class, so rare values alone are not enough."""
        assert self.prediction
        unknown = sum(count for label, count in predicted.items() if label not in true)
        unknown_share = unknown / sum(predicted.values())
        # Accuracy is right for any values that can match, but an average over classes is not.
        allowed = 0.5 if all(metric.metric.name == "accuracy" for metric in metrics) else 0.1
        if not all(map(is_numeral, true)) and unknown_share > allowed:
            suspects = [(self.reference, true), (self.prediction, predicted)]
        elif len(true) >= 10 * len(predicted):
            suspects = [(self.reference, true)]
        else:
            suspects = [(self.prediction, predicted)] if len(predicted) >= 2 * len(true) else []
        for source, labels in suspects:
            if mostly_distinct(labels):
                raise InputError(
                    f"Most values of column {source.quoted} occur once{such_as(min(labels))}, and "
                    f"{labels_of(metrics)} would count each as a class. For free text use token_f1 "
                    f"or exact_match, and for ids name another --{source.name}. If they are "
                    "classes, list them with --labels or pass --as-is labels."
                )

    def _nothing_shared(self, true: set[str], predicted: Counts, system: str) -> Iterable[Ruling]:
        """A side with one label may belong to a model that is always wrong."""
        assert self.prediction
        whose = f" of the system {system!r}" if system else ""
        finding = (
            f"No label{whose} in column {self.prediction.quoted}{in_brackets(in_order(predicted))} "
            f"occurs in column {self.reference.quoted}{in_brackets(in_order(true))}"
        )
        if len(true) > 1 and len(predicted) > 1:
            raise InputError(
                f"{finding}. Map one side onto the other with --column and a CASE expression. If "
                "the predictions are all wrong, list the classes with --labels."
            )
        if all(map(is_numeral, true)) != all(map(is_numeral, predicted)):
            yield Ruling(f"{finding}, so every row was scored as wrong.")


def _count_by_system(partition: LoadedPartition, source: Input) -> dict[Fact, int]:
    """The fact (input's name, system, label) for each label that a system has."""
    systems = partition.systems
    if len(systems.dictionary) == 1:
        system = systems.dictionary[0].as_py() or ""
        counts = count_labels(partition, source)
        return {(source.name, system, fact[1]): count for fact, count in counts.items()}
    labels, owners = spread(partition.read(source).values)
    return _count_rows(source.name, [systems.take(owners), labels])


def _count_rows(name: str, keys: Sequence[pa.Array]) -> dict[Fact, int]:
    """The fact (name, system, ...) for each combination of keys, of which the system is first."""
    cells = find_cells(keys, len(keys[0]))
    names = (key.take(cells.first_rows).dictionary_decode().to_pylist() for key in keys)
    rows = zip(*names, tally(cells.of_row, len(cells)).tolist(), strict=True)
    return {(name, system or "", *labels): count for system, *labels, count in rows}


def _by_system(facts: Facts, side: str) -> dict[str, Counter[str]]:
    systems: dict[str, Counter[str]] = defaultdict(Counter)
    for (system, label), count in facts.named(side).items():
        if label != MISSING:
            systems[system][label] = count
    return dict(systems)
