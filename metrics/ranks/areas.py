"""The areas under the ROC and the precision-recall curve, from one sort."""

from functools import partial
from typing import Any

import numpy as np

from saiten.infra.buffers import Array
from saiten.infra.jit import kernel
from saiten.metrics.base.ordered import Records, Reduced, SortedRange
from saiten.metrics.base.sums import Sums
from saiten.metrics.classification.classes import Classes
from saiten.metrics.ranks.influence import by_bucket, pseudo_values
from saiten.metrics.ranks.one_vs_rest import (
    OneVsRest,
    by_series,
    class_sizes,
    compact,
)

_NAMES = ("auc", "average_precision")


class Areas(OneVsRest):
    def reduce(self, records: Records) -> Reduced:
        classes: Classes = records.corpus_passes[self.classes]
        width = len(classes.scored_labels)
        with records.sorted(width) as order, np.errstate(all="ignore"):
            plotted = width == 1 and records.detailed
            terms, points = zip(*order.map("Ranking", partial(sweep, plotted=plotted)), strict=True)
            (wins, precisions, *_), earlier = order.add_up(terms)
            rows, positives = order.totals[:, 0]
            areas = np.stack([wins / (rows - positives), precisions]) / positives
            weights = self._weights(positives.reshape(-1, width))
            weighed = np.where(weights.ravel() == 0, 0, weights.ravel() * areas)
            values = dict(zip(_NAMES, weighed.reshape(2, -1, width).sum(axis=-1), strict=True))
            parts = []
            if order.bucketed:
                known = order.by_range(np.vstack([areas, weights.ravel()]))
                parts = order.map("Weighing", partial(_influence, width), known, earlier)
            facts = []
            if records.detailed:
                figures = np.vstack([rows, positives, areas]).reshape(4, -1, width).swapaxes(0, 1)
                curves = by_series(points, len(figures)) if plotted else [None] * len(figures)
                sizes = class_sizes(records, order, width)
                facts = list(map(partial(_facts, classes), figures, curves, sizes))
        return Reduced(pseudo_values(records, values, parts), facts)

    def _weights(self, positives: Array) -> Array:
        """Each label's share in its group's mean."""
        counted = np.ones_like(positives) if self.classes.listed else positives > 0
        return counted / counted.sum(axis=-1, keepdims=True)


def _influence(width: int, runs: SortedRange, known: Array, earlier: Array) -> Sums:
    (rows, positives), (claimed, hits) = runs.pooled, runs.reached
    size, all_positives = runs.totals[:, 0, runs.series]
    auc, average_precision, weight = known[:, runs.series]
    all_negatives, precision = size - all_positives, hits / claimed

    # A row moves AUC by the share of the other class that it beats.
    negatives_above = claimed - hits - (rows - positives) / 2
    positive_auc = (1 - negatives_above / all_negatives - auc) / all_positives
    negative_auc = ((hits - positives / 2) / all_positives - auc) / all_negatives

    # A row moves the precision of every positive at or below it. A positive also adds its own.
    raises = runs.running(positives / claimed, earlier[2])
    lowers = runs.running(positives * precision / claimed, earlier[3])
    positive_precision = (precision - average_precision + raises - lowers) / all_positives
    negative_precision = -lowers / all_positives

    def of_entries(if_positive: Array, if_negative: Array) -> Array:
        either = (runs.at_entries(weight * size * side) for side in (if_positive, if_negative))
        return np.nan_to_num(np.where(runs.entries.truth, *either), posinf=0, neginf=0)

    influences = (
        of_entries(positive_auc, negative_auc),
        of_entries(positive_precision, negative_precision),
    )
    return by_bucket(runs.entries, width, dict(zip(_NAMES, influences, strict=True)))


