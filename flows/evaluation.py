"""An evaluation, from its settings to its exports and its notification."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from saiten.flows.exports.targets import export
from saiten.flows.pipeline import Tracker, run_pipeline, untracked
from saiten.flows.placement import executor_for
from saiten.flows.planning import Run, describe_run, plan_run
from saiten.flows.progress import progress_bars
from saiten.flows.report.printable_result import PrintableResult
from saiten.infra.errors import InputError
from saiten.infra.quoting import with_marks
from saiten.tasks.result import Result
from saiten.tasks.settings.run import Settings
from saiten.tasks.settings.sections import Executing, Exporting, Storing
from saiten.tasks.store.webhook import notify


def run_evaluation(
    settings: Settings,
    track: Tracker = untracked,
    run: Run | None = None,
    *,
    frame: Any = None,
    warnings: Sequence[str] = (),
) -> PrintableResult:
    """`run` is what `plan_run` gave for the other arguments, if the caller has planned already."""
    settings = settings.on(datetime.now(UTC))
    with progress_bars():
        run = run or track(plan_run)(settings, frame, warnings)
        with executor_for(run, settings.only(Executing)) as executor:
            scored = run_pipeline(run, executor, track)
        result = _deliver(settings, run, scored, track)
    if result.refusal:
        stored = f" This run's own scores are stored, as {run.run_id}." if run.destination else ""
        raise InputError(with_marks(result.refusal) + stored)
    return result


def _deliver(settings: Settings, run: Run, scored: Result, track: Tracker) -> PrintableResult:
    result = PrintableResult.of_plan(scored, run.plan, settings.percent)
    store = run.destination.store if run.destination else None
    if store and settings.per_row:
        result = replace(result, read_rows=partial(store.read_rows, run.run_id))
    info = describe_run(settings, run.dataset)
    result = track(export)(settings.only(Exporting), result, run.plan, info, store)
    track(notify)(settings.only(Storing), result)
    return result
