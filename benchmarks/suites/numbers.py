"""Label and order metrics against peers, the cost of intervals, and a large AUC."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import rapidstats
from scipy import stats
from sklearn import metrics as sk

from benchmarks.measuring import SCALE, Figure, cpu_seconds, race, run_score
from saiten.metrics import score

RACE_ROWS = max(10_000, int(4_000_000 * SCALE))
LARGE_ROWS = int(100_000_000 * SCALE)
_ROW_GROUP = 1_000_000


def run() -> Iterator[Figure]:
    yield from races()
    yield from many_classes()
    yield from large_auc()


def races() -> Iterator[Figure]:
    """The rows are drawn at random, as no public file has millions of distinct scores."""
    random = np.random.default_rng(0)
    positive, rating, label = (random.integers(top, size=RACE_ROWS) for top in (2, 5, 10))
    noise = random.normal(size=RACE_ROWS)
    scores = positive + noise
    rated = np.clip(np.rint(rating + noise), 0, 4).astype(np.int64)
    guessed = np.where(noise < 1, label, random.integers(10, size=RACE_ROWS))

    def versus(
        metric: str,
        peer: Callable[..., float],
        *sides: np.ndarray,
        at_least: float | None = None,
        tool: str = "scikit-learn",
    ) -> Figure:
        table = pa.table({"label": sides[0], "prediction": sides[1], "score": sides[1]})
        return race(
            f"{metric} against {tool}",
            RACE_ROWS,
            lambda: score(table, metric, ci=False).scores["value"].to_list(),
            lambda: [peer(*sides)],
            at_least=at_least,
            repeats=(5, 3),
        )

    yield versus("auc", sk.roc_auc_score, positive, scores, at_least=5)
    yield versus("auc", rapidstats.metrics.roc_auc, positive, scores, at_least=3, tool="rapidstats")
    yield versus("f1", _macro_f1, label, guessed, at_least=10)
    yield versus("qwk", _quadratic_kappa, rating, rated, at_least=10)
    yield versus("average_precision", sk.average_precision_score, positive, scores)
    yield versus("spearman", lambda *sides: stats.spearmanr(*sides)[0], scores, noise, tool="SciPy")
    yield versus("kendall", _tau, scores, noise, at_least=1, tool="SciPy")
    yield versus("kendall", _tau, rating, scores, at_least=1, tool="SciPy, with ratings on a side")
    yield versus(
        "kendall", _tau, rating, rated, at_least=1, tool="SciPy, with ratings on both sides"
    )
    yield versus("spearman", _polars_spearman, scores, noise, at_least=1.5, tool="Polars")
    peer = rapidstats.metrics.average_precision
    yield versus("average_precision", peer, positive, scores, tool="rapidstats")


def _tau(a: np.ndarray, b: np.ndarray) -> float:
    return stats.kendalltau(a, b).statistic


def _polars_spearman(a: np.ndarray, b: np.ndarray) -> float:
    return pl.DataFrame({"a": a, "b": b}).select(pl.corr("a", "b", method="spearman")).item()


def many_classes() -> Iterator[Figure]:
    random = np.random.default_rng(0)
    label, other = random.integers(1000, size=(2, RACE_ROWS // 4))
    guessed = np.where(random.random(len(label)) < 0.75, label, other)
    table = pa.table({"label": label, "prediction": guessed})
    with_interval, without = (
        cpu_seconds(partial(score, table, "f1", ci=ci), 3)[0] for ci in (True, False)
    )
    name = f"f1 of {len(table):,} rows and 1,000 classes, with and without its interval"
    yield Figure(name, with_interval / without, "×", at_most=3, note=f"{with_interval:.1f} s")


def large_auc() -> Iterator[Figure]:
    with TemporaryDirectory() as folder:
        file = Path(folder, "scores.parquet")
        expected = _write_distinct_scores(file)
        usage = run_score(file, "-m", "auc", "--workers", 2)
    [found] = usage.result["scores"]
    if abs(found["value"] - expected) > 1e-12:
        raise AssertionError(f"AUC is {found['value']}, not {expected}")
    name = f"auc of {LARGE_ROWS:,} distinct scores, with its interval"
    note = f"the driver has {usage.driver_gb:.2f} GB"
    yield Figure(f"{name}: largest process", usage.peak_gb, "GB", at_most=2, note=note)
    yield Figure(f"{name}: time on 2 workers", usage.seconds, "s")


def _write_distinct_scores(file: Path) -> float:
    """Each score is its own rank, in a scrambled order, so the exact AUC needs no sort."""
    random, positives, their_ranks = np.random.default_rng(0), 0, 0
    schema = pa.schema({"label": pa.int8(), "score": pa.float64()})
    with pq.ParquetWriter(file, schema, use_dictionary=["label"]) as writer:
        for start in range(0, LARGE_ROWS, _ROW_GROUP):
            rows = np.arange(start, min(start + _ROW_GROUP, LARGE_ROWS))
            ranks = rows * 2_654_435_761 % LARGE_ROWS  # a prime, so this is a permutation
            label = random.random(len(rows)) < ranks / LARGE_ROWS
            positives += int(label.sum())
            their_ranks += int(ranks[label].sum())
            writer.write_table(pa.table([label.astype(np.int8), ranks / LARGE_ROWS], schema=schema))
    wins = their_ranks - positives * (positives - 1) // 2
    return wins / (positives * (LARGE_ROWS - positives))


def _macro_f1(truth: np.ndarray, predicted: np.ndarray) -> float:
    return sk.f1_score(truth, predicted, average="macro")


def _quadratic_kappa(truth: np.ndarray, predicted: np.ndarray) -> float:
    return sk.cohen_kappa_score(truth, predicted, weights="quadratic")
