"""Scores that wait to be ranked. Ranks belong to a series: one column of one group's rows."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, plain, to_numpy, zeros
from saiten.infra.jit import kernel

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

    def take(self, places: Array | slice) -> "ScoreTable":
        return ScoreTable(*(column[places] for column in self._columns().values()))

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
    for own in (negatives, positives):
        own[0], own[-1] = -np.inf, np.inf  # what a merge finds once a class is used up
        own[1:-1].sort()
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
    its place. The few scores that only those bits told apart are then put right.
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
    for place, word in enumerate(floats):
        rising = word ^ ((word >> 63) & 0x7FFF_FFFF_FFFF_FFFF)  # negative floats count down
        keys[place] = rising >> bits << bits | place
    return keys


@kernel
def _unpack(keys: Array, bits: int) -> Array:
    """Leave only the places in `keys`, and mark those whose rest equals a neighbour's."""
    alike, previous = np.zeros(len(keys), np.bool_), 0
    for rank, key in enumerate(keys):
        if rank and key >> bits == previous:
            alike[rank - 1] = alike[rank] = True
        keys[rank], previous = key & ((1 << bits) - 1), key >> bits
    return alike
