"""Runs on threads and on Dask, with S3, in each of which one process is killed at a random moment.

What a disturbed run publishes must be right, and if it fails the same settings must then finish.
"""

import logging
import multiprocessing
import os
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from itertools import count, islice
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import polars as pl

from benchmarks.measuring import SCALE, Figure
from benchmarks.slow_store import weed
from saiten.flows.run import run_evaluation
from saiten.infra.deploy import services
from saiten.infra.storage.files import Folder
from saiten.metrics import SaitenError, score
from saiten.tasks.settings.run import Settings
from saiten.tasks.store.runs import RunStore

RUNS = max(1, round(50 * SCALE))
FILES, ROWS = 4, 250
SCORING: dict[str, Any] = {"metrics": ["rmse", "pearson", "spearman"], "slice": ["domain"]}
VICTIMS = {
    "threads": {"driver": 9, "S3 server": 1},
    "Dask": {"driver": 4, "worker": 4, "S3 server": 1, "scheduler": 1},
}
"""For each executor, how often each process is chosen."""
ROOT = Folder(f"s3://{services.BUCKET}")
_CLEAR_FAILURE = 3
_IMPORTS = (
    *("s3fs", "saiten.infra.dask"),
    *("saiten.infra.jit", "saiten.metrics.ranks.spearman"),
)


class Stack(ExitStack):
    def start(self, folder: Path) -> None:
        self.s3 = self.enter_context(services.s3(folder / "s3", weed(), "bench", "bench-secret"))
        self.enter_context(patch.dict(os.environ, self.s3.environment))
        self.scheduler = self.enter_context(services.scheduler(folder / "scheduler", {}))
        self.address = self.scheduler.environment["SCHEDULER"]
        pool = services.workers(folder / "workers", self.address, "--workers=2", {})
        self.workers = self.enter_context(pool)

    def strike(self, victim: str, driver: BaseProcess, dice: random.Random) -> None:
        """Services come back, as they would under Compose or Kubernetes."""
        if victim == "driver":
            driver.kill()
        elif victim == "worker":
            dice.choice(self.workers.process.children()).kill()
        else:
            for service in [self.s3] if victim == "S3 server" else [self.scheduler, self.workers]:
                service.stop()
                service.start()


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder, Stack() as stack:
        stack.start(Path(folder))
        for executor, victims in VICTIMS.items():
            yield from disturb(stack, executor, victims, RUNS)


def disturb(stack: Stack, executor: str, victims: Mapping[str, int], runs: int) -> Iterator[Figure]:
    dice, outcomes = random.Random(0), Counter[str]()
    expected = score(_write_input(), **SCORING).scores
    drivers = _in_mid_run(executor, stack.address if executor == "Dask" else None, dice)
    for number, (driver, settings) in enumerate(islice(drivers, runs)):
        [victim] = dice.choices(list(victims), list(victims.values()))
        outcomes[victim] += 1
        stack.strike(victim, driver, dice)
        driver.join()
        print(f"Run {number + 1}: {victim} struck, status {driver.exitcode}", file=sys.stderr)
        outcomes["unclear"] += driver.exitcode == 1
        if driver.exitcode:
            outcomes["run again"] += 1
            outcomes["reused"] += run_evaluation(Settings.parse(settings)).work["reused"]
        outcomes["right"] += _all_right(RunStore.at(settings["out"]), expected)
    hits = ", ".join(f"{victim} {outcomes[victim]}" for victim in victims)
    again = f"{outcomes['run again']} ran again and reused {outcomes['reused']} checkpoints"
    name, note = f"Disturbed runs on {executor}", f"struck in mid-run: {hits}; {again}"
    yield Figure(f"{name} with right scores", outcomes["right"], "runs", runs, note=note)
    yield Figure(f"{name} that ended in a traceback", outcomes["unclear"], "runs", at_most=0)


def _write_input() -> pl.DataFrame:
    numbers, size = np.random.default_rng(0), FILES * ROWS
    truth = numbers.normal(size=size)
    frame = pl.DataFrame({"id": np.arange(size), "target": truth}).with_columns(
        prediction=truth + numbers.normal(size=size), domain=numbers.choice(["a", "b"], size)
    )
    for number, rows in enumerate(frame.iter_slices(ROWS)):
        ROOT.write(f"input/{number}.jsonl", rows.write_ndjson().encode())
    return frame


def _in_mid_run(
    name: str, scheduler: str | None, dice: random.Random
) -> Iterator[tuple[BaseProcess, dict[str, Any]]]:
    """Drivers at a random moment of their work. One that finishes first only times the next."""
    seconds = None
    for number in count():
        out = ROOT / f"{name}-{number}"
        places = {"input": ROOT.locate("input"), "out": out.url, "scheduler": scheduler}
        settings = {**places, **SCORING, "per_row": True}
        driver, start = _started(settings, out), time.monotonic()
        driver.join(seconds and dice.uniform(0, seconds))
        if driver.is_alive():
            yield driver, settings
        elif driver.exitcode:
            raise AssertionError("An undisturbed run failed.")
        else:
            seconds = time.monotonic() - start


def _started(settings: dict[str, Any], out: Folder) -> BaseProcess:
    """A driver that has begun to write. It is forked with its imports done, to save time."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, *_IMPORTS])
    driver = context.Process(target=_drive, args=(settings,))
    driver.start()
    while driver.is_alive() and not out.names("_scratch"):
        time.sleep(0.2)
    return driver


def _drive(settings: dict[str, Any]) -> None:
    logging.disable(logging.ERROR)
    try:
        run_evaluation(Settings.parse(settings))
    except SaitenError as error:
        print(error, file=sys.stderr)
        sys.exit(_CLEAR_FAILURE)


def _all_right(results: RunStore, expected: pl.DataFrame) -> bool:
    """Whether there is a run, and every run has the expected scores and all of its rows."""

    def numbers(scores: pl.DataFrame) -> np.ndarray:
        return scores.sort("metric", "slice")["value", "ci_low", "ci_high", "rows"].to_numpy()

    runs = results.history(slices=True).partition_by("run_id", as_dict=True)
    for (run_id,), scores in runs.items():
        with results.rows(run_id) as rows:
            if rows is None or len(rows.read(["id"])["id"].unique()) != FILES * ROWS:
                return False
        if not np.allclose(numbers(scores), numbers(expected), rtol=0, atol=1e-9):
            return False
    return bool(runs)
