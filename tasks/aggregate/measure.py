"""Fans the statistics out over the partitions, and merges what comes back."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from saiten.infra.errors import InputError
from saiten.infra.executor import Checkpoints, Executor, Job, Placement
from saiten.metrics.base.facts import Fact, Facts
from saiten.metrics.base.metric import Metric
from saiten.metrics.base.ordered import OrderStatistic
from saiten.tasks.aggregate.partial_sums import PartialSums
from saiten.tasks.aggregate.passes import Passes, outcomes_for
from saiten.tasks.aggregate.per_value import keyed_by_value, score_values, value_shards
from saiten.tasks.aggregate.records import reduce_records
from saiten.tasks.aggregate.task import MeasureTask, TaskOutput
from saiten.tasks.plan.binding import Binding
from saiten.tasks.plan.plan import Plan
from saiten.tasks.shape.indexing import IndexedPartition, PartitionIndex
from saiten.tasks.shape.rules.applying import notes_after_measuring, rules_for
from saiten.tasks.shape.rules.table import WHILE_MEASURING

log = logging.getLogger("saiten")


@dataclass(frozen=True)
class Measurements:
    """All that scoring needs, and all that is stored for a later comparison."""

    sums: Mapping[str, PartialSums]
    """By metric label."""
    fingerprints: PartialSums | None
    systems: Sequence[str | None]
    warnings: Sequence[str] = ()
    row_scores: Sequence[str] = ()
    """The Parquet files in scratch storage that hold the per-row scores."""
    work: Mapping[str, int] = field(default_factory=dict)


def measure(
    plan: Plan,
    index: PartitionIndex,
    passes: Passes,
    checkpoints: Checkpoints | None,
    executor: Executor,
) -> Measurements:
    warnings = check_devices(plan, executor)
    measured = _measure_table(plan, index, passes, checkpoints, executor)
    if plan.long and index.long and plan.long.bindings:
        long = _measure_table(plan.long, index.long, passes, checkpoints, executor)
        sums = {**measured.sums, **long.sums}
        measured = replace(
            measured,
            sums={label: sums[label] for label in plan.metrics},
            warnings=[*dict.fromkeys([*measured.warnings, *long.warnings])],
            work={name: count + long.work[name] for name, count in measured.work.items()},
        )
    if reused := measured.work["reused"]:
        total = reused + measured.work["computed"]
        log.info("Reused %s of %s partial statistics from checkpoints.", reused, total)
    return replace(measured, warnings=[*warnings, *measured.warnings])


def _measure_table(
    plan: Plan,
    index: PartitionIndex,
    passes: Passes,
    checkpoints: Checkpoints | None,
    executor: Executor,
) -> Measurements:
    rows, shards = sum(index.rows.values()), value_shards(plan, index)
    rules = rules_for(plan, WHILE_MEASURING)
    # Statistics that run in the same place share a task, and so one read of the partition.
    placed: dict[Placement, list[Binding]] = {}
    for binding in plan.measured:
        placed.setdefault(binding.step.placement(), []).append(binding)
    jobs: list[Job[IndexedPartition, TaskOutput]] = []
    for where, bindings in placed.items():
        own_passes = {own: passes[own] for binding in bindings for own in binding.corpus_passes}
        own_rules = [] if jobs else list(rules)
        stores = executor.scratch, executor.cache, checkpoints
        task = MeasureTask(plan, bindings, own_rules, own_passes, shards, *stores)
        jobs.append(Job("Measuring", task, index.parts, TaskOutput.merge, where))
    outputs: list[TaskOutput] = executor.run(*jobs) if jobs else []
    merged = {
        binding: found
        for bindings, output in zip(placed.values(), outputs, strict=True)
        for binding, found in zip(bindings, output.sums, strict=True)
    }
    counted = outputs[0].facts if outputs else {}
    warnings = notes_after_measuring(rules, counted, _facts_of(merged.values(), rows))
    sums: dict[str, PartialSums] = {}
    for binding in dict.fromkeys(plan.bindings.values()):
        metrics = {label: plan.metrics[label] for label, b in plan.bindings.items() if b == binding}
        outcomes = outcomes_for(binding, passes)
        sums |= _second_round(binding, metrics, merged[binding], outcomes, shards, executor)
    total, reused = len(index.parts) * len(merged), sum(output.reused for output in outputs)
    return Measurements(
        sums={label: sums[label] for label in plan.bindings},
        fingerprints=merged[plan.fingerprints] if plan.fingerprints else None,
        systems=list(index.rows),
        warnings=warnings,
        row_scores=[name for output in outputs for name in output.row_scores],
        work={"partitions": len(index.parts), "computed": total - reused, "reused": reused},
    )


def _second_round(
    binding: Binding,
    metrics: Mapping[str, Metric],
    found: PartialSums,
    outcomes: Mapping[Any, Any],
    shards: Mapping[str, int],
    executor: Executor,
) -> dict[str, PartialSums]:
    """The final sums of a statistic's metrics. Most statistics have them already."""
    if binding.per and binding.per in shards:
        return score_values(
            binding.statistic, metrics, found, outcomes, shards[binding.per], executor
        )
    if isinstance(binding.step, OrderStatistic) and found.records:
        found = reduce_records(binding.step, found, outcomes, executor)
    return dict.fromkeys(metrics, keyed_by_value(found) if binding.per else found)


def check_devices(plan: Plan, executor: Executor) -> list[str]:
    """Refuse a metric that needs a GPU that is not there, and warn of one that would like it."""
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
    return [f"No worker has a GPU, so each model runs on the CPU: {', '.join(wishes)}."]


def _facts_of(statistics: Iterable[PartialSums], rows: int) -> Facts:
    # Statistics that read the same column count the same rows, so their counts are not added.
    counts: Counter[Fact] = Counter()
    for found in statistics:
        counts |= Counter(found.row_facts.counts)
    return Facts(counts, rows=rows)
