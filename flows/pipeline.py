"""The order of the stages, written once. Runs differ only by their executor and their store."""

import datetime as dt
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ParamSpec, Protocol, TypeVar

from saiten.flows.exports import report
from saiten.infra.executor import Checkpoints, Executor
from saiten.tasks.aggregate.measure import measure
from saiten.tasks.aggregate.partial_sums import Measurements
from saiten.tasks.aggregate.passes import keep_cached_rows, run_corpus_passes
from saiten.tasks.agreement import measure_agreement
from saiten.tasks.plan.binding import bind
from saiten.tasks.plan.plan import Plan
from saiten.tasks.read.dataset import Dataset
from saiten.tasks.read.stage import read
from saiten.tasks.result import Result, new_run_id
from saiten.tasks.rows.wins import count_wins
from saiten.tasks.search.stage import find_slices
from saiten.tasks.shape.indexing import IndexedTable
from saiten.tasks.shape.rules.applying import apply_rules
from saiten.tasks.shape.stage import derive, shape
from saiten.tasks.significance.baselines import Baseline, stored_labels
from saiten.tasks.significance.stage import compute_scores
from saiten.tasks.store.publishing import Destination, keep_rows, publish

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


@dataclass(frozen=True)
class Run:
    """What the pipeline starts from. `plan_run` makes it, before any cluster starts."""

    dataset: Dataset
    plan: Plan
    baseline: Baseline
    warnings: tuple[str, ...] = ()
    destination: Destination | None = None
    checkpoints: Checkpoints | None = None
    run_id: str = field(default_factory=new_run_id)
    name: str | None = None
    date: dt.date | None = None
    keep_sums: Callable[[Plan, Measurements], object] | None = None
    """Is handed the sums once they are measured. A suite averages its tasks from them."""


class Tracker(Protocol):
    """Wraps a stage, for instance to record it as a Prefect task."""

    def __call__(self, stage: Callable[Arguments, Value], /) -> Callable[Arguments, Value]: ...


def untracked(stage: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    return stage


def prepare(run: Run, executor: Executor, track: Tracker = untracked) -> tuple[Plan, IndexedTable]:
    """The stages that settle the table and the metrics. A dry run ends after them."""
    table = track(read)(run.dataset, run.plan.request(), executor)
    table = track(derive)(run.plan, table, executor)
    plan = track(bind)(run.plan, table, run.dataset)
    table = track(shape)(plan, table, run.baseline, run.checkpoints, executor)
    if table.may_hold_copies:
        table = track(drop_copies)(run, plan, table, executor)
    plan = track(apply_rules)(plan, table, stored_labels(run.baseline), run.checkpoints, executor)
    return plan, table


def run_pipeline(run: Run, executor: Executor, track: Tracker = untracked) -> Result:
    plan, table = prepare(run, executor, track)
    store = run.destination.store if run.destination else None
    passes = track(run_corpus_passes)(plan, table, executor)
    measured = track(measure)(plan, table, passes, run.checkpoints, executor)
    if run.keep_sums:
        run.keep_sums(plan, measured)
    warnings = [*table.warnings, *plan.notes, *run.warnings, *run.dataset.changes()]
    result = track(compute_scores)(run.run_id, plan, measured, run.baseline, warnings)
    report_url = store.report_url(run.run_id) if store else None
    result = replace(result, name=run.name, date=run.date, report=report_url)
    if plan.searched:
        search = track(find_slices)
        measured, result = search(plan, table, passes, measured, run.baseline, result, executor)
    keep_cached_rows(plan, executor)
    if plan.agreement:
        result = track(measure_agreement)(plan, measured, result)
    if plan.settings.per_row and result.comparison_list:
        result = track(count_wins)(plan, measured, run.baseline, store, result, executor)
    if run.destination:
        track(publish)(run.destination, plan, measured, result, executor)
        track(report)(run.destination.store, run.run_id, executor)
    elif plan.settings.per_row:
        result = keep_rows(result, measured.row_scores, executor.scratch)
    return result


def drop_copies(run: Run, plan: Plan, table: IndexedTable, executor: Executor) -> IndexedTable:
    """Only a row's other columns can show it to be a copy, so the first stages run once more."""
    rows = read(run.dataset, run.plan.request(), executor, copies=False)
    rows = derive(run.plan, rows, executor)
    return shape(plan, rows, run.baseline, run.checkpoints, executor, with_copies=table)
