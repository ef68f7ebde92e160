"""Chooses the stored runs that `--baseline` stands for: a run's id, `last` or `last:N`."""

from __future__ import annotations

import datetime as dt

import polars as pl

from saiten.infra.errors import InputError
from saiten.tasks.settings.sections import Deciding
from saiten.tasks.significance.baselines import (
    DRIFT_DAYS,
    Baseline,
    Classes,
    StoredBaseline,
    StoredSettings,
)
from saiten.tasks.store.runs import RunStore, latest_runs

_MACRO = "|average=macro|"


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
        return _named_run(store, wanted), []
    notes: list[str] = []
    history = store.history(name, slices=True, warn=notes.append).filter(pl.col("date") <= date)
    stored = store.settings(history["run_id"].unique().to_list())
    if settings.gate:
        history = _without_ungated(history, stored)
    if settings.baseline_days:
        return _earlier_days(settings, store, history, stored, date, window), notes
    run_id = _last_passed(history, date)
    if settings.unpaired:
        _refuse_overlap(settings, window, date, _date_of(history, run_id))
    if run_id is None:
        none = f"There is no baseline yet: no run of {name!r} up to {date} has passed."
        return None, [*notes, none]
    superseded = _superseded(history, stored, same_rows=settings.pairs_rows) - {run_id}
    steps = _without(_steps_to(history, run_id, date), superseded)
    run, classes = store.stored_run(run_id), _classes(store, steps)
    return StoredBaseline(run, steps if settings.gate else None, stored, classes=classes), notes


def _earlier_days(
    settings: Deciding,
    store: RunStore,
    history: pl.DataFrame,
    stored: StoredSettings,
    date: dt.date,
    window: int,
) -> StoredBaseline:
    """The baseline `last:N`."""
    # The score of a week varies less than that of a day, so neither can stand for the other.
    unlike = [run_id for run_id, told in stored.items() if told["window"] != window]
    alike = history.filter(pl.col("date") < date, ~pl.col("run_id").is_in(unlike))
    scores = _passed_days(alike, max(settings.baseline_days or 0, DRIFT_DAYS), apart=window)
    latest = scores["run_id"][-1] if len(scores) else None
    _refuse_overlap(settings, window, date, _date_of(scores, latest))
    searched = store.stored_run(latest) if settings.find_slices and latest else None
    superseded = _superseded(history, stored)
    classes = _classes(store, _without(scores, superseded))
    return StoredBaseline(searched, scores, stored, superseded, classes)


def _classes(store: RunStore, series: pl.DataFrame) -> Classes:
    """The classes of each macro average of the latest run.

    That run may itself have lacked a class, so the runs before it are read too, until there are
    more classes than a binary average could have.
    """
    macro = series.filter(pl.col("signature").str.contains(_MACRO, literal=True))
    latest = macro.filter(run_id=series["run_id"][-1]) if len(macro) else macro
    classes = {}
    for label in latest["metric"].unique():
        seen: set[str] = set()
        for run_id in macro.filter(metric=label)["run_id"].unique(maintain_order=True).reverse():
            seen |= store.classes(run_id, label)
            if len(seen) > 2:
                break
        classes[label] = frozenset(seen)
    return classes


def _named_run(store: RunStore, run_id: str) -> StoredBaseline:
    run = store.stored_run(run_id)
    macro = [label for label, signature in run.signatures.items() if _MACRO in signature.text]
    classes = {label: frozenset(store.classes(run_id, label)) for label in macro}
    return StoredBaseline(run, classes=classes)


def _without(scores: pl.DataFrame, run_ids: frozenset[str]) -> pl.DataFrame:
    return scores.filter(~pl.col("run_id").is_in(list(run_ids)))


def _without_ungated(history: pl.DataFrame, stored: StoredSettings) -> pl.DataFrame:
    """Drops the runs without gates, which have passed nothing and may be regressions.

    Those before the first gated run stay, as the series began from them, and so do those that
    were stored as a baseline with `--baseline ''`.
    """
    ungated = [
        run_id for run_id, told in stored.items() if not told["gate"] and told["baseline"] != ""
    ]
    is_ungated = pl.col("run_id").is_in(ungated)
    gated_so_far = (~is_ungated).cum_sum() > 0
    kept = history.filter(~(is_ungated & gated_so_far))
    return kept if kept["passed"].any() else history


def _superseded(
    history: pl.DataFrame, stored: StoredSettings, same_rows: bool = False
) -> frozenset[str]:
    """The runs that came before the start of the current series.

    A run starts one with `--baseline ''` or, where runs score the `same_rows`, with `--unpaired`.
    """
    run_ids = history.filter("passed")["run_id"].unique(maintain_order=True).to_list()
    for index in reversed(range(len(run_ids))):
        told = stored.get(run_ids[index], {})
        if told.get("baseline") == "" or (same_rows and told.get("unpaired")):
            return frozenset(run_ids[:index])
    return frozenset()


def _steps_to(history: pl.DataFrame, run_id: str, date: dt.date) -> pl.DataFrame:
    """The runs that led to the baseline `run_id`: one for each earlier day, and all of `date`."""
    own_date = _date_of(history, run_id)
    days = _passed_days(history.filter(pl.col("date") < own_date), DRIFT_DAYS - 1)
    if own_date == date:
        return pl.concat([days, history.filter("passed", date=date)])
    return pl.concat([days, history.filter(run_id=run_id)])


def _passed_days(history: pl.DataFrame, days: int, apart: int = 1) -> pl.DataFrame:
    """The scores of the last few days whose latest run passed, at least so many days `apart`."""
    passed = latest_runs(history).filter("passed")
    chosen: list[dt.date] = []
    for day in passed["date"].unique().sort(descending=True):
        if not chosen or (chosen[-1] - day).days >= apart:
            chosen.append(day)
    return passed.filter(pl.col("date").is_in(chosen[:days]))


def _date_of(history: pl.DataFrame, run_id: str | None) -> dt.date | None:
    return history.filter(run_id=run_id)["date"][0] if run_id else None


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


def _last_passed(history: pl.DataFrame, date: dt.date) -> str | None:
    """The id of the run that `last` stands for.

    An earlier day counts by its latest run. Any run of `date` itself will do, and as a last resort
    any run at all, so that repeating a failed run cannot take its baseline away.
    """
    history = history.filter(pl.col("date") <= date)
    for runs in (history.filter(date=date), latest_runs(history), history):
        if len(passed := runs.filter("passed")):
            return passed["run_id"][-1]
    return None
