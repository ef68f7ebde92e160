"""Turns the sums of a suite's tasks into those of its `average`.

Each task's score is linearised: a bucket gets the points that the jackknife says it adds. For a
mean of rows, those are the bucket's own. The average is then a metric over sums like any other,
with the same intervals, tests, ranks and gates. Tasks whose rows share ids share buckets, and so
are resampled together.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array
from saiten.metrics.base.metric import Metric
from saiten.metrics.base.sums import Sums
from saiten.metrics.means.average import Average
from saiten.tasks.aggregate.partial_sums import Measurements, PartialSums
from saiten.tasks.significance.differences import SkippedRows
from saiten.tasks.significance.intervals import Estimate, effective_rows, kish_size
from saiten.tasks.significance.resampling import (
    add_by_unit,
    jackknife,
    resampling_sample,
    weight_by_bucket,
)
from saiten.tasks.slices import SliceKey


@dataclass(frozen=True)
class MeasuredTask:
    """A task's first metric, and all that the task has measured."""

    label: str
    metric: Metric
    measured: Measurements


def average_sums(tasks: Mapping[str, MeasuredTask]) -> Measurements:
    """The average's sums for each system's corpus, and the fingerprints of all the tasks' ids."""
    sums = [part for name, task in tasks.items() for part in _linearised(name, task)]
    systems = dict.fromkeys(system for task in tasks.values() for system in task.measured.systems)
    # A system that lacks a task has other ids than the rest, but no average to compare either.
    complete = set(systems).intersection(*(task.measured.systems for task in tasks.values()))
    rosters = [task.measured.fingerprints for task in tasks.values()]
    ids = [
        _only_ids(part)
        for roster in filter(None, rosters)
        for group, part in _corpora(roster)
        if group.system in (complete or systems)
    ]
    fingerprints = PartialSums.merge(ids) if all(rosters) else None
    return Measurements({Average.name: PartialSums.merge(sums)}, fingerprints, list(systems))


def _corpora(summed: PartialSums) -> Iterator[tuple[SliceKey, PartialSums]]:
    return ((group, part) for group, part in summed.by_slice().items() if not group.slice)


def _linearised(name: str, task: MeasuredTask) -> Iterator[PartialSums]:
    """For each system. One whose score is undefined has counts, and no sums."""
    for group, summed in _corpora(task.measured.sums[task.label]):
        counts, (buckets, weights) = _plain_counts(summed.counts), weight_by_bucket(summed)
        sample = resampling_sample(task.metric, [summed], buckets) if len(buckets) else None
        if sample is None or math.isnan(value := sample.value(task.metric)):
            yield PartialSums(counts, None)
            continue
        # In a wide sample several buckets form a unit, and share its influence by their weights.
        unit = np.arange(len(buckets)) % sample.units
        influence = jackknife(task.metric, sample)
        influence -= influence.mean()  # its rounding errors would show in the average
        per_weight = influence / add_by_unit(weights, sample.units)
        points = weights * (value + weights.sum() * per_weight[unit])
        keys = {
            "group": pa.repeat(pa.scalar(group.key), len(buckets)),
            "bucket": pa.array(buckets),
            "task": pa.repeat(pa.scalar(name, pa.large_string()), len(buckets)),
        }
        skipped = SkippedRows.of(task.metric, Estimate(summed, buckets, value))
        columns = {
            "points": points,
            "weight": weights,
            "trials": _trials(task.metric, summed, value, influence) * weights / weights.sum(),
            "to_low": skipped.to_low * weights,
            "to_high": skipped.to_high * weights,
        }
        yield PartialSums(counts, Sums(keys, columns))


def _trials(metric: Metric, summed: PartialSums, value: float, influence: Array) -> float:
    """How many independent successes and failures would make a share as precise as this score."""
    if not 0 < value < 1:  # all rows are right or all wrong, or a correlation is negative
        return kish_size(summed)
    variance = float(influence @ influence)
    if metric.share_column() in summed.binary or variance < 1e-24:
        return effective_rows(summed, value, influence, clustered=False)
    return value * (1 - value) / variance


def _plain_counts(counts: Sums) -> Sums:
    """Without weights, which only some tasks may have."""
    none = np.zeros(len(counts), np.int64)
    names = ("rows", "skipped", "skipped_signs")
    return Sums(counts.keys, {name: counts.columns.get(name, none) for name in names})


def _only_ids(roster: PartialSums) -> PartialSums:
    """Each task has compared its own references with the baseline's."""
    sums = roster.sums and Sums(roster.sums.keys, {"ids": roster.sums.columns["ids"]})
    return PartialSums(_plain_counts(roster.counts), sums)
