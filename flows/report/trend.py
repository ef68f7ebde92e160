"""Scores across the days of one evaluation, up to the run that is reported."""

from __future__ import annotations

import datetime as dt
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from saiten.flows.report.chart import SERIES, Chart, Mark, Series
from saiten.flows.report.formatting import number
from saiten.flows.report.overview import Entry, Overview
from saiten.tasks.store.runs import RunStore, latest_runs

DAYS, FAILED_SLICES = 60, 4


def trend(overview: Overview, manifest: Mapping[str, Any], store: RunStore) -> Iterator[Chart]:
    """A chart for each of the first slices that failed a gate, and then one for each metric."""
    failed = [entry for entry in overview.entries if entry.failed and entry.score.slice]
    history = store.history(manifest["name"], slices=bool(failed))
    earlier = pl.col("date") < dt.date.fromisoformat(manifest["date"])
    history = latest_runs(history.filter(earlier | (pl.col("run_id") == manifest["run_id"])))
    history = history.filter(pl.col("date").rank("dense", descending=True) <= DAYS)
    if history["date"].n_unique() < 2:
        return
    for entry in sorted(failed, key=lambda each: each.concern)[:FAILED_SLICES]:
        yield _chart([entry], history, f" · {entry.label}")
    overall = {(each.score.metric, each.score.system): each for each in overview.overall}
    for metric in overview.metrics:
        yield _chart([overall[metric, s] for s in overview.systems_by_concern], history)


def _chart(entries: Sequence[Entry], history: pl.DataFrame, where: str = "") -> Chart:
    first = entries[0].score
    scores = history.filter(slice=json.dumps(first.slice, ensure_ascii=False))
    # What was measured decides which scores belong on one line, not how the metric was typed.
    alike = scores.filter(signature=first.signature)
    alike = alike.unique(["run_id", "system"], maintain_order=True)
    unlike = set(scores.filter(metric=first.metric)["run_id"]) - set(alike["run_id"])
    notes = [
        f"{SERIES} of {len(entries)} systems." * (len(entries) > SERIES),
        f"Days left out because their signature differs: {len(unlike)}." * bool(unlike),
    ]
    series = [_series(entry, alike, len(entries) == 1) for entry in entries[:SERIES]]
    return Chart(first.metric + where, series, note=" ".join(filter(None, notes)))


def _series(entry: Entry, scores: pl.DataFrame, alone: bool) -> Series:
    own = pl.col("system").eq_missing(entry.score.system)
    if alone:  # the only system of a run is often renamed from night to night
        own |= pl.len().over("run_id") == 1
    rows = scores.filter(own).drop_nulls("value")
    marks = [_mark(row) for row in rows.iter_rows(named=True)]
    band = rows["date", "ci_low", "ci_high"].drop_nulls().rows() if alone else []
    return Series(entry.score.system or "", [mark.point for mark in marks], band, marks)


def _mark(row: Mapping[str, Any]) -> Mark:
    hint = f"{number(row['value'])} on {row['date']}, run {row['run_id']}"
    return Mark((row["date"], row["value"]), hint, failed=not row["passed"])
