"""The last stage that computes: scores, then comparisons, then gates."""

from collections import Counter
from collections.abc import Sequence

from saiten.metrics.engine.measure import Measurements
from saiten.metrics.engine.plan import Plan
from saiten.metrics.inference.comparisons import StoredRun, compare
from saiten.metrics.inference.scores import score_groups
from saiten.metrics.inference.verdicts import judge
from saiten.metrics.result import Result, Score, Verdict


def conclude(
    run_id: str, plan: Plan, measured: Measurements, baseline: str | StoredRun | None
) -> Result:
    scores = score_groups(plan, measured)
    comparisons, warnings = ([], []) if baseline is None else compare(plan, measured, baseline)
    challengers = [s for s in scores if not isinstance(baseline, str) or s.system != baseline]
    verdicts: list[Verdict] = []
    for gate in plan.gates:
        gated = challengers if gate.test == "no-regression" else scores
        verdicts += judge(gate, plan.metrics[gate.metric].higher_is_better, gated, comparisons)
    return Result(
        run_id=run_id,
        warnings=[*measured.warnings, *_skips(scores), *warnings],
        score_list=scores,
        comparison_list=comparisons,
        verdict_list=verdicts,
        work=measured.work,
    )


def _skips(scores: Sequence[Score]) -> list[str]:
    skipped: Counter[str] = Counter()
    for score in scores:
        skipped[score.metric] += 0 if score.slice else score.skipped
    return [f"Rows left out of {label}: {rows:,}." for label, rows in skipped.items() if rows]
