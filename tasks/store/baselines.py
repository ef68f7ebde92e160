"""Finds the stored runs that `--baseline` stands for."""

from __future__ import annotations

import datetime as dt
from dataclasses import replace

from saiten.metrics.base import lazy_polars as pl
from saiten.tasks.settings.deciding import Deciding
from saiten.tasks.significance.baselines import DRIFT_DAYS, Baseline, EarlierDays
from saiten.tasks.store.runs import RunStore, latest_runs


def find_baseline(
    settings: Deciding, store: RunStore | None, name: str, date: dt.date
) -> tuple[Baseline, list[str]]:
    """What the evaluation `name` is compared with on that day, and warnings about it."""
    wanted = settings.baseline
    if wanted == "":
        afresh = "The baseline is empty, so nothing is compared and no regression can fail a gate."
        return None, [afresh] if settings.gate else []
    if store is None or wanted is None:
        return wanted, []
    if wanted != "last" and settings.baseline_days is None:
        return store.stored_run(wanted) if wanted in store.run_ids() else wanted, []
    warnings: list[str] = []
    history = store.history(name, slices=True, warn=warnings.append)
    if days := settings.baseline_days:
        scores = _passed_days(history.filter(pl.col("date") < date), max(days, DRIFT_DAYS))
        searched = settings.find_slices and len(scores)
        latest = store.stored_run(scores["run_id"][-1]) if searched else None
        return EarlierDays(scores, latest), warnings
    if (run_id := last_passed(history, date)) is None:
        none = f"There is no baseline yet: no run of {name!r} up to {date} has passed."
        return None, [*warnings, none]
    if not settings.gate:
        return store.stored_run(run_id), warnings
    if not store.manifest(run_id)["settings"]["gate"]:
        warnings.append(f"The baseline, run {run_id}, had no gates: it may itself be a regression.")
    is_baseline = pl.col("run_id") == run_id
    up_to_it = history.filter(
        is_baseline | (pl.col("date") < pl.col("date").filter(is_baseline).max())
    )
    return replace(store.stored_run(run_id), earlier=_passed_days(up_to_it, DRIFT_DAYS)), warnings


def _passed_days(history: pl.DataFrame, days: int) -> pl.DataFrame:
    """The scores of the last few days whose latest run passed."""
    passed = latest_runs(history).filter("passed")
    return passed.filter(pl.col("date").rank("dense", descending=True) <= days)


def last_passed(history: pl.DataFrame, date: dt.date) -> str | None:
    """An earlier day counts by its latest run. Any run of `date` itself will do, and as a last
    resort any run at all, so that repeating a failed run cannot take its baseline away."""
    history = history.filter(pl.col("date") <= date)
    for runs in (history.filter(date=date), latest_runs(history), history):
        if len(passed := runs.filter("passed")):
            return passed["run_id"][-1]
    return None
