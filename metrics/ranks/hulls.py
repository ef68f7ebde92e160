"""Where a cut can be best: between the blocks of the isotonic regression of truth on score.

Both tuners maximise Σ(truth − c) over the rows above a cut, for some constant c. That is linear
in (rows, truth), so the best cut is a corner of their convex hull, whose edges are those blocks.
A range's own hull keeps every corner of the whole, and n rows have at most about n^⅔ corners.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from saiten.infra.buffers import Array
from saiten.infra.jit import kernel
from saiten.metrics.base.ordered import Ordering, SortedRange

FOLDS = 5
"""Fit i is tuned without the rows of fold i, and the last fit on all rows."""


@dataclass(frozen=True)
class Hull:
    """Cut i lies under block i, and the last cut above all the blocks."""

    rows: Array
    truth: Array
    """How many rows, and how much truth, are at or above each cut."""
    lows: Array
    highs: Array
    """The lowest and the highest score of each block."""

    def threshold(self, cut: int) -> float:
        if cut == 0:
            return float(self.lows[0])
        if cut == len(self.lows):
            return float(np.nextafter(self.highs[-1], np.inf))
        return between(float(self.highs[cut - 1]), float(self.lows[cut]))


def between(low: float, high: float) -> float:
    """A short number near the middle, above `low` and at most `high`.

    >>> between(0.4, 0.8), between(0.12341, 0.12359)
    (0.6, 0.1235)
    """
    middle, slack = low / 2 + high / 2, high / 8 - low / 8
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return next((x for x in rounded if abs(x - middle) <= slack and low < x <= high), high)


def tune(order: Ordering, best: Callable[[int, int, Hull], list[float]], cuts: int) -> Array:
    """`best(fit, series, hull)` for each fit and series. It is NaN for a fit that has no rows."""
    series = order.totals.shape[-1]
    tuned = np.full((FOLDS + 1, series, cuts), np.nan)
    for fit, parts in enumerate(zip(*order.map("Tuning", _blocks), strict=True)):
        blocks = _pool(*np.hstack(parts))
        pieces = np.split(blocks[1:], np.searchsorted(blocks[0], np.arange(1, series)), axis=1)
        for index, (rows, truth, lows, highs) in enumerate(pieces):
            if len(rows):
                hull = Hull(_from_the_top(rows), _from_the_top(truth), lows, highs)
                tuned[fit, index] = best(fit, index, hull)
    return tuned + 0.0  # -0.0 ties with 0.0, and either may have come first


def _from_the_top(values: Array) -> Array:
    return np.append(np.cumsum(values[::-1])[::-1], 0)


def _blocks(runs: SortedRange) -> list[Array]:
    owned = slice(int(runs.borrowed), None)
    keys = (runs.entries.series, runs.entries.scores)
    series, scores = (runs.at_runs(key)[owned].astype(np.float64) for key in keys)
    held_out = [*runs.counts[..., owned].swapaxes(0, 1), 0]
    fits = (runs.pooled[:, owned] - fold for fold in held_out)
    return [_pool(series, rows, truth, scores, scores) for rows, truth in fits]


@kernel
def _pool(series: Array, rows: Array, truth: Array, lows: Array, highs: Array) -> Array:
    """Pool adjacent violators, until each block's mean truth is above that of the one before.

    The result has the arguments as its rows.
    """
    blocks, top = np.empty((len(rows), 5)), 0
    for run in range(len(rows)):
        count, total, low = rows[run], truth[run], lows[run]
        if count == 0:
            continue
        while top and blocks[top - 1, 0] == series[run]:
            if blocks[top - 1, 2] * count < total * blocks[top - 1, 1]:
                break
            top -= 1
            count, total, low = count + blocks[top, 1], total + blocks[top, 2], blocks[top, 3]
        for field, value in enumerate((series[run], count, total, low, highs[run])):
            blocks[top, field] = value
        top += 1
    return blocks[:top].T.copy()
