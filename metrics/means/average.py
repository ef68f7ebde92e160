"""A suite's `average`: the mean of its tasks' scores, in which each task counts once."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from saiten.infra.buffers import Array
from saiten.metrics.base.kinds import NUMBER, TEXT, Kind
from saiten.metrics.base.metric import Metric, Totals
from saiten.metrics.base.statistic import Batch, Rows, Statistic
from saiten.metrics.base.uncertainty import ClassShares, Uncertainty

_COLUMNS = ("points", "weight", "trials")
_FEW_OUTCOMES = 5
"""With fewer failures or successes, a task's resamples show too little of its uncertainty."""


class TaskSums(Statistic):
    """By task, the sums of `points` and `weight`, whose ratio is the task's score, and of
    `trials`: how many successes and failures would make a share as precise as that score."""

    def inputs(self) -> Mapping[str, Kind]:
        return {"task": TEXT, **dict.fromkeys(_COLUMNS, NUMBER)}

    def measure(self, batch: Batch) -> Rows:
        columns = {name: batch.numbers(name) for name in _COLUMNS}
        return Rows(columns, keys={"task": batch["task"]})


class Average(Metric, Uncertainty):
    """The mean of each task's first metric. A system that lacks a task has none."""

    name = "average"
    is_fraction = True

    tasks: tuple[str, ...]
    of: tuple[str, ...]
    """The label of each task's first metric."""

    def statistic(self) -> Statistic:
        return TaskSums()

    def value(self, totals: Totals) -> Array:
        scores = totals["points"] / totals["weight"]
        return scores.mean(axis=-1) if not self._lacking(totals) else np.nan * scores[..., 0]

    def details(self, totals: Totals) -> Mapping[str, Any]:
        scores = (totals["points"] / totals["weight"]).tolist()
        return {"tasks": dict(zip(totals.keys["task"].to_pylist(), scores, strict=True))}

    def why_undefined(self, totals: Totals) -> str:
        return f"the system has no score for {', '.join(self._lacking(totals))}"

    def structure(self, totals: Totals) -> ClassShares | None:
        """Where a task has hardly a failure, the tasks count as a macro average's classes."""
        scores, trials = totals["points"] / totals["weight"], totals["trials"]
        outcomes = np.minimum(scores, 1 - scores) * trials
        if scores.min() < 0 or outcomes.min() >= _FEW_OUTCOMES:
            return None
        return ClassShares(scores * trials, trials, trials)

    def _lacking(self, totals: Totals) -> list[str]:
        scored = set(totals.keys["task"].to_pylist())
        return [task for task in self.tasks if task not in scored]
