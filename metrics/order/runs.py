"""A sorted range as runs: all the entries of one series that have one score."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from saiten.metrics.buffers import Array
from saiten.metrics.jit import kernel
from saiten.metrics.order.entries import Entries


@dataclass(frozen=True)
class Runs:
    """A tally has the axes (count or sum of truth, fold), and then that of runs or series.

    A run that straddles ranges has its whole tally in each, and belongs to the first of them.
    """

    entries: Entries
    starts: Array
    """Each run's first entry."""
    tallies: Array
    borrowed: bool
    """Whether the first run belongs to an earlier range."""
    below: Array
    """The tally of the first series under its first run."""
    totals: Array
    """The tally of each series from the first to the last, over all ranges."""

    @cached_property
    def series(self) -> Array:
        """Each run's series, counted from the first of this range."""
        return self.at_runs(self.entries.series) - self.entries.series[0]

    @cached_property
    def bounds(self) -> Array:
        """Series i has the runs from `bounds[i]` to `bounds[i + 1]`."""
        first = self.entries.series[0]
        known = np.arange(first, first + self.totals.shape[-1] + 1, dtype=np.int32)
        return np.searchsorted(self.starts, np.searchsorted(self.entries.series, known))

    @cached_property
    def pooled(self) -> Array:
        """The count and the truth of each run, over all folds."""
        return self.tallies[:, 0] if self.tallies.shape[1] == 1 else self.tallies.sum(axis=1)

    @cached_property
    def reached(self) -> Array:
        """The count and the truth of the run's series, at its score and above."""
        start = self.totals.sum(axis=1)
        start[:, 0] -= self.below.sum(axis=1)
        return _remaining(self.pooled, self.bounds, start)

    def at_runs(self, of_entries: Array) -> Array:
        return of_entries if len(self.starts) == len(of_entries) else of_entries[self.starts]

    def at_entries(self, of_runs: Array) -> Array:
        return np.repeat(of_runs, np.diff(self.starts, append=len(self.entries)), axis=-1)

    def add_up(self, of_runs: Array) -> Array:
        """The sum for each series, over the runs that belong to this range."""
        owned = of_runs[int(self.borrowed) :]
        return add_between(owned, np.maximum(self.bounds - self.borrowed, 0))

    def running(self, of_runs: Array, earlier: float) -> Array:
        """The sum over each run's series up to and with it, given that of `earlier` ranges."""
        start = np.zeros((1, len(self.bounds) - 1))
        start[0, 0] = of_runs[0] * self.borrowed - earlier
        return of_runs - _remaining(of_runs[None], self.bounds, start)[0]


def add_between(values: Array, bounds: Array) -> Array:
    """Sums over the last axis from each bound to the next, the last of which is its end."""
    sums = np.zeros((*values.shape[:-1], len(bounds) - 1))
    if len(filled := np.flatnonzero(np.diff(bounds))):
        sums[..., filled] = np.add.reduceat(values, bounds[filled], axis=-1)
    return sums


def find_runs(entries: Entries, folds: int) -> tuple[Array, Array]:
    """The first entry and the tally of each run. An entry's fold follows from its bucket."""
    series, scores = entries.series, entries.scores
    fresh = np.ones(len(entries), bool)
    fresh[1:] = (scores[1:] != scores[:-1]) | (series[1:] != series[:-1])
    starts = np.flatnonzero(fresh)
    tallies = np.zeros((2, folds, len(starts)))
    _tally(fresh, entries.truth, entries.buckets, tallies)
    return starts, tallies


@kernel
def _tally(fresh: Array, truth: Array, buckets: Array, tallies: Array) -> None:
    run, folds = -1, tallies.shape[1]
    for entry in range(len(fresh)):
        run += fresh[entry]
        fold = buckets[entry] % folds if folds > 1 else 0
        tallies[0, fold, run] += 1
        tallies[1, fold, run] += truth[entry]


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
