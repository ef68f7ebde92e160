"""Runs tasks on this process's threads. The kernels, Arrow and Polars all release the GIL."""

import ctypes
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
_AHEAD = 4
"""How many outcomes for each thread may wait behind a slow task."""
_WAITING = 16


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
    busy: set[int] = set()

    def run(item: Item) -> Outcome:
        busy.add(threading.get_ident())
        try:
            return task(item)
        finally:
            busy.discard(threading.get_ident())

    pool, pending = ThreadPoolExecutor(threads, "saiten"), deque[Future[Outcome]]()
    try:
        for item in items:
            pending.append(pool.submit(run, item))
            if len(pending) >= _AHEAD * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except KeyboardInterrupt:
        pool.shutdown(wait=False, cancel_futures=True)
        for thread in busy.copy():
            _interrupt(thread)
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def map_waiting(task: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    """For tasks that mostly wait for storage, and so gain from more threads than cores."""
    return list(map_on_threads(task, items, _WAITING if len(items) > 1 else 1))


def _interrupt(thread: int) -> None:
    """Python gives Ctrl-C to the main thread alone, and a task may have minutes to go."""
    stop = ctypes.py_object(KeyboardInterrupt)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), stop)
