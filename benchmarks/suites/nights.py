"""Whether nightly gates on live data raise few false alarms, and catch real drops."""

from collections.abc import Iterator
from datetime import date, timedelta

import numpy as np
import polars as pl

from benchmarks.measuring import SCALE, Figure
from saiten.flows.pipeline import Run, run_pipeline
from saiten.infra.threads import InProcessExecutor
from saiten.metrics import score
from saiten.tasks.plan.binding import make_plan
from saiten.tasks.read.frames import open_frame
from saiten.tasks.result import Result
from saiten.tasks.settings.run import Scoring
from saiten.tasks.significance.baselines import DRIFT_DAYS, StoredBaseline

NIGHTS, TRIALS = round(3 * 365 * SCALE), round(5000 * SCALE)
SPREAD, ROWS = 0.1, 200
"""The level wanders by fourteen times the standard error of a night's score."""
NIGHTLY = Scoring.parse({"metrics": "mae", "baseline": "last:14", "gate": "mae:no-regression"})


def run() -> Iterator[Figure]:
    random = np.random.default_rng(0)
    for memory in (0, 0.5):
        yield from _years(memory, random)
    for days in (2, 3, 4):
        yield _first_nights(days, random)
    for metric in ("mae", "accuracy", "auc"):
        yield _unpaired(metric, random)
    for metric in ("mae", "mse"):
        yield _heavy_tails(metric, random)


def _years(memory: float, random: np.random.Generator) -> Iterator[Figure]:
    """Each day's level keeps the share `memory` of the day before's distance from the mean."""
    passed = [
        _scores(_night(2 + SPREAD * random.normal(), [], random), -d) for d in range(14, 0, -1)
    ]
    level, alarms, drifts, caught = 0.0, [], [], []
    for day in range(NIGHTS):
        level = memory * level + (1 - memory**2) ** 0.5 * SPREAD * random.normal()
        if day % 3 == 0:
            caught.append(not _night(2 + level + 5 * SPREAD, passed, random).passed)
        result = _night(2 + level, passed, random)
        alarms.append(not result.passed)
        drifts.append(any("has drifted" in warning for warning in result.warnings))
        passed += [_scores(result, day)] * result.passed
    how = f"autocorrelation {memory}"
    note = f"{NIGHTS:,} nights; a drift was reported on {np.mean(drifts):.1%}"
    yield Figure(
        f"False alarms of last:14, {how}", 100 * np.mean(alarms), "%", at_most=6, note=note
    )
    note = f"{len(caught):,} drops of five times the spread"
    yield Figure(f"Drops caught by last:14, {how}", 100 * np.mean(caught), "%", 95, note=note)


def _first_nights(days: int, random: np.random.Generator) -> Figure:
    """A new series, with so few earlier days that their spread is little known."""
    pool = [_night(2 + SPREAD * random.normal(), [], random) for _ in range(NIGHTS)]
    alarms = []
    for _ in range(NIGHTS):
        chosen = random.choice(len(pool), days, replace=False)
        passed = [_scores(pool[index], day) for day, index in enumerate(chosen)]
        alarms.append(not _night(2 + SPREAD * random.normal(), passed, random).passed)
    title, note = f"False alarms of last:14 after {days} days", f"{NIGHTS:,} series"
    return Figure(title, 100 * np.mean(alarms), "%", at_most=6, note=note)


def _heavy_tails(metric: str, random: np.random.Generator) -> Figure:
    """A steady level with t(3) errors, so that an ordinary night may have an outlier."""
    gate = f"{metric}:no-regression"
    settings = Scoring.parse({"metrics": metric, "baseline": "last:14", "gate": gate})
    passed: list[pl.DataFrame] = []
    for day in range(NIGHTS):
        result = _evaluate(random.standard_t(3, ROWS), passed, settings)
        passed += [_scores(result, day)] * result.passed
    title, note = f"False alarms of last:14, {metric} of t(3) errors", f"{NIGHTS:,} nights"
    return Figure(title, 100 * (1 - len(passed) / NIGHTS), "%", at_most=6, note=note)


def _night(level: float, passed: list[pl.DataFrame], random: np.random.Generator) -> Result:
    return _evaluate(random.normal(level, 0.1, ROWS), passed, NIGHTLY)


def _evaluate(errors: np.ndarray, passed: list[pl.DataFrame], settings: Scoring) -> Result:
    """The pipeline, with the history in memory."""
    dataset = open_frame({"target": 0 * errors, "prediction": errors}, settings)
    baseline = StoredBaseline(history=pl.concat(passed[-DRIFT_DAYS:])) if passed else None
    plan = make_plan(settings, dataset.schema, dataset.name)
    return run_pipeline(Run(dataset, plan, baseline), InProcessExecutor())


def _scores(result: Result, day: int) -> pl.DataFrame:
    return result.scores.with_columns(
        run_id=pl.lit(result.run_id), date=date(2026, 1, 1) + timedelta(day)
    )


def _unpaired(metric: str, random: np.random.Generator) -> Figure:
    """Two samples of one population, of 600 and 200 rows. Each trial is a slice."""
    ids, p_values = np.arange(100 * 800), []
    for _ in range(0, TRIALS, 100):
        label = random.integers(2, size=len(ids))
        signal = label + random.normal(0, 0.5, len(ids))
        table = {"system": 1 * (ids % 4 == 0), "id": ids, "trial": ids // 800, "label": label}
        table |= {"score": signal, "prediction": signal if metric == "mae" else 1 * (signal > 0.5)}
        result = score(table, metric, slice="trial", baseline="0", unpaired=True)
        p_values += result.comparisons["p_value"][1:].to_list()
    alarms, note = np.mean(np.array(p_values) < 0.05), f"{len(p_values):,} trials"
    return Figure(f"False positives, unpaired {metric}", 100 * alarms, "%", None, 6, note)
