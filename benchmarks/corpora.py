"""Large Parquet files for whole-command benchmarks."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measuring import DATA

TEXT_METRICS = ["bleu", "chrf", "rouge1", "rouge2", "rougeL"]


def flags(metrics: list[str]) -> list[str]:
    return [word for metric in metrics for word in ("-m", metric)]


def sentences(rows: int, start: int = 0) -> pa.Table:
    """WMT23 he-en outputs and references, in a cycle, made distinct by a leading row number."""
    real = pl.read_parquet(DATA / "mt_wmt23_he-en.parquet")
    ids = np.arange(start, start + rows)
    numbered = real[ids % len(real)].with_columns(id=ids)
    return numbered.select(
        "id",
        prediction=pl.format("{} {}", "id", "prediction"),
        reference=pl.format("{} {}", "id", pl.col("references").list.first()),
    ).to_arrow()


def numbers(rows: int, start: int = 0) -> pa.Table:
    truth, noise = np.random.default_rng(start).normal(size=(2, rows))
    return pa.table({"target": truth, "prediction": truth + noise})


def write(path: Path, make: Callable[..., pa.Table], rows: int, group: int) -> Path:
    """`make(rows, start)` gives each row group."""
    with pq.ParquetWriter(path, make(1).schema) as writer:
        for start in range(0, rows, group):
            writer.write_table(make(min(group, rows - start), start))
    return path
