"""The first stage: all that can be settled, or refused, before a cluster starts."""

from dataclasses import dataclass

from saiten.metrics.engine.in_process import InProcess
from saiten.metrics.engine.measure import check_devices
from saiten.metrics.engine.plan import Plan, choose_metrics, make_plan
from saiten.metrics.inference.comparisons import StoredRun
from saiten.metrics.result import new_run_id
from saiten.tasks import webhook
from saiten.tasks.reading.dataset import Dataset, inspect
from saiten.tasks.results.store import Results
from saiten.tasks.settings import Evaluation


@dataclass(frozen=True)
class Run:
    run_id: str
    settings: Evaluation
    dataset: Dataset
    plan: Plan
    results: Results | None
    baseline: str | StoredRun | None
    """A system's name, or an earlier run."""
    warnings: tuple[str, ...]


def plan_run(settings: Evaluation) -> Run:
    choose_metrics(settings.all_metrics())  # a mistyped metric is reported before a slow listing
    if settings.webhook:
        webhook.resolve(settings.webhook)
    results = Results.at(settings.out) if settings.out else None
    dataset = inspect(settings)
    # The plan goes to every worker, and the webhook has no business there.
    scoring = settings.model_copy(update={"webhook": None})
    plan = make_plan(scoring, dataset.schema, dataset.name, stored=results is not None)
    if settings.scheduler is None:
        plan.require_extras()
        check_devices(plan, InProcess())
    baseline, warnings = _find_baseline(settings, results)
    if isinstance(baseline, StoredRun):
        baseline.counterparts(plan)
    return Run(new_run_id(), settings, dataset, plan, results, baseline, warnings)


def _find_baseline(
    settings: Evaluation, results: Results | None
) -> tuple[str | StoredRun | None, tuple[str, ...]]:
    name = settings.baseline
    if name == "":
        afresh = "The baseline is empty, so nothing is compared and no regression can fail a gate."
        return None, (afresh,) if settings.gate else ()
    if results is None or name is None:
        return name, ()
    if name == "last":
        assert settings.date is not None
        if (run_id := results.last_passed(settings.name, settings.date)) is None:
            none = f"no run of {settings.name!r} up to {settings.date} has passed"
            return None, (f"There is no baseline yet: {none}.",)
        unchecked = f"The baseline, run {run_id}, had no gates: it may itself be a regression."
        ungated = settings.gate and not results.manifest(run_id)["settings"]["gate"]
        return results.stored_run(run_id), (unchecked,) if ungated else ()
    return results.stored_run(name) if name in results.run_ids() else name, ()
