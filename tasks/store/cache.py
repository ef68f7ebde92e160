"""What runs leave under `--out` beside their results: checkpoints and cached rows, and how they
are cleaned up.
"""

import json
import time
import zlib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from pydantic import ByteSize, TypeAdapter, ValidationError

from saiten.infra.errors import InputError
from saiten.infra.executor import Store
from saiten.infra.row_cache import ROWS
from saiten.infra.threads import map_waiting
from saiten.tasks.plan.plan import Plan
from saiten.tasks.result import RUN_ID
from saiten.tasks.store.index import INDEX, Entry
from saiten.tasks.store.runs import CACHE, PUBLISHING, SCRATCH, RunStore

_CHECKPOINTS = "checkpoints"
_QUIET_SECONDS = 86_400
"""A run that has written within this time may still be going."""


@dataclass(frozen=True)
class StoredCheckpoints:
    """Implements `Checkpoints`. A file is a checksum, a line of the blobs' sizes, and the blobs."""

    store: Store

    def save(self, key: str, blobs: Sequence[bytes | memoryview]) -> None:
        body = b"".join([json.dumps([len(blob) for blob in blobs]).encode(), b"\n", *blobs])
        self.store.write(f"{_CHECKPOINTS}/{key}", _checksum(key, body) + body)

    def load(self, key: str) -> list[bytes] | None:
        try:
            data = self.store.read(f"{_CHECKPOINTS}/{key}")
        except FileNotFoundError:
            return None
        if _checksum(key, memoryview(data)[4:]) != data[:4]:
            return None
        blobs, start = [], data.index(b"\n", 4) + 1
        for size in json.loads(data[4:start]):
            blobs.append(data[start : start + size])
            start += size
        return blobs


def checkpoints_for(plan: Plan, store: Store) -> StoredCheckpoints | None:
    """None if the row cache holds all that is costly.

    Such a run has thousands of small partitions. Their checkpoints would take several requests
    each, and save less time than those take.
    """
    plugins = plan.plugins()
    costly = [s for s in plan.statistics if s.partition_rows or s.author() in plugins]
    if costly and all(statistic.caches_rows for statistic in costly):
        return None
    return StoredCheckpoints(store)


def _checksum(key: str, body: bytes | memoryview) -> bytes:
    """It covers the key, so that a sound file under the wrong name counts as damaged."""
    return zlib.crc32(body, zlib.crc32(key.encode())).to_bytes(4)


def remove_leftovers(results: RunStore, days: float) -> tuple[int, int]:
    """Removes old checkpoints and what abandoned runs left, and returns how many of each.

    Results and cached rows are never touched.
    """
    root, now = results.root, time.time()
    cutoff = now - days * 86_400
    checkpoints = root.listing(f"{CACHE}/{_CHECKPOINTS}")
    old = [name for name, file in checkpoints.items() if file.modified <= cutoff]
    map_waiting(root.delete, old)
    dead = _last_active_before(results, min(cutoff, now - _QUIET_SECONDS))
    indexed = root.names(INDEX)
    finished = set(results.run_ids())  # listed last, so that a run that ends meanwhile is in it
    for run_id in dead:
        if run_id not in finished:
            results.remove_unfinished(run_id)
        results.scratch(run_id).delete("")
        root.delete(f"{SCRATCH}/{run_id}{PUBLISHING}")
    entries = filter(None, map(Entry.parse, indexed))
    map_waiting(root.delete, [entry.file_name for entry in entries if entry.run_id not in finished])
    return len(old), len(dead)


def parse_size(text: str) -> int:
    """The bytes that a size with a unit means. A bare number might be a slip, except for 0.

    >>> parse_size("1.5GB"), parse_size("2 MiB"), parse_size("0")
    (1500000000, 2097152, 0)
    """
    with suppress(ValidationError):
        size = int(TypeAdapter(ByteSize).validate_python(text))
        if text.strip() == "0" or text.strip()[-1].isalpha():
            return size
    raise InputError(f"{text!r} is no size. Give it with a unit, as in 500MB or 2GB.")


def trim_row_cache(results: RunStore, limit: int) -> tuple[int, int]:
    """Removes packs until the row cache fits in `limit` bytes. Returns the bytes removed and left.

    The metric that has gone unused the longest loses its packs first, and of those the oldest.
    """
    files = results.root.listing(f"{CACHE}/{ROWS}")
    folders = {name: name.rpartition("/")[0] for name in files}
    last_use: dict[str, float] = {}
    for name, file in files.items():
        last_use[folders[name]] = max(file.modified, last_use.get(folders[name], 0))
    total = left = sum(file.size for file in files.values())
    removed = []
    for name in sorted(files, key=lambda name: (last_use[folders[name]], files[name].modified)):
        if left > limit:
            removed.append(name)
            left -= files[name].size
    map_waiting(results.root.delete, removed)
    return total - left, left


def _last_active_before(results: RunStore, moment: float) -> list[str]:
    """The runs whose scratch files were all written before `moment`.

    Only a run that was cut off leaves any. One without them is somebody's result, even if its file
    in `scores/` has been moved or has not been copied here yet.
    """
    writes = defaultdict(list)
    for name, file in results.root.listing(SCRATCH).items():
        writes[name.split("/")[1].removesuffix(PUBLISHING)].append(file.modified)
    return [run for run, times in writes.items() if RUN_ID.fullmatch(run) and max(times) <= moment]
