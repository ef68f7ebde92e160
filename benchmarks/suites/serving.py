"""What thirty served evaluations cost beside one, while they wait for their schedules."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.measuring import Figure

_IDLE_SECONDS = 25
"""Enough for the runner to poll twice, and for the server to schedule the first runs."""


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        one, thirty = (_idle_bytes(Path(folder), count) for count in (1, 30))
    note = f"{thirty / 1e6:,.0f} MB against {one / 1e6:,.0f} MB, with the embedded Prefect server"
    yield Figure("Memory of thirty served evaluations", thirty / one, "×", at_most=1.5, note=note)


def _idle_bytes(folder: Path, count: int) -> int:
    """The resident memory of `saiten serve` and of the processes that it starts."""
    (files := folder / str(count)).mkdir()
    for number in range(count):
        settings = "input: '{date}.csv'\nmetrics: mae\nout: out\nschedule: 0 3 29 2 *\n"
        (files / f"evaluation-{number}.yaml").write_text(settings)
    environment = {key: value for key, value in os.environ.items() if "PREFECT" not in key}
    environment["PREFECT_HOME"] = str(files / "prefect")
    command = [sys.executable, "-m", "saiten.flows.cli", "serve", str(files)]
    with psutil.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as served:
        try:
            for _ in range(count):
                next(line for line in served.stderr if line.startswith("Serving"))
            time.sleep(_IDLE_SECONDS)
            family = [served, *served.children(recursive=True)]
            return sum(process.memory_info().rss for process in family)
        finally:
            served.terminate()
