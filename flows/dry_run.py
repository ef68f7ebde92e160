"""`--dry-run`: the stages up to measuring, and a result that says what would be measured."""

from dataclasses import replace

from saiten.flows.pipeline import Run, prepare
from saiten.flows.placement import executor_for
from saiten.flows.report.summary import PrintableResult
from saiten.infra.errors import InputError
from saiten.metrics.base.facts import Facts
from saiten.tasks.aggregate.passes import planned_requests
from saiten.tasks.plan.plan import Plan
from saiten.tasks.result import Result, Score
from saiten.tasks.settings.run import Settings
from saiten.tasks.significance.baselines import START_AFRESH, Baseline, StoredBaseline
from saiten.tasks.significance.signatures import Signature, SignedMetric, match_metrics


def dry_run(run: Run, settings: Settings) -> PrintableResult:
    """Reads all rows, so it refuses what the run would, except what only measuring can show.

    Each score has no value. Its `rows` are those of its system, before any sample is drawn.
    """
    with executor_for(run, settings) as executor:  # which also tries to write under --out
        plan, table = prepare(run, executor)
        requests = planned_requests(plan, table, executor)
    _check_signatures(plan, run.baseline)
    scores = [
        Score(
            system=system,
            slice={},
            metric=label,
            value=None,
            rows=rows,
            skipped=0,
            signature=plan.signature(label),
            details={"reason": "this is a dry run"},
        )
        for system, rows in table.rows.items()
        for label in plan.metrics
    ]
    work = {"partitions": len(table.parts)} | {"requests": sum(requests.values())}
    warnings = [*table.warnings, *plan.notes, *run.warnings]
    result = Result(run_id="", warnings=warnings, score_list=scores, work=work)
    return PrintableResult.of_plan(replace(result, name=run.name, date=run.date), plan)


def _check_signatures(plan: Plan, baseline: Baseline) -> None:
    """Refuses a metric that has an option of another value than in the baseline's latest run."""
    if not isinstance(baseline, StoredBaseline):
        return
    stored = dict(baseline.run.signatures) if baseline.run else {}
    if not stored and baseline.history is not None:
        lines = baseline.history.select("run_id", "metric", "signature").rows()
        current = (line for line in lines if line[0] not in baseline.superseded)
        stored = {label: Signature(text, {}) for _, label, text in current}
    signed = {
        label: SignedMetric(label, metric, Signature(plan.signature(label), {}), (), Facts())
        for label, metric in plan.metrics.items()
    }
    _, changed = match_metrics(signed.values(), stored)
    for label, theirs in changed.items():
        ours = signed[label].signature  # which lacks the fields that measuring adds
        shared = (ours.fields.keys() & theirs.fields.keys()) - {"read"}
        if any(ours.fields[field] != theirs.fields[field] for field in shared):
            raise InputError(
                f"{label} cannot be compared with its baseline, because the signatures differ: "
                f"{ours.text} here and {theirs.text} there. {START_AFRESH}"
            )
