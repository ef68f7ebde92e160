"""`--baseline last:N`, which tests today's score against the spread of its last N days."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean, median, stdev

import numpy as np

from saiten.metrics.base.metric import Metric
from saiten.tasks.plan.plan import Plan
from saiten.tasks.result import Comparison
from saiten.tasks.settings.sections import Deciding
from saiten.tasks.significance.baselines import (
    refuse_changed_metrics,
    refuse_lost_slices,
)
from saiten.tasks.significance.comparisons import Compared
from saiten.tasks.significance.differences import Difference, SkippedRows, direction, is_share
from saiten.tasks.significance.distributions import SIGNIFICANCE, Z_95, critical_value, two_tails
from saiten.tasks.significance.history import DayScore, Levels, ScoreHistory
from saiten.tasks.significance.intervals import Estimate
from saiten.tasks.significance.resampling import Interval
from saiten.tasks.significance.scores import Estimates
from saiten.tasks.significance.signatures import Signature

MIN_DAYS = 2
"""One day has no spread."""
THIN = 0.25
"""A day is thin with under this share of the usual rows, as its sampling error then doubles."""
_WIDENING = 1.15
"""Failed days are left out and neighbouring days are alike, and both narrow the spread seen.
With this factor, the benchmark of nights stays near 5% of false alarms."""
_NOISIEST = 3
"""Today's standard error counts up to this many times the usual one for its rows. At 1, the mean
square of t(3) errors would fail on 8% of nights."""
_WILD = 5
"""A day is wild at this many times the distance that the other days would call significant."""


def against_days(history: ScoreHistory, plan: Plan, estimates: Estimates) -> list[Compared]:
    """Tests each score against the mean of its last N days."""
    settings, name, compared = plan.settings, str(plan.settings.baseline), []
    _require_same_series(history, settings)
    for gate in plan.gates:
        stored = history.groups(gate.metric, settings.baseline_days)
        refuse_lost_slices(gate, estimates, stored, name)
    for group, by_label in estimates.items():
        for label, today in by_label.items():
            levels = history.levels(group, label, settings.baseline_days or 0)
            levels = _without_thin_days(levels, today.sums.rows)
            if not levels[-1] or math.isnan(today.value):
                continue
            levels = [_without_wild_day(level) for level in levels if level]
            metric, mean = plan.metrics[label], fmean(day.value for day in levels[-1])
            way = direction(metric, today.value)
            gain = metric.merit(today.value) - metric.merit(mean)
            difference, gained = (
                _test(delta, metric, today, levels) for delta in (today.value - mean, way * gain)
            )
            comparison = Comparison(
                system=group.system, baseline=name, slice=dict(group.slice), metric=label
            )
            skipped = SkippedRows.of(metric, today)
            [so_far] = _without_thin_days([history.current(group, label)], today.sums.rows)
            compared.append(
                replace(
                    Compared.of(comparison, difference, gained.times(way), settings),
                    hidden_loss=skipped.at_worst,
                    hidden_gain=skipped.at_best,
                    second_night=_freedom(levels) == 0 and len(so_far) == 1,
                )
            )
    return compared


def _require_same_series(history: ScoreHistory, settings: Deciding) -> None:
    """Refuses a run that would start a new series unnoticed, as its first nights would all pass.

    That is one that measures a metric in another way than its latest day did, or that is gated and
    has lost a system.
    """
    runs = [run for run in history.runs if run.run_id not in history.superseded]
    changed: dict[str, Signature] = {}
    for run in runs[-(settings.baseline_days or 0) :]:
        changed = {label: theirs for label, theirs in changed.items() if label not in run.labels}
        changed |= run.changed
    refuse_changed_metrics(history.metrics, changed, f"the days of {settings.baseline}")
    if runs and settings.gate:
        runs[-1].refuse_lost_systems()


def notes_on_days(history: ScoreHistory, estimates: Estimates, settings: Deciding) -> Iterator[str]:
    """Notes on the days that were left out, and on scores that have too few days for a test."""
    days = settings.baseline_days or 0
    if changed := [run for run in history.runs[-days:] if run.changed]:
        labels = dict.fromkeys(label for run in changed for label in run.changed)
        yield (
            f"Days that {settings.baseline} leaves out for {', '.join(labels)}, because they have "
            f"another signature: {len(changed)}."
        )
    short = [
        label if group.system is None else f"{label} of {group.system}"
        for group, by_label in estimates.items()
        for label in by_label
        if not group.slice and len(history.of(group, label, days)) < MIN_DAYS
    ]
    if history.starts_level:
        yield "This day sets the level that was accepted, so nothing is compared."
    elif short:
        yield (
            f"A test against {settings.baseline} needs {MIN_DAYS} earlier days that passed, so "
            f"there is none of {', '.join(short)}."
        )


def _without_thin_days(levels: Levels, rows_today: int) -> Levels:
    """Leaves out the days with far fewer rows than both today and the usual day of their level.

    Their sampling error would pass for spread between days, and hide a fall on a full day.
    """

    def full_days(level: list[DayScore]) -> list[DayScore]:
        least = THIN * min(rows_today, median(day.rows for day in level)) if level else 0
        return [day for day in level if day.rows >= least]

    return list(map(full_days, levels))


def _without_wild_day(days: list[DayScore]) -> list[DayScore]:
    """Leaves out a day so far from all the others that its spread would hide any later fall.

    Two such days are a pattern, as weekends are, and stay.
    """
    if len(days) <= MIN_DAYS:
        return days
    mean = fmean(day.value for day in days)
    farthest = max(days, key=lambda day: abs(day.value - mean))
    others = [day for day in days if day is not farthest]
    values = [day.value for day in others]
    spread = max(stdev(values), _usual_error(others) or 0)
    critical, _ = _student(0, len(others) - 1)
    return others if abs(farthest.value - fmean(values)) > _WILD * critical * spread > 0 else days


def _usual_error(days: Sequence[DayScore]) -> float | None:
    errors = [day.error for day in days if day.error is not None]
    return median(errors) if errors else None


def _freedom(levels: Levels) -> int:
    """Each level spends one degree of freedom on its own mean."""
    return sum(len(level) - 1 for level in levels)


def _test(delta: float, metric: Metric, today: Estimate, levels: Levels) -> Difference:
    """Tests `delta` by the prediction interval of the days: Student's t on s²(1 + 1/k).

    k counts the days of the current level, and s² is the variance within levels, pooled over all.
    It is no less than the days' usual sampling variance. What today's has beyond that is added.
    If nothing has changed, today's rows are about as noisy as theirs. So its own variance counts
    only up to a limit, or its outliers would excuse themselves. A share has no outliers.
    """
    if not (freedom := _freedom(levels)):
        return Difference(delta)
    days = [day for level in levels for day in level]
    squares = sum(len(level) * float(np.var([day.value for day in level])) for level in levels)
    spread = _WIDENING**2 * squares / freedom
    usual_rows = median(day.rows for day in days)
    rows_ratio = usual_rows / today.sums.rows
    usual_error = _usual_error(days)
    usual = None if usual_error is None else usual_error**2
    own = (today.interval.reach(-delta) / Z_95) ** 2 if today.interval else None
    if own is not None and is_share(metric, today):
        variance, usual = own, own / rows_ratio if usual is None else usual
    else:
        usual = spread if usual is None else usual
        expected = usual * rows_ratio
        variance = expected if own is None else min(own, _NOISIEST**2 * expected)
    excess = max(0, variance - usual) + usual * _thinness(levels[-1], usual_rows, today.sums.rows)
    error = math.sqrt(max(spread, usual) * (1 + 1 / len(levels[-1])) + excess)
    error = max(error, 1e-12 * abs(today.value), 1e-300)  # constant scores differ by rounding
    critical, p_value = _student(delta / error, freedom)
    reach = critical * error
    interval = Interval(reach, reach, f"prediction interval of {len(days)} days")
    return Difference(delta, interval, p_value, reach / Z_95)


def _thinness(level: Sequence[DayScore], usual_rows: float, rows_today: int) -> float:
    """What the mean of a level that has only thin days so far adds, in usual sampling variances."""
    if max(day.rows for day in level) >= THIN * min(usual_rows, rows_today):
        return 0
    return (fmean(usual_rows / day.rows for day in level) - 1) / len(level)


def _student(t: float, freedom: int) -> tuple[float, float]:
    """The critical value, and the p-value of `t`.

    With one degree of freedom the approximation is too far off, and the distribution is Cauchy's.
    """
    if freedom == 1:
        return 1 / math.tan(math.pi * SIGNIFICANCE / 2), 2 * math.atan2(1, abs(t)) / math.pi
    return critical_value(freedom), two_tails(t, freedom)
