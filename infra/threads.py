"""Runs jobs on this process's threads. The kernels, Arrow and Polars all release the GIL."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

from saiten.infra.executor import (
    ANYWHERE,
    FAN_IN,
    OVERLAPPING,
    Executor,
    Job,
    Store,
    report_progress,
)
from saiten.infra.gpus import visible_gpus

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
_AHEAD = 4
"""How many outcomes for each thread may wait behind a slow task."""
WAITING = 32
"""How many threads wait for storage at once."""
_interrupted: ContextVar[threading.Event | None] = ContextVar("interrupted", default=None)
"""In a task's thread, the flag that Ctrl-C sets."""


def usable_cores() -> int:
    """A container's CPU quota is read only once, but the affinity may change."""
    cores = _granted_cores()
    return min(cores, len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else cores


@cache
def _granted_cores() -> int:
    import loky

    return int(loky.cpu_count())


def map_on_threads(
    task: Callable[[Item], Outcome], items: Iterable[Item], threads: int
) -> Generator[Outcome, None, None]:
    """The outcomes in order, so the error that is raised is that of the first bad item.

    No task is still running once the generator has ended or been closed.
    """
    if threads == 1:
        yield from map(task, items)
        return
    interrupted = _interrupted.get() or threading.Event()  # a task's own threads share its flag
    pool = ThreadPoolExecutor(threads, "saiten", _interrupted.set, (interrupted,))
    pending = deque[Future[Outcome]]()
    try:
        for item in items:
            pending.append(pool.submit(task, item))
            if len(pending) >= _AHEAD * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except KeyboardInterrupt:
        interrupted.set()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def map_waiting(task: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    """For tasks that mostly wait for storage, and so gain from more threads than cores."""
    return list(map_on_threads(task, items, WAITING if len(items) > 1 else 1))


def stop_if_interrupted() -> None:
    """End the calling task if the run got Ctrl-C, which Python gives to the main thread alone.

    Storage calls this before each request, so a long task stops at its next read or write.
    """
    if (interrupted := _interrupted.get()) and interrupted.is_set():
        raise KeyboardInterrupt


class MemoryStore:
    """A `Store` for tasks that all run in this process."""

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
    kept: Store | None = None
    threads: int = 1
    """How many tasks run at once. A job with a placement of its own follows that instead."""

    def has_gpu(self) -> bool:
        return bool(visible_gpus())

    def run(self, *jobs: Job[Any, Any]) -> list[Any]:
        return [self._reduce(job) for job in jobs]

    def _reduce(self, job: Job[Any, Any]) -> Any:
        count = len(job.items)
        threads = self.threads if job.placement == ANYWHERE else 1
        threads = min(OVERLAPPING if job.placement.overlap else threads, count)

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
