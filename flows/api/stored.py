"""What earlier runs stored: `saiten.load`, `history`, `compare`, `status` and `accept`."""

from __future__ import annotations

import datetime as dt
import logging
import os
from collections.abc import Sequence
from typing import TypeAlias
from zoneinfo import ZoneInfo

import polars as pl

from saiten.flows.report.index_page import refresh_index_page
from saiten.flows.report.summary import PrintableResult
from saiten.infra.errors import InputError
from saiten.tasks.result import Result
from saiten.tasks.settings.days import RelativeDays, parse_days
from saiten.tasks.store.comparing import compare_runs, find_run
from saiten.tasks.store.events import Acceptance
from saiten.tasks.store.history import Period, scores_by_day, scores_by_period
from saiten.tasks.store.runs import RunStore
from saiten.tasks.store.status import evaluations

Out: TypeAlias = str | os.PathLike[str]
log = logging.getLogger("saiten")

_STATUS_COLUMNS = {"name": str, "date": dt.date, "window": int, "status": str, "rows": int}
_STATUS_COLUMNS |= {"report": str, "reason": str}


def load(out: Out, run: str = "last", name: str | None = None) -> Result:
    """The result of the run with that id, or of the newest (of that name), passed or not."""
    store = RunStore.at(os.fspath(out))
    return _printable(store, store.result(store.choose(None if run == "last" else run, name)))


def compare(
    out: Out, a: str | dt.date, b: str | dt.date, name: str | None = None, *, unpaired: bool = False
) -> Result:
    """Stored run `b` against `a`, each by its id or date, from their stored sums."""
    store = RunStore.at(os.fspath(out))
    baseline, run = (find_run(store, wanted, name) for wanted in (a, b))
    return _printable(store, compare_runs(store, baseline, run, unpaired))


def _printable(store: RunStore, result: Result) -> PrintableResult:
    manifest = store.manifest(result.run_id)
    return PrintableResult.of_stored(result, store, manifest["settings"].get("percent", False))


def history(
    out: Out,
    name: str | None = None,
    *,
    metrics: str | Sequence[str] = (),
    slices: bool = False,
    all_runs: bool = False,
    by: Period | None = None,
) -> pl.DataFrame:
    """Scores by date. A date that was run again counts by its latest run, unless `all_runs`.

    A run that ended in an error has one line, with its `error` and no metric. `by` merges the days
    of each week or month.
    """
    store, replaced = RunStore.at(os.fspath(out)), 0
    if by and all_runs:
        raise InputError("--by counts each day once, so it cannot go with --all-runs.")
    if by:
        scores = scores_by_period(store, name, by, slices, log.warning)
    else:
        scores, replaced = scores_by_day(store, name, slices, all_runs, log.warning)
    if scores.is_empty():
        raise store.no_such_run(None, name)
    known = scores["metric"].drop_nulls().unique(maintain_order=True).to_list()
    wanted = [metrics] if isinstance(metrics, str) else list(metrics)
    if unknown := [metric for metric in wanted if metric not in known]:
        raise InputError(f"No run has {unknown[0]!r}. Their metrics are {', '.join(known)}.")
    if replaced:
        log.info(
            "Runs left out, as their dates were run again: %s. --all-runs shows them.", replaced
        )
    return scores.filter(pl.col("metric").is_in(wanted or known).fill_null(True))


def status(out: Out, name: str | None = None) -> pl.DataFrame:
    """A line for each evaluation (of that name): `passed`, `failed`, `error` or `overdue`."""
    store = RunStore.at(os.fspath(out))
    lines = [
        {
            **{key: getattr(latest, key) for key in ("name", "date", "window")},
            "status": each.status,
            "rows": latest.scores[0].rows if latest.scores else None,
            "report": store.report_url(latest.run_id) if latest.scores else None,
            "reason": " ".join(each.reasons) or None,
        }
        for each in evaluations(store, dt.datetime.now(dt.UTC), log.warning)
        if name in (None, (latest := each.latest).name)
    ]
    if not lines:
        raise store.no_such_run(None, name)
    return pl.DataFrame(lines, _STATUS_COLUMNS)


def accept(out: Out, name: str, since: str | dt.date, note: str | None = None) -> dt.date:
    """Makes the level from that day on the evaluation's new normal. Returns the day."""
    store = RunStore.at(os.fspath(out))
    manifest = store.manifest(store.choose(None, name))
    try:
        day = parse_days(since)
    except ValueError as error:
        raise InputError(f"--from cannot be {since!r}: {error}.") from None
    if isinstance(day, RelativeDays):
        day = day.on(dt.datetime.now(ZoneInfo(manifest["settings"].get("timezone", "UTC"))).date())
    if not isinstance(day, dt.date):
        raise InputError("--from takes one day, the first of the new level.")
    if day < (first := store.runs(name)["date"][0]):
        raise InputError(f"The first run of {name!r} is of {first}, after --from {day}.")
    tasks = (store.manifest(run_id)["name"] for run_id in manifest.get("tasks", {}).values())
    for each in [name, *tasks]:
        Acceptance(name=each, date=day, note=note).save(store.root)
    refresh_index_page(os.fspath(out))
    return day
