"""Keeps a machine's worker processes running: one thread each, and one for each GPU."""

import ipaddress
import json
import os
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from saiten.infra.errors import InputError
from saiten.infra.executors.children import start_child, stop_child
from saiten.infra.executors.tls import PEM_VARIABLE
from saiten.infra.platforms import require_posix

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


def cluster_timeout() -> float:
    """How many seconds to wait for a scheduler to answer, or for a worker to appear."""
    return float(os.environ.get(CLUSTER_TIMEOUT_VARIABLE, 30))


@dataclass
class Workers:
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
            "CUDA_VISIBLE_DEVICES": gpu or "",
            PEM_VARIABLE: self.pem,
        }
        return start_child("saiten.infra.executors.worker", [json.dumps(options)], environment)

    def _restart_the_dead(self) -> None:
        while not self._stopping.wait(0.2):
            for place, process in enumerate(self._processes):
                if process.poll() not in (None, 0, CANNOT_START):
                    stop_child(process)
                    self._processes[place] = self._start(self.gpus[place])


def _is_loopback(address: str) -> bool:
    host = urlsplit(address if "://" in address else f"//{address}").hostname or address
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
