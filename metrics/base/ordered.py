"""Order statistics: those that compare the rows of a group with each other, as ranks do.

An `OrderStatistic` gets the `Records` of a run from the pipeline, and has them sorted. The result
is an `Ordering`, whose tasks each see one `SortedRange` of a `ScoreTable`. Ranks belong to a
*series*, which is one column of scores in one group's rows.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, plain, to_numpy, zeros
from saiten.infra.jit import kernel
from saiten.metrics.base.statistic import CorpusPass, Statistic
from saiten.metrics.base.sums import Sums

Outcome = TypeVar("Outcome")
_OFTEN_ZERO = {"series": np.int32, "buckets": np.int16}


@dataclass(frozen=True)
class ScoredRows:
    """Rows with a column of scores, and one of truth, for each thing that is ranked."""

    groups: Array
    """As numbered in `Records.sizes`."""
    buckets: Array
    scores: Array
    truth: Array
    ids: Array | None
    weights: Array | None

    @property
    def amounts(self) -> Array:
        """What each row counts for: its weight, or true."""
        return np.ones(len(self.groups), bool) if self.weights is None else self.weights


@dataclass(frozen=True)
class ScoreTable:
    """Scores that wait to be ranked, with an entry for each score."""

    series: Array
    scores: Array
    truth: Array
    """A number that goes with each score."""
    buckets: Array
    weights: Array | None = None
    """All above 0."""

    def __post_init__(self) -> None:
        for column in self._columns().values():
            column.flags.writeable = False  # as Arrow's are, so that kernels compile once

    def _columns(self) -> dict[str, Array]:
        return {name: column for name, column in vars(self).items() if column is not None}

    def weighted(self, of_entries: Array) -> Array:
        return of_entries if self.weights is None else of_entries * self.weights

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def bucketed(self) -> bool:
        return bool(self.buckets.max(initial=0))

    @staticmethod
    def of(rows: ScoredRows) -> "ScoreTable":
        series, buckets, width = rows.groups, rows.buckets, rows.scores.shape[1]
        weights = rows.weights
        if width > 1:
            weights = None if weights is None else np.repeat(weights, width)
            series = (series[:, None] * width + np.arange(width, dtype=np.int32)).ravel()
            buckets = np.repeat(buckets, width)
        return ScoreTable(series, rows.scores.ravel(), rows.truth.ravel(), buckets, weights)

    def to_table(self) -> pa.Table:
        """Series or buckets that are all zero become nulls, which take no space."""
        columns = {name: pa.array(column) for name, column in self._columns().items()}
        for name in _OFTEN_ZERO:
            if not vars(self)[name].max(initial=0):
                columns[name] = pa.nulls(len(self))
        return pa.table(columns)

    @staticmethod
    def from_tables(tables: Iterable[pa.Table]) -> "ScoreTable":
        table = pa.concat_tables(tables, promote_options="default")
        columns = {
            name: zeros(len(column), _OFTEN_ZERO[name])
            if column.type == pa.null()
            else to_numpy(plain(column.fill_null(0) if column.null_count else column))
            for name, column in zip(table.column_names, table.columns, strict=True)
        }
        return ScoreTable(**columns)

    def bounds(self) -> Array:
        """Of sorted entries: where each series from the first to the last starts, and the end."""
        known = np.arange(self.series[0], self.series[-1] + 2, dtype=np.int32)
        return np.searchsorted(self.series, known)

    def take(self, indices: Array | slice) -> "ScoreTable":
        return ScoreTable(*(column[indices] for column in self._columns().values()))

    def sorted(self) -> "ScoreTable":
        """By series, then by score."""
        first, last = self.series.min(), self.series.max()
        if first == last and self._has_only_flags:
            scores, truth = _by_score_and_class(self.scores, self.truth)
            return ScoreTable(self.series, scores, truth, self.buckets)
        order, scores = _by_score(self.scores)
        if first < last:
            narrow = (self.series - first).astype(np.min_scalar_type(last - first))
            return self.take(order[np.argsort(narrow[order], kind="stable")])  # a radix sort
        buckets = self.buckets.take(order) if self.bucketed else self.buckets
        weights = None if self.weights is None else self.weights.take(order)
        return ScoreTable(self.series, scores, self.truth.take(order), buckets, weights)

    @property
    def _has_only_flags(self) -> bool:
        """Whether all that goes with a score is a 0 or a 1."""
        bare = self.weights is None and self.truth.dtype == np.int8 and not self.bucketed
        return bare and self.truth.view(np.uint8).max() <= 1


def _by_score_and_class(scores: Array, flags: Array) -> tuple[Array, Array]:
    """Both in order. Sorting each class's scores in place, and merging them, needs no look-ups."""
    classes, merged, truth = np.empty(len(scores) + 4), np.empty_like(scores), np.empty_like(flags)
    negatives, positives = np.split(classes, [_separate(scores, flags, classes) + 1])
    for part in (negatives, positives):
        part[0], part[-1] = -np.inf, np.inf  # what a merge finds once a class is used up
        part[1:-1].sort()
    _merge(negatives, positives, merged, truth)
    return merged, truth


