"""What a run costs whatever its rows: compiling on a fresh machine, and a call from Python."""

import os
import tempfile
from collections.abc import Iterator
from unittest.mock import patch

import numpy as np
from sklearn.metrics import roc_auc_score

import saiten
from benchmarks.measuring import DATA, Figure, cpu_seconds, wall_seconds

PORTABLE = {"NUMBA_CPU_NAME": "x86-64-v3", "NUMBA_CPU_FEATURES": ""}
"""As in the images."""
RUNS = {
    "mt_wmt23_he-en": ["bleu", "chrf", "rougeL"],
    "mt_wmt23_en-ja": ["bleu"],
    "asr_librispeech_test-clean": ["wer", "cer"],
    "classification_cifar10": ["f1", "auc"],
    "regression_wmt22_qe": ["mae", "spearman"],
}


def run() -> Iterator[Figure]:
    yield small_call()
    yield from first_runs()


def small_call() -> Figure:
    random = np.random.default_rng(0)
    label = random.integers(2, size=1000)
    columns = {"label": label, "score": label + random.normal(size=1000)}
    calls = (
        lambda: saiten.score(columns, "auc", ci=False),
        lambda: roc_auc_score(*columns.values()),
    )
    turns = [[cpu_seconds(call, 20)[0] for call in calls] for _ in range(10)]
    ours, theirs = map(min, zip(*turns, strict=True))
    title = "saiten.score of 1,000 rows without intervals, against scikit-learn's AUC"
    note = f"{1000 * ours:.2f} ms against {1000 * theirs:.2f} ms"
    return Figure(title, ours / theirs, "×", at_most=1.5, note=note)


def first_runs() -> Iterator[Figure]:
    """Each run is set against its repeats, and those against kernels made for this processor."""

    def seconds(name: str, repeats: int) -> float:
        metrics = [f"-m{metric}" for metric in RUNS[name]]
        return wall_seconds(
            repeats, "saiten.flows.cli", "score", DATA / f"{name}.parquet", *metrics
        )

    with tempfile.TemporaryDirectory() as cache:
        in_image = patch.dict(os.environ, PORTABLE, NUMBA_CACHE_DIR=cache)
        with in_image:
            yield Figure("saiten compile", wall_seconds(1, "saiten.flows.cli", "compile"), "s")
        for name, metrics in RUNS.items():
            native = seconds(name, 4)
            with in_image:
                first, second, later = seconds(name, 1), seconds(name, 1), seconds(name, 2)
            title = f"{', '.join(metrics)} of {name}: the first run after it, against the second"
            note = f"{first:.2f} s; later {min(second, later) / native:.2f} × native kernels"
            yield Figure(title, first / second, "×", at_most=1.3, note=note)
