"""All that can be settled, or refused, before a cluster starts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from saiten.flows.exports.targets import check_targets
from saiten.infra.errors import InputError
from saiten.infra.executor import Checkpoints
from saiten.infra.threads import InProcessExecutor
from saiten.tasks.aggregate.measure import check_devices
from saiten.tasks.plan.binding import make_plan
from saiten.tasks.plan.plan import Plan
from saiten.tasks.read.dataset import Dataset, open_files
from saiten.tasks.read.frames import open_frame
from saiten.tasks.result import new_run_id
from saiten.tasks.settings.run import Scoring, Settings
from saiten.tasks.settings.sections import Exporting, Reading
from saiten.tasks.significance.baselines import Baseline
from saiten.tasks.store import webhook
from saiten.tasks.store.baselines import find_baseline
from saiten.tasks.store.checkpoints import StoredCheckpoints
from saiten.tasks.store.manifest import RunInfo
from saiten.tasks.store.publishing import Destination
from saiten.tasks.store.runs import RunStore
from saiten.tasks.store.verdict_origins import record_verdict_origins


@dataclass(frozen=True)
class Run:
    dataset: Dataset
    plan: Plan
    baseline: Baseline
    warnings: tuple[str, ...] = ()
    destination: Destination | None = None
    checkpoints: Checkpoints | None = None
    run_id: str = field(default_factory=new_run_id)


def plan_run(settings: Settings, frame: Any = None, warnings: Sequence[str] = ()) -> Run:
    """Lists the files and reads their heads, makes the plan, and finds the baseline.

    A `frame` takes the place of the files. `warnings` are about how the run was asked for.
    """
    settings = settings.on(datetime.now(UTC))
    scoring = settings.only(Scoring)
    scoring.chosen_metrics  # noqa: B018 (a mistyped metric is reported before a slow listing)
    if settings.webhook:
        webhook.resolve(settings.webhook)
    store = RunStore.at(settings.out) if settings.out else None
    dataset = open_dataset(settings, frame)
    info = describe_run(settings, dataset)
    plan = make_plan(scoring, dataset.schema, dataset.name, stored=store is not None)
    if settings.scheduler is None:
        check_this_machine(plan)
    check_targets(settings.only(Exporting), info)
    baseline, doubts = find_baseline(scoring, store, info.name, info.date, settings.window)
    warnings = (*warnings, *doubts)
    if store is None:
        return Run(dataset, plan, baseline, warnings)
    run_id, checkpoints = new_run_id(), None
    if settings.cache:
        checkpoints = StoredCheckpoints(store.cache(run_id))
        record_verdict_origins(store, store.cache(run_id), plan.metrics.values())
    return Run(dataset, plan, baseline, warnings, Destination(store, info), checkpoints, run_id)


def open_dataset(settings: Settings, frame: Any = None) -> Dataset:
    reading, scoring = settings.only(Reading), settings.only(Scoring)
    if frame is None:
        return open_files(reading, scoring, settings.window_days)
    for name in ("window", "system_per_file", "format"):
        if getattr(settings, name) != Settings.model_fields[name].default:
            raise InputError(f"{name}= applies to files, and the data is a frame. Pass a path.")
    return open_frame(frame, scoring, reading, stored=bool(settings.out and settings.cache))


def describe_run(settings: Settings, dataset: Dataset) -> RunInfo:
    files = [vars(file) for file in dataset.files]
    return RunInfo(settings.name, settings.day, settings.public(), files, list(dataset.snapshots))


def check_this_machine(plan: Plan) -> None:
    """Refuse a plan that needs an install or a GPU that is not here."""
    plan.require_extras()
    check_devices(plan, InProcessExecutor())
