"""A range of sorted scores, as runs of ties: all the entries of one series that have one score."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from saiten.infra.buffers import Array
from saiten.infra.jit import kernel
from saiten.metrics.base.score_table import ScoreTable


@dataclass(frozen=True)
class SortedRange:
    """Counts have the axes (rows or sum of truth, fold), and then that of runs or series.
    With weights, both are weighted.

    A run that straddles ranges has its whole counts in each, and belongs to the first of them.
    """

    entries: ScoreTable
    head: Array
    """The counts of the first run in earlier ranges."""
    tail: Array
    """The counts of the last run in later ranges."""
    below: Array
    """The counts of the first series under its first run."""
    totals: Array
    """The counts of each series from the first to the last, over all ranges."""

    @property
    def borrowed(self) -> bool:
        """Whether the first run belongs to an earlier range."""
        return bool(self.head[0].any())

    @cached_property
    def edges(self) -> Array:
        """Run i has the entries from `edges[i]` to `edges[i + 1]`."""
        fresh, scores = np.ones(len(self.entries) + 1, bool), self.entries.scores
        np.not_equal(scores[1:], scores[:-1], out=fresh[1:-1])
        fresh[self.entries.bounds()] = True
        return np.flatnonzero(fresh)

    @cached_property
    def counts(self) -> Array:
        counts = count_between(self.entries, self.edges, folds=self.totals.shape[1])
        counts[..., 0] += self.head
        counts[..., -1] += self.tail
        return counts

    @cached_property
    def series(self) -> Array:
        """Each run's series, counted from the first of this range."""
        return self.at_runs(self.entries.series) - self.entries.series[0]

    @cached_property
    def bounds(self) -> Array:
        """Series i has the runs from `bounds[i]` to `bounds[i + 1]`."""
        return np.searchsorted(self.edges, self.entries.bounds())

    @cached_property
    def pooled(self) -> Array:
        """The count and the truth of each run, over all folds."""
        return self.counts[:, 0] if self.counts.shape[1] == 1 else self.counts.sum(axis=1)

    @property
    def reached_first(self) -> Array:
        """`reached` at the first run of each series."""
        start = self.totals.sum(axis=1)
        start[:, 0] -= self.below.sum(axis=1)
        return start

    @cached_property
    def reached(self) -> Array:
        """The count and the truth of the run's series, at its score and above."""
        left = _remaining(self.pooled, self.bounds, self.reached_first)
        # Subtracting weights from their total leaves rounding errors, which a light run would feel.
        return left if self.entries.weights is None else np.maximum(left, self.pooled, out=left)

    def at_runs(self, of_entries: Array) -> Array:
        return of_entries if self._untied else of_entries[self.edges[:-1]]

    def at_entries(self, of_runs: Array) -> Array:
        return of_runs if self._untied else np.repeat(of_runs, np.diff(self.edges))

    def add_up(self, of_runs: Array) -> Array:
        """The sum for each series, over the runs that belong to this range."""
        owned = slice(int(self.borrowed), None)
        return np.bincount(self.series[owned], of_runs[owned], len(self.bounds) - 1)

    def running(self, of_runs: Array, earlier: float) -> Array:
        """The sum over each run's series up to and with it, given that of `earlier` ranges."""
        start = np.zeros((1, len(self.bounds) - 1))
        start[0, 0] = of_runs[0] * self.borrowed - earlier
        return of_runs - _remaining(of_runs[None], self.bounds, start)[0]

    @property
    def _untied(self) -> bool:
        return len(self.edges) > len(self.entries)


def count_between(entries: ScoreTable, edges: Array, folds: int) -> Array:
    """Of the entries from each edge to the next. An entry's fold follows from its bucket."""
    counts = (np.empty if folds == 1 else np.zeros)((2, folds, len(edges) - 1))
    _count_between(edges, entries.truth, entries.buckets, entries.weights, counts)
    return counts


@kernel
def _count_between(
    edges: Array, truth: Array, buckets: Array, weights: Array | None, counts: Array
) -> None:
    folds = counts.shape[1]
    for run in range(len(edges) - 1):
        start, end = edges[run], edges[run + 1]
        if folds == 1:
            rows = total = 0.0
            for entry in range(np.uint64(start), np.uint64(end)):
                weight = 1.0 if weights is None else weights[entry]
                rows, total = rows + weight, total + weight * truth[entry]
            counts[0, 0, run], counts[1, 0, run] = rows, total
            continue
        for entry in range(start, end):
            weight = 1.0 if weights is None else weights[entry]
            counts[0, buckets[entry] % folds, run] += weight
            counts[1, buckets[entry] % folds, run] += weight * truth[entry]


@kernel
def _remaining(values: Array, bounds: Array, start: Array) -> Array:
    """Row by row, what is left of each series' `start` when the runs before have been taken."""
    left = np.empty(values.shape)
    for row in range(len(values)):
        for series in range(len(bounds) - 1):
            rest = start[row, series]
            for run in range(bounds[series], bounds[series + 1]):
                left[row, run] = rest
                rest -= values[row, run]
    return left
