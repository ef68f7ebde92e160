"""Whether the interval of a suite's `average` holds the true one, with tasks of unequal sizes."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import saiten
from benchmarks.measuring import SCALE, Figure

TRIALS, AT_ONCE = round(3000 * SCALE), 250
"""Each trial is a system."""
SUITES = {
    "accuracies of 100 to 4,000 rows": [
        ("accuracy", 100, 0.8),
        ("accuracy", 500, 0.4),
        ("accuracy", 4000, 0.9),
    ],
    "accuracies of 30 to 3,000 rows": [
        ("accuracy", 30, 0.7),
        ("accuracy", 200, 0.4),
        ("accuracy", 3000, 0.9),
    ],
    "a small task near 100%": [("accuracy", 40, 0.95), ("accuracy", 1000, 0.6)],
    "accuracy, F1 and AUC of 60 to 2,000 rows": [
        ("accuracy", 60, 0.8),
        ("f1", 300, 0.8),
        ("auc", 2000, 0.8),
    ],
    "a small task near 100% beside an F1": [("accuracy", 40, 0.95), ("f1", 1000, 0.6)],
}
"""Each task's metric, rows and true score. Labels are balanced and errors fall on both alike, so
the true F1 and AUC are the chance of a right answer too."""


def run() -> Iterator[Figure]:
    random = np.random.default_rng(0)
    for title, tasks in SUITES.items():
        truth, covered = np.mean([chance for *_, chance in tasks]), []
        for _ in range(0, TRIALS, AT_ONCE):
            averages = _averages(tasks, random)
            covered += [low <= truth <= high for low, high in averages["ci_low", "ci_high"].rows()]
        coverage, note = 100 * np.mean(covered), f"{len(covered):,} trials"
        yield Figure(f"Coverage of the average, {title}", coverage, "%", 93, 97, note)


def _averages(tasks: list[tuple[str, int, float]], random: np.random.Generator) -> pl.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        settings = {}
        for index, (metric, rows, chance) in enumerate(tasks):
            label = random.integers(2, size=rows * AT_ONCE)
            answer = np.where(random.random(len(label)) < chance, label, 1 - label)
            table = {"system": np.arange(len(label)) // rows, "label": label, "prediction": answer}
            table["score"] = (answer + random.random(len(label))) / 2
            pl.DataFrame(table).write_parquet(path := Path(folder, f"{index}.parquet"))
            settings[f"task {index}"] = {"input": path, "metrics": metric}
        return saiten.score(tasks=settings).scores.filter(metric="average")
