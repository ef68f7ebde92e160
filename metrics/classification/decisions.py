"""Sets each row's predicted labels, given or chosen by a threshold, against its true ones."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, is_list, offsets_of, plain, to_numpy
from saiten.infra.errors import InputError
from saiten.metrics.base.facts import Fact
from saiten.metrics.base.kinds import Invalid, Kind
from saiten.metrics.base.statistic import Batch, CorpusPass, Rows, Statistic
from saiten.metrics.base.sums import Sums, constant
from saiten.metrics.classification.classes import Classes, ClassPass
from saiten.metrics.classification.counts import ClassCounts
from saiten.metrics.classification.kinds import (
    Label,
    Labels,
    coded,
    names_of,
    places_in,
    spread,
    where,
)
from saiten.metrics.classification.names import DIGITS, MISSING, WORDS, in_brackets
from saiten.metrics.classification.vocabulary import TwoLabels

_SIDES = ("reference", "prediction")


class Decisions(Statistic):
    listed: tuple[str, ...] | None = None
    exclusive: bool = False
    """Whether lists of labels are refused."""
    threshold: tuple[float, ...] | None = None
    unrounded: tuple[float, ...] | None = None
    """The threshold as it was given, if the column's type has rounded it."""
    positive: str | None = None

    def inputs(self) -> Mapping[str, Kind]:
        kind = Label(self.listed) if self.exclusive else Labels(self.listed)
        if self.threshold:
            return {**self._classes().kinds(), "reference": kind}
        return dict.fromkeys(_SIDES, kind)

    def corpus_passes(self) -> Iterable[CorpusPass[Any]]:
        return [self._classes()] if self.threshold else []

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        return batch.corpus_pass(self._classes()).invalid(batch) if self.threshold else ()

    def sides(self, batch: Batch) -> tuple[pa.Array, pa.Array]:
        """The true and the predicted labels."""
        if self.threshold:
            return _decide(batch.corpus_pass(self._classes()), self.threshold, batch)
        truth, predicted = batch["reference"], batch["prediction"]
        return truth, predicted if _plural(truth, predicted) else respell_booleans(predicted, truth)

    def rounding_facts(self, batch: Batch) -> dict[Fact, int]:
        """Counts the rows whose labels the rounding of the threshold decides."""
        if not (self.threshold and self.unrounded):
            return {}
        classes = batch.corpus_pass(self._classes())
        ours, exact = (_claims(classes, t, batch) for t in (self.threshold, self.unrounded))
        return {"rounded_threshold": int((ours != exact).any(axis=1).sum())}

    def _classes(self) -> ClassPass:
        return ClassPass(listed=self.listed, positive=self.positive)


class LabelMatches(Decisions):
    """Whether each row is entirely right."""

    def measure(self, batch: Batch) -> Rows:
        truth, predicted = self.sides(batch)
        if _plural(truth, predicted):
            _, owners, actual, claimed = _memberships(truth, predicted)
            right = np.bincount(owners[actual != claimed], minlength=len(batch)) == 0
        else:
            right = places_in(names_of(truth), predicted) == to_numpy(truth.indices)
        return Rows({"right": right}, facts=self.rounding_facts(batch))


class Overlaps(Decisions):
    """Each row's own precision, recall and F1, of its set of labels. Undefined ones are 0."""

    beta: float = 1

    def measure(self, batch: Batch) -> Rows:
        _, owners, actual, claimed = _memberships(*self.sides(batch))
        masks = (actual & claimed, actual, claimed)
        counts = ClassCounts(*(np.bincount(owners[mask], minlength=len(batch)) for mask in masks))
        return Rows(row_figures(counts, self.beta), facts=self.rounding_facts(batch))


def row_figures(counts: ClassCounts, beta: float) -> dict[str, Array]:
    with np.errstate(invalid="ignore"):
        scores = {"precision": counts.precision(), "recall": counts.recall(), "f1": counts.f1(beta)}
    return {name: np.nan_to_num(score) for name, score in scores.items()}


