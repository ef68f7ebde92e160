"""Which class each score stands for, settled once for the corpus."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, is_list, to_numpy
from saiten.infra.errors import InputError
from saiten.metrics.base.kinds import ANYTHING, Invalid, Kind
from saiten.metrics.base.statistic import Batch, Corpus, CorpusPass
from saiten.metrics.classification.kinds import SCORES, Labels, places_in, spread, unprinted
from saiten.metrics.classification.names import among, in_brackets, is_integer
from saiten.metrics.classification.vocabulary import (
    as_pair,
    no_positive_class,
    sorted_labels,
    spellings,
    unite,
    weighted_spellings,
)


@dataclass(frozen=True)
class Classes:
    labels: tuple[str, ...]
    width: int
    """How many scores a row has: one for each label, or the positive label's alone."""
    positive: str | None
    """The label that is scored against the rest. Without one, each label is."""
    multilabel: bool

    @property
    def scored_labels(self) -> tuple[str, ...]:
        """The labels that `one_vs_rest` has a column for."""
        return self.labels if self.positive is None else (self.positive,)

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        if self.multilabel and not is_list(batch["reference"].type):
            raise InputError(
                "The reference holds lists, and this metric of scores needs one label a row. "
                "Name one item of the list with --reference, as in COLUMN.0."
            )
        known = in_brackets(self.labels)
        if is_list(batch["score"].type):
            wrong = to_numpy(batch["score"].value_lengths()) != self.width
            problem = f"but a row needs {self.width:,} scores, one for each label{known}"
            yield Invalid("score", wrong, problem, "Correct it, name every class with --labels")
        if self.width > 1:
            labels, owners = spread(batch["reference"])
            unknown = np.bincount(owners[places_in(self.labels, labels) < 0], minlength=len(batch))
            problem = f"which has no place in a list of {self.width:,} scores{known}"
            yield Invalid("reference", unknown > 0, problem, "Name the classes with --labels")

    def scores(self, batch: Batch) -> Array:
        """A matrix with `width` columns."""
        column = batch["score"]
        numbers = to_numpy(column.flatten() if is_list(column.type) else column)
        return numbers.reshape(len(batch), self.width)

    def one_vs_rest(self, batch: Batch) -> tuple[Array, Array]:
        """For each row and scored label: the score, and whether the row has the label."""
        scores = self.scores(batch)
        if self.positive is not None and self.width > 1:
            scores = scores[:, [self.labels.index(self.positive)]]
        if self.positive is not None and not self.multilabel:
            places = places_in(self.labels, batch["reference"])
            return scores, (places == self.labels.index(self.positive))[:, None]
        labels, owners = spread(batch["reference"])
        places, truth = places_in(self.scored_labels, labels), np.zeros(scores.shape, bool)
        truth[owners[places >= 0], places[places >= 0]] = True
        return scores, truth


@dataclass(frozen=True)
class _Seen:
    spelled: set[str]
    weighted: set[str]
    """Those of the rows whose weight is not 0."""
    widths: Counter[int]
    multilabel: bool


class ClassPass(CorpusPass[Classes]):
    listed: tuple[str, ...] | None = None
    positive: str | None = None
    check_sums: bool = True
    """Whether probabilities that add up to well over 1 are invalid."""

    def inputs(self) -> Mapping[str, Kind]:
        return {"reference": ANYTHING, "score": ANYTHING}

    def kinds(self) -> Mapping[str, Kind]:
        """The inputs of a statistic that goes on to use the classes."""
        return {"reference": Labels(self.listed), "score": SCORES}

    def run(self, corpus: Corpus) -> Classes:
        seen = corpus.reduce(_look, _merge)
        assert seen is not None
        labels = self.listed or sorted_labels(seen.spelled)
        width = usual_width(seen.widths, len(labels))
        if not (self.listed or seen.multilabel) and seen.weighted != seen.spelled:
            labels = self._without_padding(labels, sorted_labels(seen.weighted), width)
        if width > 1:
            labels = self.listed or indexed(labels, width)
            width = len(labels) if len(labels) > 1 else max(width, 2)
        elif seen.multilabel:
            if len(labels) != 1:
                raise InputError(
                    "The reference holds lists of labels, so each row needs a list with a score "
                    "for each label. Name such a column with --score."
                )
        elif not self.listed:
            labels = self._pair(labels)
        if width > len(labels):
            raise InputError(
                f"Rows have {width:,} scores, but there is only one label{in_brackets(labels)}. "
                "Name every class with --labels."
            )
        positive = self._positive(labels, width, seen.multilabel)
        return Classes(labels, width, positive, seen.multilabel)

    def fingerprint(self, outcome: Classes) -> str:
        return repr(outcome)

    def _without_padding(
        self, labels: tuple[str, ...], weighted: tuple[str, ...], width: int
    ) -> tuple[str, ...]:
        """A label that only rows of weight 0 have is no class, unless the scores need it."""
        if width > 1:
            return weighted if len(weighted) == width else labels
        return weighted if self.positive is None and len(as_pair(weighted)) == 2 else labels

    def _pair(self, labels: tuple[str, ...]) -> tuple[str, ...]:
        """The labels of a single score, to which one that never occurs may belong."""
        labels = as_pair(labels)
        absent = len(labels) == 1 and self.positive not in (None, *labels)
        return (*labels, str(self.positive)) if absent else labels

    def _positive(self, labels: tuple[str, ...], width: int, multilabel: bool) -> str | None:
        if self.positive is not None:
            if (positive := among(self.positive, labels)) not in labels:
                raise InputError(f"positive={positive} is none of the labels{in_brackets(labels)}.")
            return positive
        if len(labels) == 2 and not multilabel:
            return labels[1]
        if width == 1 and not multilabel:
            raise no_positive_class(labels, "A single score for each row")
        return None


def indexed(labels: tuple[str, ...], width: int) -> tuple[str, ...]:
    """Integers index the scores, unless they are exactly 1 to `width`, or -1 and 1."""
    labels = as_pair(labels) if width == 2 else labels
    from_one = tuple(map(str, range(1, width + 1)))
    if labels == from_one or (labels, width) == (("-1", "1"), 2):
        return labels
    if set(from_one) < set(labels) and all(map(is_integer, labels)):
        raise InputError(
            f"Rows have {width:,} scores, and the labels{in_brackets(labels)} may count them "
            "from 0 or from 1. Name the classes with --labels."
        )
    return tuple(map(str, range(width))) if all(map(is_integer, labels)) else labels


def count_widths(scores: pa.Array) -> Counter[int]:
    """How many rows have a list of each length."""
    if not is_list((scores := unprinted(scores)).type):
        return Counter()
    sizes = np.bincount(to_numpy(scores.value_lengths().fill_null(0)))
    return Counter({int(width): int(sizes[width]) for width in np.flatnonzero(sizes) if width})


def usual_width(widths: Mapping[int, int], labels: int) -> int:
    """How many scores most rows have. In a tie it is the number of labels, or else the most."""
    return max(widths, key=lambda width: (widths[width], width == labels, width), default=1)


def _look(batch: Batch) -> _Seen:
    spelled = spellings(["reference"], batch)
    weighted = spelled if batch.weightless is None else weighted_spellings(["reference"], batch)
    return _Seen(spelled, weighted, count_widths(batch["score"]), is_list(batch["reference"].type))


def _merge(parts: list[_Seen]) -> _Seen:
    return _Seen(
        unite([part.spelled for part in parts]),
        unite([part.weighted for part in parts]),
        sum((part.widths for part in parts), Counter[int]()),
        any(part.multilabel for part in parts),
    )
