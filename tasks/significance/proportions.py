"""Intervals for a share of the rows, which hold also when no row, or every row, is counted."""

import math

import numpy as np

from saiten.infra.buffers import Array
from saiten.metrics.base.metric import Totals
from saiten.metrics.base.sums import find_cells
from saiten.tasks.aggregate.partial_sums import PartialSums
from saiten.tasks.significance.resampling import Interval
from saiten.tasks.significance.sample import weight_by_bucket
from saiten.tasks.significance.student import Z_95, critical_value

_Z_CORRECTED = 1.8


def wilson(share: float, rows: float) -> Interval:
    """Wilson's score interval (1927).

    Alone it covers 84% at worst, near 0 and 1 (Brown, Cai and DasGupta, 2001). So each side also
    reaches a bound with a continuity correction, at the level that raises the worst case to 93%.
    """

    def lower(share: float, z: float) -> float:
        pull = z * z / (2 * rows)
        return (share + pull - math.sqrt(2 * pull * share * (1 - share) + pull**2)) / (1 + 2 * pull)

    def reach(share: float) -> float:
        corrected = lower(max(0, share - 0.5 / rows), _Z_CORRECTED)
        if share == 1:
            corrected = 0.025 ** (1 / rows)  # the exact bound
        return share - max(0, min(lower(share, Z_95), corrected))

    share = min(max(share, 0), 1)
    return Interval(reach(share), reach(1 - share), "Wilson score")


def kish_size(sums: PartialSums) -> float:
    """How many rows of equal weight would be as precise (Kish, 1965)."""
    counts = sums.counts.columns
    if "weight" not in counts:
        return sums.rows
    root = math.sqrt(counts["squared_weight"].sum())
    return float(counts["weight"].sum() / root) ** 2 if root else 0


def effective_rows(sums: PartialSums, share: float, influence: Array, clustered: bool) -> float:
    """How many independent rows would make a share as precise (Korn and Graubard, 1998)."""
    rows, units = kish_size(sums), len(influence)
    variance = float(influence @ influence) * units / max(1, units - 1)
    if variance < 1e-24:  # nothing shows how alike the rows of a cluster are
        _, weights = weight_by_bucket(sums)
        return min(rows, weights.sum() ** 2 / (weights @ weights)) if clustered else rows
    measured = share * (1 - share) / variance
    if clustered or "weight" in sums.counts.columns:
        return min(rows, measured) * (Z_95 / critical_value(units - 1)) ** 2
    # Rows that share an id are clusters too, which only the buckets reveal.
    return measured if rows / measured > 1 + 5 * math.sqrt(2 / units) else rows


def rarer_sides(totals: Totals) -> list[float]:
    """For each label that an order of scores is judged on, its positives or, if fewer, the rest."""
    return [rarer for rarer in map(min, *totals.facts.get("class_sizes", [[], []])) if rarer > 0]


def rarest_class(totals: Totals, rows: float) -> float:
    """How many of so many effective rows the rarest class has, if the statistic has classes."""
    sizes = [float(totals.rows)]
    for key in totals.keys.values():
        cells = find_cells([key], len(key)).of_row
        sizes += [n for c in totals.columns.values() if c.ndim == 1 for n in np.bincount(cells, c)]
    return min([rows * min(filter(None, sizes)) / sizes[0], *rarer_sides(totals)])
