"""The connection to a Dask cluster: one that exists, or one that is started on loopback.

Dask waits for ever for a scheduler, and for minutes for a worker. Here every question has a limit.
"""

import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any, TypeVar

import dask
from distributed import Client, LocalCluster, Scheduler, SchedulerPlugin, get_client

from saiten.infra.errors import InputError, RunError, SaitenError
from saiten.infra.storage.filesystems import FileInfo
from saiten.infra.threads import map_on_threads
from saiten.infra.workers import (
    CLUSTER_TIMEOUT_VARIABLE,
    GPU,
    LEAN_DASK,
    LOOPBACK,
    NO_WEB_PAGES,
    Workers,
    cluster_timeout,
    new_pem,
    security_from,
)

Answer = TypeVar("Answer")
log = logging.getLogger("saiten")

_LOCAL_START_SECONDS = 120
_GOODBYE_SECONDS = 5
_HEARTBEAT_SECONDS = 5
"""The longest pause between the heartbeats of a sound worker."""
_MOST_ASKED = 256
"""How many workers are asked at once."""


class SchedulerLost(RunError):
    @property
    def message(self) -> str:
        return "The connection to the Dask scheduler was lost. Run again once it is back."


def _call(client: Client, request: str, **arguments: Any) -> Any:
    """Sends one of the scheduler's own requests. `Client`'s methods for them take no limit."""
    if client.status != "running":
        raise SchedulerLost
    try:
        send = getattr(client.scheduler, request)
        return client.sync(send, callback_timeout=cluster_timeout(), **arguments)
    except OSError as error:
        raise SchedulerLost from error


def _silence_seconds() -> float:
    """After this long without a word from a worker, a run goes on without it."""
    return max(cluster_timeout() * 2 / 3, _HEARTBEAT_SECONDS)


@dataclass(frozen=True)
class WorkerPool:
    """The addresses of the workers that a scheduler has now."""

    cpu: Sequence[str]
    gpu: Sequence[str]
    threads: int
    avoided: Sequence[str]
    """Those that have fallen silent during this run. The other fields leave them out."""


@dataclass
class Cluster:
    """A cluster as one run sees it.

    A worker that falls silent is avoided until the run ends. It is not removed from the cluster,
    as it may only be busy with another's task.
    """

    client: Client
    _avoided: set[str] = field(default_factory=set)
    _latest: tuple[float, float] = (0, math.inf)
    """The latest heartbeat of any worker, and when by our clock its age will be worth a warning."""

    def pool(self) -> WorkerPool:
        """Silence is measured from the latest heartbeat of any worker, so one always remains."""
        listed = _call(self.client, "identity", n_workers=-1)["workers"]
        heard = {at: listed[at]["last_seen"] for at in listed.keys() - self._avoided}
        latest = max(heard.values(), default=0)
        self._avoid([at for at, seen in heard.items() if latest - seen > _silence_seconds()])
        self._warn_if_all_silent(latest, heard)
        workers = {at: worker for at, worker in listed.items() if at not in self._avoided}
        gpu = [address for address, worker in workers.items() if worker["resources"].get(GPU)]
        cpu = [address for address in workers if address not in gpu]
        threads = sum(worker["nthreads"] for worker in workers.values())
        return WorkerPool(cpu, gpu, threads, sorted(self._avoided.intersection(listed)))

    def _warn_if_all_silent(self, latest: float, heard: Mapping[str, float]) -> None:
        """The run waits for its last worker, as a slow task that holds the GIL is silent too."""
        if latest != self._latest[0]:
            self._latest = latest, time.monotonic() + _silence_seconds()
        elif heard and time.monotonic() > self._latest[1]:
            self._latest = latest, math.inf
            log.warning("The worker at %s is silent, and no other is left to the run.", min(heard))

    def keys_on(self, workers: Sequence[str]) -> set[Any]:
        """The tasks that these workers have been given, or whose outcomes they hold."""
        lists = [_call(self.client, request) for request in ("processing", "has_what")]
        return {key for by_worker in lists for at in workers for key in by_worker.get(at, ())}

    def ask_scheduler(self, question: Callable[[], Answer]) -> Answer:
        try:
            return self.client.run_on_scheduler(question, callback_timeout=cluster_timeout())
        except OSError as error:
            raise SchedulerLost from error

    def ask_workers(self, question: Callable[[], Answer]) -> dict[str, Answer]:
        """Each worker's answer, by its address. One that dies or stays silent is left out."""
        pool = self.pool()
        addresses = [*pool.cpu, *pool.gpu]
        threads = min(max(len(addresses), 1), _MOST_ASKED)
        answers = map_on_threads(partial(self._ask, question), addresses, threads)
        by_address = dict(zip(addresses, answers, strict=True))
        silent = [at for at, answer in by_address.items() if isinstance(answer, TimeoutError)]
        if silent and silent == addresses:
            self.pool()  # the scheduler may be the one that hangs
            raise RunError(
                f"The worker at {silent[0]} has not answered for {_silence_seconds():g} s, and no "
                f"other has. Restart it, or allow more seconds with {CLUSTER_TIMEOUT_VARIABLE}."
            )
        self._avoid(silent)
        return {at: answer for at, answer in by_address.items() if not isinstance(answer, OSError)}

    def _ask(self, question: Callable[[], Any], address: str) -> Any:
        how: dict[str, Any] = {"on_error": "return", "callback_timeout": _silence_seconds()}
        try:
            answer = self.client.run(question, workers=[address], **how)[address]
        except TimeoutError as silence:
            return silence
        except OSError as error:
            raise SchedulerLost from error
        if isinstance(answer, SaitenError):
            raise type(answer)(f"On the worker at {address}: {answer.message}")
        if isinstance(answer, Exception) and not isinstance(answer, OSError):
            raise answer
        return answer

    def _avoid(self, silent: Sequence[str]) -> None:
        for address in silent:
            log.warning("The worker at %s does not answer, so the run goes on without it.", address)
        self._avoided.update(silent)


