"""Judges today's scores by those of earlier days: `--baseline last:N`, and slow drift."""

from __future__ import annotations

import json
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from statistics import fmean, median

import numpy as np

from saiten.metrics.base import lazy_polars as pl
from saiten.metrics.base.buffers import Array
from saiten.metrics.base.metric import Metric
from saiten.tasks.plan.gates import Gate
from saiten.tasks.result import Comparison, Score
from saiten.tasks.settings.deciding import Deciding
from saiten.tasks.significance.baselines import DRIFT_DAYS
from saiten.tasks.significance.comparer import Compared
from saiten.tasks.significance.comparisons import namesakes
from saiten.tasks.significance.differences import Difference, direction
from saiten.tasks.significance.estimates import Estimate
from saiten.tasks.significance.resampling import Interval
from saiten.tasks.significance.scores import Estimates
from saiten.tasks.significance.signatures import comparable
from saiten.tasks.significance.student import Z_95, critical_value, two_tails
from saiten.tasks.slices import SliceKey, name_slice

MIN_DAYS = 5
_WIDENING = 1.15
"""Failed days are left out and neighbouring days are alike, and both narrow the spread seen."""
_TREND_SIGNIFICANCE = 0.002
"""Small, because a trend is sought every night and from the best of many days."""


@dataclass(frozen=True)
class DayScore:
    run_id: str
    day: date
    value: float
    rows: int
    error: float | None
    """The standard error, if the score has an interval."""


class ScoreHistory:
    """The earlier scores that were measured as this run's are."""

    def __init__(
        self,
        history: pl.DataFrame,
        metrics: Mapping[str, Metric],
        signatures: Mapping[str, str],
        found: Mapping[str, Collection[str]],
        systems: Sequence[str | None],
    ) -> None:
        """`found` has the fields that measuring has added to each of the `signatures`."""
        self.run_ids = history["run_id"].unique(maintain_order=True).to_list()
        self._scores: dict[tuple[SliceKey, str], list[DayScore]] = defaultdict(list)
        for run in history.partition_by("run_id"):
            partners = namesakes(systems, run["system"].unique().to_list())
            stored = dict(run.select("metric", "signature").unique(maintain_order=True).rows())
            for label, metric in metrics.items():
                for theirs in sorted(stored, key=label.__ne__):
                    if comparable(metric, signatures[label], stored[theirs], found[label]):
                        self._add(label, run.filter(metric=theirs).drop_nulls("value"), partners)
                        break

    def of(self, group: SliceKey, label: str, days: int) -> list[DayScore]:
        """A group's scores on the latest days, oldest first."""
        latest = set(self.run_ids[-days:])
        return [score for score in self._scores.get((group, label), ()) if score.run_id in latest]

    def _add(
        self, label: str, scores: pl.DataFrame, partners: Mapping[str | None, str | None]
    ) -> None:
        error = (pl.col("ci_high") - pl.col("ci_low")) / (2 * Z_95)
        fields = scores.select("system", "slice", "run_id", "date", "value", "rows", error)
        systems = defaultdict(list)
        for system, partner in partners.items():
            systems[partner].append(system)
        for partner, values, *rest in fields.iter_rows():
            for system in systems[partner]:
                group = SliceKey(system, tuple(json.loads(values).items()))
                self._scores[group, label].append(DayScore(*rest))


def against_days(
    history: ScoreHistory, metrics: Mapping[str, Metric], estimates: Estimates, settings: Deciding
) -> tuple[list[Compared], list[str]]:
    """The comparisons, and warnings about those that have too few days for a test."""
    name, compared, warnings = str(settings.baseline), [], []
    for group, by_label in estimates.items():
        for label, today in by_label.items():
            days = history.of(group, label, settings.baseline_days or 0)
            if len(days) < MIN_DAYS:
                which = "some slices of " if group.slice else ""
                warnings.append(
                    f"There is no test of {which}{label} against {name}: that needs {MIN_DAYS} "
                    "earlier days whose run passed and has that score"
                    + ("." if group.slice else f", and there are {len(days)}.")
                )
            if not days or math.isnan(today.value):
                continue
            metric, mean = metrics[label], fmean(day.value for day in days)
            way = direction(metric, today.value)
            gain = metric.merit(today.value) - metric.merit(mean)
            difference, gained = (_test(d, today, days) for d in (today.value - mean, way * gain))
            found = Comparison(
                system=group.system, baseline=name, slice=dict(group.slice), metric=label
            )
            compared.append(Compared.of(found, difference, gained.times(way), settings))
    return compared, warnings


def _test(delta: float, today: Estimate, days: Sequence[DayScore]) -> Difference:
    """By the prediction interval of the days: Student's t on s²(1 + 1/N).

    s² is no less than their sampling variance, and what today's has beyond theirs is added.
    """
    if len(days) < MIN_DAYS:
        return Difference(delta)
    spread = _WIDENING**2 * float(np.var([day.value for day in days], ddof=1))
    smaller = median(day.rows for day in days) / today.sums.rows
    errors = [day.error for day in days if day.error is not None]
    usual = median(errors) ** 2 if errors else None
    if today.interval:
        own = (today.interval.reach(-delta) / Z_95) ** 2
        usual = own / smaller if usual is None else usual
    else:
        usual = spread if usual is None else usual
        own = usual * smaller
    error = math.sqrt(max(spread, usual) * (1 + 1 / len(days)) + max(0, own - usual))
    error = max(error, 1e-12 * abs(today.value), 1e-300)  # constant scores differ by rounding
    reach = critical_value(len(days) - 1) * error
    interval = Interval(reach, reach, f"prediction interval of {len(days)} days")
    return Difference(delta, interval, two_tails(delta / error, len(days) - 1), reach / Z_95)


def drift_warnings(
    history: ScoreHistory, gate: Gate, metric: Metric, scores: Sequence[Score], same_rows: bool
) -> Iterator[str]:
    """For scores that have passed the gate night after night, and are now beyond its margin.

    The fall from the best of the days must be a significant trend, unless a margin was set and
    all days have scored the `same_rows`, where nothing but the predictions has changed.
    """
    for score in scores:
        group = SliceKey(score.system, tuple(score.slice.items()))
        days = history.of(group, gate.metric, DRIFT_DAYS)
        if score.value is None or not days:
            continue
        merits = metric.merit(np.array([*(day.value for day in days), score.value]))
        best = len(merits) - 1 - int(merits[::-1].argmax())
        if len(days) - best < 2 or (drop := merits[best] - merits[-1]) <= gate.number * (1 + 1e-9):
            continue
        if (same_rows and gate.number) or _trend(merits[best:]) < _TREND_SIGNIFICANCE:
            who = ", ".join(filter(None, [score.system, name_slice(score.slice)]))
            yield (
                f"{gate.metric}{f' of {who}' if who else ''} has drifted from "
                f"{days[best].value:.4g} on {days[best].day} to {score.value:.4g}. Each of those "
                f"nights passed {gate.text}, because the baseline moved along, but together they "
                f"lost {drop:.4g}. To pin the baseline, pass --baseline {days[best].run_id}"
                f"{'' if same_rows else ' --unpaired'}."
            )


def _trend(values: Array) -> float:
    """The one-sided p-value of a falling line through the values."""
    if len(values) < MIN_DAYS:
        return 1
    r = float(np.corrcoef(np.arange(len(values)), values)[0, 1])
    t = r * math.sqrt((len(values) - 2) / max(1 - r * r, 1e-15))
    return two_tails(t, len(values) - 2) / 2 if t < 0 else 1
