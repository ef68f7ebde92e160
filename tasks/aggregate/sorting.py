"""Sorts entries on the workers, so that a task can see its range as part of the whole order.

The driver learns only each range's totals and its first and last run. That is enough to tell
every range what lies below it, and how far the ties at its ends go on in its neighbours.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from secrets import token_hex
from typing import Any, TypeVar

import numpy as np

from saiten.infra.buffers import Array
from saiten.infra.executor import Executor, Store
from saiten.infra.shuffle import read_table, write_table
from saiten.metrics.base.ordered import Ordering, ScoreTable, SortedRange, count_between
from saiten.tasks.aggregate.ranges import Source, split_into_ranges

Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Range:
    store: Store
    name: str
    span: slice
    """Its series."""
    head: Array
    """The counts of its first run in earlier ranges."""
    tail: Array
    """The counts of its last run in later ranges."""
    below: Array
    totals: Array

    def read(self) -> SortedRange:
        entries = ScoreTable.from_tables([read_table(self.store, self.name)])
        return SortedRange(entries, self.head, self.tail, self.below, self.totals)


@dataclass(frozen=True)
class StoredOrdering:
    """Implements `Ordering`."""

    executor: Executor
    ranges: Sequence[Range]
    totals: Array
    bucketed: bool
    size: int

    def map(self, label: str, task: Callable[..., Outcome], *each: Sequence[Any]) -> list[Outcome]:
        items = list(zip(self.ranges, *each, strict=True))
        return self.executor.map(label, partial(_on_range, task), items)

    def add_up(self, parts: Sequence[Array]) -> tuple[Array, list[Array]]:
        return _add_up([piece.span for piece in self.ranges], parts)

    def by_range(self, of_series: Array) -> list[Array]:
        return [of_series[..., piece.span] for piece in self.ranges]

    def resorted(
        self, change: Callable[[SortedRange], ScoreTable]
    ) -> AbstractContextManager[Ordering]:
        sources = [partial(_on_range, change, (piece,)) for piece in self.ranges]
        return sort_scores(sources, self.size, self.executor)


@dataclass(frozen=True)
class _Summary:
    span: slice
    totals: Array
    end_scores: Array
    end_counts: Array
    bucketed: bool

    def goes_on_in(self, following: "_Summary") -> bool:
        same_series = self.span.stop - 1 == following.span.start
        return same_series and self.end_scores[-1] == following.end_scores[0]

    @property
    def one_run(self) -> bool:
        return self.span.stop - self.span.start == 1 and self.end_scores[0] == self.end_scores[-1]


@contextmanager
def sort_scores(
    sources: Sequence[Source], size: int, executor: Executor, folds: int = 1
) -> Iterator[Ordering]:
    """The `size` entries of `sources`, which stay in scratch storage until the block ends."""
    folder, store = f"order/{token_hex(8)}", executor.scratch
    unsorted = split_into_ranges(sources, size, f"{folder}/unsorted", executor)
    names = [f"{folder}/sorted/{number}" for number in range(len(unsorted))]
    work = list(zip(names, unsorted, strict=True))
    summaries = executor.map("Sorting", partial(_sort, store, folds), work)
    store.delete(f"{folder}/unsorted")
    totals, earlier = _add_up([s.span for s in summaries], [s.totals for s in summaries])
    ranges = [
        Range(store, name, summary.span, head, tail, before - head, totals[..., summary.span])
        for name, summary, before, head, tail in zip(
            names, summaries, earlier, *_ties(summaries), strict=True
        )
    ]
    yield StoredOrdering(
        executor, ranges, totals, any(summary.bucketed for summary in summaries), size
    )
    store.delete(folder)


def _sort(store: Store, folds: int, work: tuple[str, Source]) -> _Summary:
    entries = work[1]().sorted()
    write_table(store, work[0], entries.to_table())
    bounds, scores = entries.bounds(), entries.scores
    first_ends = np.searchsorted(scores[: bounds[1]], scores[0], "right")
    last_starts = bounds[-2] + np.searchsorted(scores[bounds[-2] :], scores[-1])
    ends = [[0, first_ends], [last_starts, len(entries)]]
    return _Summary(
        span=slice(int(entries.series[0]), int(entries.series[-1]) + 1),
        totals=count_between(entries, bounds, folds),
        end_scores=scores[[0, -1]],
        end_counts=np.dstack([count_between(entries, np.array(end), folds) for end in ends]),
        bucketed=entries.bucketed,
    )


def _add_up(spans: Sequence[slice], parts: Sequence[Array]) -> tuple[Array, list[Array]]:
    """The sum for each series and, for each range, what earlier ones have of its first series."""
    totals, earlier = np.zeros((*parts[0].shape[:-1], spans[-1].stop)), []
    for span, part in zip(spans, parts, strict=True):
        earlier.append(totals[..., span.start].copy())
        totals[..., span] += part
    return totals, earlier


def _ties(summaries: Sequence[_Summary]) -> tuple[list[Array], list[Array]]:
    """The `head` and the `tail` of each range."""
    nothing = np.zeros_like(summaries[0].end_counts[..., 0])
    heads, tails = [nothing] * len(summaries), [nothing] * len(summaries)
    joints = [i for i, (one, two) in enumerate(pairwise(summaries)) if one.goes_on_in(two)]
    for i in joints:
        heads[i + 1] = summaries[i].end_counts[..., -1] + heads[i] * summaries[i].one_run
    for i in reversed(joints):
        following = summaries[i + 1]
        tails[i] = following.end_counts[..., 0] + tails[i + 1] * following.one_run
    return heads, tails


def _on_range(task: Callable[..., Outcome], item: tuple[Any, ...]) -> Outcome:
    piece, *arguments = item
    with np.errstate(divide="ignore", invalid="ignore"):
        return task(piece.read(), *arguments)
