"""Judges today's scores by those of earlier days.

`--baseline last:N` tests a score against the spread of its last N days. And behind any gate against
a fall, the days are searched for a drift: small falls that add up to more than the gate's margin.
"""

from __future__ import annotations

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from statistics import NormalDist, fmean, median, stdev

import numpy as np
import polars as pl

from saiten.infra.buffers import Array
from saiten.metrics.base.metric import Metric
from saiten.tasks.plan.gates import Gate
from saiten.tasks.plan.plan import Plan
from saiten.tasks.result import Comparison, GateResult, Score
from saiten.tasks.settings.sections import Deciding
from saiten.tasks.significance.baselines import (
    DRIFT_DAYS,
    Match,
    StoredBaseline,
    refuse_changed_metrics,
    refuse_lost_slices,
)
from saiten.tasks.significance.comparisons import Compared
from saiten.tasks.significance.differences import Difference, SkippedRows, direction, is_share
from saiten.tasks.significance.distributions import SIGNIFICANCE, Z_95, critical_value, two_tails
from saiten.tasks.significance.intervals import Estimate
from saiten.tasks.significance.resampling import Interval
from saiten.tasks.significance.scores import Estimates, group_of
from saiten.tasks.significance.signatures import Signature, SignedMetric
from saiten.tasks.slices import SliceKey, name_slice

MIN_DAYS = 2
"""One day has no spread."""
_WIDENING = 1.15
"""Failed days are left out and neighbouring days are alike, and both narrow the spread seen.
With this factor, the benchmark of nights stays near 5% of false alarms."""
_NOISIEST = 3
"""Today's standard error counts up to this many times the usual one for its rows. At 1, the mean
square of t(3) errors would fail on 8% of nights."""
_WILD = 5
"""A day is wild at this many times the distance that the other days would call significant."""
_TREND_DAYS = 5
"""A line through fewer days shows no trend."""
_DRIFT_SIGNIFICANCE = 0.002
"""Small, because a drift is sought every night and from the best of many days."""
_DRIFT_ERRORS = NormalDist().inv_cdf(1 - _DRIFT_SIGNIFICANCE)


@dataclass(frozen=True)
class DayScore:
    run_id: str
    day: date
    value: float
    rows: int
    skipped: int
    error: float | None
    """The standard error, if the score has an interval."""


class ScoreHistory:
    """The earlier scores that were measured as this run's are."""

    def __init__(
        self,
        baseline: StoredBaseline,
        metrics: Sequence[SignedMetric],
        systems: Sequence[str | None],
    ) -> None:
        assert baseline.history is not None
        self.metrics, self.superseded = metrics, baseline.superseded
        self.runs: list[Match] = []
        """Oldest first."""
        self._scores: dict[tuple[SliceKey, str], list[DayScore]] = defaultdict(list)
        for run in baseline.history.partition_by("run_id"):
            their_systems = run["system"].unique(maintain_order=True).to_list()
            run_id, texts = run["run_id"][0], run.select("metric", "signature").rows()
            settings = baseline.settings.get(run_id, {})
            signatures = {label: Signature(text, settings) for label, text in dict(texts).items()}
            match = Match.of(metrics, systems, run_id, signatures, their_systems)
            self.runs.append(match)
            for label, theirs in match.labels.items():
                self._add(label, run.filter(metric=theirs).drop_nulls("value"), match.partners)

    def of(self, group: SliceKey, label: str, latest: int | None = None) -> list[DayScore]:
        """A group's scores, oldest first: all, or those of the `latest` few runs."""
        chosen = {run.run_id for run in (self.runs[-latest:] if latest else self.runs)}
        return [score for score in self._scores.get((group, label), ()) if score.run_id in chosen]

    def groups(self, label: str, latest: int | None) -> list[SliceKey]:
        """The groups that have a score in the `latest` few runs of the current series."""
        return [
            group
            for group, scored in self._scores
            if scored == label
            and any(day.run_id not in self.superseded for day in self.of(group, label, latest))
        ]

    def _add(
        self, label: str, scores: pl.DataFrame, partners: Mapping[str | None, str | None]
    ) -> None:
        error = (pl.col("ci_high") - pl.col("ci_low")) / (2 * Z_95)
        fields = scores.select(
            "system", "slice", "run_id", "date", "value", "rows", "skipped", error
        )
        systems = defaultdict(list)
        for system, partner in partners.items():
            systems[partner].append(system)
        for partner, values, *rest in fields.iter_rows():
            for system in systems[partner]:
                group = SliceKey(system, tuple(json.loads(values).items()))
                self._scores[group, label].append(DayScore(*rest))


