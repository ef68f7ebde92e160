"""Under `last:N`, fails a day whose rows are too few, or are an earlier day's once more.

The scores of such a day may be ordinary, so no test of them would notice.
"""

import math
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np

from saiten.infra.buffers import Array
from saiten.metrics.base.metric import Metric
from saiten.tasks.aggregate.partial_sums import Measurements
from saiten.tasks.plan.plan import Plan
from saiten.tasks.result import GateResult
from saiten.tasks.significance.comparisons import Fingerprint
from saiten.tasks.significance.days import THIN
from saiten.tasks.significance.history import DayScore, ScoreHistory
from saiten.tasks.significance.intervals import Estimate
from saiten.tasks.significance.resampling import Sample, jackknife, weight_by_bucket
from saiten.tasks.significance.scores import Estimates
from saiten.tasks.slices import SliceKey

_DAYS_THAT_DIFFER = 3
"""Fewer may be the nights of a fixed test set, whose model changed once."""
_TODAY = ""
"""Stands for this run among the ids of earlier ones."""


def check_delivery(
    history: ScoreHistory, plan: Plan, measured: Measurements, estimates: Estimates
) -> Iterator[GateResult]:
    """Yields a failed verdict for each system that breaks a rule, and nothing for the others."""
    has_own_rule = any(
        gate.field == "rows" and gate.test.startswith(">") and gate.covers({})
        for gate in plan.gates
    )
    for corpus, today in estimates.items():
        if corpus.slice:
            continue
        faults = {
            "enough rows": None if has_own_rule else _too_few(history, plan, corpus, today),
            "new rows": _repeated(history, plan, corpus, today, measured),
        }
        for rule, fault in faults.items():
            if fault:
                label, reason = fault
                about: dict[str, Any] = {"system": corpus.system, "metric": label, "reason": reason}
                yield GateResult(gate=rule, slice={}, passed=False, **about)


def _too_few(
    history: ScoreHistory, plan: Plan, corpus: SliceKey, today: Mapping[str, Estimate]
) -> tuple[str, str] | None:
    """The first metric that scored too few rows, and the reason."""
    for label, scored in today.items():
        days = history.current(corpus, label, plan.settings.baseline_days)
        if days and scored.sums.rows < THIN * (fewest := min(day.rows for day in days)):
            return label, (
                f"{scored.sums.rows:,} rows are under a quarter of the {fewest:,} of the smallest "
                f"baseline day. If that is as it should be, set the limit with a gate such as "
                f"'{label}:rows>={max(1, scored.sums.rows // 2)}'"
            )
    return None


def _repeated(
    history: ScoreHistory,
    plan: Plan,
    corpus: SliceKey,
    today: Mapping[str, Estimate],
    measured: Measurements,
) -> tuple[str, str] | None:
    """Equal scores may be chance, so the stored sums of such days are read and decide."""
    matches = {match.run_id: match for match in history.runs}

    @cache
    def contents(run_id: str, label: str) -> tuple[Fingerprint, Array]:
        if run_id == _TODAY:
            return _contents(plan.metrics[label], measured, label, corpus)
        assert history.read_run is not None
        match, stored = matches[run_id], history.read_run(run_id).measured
        partner = SliceKey(match.partners[corpus.system])
        return _contents(plan.metrics[label], stored, match.labels[label], partner)

    def are_same(label: str, one: DayScore, other: DayScore) -> bool:
        if one.rows != other.rows or not math.isclose(one.value, other.value, rel_tol=1e-9):
            return False
        (our_rows, ours), (their_rows, theirs) = (contents(d.run_id, label) for d in (one, other))
        return (
            our_rows.has_ids_of(their_rows)
            and not our_rows.changed_references(their_rows)
            and ours.shape == theirs.shape
            and np.allclose(ours, theirs, rtol=1e-6, atol=1e-12 * abs(one.value))
        )

    if history.read_run is None or measured.fingerprints is None:
        return None
    repeats = {}
    for label, scored in today.items():
        if days := history.current(corpus, label):
            now = DayScore(_TODAY, days[-1].day, scored.value, scored.sums.rows, 0, None)
            repeats[label] = next((day for day in days if are_same(label, day, now)), None)
    if not all(repeats.values()):
        return None
    for label, earlier in repeats.items():
        days = history.current(corpus, label, plan.settings.baseline_days)
        any_alike = any(are_same(label, *pair) for pair in combinations(days, 2))
        if earlier and len(days) >= _DAYS_THAT_DIFFER and not any_alike:
            return label, (
                f"the rows are those of {earlier.day} again, while the other days differ. "
                "Check the job that delivers them"
            )
    return None


def _contents(
    metric: Metric, measured: Measurements, label: str, corpus: SliceKey
) -> tuple[Fingerprint, Array]:
    """Which rows a run has, and what each bucket adds to its score, whatever the partitioning."""
    assert measured.fingerprints is not None
    sums = measured.sums[label].by_slice()[corpus]
    sample = Sample([sums], weight_by_bucket(sums)[0])
    return Fingerprint.of(measured.fingerprints.by_slice()[corpus]), jackknife(metric, sample)
