"""Judges today's scores by those of earlier days: `--baseline last:N`."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean, median

import numpy as np

from saiten.metrics.base.metric import Metric
from saiten.tasks.result import Comparison
from saiten.tasks.settings.sections import Deciding
from saiten.tasks.significance.baselines import refuse_changed_metrics, refuse_lost_systems
from saiten.tasks.significance.comparer import Compared
from saiten.tasks.significance.differences import Difference, direction
from saiten.tasks.significance.estimates import Estimate
from saiten.tasks.significance.history import DayScore, ScoreHistory
from saiten.tasks.significance.resampling import SIGNIFICANCE, Interval
from saiten.tasks.significance.scores import Estimates
from saiten.tasks.significance.signatures import Signature, SignedMetric
from saiten.tasks.significance.skipped_rows import SkippedRows
from saiten.tasks.significance.student import Z_95, critical_value, two_tails

MIN_DAYS = 2
"""One day has no spread."""
_WIDENING = 1.15
"""Failed days are left out and neighbouring days are alike, and both narrow the spread seen.
With this factor, the benchmark of nights stays near 5% of false alarms."""


def require_same_series(
    history: ScoreHistory,
    superseded: Collection[str],
    metrics: Sequence[SignedMetric],
    systems: Sequence[str | None],
    settings: Deciding,
) -> None:
    """Refuses a run that measures a metric in another way than its latest day did, or that is
    gated and has lost a system. Either would start a new series, whose first nights all pass."""
    runs = [run for run in history.runs if run.run_id not in superseded]
    changed: dict[str, Signature] = {}
    for run in runs[-(settings.baseline_days or 0) :]:
        changed = {label: theirs for label, theirs in changed.items() if label not in run.matched}
        changed |= run.changed
    refuse_changed_metrics(metrics, changed, f"the days of {settings.baseline}")
    if runs and settings.gate:
        refuse_lost_systems(systems, runs[-1].systems, runs[-1].run_id)


def against_days(
    history: ScoreHistory, metrics: Mapping[str, Metric], estimates: Estimates, settings: Deciding
) -> list[Compared]:
    name, compared = str(settings.baseline), []
    for group, by_label in estimates.items():
        for label, today in by_label.items():
            days = history.of(group, label, settings.baseline_days)
            if not days or math.isnan(today.value):
                continue
            metric, mean = metrics[label], fmean(day.value for day in days)
            way = direction(metric, today.value)
            gain = metric.merit(today.value) - metric.merit(mean)
            difference, gained = (_test(d, today, days) for d in (today.value - mean, way * gain))
            found = Comparison(
                system=group.system, baseline=name, slice=dict(group.slice), metric=label
            )
            compared.append(
                replace(
                    Compared.of(found, difference, gained.times(way), settings),
                    hidden_loss=SkippedRows.of(metric, today).at_worst,
                    second_night=len(history.of(group, label)) == 1,
                )
            )
    return compared


def notes_on_days(history: ScoreHistory, estimates: Estimates, settings: Deciding) -> Iterator[str]:
    """About the days that were left out, and the corpus's scores that have too few for a test."""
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
    if short:
        yield (
            f"A test against {settings.baseline} needs {MIN_DAYS} earlier days that passed, so "
            f"there is none of {', '.join(short)}."
        )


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
    critical, p_value = _student(delta / error, len(days) - 1)
    reach = critical * error
    interval = Interval(reach, reach, f"prediction interval of {len(days)} days")
    return Difference(delta, interval, p_value, reach / Z_95)


def _student(t: float, freedom: int) -> tuple[float, float]:
    """The critical value, and the p-value of `t`.

    With one degree of freedom the approximation is too far off, and the distribution is Cauchy's.
    """
    if freedom == 1:
        return 1 / math.tan(math.pi * SIGNIFICANCE / 2), 2 * math.atan2(1, abs(t)) / math.pi
    return critical_value(freedom), two_tails(t, freedom)
