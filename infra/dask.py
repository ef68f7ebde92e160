"""Runs jobs on a Dask cluster: one that exists, or one that is started on loopback.

Each batch of a job's items is a future, and their outcomes are merged on the workers.
"""

import logging
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from queue import Empty, SimpleQueue
from typing import Any

import cloudpickle
import dask
from distributed import Client, Future, KilledWorker, LocalCluster
from distributed.client import ClosedClientError, FutureCancelledError

from saiten.infra.errors import InputError, RunError
from saiten.infra.executor import ANYWHERE, FAN_IN, Executor, Job, Store, report_progress
from saiten.infra.platforms import version
from saiten.infra.quoting import private
from saiten.infra.threads import InProcessExecutor
from saiten.infra.workers import (
    CLUSTER_TIMEOUT_VARIABLE,
    GPU,
    LEAN_DASK,
    LOOPBACK,
    NO_WEB_PAGES,
    Workers,
    cluster_timeout,
    new_pem,
    run_task,
    security_from,
)

_LOCAL_START_SECONDS = 120
_GOODBYE_SECONDS = 5
_WATCH_SECONDS = 1.0
_BATCH_SIZES = (FAN_IN**2, FAN_IN)
"""Powers of the fan-in, so that a batch is a whole branch of the tree of merges."""
_LEAST_BATCHES, _BATCHES_PER_THREAD = 64, 8
"""Enough for the workers to finish together, and for an adaptive cluster to grow."""


class SchedulerLost(RunError):
    @property
    def message(self) -> str:
        return "The connection to the Dask scheduler was lost. Run again once it is back."


@contextmanager
def asking_scheduler() -> Iterator[None]:
    """Report a network error within the block as the loss of the scheduler."""
    try:
        yield
    except OSError as error:
        raise SchedulerLost from error


@dataclass(frozen=True)
class WorkerPool:
    """The addresses of the workers that a scheduler has now."""

    cpu: Sequence[str]
    gpu: Sequence[str]
    threads: int

    @staticmethod
    def of(client: Client) -> "WorkerPool":
        """Dask's own `scheduler_info` would wait for ever, or answer from memory."""
        if client.status != "running":
            raise SchedulerLost
        with asking_scheduler():
            ask = client.scheduler.identity
            workers = client.sync(ask, n_workers=-1, callback_timeout=cluster_timeout())["workers"]
        gpu = [address for address, worker in workers.items() if worker["resources"].get(GPU)]
        cpu = [address for address in workers if address not in gpu]
        return WorkerPool(cpu, gpu, sum(worker["nthreads"] for worker in workers.values()))


class _Client(Client):
    def __del__(self) -> None:
        """After a failed connection, Dask's would hold up the exit for a minute."""


@contextmanager
def existing_cluster(address: str, client: Client | None = None) -> Iterator[Client]:
    """A client whose scheduler has a worker. One that the caller gives is left open."""
    with nullcontext(client) if client else _closing(_connect(address)) as connected:
        WorkerPool.of(connected)
        # An adaptive cluster has no workers until it has a task, and keeps the one with its result.
        first_task = connected.submit(int, pure=False)
        try:
            if not _await_workers(connected, 1, cluster_timeout()):
                raise RunError(
                    f"The scheduler at {address} has had no workers for {cluster_timeout():g} s. "
                    f"Start some with `saiten worker {address}`, or give a cluster that scales "
                    f"up more seconds with {CLUSTER_TIMEOUT_VARIABLE}."
                )
            yield connected
        finally:
            first_task.release()


def _connect(address: str) -> Client:
    """A `tls://` address is secured by Dask's own `distributed.comm.tls` settings."""
    try:
        with dask.config.set(LEAN_DASK):
            return _Client(address, timeout=cluster_timeout(), set_as_default=False)
    except (OSError, TimeoutError) as error:
        also = "accepts this TLS certificate" if address.startswith("tls") else "is running"
        raise RunError(
            f"No Dask scheduler answered at {address} within {cluster_timeout():g} s "
            f"({error.__cause__ or error}). Check --scheduler, and that it {also}."
        ) from error
    except (ValueError, TypeError, AssertionError, RuntimeError) as error:
        raise InputError(
            f"Cannot connect to {address}: {error}. Give --scheduler as tcp://HOST:PORT, or as "
            "tls://HOST:PORT with Dask's TLS settings."
        ) from error


