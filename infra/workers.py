"""Dask worker processes: how they are started, secured and kept running, and what they run.

A machine has a worker with one thread for each core, and one for each GPU. Each runs this module
as its program. The scheduler imports it too, so keep it free of heavy imports.
"""

import asyncio
import gc
import ipaddress
import json
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlsplit

import cloudpickle

from saiten.infra.errors import InputError, RunError
from saiten.infra.platforms import keep_freed_memory, require_posix, version

log = logging.getLogger("saiten")

GPU = "GPU"
"""The Dask resource that a worker with a GPU advertises."""
LOOPBACK = "127.0.0.1"
CLUSTER_TIMEOUT_VARIABLE = "SAITEN_CLUSTER_PATIENCE"
CANNOT_START = 78
"""The exit status of a worker that never joined. One that its scheduler closed gives 0."""
LEAN_DASK = {
    "distributed.admin.low-level-log-length": 20,
    "distributed.admin.tick.interval": "500ms",
    "distributed.worker.profile.enabled": False,
}
"""Dask's watch on itself would keep thousands of messages, and take 5% of each core."""
NO_WEB_PAGES: dict[str, list[str]] = {
    f"distributed.{member}.http.routes": [] for member in ("scheduler", "worker")
}
"""Each member always opens a plain HTTP port too, whose pages would show anyone logs and errors."""

# Left alone, each of these libraries would take every core in every worker.
_THREAD_COUNTS = (
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"),
    *("POLARS_MAX_THREADS", "NUMBA_NUM_THREADS", "RAYON_NUM_THREADS"),
)
_GPU_THREAD_COUNTS = {"RAYON_NUM_THREADS": "4"}
"""These tokenise. One thread manages some 12,000 pairs of sentences a second, and a GPU more."""
PEM_VARIABLE = "SAITEN_CLUSTER_PEM"
"""Hands the key to a worker process: other users can read a command line, but no environment."""
_ROLES = ("scheduler", "worker", "client")


def cluster_timeout() -> float:
    """How many seconds to wait for a scheduler to answer, or for a worker to appear."""
    return float(os.environ.get(CLUSTER_TIMEOUT_VARIABLE, 30))


@dataclass
class Workers:
    """This machine's worker processes. One that dies is started again."""

    address: str
    gpus: Sequence[str | None]
    """A worker for each entry: its GPU, or None for a CPU worker."""
    host: str = LOOPBACK
    quiet: bool = False
    preload: str | None = None
    """A module that each worker imports before it joins."""
    pem: str = field(default="", repr=False)
    """The key and certificate of a local cluster. Other workers use Dask's own TLS settings."""
    _processes: list[subprocess.Popen[bytes]] = field(default_factory=list, init=False)
    _stopping: threading.Event = field(default_factory=threading.Event, init=False)

    @contextmanager
    def running(self) -> Iterator["Workers"]:
        require_posix()
        if _is_loopback(self.host) and not _is_loopback(self.address):
            raise InputError(
                f"Workers of the scheduler at {self.address} must reach each other, but this one "
                "would listen on loopback only. Give --host: an address on the cluster's network."
            )
        supervisor = threading.Thread(target=self._restart_the_dead, daemon=True)
        try:
            self._processes += map(self._start, self.gpus)
            supervisor.start()
            yield self
        finally:
            self._stopping.set()
            if supervisor.is_alive():
                supervisor.join()
            for process in self._processes:
                stop_child(process, grace=0 if self.quiet else 3)

    def wait(self) -> bool:
        """Until every worker has ended by itself. Whether the scheduler closed them in order."""
        while not all(process.poll() in (0, CANNOT_START) for process in self._processes):
            time.sleep(0.2)
        return not any(process.returncode for process in self._processes)

    def _start(self, gpu: str | None) -> subprocess.Popen[bytes]:
        options = {
            **{"address": self.address, "host": self.host, "quiet": self.quiet},
            **{"resources": {GPU: 1} if gpu else {}, "death_timeout": cluster_timeout()},
            "preload": self.preload,
        }
        if len(self.gpus) == 1 and not self.quiet:  # Dask's Kubernetes operator retires by name
            options["name"] = os.environ.get("DASK_WORKER_NAME")
        environment = {
            **dict.fromkeys(_THREAD_COUNTS, "1"),
            **(_GPU_THREAD_COUNTS if gpu else {}),
            "CUDA_VISIBLE_DEVICES": gpu or "",
            PEM_VARIABLE: self.pem,
        }
        return start_child("saiten.infra.workers", [json.dumps(options)], environment)

    def _restart_the_dead(self) -> None:
        while not self._stopping.wait(0.2):
            for index, process in enumerate(self._processes):
                if process.poll() not in (None, 0, CANNOT_START):
                    stop_child(process)
                    self._processes[index] = self._start(self.gpus[index])


