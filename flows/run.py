"""One evaluation, from its settings to its result: plan it, run the pipeline, export the scores.

The command, `saiten.score`, `saiten.metrics.score` and the Prefect flow all call `run_evaluation`,
once for each day that `each_day` of days.py finds in the settings.
"""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from saiten.flows.dry_run import dry_run
from saiten.flows.exports import check_exports, export_files, log_to_mlflow
from saiten.flows.pipeline import Run, Tracker, run_pipeline, untracked
from saiten.flows.placement import check_this_machine, executor_for, executor_in_memory
from saiten.flows.progress import progress_bars
from saiten.flows.report.summary import PrintableResult
from saiten.flows.webhook import webhook_url
from saiten.infra.errors import InputError
from saiten.infra.quoting import with_marks
from saiten.tasks.plan.binding import make_plan
from saiten.tasks.plan.plan import Plan
from saiten.tasks.read.dataset import Dataset, open_files, open_frame
from saiten.tasks.settings.run import Scoring, Settings
from saiten.tasks.settings.sections import Reading
from saiten.tasks.store.baselines import find_baseline
from saiten.tasks.store.cache import checkpoints_for
from saiten.tasks.store.format import RunInfo, make_manifest
from saiten.tasks.store.migrations import migrate_judge_cache
from saiten.tasks.store.publishing import Destination
from saiten.tasks.store.runs import RunStore

FRAME = "a table in memory"
"""Stands in the settings as the input when that is a frame, so that no rows are recorded."""


def is_frame(data: object) -> bool:
    """Whether `data` holds the rows themselves, and not a location or a list of locations."""
    first = data[0] if isinstance(data, list | tuple) and data else data
    return not (data is None or isinstance(first, str | os.PathLike))


@dataclass(frozen=True)
class Frames:
    """The tables that a Python caller has passed in place of files."""

    input: Any = None
    truth: Any = None

    @staticmethod
    def out_of(given: Mapping[str, Any]) -> tuple["Frames", dict[str, Any]]:
        """The frames among these keywords, and the keywords with `FRAME` in their place."""
        keys = [key for key in ("input", "inputs", "truth") if is_frame(given.get(key))]
        keys = [key for key in keys if key != "truth" or not _is_empty_list(given[key])]
        frames = Frames(**{key.removesuffix("s"): given[key] for key in keys})
        return frames, {**given, **dict.fromkeys(keys, FRAME)}


def _is_empty_list(value: object) -> bool:
    return isinstance(value, list | tuple) and not value


NO_FRAMES = Frames()


class ComparisonRefused(InputError):
    """The run has its scores, in `result`, but they cannot be compared with the baseline's."""

    result: PrintableResult


def run_evaluation(
    settings: Settings,
    track: Tracker = untracked,
    run: Run | None = None,
    *,
    frames: Frames = NO_FRAMES,
    warnings: Sequence[str] = (),
    in_memory: bool = False,
) -> PrintableResult:
    """Evaluates one day.

    A caller that has called `plan_run` already passes its `run`. A run `in_memory` starts no
    process, writes no temporary file and shows no progress.
    """
    settings = settings.on(datetime.now(UTC))
    with nullcontext() if in_memory else progress_bars():
        run = run or track(plan_run)(settings, frames, warnings)
        with closing(run.dataset):  # a query holds its connection until then
            if settings.dry_run:
                return dry_run(run, settings)
            with executor_in_memory(run) if in_memory else executor_for(run, settings) as executor:
                scored = run_pipeline(run, executor, track)
        store = run.destination.store if run.destination else None
        result = PrintableResult.of_plan(scored, run.plan, settings.percent)
        info = describe_run(settings, run.dataset)
        result = track(export)(settings, result, run.plan, info, store)
    return unless_refused(result)


def unless_refused(result: PrintableResult) -> PrintableResult:
    if not result.refusal:
        return result
    stored = f" This run's own scores are stored, as {result.run_id}." if result.report else ""
    refused = ComparisonRefused(with_marks(result.refusal) + stored)
    refused.result = result
    raise refused


def plan_run(settings: Settings, frames: Frames = NO_FRAMES, warnings: Sequence[str] = ()) -> Run:
    """Does all that can be settled, or refused, before a cluster starts.

    It lists the files and reads their heads, makes the plan, and finds the baseline. `frames` take
    the place of files. `warnings` are about how the run was asked for.
    """
    settings = settings.on(datetime.now(UTC))
    scoring = settings.only(Scoring)
    scoring.chosen_metrics  # noqa: B018 (a mistyped metric is reported before a slow listing)
    if settings.webhook:
        webhook_url(settings.webhook)
    store = RunStore.at(settings.out) if settings.out else None
    dataset = open_dataset(settings, scoring, frames)
    try:
        return _planned(settings, scoring, dataset, store, warnings)
    except BaseException:
        dataset.close()
        raise


def _planned(
    settings: Settings,
    scoring: Scoring,
    dataset: Dataset,
    store: RunStore | None,
    warnings: Sequence[str],
) -> Run:
    plan = make_plan(scoring, dataset.schema, dataset.name, stored=store is not None)
    if settings.scheduler is None:
        check_this_machine(plan)
    check_exports(settings, inputs=[file.url for file in dataset.files])
    baseline, doubts = find_baseline(scoring, store, settings.name, settings.day, settings.window)
    run = Run(dataset, plan, baseline, (*warnings, *doubts), name=settings.name, date=settings.day)
    if store is None:
        return run
    run = replace(run, destination=Destination(store, describe_run(settings, dataset)))
    if settings.dry_run or not settings.cache:
        return run
    migrate_judge_cache(store.cache(run.run_id), store.history, plan.metrics.values())
    return replace(run, checkpoints=checkpoints_for(plan, store.cache(run.run_id)))


def open_dataset(settings: Settings, scoring: Scoring, frames: Frames = NO_FRAMES) -> Dataset:
    reading, stored = settings.only(Reading), bool(settings.out and settings.cache)
    if frames.input is None:
        return open_files(reading, scoring, settings.window_days, truth=frames.truth, stored=stored)
    for name in ("window", "system_per_file", "format", "sql"):
        if getattr(settings, name) != Settings.model_fields[name].default:
            raise InputError(f"{name}= applies to files, and the data is a frame. Pass a path.")
    return open_frame(frames.input, scoring, reading, stored=stored, truth=frames.truth)


def describe_run(settings: Settings, dataset: Dataset) -> RunInfo:
    files = [vars(file) for file in dataset.files]
    return RunInfo(settings.name, settings.day, settings.public(), files, list(dataset.snapshots))


def export(
    settings: Settings, result: PrintableResult, plan: Plan, info: RunInfo, store: RunStore | None
) -> PrintableResult:
    """Writes the tables and logs to MLflow. Returns the result as the caller gets it."""
    if store and settings.per_row:
        result = replace(result, read_rows=partial(store.read_rows, result.run_id))
    export_files(settings, result)
    if settings.mlflow:
        manifest = make_manifest(info, plan, result)
        if failure := log_to_mlflow(settings.mlflow, result, manifest, store):
            result = replace(result, warnings=[*result.warnings, failure])
    return result
