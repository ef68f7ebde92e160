"""What formulas need of a confusion matrix: three counts for each class."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, to_numpy
from saiten.metrics.base.metric import Totals
from saiten.metrics.base.uncertainty import ClassShares
from saiten.metrics.classification.names import in_order


@dataclass(frozen=True)
class ClassCounts:
    """The last axis runs over the classes."""

    hits: Array
    actual: Array
    """Rows that have the label."""
    claimed: Array
    """Rows that are predicted to have it."""

    def precision(self) -> Array:
        return self.hits / self.claimed

    def recall(self) -> Array:
        return self.hits / self.actual

    def f1(self, beta: float = 1) -> Array:
        return self.hits / self._mean_size(beta)

    def _mean_size(self, beta: float) -> Array:
        """The mean of the true and the predicted rows, in which the true weigh β² times as much."""
        return (beta**2 * self.actual + self.claimed) / (beta**2 + 1)

    def macro(self, scores: Array, *, over_all: bool) -> Array:
        """The mean over all classes, or over those that occur. An undefined score adds 0."""
        classes = scores.shape[-1] if over_all else (self.actual + self.claimed > 0).sum(axis=-1)
        return np.nansum(scores, axis=-1) / classes

    def macro_of_resamples(self, scores: Array, *, over_all: bool) -> Array:
        """As `macro`, where the leading axis runs over resamples of the same rows.

        A class that a resample happens to miss must not score 0 in it, so the classes that it
        has stand in for all those that have true rows. Only those can score above 0.
        """
        if not over_all:
            return self.macro(scores, over_all=False)
        present = self.actual > 0
        stand_in = present.any(axis=0).sum() / np.maximum(present.sum(axis=-1), 1)
        return self.macro(scores, over_all=True) * stand_in

    def shares(self, figure: str, rows: Array, beta: float = 1) -> ClassShares:
        """Each class's precision, recall or F1 as a binomial share, for the mean's interval."""
        if figure != "f1":
            trials = self.actual if figure == "recall" else self.claimed
            return ClassShares(self.hits, trials, self.actual)
        sides = self.actual, self.claimed
        one_label_a_row = all(np.allclose(side.sum(axis=-1), rows) for side in sides)
        either = 2 * self._mean_size(beta) - self.hits
        return ClassShares(self.hits, either, self.actual, dice=True, shared_errors=one_label_a_row)

    def pooled(self, classes: Any = slice(None)) -> "ClassCounts":
        """Some classes, or all, as one."""
        return ClassCounts(*(counts[..., classes].sum(axis=-1) for counts in vars(self).values()))


def labels_in(totals: Totals) -> list[str]:
    keys = [key for name, key in totals.keys.items() if name != "positive"]
    return in_order(pc.unique(pa.chunked_array(keys)).drop_null().to_pylist())


def class_counts(totals: Totals, labels: Sequence[str]) -> ClassCounts:
    """The counts of these labels, from the totals of a `Confusion`."""
    known = pa.array(labels, pa.large_string())

    def by(key: str, counts: Array) -> Array:
        places = pc.index_in(totals.keys[key], known).fill_null(len(labels))
        return _add_by(to_numpy(places), counts, len(labels) + 1)[..., :-1]

    if "label" in totals.keys:
        return ClassCounts(*(by("label", totals[name]) for name in ("hits", "actual", "claimed")))
    counts = totals["count"]
    diagonal = to_numpy(pc.equal(totals.keys["truth"], totals.keys["predicted"]))
    return ClassCounts(by("truth", counts * diagonal), by("truth", counts), by("predicted", counts))


def describe(totals: Totals, labels: Sequence[str]) -> dict[str, Any]:
    """The figures of each class, and the cells of the confusion matrix that are not zero."""
    labels = list(dict.fromkeys([*labels, *labels_in(totals)]))
    counts = class_counts(totals, labels)
    figures = {
        "precision": counts.precision().tolist(),
        "recall": counts.recall().tolist(),
        "f1": counts.f1().tolist(),
        "support": counts.actual.astype(next(iter(totals.columns.values())).dtype).tolist(),
    }
    details: dict[str, Any] = {
        "labels": labels,
        "per_class": {
            label: {name: values[place] for name, values in figures.items()}
            for place, label in enumerate(labels)
        },
    }
    if "truth" in totals.keys:
        known = pa.array(labels, pa.large_string())
        sides = [totals.keys["truth"], totals.keys["predicted"]]
        order = np.lexsort([to_numpy(pc.index_in(side, known)) for side in reversed(sides)])
        names = (to_numpy(side.take(order)).tolist() for side in sides)
        details["confusion"] = list(zip(*names, totals["count"][order].tolist(), strict=True))
    return details


def _add_by(places: Array, counts: Array, size: int) -> Array:
    """Sums over the last axis, by place."""
    leading = counts.shape[:-1]
    starts = size * np.arange(np.prod(leading, dtype=int))
    sums = np.bincount((starts[:, None] + places).ravel(), counts.ravel(), size * len(starts))
    return sums.reshape(*leading, size)
