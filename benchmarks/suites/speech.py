"""WER and CER against jiwer and werpy on LibriSpeech, and one very long row."""

from collections.abc import Iterator
from types import ModuleType

import jiwer
import polars as pl
import werpy

from benchmarks.measuring import DATA, Figure, cpu_seconds, race
from saiten.metrics import score


def run() -> Iterator[Figure]:
    table = pl.read_parquet(DATA / "asr_librispeech_test-clean.parquet").select(
        "prediction", reference=pl.col("references").list.first()
    )
    yield _race("wer", werpy, table, at_least=None)
    yield _race("wer", jiwer, table, at_least=20)
    yield _race("cer", jiwer, table, at_least=None)
    recording = table.head(len(table) // 2).select(pl.all().str.join(" "))
    words = len(recording["reference"].item().split())
    for metric in ("wer", "cer"):
        seconds, _ = cpu_seconds(lambda name=metric: score(recording, name, ci=False), repeats=1)
        yield Figure(f"{metric.upper()} of one row of {words:,} words", seconds, "s")


def _race(metric: str, peer: ModuleType, table: pl.DataFrame, at_least: float | None) -> Figure:
    references, predictions = table["reference"].to_list(), table["prediction"].to_list()
    arrow = table.to_arrow()
    return race(
        f"{metric.upper()} against {peer.__name__}",
        len(table),
        lambda: score(arrow, metric, ci=False).scores["value"].to_list(),
        lambda: [getattr(peer, metric)(references, predictions)],
        at_least=at_least,
        repeats=(10, 3),
    )
