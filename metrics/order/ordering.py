"""Sorts entries on the cluster, so that a task can see its range as part of the whole order.

The driver learns only each range's totals and its first and last run. That is enough to tell
every range what lies below it, and how far the ties at its ends go on in its neighbours.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from secrets import token_hex
from typing import Any, TypeVar

import numpy as np

from saiten.metrics.buffers import Array
from saiten.metrics.contract.cluster import Cluster, Store
from saiten.metrics.contract.ordered import Records
from saiten.metrics.order.entries import Entries
from saiten.metrics.order.records import shares
from saiten.metrics.order.runs import Runs, find_runs, tally
from saiten.metrics.order.splitting import Source, split
from saiten.metrics.sums.exchange import write_table
from saiten.metrics.sums.table import table_from_bytes

Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Range:
    store: Store
    name: str
    span: slice
    """Its series."""
    head: Array
    """The tally of its first run in earlier ranges."""
    tail: Array
    """The tally of its last run in later ranges."""
    below: Array
    totals: Array

    def runs(self) -> Runs:
        entries = Entries.from_tables([table_from_bytes(self.store.read(self.name))])
        edges = find_runs(entries)
        tallies = tally(entries, edges, folds=self.totals.shape[1])
        tallies[..., 0] += self.head
        tallies[..., -1] += self.tail
        return Runs(entries, edges, tallies, bool(self.head[0].any()), self.below, self.totals)


@dataclass(frozen=True)
class Ordering:
    cluster: Cluster
    ranges: Sequence[Range]
    totals: Array
    """The tally of each series."""
    bucketed: bool
    """Whether the entries lie in more than one bucket, so that there is something to resample."""

    def map(self, label: str, task: Callable[..., Outcome], *each: Sequence[Any]) -> list[Outcome]:
        """`task(runs, ...)` for every range, with its own item of `each` sequence."""
        items = list(zip(self.ranges, *each, strict=True))
        return self.cluster.map(label, partial(_on_runs, task), items)

    def add_up(self, parts: Sequence[Array]) -> tuple[Array, list[Array]]:
        """As `_add_up`, for what the ranges have found of their series."""
        return _add_up([piece.span for piece in self.ranges], parts)

    def deal(self, of_series: Array) -> list[Array]:
        """Each range's part of an array whose last axis runs over the series."""
        return [of_series[..., piece.span] for piece in self.ranges]


@dataclass(frozen=True)
class _Summary:
    span: slice
    totals: Array
    end_scores: Array
    end_tallies: Array
    bucketed: bool

    def goes_on_in(self, following: "_Summary") -> bool:
        same_series = self.span.stop - 1 == following.span.start
        return same_series and self.end_scores[-1] == following.end_scores[0]

    @property
    def one_run(self) -> bool:
        return self.span.stop - self.span.start == 1 and self.end_scores[0] == self.end_scores[-1]


@contextmanager
def in_order(
    sources: Sequence[Source], size: int, cluster: Cluster, folds: int = 1
) -> Iterator[Ordering]:
    """The `size` entries of `sources`, which stay in scratch storage until the block ends."""
    folder, store = f"order/{token_hex(8)}", cluster.scratch
    unsorted = split(sources, size, f"{folder}/dealt", cluster)
    names = [f"{folder}/sorted/{number}" for number in range(len(unsorted))]
    work = list(zip(names, unsorted, strict=True))
    summaries = cluster.map("Sorting", partial(_sort, store, folds), work)
    store.delete(f"{folder}/dealt")
    totals, earlier = _add_up([s.span for s in summaries], [s.totals for s in summaries])
    ranges = [
        Range(store, name, summary.span, head, tail, before - head, totals[..., summary.span])
        for name, summary, before, head, tail in zip(
            names, summaries, earlier, *_ties(summaries), strict=True
        )
    ]
    yield Ordering(cluster, ranges, totals, any(summary.bucketed for summary in summaries))
    store.delete(folder)


def sources_of(records: Records, width: int) -> tuple[list[Source], int]:
    """The first two arguments of `in_order`, for records of `width` scores a row."""
    sources: list[Source] = [partial(Entries.of, share) for share in shares(records, width)]
    return sources, width * sum(records.rows.values())


def _sort(store: Store, folds: int, work: tuple[str, Source]) -> _Summary:
    entries = work[1]().sorted()
    write_table(store, work[0], entries.to_table())
    bounds, scores = entries.bounds(), entries.scores
    first_ends = np.searchsorted(scores[: bounds[1]], scores[0], "right")
    last_starts = bounds[-2] + np.searchsorted(scores[bounds[-2] :], scores[-1])
    ends = [[0, first_ends], [last_starts, len(entries)]]
    return _Summary(
        span=slice(int(entries.series[0]), int(entries.series[-1]) + 1),
        totals=tally(entries, bounds, folds),
        end_scores=scores[[0, -1]],
        end_tallies=np.dstack([tally(entries, np.array(end), folds) for end in ends]),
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
    nothing = np.zeros_like(summaries[0].end_tallies[..., 0])
    heads, tails = [nothing] * len(summaries), [nothing] * len(summaries)
    joints = [i for i, (one, two) in enumerate(pairwise(summaries)) if one.goes_on_in(two)]
    for i in joints:
        heads[i + 1] = summaries[i].end_tallies[..., -1] + heads[i] * summaries[i].one_run
    for i in reversed(joints):
        following = summaries[i + 1]
        tails[i] = following.end_tallies[..., 0] + tails[i + 1] * following.one_run
    return heads, tails


def _on_runs(task: Callable[..., Outcome], item: tuple[Any, ...]) -> Outcome:
    piece, *arguments = item
    with np.errstate(divide="ignore", invalid="ignore"):
        return task(piece.runs(), *arguments)
