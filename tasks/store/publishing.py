"""The last stage: a run's files are written, and then one more makes it exist."""

from __future__ import annotations

import datetime as dt
import json
import logging
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from saiten.infra.errors import InputError, SaitenError
from saiten.infra.executor import Executor
from saiten.tasks.aggregate.measure import Measurements
from saiten.tasks.plan.plan import Plan
from saiten.tasks.result import Result
from saiten.tasks.store.manifest import RunInfo, make_manifest
from saiten.tasks.store.parquet import to_parquet
from saiten.tasks.store.rows import write_rows
from saiten.tasks.store.runs import (
    COMPARISONS,
    GATES,
    PUBLISHING,
    ROWS,
    RUNS,
    SCORES,
    SCRATCH,
    RunStore,
)
from saiten.tasks.store.statistics import write_statistics

log = logging.getLogger("saiten")


@dataclass(frozen=True)
class Destination:
    store: RunStore
    info: RunInfo


def publish(
    run: Destination, plan: Plan, measured: Measurements, result: Result, executor: Executor
) -> None:
    store, run_id = run.store, result.run_id
    root, marker = store.writer(run_id), f"{SCRATCH}/{run_id}{PUBLISHING}"
    try:
        root.write(marker, b"")
        own, manifest = root / RUNS / run_id, make_manifest(run.info, plan, result)
        manifest["statistics"] = write_statistics(own, measured)
        own.write("result.json", _as_json(result.to_dict()))
        own.write("manifest.json", _as_json(manifest))
        for dataset, lines in {COMPARISONS: result.comparisons, GATES: result.gates}.items():
            if len(lines):
                root.write(f"{dataset}/{run_id}.parquet", _labelled(lines, manifest))
        if measured.row_scores:
            write = partial(write_rows, root, f"{ROWS}/{run_id}.parquet", executor.scratch, run_id)
            executor.map("Writing rows", write, [measured.row_scores])
        scores = _labelled(result.scores, manifest)
    except BaseException:
        _take_back(store, run_id, marker)
        raise
    try:
        root.write(f"{SCORES}/{run_id}.parquet", scores)
    except InputError:  # after any other failure, the write may yet arrive
        _take_back(store, run_id, marker)
        raise
    with suppress(SaitenError):
        root.delete(marker)
    log.info("Published run %s under %s.", run_id, store.root.url)


def _take_back(store: RunStore, run_id: str, marker: str) -> None:
    with suppress(SaitenError):
        if run_id not in store.run_ids():
            store.remove_unfinished(run_id)
        store.root.delete(marker)


def _labelled(lines: pl.DataFrame, manifest: dict[str, Any]) -> bytes:
    """A dataset's file, in which every line names its run. `passed` is a gate's own in `gates/`."""
    run = {
        "run_id": pl.lit(manifest["run_id"]),
        "name": pl.lit(manifest["name"]),
        "date": pl.lit(dt.date.fromisoformat(manifest["date"]), pl.Date),
        "created": pl.lit(dt.datetime.fromisoformat(manifest["created"])),
        "passed": pl.lit(manifest["passed"]),
    }
    about = pl.select(value.alias(name) for name, value in run.items() if name not in lines)
    return to_parquet(about.join(lines, how="cross", maintain_order="right").to_arrow())


def _as_json(data: dict[str, Any]) -> bytes:
    return json.dumps(data, ensure_ascii=False, indent=1, allow_nan=False).encode()
