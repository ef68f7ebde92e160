"""One pass up a range of sorted scores, for the areas under its curves and points along them."""

import numpy as np

from saiten.infra.buffers import Array
from saiten.infra.jit import kernel
from saiten.metrics.base.ordered import SortedRange

_STEPS = 49
"""A run is a point of its curve if the true plus the false positive rate passes a 1/49 in it."""


def sweep(runs: SortedRange, plotted: bool) -> tuple[Array, Array]:
    """The terms of each series, and the `curve_points` if they are to be plotted.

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
        for place, term in enumerate((wins, precisions, raises, lowers)):
            terms[place, series] = term
    return terms, count
