"""WER and CER against jiwer, werpy and evaluatio on LibriSpeech, and one very long row."""

from collections.abc import Callable, Iterator

import jiwer
import polars as pl
import werpy
from evaluatio.metrics.cer import character_error_rate
from evaluatio.metrics.wer import word_error_rate

from benchmarks.measuring import DATA, Figure, cpu_seconds, race
from saiten.metrics import score


def run() -> Iterator[Figure]:
    table = pl.read_parquet(DATA / "asr_librispeech_test-clean.parquet").select(
        "prediction", reference=pl.col("references").list.first()
    )
    yield _race("wer", "werpy", werpy.wer, table)
    yield _race("wer", "evaluatio", word_error_rate, table)
    yield _race("wer", "jiwer", jiwer.wer, table)
    yield _race("cer", "evaluatio", character_error_rate, table)
    yield _race("cer", "jiwer", jiwer.cer, table)
    recording = table.head(len(table) // 2).select(pl.all().str.join(" "))
    words = len(recording["reference"].item().split())
    for metric in ("wer", "cer"):
        seconds, _ = cpu_seconds(lambda name=metric: score(recording, name, ci=False), repeats=1)
        yield Figure(f"{metric.upper()} of one row of {words:,} words", seconds, "s")


def _race(metric: str, tool: str, peer: Callable[..., float], table: pl.DataFrame) -> Figure:
    references, predictions = table["reference"].to_list(), table["prediction"].to_list()
    arrow = table.to_arrow()
    return race(
        f"{metric.upper()} against {tool}",
        len(table),
        lambda: score(arrow, metric, ci=False).scores["value"].to_list(),
        lambda: [peer(references, predictions)],
        repeats=(10, 3),
    )
