"""The last stage: a run's files are written, and then one more makes it exist."""

import json
import platform
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from saiten.infra.errors import InfraError, Refused
from saiten.infra.folder import Folder
from saiten.metrics.contract.cluster import Cluster, Store
from saiten.metrics.engine import checkpoints, row_scores
from saiten.metrics.engine.measure import Measurements
from saiten.metrics.errors import RunError
from saiten.metrics.result import Result
from saiten.tasks.planning import Run
from saiten.tasks.results.cleaning import remove_unfinished
from saiten.tasks.results.parquet import from_parquet, to_parquet
from saiten.tasks.results.statistics import write_statistics
from saiten.tasks.results.store import (
    FORMAT_VERSION,
    PUBLISHING,
    ROWS,
    RUNS,
    SCORES,
    SCRATCH,
    Results,
)

_LIBRARIES = (
    *("saiten", "numpy", "numba", "pyarrow", "polars", "dask", "prefect", "s3fs"),
    *("mecab-python3", "ipadic", "spacy", "torch", "transformers", "sentence-transformers"),
    "openai",
)


def publish(
    results: Results, run: Run, measured: Measurements, result: Result, cluster: Cluster
) -> None:
    root, created = results.writer(run.run_id), datetime.now(UTC)
    marker = f"{SCRATCH}/{run.run_id}{PUBLISHING}"
    try:
        root.write(marker, b"")
        own = root / RUNS / run.run_id
        manifest = {
            **_manifest(run, result, created),
            "statistics": write_statistics(own, measured),
        }
        own.write("result.json", _as_json(result.to_dict()))
        own.write("manifest.json", _as_json(manifest))
        if measured.row_scores:
            write = partial(_write_rows, root, cluster.scratch, run.run_id)
            cluster.map("Writing rows", write, [measured.row_scores])
        scores = _scores(run, result, created)
    except BaseException:
        _take_back(results, run.run_id, marker)
        raise
    try:
        root.write(f"{SCORES}/{run.run_id}.parquet", scores)
    except Refused:  # after any other failure, the write may yet arrive
        _take_back(results, run.run_id, marker)
        raise
    with suppress(InfraError):
        root.delete(marker)


def _take_back(results: Results, run_id: str, marker: str) -> None:
    with suppress(InfraError):
        if run_id not in results.run_ids():
            remove_unfinished(results, run_id)
        results.root.delete(marker)


def _manifest(run: Run, result: Result, created: datetime) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "run_id": run.run_id,
        "name": run.settings.name,
        "date": str(run.settings.date),
        "created": created.isoformat(),
        "passed": result.passed,
        "settings": {**run.settings.public(), "metrics": list(run.plan.metrics)},
        "signatures": {label: run.plan.signature(label) for label in run.plan.metrics},
        "higher_is_better": {label: m.higher_is_better for label, m in run.plan.metrics.items()},
        "inputs": [vars(file) for file in run.dataset.files],
        "versions": _versions(),
    }


def _scores(run: Run, result: Result, created: datetime) -> bytes:
    about = pl.select(
        run_id=pl.lit(run.run_id),
        name=pl.lit(run.settings.name),
        date=pl.lit(run.settings.date, pl.Date),
        created=pl.lit(created),
        passed=pl.lit(result.passed),
    )
    return to_parquet(about.join(result.scores, how="cross", maintain_order="right").to_arrow())


def _write_rows(root: Folder, store: Store, run_id: str, pieces: Sequence[str]) -> None:
    """One file for the run, because S3 cannot make several appear at once."""
    schema = row_scores.SCHEMA.insert(0, pa.field("run_id", pa.large_string()))
    with tempfile.TemporaryDirectory(prefix="saiten-") as folder:
        path = Path(folder, "rows.parquet")
        with pq.ParquetWriter(path, schema, compression="zstd") as writer:
            for key in pieces:
                if (blobs := checkpoints.load(store, key)) is None:
                    raise RunError("Some per-row scores were removed during the run. Run again.")
                rows = from_parquet(blobs[0])
                ids = pa.repeat(pa.scalar(run_id, pa.large_string()), rows.num_rows)
                writer.write_table(rows.add_column(0, "run_id", ids), row_group_size=100_000)
        root.upload(f"{ROWS}/{run_id}.parquet", path)


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions


def _as_json(data: dict[str, Any]) -> bytes:
    return json.dumps(data, ensure_ascii=False, indent=1, allow_nan=False).encode()
