"""Removes old checkpoints and what abandoned runs left. Results and verdicts are never touched."""

import time
from collections import defaultdict

from saiten.metrics.engine import checkpoints
from saiten.metrics.result import RUN_ID
from saiten.tasks.results.store import CACHE, ROWS, RUNS, SCRATCH, Results

_QUIET_SECONDS = 3600
"""A run that has written within this time may still be going."""


def clean(results: Results, days: float) -> tuple[int, int]:
    """How many checkpoints and how many runs' remains were removed."""
    root, cutoff = results.root, time.time() - days * 86_400
    ages = root.modified(f"{CACHE}/{checkpoints.FOLDER}")
    old = [name for name, written in ages.items() if written <= cutoff]
    remains: dict[str, dict[str, float]] = defaultdict(dict)
    for folder in (SCRATCH, RUNS, ROWS):
        for name, written in root.modified(folder).items():
            entry = name.split("/")[1]
            place, run_id = f"{folder}/{entry}", entry.removesuffix(".parquet")
            remains[run_id][place] = max(written, remains[run_id].get(place, 0))
    finished = set(results.run_ids())  # listed last, so that a run that ends meanwhile is in it
    abandoned = {
        run_id: [place for place in places if run_id not in finished or place.startswith(SCRATCH)]
        for run_id, places in remains.items()
        if RUN_ID.fullmatch(run_id)
        and max(places.values()) <= min(cutoff, time.time() - _QUIET_SECONDS)
    }
    for name in [*old, *(place for places in abandoned.values() for place in places)]:
        root.delete(name)
    return len(old), sum(map(bool, abandoned.values()))
