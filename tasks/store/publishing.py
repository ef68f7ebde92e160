"""The last stage: a run's files are written, and then one more makes it exist."""

from __future__ import annotations

import datetime as dt
import json
import logging
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from saiten.infra.errors import InputError, SaitenError
from saiten.infra.executor import Executor, Store
from saiten.infra.storage.files import Folder
from saiten.tasks.aggregate import row_scores
from saiten.tasks.aggregate.partial_sums import Measurements
from saiten.tasks.plan.plan import Plan
from saiten.tasks.result import Result
from saiten.tasks.significance.baselines import signed_metrics
from saiten.tasks.store.format import RunInfo, make_manifest, to_parquet, write_statistics
from saiten.tasks.store.index import Entry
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
        folder, manifest = root / RUNS / run_id, make_manifest(run.info, plan, result)
        signed = signed_metrics(plan, measured)
        manifest["optional_fields"] = {each.label: each.optional_fields() for each in signed}
        manifest["statistics"] = write_statistics(folder, measured)
        folder.write("result.json", _as_json(result.to_dict()))
        folder.write("manifest.json", _as_json(manifest))
        own = result.without_tasks()  # a suite's tasks are runs of their own
        for dataset, lines in {COMPARISONS: own.comparisons, GATES: own.gates}.items():
            if len(lines):
                root.write(f"{dataset}/{run_id}.parquet", _labelled(lines, manifest))
        if measured.row_scores:
            write = partial(write_rows, root, f"{ROWS}/{run_id}.parquet", executor.scratch, run_id)
            executor.map("Writing rows", write, [measured.row_scores])
        scores = _labelled(own.scores, manifest)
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
        root.write(Entry.of(manifest, len(scores), manifest["settings"]).file_name, b"")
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
        "window": pl.lit(manifest["settings"]["window"], pl.Int64),
        "created": pl.lit(dt.datetime.fromisoformat(manifest["created"])),
        "passed": pl.lit(manifest["passed"]),
    }
    about = pl.select(value.alias(name) for name, value in run.items() if name not in lines)
    return to_parquet(about.join(lines, how="cross", maintain_order="right").to_arrow())


def _as_json(data: dict[str, Any]) -> bytes:
    return json.dumps(data, ensure_ascii=False, indent=1, allow_nan=False).encode()


def write_rows(root: Folder, name: str, scratch: Store, run_id: str, pieces: Sequence[str]) -> None:
    """Joins the partitions' scores in one file, as S3 cannot make several appear at once."""
    schema = row_scores.SCHEMA.insert(0, pa.field("run_id", pa.large_string()))
    with tempfile.TemporaryDirectory(prefix="saiten-") as folder:
        path = Path(folder, "rows.parquet")
        with pq.ParquetWriter(path, schema, compression="zstd") as writer:
            for group in row_scores.read_pieces(scratch, pieces):
                ids = pa.repeat(pa.scalar(run_id, pa.large_string()), group.num_rows)
                writer.write_table(group.add_column(0, "run_id", ids))
        root.write(name, path)


def keep_rows(result: Result, pieces: Sequence[str], scratch: Store) -> Result:
    """The result with its per-row scores in memory, for a run that stores nothing."""
    groups = row_scores.read_pieces(scratch, pieces)
    table = pa.concat_tables([row_scores.SCHEMA.empty_table(), *groups])
    return replace(result, read_rows=partial(pl.DataFrame, table))