def _is_loopback(address: str) -> bool:
    host = urlsplit(address if "://" in address else f"//{address}").hostname or address
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def run_task(
    driver_version: str, briefing: bytes, function: bytes, argument: bytes | list[bytes]
) -> bytes:
    """What Dask runs. `argument` is a batch of items, or a list of outcomes to merge.

    Work and outcomes travel pickled. So a function is pickled once for a whole job, and nobody
    needs the metrics' libraries or a user's package just to pass them on.
    """
    if driver_version != version():
        raise RunError(other_version("A worker", version(), driver_version))
    with told.followed() if (told := pickle.loads(briefing)) else nullcontext():
        task = _load(briefing, function)
        if isinstance(argument, list):
            return cloudpickle.dumps(task(list(map(pickle.loads, argument))))
        return cloudpickle.dumps(task(pickle.loads(argument)))


def other_version(who: str, theirs: str | None, ours: str) -> str:
    has = f"Saiten {theirs}" if theirs else "no Saiten"
    return f"{who} has {has}, and this run needs {ours}. Install that version everywhere."


@lru_cache(maxsize=8)
def _load(briefing: bytes, function: bytes) -> Any:
    """Under another briefing, the same bytes may name the classes of other files."""
    try:
        return pickle.loads(function)
    except (ImportError, AttributeError) as error:
        raise RunError(
            f"A worker cannot load its task: {error}. Install that package on every worker."
        ) from None


def new_pem() -> str:
    """A key and its self-signed certificate, for all the members of one cluster to share.

    A Dask port runs any code that is sent to it. Under TLS it listens only to those with the key.
    """
    from distributed import Security

    made = Security.temporary()
    return made.tls_client_key + made.tls_client_cert


def security_from(pem: str) -> Any:
    from distributed import Security

    members = {f"tls_{role}_{part}": pem for role in _ROLES for part in ("cert", "key")}
    return Security(require_encryption=True, tls_ca_file=pem, **members)


def write_pem(path: Path) -> Path:
    """A new key and its certificate, in a file that only this user can read."""
    path.unlink(missing_ok=True)
    path.touch(mode=0o600, exist_ok=False)
    path.write_text(new_pem())
    return path


def dask_variables(pem: Path) -> dict[str, str]:
    """The environment in which a scheduler, a worker or a client uses that file."""
    files = ["CA_FILE", *(f"{role.upper()}__{part}" for role in _ROLES for part in ("CERT", "KEY"))]
    return {
        "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True",
        **{f"DASK_DISTRIBUTED__COMM__TLS__{file}": str(pem) for file in files},
    }


def start_child(
    module: str,
    arguments: Sequence[str],
    environment: Mapping[str, str],
    output: IO[bytes] | int = 2,
) -> subprocess.Popen[bytes]:
    """Run a module with this process's import path. It must call `end_with_parent`."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **environment},
        stdin=subprocess.PIPE,
        stdout=output,
        stderr=output,
        start_new_session=True,  # Ctrl-C is for the parent, which then stops its children in order
    )


def stop_child(child: subprocess.Popen[bytes], grace: float = 0) -> None:
    """Give the child `grace` seconds to finish its work, then kill it."""
    if grace:
        child.terminate()
        with suppress(subprocess.TimeoutExpired):
            child.wait(grace)
    child.kill()
    child.communicate()


def end_with_parent() -> None:
    """End this child process when its parent ends, even if that is killed.

    The standard input is a pipe whose other end only the parent holds, so it closes then.
    """

    def watch() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


async def work(address: str, host: str, quiet: bool, preload: str | None, **options: Any) -> None:
    """Be one Dask worker, until the scheduler or a SIGTERM closes it."""
    gc.disable()  # the libraries hold no garbage worth searching for, now or later
    import dask

    dask.config.set(LEAN_DASK | NO_WEB_PAGES)
    if quiet:  # the driver reports what goes wrong
        dask.config.set({"logging.distributed": "critical"})
    from distributed import Worker

    if preload:
        import_module(preload)
    gc.freeze()
    gc.enable()
    if quiet:
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
    protocol = "tls" if address.startswith("tls://") else "tcp"
    if pem := os.environ.pop(PEM_VARIABLE, None):
        options["security"] = security_from(pem)
    worker = Worker(
        address,
        host=host,
        protocol=protocol,
        nthreads=1,
        dashboard_address=f"{LOOPBACK}:0",
        memory_limit=0,  # tasks hold their memory themselves, so there is nothing to spill
        **options,
    )
    async with worker:
        if not quiet:
            log.info("Joined %s from %s.", address, worker.address)
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, lambda: loop.create_task(worker.close(timeout=2)))
        await worker.finished()


if __name__ == "__main__":
    keep_freed_memory()
    end_with_parent()
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    try:
        asyncio.run(work(**json.loads(sys.argv[1])))
    except Exception as error:
        log.error("A worker could not start: %s", error.__cause__ or error)
        sys.exit(CANNOT_START)
