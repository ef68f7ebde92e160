"""Memory while rows stream in once: from a query, or from a generator of batches."""

import os
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path

import duckdb
import numpy as np

import saiten
from benchmarks.measuring import SCALE, Figure, Usage, high_water, run_score

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from support.databases import PASSWORD, postgres_running

ROWS = int(10_000_000 * SCALE)
BATCH_ROWS = 1_000
GROWTH = 1.25
"""A ratio of memory up to this counts as flat."""
COLUMNS = "SELECT n AS id, n % 7 AS target, n % 7 + 0.5 AS prediction, 'site-' || n % 5 AS site"


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        with duckdb.connect(path := f"{folder}/scores.duckdb") as database:
            database.execute(f"CREATE TABLE rows AS {COLUMNS} FROM range({ROWS}) numbers(n)")
            database.execute(f"COPY rows TO '{folder}/rows.parquet'")
        parquet_gb = _scored(f"{folder}/rows.parquet").peak_gb
        yield _query("DuckDB", path, parquet_gb)
        numbers = f"WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c LIMIT {ROWS})"
        with closing(sqlite3.connect(path := f"{folder}/rows.db")) as connection:
            connection.execute(f"CREATE TABLE rows AS {numbers} {COLUMNS} FROM c")
        yield _query("SQLite", path, parquet_gb)
    with postgres_running() as server:
        os.environ["PGPASSWORD"] = PASSWORD
        server.execute(f"CREATE UNLOGGED TABLE rows AS {COLUMNS} FROM generate_series(1, {ROWS}) n")
        yield _query("PostgreSQL", server.url, parquet_gb)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        few, many = fresh.map(_peak_gb_of_batches, [ROWS // 2, 5 * ROWS])
    note = (
        f"{many:.2f} against {few:.2f} GB for {5 * ROWS // BATCH_ROWS:,} batches of {BATCH_ROWS:,}"
    )
    yield Figure("Memory for ten times the batches", many / few, "×", at_most=GROWTH, note=note)


def _query(name: str, location: str, parquet_gb: float) -> Figure:
    """The stages after reading take more memory until their partitions and shards are full, at
    some millions of rows. So the yardstick is the same rows in Parquet, and not fewer rows."""
    usage = _scored(location, "--sql", "SELECT * FROM rows")
    note = (
        f"{usage.peak_gb:.2f} against {parquet_gb:.2f} GB; {ROWS:,} rows in {usage.seconds:.0f} s"
    )
    return Figure(
        f"{name}: memory against Parquet",
        usage.peak_gb / parquet_gb,
        "×",
        at_most=GROWTH,
        note=note,
    )


def _scored(*arguments: str) -> Usage:
    usage = run_score(*arguments, "-m", "mae", "--slice", "site")
    corpus = usage.result["scores"][0]
    assert (corpus["rows"], corpus["value"]) == (ROWS, 0.5), corpus
    return usage


def _peak_gb_of_batches(rows: int) -> float:
    labels = np.arange(BATCH_ROWS) % 4
    batches = ({"target": labels, "prediction": labels % 2} for _ in range(rows // BATCH_ROWS))
    score = saiten.score(batches, "accuracy")["accuracy"]
    assert (score.rows, score.value) == (rows, 0.5), score
    return high_water(os.getpid()) / 1e9  # getrusage would give the parent's peak, if that is more
