"""Memory while reading files that are far larger than any process may become."""

import math
import tempfile
from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path
from typing import BinaryIO

import fastavro
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq

from benchmarks.measuring import DATA, SCALE, Figure, run_score

LIMIT_GB = 1.5
GB = 10**9


def run() -> Iterator[Figure]:
    for benchmark in (_jsonl, _csv, _one_row_group, _orc, _avro, _join):
        with tempfile.TemporaryDirectory() as folder:
            yield benchmark(Path(folder))


def _jsonl(folder: Path) -> Figure:
    path = folder / "sentences.jsonl"
    rows = _fill(path, 2 * GB * SCALE, lambda frame, file: frame.write_ndjson(file))
    return _measure(f"JSONL, {_size(path)}", rows, path, "-m", "bleu")


def _csv(folder: Path) -> Figure:
    path = folder / "sentences.csv"
    rows = _fill(
        path,
        2 * GB * SCALE,
        lambda frame, file: frame.write_csv(file, include_header=not file.tell()),
    )
    return _measure(f"CSV, {_size(path)}", rows, path, "-m", "bleu")


def _one_row_group(folder: Path) -> Figure:
    """Every batch shares the sentences' memory, and nothing is compressed or encoded away."""
    path, sentences = folder / "sentences.parquet", _sentences().to_arrow()
    copies = math.ceil(GB * SCALE / sentences.nbytes)
    options = {"compression": "none", "use_dictionary": False}
    rows = copies * len(sentences)
    table = pa.concat_tables([sentences] * copies).append_column("id", [np.arange(rows)])
    pq.write_table(table, path, row_group_size=rows, **options)
    assert pq.read_metadata(path).num_row_groups == 1
    return _measure(f"Parquet in one row group, {_size(path)}", rows, path, "-m", "bleu")


def _orc(folder: Path) -> Figure:
    path, sentences, rows = folder / "sentences.orc", _sentences(), 0
    with pa.orc.ORCWriter(path) as writer:
        while rows / len(sentences) * sentences.estimated_size() < GB * SCALE:
            ids = pl.int_range(rows, rows := rows + len(sentences))
            writer.write(sentences.with_columns(id=ids).to_arrow())
    return _measure(f"ORC, {_size(path)}", rows, path, "-m", "bleu")


def _avro(folder: Path) -> Figure:
    path, sentences = folder / "sentences.avro", _sentences()
    rows = math.ceil(GB * SCALE / sentences.estimated_size()) * len(sentences)
    types = {"id": "long", "prediction": "string", "reference": "string"}
    fields = [{"name": name, "type": dtype} for name, dtype in types.items()]
    pairs = zip(range(rows), cycle(sentences.to_dicts()))
    with path.open("wb") as file:
        records = ({"id": number, **row} for number, row in pairs)
        fastavro.writer(file, {"type": "record", "name": "Row", "fields": fields}, records)
    return _measure(f"Avro, {_size(path)}", rows, path, "-m", "bleu")


def _join(folder: Path) -> Figure:
    """Every prediction is 1 above its own target, so that any wrong pair would show."""
    rows, random = int(20_000_000 * SCALE), np.random.default_rng(0)
    for name, offset in {"prediction": 1, "target": 0}.items():
        number = pl.col("number")
        pl.LazyFrame({"number": random.permutation(rows)}).select(
            pl.format("row-{}", number).alias("id"), (number + offset).alias(name)
        ).sink_csv(folder / f"{name}.csv")
    arguments = folder / "prediction.csv", "--truth", folder / "target.csv", "-m", "rmse"
    return _measure("Join of two shuffled CSV files by a text id", rows, *arguments, expected=1)


def _sentences() -> pl.DataFrame:
    rows = pl.read_parquet(DATA / "mt_wmt22_de-en.parquet")
    return rows.select("prediction", reference=pl.col("references").list.first())


def _fill(path: Path, size: float, write: Callable[[pl.DataFrame, BinaryIO], None]) -> int:
    """Writes the sentences again and again, under new ids, and returns the number of rows."""
    sentences, rows = _sentences(), 0
    with path.open("wb") as file:
        while file.tell() < size:
            write(sentences.with_row_index("id", rows), file)
            rows += len(sentences)
    return rows


def _size(path: Path) -> str:
    return f"{path.stat().st_size / GB:.1f} GB"


def _measure(name: str, rows: int, *arguments: object, expected: float | None = None) -> Figure:
    usage = run_score(*arguments, "--workers", 2)
    (score,) = usage.result["scores"]
    if score["rows"] != rows or expected not in (None, score["value"]):
        raise AssertionError(f"{name}: {rows:,} rows gave {score}")
    note = f"{rows:,} rows in {usage.seconds:.0f} s on 2 workers; driver {usage.driver_gb:.2f} GB"
    return Figure(f"{name}: largest process", usage.peak_gb, "GB", at_most=LIMIT_GB, note=note)