def _facts(classes: Classes, figures: Array, curve: Array | None, sizes: Array) -> dict[str, Any]:
    rows, positives, *areas = figures
    facts: dict[str, Any] = {
        "labels": classes.scored_labels,
        "class_sizes": sizes.tolist(),
        "positives": [int(n) if n.is_integer() else n for n in positives.tolist()],
        **{name: area.tolist() for name, area in zip(_NAMES, areas, strict=True)},
    }
    if curve is not None and positives[0]:
        _, claimed, hits = curve
        recall, negatives = compact(hits / positives[0]), rows[0] - positives[0]
        facts["curve"] = {"recall": recall, "precision": compact(hits / claimed)}
        if negatives:
            facts["roc"] = {"fpr": [0, *compact((claimed - hits) / negatives)], "tpr": [0, *recall]}
    return facts


_STEPS = 49
"""A run is a point of its curve if the true plus the false positive rate passes a 1/49 in it."""


def sweep(runs: SortedRange, plotted: bool) -> tuple[Array, Array]:
    """One pass up a range: the terms of each series, and the `curve_points` if they are plotted.

    The terms are the pairs that a positive wins, with half for a tie; the precisions at the
    positives; and the sums of how much a positive, and any row, would move those precisions.
    """
    entries, totals = runs.entries, runs.totals.sum(axis=1)
    per_step = (_STEPS + 1e-6) / np.maximum([totals[1], totals[0] - totals[1]], 1e-300)
    points = np.empty((4, plotted * min(len(entries), 4 * _STEPS * totals.shape[1])))
    columns = entries.scores, entries.truth, entries.weights, entries.bounds()
    ties = runs.head.sum(axis=1), runs.tail.sum(axis=1)
    terms, count = _sweep(*columns, *ties, runs.reached_first, per_step, points)
    points[0, :count] += entries.series[0]
    return terms, points[:, :count].copy()


def curve_points(runs: SortedRange) -> Array:
    """Columns of (series, threshold, rows claimed, hits), evenly spaced along each ROC curve."""
    return sweep(runs, plotted=True)[1]


@kernel
def _sweep(
    scores: Array,
    truth: Array,
    weights: Array | None,
    bounds: Array,
    head: Array,
    tail: Array,
    reached: Array,
    per_step: Array,
    points: Array,
) -> tuple[Array, int]:
    """It adds up each run as it goes, since arrays by run would not fit the processor's cache."""
    terms, count = np.empty((4, len(bounds) - 1)), 0
    rows, positives, borrowed = head[0], head[1], head[0] > 0
    for series in range(len(bounds) - 1):
        wins = precisions = raises = lowers = 0.0
        rows_left, positives_left = reached[0, series], reached[1, series]
        per_hit, per_miss = per_step[0, series], per_step[1, series]
        step = np.floor(positives_left * per_hit + (rows_left - positives_left) * per_miss)
        last = np.uint64(bounds[series + 1] - 1)
        for entry in range(np.uint64(bounds[series]), np.uint64(bounds[series + 1])):
            weight = 1.0 if weights is None else weights[entry]
            rows, positives = rows + weight, positives + weight * truth[entry]
            if entry == last:
                if entry == np.uint64(len(scores) - 1):
                    rows, positives = rows + tail[0], positives + tail[1]
            elif scores[entry + np.uint64(1)] == scores[entry]:
                continue
            claimed, hits = rows_left, positives_left
            if weights is not None:  # subtracting them has left errors that a light run would feel
                claimed, hits = max(claimed, rows), max(hits, positives)
            rows_left, positives_left = rows_left - rows, positives_left - positives
            if not borrowed:
                each = 1 / claimed
                wins += (rows - positives) * (hits - positives / 2)
                precisions += positives * hits * each
                raises += positives * each
                lowers += positives * hits * each * each
            above = max(positives_left * per_hit + (rows_left - positives_left) * per_miss, 0.0)
            if step > above:
                step = np.floor(above)
                if not borrowed and count < points.shape[1]:
                    points[0, count], points[1, count] = series, scores[entry]
                    points[2, count], points[3, count], count = claimed, hits, count + 1
            rows, positives, borrowed = 0.0, 0.0, False
        for index, term in enumerate((wins, precisions, raises, lowers)):
            terms[index, series] = term
    return terms, count
