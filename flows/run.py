"""One evaluation, from its settings to its result: plan it, run the pipeline, export the scores.

The command, `saiten.score`, `saiten.metrics.score` and the Prefect flow all call `run_evaluation`,
once for each day that `each_day` finds in the settings.
"""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from typing import Any

from saiten.flows.exports import check_exports, export_files, log_to_mlflow, notify, webhook_url
from saiten.flows.pipeline import Run, Tracker, run_pipeline, untracked
from saiten.flows.placement import check_this_machine, executor_for, executor_in_memory
from saiten.flows.privacy import show_values
from saiten.flows.progress import progress_bars
from saiten.flows.report.summary import PrintableResult
from saiten.infra.errors import InputError, SaitenError
from saiten.infra.quoting import with_marks
from saiten.tasks.plan.binding import make_plan
from saiten.tasks.read.dataset import Dataset, open_files
from saiten.tasks.read.frames import open_frame
from saiten.tasks.result import Result, new_run_id
from saiten.tasks.settings.run import Scoring, Settings
from saiten.tasks.settings.sections import DateRange, Executing, Exporting, Reading
from saiten.tasks.store.baselines import find_baseline
from saiten.tasks.store.cache import StoredCheckpoints
from saiten.tasks.store.format import RunInfo, make_manifest
from saiten.tasks.store.migrations import migrate_judge_cache
from saiten.tasks.store.publishing import Destination
from saiten.tasks.store.runs import RunStore

log = logging.getLogger("saiten")

FRAME = "a table in memory"
"""Stands in the settings as the input when that is a frame, so that no rows are recorded."""


def is_frame(data: object) -> bool:
    """Whether `data` holds the rows themselves, and not a location or a list of locations."""
    first = data[0] if isinstance(data, list | tuple) and data else data
    return not (data is None or isinstance(first, str | os.PathLike))


def run_evaluation(
    settings: Settings,
    track: Tracker = untracked,
    run: Run | None = None,
    *,
    frame: Any = None,
    warnings: Sequence[str] = (),
    in_memory: bool = False,
) -> PrintableResult:
    """Evaluates one day.

    A caller that has called `plan_run` already passes its `run`. A run `in_memory` starts no
    process, writes no temporary file and shows no progress.
    """
    settings = settings.on(datetime.now(UTC))
    with nullcontext() if in_memory else progress_bars():
        run = run or track(plan_run)(settings, frame, warnings)
        with executor_in_memory(run) if in_memory else executor_for(run, settings) as executor:
            scored = run_pipeline(run, executor, track)
        result = track(export)(settings, run, scored)
        track(notify)(settings, result)
    if result.refusal:
        stored = f" This run's own scores are stored, as {run.run_id}." if run.destination else ""
        raise InputError(with_marks(result.refusal) + stored)
    return result


def plan_run(settings: Settings, frame: Any = None, warnings: Sequence[str] = ()) -> Run:
    """Does all that can be settled, or refused, before a cluster starts.

    It lists the files and reads their heads, makes the plan, and finds the baseline. A `frame`
    takes the place of the files. `warnings` are about how the run was asked for.
    """
    settings = settings.on(datetime.now(UTC))
    scoring = settings.only(Scoring)
    scoring.chosen_metrics  # noqa: B018 (a mistyped metric is reported before a slow listing)
    if settings.webhook:
        webhook_url(settings.webhook)
    store = RunStore.at(settings.out) if settings.out else None
    dataset = open_dataset(settings, scoring, frame)
    plan = make_plan(scoring, dataset.schema, dataset.name, stored=store is not None)
    if settings.scheduler is None:
        check_this_machine(plan)
    check_exports(settings, inputs=[file.url for file in dataset.files])
    baseline, doubts = find_baseline(scoring, store, settings.name, settings.day, settings.window)
    warnings = (*warnings, *doubts)
    if store is None:
        return Run(dataset, plan, baseline, warnings)
    run_id, checkpoints = new_run_id(), None
    if settings.cache:
        checkpoints = StoredCheckpoints(store.cache(run_id))
        migrate_judge_cache(store.cache(run_id), store.history, plan.metrics.values())
    destination = Destination(store, describe_run(settings, dataset))
    return Run(dataset, plan, baseline, warnings, destination, checkpoints, run_id)


