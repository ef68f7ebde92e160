"""Chooses the stored runs that `--baseline` stands for: a run's id, `last` or `last:N`."""

from __future__ import annotations

import datetime as dt
from bisect import bisect
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from saiten.infra.errors import InputError
from saiten.tasks.settings.sections import Deciding
from saiten.tasks.significance.baselines import DRIFT_DAYS, Baseline, Classes, StoredBaseline
from saiten.tasks.store.events import Acceptance, EventFile
from saiten.tasks.store.runs import RunStore, latest_runs


def find_baseline(
    settings: Deciding, store: RunStore | None, name: str, date: dt.date, window: int = 1
) -> tuple[Baseline, list[str]]:
    """What the evaluation `name` is compared with on that day, and notes about it.

    `window` is the number of days up to `date` that the run scores.
    """
    wanted = settings.baseline
    if wanted == "":
        afresh = "The baseline is empty, so nothing is compared and no regression can fail a gate."
        return None, [afresh] if settings.gate else []
    if store is None or wanted is None:
        return wanted, []
    if wanted != "last" and settings.baseline_days is None:
        if wanted not in store.run_ids():
            return wanted, []
        if settings.unpaired:
            stored_date = dt.date.fromisoformat(store.manifest(wanted)["date"])
            _refuse_overlap(settings, window, date, stored_date)
        return StoredBaseline(store.stored_run(wanted), classes=_classes(store, [wanted])), []
    notes: list[str] = []
    accepted = [each for each in Acceptance.listed(store.root, name) if each.date <= date]
    runs = store.runs(name, notes.append).filter(pl.col("date") <= date)
    runs = _candidates(runs, accepted, window, gated=bool(settings.gate))
    if settings.baseline_days:
        return _earlier_days(settings, store, runs, accepted, date, window), notes
    since = accepted[-1].date if accepted else dt.date.min
    run_id = _last_passed(runs.filter(pl.col("date") >= since), date)
    if settings.unpaired:
        _refuse_overlap(settings, window, date, _date_of(runs, run_id))
    if run_id is None and accepted:
        first = f"This run sets the level that was accepted from {since}, so nothing is compared."
        return StoredBaseline(starts_level=True), [*notes, first]
    if run_id is None:
        none = f"There is no baseline yet: no run of {name!r} up to {date} has passed."
        return None, [*notes, none]
    superseded = _superseded(runs, accepted, same_rows=settings.pairs_rows).keys() - {run_id}
    steps = [step for step in _steps_to(runs, run_id, date)["run_id"] if step not in superseded]
    baseline = StoredBaseline(store.stored_run(run_id), classes=_classes(store, steps))
    if not settings.gate:
        return baseline, notes
    history = store.scores(steps, slices=True)
    return replace(baseline, history=history, settings=store.settings(steps)), notes


def needed_runs(runs: pl.DataFrame, accepted: Sequence[EventFile], days: int) -> set[str]:
    """Those of one evaluation's runs that its next one may read, to compare with so many days."""
    needed: set[str] = set()
    for window in runs["window"].fill_null(1).unique():
        for gated in (True, False):
            eligible = _candidates(runs, accepted, window, gated)
            chosen = _passed_days(eligible, days, apart=window)["run_id"].to_list()
            chosen += filter(None, [_last_passed(eligible, dt.date.max)])
            # A run that began a series still tells the chosen days before it from those after.
            oldest = eligible.filter(pl.col("run_id").is_in(chosen))["date"].min()
            starts = eligible.filter("afresh", pl.col("date") >= oldest) if chosen else None
            needed.update(chosen, () if starts is None else starts["run_id"])
    return needed


def _candidates(
    runs: pl.DataFrame, accepted: Sequence[EventFile], window: int, gated: bool
) -> pl.DataFrame:
    """The runs that may be a baseline. One that was accepted counts as if it had passed."""
    # The score of a week varies less than that of a day, so neither can stand for the other.
    runs = runs.filter(pl.col("window").fill_null(window) == window)
    covered = [(pl.col("date") >= each.date) & (pl.col("run_id") < each.id) for each in accepted]
    runs = runs.with_columns(passed=pl.any_horizontal("passed", *covered))
    return _without_ungated(runs) if gated else runs


