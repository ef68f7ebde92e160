"""Runs jobs on a Dask cluster.

Each batch of a job's items is a future, and their outcomes are merged on the workers.
"""

import pickle
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

import cloudpickle
from distributed import Client, Future, KilledWorker
from distributed.client import ClosedClientError, FutureCancelledError

from saiten.infra.briefing import Briefing
from saiten.infra.cluster import Cluster, SchedulerLost, WorkerPool
from saiten.infra.errors import RunError
from saiten.infra.executor import ANYWHERE, FAN_IN, Executor, Job, Store, report_progress
from saiten.infra.platforms import version
from saiten.infra.quoting import private
from saiten.infra.threads import InProcessExecutor
from saiten.infra.workers import GPU, cluster_timeout, run_task

_WATCH_SECONDS = 1.0
_BATCH_SIZES = (FAN_IN**2, FAN_IN)
"""Powers of the fan-in, so that a batch is a whole branch of the tree of merges."""
_LEAST_BATCHES, _BATCHES_PER_THREAD = 64, 8
"""Enough for the workers to finish together, and for an adaptive cluster to grow."""


@dataclass
class DaskExecutor(Executor):
    """Runs the jobs of one call side by side, each as a `_Tree` of futures."""

    cluster: Cluster
    scratch: Store
    kept: Store | None = None
    backlog: int = 0
    """How many tasks may wait beyond two for each worker. An adaptive cluster grows to fit them."""
    driver: Executor | None = None
    """Stands in where tasks need scratch storage, if the workers share none."""
    briefing: Briefing | None = None

    def with_scratch(self) -> Executor:
        return self.driver or self

    def has_gpu(self) -> bool:
        return bool(self.cluster.pool().gpu)

    def run(self, *jobs: Job[Any, Any]) -> list[Any]:
        return self._run(jobs, batched=True)

    def _run(self, jobs: Sequence[Job[Any, Any]], batched: bool) -> list[Any]:
        """Only a few tasks for each worker exist at a time, so memory does not grow with items."""
        finished: SimpleQueue[tuple[_Tree, int, int]] = SimpleQueue()
        watch, briefing = _Watch(self.cluster), pickle.dumps(self.briefing)

        def plant(job: Job[Any, Any]) -> _Tree:
            size = _batch_size(job, watch.pool) if batched else 1
            on_gpu = job.placement.gpu != "no" and bool(watch.pool.gpu)
            return _Tree(job, size, on_gpu, briefing, self.cluster.client, finished)

        trees = list(map(plant, jobs))
        try:
            while not all(tree.complete for tree in trees):
                watch.check(needs_gpu := any(t.on_gpu and not t.complete for t in trees))
                for index, tree in enumerate(trees):
                    if tree.is_stuck(watch):
                        tree.release()
                        trees[index] = plant(tree.job)
                for tree in (tree for tree in trees if not tree.complete):
                    tree.submit(watch.pool, self.backlog, spare_gpus=needs_gpu)
                    report_progress(tree.job.label, tree.done * tree.size, len(tree.job.items))
                try:
                    tree, level, index = finished.get(timeout=_WATCH_SECONDS)
                except Empty:
                    continue
                if tree in trees:
                    tree.advance(level, index)
            report_progress("", 0, 0)
            return [tree.outcome for tree in trees]
        except (ClosedClientError, FutureCancelledError) as error:
            raise SchedulerLost from error
        except KilledWorker as error:
            self.cluster.pool()  # by the time of its answer, every failure has been reported
            suspects = [job for tree in trees for job in tree.suspects(error)]
            deaths = error.allowed_failures + 1
        finally:
            for tree in trees:
                tree.release()
        raise self._blame(suspects, deaths)

    def _blame(self, suspects: list[Job[Any, Any]], deaths: int) -> RunError:
        """Dask also blames the tasks that were only waiting on a worker, so each is tried alone."""
        items = [item for suspect in suspects for item in suspect.items]
        if len(items) > 1:
            for suspect in suspects:
                self._run([suspect], batched=False)
        what = private(f"The task for {items[0]}", "A task") if len(items) == 1 else "This run"
        return RunError(
            f"{what} has killed {deaths} workers in a row, probably by running out of memory. "
            "Lower --partition-rows, or give the workers more."
        )


def _batch_size(job: Job[Any, Any], pool: WorkerPool) -> int:
    """A future costs the driver and the scheduler some milliseconds, however little it does."""
    if job.placement.overlap and pool.gpu:
        # Only the items of one batch overlap. Several GPUs need enough batches to finish together.
        return FAN_IN if len(job.items) > 4 * FAN_IN * (len(pool.gpu) - 1) else 1
    batches = max(_LEAST_BATCHES, _BATCHES_PER_THREAD * pool.threads)
    sizes = _BATCH_SIZES if job.placement == ANYWHERE else ()
    return next((size for size in sizes if size * batches <= len(job.items)), 1)


def _run_batch(job: Job[Any, Any], items: Sequence[Any]) -> Any:
    return InProcessExecutor().run(replace(job, items=items))[0]