@contextmanager
def local_cluster(gpus: Sequence[str | None], preload: str) -> Iterator[Client]:
    """A scheduler in this process, and a worker process for each entry of `gpus`.

    Other users can reach loopback, so they talk over TLS with a key that is made for this run.
    All of them import the module `preload` while they wait for each other.
    """
    pem = new_pem()
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(LEAN_DASK | NO_WEB_PAGES))
        cluster = LocalCluster(
            n_workers=0,
            host=LOOPBACK,
            protocol="tls://",
            security=security_from(pem),
            scheduler_port=0,
            dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
        stack.enter_context(cluster)
        workers = Workers(cluster.scheduler_address, gpus, quiet=True, preload=preload, pem=pem)
        stack.enter_context(workers.running())
        import_module(preload)
        client = stack.enter_context(_closing(Client(cluster, set_as_default=False)))
        if not _await_workers(client, len(gpus), _LOCAL_START_SECONDS):
            raise RunError(f"The local workers did not start within {_LOCAL_START_SECONDS} s.")
        yield client


@contextmanager
def _closing(client: Client) -> Iterator[Client]:
    # Unlike `with client`, this leaves the user's own default client as it is.
    try:
        yield client
    finally:
        with suppress(TimeoutError):  # a scheduler that hangs says no goodbye
            client.close(timeout=_GOODBYE_SECONDS)


def _await_workers(client: Client, count: int, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while WorkerPool.of(client).threads < count:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


@dataclass
class DaskExecutor(Executor):
    """Runs the jobs of one call side by side, each as a `_Tree` of futures."""

    client: Client
    scratch: Store
    cache: Store | None = None
    backlog: int = 0
    """How many tasks may wait beyond two for each worker. An adaptive cluster grows to fit them."""
    driver: Executor | None = None
    """Stands in where tasks need scratch storage, if the workers share none."""

    def with_scratch(self) -> Executor:
        return self.driver or self

    def has_gpu(self) -> bool:
        return bool(WorkerPool.of(self.client).gpu)

    def run(self, *jobs: Job[Any, Any]) -> list[Any]:
        return self._run(jobs, batched=True)

    def _run(self, jobs: Sequence[Job[Any, Any]], batched: bool) -> list[Any]:
        """Only a few tasks for each worker exist at a time, so memory does not grow with items."""
        finished: SimpleQueue[tuple[_Tree, int, int]] = SimpleQueue()
        watch = _Watch(self.client)
        trees = [
            _Tree(
                job,
                _batch_size(job, watch.pool) if batched else 1,
                job.placement.gpu != "no" and bool(watch.pool.gpu),
                self.client,
                finished,
            )
            for job in jobs
        ]
        try:
            while unfinished := [tree for tree in trees if not tree.complete]:
                watch.check(needs_gpu := any(tree.on_gpu for tree in unfinished))
                for tree in unfinished:
                    tree.submit(watch.pool, self.backlog, spare_gpus=needs_gpu)
                    report_progress(tree.job.label, tree.done * tree.size, len(tree.job.items))
                try:
                    tree, level, index = finished.get(timeout=_WATCH_SECONDS)
                except Empty:
                    continue
                tree.advance(level, index)
            report_progress("", 0, 0)
            return [tree.outcome for tree in trees]
        except (ClosedClientError, FutureCancelledError) as error:
            raise SchedulerLost from error
        except KilledWorker as error:
            WorkerPool.of(self.client)  # by the time of its answer, every failure has been reported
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
    batches = max(_LEAST_BATCHES, _BATCHES_PER_THREAD * pool.threads)
    sizes = _BATCH_SIZES if job.placement == ANYWHERE else ()
    return next((size for size in sizes if size * batches <= len(job.items)), 1)


def _run_batch(job: Job[Any, Any], items: Sequence[Any]) -> Any:
    return InProcessExecutor().run(replace(job, items=items))[0]


@dataclass
class _Tree:
    """One job in flight. Level 0 holds the batches' futures, and each level above their merges."""

    job: Job[Any, Any]
    size: int
    """How many items a batch has."""
    on_gpu: bool
    client: Client
    finished: "SimpleQueue[tuple[_Tree, int, int]]"
    submitted: int = 0
    done: int = 0
    complete: bool = False
    outcome: Any = None
    _futures: dict[tuple[int, int], Future] = field(default_factory=dict)
    _ready: set[tuple[int, int]] = field(default_factory=set)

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
        while self.submitted < min(self._batches, self.done + window):
            batch = cloudpickle.dumps(self._batch(self.submitted))
            self._start(0, self.submitted, self._task, batch, **where)
            self.submitted += 1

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
            function,
            argument,
            key=(self._name, level, index),
            **how,
        )
        self._await(level, index)

    def _await(self, level: int, index: int) -> None:
        self._futures[level, index].add_done_callback(
            lambda _: self.finished.put((self, level, index))
        )

    def _collect(self, future: Future, level: int, index: int) -> None:
        try:
            self.outcome = future.result(timeout=cluster_timeout())
            self.complete = True
        except OSError as error:
            if future.status == "error":  # the task's own
                raise
            if not isinstance(error, TimeoutError):
                raise SchedulerLost from error
            self._await(level, index)  # its worker died with it, and it is being made again


class _Watch:
    """Notices a scheduler or workers that have gone, where Dask would wait for ever."""

    def __init__(self, client: Client) -> None:
        self._client, self.pool = client, WorkerPool.of(client)
        self._checked = self._had_workers = time.monotonic()

    def check(self, needs_gpu: bool) -> None:
        if (now := time.monotonic()) - self._checked < _WATCH_SECONDS:
            return
        self.pool, self._checked = WorkerPool.of(self._client), now
        if self.pool.gpu if needs_gpu else self.pool.threads:
            self._had_workers = now
        elif now - self._had_workers > cluster_timeout():
            raise RunError(
                f"The cluster has had no {'GPU ' if needs_gpu else ''}workers for "
                f"{cluster_timeout():g} s. Start some with `saiten worker`, and run again."
            )
