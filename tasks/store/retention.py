"""Drops the runs of old days, except those that a baseline or the status still needs."""

import datetime as dt
import re

import polars as pl

from saiten.infra.threads import map_waiting
from saiten.tasks.significance.baselines import DRIFT_DAYS
from saiten.tasks.store.baselines import needed_runs
from saiten.tasks.store.events import Acceptance, FailedRun
from saiten.tasks.store.runs import PUBLISHING, SCORES, SCRATCH, RunStore


def drop_old_runs(store: RunStore, before: dt.date) -> tuple[int, int]:
    """Drops the runs and errors of days before that one. Returns how many went and stayed."""
    runs, accepted = store.runs(None), Acceptance.listed(store.root)
    needed: set[str] = set()
    for (name_hash,), own in runs.group_by("name_hash"):
        recent = store.settings(own["run_id"].sort().tail(DRIFT_DAYS).to_list()).values()
        baselines = {settings["baseline"] for settings in recent if settings["baseline"]}
        days = max(map(_days_read, baselines), default=1)
        needed |= needed_runs(own, [each for each in accepted if each.name_hash == name_hash], days)
        needed |= {own["run_id"][-1], *baselines}  # a baseline may be a run's id
    for run_id in needed & set(runs["run_id"]):
        needed |= set(store.manifest(run_id).get("tasks", {}).values())
    # Oldest first, so that a run which a later one had replaced never counts again.
    old = runs.filter(pl.col("date") < before)["run_id"].to_list()
    dropped = [run_id for run_id in old if run_id not in needed]
    for run_id in dropped:
        _drop(store, run_id)
    errors = FailedRun.listed(store.root)
    last_runs = {name: (day, run) for name, day, run in runs["name_hash", "date", "run_id"].rows()}
    latest = {  # the errors that are an evaluation's status
        file.name_hash: file
        for file in errors
        if (file.date, file.id) > last_runs.get(file.name_hash, (dt.date.min, ""))
    }
    paths = [f.path for f in errors if f.date < before and f != latest.get(f.name_hash)]
    map_waiting(store.root.delete, paths)
    return len(dropped) + len(paths), len(old) - len(dropped)


def _days_read(baseline: str) -> int:
    if match := re.fullmatch(r"last(?::(\d+))?", baseline):
        return max(int(match[1] or 1), DRIFT_DAYS)
    return 1


def _drop(store: RunStore, run_id: str) -> None:
    """If this is cut off, the marker has a later `saiten clean` remove the rest."""
    store.root.write(marker := f"{SCRATCH}/{run_id}{PUBLISHING}", b"")
    store.root.delete(f"{SCORES}/{run_id}.parquet")
    store.remove_unfinished(run_id)
    store.root.delete(marker)
