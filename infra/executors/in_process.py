"""An executor and a store that live in this process."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from saiten.infra.executor import ANYWHERE, FAN_IN, Executor, Job, Store
from saiten.infra.gpus import visible_gpus
from saiten.infra.progress import report_progress
from saiten.infra.threads import map_on_threads


class MemoryStore:
    def __init__(self) -> None:
        self._blobs: dict[str, Any] = {}

    def write(self, name: str, data: bytes | memoryview) -> None:
        self.keep(name, memoryview(data))

    def read(self, name: str, start: int | None = None, end: int | None = None) -> bytes:
        return bytes(self.kept(name)[start:end])

    def keep(self, name: str, value: object) -> None:
        """Hold something as it is, which spares turning it into bytes and back."""
        self._blobs[name] = value

    def kept(self, name: str) -> Any:
        if name not in self._blobs:
            raise FileNotFoundError(name)
        return self._blobs[name]

    def names(self, folder: str) -> list[str]:
        # The copy is taken in one step, while other threads may be writing.
        return sorted(name for name in self._blobs.copy() if name.startswith(f"{folder}/"))

    def delete(self, name: str) -> None:
        for blob in [name, *self.names(name)]:
            self._blobs.pop(blob, None)


@dataclass
class InProcessExecutor(Executor):
    """Runs one job after another, and merges in the same tree as a cluster."""

    scratch: Store = field(default_factory=MemoryStore)
    cache: Store | None = None
    threads: int = 1
    """How many tasks run at once. Those that are serial or use a GPU always run one by one."""

    def has_gpu(self) -> bool:
        return bool(visible_gpus())

    def run(self, *jobs: Job[Any, Any]) -> list[Any]:
        return [self._reduce(job) for job in jobs]

    def _reduce(self, job: Job[Any, Any]) -> Any:
        count = len(job.items)
        threads = min(self.threads, count) if job.placement == ANYWHERE else 1

        def counted(outcomes: Iterator[Any]) -> Iterator[Any]:
            for done in range(count):
                report_progress(job.label, done, count)
                yield next(outcomes)

        with closing(map_on_threads(job.task, job.items, threads)) as outcomes:
            merged = _merge_in_tree(job, counted(outcomes), count)
        report_progress(job.label, count, count)
        return merged


def _merge_in_tree(job: Job[Any, Any], outcomes: Iterator[Any], count: int) -> Any:
    """Merge the next `count` outcomes, holding no more than `FAN_IN` for each level."""
    if count == 1:
        return next(outcomes)
    span = 1
    while span * FAN_IN < count:
        span *= FAN_IN
    sizes = [min(span, count - start) for start in range(0, count, span)]
    return job.merge([_merge_in_tree(job, outcomes, size) for size in sizes])
