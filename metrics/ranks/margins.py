"""A local search for the thresholds of exclusive classes that give the highest macro F1.

A row goes to the class whose score is furthest above its threshold. Starting from the plain
argmax, each threshold in turn moves to its best place while the others stay. That takes many
passes, so each group is searched by one task, on a sample if it is large.
"""

from functools import partial

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, to_numpy
from saiten.infra.jit import inlined, kernel
from saiten.metrics.base.ordered import Records, ScoredRows
from saiten.metrics.base.sums import Sums
from saiten.metrics.classification.decisions import winners
from saiten.metrics.ranks.hulls import FOLDS, between

SAMPLE_ROWS = 100_000
SAMPLE_SCORES = 1 << 23
_MAX_SWEEPS = 8


def sample_rows(width: int) -> int:
    return min(SAMPLE_ROWS, SAMPLE_SCORES // width)


def tune_margins(records: Records, width: int, over_all: bool) -> Array:
    """The thresholds of each fit, group and class. They are NaN for a fit that has no rows."""
    rows = records.sizes
    kept = np.minimum(rows, sample_rows(width))
    sample, tune = partial(_sample, kept / rows), partial(_tune, over_all)
    thresholds = np.zeros((FOLDS + 1, len(rows), width))
    for fits_by_group in records.by_group(width, sample, kept * width, tune):
        for group, fits in fits_by_group.items():
            thresholds[:, group] = fits
    return thresholds


def _sample(rates: Array, rows: ScoredRows) -> Sums:
    """Rows are sampled by their ids, so that no partitioning changes the result."""
    assert rows.ids is not None
    keys = {"group": pa.array(rows.groups), "fold": pa.array(rows.buckets % FOLDS)}
    chosen = np.flatnonzero(rows.ids / 2.0**64 <= rates[rows.groups])
    columns = {"score": rows.scores, "truth": rows.truth.argmax(axis=1)}
    return Sums(keys, {**columns, "weight": rows.amounts.astype(np.float64)}).take(chosen)


def _tune(over_all: bool, sample: Sums) -> dict[int, Array]:
    groups, folds = (to_numpy(sample.keys[key]) for key in ("group", "fold"))
    scores, truth, order = sample.columns["score"], sample.columns["truth"], np.argsort(groups)
    fits_by_group, weights = {}, sample.columns["weight"]
    for rows in np.split(order, 1 + np.flatnonzero(np.diff(groups[order]))):
        fits = (rows[folds[rows] != fit] for fit in range(FOLDS + 1))
        fits_by_group[int(groups[rows[0]])] = np.array(
            [search(scores[f], truth[f], weights[f], over_all) for f in fits]
        )
    return fits_by_group


def search(scores: Array, truth: Array, weights: Array, over_all: bool) -> Array:
    """Only a move that raises macro F1 is made."""
    thresholds = np.zeros(scores.shape[1])
    if not len(scores):
        return thresholds + np.nan
    chosen, unmoved = winners(scores, thresholds), 0
    for turn in range(_MAX_SWEEPS * len(thresholds)):
        label = turn % len(thresholds)
        rivals, margins = _rivals(scores, thresholds, chosen, label)
        order = np.argsort(-margins)
        low, high = _best_gap(
            margins, order, truth, weights, chosen, rivals, label, len(thresholds), over_all
        )
        if low < high:
            thresholds[label], unmoved = between(low, high), 0
            chosen = np.where(margins > thresholds[label], label, rivals)
        if (unmoved := unmoved + 1) == len(thresholds):
            break
    return thresholds


@kernel
def _rivals(scores: Array, thresholds: Array, chosen: Array, label: int) -> tuple[Array, Array]:
    """Each row's class if not `label`, and the threshold under which `label` takes the row."""
    rivals, margins = chosen.copy(), np.empty(len(scores))
    for row in range(len(scores)):
        if chosen[row] == label:
            best = -np.inf
            for other in range(len(thresholds)):
                if other != label and scores[row, other] - thresholds[other] > best:
                    rivals[row], best = other, scores[row, other] - thresholds[other]
        margins[row] = scores[row, label] - (scores[row, rivals[row]] - thresholds[rivals[row]])
    return rivals, margins


@kernel
def _best_gap(
    margins: Array,
    order: Array,
    truth: Array,
    weights: Array,
    chosen: Array,
    rivals: Array,
    label: int,
    width: int,
    over_all: bool,
) -> tuple[float, float]:
    """The gap between margins that is best for the threshold; an empty one if it is there now."""
    best = _class_counts(truth, weights, chosen, width, over_all)[2]
    hits, sizes, macro, counted = _class_counts(truth, weights, rivals, width, over_all)
    least = weights.min() / 2  # a smaller size is what rounding has left of none
    total, gap, high = macro * counted, (0.0, 0.0), margins[order[0]] + 1
    for index in range(len(order) + 1):
        low = margins[order[index]] if index < len(order) else high - 1
        # Margins that only rounding has parted are a tie.
        if high - low > 1e-12 * (1 + abs(low)) and total / counted > best + 1e-11:
            best, gap = total / counted, (low, high)
        if index < len(order):
            row, high = order[index], low
            for mover, change in ((rivals[row], -1), (label, 1)):
                total -= _f1(hits[mover], sizes[mover])
                counted -= over_all or sizes[mover] > least
                hits[mover] += change * weights[row] * (truth[row] == mover)
                sizes[mover] += change * weights[row]
                total += _f1(hits[mover], sizes[mover])
                counted += over_all or sizes[mover] > least
    return gap


@kernel
def _class_counts(
    truth: Array, weights: Array, chosen: Array, width: int, over_all: bool
) -> tuple[Array, Array, float, int]:
    """Each class's hits and its true plus predicted rows; macro F1, and over how many classes."""
    hits, sizes, total, counted = np.zeros(width), np.zeros(width), 0.0, 0
    for row in range(len(truth)):
        hits[truth[row]] += weights[row] * (truth[row] == chosen[row])
        sizes[truth[row]] += weights[row]
        sizes[chosen[row]] += weights[row]
    for label in range(width):
        total += _f1(hits[label], sizes[label])
        counted += over_all or sizes[label] > 0
    return hits, sizes, total / counted, counted


@inlined
def _f1(hits: float, size: float) -> float:
    return 2 * hits / size if size > 0 else 0.0
