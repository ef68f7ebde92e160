"""Races and whole-command measurements. A suite is a module whose `run` yields figures."""

import gc
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

DATA = Path(os.environ.get("SAITEN_DATA", Path(__file__).parents[2] / "shared" / "data"))
SCALE = float(os.environ.get("SAITEN_BENCH_SCALE", 1))
"""Shrinks the large benchmarks, to try them out."""


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None
    note: str = ""

    @property
    def met(self) -> bool:
        high_enough = self.at_least is None or self.value >= self.at_least
        return high_enough and (self.at_most is None or self.value <= self.at_most)


@contextmanager
def one_core() -> Iterator[None]:
    """Pin every thread of this process to one core."""
    cores = os.sched_getaffinity(0)

    def pin(chosen: set[int]) -> None:
        for thread in Path("/proc/self/task").iterdir():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), chosen)

    pin({max(cores)})
    try:
        yield
    finally:
        pin(cores)


def cpu_seconds(work: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    """The least CPU time of some calls on one core, and what the last returned.

    Older objects are hidden from the garbage collector. Else a peer that makes many objects would
    be charged for searches through every library and dataset that the benchmark has loaded.
    """
    best, outcome = math.inf, None
    with one_core():
        gc.freeze()
        for _ in range(repeats):
            start = time.process_time()
            outcome = work()
            best = min(best, time.process_time() - start)
        gc.unfreeze()
    return best, outcome


def race(
    name: str,
    rows: int,
    ours: Callable[[], Sequence[float]],
    theirs: Callable[[], Sequence[float]],
    *,
    at_least: float | None = None,
    tolerance: float | None = 1e-9,
    repeats: tuple[int, int] = (5, 1),
) -> Figure:
    """How many times faster `ours` is. Both return their scores, which must agree.

    `tolerance` is None for a peer that computes a slightly different metric. A slow peer runs
    once by default, as a repeat would be served from its cache of tokenised sentences. Our runs
    come before and after each of the peer's, because a shared machine's speed drifts.
    """
    ours()  # loads the kernels
    turn = math.ceil(repeats[0] / (repeats[1] + 1))
    (our_time, our_scores), their_time = cpu_seconds(ours, turn), math.inf
    for _ in range(repeats[1]):
        seconds, their_scores = cpu_seconds(theirs, 1)
        their_time, our_time = min(their_time, seconds), min(our_time, cpu_seconds(ours, turn)[0])
    for mine, other in zip(our_scores, their_scores, strict=True):
        if tolerance is not None and not abs(mine - other) <= tolerance:
            raise AssertionError(f"{name}: {our_scores} is not {their_scores}")
    note = f"{rows / our_time:,.0f} against {rows / their_time:,.0f} rows/s on {rows:,} rows"
    return Figure(name, their_time / our_time, "×", at_least=at_least, note=note)


def wall_seconds(repeats: int, module: str, *arguments: object, cwd: Path | None = None) -> float:
    """The least wall-clock time of some runs of a Python program."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        command = [sys.executable, "-m", module, *map(str, arguments)]
        subprocess.run(command, check=True, capture_output=True, cwd=cwd)
        times.append(time.perf_counter() - start)
    return min(times)


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_gb: float
    """The most resident memory that any one process had."""
    driver_gb: float
    result: dict[str, Any]


def run_score(*arguments: object) -> Usage:
    """Run `saiten score ... --json`, start-up included."""
    import psutil

    command = [sys.executable, "-m", "saiten.flows.cli", "score", *map(str, arguments), "--json"]
    peaks: dict[int, int] = {}
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        driver = psutil.Popen(command, stdout=output)
        while driver.poll() is None:
            with suppress(psutil.Error, OSError):
                for process in [driver, *driver.children(recursive=True)]:
                    peaks[process.pid] = max(peaks.get(process.pid, 0), high_water(process.pid))
            with suppress(psutil.TimeoutExpired):
                driver.wait(0.5)
        seconds = time.perf_counter() - start
        if driver.returncode:
            raise subprocess.CalledProcessError(driver.returncode, command)
        output.seek(0)
        return Usage(seconds, max(peaks.values()) / 1e9, peaks[driver.pid] / 1e9, json.load(output))


def high_water(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((1024 * int(line.split()[1]) for line in lines if line.startswith("VmHWM")), 0)
