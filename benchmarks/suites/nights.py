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
from saiten.tasks.read.dataset import open_frame
from saiten.tasks.result import GateResult, Result
from saiten.tasks.settings.run import Scoring
from saiten.tasks.significance.baselines import DRIFT_DAYS, StoredBaseline

NIGHTS, TRIALS = round(3 * 365 * SCALE), round(5000 * SCALE)
SPREAD, ROWS = 0.1, 200
"""The level wanders by fourteen times the standard error of a night's score."""
DROP_DAY = 15
NIGHTLY = Scoring.parse({"metrics": "mae", "baseline": "last:14", "gate": "mae:no-regression"})


def run() -> Iterator[Figure]:
    random = np.random.default_rng(0)
    for memory in (0, 0.5):
        yield from _years(memory, random)
        yield _stable_years(memory, random)
    for days in (2, 3, 4):
        yield _first_nights(days, random)
    for metric in ("mae", "accuracy", "auc"):
        yield _unpaired(metric, random)
    for metric in ("mae", "mse"):
        yield _heavy_tails(metric, random)
    for gate in ("mae:no-regression", "mae:stable"):
        yield from _troubled_months(gate, random)
    for slices, gap in [(2, 0), (2, 0.1), (8, 0), (8, 0.1)]:
        yield _gap_coverage(slices, gap, random)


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


def _stable_years(memory: float, random: np.random.Generator) -> Figure:
    settings = Scoring.parse({"metrics": "mae", "baseline": "last:14", "gate": "mae:stable"})
    level, passed = 0.0, []
    for day in range(NIGHTS):
        level = memory * level + (1 - memory**2) ** 0.5 * SPREAD * random.normal()
        result = _evaluate(random.normal(2 + level, 0.1, ROWS), passed, settings)
        passed += [_scores(result, day)] * result.passed
    title = f"False alarms of stable under last:14, autocorrelation {memory}"
    return Figure(title, 100 * (1 - len(passed) / NIGHTS), "%", None, 5, f"{NIGHTS:,} nights")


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


def _troubled_months(gate: str, random: np.random.Generator) -> Iterator[Figure]:
    """One night in ten has a twentieth of the rows, and halfway a drop comes and is accepted."""
    settings = Scoring.parse({"metrics": "mae", "baseline": "last:14", "gate": gate})
    calm, troubled, first_after = [], [], []
    for _ in range(NIGHTS // 15):
        calm += _month(settings, random, troubled=False)
        troubled += (month := _month(settings, random, troubled=True))
        first_after += [verdict for day, verdict in month if day > DROP_DAY][:1]
    alarms = np.mean([not verdict.passed for _, verdict in troubled])
    title, note = f"{gate} with short nights and an accepted drop", f"{len(troubled):,} full nights"
    yield Figure(f"False alarms of {title}", 100 * alarms, "%", at_most=5, note=note)
    usual = np.mean([verdict.detectable for _, verdict in calm])
    ratio = np.mean([verdict.detectable for _, verdict in troubled]) / usual
    first = np.mean([verdict.detectable for verdict in first_after]) / usual
    note = f"against calm nights; {first:.2f} on the first night after the drop"
    yield Figure(f"Detectable drop of {title}", ratio, "×", at_most=1.2, note=note)


def _month(
    settings: Scoring, random: np.random.Generator, troubled: bool
) -> list[tuple[int, GateResult]]:
    """The verdict on each ordinary night, after a fortnight that fills the baseline."""
    passed = [_scores(_night(2 + SPREAD * random.normal(), [], random), d) for d in range(-14, 0)]
    verdicts, superseded = [], {}
    for day in range(30):
        is_short = troubled and day != DROP_DAY and random.random() < 0.1
        level = 2 + SPREAD * random.normal() + 8 * SPREAD * (troubled and day >= DROP_DAY)
        errors = random.normal(level, 0.1, ROWS // 20 if is_short else ROWS)
        result = _evaluate(errors, passed, settings, superseded)
        if is_accepted := troubled and day == DROP_DAY:
            superseded = {scores["run_id"][0]: 0 for scores in passed}
        elif is_short:
            assert not result.passed
        else:
            verdicts.append((day, result.verdict_list[-1]))
        passed += [_scores(result, day)] * (result.passed or is_accepted)
    return verdicts


def _gap_coverage(slices: int, gap: float, random: np.random.Generator) -> Figure:
    """The slices' true accuracies are spread evenly over the gap. Each trial is a system."""
    sizes = np.geomspace(50, 800, slices).astype(int)
    group = np.tile(np.repeat(np.arange(slices), sizes), 100)
    chances, covered = np.linspace(0.85 - gap, 0.85, slices)[group], []
    for _ in range(0, TRIALS // 2, 100):
        table = {"system": np.arange(len(group)) // sizes.sum(), "group": group}
        table |= {"label": np.ones(len(group), int)}
        table |= {"prediction": 1 * (random.random(len(group)) < chances)}
        gaps = score(table, "accuracy", slice="group").gap_list
        covered += [each.ci_low <= gap <= each.ci_high for each in gaps]
    title = f"Coverage of a gap of {gap} over {slices} slices"
    return Figure(title, 100 * np.mean(covered), "%", 92, note=f"{len(covered):,} trials")


def _night(level: float, passed: list[pl.DataFrame], random: np.random.Generator) -> Result:
    return _evaluate(random.normal(level, 0.1, ROWS), passed, NIGHTLY)


def _evaluate(
    errors: np.ndarray,
    passed: list[pl.DataFrame],
    settings: Scoring,
    superseded: dict[str, int] | None = None,
) -> Result:
    """The pipeline, with the history in memory."""
    dataset = open_frame({"target": 0 * errors, "prediction": errors}, settings)
    history = pl.concat(passed[-DRIFT_DAYS:]) if passed else None
    baseline = StoredBaseline(history=history, superseded=superseded or {}) if passed else None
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
