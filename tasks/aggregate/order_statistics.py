"""The second round of tasks for an order statistic, such as AUC, whose entries do not add up.

The first round leaves them in scratch storage as records. The statistic then has them sorted or
counted on the workers, and what comes back is sums like any others.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from secrets import token_hex
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, offsets_of, plain, to_numpy, zeros
from saiten.infra.executor import Executor, Job, Store
from saiten.infra.shuffle import Routed, Shard, read_table, shuffle
from saiten.metrics.base.ordered import Ordering, OrderStatistic, ScoredRows, ScoreTable
from saiten.metrics.base.statistic import CorpusPass
from saiten.metrics.base.sums import Sums, take_keys
from saiten.tasks.aggregate.partial_sums import PartialSums
from saiten.tasks.aggregate.sorting import sort_scores, tasks_for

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
        shards, _ = shuffle("Sampling", route, self._readers(width), count, folder, self.executor)
        outcomes = self.executor.map("Tuning", partial(_on_shard, task), list(filter(None, shards)))
        self.executor.scratch.delete(folder)
        return outcomes

    def _readers(self, width: int) -> list[_Reader]:
        """The readers, joined so that each gives about as many scores as one task should hold."""
        step = max(1, len(self.readers) // tasks_for(width * int(self.sizes.sum())))
        return [
            partial(_joined, self.readers[i : i + step]) for i in range(0, len(self.readers), step)
        ]


def reduce_records(
    statistic: OrderStatistic, merged: PartialSums, outcomes: Mapping[Any, Any], executor: Executor
) -> PartialSums:
    """Turns the records into sums and facts. Each slice, or value within one, is ranked apart."""
    keys = {name: key for name, key in merged.counts.keys.items() if name != "bucket"}
    totals = Sums(keys, merged.counts.columns).added_up()
    weights = totals.columns.get("weight", totals.columns["rows"])
    totals, weights = totals.take(np.flatnonzero(weights)), weights[weights > 0]
    groups = {name: plain(key).dictionary_encode() for name, key in totals.keys.items()}
    readers = [partial(_read, executor.scratch, blob.name, groups) for blob in merged.records]
    records = StoredRecords(readers, totals.columns["rows"], weights, outcomes, executor)
    reduced = statistic.reduce(records)
    numbered = reduced.sums
    sums = Sums({**numbered.keys, **take_keys(groups, numbered.keys["group"])}, numbered.columns)
    facts = dict(zip(groups["group"].to_pylist(), reduced.facts, strict=False))
    return replace(merged, sums=sums, records=(), facts=facts)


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


def _read(store: Store, name: str, groups: Mapping[str, pa.Array]) -> ScoredRows:
    """A partition's records, each with the index of its keys among the `groups`."""
    entries, known = Sums.from_table(read_table(store, name)), Sums(groups, {})
    if len(known) == 1:
        return scored_rows(entries, zeros(len(entries), np.int32))
    keys = Sums({key: entries.keys[key] for key in groups}, {})
    cells = keys.cells()
    # Cells are numbered as they first appear, so the known groups keep their indices.
    indices = Sums.concatenate([known, keys.take(cells.first_rows)]).cells().of_row[len(known) :]
    return scored_rows(entries, indices.astype(np.int32)[cells.of_row])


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
