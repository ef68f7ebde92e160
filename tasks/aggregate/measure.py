"""The aggregate stage: a task measures each partition, and their sums merge in a tree."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from typing import Any, TypeAlias

import pyarrow as pa

from saiten.infra.buffers import to_numpy
from saiten.infra.errors import InputError
from saiten.infra.executor import ANYWHERE, Checkpoints, Executor, Job, Placement, Store
from saiten.infra.hashing import digest
from saiten.infra.row_cache import RowCache
from saiten.infra.shuffle import by_hash, write_routed, write_table
from saiten.metrics.base.facts import Facts
from saiten.metrics.base.metric import Metric
from saiten.metrics.base.ordered import OrderStatistic
from saiten.metrics.base.sums import table_from_bytes, table_to_bytes
from saiten.tasks.aggregate import row_scores
from saiten.tasks.aggregate.order_statistics import reduce_records
from saiten.tasks.aggregate.partial_sums import Measurements, PartialSums
from saiten.tasks.aggregate.passes import Passes, outcomes_for
from saiten.tasks.aggregate.per_value import (
    finish_few_values,
    finish_many_values,
    keyed_by_value,
    value_shards,
)
from saiten.tasks.aggregate.ratings import Ratings, check_ratings
from saiten.tasks.aggregate.summing import measure_rows, sum_partition
from saiten.tasks.per_value import VALUE
from saiten.tasks.plan.plan import Binding, Plan
from saiten.tasks.shape.indexing import IndexedPartition, IndexedTable
from saiten.tasks.shape.loaded import Grouping, LoadedPartition
from saiten.tasks.shape.rules.applying import (
    Counted,
    count_facts,
    merge_facts,
    notes_after_measuring,
    rules_for,
)
from saiten.tasks.shape.rules.rule import Rule
from saiten.tasks.shape.rules.table import WHILE_MEASURING

_Measured: TypeAlias = tuple[PartialSums, dict[str, pa.Table], Counter[str]]
"""What a statistic gave for a partition, the per-row scores of its metrics, and its work."""
_WORK = ("partitions", "computed", "reused", "rows_computed", "rows_reused")
_ROW_SCORES = "row_scores"
"""Counted with a task's work, and not reported."""
log = logging.getLogger("saiten")


def measure(
    plan: Plan,
    table: IndexedTable,
    passes: Passes,
    checkpoints: Checkpoints | None,
    executor: Executor,
) -> Measurements:
    """The sums of every metric. With `--group`, some read the groups and some the rows."""
    if on_cpu := check_devices(plan, executor):
        log.info("No worker has a GPU, so each model runs on the CPU: %s.", ", ".join(on_cpu))
    if plan.agreement:
        check_ratings(plan, table, executor)
    measured = _measure_table(plan, table, passes, checkpoints, executor)
    if plan.long and table.long and plan.long.bindings:
        long = _measure_table(plan.long, table.long, passes, checkpoints, executor)
        sums = {**measured.sums, **long.sums}
        measured = replace(
            measured,
            sums={label: sums[label] for label in plan.metrics},
            warnings=[*dict.fromkeys([*measured.warnings, *long.warnings])],
            work={name: count + long.work[name] for name, count in measured.work.items()},
        )
    if plan.settings.per_row and not measured.has_row_scores:
        log.warning(
            "No rows are kept, as none of these metrics gives a single row a score. Add one that "
            "does, such as accuracy, log_loss or mae."
        )
    if reused := measured.work["reused"]:
        total = reused + measured.work["computed"]
        log.info("Reused %s of %s partial statistics from checkpoints.", reused, total)
    return replace(measured, shaping_facts=Facts(table.counts))


