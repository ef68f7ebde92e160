"""Finds falls that are small from one run to the next, and add up to more than a gate's margin."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from saiten.infra.buffers import Array
from saiten.metrics.base.metric import Metric
from saiten.tasks.plan.gates import Gate
from saiten.tasks.result import Score
from saiten.tasks.significance.history import DayScore
from saiten.tasks.significance.student import two_tails

_TREND_DAYS = 5
"""A line through fewer days shows no trend."""
_TREND_SIGNIFICANCE = 0.002
"""Small, because a trend is sought every night and from the best of many days."""


@dataclass(frozen=True)
class Drift:
    best: DayScore
    value: float
    drop: float

    def __str__(self) -> str:
        return (
            f"has drifted from {self.best.value:.4g} on {self.best.day} (run {self.best.run_id}) "
            f"to {self.value:.4g}, in steps that each passed and together lost {self.drop:.4g}"
        )


def find_drift(
    days: Sequence[DayScore], score: Score, gate: Gate, metric: Metric, paired: bool
) -> Drift | None:
    """The fall from the best of the earlier `days`, if it is beyond the gate's margin.

    It must be a significant trend, unless a margin was set and that day scored the same rows,
    where nothing but the predictions has changed.
    """
    if score.value is None or not days:
        return None
    merits = metric.merit(np.array([*(day.value for day in days), score.value]))
    best = len(merits) - 1 - int(merits[::-1].argmax())
    drop = float(merits[best] - merits[-1])
    if len(days) - best < 2 or gate.tolerates(drop, score.value):
        return None
    same_rows = paired and days[best].rows + days[best].skipped == score.rows + score.skipped
    if (same_rows and gate.number) or _trend(merits[best:]) < _TREND_SIGNIFICANCE:
        return Drift(days[best], score.value, drop)
    return None


def _trend(values: Array) -> float:
    """The one-sided p-value of a falling line through the values."""
    if len(values) < _TREND_DAYS:
        return 1
    r = float(np.corrcoef(np.arange(len(values)), values)[0, 1])
    t = r * math.sqrt((len(values) - 2) / max(1 - r * r, 1e-15))
    return two_tails(t, len(values) - 2) / 2 if t < 0 else 1
