"""Sums that stand in for all the scores, when a metric depends on only a few points among them.

The scores are cut into cells at a grid that is fine around the point that matters, and coarse
elsewhere. That point is itself on the grid, so the formula gives the exact value from the counts
of the cells, and a resample finds its own point to within a fraction of a standard error.
"""

from functools import partial

import numpy as np

from saiten.infra.buffers import Array
from saiten.infra.jit import kernel
from saiten.metrics.base.ordered import Ordering, SortedRange

ROWS, POSITIVES, NEGATIVES = np.array([1.0, 0]), np.array([0.0, 1]), np.array([1.0, -1])
"""Which rows a share is of, as factors of a range's two counts."""
_STANDARD_ERRORS = np.sinh(np.linspace(-3.5, 3.5, 49)) * 1.2
_COARSE = np.linspace(0, 1, 17)


def shares_around(centres: Array, sizes: Array) -> Array:
    """For each series, shares of `sizes` rows that lie densely around its centre."""
    sizes = np.maximum(sizes, 1)
    errors = np.sqrt(centres * (1 - centres) / sizes) + 1 / sizes
    fine = centres[:, None] + errors[:, None] * _STANDARD_ERRORS
    return np.hstack([fine.clip(0, 1), np.tile(_COARSE, (len(centres), 1))])


def scores_at(order: Ordering, among: Array, shares: Array) -> Array:
    """For each series, in rising order, the lowest scores up to which those shares lie."""
    amounts = np.sort(shares, axis=1).T * (among @ order.totals.sum(axis=1))
    parts = order.map("Ranking", partial(_first_reaching, among), order.by_range(amounts))
    cuts, highest = np.full(amounts.shape, np.inf), np.full(amounts.shape[1], -np.inf)
    for series, (cuts_in_range, top) in zip(
        order.by_range(np.arange(len(highest))), parts, strict=True
    ):
        cuts[:, series], highest[series] = np.minimum(cuts[:, series], cuts_in_range), top
    return np.minimum(cuts, highest).T + 0.0  # rounding may leave the whole share unreached


def _first_reaching(among: Array, runs: SortedRange, amounts: Array) -> tuple[Array, Array]:
    up_to = among @ (runs.totals.sum(axis=1)[:, runs.series] - runs.reached + runs.pooled)
    scores = runs.at_runs(runs.entries.scores).copy()
    return _search(up_to, scores, runs.bounds, np.ascontiguousarray(amounts)), scores[
        runs.bounds[1:] - 1
    ]


@kernel
def _search(up_to: Array, scores: Array, bounds: Array, amounts: Array) -> Array:
    cuts = np.full(amounts.shape, np.inf)
    for series in range(len(bounds) - 1):
        level = 0
        for run in range(bounds[series], bounds[series + 1]):
            while level < len(amounts) and up_to[run] >= amounts[level, series]:
                cuts[level, series] = scores[run]
                level += 1
    return cuts


@kernel
def count_below(grids: Array, groups: Array, scores: Array, inclusive: bool) -> Array:
    """How many points of its group's grid lie below each score, or also at it."""
    counts = np.empty(len(scores), np.int64)
    for row in range(len(scores)):
        low, high = 0, grids.shape[1]
        while low < high:
            middle = (low + high) // 2
            point = grids[groups[row], middle]
            if point < scores[row] or (inclusive and point == scores[row]):
                low = middle + 1
            else:
                high = middle
        counts[row] = low
    return counts