def _measure_table(
    plan: Plan,
    table: IndexedTable,
    passes: Passes,
    checkpoints: Checkpoints | None,
    executor: Executor,
) -> Measurements:
    rows, shards = (
        sum(table.rows.values()),
        value_shards(plan, table, 1 + len(plan.layout.slicings)),
    )
    rules = rules_for(plan, WHILE_MEASURING)
    # Statistics that run in the same place share a task, and so one read of the partition.
    placed: dict[Placement, list[Binding]] = {}
    for binding in plan.measured:
        placed.setdefault(binding.step.placement(), []).append(binding)
    if plan.agreement and not placed:  # under --group, all the metrics may read single rows
        placed[ANYWHERE] = []
    jobs: list[Job[IndexedPartition, TaskOutput]] = []
    for where, bindings in placed.items():
        needed_passes = {
            needed: passes[needed] for binding in bindings for needed in binding.corpus_passes
        }
        job_rules = [] if jobs else list(rules)
        stores = executor.scratch, RowCache.of(executor), checkpoints
        task = MeasureTask(plan, bindings, job_rules, needed_passes, shards, *stores)
        jobs.append(Job("Measuring", task, table.parts, TaskOutput.merge, where))
    outputs: list[TaskOutput] = executor.run(*jobs) if jobs else []
    merged = {
        binding: summed
        for bindings, output in zip(placed.values(), outputs, strict=True)
        for binding, summed in zip(bindings, output.sums, strict=True)
    }
    counted = outputs[0].facts if outputs else {}
    of_statistics = [replace(summed.row_facts, rows=rows) for summed in merged.values()]
    if extraction := plan.derivation.extraction:
        misses = table.counts.get("misses", 0)
        of_statistics = [extraction.unexplained(facts, misses) for facts in of_statistics]
    warnings = notes_after_measuring(rules, counted, of_statistics)
    sums: dict[str, PartialSums] = {}
    for binding in dict.fromkeys(plan.bindings.values()):
        metrics = {label: plan.metrics[label] for label, b in plan.bindings.items() if b == binding}
        outcomes = outcomes_for(binding, passes)
        sums |= finish_sums(binding, metrics, merged[binding], outcomes, shards, executor)
    work = sum((output.work for output in outputs), Counter(partitions=len(table.parts)))
    ratings = [output.ratings for output in outputs if output.ratings]
    return Measurements(
        sums={label: sums[label] for label in plan.bindings},
        fingerprints=merged[plan.fingerprints] if plan.fingerprints else None,
        systems=list(table.rows),
        warnings=warnings,
        row_scores=[name for output in outputs for name in output.row_scores],
        has_row_scores=bool(work[_ROW_SCORES]),
        work={name: work[name] for name in _WORK},
        ratings=reduce(Ratings.beside, ratings) if ratings else None,
    )


def check_devices(plan: Plan, executor: Executor) -> list[str]:
    """Refuse a metric that needs a GPU that is not there, and name those that would like one."""
    wishes = {label: metric.statistic().placement().gpu for label, metric in plan.metrics.items()}
    wishes = {label: wish for label, wish in wishes.items() if wish != "no"}
    if not wishes or executor.has_gpu():
        return []
    for label, wish in wishes.items():
        if wish == "required":
            raise InputError(
                f"{label} needs a GPU, and no worker has one. Start one with "
                "`saiten worker ADDRESS --gpu`, or let the metric use the CPU with device=auto."
            )
    return list(wishes)


@dataclass(frozen=True)
class TaskOutput:
    sums: Sequence[PartialSums]
    """One for each statistic of the task."""
    facts: Counted
    work: Counter[str]
    """As `Measurements.work`."""
    row_scores: Sequence[str]
    """The Parquet files in scratch storage that hold each partition's per-row scores."""
    ratings: Ratings | None

    @staticmethod
    def merge(parts: list["TaskOutput"]) -> "TaskOutput":
        ratings = [part.ratings for part in parts if part.ratings]
        return TaskOutput(
            [PartialSums.merge(sums) for sums in zip(*(part.sums for part in parts), strict=True)],
            merge_facts([part.facts for part in parts]),
            sum((part.work for part in parts), Counter()),
            [name for part in parts for name in part.row_scores],
            Ratings.merge(ratings) if ratings else None,
        )