class Confusion(Decisions):
    """A `count` for each pair of `truth` and `predicted`.

    Lists of labels give `hits`, `actual` and `claimed` for each `label` instead.
    """

    seeks_positive: str | None = None
    """The metric or option that needs the corpus's second label, which a slice may lack. That
    label is added as the key `positive`."""
    found_positive: str | None = None
    """That label if it is known already, which spares a pass over the corpus."""

    def corpus_passes(self) -> Iterable[CorpusPass[Any]]:
        yield from super().corpus_passes()
        if self.seeks_positive and not self.found_positive:
            yield self._pair()

    def measure(self, batch: Batch) -> Rows:
        truth, predicted = self.sides(batch)
        owners: Array | None = None
        if _plural(truth, predicted):
            labels, owners, actual, claimed = _memberships(truth, predicted)
            keys = {"label": labels}
            columns = {"hits": actual & claimed, "actual": actual, "claimed": claimed}
        else:
            keys = {"truth": truth, "predicted": predicted}
            columns = {"count": np.ones(len(batch), bool)}
        keys |= self.positive_key(batch, len(batch if owners is None else owners))
        return Rows(columns, keys, owners, facts=self.rounding_facts(batch))

    def positive_key(self, batch: Batch, entries: int) -> dict[str, pa.Array]:
        if not self.seeks_positive:
            return {}
        positive = self.found_positive or batch.corpus_pass(self._pair())[1]
        return {"positive": constant(pa.array([positive], pa.large_string()), entries)}

    def condensed(self, sums: Sums) -> Sums:
        """Three counts for each label take the place of one for each pair of labels."""
        if "label" in sums.keys:
            return sums
        keys, count = dict(sums.keys), sums.columns["count"]
        truth, predicted = keys.pop("truth"), keys.pop("predicted")
        hits, none = count * to_numpy(pc.equal(plain(truth), plain(predicted))), 0 * count
        true = Sums({**keys, "label": truth}, {"hits": hits, "actual": count, "claimed": none})
        said = Sums({**keys, "label": predicted}, {"hits": none, "actual": none, "claimed": count})
        return Sums.merge([true, said])

    def _pair(self) -> TwoLabels:
        columns = _SIDES[:1] if self.threshold else _SIDES
        return TwoLabels(columns=columns, needed_by=str(self.seeks_positive))


def winners(scores: Array, thresholds: Array) -> Array:
    """Of exclusive classes, the first whose score is furthest above its threshold."""
    return np.argmax(scores - thresholds, axis=1)


def _decide(
    classes: Classes, thresholds: tuple[float, ...], batch: Batch
) -> tuple[pa.Array, pa.Array]:
    if classes.positive is not None and len(thresholds) == 1:
        others = [label for label in classes.labels if label != classes.positive]
        names = [others[0] if len(others) == 1 else f"not {classes.positive}", classes.positive]
        scores, truth = classes.one_vs_rest(batch)
        claimed = scores >= thresholds[0]
        return coded(truth.ravel().view(np.int8), names), coded(
            claimed.ravel().view(np.int8), names
        )
    if len(thresholds) not in (1, classes.width):
        each = f", or one for each label{in_brackets(classes.labels)}" if classes.width > 1 else ""
        raise InputError(f"threshold= has {len(thresholds)} numbers. Give one{each}.")
    if not classes.multilabel:
        chosen = winners(classes.scores(batch), np.array(thresholds))
        return batch["reference"], coded(chosen, classes.labels)
    claimed = classes.scores(batch) >= np.array(thresholds)
    items = coded(np.nonzero(claimed)[1], classes.labels)
    return batch["reference"], pa.LargeListArray.from_arrays(offsets_of(claimed.sum(axis=1)), items)


def _claims(classes: Classes, thresholds: tuple[float, ...], batch: Batch) -> Array:
    """What `_decide` predicts, as a matrix: a flag for each scored label, or the winner's index."""
    if classes.positive is not None and len(thresholds) == 1:
        return classes.one_vs_rest(batch)[0] >= thresholds[0]
    scores, limits = classes.scores(batch), np.array(thresholds)
    return scores >= limits if classes.multilabel else winners(scores, limits)[:, None]


def _plural(*columns: pa.Array) -> bool:
    return any(is_list(column.type) for column in columns)


def respell_booleans(
    predicted: pa.DictionaryArray, truth: pa.DictionaryArray
) -> pa.DictionaryArray:
    """A prediction of true is one of 1 in the rows whose truth is 0 or 1, and the reverse."""
    for theirs, ours in ((WORDS, DIGITS), (DIGITS, WORDS)):
        names = names_of(predicted)
        if not set(theirs).isdisjoint(names) and (rows := where(truth, ours.__contains__)).any():
            respelt = [ours[theirs.index(name)] if name in theirs else name for name in names]
            predicted = coded(to_numpy(predicted.indices) + len(names) * rows, names + respelt)
    return predicted


def _memberships(
    truth: pa.Array, predicted: pa.Array
) -> tuple[pa.DictionaryArray, Array, Array, Array]:
    """Each label that a row names, once: it, the row, whether it is true, whether predicted."""
    sides = [spread(truth), spread(predicted)]
    names = sorted({MISSING}.union(*(names_of(labels) for labels, _ in sides)))
    # Sorting brings a row's mentions of a label together, those of the truth (even) first.
    mentions = np.concatenate(
        [
            2 * (owners * len(names) + places_in(names, labels)) + side
            for side, (labels, owners) in enumerate(sides)
        ]
    )
    mentions = np.sort(mentions[mentions // 2 % len(names) != names.index(MISSING)])
    first = mentions[np.diff(mentions // 2, prepend=-1) != 0]
    last = mentions[np.diff(mentions // 2, append=-1) != 0]
    owners, codes = np.divmod(first // 2, len(names))
    return coded(codes, names), owners, first % 2 == 0, last % 2 == 1
