"""`saiten compare`: one stored run against another, from their stored sums."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from saiten.infra.errors import InputError
from saiten.tasks.result import RUN_ID, Result
from saiten.tasks.settings.days import RelativeDays, parse_days
from saiten.tasks.settings.sections import Deciding
from saiten.tasks.significance.baselines import START_AFRESH, Match
from saiten.tasks.significance.comparisons import Comparer, Side, adjusted, against_run
from saiten.tasks.significance.intervals import Estimate, estimate
from saiten.tasks.significance.scores import group_of
from saiten.tasks.slices import SliceKey
from saiten.tasks.store.formulas import NO_FORMULA, reopen, same_measure
from saiten.tasks.store.runs import RunStore


def find_run(store: RunStore, wanted: str | dt.date, name: str | None) -> str:
    """The run with that id, or the latest of that day. A single day comes before a window."""
    if isinstance(wanted, str) and RUN_ID.fullmatch(wanted):
        return store.choose(wanted, None)
    try:
        day = parse_days(wanted)
    except ValueError:
        raise InputError(f"{wanted!r} is neither a run's id nor a date.") from None
    day = day.on(dt.datetime.now(dt.UTC).date()) if isinstance(day, RelativeDays) else day
    runs = store.runs(name).filter(date=day) if isinstance(day, dt.date) else pl.DataFrame()
    if runs.is_empty():
        raise store.no_such_run(f"of {day}", name)
    if runs["name_hash"].n_unique() > 1:
        raise InputError(f"Several evaluations have a run of {day}. Choose one with --name.")
    return runs.filter(window=runs["window"].min())["run_id"][-1]


def compare_runs(store: RunStore, baseline_id: str, run_id: str, unpaired: bool) -> Result:
    """The run's stored scores, with their comparisons to the baseline's."""
    ours, theirs = reopen(store, run_id), store.stored_run(baseline_id)
    their_manifest, told = store.manifest(baseline_id), ours.manifest["settings"]
    if not unpaired and ours.run.cluster_by != theirs.cluster_by:
        raise InputError("The two runs differ in --cluster-by. Compare them with --unpaired.")
    if unpaired:
        _refuse_shared_days(ours.manifest, their_manifest)
    partners = {label: same_measure(ours.manifest, label, their_manifest) for label in ours.metrics}
    if not (labels := {label: theirs for label, theirs in partners.items() if theirs}):
        signed = (
            "; ".join(each["signatures"].values()) for each in (their_manifest, ours.manifest)
        )
        raise InputError(
            "The two runs have no metric that was measured alike, and whose formula is installed. "
            "Their signatures are {} and {}.".format(*signed)
        )
    for task, its_run in ours.manifest.get("tasks", {}).items():
        _check_task(store, task, their_manifest["tasks"][task], its_run, unpaired)
    given = {"seed": told["seed"], "cluster_by": told["cluster_by"], "unpaired": unpaired}
    settings = Deciding.parse({"baseline": baseline_id, **given})
    estimates: dict[SliceKey, dict[str, Estimate]] = {
        group_of(score): {} for score in ours.result.score_list
    }
    for label in labels:
        for group, sums in ours.run.measured.sums[label].by_slice().items():
            estimates[group][label] = estimate(ours.metrics[label], sums, settings, stored=True)
    systems = ours.run.measured.systems
    match = replace(Match.of([], systems, baseline_id, {}, theirs.measured.systems), labels=labels)
    comparer = Comparer(ours.metrics, settings, Side(estimates, ours.run.measured, settings), True)
    try:
        compared = against_run(comparer, theirs, match, gates=())
    except InputError as refusal:
        raise InputError(refusal.message.removesuffix(f" {START_AFRESH}")) from None
    unknown = [label for label in ours.run.signatures if label not in ours.metrics]
    return Result(
        run_id=run_id,
        name=ours.result.name,
        date=ours.result.date,
        report=ours.result.report,
        warnings=[*comparer.notes(), *(f"{m} is not compared: {NO_FORMULA}." for m in unknown)],
        score_list=ours.result.score_list,
        comparison_list=adjusted(compared),
    )


def _check_task(store: RunStore, task: str, baseline_id: str, run_id: str, unpaired: bool) -> None:
    """Two averages can be compared only if each task's first metric can."""
    try:
        result = compare_runs(store, baseline_id, run_id, unpaired)
    except InputError as refusal:
        raise InputError(f"In the task {task!r}: {refusal.message}") from None
    first = result.score_list[0].metric
    compared = [each for each in result.comparison_list if each.metric == first and not each.slice]
    if not compared or any(each.unpaired for each in compared):
        raise InputError(f"In the task {task!r}, the two runs did not measure {first} alike.")


def _refuse_shared_days(*manifests: Mapping[str, Any]) -> None:
    """Windows of one evaluation that share days share their errors, and are not independent."""
    earlier, later = sorted(manifests, key=lambda manifest: manifest["date"])
    apart = dt.date.fromisoformat(later["date"]) - dt.date.fromisoformat(earlier["date"])
    if earlier["name"] == later["name"] and 0 < apart.days < later["settings"].get("window", 1):
        raise InputError("The two runs share days, and --unpaired takes them as independent.")
