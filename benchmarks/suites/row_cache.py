"""What a million cached rows cost on an object store: requests, time and memory.

The metric stands for a model and takes no time, so all that is measured is Saiten's own work.
"""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow.compute as pc

import saiten
from benchmarks.measuring import SCALE, Figure
from benchmarks.slow_store import SlowStore, slow_store
from saiten.infra.deploy.services import BUCKET
from saiten.metrics import TEXT, Batch, Kind, RowMean

ROWS = round(1_000_000 * SCALE)


class Length(RowMean):
    caches_rows = True

    def inputs(self) -> dict[str, Kind]:
        return {"prediction": TEXT}

    def scores(self, batch: Batch) -> Any:
        return pc.utf8_length(batch["prediction"])


def run() -> Iterator[Figure]:
    first = pl.DataFrame({"id": np.arange(ROWS)}).with_columns(
        prediction=pl.format("The answer to question {}.", "id")
    )
    shuffled = first.sample(fraction=1, shuffle=True, seed=0)
    revised = pl.when(pl.col("id") % 100 == 0).then(pl.format("{} Or not.", "prediction"))
    changed = shuffled.with_columns(prediction=revised.otherwise("prediction"))
    with tempfile.TemporaryDirectory() as folder, slow_store(Path(folder, "s3")) as store:
        yield night("all new", first, ROWS, Path(folder), store)
        yield night("all cached, in another order", shuffled, 0, Path(folder), store)
        yield night("1% changed", changed, ROWS // 100, Path(folder), store)


def night(name: str, rows: pl.DataFrame, new: int, folder: Path, store: SlowStore) -> Figure:
    """The input is local, so the requests are those of `--out`: the cache and the results."""
    rows.write_parquet(file := folder / "night.parquet")
    start = time.perf_counter()
    with store.measuring() as traffic:
        work = saiten.score(file, Length(), out=f"s3://{BUCKET}/out", workers=2).work
    assert work["rows_computed"] == new, work
    note = f"{work['partitions']:,} partitions on 2 workers, {time.perf_counter() - start:.0f} s"
    label = f"Requests to S3 for {ROWS:,} rows, {name}"
    return Figure(label, traffic.requests, "requests", at_most=500, note=note)