def against_days(history: ScoreHistory, plan: Plan, estimates: Estimates) -> list[Compared]:
    """Tests each score against the mean of its last N days."""
    settings, name, compared = plan.settings, str(plan.settings.baseline), []
    _require_same_series(history, settings)
    for gate in plan.gates:
        stored = history.groups(gate.metric, settings.baseline_days)
        refuse_lost_slices(gate, estimates, stored, name)
    for group, by_label in estimates.items():
        for label, today in by_label.items():
            days = history.of(group, label, settings.baseline_days)
            if not days or math.isnan(today.value):
                continue
            days = _without_wild_day(days, history.superseded)
            metric, mean = plan.metrics[label], fmean(day.value for day in days)
            way = direction(metric, today.value)
            gain = metric.merit(today.value) - metric.merit(mean)
            difference, gained = (
                _test(delta, metric, today, days) for delta in (today.value - mean, way * gain)
            )
            comparison = Comparison(
                system=group.system, baseline=name, slice=dict(group.slice), metric=label
            )
            compared.append(
                replace(
                    Compared.of(comparison, difference, gained.times(way), settings),
                    hidden_loss=SkippedRows.of(metric, today).at_worst,
                    second_night=len(history.of(group, label)) == 1,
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
    if short:
        yield (
            f"A test against {settings.baseline} needs {MIN_DAYS} earlier days that passed, so "
            f"there is none of {', '.join(short)}."
        )


def _without_wild_day(days: list[DayScore], superseded: frozenset[str]) -> list[DayScore]:
    """Leaves out a day so far from all the others that its spread would hide any later fall.

    Two such days are a pattern, as weekends are, and stay. So does a level just accepted.
    """
    if len(days) <= MIN_DAYS:
        return days
    mean = fmean(day.value for day in days)
    farthest = max(days, key=lambda day: abs(day.value - mean))
    others = [day for day in days if day is not farthest]
    if farthest is days[-1] and others[-1].run_id in superseded:
        return days
    values = [day.value for day in others]
    spread = max(stdev(values), _usual_error(others) or 0)
    critical, _ = _student(0, len(others) - 1)
    return others if abs(farthest.value - fmean(values)) > _WILD * critical * spread > 0 else days


def _usual_error(days: Sequence[DayScore]) -> float | None:
    errors = [day.error for day in days if day.error is not None]
    return median(errors) if errors else None


def _test(delta: float, metric: Metric, today: Estimate, days: Sequence[DayScore]) -> Difference:
    """Tests `delta` by the prediction interval of the days: Student's t on s²(1 + 1/N).

    s² is no less than the days' usual sampling variance. What today's has beyond that is added.
    If nothing has changed, today's rows are about as noisy as theirs. So its own variance counts
    only up to a limit, or its outliers would excuse themselves. A share has no outliers.
    """
    if len(days) < MIN_DAYS:
        return Difference(delta)
    spread = _WIDENING**2 * float(np.var([day.value for day in days], ddof=1))
    rows_ratio = median(day.rows for day in days) / today.sums.rows
    usual_error = _usual_error(days)
    usual = None if usual_error is None else usual_error**2
    own = (today.interval.reach(-delta) / Z_95) ** 2 if today.interval else None
    if own is not None and is_share(metric, today):
        variance, usual = own, own / rows_ratio if usual is None else usual
    else:
        usual = spread if usual is None else usual
        expected = usual * rows_ratio
        variance = expected if own is None else min(own, _NOISIEST**2 * expected)
    error = math.sqrt(max(spread, usual) * (1 + 1 / len(days)) + max(0, variance - usual))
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


def check_drift(
    plan: Plan,
    scores: Sequence[Score],
    compared: Sequence[Compared],
    verdicts: Sequence[GateResult],
    history: ScoreHistory,
) -> tuple[Sequence[GateResult], list[str]]:
    """The verdicts, and any note, after looking for a drift behind each gate that has passed.

    `last:N` is for a level that wanders, so there a drift is only noted. Otherwise it fails.
    """
    drifts = _drifts(plan, scores, compared, verdicts, history)
    if plan.settings.baseline_days:
        return verdicts, _note_on_drift(drifts)
    return [_failing_on_drift(verdict, drifts) for verdict in verdicts], []


def _drifts(
    plan: Plan,
    scores: Sequence[Score],
    compared: Sequence[Compared],
    verdicts: Sequence[GateResult],
    history: ScoreHistory,
) -> dict[tuple[str, SliceKey], Drift]:
    """By the gate's text and the group, for the checks against a fall that have passed."""
    gates = {gate.text: gate for gate in plan.gates if gate.guards_against_falls}
    by_slice = {(score.metric, group_of(score)): score for score in scores}
    paired_errors = {
        (each.comparison.metric, group_of(each.comparison)): each.gain.error
        for each in compared
        if each.gain and plan.settings.pairs_rows
    }
    latest = DRIFT_DAYS if plan.settings.baseline_days else None
    drifts, skipped = {}, history.superseded
    for verdict in verdicts:
        if not verdict.passed or verdict.gate not in gates:
            continue
        label, group = verdict.metric, group_of(verdict)
        days = [day for day in history.of(group, label, latest) if day.run_id not in skipped]
        score, gate, metric = by_slice[label, group], gates[verdict.gate], plan.metrics[label]
        if drift := _find_drift(days, score, gate, metric, paired_errors.get((label, group))):
            drifts[verdict.gate, group] = drift
    return drifts


def _find_drift(
    days: Sequence[DayScore], score: Score, gate: Gate, metric: Metric, paired_error: float | None
) -> Drift | None:
    """The fall from the best of the earlier `days`, if it is beyond the gate's margin.

    It must be a significant trend, unless a margin was set and that day scored the same rows.
    Then it only has to stand out from the noise of a system that samples its answers, which the
    standard error of tonight's paired comparison shows.
    """
    if score.value is None or not days:
        return None
    merits = metric.merit(np.array([*(day.value for day in days), score.value]))
    best = len(merits) - 1 - int(merits[::-1].argmax())
    drop = float(merits[best] - merits[-1])
    if len(days) - best < 2 or gate.tolerates(drop, score.value):
        return None
    same_size = days[best].rows + days[best].skipped == score.rows + score.skipped
    beyond_noise = paired_error is not None and drop > _DRIFT_ERRORS * paired_error
    if (same_size and beyond_noise and gate.number) or _trend(merits[best:]) < _DRIFT_SIGNIFICANCE:
        return Drift(days[best], score.value, drop)
    return None


def _trend(values: Array) -> float:
    """The one-sided p-value of a falling line through the values."""
    if len(values) < _TREND_DAYS:
        return 1
    r = float(np.corrcoef(np.arange(len(values)), values)[0, 1])
    t = r * math.sqrt((len(values) - 2) / max(1 - r * r, 1e-15))
    return two_tails(t, len(values) - 2) / 2 if t < 0 else 1


def _failing_on_drift(verdict: GateResult, drifts: dict[tuple[str, SliceKey], Drift]) -> GateResult:
    if (drift := drifts.get((verdict.gate, group_of(verdict)))) is None:
        return verdict
    reason = f"the score {drift}. To accept that, run once with --baseline ''"
    return replace(verdict, passed=False, reason=reason, tested=True)


def _note_on_drift(drifts: dict[tuple[str, SliceKey], Drift]) -> list[str]:
    if not drifts:
        return []
    ((gate, group), drift), *others = drifts.items()
    who = ", ".join(filter(None, [group.system, name_slice(dict(group.slice))]))
    more = f" Other gated scores that have drifted: {len(others):,}." if others else ""
    return [
        f"Under {gate}, the score{f' of {who}' if who else ''} {drift}. To hold that level, pass "
        f"--baseline {drift.best.run_id} --unpaired.{more}"
    ]