def open_dataset(settings: Settings, scoring: Scoring, frame: Any = None) -> Dataset:
    reading = settings.only(Reading)
    if frame is None:
        return open_files(reading, scoring, settings.window_days)
    for name in ("window", "system_per_file", "format"):
        if getattr(settings, name) != Settings.model_fields[name].default:
            raise InputError(f"{name}= applies to files, and the data is a frame. Pass a path.")
    return open_frame(frame, scoring, reading, stored=bool(settings.out and settings.cache))


def describe_run(settings: Settings, dataset: Dataset) -> RunInfo:
    files = [vars(file) for file in dataset.files]
    return RunInfo(settings.name, settings.day, settings.public(), files, list(dataset.snapshots))


def export(settings: Settings, run: Run, scored: Result) -> PrintableResult:
    """Writes the tables and logs to MLflow. Returns the result as the caller gets it."""
    result = PrintableResult.of_plan(scored, run.plan, settings.percent)
    store = run.destination.store if run.destination else None
    if store and settings.per_row:
        result = replace(result, read_rows=partial(store.read_rows, run.run_id))
    export_files(settings, result)
    if settings.mlflow:
        manifest = make_manifest(describe_run(settings, run.dataset), run.plan, result)
        if failure := log_to_mlflow(settings.mlflow, result, manifest, store):
            result = replace(result, warnings=[*result.warnings, failure])
    return result


# Ranges of days

_INCIDENTAL = {*Executing.model_fields, *Exporting.model_fields, "out", "schedule"}
"""Settings that cannot change a result."""


def each_day(
    settings: Settings, evaluate: Callable[[Settings], PrintableResult]
) -> Iterator[PrintableResult]:
    """Yields the result of the settings' day, or those of their range of days, oldest first.

    A range takes up where an earlier attempt stopped: a day whose stored run still holds is not
    evaluated again.
    """
    if not isinstance(settings.date, DateRange):
        yield evaluate(settings)
        return
    stored = _latest_run_ids(settings)
    for day in map(settings.for_day, settings.date.days()):
        if day.date in stored and (result := _reusable_result(day, stored[day.date])):
            log.info("%s is done already, as run %s.", day.date, result.run_id)
            export_files(day, result)
            yield result
            continue
        if settings.follows_earlier_runs:  # the later days get a new baseline
            stored = {}
        log.info("Evaluating %s.", day.date)
        yield evaluate(day)


def first_failed_or_last(days: Iterable[Result]) -> Result:
    """Runs all the days, and picks the one result that a Python caller gets for them."""
    results = [show_values(result) for result in days]
    return next((result for result in results if not result.passed), results[-1])


def _latest_run_ids(settings: Settings) -> dict[Any, str]:
    """Maps each date to its latest stored run."""
    if not (settings.out and settings.cache):
        return {}
    return dict(RunStore.at(settings.out).runs(settings.name)["date", "run_id"].rows())


def _reusable_result(day: Settings, run_id: str) -> PrintableResult | None:
    """The stored result, if that run had these settings, files and version of Saiten."""
    assert day.out
    store = RunStore.at(day.out)
    with suppress(SaitenError):  # the new run will report it
        then, now = store.manifest(run_id), describe_run(day, open_dataset(day, day.only(Scoring)))
        labels = list(day.chosen_metrics)
        same = (
            _decisive(then["settings"]) == _decisive({**now.settings, "metrics": labels})
            and (then["inputs"], then.get("tables")) == (now.inputs, now.tables)
            and then["versions"]["saiten"] == version("saiten")
        )
        if same and not (result := store.result(run_id)).refusal:
            return PrintableResult.of_manifest(result, then, day.percent)
    return None


def _decisive(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in _INCIDENTAL}
