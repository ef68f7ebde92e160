"""Chooses the stored runs that `--baseline` stands for: a run's id, `last` or `last:N`."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence

import polars as pl

from saiten.infra.errors import InputError
from saiten.tasks.settings.sections import Deciding
from saiten.tasks.significance.baselines import DRIFT_DAYS, Baseline, Classes, StoredBaseline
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
    runs = store.runs(name, notes.append).filter(pl.col("date") <= date)
    if settings.gate:
        runs = _without_ungated(runs)
    if settings.baseline_days:
        return _earlier_days(settings, store, runs, date, window), notes
    run_id = _last_passed(runs, date)
    if settings.unpaired:
        _refuse_overlap(settings, window, date, _date_of(runs, run_id))
    if run_id is None:
        none = f"There is no baseline yet: no run of {name!r} up to {date} has passed."
        return None, [*notes, none]
    superseded = _superseded(runs, same_rows=settings.pairs_rows) - {run_id}
    steps = [step for step in _steps_to(runs, run_id, date)["run_id"] if step not in superseded]
    run, classes = store.stored_run(run_id), _classes(store, steps)
    if not settings.gate:
        return StoredBaseline(run, classes=classes), notes
    history = store.scores(steps, slices=True)
    return StoredBaseline(run, history, store.settings(steps), classes=classes), notes


def _earlier_days(
    settings: Deciding, store: RunStore, runs: pl.DataFrame, date: dt.date, window: int
) -> StoredBaseline:
    """The baseline `last:N`."""
    # The score of a week varies less than that of a day, so neither can stand for the other.
    alike = runs.filter(pl.col("date") < date, pl.col("window").fill_null(window) == window)
    days = _passed_days(alike, max(settings.baseline_days or 0, DRIFT_DAYS), apart=window)
    run_ids, superseded = days["run_id"].to_list(), _superseded(runs)
    latest = run_ids[-1] if run_ids else None
    _refuse_overlap(settings, window, date, _date_of(days, latest))
    searched = store.stored_run(latest) if settings.find_slices and latest else None
    classes = _classes(store, [run_id for run_id in run_ids if run_id not in superseded])
    history = store.scores(run_ids, slices=True)
    return StoredBaseline(searched, history, store.settings(run_ids), superseded, classes)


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


def _superseded(runs: pl.DataFrame, same_rows: bool = False) -> frozenset[str]:
    """The runs that came before the start of the current series.

    A run starts one with `--baseline ''` or, where runs score the `same_rows`, with `--unpaired`.
    """
    passed = runs.filter("passed")
    starts = (passed["afresh"] | (passed["unpaired"] & same_rows)).arg_true()
    return frozenset(passed["run_id"][: starts[-1]] if len(starts) else ())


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
