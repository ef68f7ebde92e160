"""Whether intervals and paired tests keep their promises, and what intervals cost.

A real dataset stands for the population, so its score is the truth. Each trial draws rows from
it with replacement.
"""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import NormalDist

import numpy as np
import polars as pl

from benchmarks import corpora
from benchmarks.measuring import DATA, SCALE, Figure, run_score
from saiten.metrics import score

TRIALS, ROWS = round(2000 * SCALE), 1000
NOTE = f"{TRIALS:,} trials of {ROWS:,} rows"

Draw = Callable[[np.ndarray], dict]
"""Gives the columns of some rows, from each row's place in its trial."""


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
    yield from _hard_cases(random)
    yield from _beyond_resampling(np.random.default_rng(1))
    yield from _easy_cases(np.random.default_rng(2))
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


def _hard_cases(random: np.random.Generator) -> Iterator[Figure]:
    """Few errors, few rows, few positives, heavy tails and uneven weights."""

    def right(share: float) -> Draw:
        return lambda ids: {
            "label": 0 * ids + 1,
            "prediction": 1 * (random.random(len(ids)) < share),
        }

    def ranked(ids: np.ndarray) -> dict:
        gap, label = 2**0.5 * NormalDist().inv_cdf(0.97), 1 * (ids < 25)
        return {"label": label, "score": gap * label + random.normal(size=len(ids))}

    def clicks(ids: np.ndarray) -> dict:
        """A log that keeps one negative row in ten. One row in twenty has no weight at all."""
        label = 1 * (random.random(len(ids)) < 0.5)
        weight = np.where(label, 1, 10) * random.lognormal(0, 0.5, len(ids)) * (ids % 20 > 0)
        signal = 2 * label + random.normal(size=len(ids))
        return {"label": label, "prediction": 1 * (signal > 1.5), "score": signal, "w": weight}

    heavy = _errors(lambda size: random.standard_t(3, size))
    for name, metric, draw, rows, truth in [
        ("accuracy 0.98", "accuracy", right(0.98), 50, 0.98),
        ("accuracy 0.98", "accuracy", right(0.98), 200, 0.98),
        ("AUC 0.97 with 25 positives", "auc", ranked, 500, 0.97),
        ("MSE of normal errors", "mse", _errors(random.normal), 25, 1),
        ("RMSE of t(3) errors", "rmse", heavy, 200, 3**0.5),
        ("RMSE of t(3) errors", "rmse", heavy, 2000, 3**0.5),
    ]:
        yield _simulated(name, metric, draw, rows, truth)
    population = clicks(np.arange(2_000_000))
    for metric in ("accuracy", "mse", "f1", "auc"):
        truth = score(population, metric, weight="w", ci=False).scores["value"][0]
        yield _simulated(f"weighted {metric}", metric, clicks, 300, truth, weight="w")


def _beyond_resampling(random: np.random.Generator) -> Iterator[Figure]:
    """Cases in which the plain bootstrap is biased, or blind to errors that the sample lacks."""
    small_class, near = _classes([600, 600, 8], 0.95, random), _probabilities(1.1, random)
    for name, metric, draw, rows, truth in [
        ("macro recall with a class of 8", "recall", small_class, 1208, 0.95),
        ("macro F1 with a class of 8", "f1", small_class, 1208, None),
        ("ECE of a calibrated model", "ece", _probabilities(1, random), 500, 0),
        ("ECE of a nearly calibrated model", "ece", near, 500, None),
        ("best_qwk of noise", "best_qwk", _ratings(0, random), 60, 0),
        ("best_qwk of a weak model", "best_qwk", _ratings(0.3, random), 200, None),
        ("best_f1 of two classes", "best_f1", _class_scores(2, random), 100, None),
        ("best_f1 of five classes", "best_f1", _class_scores(5, random), 200, None),
        ("MAE of Pareto(1.5) errors", "mae", _errors(partial(random.pareto, 1.5)), 500, 2),
    ]:
        yield _simulated(name, metric, draw, rows, truth)