@dataclass(unsafe_hash=True)
class SchedulerStore:
    """A `Store` in the scheduler's memory, for a few megabytes where no folder is shared."""

    owner: str
    """The id of the driver's client, with whose connection the data ends."""
    run_id: str
    client: Client | None = field(default=None, compare=False)
    """The driver's. A worker connects by itself."""

    def write(self, name: str, data: bytes | memoryview) -> None:
        self._call("set_metadata", f"{name}/", value=bytes(data))

    def read(self, name: str, start: int | None = None, end: int | None = None) -> bytes:
        if (data := self._call("get_metadata", f"{name}/", default=None)) is None:
            raise FileNotFoundError(name)
        return bytes(data[start:end])

    def listing(self, folder: str) -> dict[str, FileInfo]:
        """The blobs directly in a folder. Their content is fetched too, so it must be small."""
        entries = self._call("get_metadata", folder, default={})
        sizes = {name: len(entry[""]) for name, entry in entries.items() if "" in entry}
        return {f"{folder}/{name}": FileInfo(size, str(size), 0) for name, size in sizes.items()}

    def delete(self, name: str) -> None:
        self._call("set_metadata", name, value={})

    def __enter__(self) -> None:
        assert self.client
        self.client.register_plugin(_Forgetting())

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """Empties the store."""
        if not isinstance(error, SchedulerLost):
            with suppress(SchedulerLost):
                self.delete("")

    def __reduce__(self) -> tuple[Any, ...]:
        return SchedulerStore, (self.owner, self.run_id)

    def _call(self, request: str, path: str, **arguments: Any) -> Any:
        """The metadata is a tree of dicts. A blob lies under the empty key of its name's dict."""
        keys = ["saiten", self.owner, self.run_id, *(path.split("/") if path else ())]
        return _call(self.client or get_client(), request, keys=keys, **arguments)


class _Forgetting(SchedulerPlugin):
    """Drops a driver's `SchedulerStore` when it goes, even if it was killed."""

    name, idempotent = "saiten-forgetting", True

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        scheduler.get_metadata(["saiten"], default={}).pop(client, None)


class _Client(Client):
    def __del__(self) -> None:
        """After a failed connection, Dask's would hold up the exit for a minute."""


@contextmanager
def existing_cluster(address: str, client: Client | None = None) -> Iterator[Cluster]:
    """A cluster that has a worker. A client that the caller gives is left open."""
    with nullcontext(client) if client else _closing(_connect(address)) as connected:
        cluster = Cluster(connected)
        cluster.pool()
        # An adaptive cluster has no workers until it has a task, and keeps the one with its result.
        first_task = connected.submit(int, pure=False)
        try:
            if not _await_workers(cluster, 1, cluster_timeout()):
                raise RunError(
                    f"The scheduler at {address} has had no workers for {cluster_timeout():g} s. "
                    f"Start some with `saiten worker {address}`, or give a cluster that scales "
                    f"up more seconds with {CLUSTER_TIMEOUT_VARIABLE}."
                )
            yield cluster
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
def local_cluster(gpus: Sequence[str | None], preload: str) -> Iterator[Cluster]:
    """A scheduler in this process, and a worker process for each entry of `gpus`.

    Other users can reach loopback, so they talk over TLS with a key that is made for this run.
    All of them import the module `preload` while they wait for each other.
    """
    pem = new_pem()
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(LEAN_DASK | NO_WEB_PAGES))
        local = LocalCluster(
            n_workers=0,
            host=LOOPBACK,
            protocol="tls://",
            security=security_from(pem),
            scheduler_port=0,
            dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
        stack.enter_context(local)
        workers = Workers(local.scheduler_address, gpus, quiet=True, preload=preload, pem=pem)
        stack.enter_context(workers.running())
        import_module(preload)
        cluster = Cluster(stack.enter_context(_closing(Client(local, set_as_default=False))))
        if not _await_workers(cluster, len(gpus), _LOCAL_START_SECONDS):
            raise RunError(f"The local workers did not start within {_LOCAL_START_SECONDS} s.")
        yield cluster


@contextmanager
def _closing(client: Client) -> Iterator[Client]:
    # Unlike `with client`, this leaves the user's own default client as it is.
    try:
        yield client
    finally:
        with suppress(TimeoutError):  # a scheduler that hangs says no goodbye
            client.close(timeout=_GOODBYE_SECONDS)


def _await_workers(cluster: Cluster, count: int, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while cluster.pool().threads < count:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True
