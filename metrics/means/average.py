"""A suite's `average`: the mean of its tasks' scores, in which each task counts once."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field

from saiten.infra.buffers import Array
from saiten.metrics.base.kinds import NUMBER, TEXT, Kind
from saiten.metrics.base.metric import Metric, Totals
from saiten.metrics.base.statistic import Batch, Rows, Statistic
from saiten.metrics.base.uncertainty import ClassShares, Uncertainty


class TaskSums(Statistic):
    """By task, the sums of `weight` and of `points`, whose ratio is the task's score."""

    def inputs(self) -> Mapping[str, Kind]:
        return {"task": TEXT, "points": NUMBER, "weight": NUMBER}

    def measure(self, batch: Batch) -> Rows:
        columns = {name: batch.numbers(name) for name in ("points", "weight")}
        return Rows(columns, keys={"task": batch["task"]})


class Average(Metric, Uncertainty):
    """The mean of each task's first metric. A system that lacks a task has none."""

    name = "average"
    is_fraction = True

    tasks: tuple[str, ...]
    of: tuple[str, ...]
    """The label of each task's first metric."""
    shares: bool = Field(default=False, exclude=True)
    """Whether every row of every task is a success or a failure."""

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
        """A mean of shares is a macro average, with the tasks as classes."""
        if not self.shares:
            return None
        return ClassShares(totals["points"], totals["weight"], totals["weight"])

    def _lacking(self, totals: Totals) -> list[str]:
        scored = set(totals.keys["task"].to_pylist())
        return [task for task in self.tasks if task not in scored]