@dataclass(eq=False)
class _Tree:
    """One job in flight. Level 0 holds the batches' futures, and each level above their merges."""

    job: Job[Any, Any]
    size: int
    """How many items a batch has."""
    on_gpu: bool
    briefing: bytes
    client: Client
    finished: "SimpleQueue[tuple[_Tree, int, int]]"
    submitted: int = 0
    done: int = 0
    complete: bool = False
    outcome: Any = None
    _futures: dict[tuple[int, int], Future] = field(default_factory=dict)
    _ready: set[tuple[int, int]] = field(default_factory=set)
    _only: dict[str, Any] = field(default_factory=dict)
    """While some workers are avoided, what holds a task to the others."""
    _allowed: set[frozenset[str]] = field(default_factory=set)
    """Each set of workers that a task has been held to."""

    def __post_init__(self) -> None:
        self._name = f"{self.job.label.lower().replace(' ', '_')}-{uuid.uuid4().hex}"
        self._batches = -(-len(self.job.items) // self.size)
        task = partial(_run_batch, replace(self.job, items=()))
        self._task, self._merge = map(cloudpickle.dumps, (task, self.job.merge))

    def submit(self, pool: WorkerPool, backlog: int, spare_gpus: bool) -> None:
        window = 1 if self.job.placement.serial else 2 * max(1, pool.threads) + backlog
        where: dict[str, Any] = {}
        if self.on_gpu:
            where = {"resources": {GPU: 1}}
        elif spare_gpus and pool.cpu:
            where = {"workers": pool.cpu, "allow_other_workers": True}
        if pool.avoided or self._only:
            if not (allowed := pool.gpu if self.on_gpu else [*pool.cpu, *pool.gpu]):
                return
            self._allowed.add(frozenset(allowed))
            self._only = {"workers": allowed, "allow_other_workers": False}
        while self.submitted < min(self._batches, self.done + window):
            batch = cloudpickle.dumps(self._batch(self.submitted))
            self._start(0, self.submitted, self._task, batch, **where)
            self.submitted += 1

    def is_stuck(self, watch: "_Watch") -> bool:
        """Whether it waits for a silent worker, or for workers that have all gone."""
        present = {*watch.pool.cpu, *watch.pool.gpu}
        is_held_up = self._name in watch.held_up or any(map(present.isdisjoint, self._allowed))
        return is_held_up and not self.complete

    def advance(self, level: int, index: int) -> None:
        """Take note of a finished future, and start the merge that was waiting for it."""
        future = self._futures[level, index]
        width = -(-self._batches // FAN_IN**level)
        if future.status in ("error", "cancelled") or width == 1:
            self._collect(future, level, index)
            return
        self.done += level == 0
        self._ready.add((level, index))
        parent = index // FAN_IN
        siblings = [(level, p) for p in range(parent * FAN_IN, min(width, (parent + 1) * FAN_IN))]
        if self._ready.issuperset(siblings):
            self._ready.difference_update(siblings)
            parts = [self._futures.pop(sibling) for sibling in siblings]
            if len(parts) > 1:
                self._start(level + 1, parent, self._merge, parts, priority=level + 1)
            else:
                self._futures[level + 1, parent] = future
                self.advance(level + 1, parent)

    def suspects(self, error: KilledWorker) -> list[Job[Any, Any]]:
        """A job for each batch that failed when the workers died."""
        failed = {future.key for future in self._futures.values() if future.status == "error"}
        return [
            replace(self.job, items=self._batch(index))
            for name, level, index in sorted({error.task, *failed})
            if (name, level) == (self._name, 0)
        ]

    def release(self) -> None:
        """Dask cancels the tasks that nobody waits for."""
        for future in self._futures.values():
            future.release()
        self._futures.clear()

    def _batch(self, index: int) -> Sequence[Any]:
        return self.job.items[index * self.size : (index + 1) * self.size]

    def _start(self, level: int, index: int, function: bytes, argument: Any, **how: Any) -> None:
        self._futures[level, index] = self.client.submit(
            run_task,
            version(),
            self.briefing,
            function,
            argument,
            key=(self._name, level, index),
            **how | self._only,
        )
        self._await(level, index)

    def _await(self, level: int, index: int) -> None:
        self._futures[level, index].add_done_callback(
            lambda _: self.finished.put((self, level, index))
        )

    def _collect(self, future: Future, level: int, index: int) -> None:
        try:
            self.outcome = pickle.loads(future.result(timeout=cluster_timeout()))
            self.complete = True
        except OSError as error:
            if future.status == "error":  # the task's own
                raise
            if not isinstance(error, TimeoutError):
                raise SchedulerLost from error
            self._await(level, index)  # its worker died with it, and it is being made again


class _Watch:
    """Notices a scheduler or workers that have gone, where Dask would wait for ever."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self.pool = cluster, cluster.pool()
        self.held_up: set[str] = set()
        """The names of the trees that have a task or an outcome on a silent worker."""
        self._checked = self._had_workers = time.monotonic()

    def check(self, needs_gpu: bool) -> None:
        if (now := time.monotonic()) - self._checked < _WATCH_SECONDS:
            return
        self.pool, self._checked = self._cluster.pool(), now
        keys = self._cluster.keys_on(self.pool.avoided) if self.pool.avoided else ()
        self.held_up = {key[0] for key in keys}
        if self.pool.gpu if needs_gpu else self.pool.threads:
            self._had_workers = now
        elif now - self._had_workers > cluster_timeout():
            raise RunError(
                f"The cluster has had no {'GPU ' if needs_gpu else ''}workers for "
                f"{cluster_timeout():g} s. Start some with `saiten worker`, and run again."
            )
