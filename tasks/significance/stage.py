"""The significance stage: scores with their intervals, then comparisons, gates and ranks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from threadpoolctl import ThreadpoolController

from saiten.infra.errors import InputError
from saiten.tasks.aggregate.partial_sums import Measurements
from saiten.tasks.plan.plan import Plan
from saiten.tasks.result import GateResult, Result
from saiten.tasks.significance.baselines import (
    Baseline,
    match_run,
    signed_metrics,
)
from saiten.tasks.significance.comparisons import (
    Compared,
    Comparer,
    Side,
    adjusted,
    against_run,
    against_system,
)
from saiten.tasks.significance.days import against_days, notes_on_days
from saiten.tasks.significance.deliveries import check_delivery
from saiten.tasks.significance.drift import check_drift
from saiten.tasks.significance.gaps import find_gaps
from saiten.tasks.significance.gates import apply_gates
from saiten.tasks.significance.history import ScoreHistory
from saiten.tasks.significance.ranks import rank_systems
from saiten.tasks.significance.scores import (
    Estimates,
    as_scores,
    estimate_groups,
    mark_undirected,
    require_directions,
    score_warnings,
    undirected_metrics,
)

_thread_pools = cache(ThreadpoolController)


def compute_scores(
    run_id: str, plan: Plan, measured: Measurements, baseline: Baseline, warnings: Sequence[str]
) -> Result:
    """`warnings` are those of the stages before measuring."""
    settings, undirected = plan.settings, undirected_metrics(plan, measured)
    notes = [*warnings, *measured.warnings, *require_directions(plan, undirected)]
    signatures = {
        label: plan.signature(label, measured.sums[label].conventions) for label in plan.metrics
    }
    # The matrices are small, and BLAS would keep a thread spinning on each core of the machine.
    with _thread_pools().limit(limits=1, user_api="blas"):
        estimates = estimate_groups(plan.metrics, measured, settings)
        scores = mark_undirected(as_scores(estimates, signatures, settings), undirected)
        notes += score_warnings(scores, estimates)
        result = Result(run_id=run_id, warnings=notes, score_list=scores, work=measured.work)
        if baseline is not None or plan.gates or settings.rank:
            result = _decide(result, plan, measured, estimates, baseline)
    return replace(result, gap_list=find_gaps(scores))


def _decide(
    result: Result, plan: Plan, measured: Measurements, estimates: Estimates, baseline: Baseline
) -> Result:
    """Adds the comparisons, the gates' verdicts and the ranks to a result that has its scores."""
    settings, scores, notes = plan.settings, result.score_list, [*result.warnings]
    ours = Side(estimates, measured, settings)
    comparer = Comparer(plan.metrics, settings, ours, has_ids=bool(plan.layout.ids))
    compared: list[Compared] = []
    history = refusal = None
    if isinstance(baseline, str):
        compared = against_system(comparer, baseline)
    elif baseline is not None:
        if baseline.history is not None:
            history = ScoreHistory(baseline, signed_metrics(plan, measured), measured.systems)
        try:
            if history and settings.baseline_days:
                compared = against_days(history, plan, estimates)
                notes += notes_on_days(history, estimates, settings)
            elif run := baseline.run:
                compared = against_run(comparer, run, match_run(run, plan, measured), plan.gates)
        except InputError as error:  # the run's scores are still worth storing
            refusal = error.message

    verdicts: Sequence[GateResult] = apply_gates(
        plan, scores, estimates, compared, baseline, refusal
    )
    if history:
        verdicts, drift_notes = check_drift(plan, scores, compared, verdicts, history)
        notes += drift_notes
        if settings.baseline_days:
            verdicts = [*check_delivery(history, plan, measured, estimates), *verdicts]
    undirected = undirected_metrics(plan, measured)
    directed = [label for label in plan.metrics if label not in undirected]
    ranking = rank_systems(comparer, directed) if settings.rank else []
    return replace(
        result,
        warnings=[*notes, *comparer.notes()],
        comparison_list=adjusted(compared),
        verdict_list=verdicts,
        ranking_list=ranking,
        refusal=refusal,
    )
