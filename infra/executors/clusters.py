"""Connects to a Dask scheduler, or starts one on loopback."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from importlib import import_module

import dask
from distributed import Client, LocalCluster

from saiten.infra.errors import InputError, RunError
from saiten.infra.executors.tls import new_pem, security_from
from saiten.infra.executors.workers import (
    CLUSTER_TIMEOUT_VARIABLE,
    GPU,
    LEAN_DASK,
    LOOPBACK,
    NO_WEB_PAGES,
    Workers,
    cluster_timeout,
)

_LOCAL_START_SECONDS = 120
_GOODBYE_SECONDS = 5


class SchedulerLost(RunError):
    @property
    def message(self) -> str:
        return "The connection to the Dask scheduler was lost. Run again once it is back."


@contextmanager
def asking_scheduler() -> Iterator[None]:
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
