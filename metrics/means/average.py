"""A suite's `average`: the mean of its tasks' scores, in which each task counts once."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from saiten.infra.buffers import Array
from saiten.metrics.base.kinds import NUMBER, TEXT, Kind
from saiten.metrics.base.metric import Metric, Totals
from saiten.metrics.base.statistic import Batch, Rows, Statistic
from saiten.metrics.base.uncertainty import ClassShares, Uncertainty

COLUMNS = ("points", "weight", "trials", "to_low", "to_high")
_FEW_OUTCOMES = 5
"""With fewer failures or successes, a task's resamples show too little of its uncertainty."""


class TaskSums(Statistic):
    """Sums by task. `points` over `weight` is the task's score.

    `trials` are the successes and failures that would make a share as precise as that score.
    `to_low` and `to_high` over `weight` are how far the rows that a judge failed on could move it.
    """

    def inputs(self) -> Mapping[str, Kind]:
        return {"task": TEXT, **dict.fromkeys(COLUMNS, NUMBER)}

    def measure(self, batch: Batch) -> Rows:
        columns = {name: batch.numbers(name) for name in COLUMNS}
        return Rows(columns, keys={"task": batch["task"]})


class Average(Metric, Uncertainty):
    """The mean of each task's first metric. A system that lacks a task has none."""

    name = "average"
    is_fraction = True

    tasks: tuple[str, ...]
    of: tuple[str, ...]
    """Each task's first metric."""

    def conventions(self) -> Mapping[str, Any]:
        return {"mean_of": [f"{task} {of}" for task, of in zip(self.tasks, self.of, strict=True)]}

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

    def skipped_bounds(self, totals: Totals, skipped: float) -> tuple[float, float] | None:
        """The average with each task's score at its own bounds."""
        low, high = ((totals[end] / totals["weight"]).mean() for end in ("to_low", "to_high"))
        return float(self.value(totals) + low), float(self.value(totals) + high)

    def _lacking(self, totals: Totals) -> list[str]:
        scored = set(totals.keys["task"].to_pylist())
        return [task for task in self.tasks if task not in scored]