def _easy_cases(random: np.random.Generator) -> Iterator[Figure]:
    """The same metrics where resampling is enough, so that wider intervals would be a loss."""
    for name, metric, draw, rows, truth in [
        ("macro recall of large classes", "recall", _classes([200] * 3, 0.8, random), 600, 0.8),
        ("ECE of a miscalibrated model", "ece", _probabilities(2, random), 5000, 1 / 6),
        ("best_f1 of two classes", "best_f1", _class_scores(2, random), 2000, None),
        ("MSE of normal errors", "mse", _errors(random.normal), 200, 1),
        ("MAE of exponential errors", "mae", _errors(random.exponential), 200, 1),
    ]:
        yield replace(_simulated(name, metric, draw, rows, truth), at_most=97.5)


def _errors(draw: Callable[..., np.ndarray]) -> Draw:
    return lambda ids: {"target": 0.0 * ids, "prediction": draw(size=len(ids))}


def _classes(sizes: list[int], recall: float, random: np.random.Generator) -> Draw:
    """Classes of these sizes. An error goes to another class, in proportion to its size."""
    labels = np.repeat(np.arange(len(sizes)), sizes)

    def draw(ids: np.ndarray) -> dict:
        label = labels[ids % len(labels)]
        prediction, wrong = label.copy(), random.random(len(ids)) > recall
        while (unmoved := wrong & (prediction == label)).any():
            prediction[unmoved] = random.choice(labels, unmoved.sum())
        return {"label": label, "prediction": prediction}

    return draw


def _probabilities(power: float, random: np.random.Generator) -> Draw:
    """Uniform scores, whose true probability is the score to this power."""

    def draw(ids: np.ndarray) -> dict:
        scores = random.random(len(ids))
        return {"label": 1 * (random.random(len(ids)) < scores**power), "score": scores}

    return draw


def _ratings(correlation: float, random: np.random.Generator) -> Draw:
    """Six ratings of a normal quality, with which the prediction has this correlation."""

    def draw(ids: np.ndarray) -> dict:
        quality, noise = random.normal(size=(2, len(ids)))
        prediction = correlation * quality + (1 - correlation**2) ** 0.5 * noise
        return {"target": np.digitize(quality, [-1.5, -0.7, 0, 0.7, 1.5]), "prediction": prediction}

    return draw


def _class_scores(classes: int, random: np.random.Generator) -> Draw:
    """Normal scores, of which the true class's is 1.5 higher."""

    def draw(ids: np.ndarray) -> dict:
        label = random.integers(classes, size=len(ids))
        scores = random.normal(size=(len(ids), classes)) + 1.5 * np.eye(classes)[label]
        return {"label": label, "score": scores}

    return draw


def _simulated(
    name: str, metric: str, draw: Draw, rows: int, truth: float | None, **settings: str
) -> Figure:
    """Without a `truth`, it is the score of a million rows. No interval counts as a miss."""
    if truth is None:
        truth = score(draw(np.arange(1_000_000)), metric, ci=False).scores["value"][0]
    ids = np.arange(100 * rows)
    tables = ({**draw(ids % rows), "trial": ids // rows} for _ in range(0, TRIALS, 100))
    found = pl.concat(
        score(table, metric, slice="trial", **settings).scores[1:] for table in tables
    )
    covered = ((found["ci_low"] <= truth) & (truth <= found["ci_high"])).fill_null(False)
    # An interval can cover by being needlessly wide. That of a normal score would have 1 here.
    normal_width = 2 * NormalDist().inv_cdf(0.975) * found["value"].std()
    width = (found["ci_high"] - found["ci_low"]).median() / normal_width
    note = f"{len(found):,} trials; the median width is {width:.2f} of the normal one"
    return Figure(f"Coverage, {name}, {rows:,} rows", 100 * covered.mean(), "%", 92, note=note)


def _cost() -> Figure:
    rows = round(1_000_000 * SCALE)
    with tempfile.TemporaryDirectory() as folder:
        path = corpora.write(Path(folder, "text.parquet"), corpora.sentences, rows, 100_000)
        command = [path, *corpora.flags(corpora.TEXT_METRICS)]
        runs = [[run_score(*command, ci).seconds for ci in ("--ci", "--no-ci")] for _ in range(3)]
    given, spared = np.min(runs, axis=0)
    note = f"{given:.1f} s against {spared:.1f} s for {rows:,} rows of BLEU + chrF + ROUGE"
    return Figure("Time that intervals add", 100 * (given / spared - 1), "%", at_most=25, note=note)
