"""An order statistic's unsummed entries in scratch storage, and the rounds of tasks on them."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from secrets import token_hex
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, offsets_of, plain, to_numpy, zeros
from saiten.infra.executor import Executor, Job, Store
from saiten.metrics.base.ordered import Ordering, OrderStatistic, ScoredRows, ScoreTable, named
from saiten.metrics.base.statistic import CorpusPass
from saiten.metrics.base.sums import Sums
from saiten.tasks.aggregate.partial_sums import PartialSums
from saiten.tasks.aggregate.ranges import tasks_for
from saiten.tasks.aggregate.sorting import sort_scores
from saiten.tasks.regroup import Routed, Shard, read_table, regroup

Outcome = TypeVar("Outcome")
_Reader: TypeAlias = Callable[[], ScoredRows]


@dataclass(frozen=True)
class StoredRecords:
    """Implements `Records`."""

    readers: Sequence[_Reader]
    sizes: Array
    weights: Array
    corpus_passes: Mapping[CorpusPass[Any], Any]
    executor: Executor
    detailed: bool = True

    def sorted(self, width: int, folds: int = 1) -> AbstractContextManager[Ordering]:
        sources = [partial(_as_scores, read) for read in self._readers(width)]
        return sort_scores(sources, width * int(self.sizes.sum()), self.executor, folds)

    def add_up(self, width: int, count: Callable[[ScoredRows], Sums]) -> Sums:
        job = Job("Counting", partial(_count, count), self._readers(width), Sums.merge)
        return self.executor.run(job)[0]

    def by_group(
        self,
        width: int,
        sample: Callable[[ScoredRows], Sums],
        sizes: Array,
        task: Callable[[Sums], Outcome],
    ) -> list[Outcome]:
        starts = offsets_of(sizes)
        shard_of_group = starts[:-1] * tasks_for(int(starts[-1])) // starts[-1]
        route, folder = partial(_route, sample, shard_of_group), f"order/{token_hex(8)}"
        count = int(shard_of_group[-1]) + 1
        shards, _ = regroup("Sampling", route, self._readers(width), count, folder, self.executor)
        outcomes = self.executor.map("Tuning", partial(_on_shard, task), list(filter(None, shards)))
        self.executor.scratch.delete(folder)
        return outcomes

    def _readers(self, width: int) -> list[_Reader]:
        """Each joins as many readers as make a fair load for one task."""
        step = max(1, len(self.readers) // tasks_for(width * int(self.sizes.sum())))
        return [
            partial(_joined, self.readers[i : i + step]) for i in range(0, len(self.readers), step)
        ]


def reduce_records(
    statistic: OrderStatistic, found: PartialSums, outcomes: Mapping[Any, Any], executor: Executor
) -> PartialSums:
    """Turns the records of every slice into its sums and facts."""
    totals = Sums({"group": found.counts.keys["group"]}, found.counts.columns).added_up()
    weights = totals.columns.get("weight", totals.columns["rows"])
    totals, weights = totals.take(np.flatnonzero(weights)), weights[weights > 0]
    slices = plain(totals.keys["group"])
    readers = [partial(_read, executor.scratch, blob.name, slices) for blob in found.records]
    reduced = statistic.reduce(
        StoredRecords(readers, totals.columns["rows"], weights, outcomes, executor)
    )
    facts = dict(zip(names := slices.to_pylist(), reduced.facts, strict=False))
    return replace(found, sums=named(reduced.sums, group=names), records=(), facts=facts)


def scored_rows(entries: Sums, groups: Array, bucketed: bool = True) -> ScoredRows:
    buckets = to_numpy(entries.keys["bucket"]) if bucketed else np.zeros(len(entries), np.int16)
    columns = entries.columns
    return ScoredRows(
        groups,
        buckets,
        columns["score"],
        columns["truth"],
        columns.get("id"),
        columns.get("weight"),
    )


def _read(store: Store, name: str, slices: pa.Array) -> ScoredRows:
    entries = Sums.from_table(read_table(store, name))
    group = entries.keys["group"].dictionary_encode()
    places = to_numpy(pc.index_in(plain(group.dictionary), slices).fill_null(0))
    return scored_rows(
        entries,
        places[to_numpy(group.indices)] if places.any() else zeros(len(entries), np.int32),
    )


def _joined(readers: Sequence[_Reader]) -> ScoredRows:
    if len(readers) == 1:
        return readers[0]()
    columns = zip(*(vars(read()).values() for read in readers), strict=True)
    return ScoredRows(*(None if parts[0] is None else np.concatenate(parts) for parts in columns))  # type: ignore[arg-type]


def _as_scores(read: _Reader) -> ScoreTable:
    return ScoreTable.of(read())


def _count(count: Callable[[ScoredRows], Sums], read: _Reader) -> Sums:
    return count(read()).added_up()


def _route(sample: Callable[[ScoredRows], Sums], shard_of_group: Array, read: _Reader) -> Routed:
    chosen = sample(read())
    return Routed(chosen.to_table(), shard_of_group[to_numpy(chosen.keys["group"])])


def _on_shard(task: Callable[[Sums], Outcome], shard: Shard) -> Outcome:
    return task(Sums.from_table(shard.read()))