@dataclass(frozen=True)
class MeasureTask:
    """Measures one partition with each statistic, unless a checkpoint has its sums."""

    plan: Plan
    bindings: Sequence[Binding]
    rules: Sequence[Rule]
    passes: Passes
    value_shards: Mapping[str, int]
    """For each column of `per=` that has many values, how many shards they are spread over."""
    scratch: Store
    cache: RowCache
    checkpoints: Checkpoints | None

    def __call__(self, part: IndexedPartition) -> TaskOutput:
        keys = {binding: self._key(binding, part) for binding in self.bindings}
        restored = {binding: self._restore(binding, key) for binding, key in keys.items()}
        missing = [binding for binding in self.bindings if restored[binding] is None]
        load = cache(partial(self._load, part, missing))

        @cache
        def groupings(per: str | None) -> Sequence[Grouping]:
            if per is None:
                return load().groupings
            return keyed_by_value(load().groupings, load(), per, per in self.value_shards)

        sums, work = [], Counter[str]()
        scores: dict[str, pa.Table] = {}
        for binding, key in keys.items():
            summed, per_row, done = restored[binding] or self._measure(
                binding, load(), groupings(binding.per), key
            )
            work += done
            name = f"records/{key}-{part.index}"
            sums.append(set_aside(binding, summed, self.value_shards, self.scratch, name))
            scores |= per_row
        files = []
        if self.plan.settings.per_row:
            work[_ROW_SCORES] = sum(map(len, scores.values()))
            files = [f"row-scores/{digest(list(keys.values()), list(scores), part.index)}.parquet"]
            self.scratch.write(files[0], row_scores.as_parquet(load(), scores, self.plan))
        facts = count_facts(self.rules, part, self.plan.layout, load, self.checkpoints)
        ratings = Ratings.of(load(), scores, self.plan) if self.plan.agreement else None
        return TaskOutput(sums, facts, work, files, ratings)

    def _load(self, part: IndexedPartition, bindings: Sequence[Binding]) -> LoadedPartition:
        per_row = self.plan.settings.per_row
        needed = [column for binding in bindings for column, _ in binding.kinds()]
        needed += [column for rule in self.rules for column in rule.columns()]
        needed += self.plan.own_columns() if per_row or self.plan.agreement else []
        return LoadedPartition(part, self.plan.layout, needed, per_row=per_row, cache=self.cache)

    def _restore(self, binding: Binding, key: str) -> _Measured | None:
        if self.checkpoints is None or (blobs := self.checkpoints.load(key)) is None:
            return None
        scores = {}
        for label, rows_key in self._row_keys(binding, key).items():
            if (rows := self.checkpoints.load(rows_key)) is None:
                return None
            scores[label] = table_from_bytes(rows[0])
        summed, work = PartialSums.from_blobs(blobs), Counter(reused=1)
        if binding.statistic.caches_rows:
            corpora = (sums for group, sums in summed.by_slice().items() if not group.slice)
            work["rows_reused"] = sum(sums.rows for sums in corpora)
        return summed, scores, work

    def _measure(
        self, binding: Binding, partition: LoadedPartition, groupings: Sequence[Grouping], key: str
    ) -> _Measured:
        batch = partition.select(binding, outcomes_for(binding, self.passes))
        rows = measure_rows(binding.statistic, batch, partition.size)
        summed = sum_partition(
            binding, rows, partition, groupings, binding.per in self.value_shards
        )
        work = Counter(computed=1)
        if binding.statistic.caches_rows:
            work.update(rows_computed=len(batch) - int(rows.reused), rows_reused=int(rows.reused))
        if isinstance(binding.step, OrderStatistic):
            # Its entries are as large as its input, so a checkpoint saves nothing.
            return summed, {}, work
        row_keys = self._row_keys(binding, key)
        scores = {
            label: row_scores.score_rows(self.plan.metrics[label], batch, rows)
            for label in row_keys
        }
        if self.checkpoints and not rows.provisional:
            for label, table in scores.items():
                self.checkpoints.save(row_keys[label], [table_to_bytes(table)])
            self.checkpoints.save(key, summed.to_blobs())
        return summed, scores, work

    def _row_keys(self, binding: Binding, key: str) -> dict[str, str]:
        """Where the per-row scores of the statistic's metrics are kept, if they are wanted."""
        with_details = self.plan.settings.per_row
        labels = self._labels_of(binding) if with_details or self.plan.agreement else ()
        return {label: digest(key, self.plan.signature(label), with_details) for label in labels}

    def _labels_of(self, binding: Binding) -> list[str]:
        return [label for label, bound in self.plan.bindings.items() if bound == binding]

    def _key(self, binding: Binding, part: IndexedPartition) -> str:
        """The name of a checkpoint: a digest of everything that the partition's sums depend on."""
        layout = self.plan.layout
        by_position = layout.bucketed and (part.null_ids or not layout.ids)
        return digest(
            part.partition.key,
            binding.step.identity(),
            sorted({self.plan.metrics[label].version for label in self._labels_of(binding)} - {1}),
            replace(layout, inputs=binding.inputs, source=None),
            (binding.weight, binding.per, binding.per in self.value_shards, binding.rewrites),
            (binding.sample, binding.reads_unlabelled),
            part.buckets,
            [self.passes[corpus_pass].fingerprint for corpus_pass in binding.corpus_passes],
            list(part.rows_before.items()) if by_position else None,
        )


def set_aside(
    binding: Binding, summed: PartialSums, shards: Mapping[str, int], store: Store, name: str
) -> PartialSums:
    """Entries that grow with the rows stay in scratch storage, until `finish_sums` reads them."""
    if summed.sums is None:
        return summed
    if binding.per and binding.per in shards:
        count = shards[binding.per]
        shard_of_entry = by_hash(to_numpy(summed.sums.keys[VALUE]), count)
        blob = write_routed(store, name, summed.sums.to_table(), shard_of_entry, count)
    elif isinstance(binding.step, OrderStatistic):
        blob = write_table(store, name, summed.sums.to_table())
    else:
        return summed
    return replace(summed, sums=None, records=[blob])


def finish_sums(
    binding: Binding,
    metrics: Mapping[str, Metric],
    merged: PartialSums,
    outcomes: Mapping[Any, Any],
    shards: Mapping[str, int],
    executor: Executor,
) -> dict[str, PartialSums]:
    """The final sums of a statistic's metrics. What was `set_aside` takes a second round."""
    if binding.per and binding.per in shards:
        count = shards[binding.per]
        return finish_many_values(binding.statistic, metrics, merged, outcomes, count, executor)
    if isinstance(binding.step, OrderStatistic) and merged.records:
        merged = reduce_records(binding.step, merged, outcomes, executor)
    return dict.fromkeys(metrics, finish_few_values(merged) if binding.per else merged)