def _earlier_days(
    settings: Deciding,
    store: RunStore,
    runs: pl.DataFrame,
    accepted: Sequence[EventFile],
    date: dt.date,
    window: int,
) -> StoredBaseline:
    """The baseline `last:N`."""
    most = max(settings.baseline_days or 0, DRIFT_DAYS)
    days = _passed_days(runs.filter(pl.col("date") < date), most, apart=window)
    run_ids, superseded = days["run_id"].to_list(), _superseded(runs, accepted)
    current = [run_id for run_id in run_ids if run_id not in superseded]
    _refuse_overlap(settings, window, date, _date_of(days, run_ids[-1] if run_ids else None))
    return StoredBaseline(
        run=store.stored_run(current[-1]) if settings.find_slices and current else None,
        history=store.scores(run_ids, slices=True),
        settings=store.settings(run_ids),
        superseded=superseded,
        classes=_classes(store, current),
        starts_level=bool(accepted or superseded) and not current,
        read_run=store.stored_run,
    )


def _classes(store: RunStore, series: Sequence[str]) -> Classes:
    """The classes of each macro average of the latest of these runs.

    That run may itself have lacked a class, so the runs before it are read too, until there are
    more classes than a binary average could have.
    """
    classes = store.classes(series[-1]) if series else {}
    for run_id in reversed(series[:-1]):
        if not (few := [label for label, seen in classes.items() if len(seen) <= 2]):
            break
        earlier = store.classes(run_id)
        for label in few:
            classes[label] |= earlier.get(label, set())
    return {label: frozenset(seen) for label, seen in classes.items()}


def _without_ungated(runs: pl.DataFrame) -> pl.DataFrame:
    """Drops the runs without gates, which have passed nothing and may be regressions.

    Those before the first gated run stay, as the series began from them, and so do those that
    were stored as a baseline with `--baseline ''`.
    """
    gated_so_far = (~pl.col("ungated")).cum_sum() > 0
    kept = runs.filter(~(pl.col("ungated") & gated_so_far))
    return kept if kept["passed"].any() else runs


def _superseded(
    runs: pl.DataFrame, accepted: Sequence[EventFile], same_rows: bool = False
) -> dict[str, int]:
    """The runs that came before the current level, each with the number of its own.

    A level starts on a day that was accepted, or with a run that has `--baseline ''` or, where runs
    score the `same_rows`, `--unpaired`.
    """
    passed = runs.filter("passed")
    afresh = passed.filter(pl.col("afresh") | (pl.col("unpaired") & same_rows))
    starts = sorted([*afresh["date", "run_id"].rows(), *((each.date, "") for each in accepted)])
    levels = {run: bisect(starts, (day, run)) for day, run in passed["date", "run_id"].rows()}
    return {run: level for run, level in levels.items() if level < len(starts)}


def _steps_to(runs: pl.DataFrame, run_id: str, date: dt.date) -> pl.DataFrame:
    """The runs that led to the baseline `run_id`: one for each earlier day, and all of `date`."""
    own_date = _date_of(runs, run_id)
    days = _passed_days(runs.filter(pl.col("date") < own_date), DRIFT_DAYS - 1)
    if own_date == date:
        return pl.concat([days, runs.filter("passed", date=date)])
    return pl.concat([days, runs.filter(run_id=run_id)])


def _passed_days(runs: pl.DataFrame, days: int, apart: int = 1) -> pl.DataFrame:
    """Of the last few days whose latest run passed, those runs, at least so many days `apart`."""
    passed = latest_runs(runs).filter("passed")
    chosen: list[dt.date] = []
    for day in passed["date"].unique().sort(descending=True):
        if not chosen or (chosen[-1] - day).days >= apart:
            chosen.append(day)
    return passed.filter(pl.col("date").is_in(chosen[:days]))


def _date_of(runs: pl.DataFrame, run_id: str | None) -> dt.date | None:
    return runs.filter(run_id=run_id)["date"][0] if run_id else None


def _refuse_overlap(
    settings: Deciding, window: int, date: dt.date, baseline_date: dt.date | None
) -> None:
    """Refuses to take two windows that share days as independent.

    They share their errors, so a test would see too little spread between them, and too small a
    fall. A rerun of one day is no second window.
    """
    if window == 1 or baseline_date == date:
        return
    if baseline_date is None or abs((date - baseline_date).days) < window:
        how = f"--baseline {settings.baseline}{' --unpaired' * settings.unpaired}"
        raise InputError(
            f"{how} takes runs as independent, and with --window {window} those less than "
            f"{window} days apart share their rows. Leave out --window, or gate the window on a "
            f"threshold. To run every {window} days, store the first run with --baseline ''."
        )


def _last_passed(runs: pl.DataFrame, date: dt.date) -> str | None:
    """The id of the run that `last` stands for.

    An earlier day counts by its latest run. Any run of `date` itself will do, and as a last resort
    any run at all, so that repeating a failed run cannot take its baseline away.
    """
    runs = runs.filter(pl.col("date") <= date)
    for some in (runs.filter(date=date), latest_runs(runs), runs):
        if len(passed := some.filter("passed")):
            return passed["run_id"][-1]
    return None
