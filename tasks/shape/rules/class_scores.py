"""Scores that may belong to other classes than those they would be matched with."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from saiten.infra.buffers import Array, is_list, is_text, to_numpy
from saiten.infra.errors import InputError
from saiten.metrics.base.facts import Fact, Facts
from saiten.metrics.classification.classes import usual_width
from saiten.metrics.classification.kinds import (
    Label,
    Scores,
    is_flag,
    names_of,
    places_in,
    spread,
    where,
)
from saiten.metrics.classification.names import MISSING, among, in_order, is_integer
from saiten.tasks.plan.plan import Input, Ruling
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.shape.rules.label_counts import listed_labels
from saiten.tasks.shape.rules.rule import BoundMetric, Rule, labels_of

_CLEARLY = 1.5
"""One order fits clearly better if it gives the top score to this many times more true labels."""
_ENOUGH_ROWS = 20
_FIRST_ROWS = 4096
_SEPARATED = 0.8
"""Cohen's d of a large effect, which is an AUC of about 0.71."""


@dataclass(frozen=True)
class ClassOrder(Rule):
    """Numbers index a list of scores by value, and from 0. This refuses where the labels leave
    another order open and the top scores do not rule it out. It never chooses that order."""

    name = "class-order"
    reference: Input
    score: Input
    is_text: bool
    stored_as_text: bool
    """Whether the format has types, so that the model too may have had the labels as text."""

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        reference, score = metric.input("reference", Label), metric.input("score", Scores)
        if reference and score and not listed_labels(metric):
            dtype, score_type = metric.type_of(reference), metric.type_of(score)
            text = is_text(dtype.value_type if is_list(dtype) else dtype)
            typed = metric.plan.untyped.isdisjoint(reference.columns) and not reference.rewrites
            if is_list(score_type) or is_text(score_type):
                yield cls(reference, score, text, text and typed)

    def count(self, partition: LoadedPartition) -> Facts:
        scores = partition.read(self.score).values
        if not is_list(scores.type):
            return Facts()
        labels, owners = spread(partition.read(self.reference).values)
        if where(labels, lambda label: label != MISSING and not is_integer(label)).any():
            return Facts({"names": 1})
        counts: dict[Fact, int] = {"zero": int(where(labels, "0".__eq__).sum())}
        if counts["zero"] and not self.is_text:  # that settles it, so no score need be looked at
            return Facts(counts)
        widths = to_numpy(scores.value_lengths().fill_null(0))
        for width in np.flatnonzero(np.bincount(widths)).tolist():
            rows = widths == width
            counts["width", str(width)] = int(rows.sum())
            if width > 2:
                top = np.full(len(scores), -2)
                top[rows] = to_numpy(scores.filter(rows).flatten()).reshape(-1, width).argmax(1)
                numbers = places_in(list(map(str, range(width + 1))), labels)
                counts |= _fits(numbers[rows[owners]], top[owners][rows[owners]], width)
        return Facts(counts)

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        width = usual_width({int(size): rows for (size,), rows in facts.named("width").items()}, 0)
        if facts["names"] or width <= 2 or (facts["zero"] and not self.is_text):
            return ()

        def fit(what: str, first: int) -> int:
            return facts[what, str(width), str(first)]

        first = int(not facts["zero"] and fit("last", 1) > 0)
        if not facts["zero"] and not first and fit("fits", 0) <= _CLEARLY * fit("fits", 1):
            raise InputError(
                f"No label in column {self.reference.quoted} is 0 or {width}, so they may count "
                f"the {width} scores of column {self.score.quoted} from 0 or from 1. List every "
                "class with --labels, in the order of the scores."
            )
        by_value, as_text = fit("by value", first), fit("as text", first)
        if self.stored_as_text:
            doubtful = fit("moved", first) > 0 and by_value <= _CLEARLY * as_text
        else:  # by three standard deviations, so that chance alone refuses no weak model
            margin = 3 * math.sqrt(as_text + by_value)
            doubtful = self.is_text and as_text > max(_CLEARLY * by_value, by_value + margin)
        if doubtful:
            raise InputError(
                f"The labels in column {self.reference.quoted} are numerals in text, so the scores "
                f"of column {self.score.quoted} may have '2' before '10' or after it. List every "
                "class with --labels, in the order of the scores."
            )
        return ()


