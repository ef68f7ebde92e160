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

from saiten.metrics.base.metric import Metric
from saiten.metrics.base.sums import Sums
from saiten.tasks.aggregate.partial_sums import Measurements, PartialSums
from saiten.tasks.significance.resampling import (
    add_by_unit,
    jackknife,
    resampling_sample,
    weight_by_bucket,
)
from saiten.tasks.slices import SliceKey

AVERAGE = "average"


@dataclass(frozen=True)
class MeasuredTask:
    """A task's first metric, and all that the task has measured."""

    label: str
    metric: Metric
    measured: Measurements

    @property
    def is_share(self) -> bool:
        return self.metric.share_column() in self.measured.sums[self.label].binary


def average_sums(tasks: Mapping[str, MeasuredTask]) -> Measurements:
    """The average's sums for each system's corpus, and the fingerprints of all the tasks' ids."""
    sums = [part for name, task in tasks.items() for part in _linearised(name, task)]
    rosters = [task.measured.fingerprints for task in tasks.values()]
    ids = [_only_ids(part) for roster in filter(None, rosters) for _, part in _corpora(roster)]
    systems = dict.fromkeys(system for task in tasks.values() for system in task.measured.systems)
    fingerprints = PartialSums.merge(ids) if all(rosters) else None
    return Measurements({AVERAGE: PartialSums.merge(sums)}, fingerprints, list(systems))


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
        per_weight = jackknife(task.metric, sample) / add_by_unit(weights, sample.units)
        points = weights * (value + weights.sum() * per_weight[unit])
        keys = {
            "group": pa.repeat(pa.scalar(group.key), len(buckets)),
            "bucket": pa.array(buckets),
            "task": pa.repeat(pa.scalar(name, pa.large_string()), len(buckets)),
        }
        yield PartialSums(counts, Sums(keys, {"points": points, "weight": weights}))


def _plain_counts(counts: Sums) -> Sums:
    """Without weights, which only some tasks may have."""
    none = np.zeros(len(counts), np.int64)
    names = ("rows", "skipped", "skipped_signs")
    return Sums(counts.keys, {name: counts.columns.get(name, none) for name in names})


def _only_ids(roster: PartialSums) -> PartialSums:
    """Each task has compared its own references with the baseline's."""
    sums = roster.sums and Sums(roster.sums.keys, {"ids": roster.sums.columns["ids"]})
    return PartialSums(_plain_counts(roster.counts), sums)
