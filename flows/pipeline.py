"""The order of the stages, written once. Runs differ only by their executor and their store."""

from collections.abc import Callable
from typing import ParamSpec, Protocol, TypeVar

from saiten.flows.planning import Run
from saiten.flows.report.writing import report
from saiten.infra.allocator import return_freed_memory
from saiten.infra.executor import Executor
from saiten.tasks.aggregate.measure import measure
from saiten.tasks.aggregate.passes import run_corpus_passes
from saiten.tasks.result import Result
from saiten.tasks.shape.stage import apply_rules, shape
from saiten.tasks.significance.baselines import stored_labels
from saiten.tasks.significance.findings import find_slices
from saiten.tasks.significance.results import compute_scores
from saiten.tasks.store.publishing import publish
from saiten.tasks.store.rows import keep_rows

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


class Tracker(Protocol):
    """Wraps a stage, for instance to record it as a Prefect task."""

    def __call__(self, stage: Callable[Arguments, Value], /) -> Callable[Arguments, Value]: ...


def untracked(stage: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    return stage


def run_pipeline(run: Run, executor: Executor, track: Tracker = untracked) -> Result:
    rows = track(run.dataset.split)(run.plan, executor)
    plan, index = track(shape)(run.plan, rows, run.baseline, run.checkpoints, executor)
    plan = track(apply_rules)(plan, index, stored_labels(run.baseline), run.checkpoints, executor)
    if plan.searched:  # the search measures every row again, and a judge must not be paid twice
        executor.cache = executor.cache or executor.scratch
    passes = track(run_corpus_passes)(plan, index, executor)
    measured = track(measure)(plan, index, passes, run.checkpoints, executor)
    warnings = [
        *rows.warnings,
        *index.warnings,
        *plan.notes,
        *run.warnings,
        *run.dataset.changes(),
    ]
    result = track(compute_scores)(run.run_id, plan, measured, run.baseline, warnings)
    if plan.searched:
        found = plan, index, passes, measured, run.baseline, result
        measured, result = track(find_slices)(*found, executor)
    if run.destination:
        return_freed_memory()
        track(publish)(run.destination, plan, measured, result, executor)
        track(report)(run.destination.store, run.run_id, executor)
    elif plan.settings.per_row:
        result = keep_rows(result, measured.row_scores, executor.scratch)
    return result
