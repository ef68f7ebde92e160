"""A cluster, a store and partitions that live in this process."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from saiten.metrics.contract.cluster import Cluster, Job, Progress, Store
from saiten.metrics.devices import visible_gpus

FAN_IN = 8
"""How many outcomes one merge takes."""


class MemoryStore:
    def __init__(self) -> None:
        self._blobs: dict[str, memoryview] = {}

    def write(self, name: str, data: bytes | memoryview) -> None:
        self._blobs[name] = memoryview(data)

    def read(self, name: str, start: int | None = None, end: int | None = None) -> bytes:
        if name not in self._blobs:
            raise FileNotFoundError(name)
        return bytes(self._blobs[name][start:end])

    def names(self, folder: str) -> list[str]:
        return sorted(name for name in self._blobs if name.startswith(f"{folder}/"))

    def delete(self, name: str) -> None:
        for blob in [name, *self.names(name)]:
            self._blobs.pop(blob, None)


@dataclass
class InProcess(Cluster):
    """Runs one task after another, and merges in the same tree as a real cluster."""

    scratch: Store = field(default_factory=MemoryStore)
    cache: Store | None = None
    progress: Progress = lambda label, done, total: None

    def has_gpu(self) -> bool:
        return bool(visible_gpus())

    def run(self, *jobs: Job[Any, Any]) -> list[Any]:
        return [self._reduce(job, range(len(job.items))) for job in jobs]

    def _reduce(self, job: Job[Any, Any], places: range) -> Any:
        if len(places) == 1:
            self.progress(job.label, places[0], len(job.items))
            return job.task(job.items[places[0]])
        span = 1
        while span * FAN_IN < len(places):
            span *= FAN_IN
        starts = range(0, len(places), span)
        return job.merge([self._reduce(job, places[start : start + span]) for start in starts])


@dataclass(frozen=True)
class TablePartition:
    table: pa.Table
    start: int
    """The position of its first row in the whole table."""
    key: str = ""

    @property
    def rows(self) -> int:
        return self.table.num_rows

    def read(self, columns: Sequence[str]) -> pa.Table:
        return self.table.select(columns)

    def locate(self, row: int) -> str:
        return f"Row {self.start + row} (counting from 0)"
