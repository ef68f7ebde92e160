"""The last stage that computes: scores, then comparisons, gates and ranks."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache

from threadpoolctl import ThreadpoolController

from saiten.infra.errors import InputError
from saiten.tasks.aggregate.measure import Measurements
from saiten.tasks.plan.gates import Gate
from saiten.tasks.plan.plan import Plan
from saiten.tasks.result import GateResult, Result, Score
from saiten.tasks.settings.sections import Deciding
from saiten.tasks.significance.baselines import (
    DRIFT_DAYS,
    START_AFRESH,
    Baseline,
    EarlierDays,
    StoredRun,
    signed_metrics,
)
from saiten.tasks.significance.comparer import Compared, Comparer, Side
from saiten.tasks.significance.comparisons import against_run, against_system
from saiten.tasks.significance.days import against_days, notes_on_days, require_same_series
from saiten.tasks.significance.directions import (
    mark_undirected,
    require_directions,
    undirected_metrics,
)
from saiten.tasks.significance.drift import Drift, find_drift
from saiten.tasks.significance.history import ScoreHistory
from saiten.tasks.significance.p_values import holm
from saiten.tasks.significance.ranking import rank_systems
from saiten.tasks.significance.scores import as_scores, estimate_groups, score_warnings
from saiten.tasks.significance.skipped_rows import SkippedRows
from saiten.tasks.significance.verdicts import GateOutcome, apply_gate, group_of
from saiten.tasks.slices import SliceKey, name_slice

_thread_pools = cache(ThreadpoolController)


def compute_scores(
    run_id: str, plan: Plan, measured: Measurements, baseline: Baseline, warnings: Sequence[str]
) -> Result:
    """`warnings` are those of the stages before measuring."""
    # The matrices are small, and BLAS would keep a thread spinning on each core of the machine.
    with _thread_pools().limit(limits=1, user_api="blas"):
        result = _decide(run_id, plan, measured, baseline)
    all_warnings = [*warnings, *measured.warnings, *result.warnings]
    return replace(result, warnings=list(dict.fromkeys(all_warnings)), work=measured.work)


def _decide(run_id: str, plan: Plan, measured: Measurements, baseline: Baseline) -> Result:
    metrics, settings = plan.metrics, plan.settings.only(Deciding)
    undirected = undirected_metrics(plan, measured)
    notes = require_directions(plan, undirected)
    signed = signed_metrics(plan, measured)
    estimates = estimate_groups(metrics, measured, settings)
    scores = as_scores(estimates, {own.label: own.signature.text for own in signed}, settings)
    notes += score_warnings(scores, estimates)

    ours = Side(estimates, measured, settings)
    comparer = Comparer(metrics, settings, ours, plan.layout.ids != ())
    compared: list[Compared] = []
    history = refusal = None
    if isinstance(baseline, str):
        compared = against_system(comparer, baseline)
    try:
        if isinstance(baseline, StoredRun):
            compared = against_run(comparer, baseline, baseline.counterparts(plan, measured))
            if baseline.earlier is not None:
                history = ScoreHistory(baseline.earlier, signed, measured.systems)
        elif isinstance(baseline, EarlierDays):
            history = ScoreHistory(baseline, signed, measured.systems)
            require_same_series(history, baseline.superseded, signed, measured.systems, settings)
            compared = against_days(history, metrics, estimates, settings)
            notes += notes_on_days(history, estimates, settings)
    except InputError as error:  # the run's own scores are still worth storing
        refusal = error.message

    verdicts = [
        verdict
        for gate in plan.gates
        for verdict in _verdicts(gate, scores, compared, comparer, baseline, refusal)
    ]
    if history and isinstance(baseline, EarlierDays):
        notes += _note_on_drift(_drifts(plan, scores, verdicts, history, baseline.superseded))
    elif history:
        drifts = _drifts(plan, scores, verdicts, history)
        verdicts = [_failing_on_drift(verdict, drifts) for verdict in verdicts]
    directed = [label for label in metrics if label not in undirected]
    ranking = rank_systems(comparer, directed) if settings.rank else []
    adjusted = holm([c.comparison.p_value for c in compared])
    return Result(
        run_id=run_id,
        warnings=[*notes, *comparer.notes()],
        score_list=mark_undirected(scores, undirected),
        comparison_list=[
            replace(c.comparison, p_adjusted=p) for c, p in zip(compared, adjusted, strict=True)
        ],
        verdict_list=verdicts,
        ranking_list=ranking,
        refusal=refusal,
    )


def _verdicts(
    gate: Gate,
    scores: Sequence[Score],
    compared: Sequence[Compared],
    comparer: Comparer,
    baseline: Baseline,
    refusal: str | None,
) -> Iterator[GateResult]:
    settings, metric = comparer.settings, comparer.metrics[gate.metric]
    if gate.needs_baseline and isinstance(baseline, str):
        scores = [score for score in scores if score.system != baseline]
    # A gate that needs evidence fails without a baseline, unless the user has set that aside.
    passes = gate.test == "no-regression" or settings.baseline == ""
    reason = "the baseline has no score to compare with"
    if refusal:
        passes, reason = False, "the run cannot be compared with its baseline"
    elif not passes and not compared:
        reason += f". {START_AFRESH[:-1]}"
    skipped = {
        group: SkippedRows.of(metric, found[gate.metric])
        for group, found in comparer.ours.estimates.items()
        if gate.metric in found and gate.covers(dict(group.slice))
    }
    too_few = "earlier days" if settings.baseline_days else "rows"
    uncompared = GateOutcome(passes, reason, tested=False)
    return apply_gate(gate, scores, compared, skipped, uncompared, too_few)


def _drifts(
    plan: Plan,
    scores: Sequence[Score],
    verdicts: Sequence[GateResult],
    history: ScoreHistory,
    superseded: Collection[str] = (),
) -> dict[tuple[str, SliceKey], Drift]:
    """By the gate's text and the group, for the checks against a fall that have passed."""
    gates = {gate.text: gate for gate in plan.gates if gate.guards_against_falls}
    by_place = {(score.metric, group_of(score)): score for score in scores}
    latest = DRIFT_DAYS if plan.settings.baseline_days else None
    drifts = {}
    for verdict in (verdict for verdict in verdicts if verdict.passed and verdict.gate in gates):
        label, group = verdict.metric, group_of(verdict)
        days = [day for day in history.of(group, label, latest) if day.run_id not in superseded]
        score, gate, metric = by_place[label, group], gates[verdict.gate], plan.metrics[label]
        if drift := find_drift(days, score, gate, metric, plan.settings.pairs_rows):
            drifts[verdict.gate, group] = drift
    return drifts


def _failing_on_drift(verdict: GateResult, drifts: dict[tuple[str, SliceKey], Drift]) -> GateResult:
    if (drift := drifts.get((verdict.gate, group_of(verdict)))) is None:
        return verdict
    reason = f"the score {drift}. To accept that, run once with --baseline ''"
    return replace(verdict, passed=False, reason=reason, tested=True)


def _note_on_drift(drifts: dict[tuple[str, SliceKey], Drift]) -> list[str]:
    """`last:N` is for a level that wanders, so there a drift fails no gate."""
    if not drifts:
        return []
    ((gate, group), drift), *others = drifts.items()
    who = ", ".join(filter(None, [group.system, name_slice(dict(group.slice))]))
    more = f" Other gated scores that have drifted: {len(others):,}." if others else ""
    return [
        f"Under {gate}, the score{f' of {who}' if who else ''} {drift}. To hold that level, pass "
        f"--baseline {drift.best.run_id} --unpaired.{more}"
    ]
