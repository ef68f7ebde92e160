"""A suite is a loop over ordinary runs, one for each task, and then their average."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import pyarrow as pa

from saiten.flows.exports import check_exports, report
from saiten.flows.pipeline import Run, Tracker, untracked
from saiten.flows.privacy import redacted_copy
from saiten.flows.report.summary import PrintableResult
from saiten.flows.run import NO_FRAMES, Frames, export, plan_run, run_evaluation, unless_refused
from saiten.flows.webhook import webhook_url
from saiten.infra.errors import InputError, RunError, SaitenError
from saiten.infra.quoting import values_log, with_marks
from saiten.infra.threads import InProcessExecutor
from saiten.metrics.means.average import COLUMNS
from saiten.tasks.aggregate.partial_sums import Measurements
from saiten.tasks.plan.binding import make_plan
from saiten.tasks.plan.plan import Plan
from saiten.tasks.result import TABLES, Comparison, Result, new_run_id, rows_of_tasks
from saiten.tasks.settings.run import Scoring, Settings
from saiten.tasks.settings.suite import Suite, Task, not_a_fraction
from saiten.tasks.significance.averaging import MeasuredTask, average_sums
from saiten.tasks.significance.baselines import Baseline, StoredBaseline
from saiten.tasks.significance.scores import undirected_metrics
from saiten.tasks.significance.stage import compute_scores
from saiten.tasks.store.baselines import find_baseline
from saiten.tasks.store.format import RunInfo
from saiten.tasks.store.publishing import Destination, publish
from saiten.tasks.store.runs import RunStore

log = logging.getLogger("saiten")
_COLUMNS = {"id": pa.int64(), "task": pa.string()} | dict.fromkeys(COLUMNS, pa.float64())
"""What the average's statistic reads. Its sums come from the tasks', so there are no such rows."""


def run_day(
    settings: Settings,
    track: Tracker = untracked,
    run: Run | None = None,
    *,
    frames: Frames = NO_FRAMES,
    warnings: Sequence[str] = (),
    in_memory: bool = False,
) -> PrintableResult:
    """As `run_evaluation`, for a suite too."""
    if not isinstance(settings, Suite):
        options: dict[str, Any] = {"frames": frames, "warnings": warnings, "in_memory": in_memory}
        return run_evaluation(settings, track, run, **options)
    if frames.input is not None or frames.truth is not None:
        raise InputError("A suite reads its tasks' files, and cannot be given a frame.")
    return run_suite(settings.on(datetime.now(UTC)), track, warnings)


def run_suite(suite: Suite, track: Tracker, warnings: Sequence[str]) -> PrintableResult:
    """A task that ends in an error stops no other. The result then has a `failure`."""
    if suite.webhook:
        webhook_url(suite.webhook)
    check_exports(suite, inputs=suite.input)
    store = RunStore.at(suite.out) if suite.out else None
    plan = make_plan(suite.only(Scoring), pa.schema(_COLUMNS), suite.name, stored=bool(store))
    baseline, doubts = find_baseline(suite, store, suite.name, suite.day, suite.window)
    runs, results, measured, errors = {}, {}, {}, dict[str, Exception]()
    for name, task in suite.tasks.items():
        log.info("Task %s.", name)
        try:
            task = _against_the_suites_baseline(name, task, baseline, store)
            runs[name], results[name], kept = _run_task(task, track)
            if kept and not suite.dry_run:
                measured[name] = _first_metric(name, *kept, results[name])
        except Exception as error:
            if not isinstance(error, SaitenError):
                values_log.error("The task failed.", exc_info=error)
            errors[name] = error
    run_id = new_run_id()  # after the tasks', so that the suite is the newest run
    own = Result(run_id=run_id, name=suite.name, date=suite.day, warnings=warnings, score_list=())
    if errors or suite.dry_run:
        return _with_failure(_joined(own, plan, results, suite.percent), errors)

    sums = average_sums(measured)
    average = track(compute_scores)(run_id, plan, sums, baseline, [*warnings, *doubts])
    average = _if_all_were_compared(_at_most_one(average), results)
    average = replace(average, name=suite.name, date=suite.day)
    result = _joined(average, plan, results, suite.percent)
    info = _describe_suite(suite, list(runs.values()))
    if store:
        result, executor = replace(result, report=store.report_url(run_id)), InProcessExecutor()
        track(publish)(Destination(store, info), plan, sums, result, executor)
        store.scratch(run_id).delete("")
        track(report)(store, run_id, executor)
    return unless_refused(track(export)(suite, result, plan, info, store))


def _run_task(
    task: Task, track: Tracker
) -> tuple[Run, PrintableResult, tuple[Plan, Measurements] | None]:
    kept: list[tuple[Plan, Measurements]] = []
    run = replace(track(plan_run)(task), keep_sums=lambda *sums: kept.append(sums))
    result = run_evaluation(task, track, run)
    return run, result, kept[0] if kept else None


def _against_the_suites_baseline(
    name: str, task: Task, baseline: Baseline, store: RunStore | None
) -> Task:
    """A task is compared with its part of the stored run that the average is compared with.

    Under `last`, one that has gates of its own keeps its own series, in which it can see a drift.
    """
    if not (store and isinstance(baseline, StoredBaseline) and baseline.run) or task.baseline_days:
        return task
    if task.baseline == "last" and task.gate:
        return task
    run_id = store.manifest(baseline.run.run_id).get("tasks", {}).get(name)
    return task.model_copy(update={"baseline": run_id or ""})


def _first_metric(name: str, plan: Plan, measured: Measurements, result: Result) -> MeasuredTask:
    label, metric = next(iter(plan.metrics.items()))
    values = [s.value or 0 for s in result.score_list if s.metric == label and not s.slice]
    has_no_direction = label in undirected_metrics(plan, measured)
    if has_no_direction or not metric.higher_wins() or max(map(abs, values)) > 1 + 1e-6:
        raise not_a_fraction(label, f"the task {name!r}")
    return MeasuredTask(label, metric, measured)


def _at_most_one(average: Result) -> Result:
    """The linearised score of a task with few rows can pass 1 in a resample. No real one can."""
    scores = [replace(s, ci_high=s.ci_high and min(s.ci_high, 1.0)) for s in average.score_list]
    return replace(average, score_list=scores)


def _if_all_were_compared(average: Result, results: Mapping[str, Result]) -> Result:
    """Where a task's two sides scored different rows, so did those of the average."""
    unpaired = {
        each.system: f"in {name}, {each.unpaired}"
        for name, result in results.items()
        for each in result.comparison_list
        if each.unpaired and not each.slice and each.metric == result.score_list[0].metric
    }
    if not unpaired:
        return average
    comparisons = [
        Comparison(system=c.system, baseline=c.baseline, slice={}, metric=c.metric, unpaired=why)
        if (why := unpaired.get(c.system))
        else c
        for c in average.comparison_list
    ]
    verdicts = [
        replace(each, passed=False, tested=False, reason=unpaired[each.system])
        if each.system in unpaired and not {"<", ">"} & set(each.gate)
        else each
        for each in average.verdict_list
    ]
    return replace(average, comparison_list=comparisons, verdict_list=verdicts)


