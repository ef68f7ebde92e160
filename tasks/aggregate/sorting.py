"""A distributed sort of scores, after which a task can see its range as part of the whole order.

It is a sample sort: splitters from a sample cut the scores into ranges of about equal size, and a
task sorts each. The driver learns only each range's totals and its first and last run of ties. That
is enough to tell every range what lies below it, and how far its ties go on in its neighbours.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from secrets import token_hex
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array
from saiten.infra.executor import Executor, Store
from saiten.infra.jit import kernel
from saiten.infra.shuffle import Routed, Shard, read_table, shuffle, write_table
from saiten.metrics.base.ordered import Ordering, ScoreTable, SortedRange, count_between

Source: TypeAlias = Callable[[], ScoreTable]
TASK_ENTRIES = 1 << 20
"""About how many scores one task holds."""
_SAMPLES_PER_RANGE = 256
_FEW_SPLITTERS, _BLOCK = 16, 1024
Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Range:
    """A sorted range in scratch storage, and what it must know of the others."""

    store: Store
    name: str
    span: slice
    """The series that it has scores of."""
    head: Array
    """The counts of its first run in earlier ranges."""
    tail: Array
    """The counts of its last run in later ranges."""
    below: Array
    """The counts of its first series in earlier ranges, without `head`."""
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
    """What the driver learns of a sorted range."""

    span: slice
    totals: Array
    end_scores: Array
    end_counts: Array
    bucketed: bool

    def ties_with(self, following: "_Summary") -> bool:
        same_series = self.span.stop - 1 == following.span.start
        return same_series and self.end_scores[-1] == following.end_scores[0]

    @property
    def one_run(self) -> bool:
        return self.span.stop - self.span.start == 1 and self.end_scores[0] == self.end_scores[-1]


@contextmanager
def sort_scores(
    sources: Sequence[Source], size: int, executor: Executor, folds: int = 1
) -> Iterator[Ordering]:
    """Sorts the `size` entries of `sources`. They stay in scratch storage until the block ends."""
    folder, store = f"order/{token_hex(8)}", executor.scratch
    unsorted = _split_into_ranges(sources, size, f"{folder}/unsorted", executor)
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
    joints = [i for i, (one, two) in enumerate(pairwise(summaries)) if one.ties_with(two)]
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


def tasks_for(entries: int) -> int:
    return -(-entries // TASK_ENTRIES)


def _split_into_ranges(
    sources: Sequence[Source], size: int, name: str, executor: Executor
) -> list[Source]:
    """Shuffles the entries into ranges, of which each lies below the next."""
    if (ranges := tasks_for(size)) == 1:
        return [partial(_joined, sources)]
    numbered = list(enumerate(sources))
    rate = min(1.0, _SAMPLES_PER_RANGE * ranges / size)
    samples = executor.map("Sampling", partial(_sample, rate), numbered)
    sample = ScoreTable.from_tables(samples).sorted()
    splitters = sample.take(len(sample) * np.arange(1, ranges) // ranges)
    shards, _ = shuffle("Splitting", partial(_route, splitters), numbered, ranges, name, executor)
    return [partial(_gathered, shard) for shard in shards if shard]


def _joined(sources: Sequence[Source]) -> ScoreTable:
    if len(sources) == 1:
        return sources[0]()
    return ScoreTable.from_tables(source().to_table() for source in sources)


def _gathered(shard: Shard) -> ScoreTable:
    return ScoreTable.from_tables(shard.tables())


def _sample(rate: float, numbered: tuple[int, Source]) -> pa.Table:
    entries, random = numbered[1](), np.random.default_rng(numbered[0])
    chosen = random.choice(len(entries), int(np.ceil(rate * len(entries))), replace=False)
    return entries.take(chosen).to_table()


def _route(splitters: ScoreTable, numbered: tuple[int, Source]) -> Routed:
    number, entries = numbered[0], numbered[1]()
    keys = (entries.series, entries.scores, splitters.series, splitters.scores)
    few = len(splitters) <= _FEW_SPLITTERS
    ranges, tied = _compare_with_each(*keys) if few else (_splitters_below(*keys), True)
    if tied:
        _spread_ties(ranges, *keys, number)
    return Routed(entries.to_table(), ranges)


@kernel
def _compare_with_each(
    series: Array, scores: Array, at_series: Array, at_scores: Array
) -> tuple[Array, bool]:
    """`_splitters_below` for few splitters, vectorised. Also says whether many entries tie one."""
    below, ties = np.zeros(len(scores), np.uint32), 0
    for start in range(0, len(scores), _BLOCK):
        for at in range(len(at_scores)):
            of_series, score = at_series[at], at_scores[at]
            for entry in range(np.uint64(start), np.uint64(min(start + _BLOCK, len(scores)))):
                same = series[entry] == of_series
                below[entry] += (series[entry] > of_series) | (same & (scores[entry] > score))
                ties += same & (scores[entry] == score)
    return below, ties > len(at_scores)


@kernel
def _splitters_below(series: Array, scores: Array, at_series: Array, at_scores: Array) -> Array:
    """How many splitters lie below each entry.

    All the binary searches take each step together, with no branch to mispredict.
    """
    below, span = np.zeros(len(scores), np.uint32), len(at_scores) + 1
    while span > 1:
        half = span // 2
        middle_series, middle_scores = at_series[half - 1 :], at_scores[half - 1 :]
        steps = np.array([0, half], np.uint32)
        for entry in range(len(scores)):
            low, of_series = below[entry], series[entry]
            lower_score = (middle_series[low] == of_series) & (middle_scores[low] < scores[entry])
            below[entry] += steps[np.uint8((middle_series[low] < of_series) | lower_score)]
        span -= half
    return below


@kernel
def _spread_ties(
    ranges: Array, series: Array, scores: Array, at_series: Array, at_scores: Array, draw: int
) -> None:
    """Sends each entry that equals some splitters to a random one of the ranges beside them.

    It fits in any of those, and so no tie is too large for one range. The random numbers come from
    a linear congruential generator with the constants of MINSTD.
    """
    equals = np.ones(len(at_scores), np.int64)
    for at in range(len(equals) - 2, -1, -1):
        if at_series[at] == at_series[at + 1] and at_scores[at] == at_scores[at + 1]:
            equals[at] += equals[at + 1]
    for entry in range(len(scores)):
        at = min(ranges[entry], len(equals) - 1)
        if at_scores[at] == scores[entry] and at_series[at] == series[entry]:
            draw = (draw * 48_271 + 11) % 2_147_483_647
            ranges[entry] += draw % (equals[at] + 1)
