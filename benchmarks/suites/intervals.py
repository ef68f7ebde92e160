"""Whether intervals and paired tests keep their promises, and what intervals cost.

A real dataset stands for the population, so its score is the truth. Each trial draws rows from
it with replacement.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import corpora
from benchmarks.measuring import DATA, SCALE, Figure, run_score
from saiten.metrics import score

TRIALS, ROWS = round(2000 * SCALE), 1000
NOTE = f"{TRIALS:,} trials of {ROWS:,} rows"


def run() -> Iterator[Figure]:
    random = np.random.default_rng(0)
    quality = _pair("regression_wmt22_qe", "IST-Unbabel", "joanne.wjy", "language_pair")
    translations = _pair("mt_wmt22_de-en", "JDExploreAcademy", "LT22")
    images = pl.read_parquet(DATA / "classification_cifar10.parquet").drop("probabilities")
    reviews = pl.read_parquet(DATA / "classification_imdb.parquet").select(
        "label", score=pl.col("probabilities").list.last()
    )
    populations = {"mae": quality, "bleu": translations, "f1": images, "auc": reviews}
    for metric, population in populations.items():
        yield _coverage(metric, population, random)

    # A second, worse model where the data has only one.
    guesses = random.integers(10, size=len(images))
    images = images.with_columns(
        rival=np.where(random.random(len(images)) < 0.1, guesses, images["prediction"])
    )
    reviews = reviews.with_columns(rival=pl.col("score") + random.normal(0, 0.2, len(reviews)))
    for metric, population in (populations | {"f1": images, "auc": reviews}).items():
        yield _false_positives(metric, population, random)
    yield _cost()


def _pair(name: str, one: str, other: str, *key: str) -> pl.DataFrame:
    """One system's rows, with another's predictions as `rival`."""
    frame = pl.read_parquet(DATA / f"{name}.parquet")
    rival = frame.filter(system=other).select("id", *key, rival="prediction")
    own = frame.filter(system=one).drop("system", "source", strict=False)
    return own.join(rival, on=["id", *key], maintain_order="left")


def _trials(population: pl.DataFrame, random: np.random.Generator) -> Iterator[pl.DataFrame]:
    """A hundred trials at a time, each a slice."""
    for first in range(0, TRIALS, 100):
        ids = np.arange(first * ROWS, min(first + 100, TRIALS) * ROWS)
        drawn = population[random.integers(len(population), size=len(ids))]
        yield drawn.with_columns(id=ids, trial=ids // ROWS)


def _coverage(metric: str, population: pl.DataFrame, random: np.random.Generator) -> Figure:
    truth = score(population, metric, ci=False).scores["value"][0]
    found = pl.concat(
        score(trials, metric, slice="trial").scores[1:] for trials in _trials(population, random)
    )
    covered = ((found["ci_low"] <= truth) & (truth <= found["ci_high"])).sum()
    return Figure(f"Coverage, {metric}", 100 * covered / TRIALS, "%", 93, 97, NOTE)


def _false_positives(metric: str, population: pl.DataFrame, random: np.random.Generator) -> Figure:
    """Two systems that are alike: a coin decides, in each row, which gets which model's output."""
    column = "score" if "score" in population else "prediction"
    alarms = 0
    for trials in _trials(population, random):
        heads = pl.Series(random.random(len(trials)) < 0.5)
        both = pl.concat(
            trials.with_columns(
                pl.when(coin).then(column).otherwise("rival").alias(column), system=pl.lit(name)
            )
            for name, coin in [("a", heads), ("b", ~heads)]
        )
        compared = score(both, metric, slice="trial", baseline="a", ci=False).comparisons[1:]
        alarms += (compared["p_value"] < 0.05).sum()
    return Figure(f"False positives, {metric}", 100 * alarms / TRIALS, "%", 3, 7, NOTE)


def _cost() -> Figure:
    rows = round(1_000_000 * SCALE)
    with tempfile.TemporaryDirectory() as folder:
        path = corpora.write(Path(folder, "text.parquet"), corpora.sentences, rows, 100_000)
        command = [path, *corpora.flags(corpora.TEXT_METRICS)]
        runs = [[run_score(*command, ci).seconds for ci in ("--ci", "--no-ci")] for _ in range(3)]
    given, spared = np.min(runs, axis=0)
    note = f"{given:.1f} s against {spared:.1f} s for {rows:,} rows of BLEU + chrF + ROUGE"
    return Figure("Time that intervals add", 100 * (given / spared - 1), "%", at_most=25, note=note)