@kernel
def _separate(scores: Array, flags: Array, classes: Array) -> int:
    """Class 0 goes to the front and class 1 to the back. Gives where the first ends."""
    front, back = np.uint64(1), np.uint64(len(classes) - 2)
    for entry, score in enumerate(scores):
        classes[front] = classes[back] = score
        front, back = front + np.uint64(1 - flags[entry]), back - np.uint64(flags[entry])
    return int(front)


@kernel
def _merge(negatives: Array, positives: Array, merged: Array, truth: Array) -> None:
    """From both ends at once, as each step must wait for the one before it at its end."""
    lowest, highest = np.uint64(0), np.uint64(len(negatives) - 1)
    low = np.uint64(1), np.uint64(1)
    high = np.uint64(len(negatives) - 2), np.uint64(len(positives) - 2)
    for step in range((len(merged) + 1) // 2):
        first, last = np.uint64(step), np.uint64(len(merged) - 1 - step)
        negative, positive = negatives[low[0]], positives[low[1]]
        flag = (positive < negative) | (low[0] == highest)
        merged[first], truth[first] = min(negative, positive), flag
        low = low[0] + np.uint64(not flag), low[1] + np.uint64(flag)
        negative, positive = negatives[high[0]], positives[high[1]]
        flag = (positive >= negative) & (high[1] != lowest)
        merged[last], truth[last] = max(negative, positive), flag
        high = high[0] - np.uint64(not flag), high[1] - np.uint64(flag)


def _by_score(scores: Array) -> tuple[Array, Array]:
    """The order of the scores, and the scores in it, three times faster than by `argsort`.

    NumPy sorts plain integers with vector instructions, so each score gives up its last bits to
    its index. The few scores that only those bits told apart are then put right.
    """
    bits = len(scores).bit_length()
    order = _packed(scores.view(np.int64), bits)
    order.sort()
    alike = _unpack(order, bits)
    scores = scores.take(order)
    if (scores[1:] < scores[:-1]).any():
        unsure = np.flatnonzero(alike)
        right = unsure[np.argsort(scores[unsure])]
        order[unsure], scores[unsure] = order[right], scores[right]
    return order, scores


@kernel
def _packed(floats: Array, bits: int) -> Array:
    keys = np.empty(len(floats), np.int64)
    for index, word in enumerate(floats):
        rising = word ^ ((word >> 63) & 0x7FFF_FFFF_FFFF_FFFF)  # negative floats count down
        keys[index] = rising >> bits << bits | index
    return keys


@kernel
def _unpack(keys: Array, bits: int) -> Array:
    """Leave only the indices in `keys`, and mark those whose rest equals a neighbour's."""
    alike, previous = np.zeros(len(keys), np.bool_), 0
    for rank, key in enumerate(keys):
        if rank and key >> bits == previous:
            alike[rank - 1] = alike[rank] = True
        keys[rank], previous = key & ((1 << bits) - 1), key >> bits
    return alike


@dataclass(frozen=True)
class SortedRange:
    """A range of sorted scores, seen as runs of ties: the entries of one series with one score.

    Counts have the axes (rows or sum of truth, fold), and then that of runs or series.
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


class Ordering(Protocol):
    """All the scores, sorted by series and then by score, in ranges that each fit a task."""

    @property
    def totals(self) -> Array:
        """The count and the truth of each series, as `SortedRange.totals`."""

    @property
    def bucketed(self) -> bool:
        """Whether the scores lie in more than one bucket, so that they can be resampled."""

    def map(self, label: str, task: Callable[..., Outcome], *each: Sequence[Any]) -> list[Outcome]:
        """`task(sorted_range, ...)` for every range, with its own item of `each` sequence."""

    def add_up(self, parts: Sequence[Array]) -> tuple[Array, list[Array]]:
        """From what each range found of its series: the sum for each series and, for each range,
        what earlier ones have of its first series."""

    def by_range(self, of_series: Array) -> list[Array]:
        """Each range's part of an array whose last axis runs over the series."""

    def resorted(
        self, change: Callable[[SortedRange], ScoreTable]
    ) -> AbstractContextManager["Ordering"]:
        """The order of what `change` makes of each range, which must have as many entries."""


class Records(Protocol):
    """The `score` and `truth` that `measure` gave, kept unsummed, and what can be done with them.

    A row has `width` scores, and appears once for each group: each system or slice that it is in.
    """

    @property
    def sizes(self) -> Array:
        """How many rows each group has. Groups are numbered from 0."""

    @property
    def weights(self) -> Array:
        """The total weight of each group, which is its size in a run without weights."""

    @property
    def detailed(self) -> bool:
        """Whether anyone will read `Reduced.facts`."""

    @property
    def corpus_passes(self) -> Mapping[CorpusPass[Any], Any]: ...

    def sorted(self, width: int, folds: int = 1) -> AbstractContextManager[Ordering]:
        """The scores in order. They stay in scratch storage until the block ends."""

    def add_up(self, width: int, count: Callable[[ScoredRows], Sums]) -> Sums:
        """The sum of what `count` makes of the rows, some at a time."""

    def by_group(
        self,
        width: int,
        sample: Callable[[ScoredRows], Sums],
        sizes: Array,
        task: Callable[[Sums], Outcome],
    ) -> list[Outcome]:
        """`task` on the whole `sample` of one or more groups at a time.

        A sample is keyed by `group`, and has about `sizes[i]` scores of group i.
        """


@dataclass(frozen=True)
class Reduced:
    sums: Sums
    """Keyed by the number of the `group`, and by `bucket`. They are resampled like any others,
    so should be influence values, or something else that adds up to first order."""
    facts: Sequence[Mapping[str, Any]] = ()
    """For each group, JSON data that reaches the metric as `Totals.facts`."""


class OrderStatistic(Statistic):
    """A statistic whose entries add up only after they have been compared with each other."""

    resampling = "bucket bootstrap of influence values"
    needs_ids: ClassVar[bool] = False
    """Whether rows must be hashed and bucketed even in a run without intervals, as for folds."""

    @abstractmethod
    def reduce(self, records: Records) -> Reduced:
        """Runs on the driver, and leaves all work on rows to `records`."""


def named(sums: Sums, **names: Sequence[str]) -> Sums:
    """`sums`, with the indices in some of its keys replaced by names."""
    keys = {
        key: pa.DictionaryArray.from_arrays(sums.keys[key], pa.array(values, pa.large_string()))
        for key, values in names.items()
    }
    return Sums({**sums.keys, **keys}, sums.columns)
