"""Searches the earlier days for a drift: small steps that add up to more than a gate's margin."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from saiten.infra.buffers import Array
from saiten.tasks.plan.gates import Gate
from saiten.tasks.plan.plan import Plan
from saiten.tasks.result import GateResult, Score
from saiten.tasks.significance.baselines import (
    DRIFT_DAYS,
)
from saiten.tasks.significance.comparisons import Compared
from saiten.tasks.significance.distributions import two_tails
from saiten.tasks.significance.history import DayScore, ScoreHistory
from saiten.tasks.significance.scores import group_of
from saiten.tasks.slices import SliceKey, name_slice

_TREND_DAYS = 5
"""A line through fewer days shows no trend."""
_DRIFT_SIGNIFICANCE = 0.002
"""Small, because a drift is sought every night and from the best of many days."""
_DRIFT_ERRORS = NormalDist().inv_cdf(1 - _DRIFT_SIGNIFICANCE)


@dataclass(frozen=True)
class Drift:
    best: DayScore
    value: float
    drop: float

    def __str__(self) -> str:
        return (
            f"has drifted from {self.best.value:.4g} on {self.best.day} (run {self.best.run_id}) "
            f"to {self.value:.4g}, in steps that each passed and add up to {self.drop:.4g}"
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
    """By the gate's text and the group, for the checks against a change that have passed."""
    gates = {gate.text: gate for gate in plan.gates if gate.guards_against_drift}
    by_slice = {(score.metric, group_of(score)): score for score in scores}
    paired_errors = {
        (each.comparison.metric, group_of(each.comparison)): each.gain.error
        for each in compared
        if each.gain and plan.settings.pairs_rows
    }
    latest = DRIFT_DAYS if plan.settings.baseline_days else None
    drifts = {}
    for verdict in verdicts:
        if not verdict.passed or verdict.gate not in gates:
            continue
        label, group = verdict.metric, group_of(verdict)
        days, error = history.current(group, label, latest), paired_errors.get((label, group))
        score, gate, metric = by_slice[label, group], gates[verdict.gate], plan.metrics[label]
        for merit in (np.positive, np.negative) if gate.test == "stable" else (metric.merit,):
            if drift := _find_drift(days, score, gate, merit, error):
                drifts[verdict.gate, group] = drift
    return drifts


def _find_drift(
    days: Sequence[DayScore],
    score: Score,
    gate: Gate,
    merit: Callable[[Array], Array],
    paired_error: float | None,
) -> Drift | None:
    """The fall from the best of the earlier `days`, if it is beyond the gate's margin.

    It must be a significant trend, unless a margin was set and that day scored the same rows.
    Then it only has to stand out from the noise of a system that samples its answers, which the
    standard error of tonight's paired comparison shows.
    """
    if score.value is None or not days:
        return None
    merits = merit(np.array([*(day.value for day in days), score.value]))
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
    reason = f"the score {drift}. To accept that, use `saiten accept`"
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