def _joined(
    own: Result, plan: Plan, results: Mapping[str, PrintableResult], percent: bool
) -> PrintableResult:
    """The suite's own lines, and then every task's, each of which gains `task`."""
    tables: dict[str, Any] = {
        table: [
            *getattr(own, table),
            *(
                replace(line, task=name)
                for name, r in results.items()
                for line in getattr(r, table)
            ),
        ]
        for table in TABLES.values()
    }
    warnings = [
        f"{name}: {with_marks(text)}"
        for name, result in results.items()
        for text in result.warnings
        if text.replace(repr(result.name), repr(own.name)) not in own.warnings
    ]
    work = sum((Counter(result.work) for result in results.values()), Counter[str]())
    joined = replace(
        own,
        **tables,
        warnings=[*own.warnings, *warnings],
        work={key: work[key] for result in results.values() for key in result.work},
        tasks={name: result.run_id for name, result in results.items()},
    )
    if with_rows := {name: r.read_rows for name, r in results.items() if r.read_rows}:
        joined = replace(joined, read_rows=partial(rows_of_tasks, with_rows))
    printable = PrintableResult.of_plan(joined, plan, percent)
    goals = {f"{n}/{label}": goal for n, r in results.items() for label, goal in r.goals.items()}
    return replace(printable, goals={**printable.goals, **goals})


def _with_failure(result: PrintableResult, errors: Mapping[str, Exception]) -> PrintableResult:
    if not errors:
        return result
    known = {
        name: e if isinstance(e, SaitenError) else redacted_copy(e) for name, e in errors.items()
    }
    causes = " ".join(f"The task {name!r} failed: {error.message}" for name, error in known.items())
    kind = InputError if all(isinstance(e, InputError) for e in errors.values()) else RunError
    failure = kind(f"{causes} So the suite has no average.")
    return replace(result, error=failure.message, failure=failure)


def _describe_suite(suite: Suite, runs: Sequence[Run]) -> RunInfo:
    """The suite has read what its tasks have."""
    files = [vars(file) for run in runs for file in run.dataset.files]
    tables = [snapshot for run in runs for snapshot in run.dataset.snapshots]
    return RunInfo(suite.name, suite.day, suite.public(), files, tables)