def _fits(numbers: Array, top: Array, width: int) -> dict[Fact, int]:
    """For labels that count from 0 and from 1: how often the top score is the label's own, and
    how often by value and in text order where those two differ. An unknown label's number is -1."""
    counts: dict[Fact, int] = {}
    for first in (0, 1):
        by_value = numbers - first
        known = (by_value >= 0) & (by_value < width)
        by_value, tops = by_value[known], top[known]
        as_text = np.argsort(np.argsort(np.arange(first, first + width).astype(str)))[by_value]
        moved = by_value != as_text
        masks = {
            "last": by_value == width - 1,
            "fits": tops == by_value,
            "moved": moved,
            "by value": moved & (tops == by_value),
            "as text": moved & (tops == as_text),
        }
        counts |= {(what, str(width), str(first)): int(m.sum()) for what, m in masks.items()}
    return counts


@dataclass(frozen=True)
class OwnConfidence(Rule):
    """Refuses a single score that looks like the probability of whichever class was predicted: it
    is never below 0.5, and is high for the negative rows too."""

    name = "confidence"
    reference: Input
    score: Input

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        reference, score = metric.input("reference", Label), metric.input("score", Scores)
        # Names need positive= in any case, so only for 0 and 1 does it say what the score is.
        if metric.is_set("positive") and is_flag(getattr(metric.metric, "positive", None) or ""):
            return
        if reference and score and not any(is_list(metric.type_of(s)) for s in (reference, score)):
            yield cls(reference, score)

    def count(self, partition: LoadedPartition) -> Facts:
        """For each system whose scores all lie from 0.5 to 1, a histogram of each label's."""
        values, labels = partition.read(self.score).values, partition.read(self.reference).values
        if is_list(values.type):
            return Facts()
        scores, systems = to_numpy(values), to_numpy(partition.systems.indices)
        system_names = [name or "" for name in partition.systems.dictionary.to_pylist()]
        outside = np.zeros(len(system_names), bool)
        for some in (slice(_FIRST_ROWS), slice(None)):  # the first rows usually settle it
            if not outside.all():
                outside[systems[some][(scores[some] < 0.5) | (scores[some] > 1)]] = True
        counts: dict[Fact, int] = {("outside", system_names[n]): 1 for n in np.flatnonzero(outside)}
        if not outside.all():
            rows, names = ~outside[systems] & np.isfinite(scores), names_of(labels)
            shape = (len(system_names), len(names), 101)
            indices = (
                systems[rows],
                to_numpy(labels.indices)[rows],
                (scores[rows] * 100).astype(int),
            )
            cells, sizes = np.unique(np.ravel_multi_index(indices, shape), return_counts=True)
            for system, label, percent, size in zip(
                *np.unravel_index(cells, shape), sizes, strict=True
            ):
                counts["percent", system_names[system], names[label], str(percent)] = size
        return Facts(counts)

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        histograms: dict[str, dict[str, Array]] = defaultdict(dict)
        for (system, label, percent), rows in facts.named("percent").items():
            if not facts["outside", system] and label != MISSING:
                histograms[system].setdefault(label, np.zeros(101))[int(percent)] = rows
        for system, by_label in histograms.items():
            if len(by_label) != 2:
                continue
            for metric in metrics:
                order = listed_labels(metric) or in_order(by_label)
                positive = among(getattr(metric.metric, "positive", None) or order[-1], by_label)
                negatives = [rows for label, rows in by_label.items() if label != positive]
                if len(negatives) == 1 and _is_confidence(by_label[positive], negatives[0]):
                    whose = f" of the system {system!r}" if system else ""
                    raise InputError(
                        f"The scores{whose} in column {self.score.quoted} are never below 0.5, and "
                        "are high for both classes, as the confidence in the predicted label is. "
                        f"{labels_of(metrics)} needs the positive class's score: make it with "
                        "--column 'p=CASE WHEN prediction = 1 THEN score ELSE 1 - score END' "
                        "--score p. If it is that already, pass --as-is confidence."
                    )
        return ()


def _is_confidence(positives: Array, negatives: Array) -> bool:
    """From how many rows of either class have each whole percentage as their score."""
    percents, rows = np.arange(101), positives.sum() + negatives.sum()
    means = [np.average(percents, weights=side) for side in (positives, negatives)]
    squares = positives @ (percents - means[0]) ** 2 + negatives @ (percents - means[1]) ** 2
    alike = means[0] - means[1] < _SEPARATED * math.sqrt(squares / rows)
    sure_negatives = negatives[90:].sum() > negatives.sum() / 4
    # A confidence reaches down towards 0.5 or piles up at 1. Similarities keep to a narrow band.
    has_doubts = (positives + negatives)[:70].sum() > rows / 50
    saturates = negatives[97:].sum() > negatives.sum() / 4
    return bool(rows >= _ENOUGH_ROWS and (alike or (sure_negatives and (has_doubts or saturates))))
