"""The task that measures one partition, or finds that an earlier run has."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TypeAlias

import pyarrow as pa

from saiten.infra.allocator import return_freed_memory
from saiten.infra.buffers import to_numpy
from saiten.infra.executor import Checkpoints, Store
from saiten.metrics.base.facts import Facts
from saiten.metrics.base.ordered import OrderStatistic
from saiten.metrics.base.per_value import VALUE
from saiten.metrics.base.sums import Sums, table_from_bytes, table_to_bytes
from saiten.tasks.aggregate import row_scores, summing
from saiten.tasks.aggregate.partial_sums import PartialSums
from saiten.tasks.aggregate.passes import Passes, outcomes_for
from saiten.tasks.aggregate.summing import sum_partition
from saiten.tasks.digest import digest
from saiten.tasks.plan.binding import Binding
from saiten.tasks.plan.plan import Plan
from saiten.tasks.regroup import by_hash, write_routed, write_table
from saiten.tasks.shape.indexing import IndexedPartition
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.shape.rules.applying import Counted, count_facts, merge_facts
from saiten.tasks.shape.rules.rule import Rule

_Measured: TypeAlias = tuple[PartialSums, dict[str, pa.Table]]
"""What a statistic gave for a partition, and the per-row scores of its metrics."""


@dataclass(frozen=True)
class TaskOutput:
    sums: Sequence[PartialSums]
    """One for each statistic of the task."""
    facts: Counted
    reused: int
    """How many of the partitions' sums came from checkpoints."""
    row_scores: Sequence[str]
    """The Parquet files in scratch storage that hold each partition's per-row scores."""

    @staticmethod
    def merge(parts: list["TaskOutput"]) -> "TaskOutput":
        return TaskOutput(
            [PartialSums.merge(sums) for sums in zip(*(part.sums for part in parts), strict=True)],
            merge_facts([part.facts for part in parts]),
            sum(part.reused for part in parts),
            [name for part in parts for name in part.row_scores],
        )


@dataclass(frozen=True)
class MeasureTask:
    plan: Plan
    bindings: Sequence[Binding]
    rules: Sequence[Rule]
    passes: Passes
    value_shards: Mapping[str, int]
    """For each column of `per=` that has many values, how many shards they are spread over."""
    scratch: Store
    cache: Store | None
    checkpoints: Checkpoints | None

    def __call__(self, part: IndexedPartition) -> TaskOutput:
        keys = {binding: self._key(binding, part) for binding in self.bindings}
        restored = {binding: self._restore(binding, key) for binding, key in keys.items()}
        missing = [binding for binding, found in restored.items() if found is None]
        load = cache(partial(self._load, part, missing))
        sums = []
        scores: dict[str, pa.Table] = {}
        for binding, key in keys.items():
            found, own_scores = restored[binding] or self._measure(binding, load(), key)
            sums.append(self._set_aside(binding, found, f"records/{key}-{part.index}"))
            scores |= own_scores
        files = []
        if self.plan.settings.per_row:
            return_freed_memory()
            files = [f"row-scores/{digest(list(keys.values()), list(scores), part.index)}.parquet"]
            self.scratch.write(files[0], row_scores.as_parquet(load(), scores, self.plan))
        facts = count_facts(self.rules, part, self.plan.layout, load, self.checkpoints)
        return TaskOutput(sums, facts, len(keys) - len(missing), files)

    def _load(self, part: IndexedPartition, bindings: Sequence[Binding]) -> LoadedPartition:
        per_row = self.plan.settings.per_row
        needed = [column for binding in bindings for column, _ in binding.kinds()]
        needed += [column for rule in self.rules for column in rule.columns()]
        needed += self.plan.own_columns() if per_row else []
        return LoadedPartition(part, self.plan.layout, needed, per_row=per_row, cache=self.cache)

    def _restore(self, binding: Binding, key: str) -> _Measured | None:
        if self.checkpoints is None or (blobs := self.checkpoints.load(key)) is None:
            return None
        scores = {}
        for label, rows_key in self._row_keys(binding, key).items():
            if (rows := self.checkpoints.load(rows_key)) is None:
                return None
            scores[label] = table_from_bytes(rows[0])
        return _from_blobs(blobs), scores

    def _measure(self, binding: Binding, partition: LoadedPartition, key: str) -> _Measured:
        batch = partition.select(binding, outcomes_for(binding, self.passes))
        rows = summing.measure_rows(binding.statistic, batch, partition.size)
        found = sum_partition(binding, rows, partition, binding.per in self.value_shards)
        if isinstance(binding.step, OrderStatistic):
            return found, {}  # its entries are as large as its input, so a checkpoint saves nothing
        row_keys = self._row_keys(binding, key)
        scores = {
            label: row_scores.score_rows(self.plan.metrics[label], batch, rows)
            for label in row_keys
        }
        if self.checkpoints and not rows.provisional:
            for label, table in scores.items():
                self.checkpoints.save(row_keys[label], [table_to_bytes(table)])
            self.checkpoints.save(key, _as_blobs(found))
        return found, scores

    def _set_aside(self, binding: Binding, found: PartialSums, name: str) -> PartialSums:
        """Entries that grow with the rows go to scratch storage, for a second round of tasks."""
        shards = self.value_shards.get(binding.per or "")
        if found.sums is None or not (shards or isinstance(binding.step, OrderStatistic)):
            return found
        table = found.sums.to_table()
        if shards:
            places = by_hash(to_numpy(found.sums.keys[VALUE]), shards)
            blob = write_routed(self.scratch, name, table, places, shards)
        else:
            blob = write_table(self.scratch, name, table)
        return replace(found, sums=None, records=[blob])

    def _row_keys(self, binding: Binding, key: str) -> dict[str, str]:
        """Where the per-row scores of the statistic's metrics are kept, if they are wanted."""
        labels = self._labels_of(binding) if self.plan.settings.per_row else ()
        return {label: digest(key, self.plan.signature(label)) for label in labels}

    def _labels_of(self, binding: Binding) -> list[str]:
        return [label for label, own in self.plan.bindings.items() if own == binding]

    def _key(self, binding: Binding, part: IndexedPartition) -> str:
        layout = self.plan.layout
        by_position = layout.bucketed and (part.null_ids or not layout.ids)
        return digest(
            part.partition.key,
            binding.step.identity(),
            sorted({self.plan.metrics[label].version for label in self._labels_of(binding)} - {1}),
            replace(layout, inputs=binding.inputs, source=None),
            (binding.weight, binding.per, binding.per in self.value_shards, binding.rewrites),
            part.buckets,
            [self.passes[own].fingerprint for own in binding.corpus_passes],
            list(part.rows_before.items()) if by_position else None,
        )


def _as_blobs(found: PartialSums) -> list[bytes | memoryview]:
    about = json.dumps([dict(found.conventions), sorted(found.binary)])
    tables = [found.counts] if found.sums is None else [found.counts, found.sums]
    return [about.encode(), found.row_facts.to_bytes(), *(table.to_bytes() for table in tables)]


def _from_blobs(blobs: Sequence[bytes]) -> PartialSums:
    conventions, binary = json.loads(blobs[0])
    counts, *sums = map(Sums.from_bytes, blobs[2:])
    return PartialSums(
        counts,
        sums[0] if sums else None,
        Facts.from_bytes(blobs[1]),
        conventions=conventions,
        binary=frozenset(binary),
    )
