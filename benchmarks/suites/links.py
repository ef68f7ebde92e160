"""The fault benchmark across a network, in which a link is cut in mid-run and then restored.

The scheduler, each of two workers and S3 have a network namespace of their own. The driver's holds
the bridge between them, so nothing listens on the machine's own network. It needs root.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from multiprocessing.process import BaseProcess
from pathlib import Path
from unittest.mock import patch

from benchmarks.measuring import SCALE, Figure
from benchmarks.slow_store import weed
from benchmarks.suites.faults import Stack, disturb
from saiten.infra.deploy import services
from saiten.infra.deploy.services import Service

RUNS = max(1, round(16 * SCALE))
HOSTS = {"s3": "10.9.0.2", "scheduler": "10.9.0.3", "worker1": "10.9.0.4", "worker2": "10.9.0.5"}
CUT_SECONDS = (2, 15, 45)
"""The longest outlasts the cluster's time limit, and Dask's for a connection."""


class Network(Stack):
    def start(self, folder: Path) -> None:
        _ip("link set lo up", "link add hub type bridge", "link set hub up")
        _ip("address add 10.9.0.1/24 dev hub")
        s3 = services.s3(folder / "s3", weed(), "bench", "bench-secret", host=HOSTS["s3"])
        self.enter_context(patch.dict(os.environ, self._on_its_host("s3", s3).environment))
        scheduler = services.scheduler(folder / "scheduler", {}, host=HOSTS["scheduler"])
        self.address = self._on_its_host("scheduler", scheduler).environment["SCHEDULER"]
        for name in ("worker1", "worker2"):
            worker = services.workers(folder / name, self.address, "--workers=1", {})
            listening = replace(worker, command=[*worker.command, f"--host={HOSTS[name]}"])
            self._keep_running(self._on_its_host(name, listening))

    def strike(self, victim: str, driver: BaseProcess, dice: random.Random) -> None:
        _ip(f"link set {victim} down")
        time.sleep(seconds := dice.choice(CUT_SECONDS))
        _ip(f"link set {victim} up")
        print(f"The link was down for {seconds} s.", file=sys.stderr)

    def _on_its_host(self, name: str, service: Service) -> Service:
        """Starts it in a new namespace, which lasts while a process that only waits is in it."""
        waiting = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
        holder = subprocess.Popen(waiting, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.enter_context(holder).stdout.readline()
        inside = ("nsenter", f"--target={holder.pid}", "--net")
        _ip(f"link add {name} type veth peer name eth0 netns {holder.pid}")
        _ip(f"link set {name} master hub up")
        address = f"address add {HOSTS[name]}/24 dev eth0"
        _ip("link set lo up", "link set eth0 up", address, inside=inside)
        return self.enter_context(replace(service, command=[*inside, *service.command]))

    def _keep_running(self, service: Service) -> None:
        """A worker ends when it loses its scheduler, and Compose or Kubernetes would restart it."""
        ended = threading.Event()

        def watch() -> None:
            while not ended.wait(1):
                if service.process.poll() is not None:
                    service.start()

        (watcher := threading.Thread(target=watch)).start()
        self.callback(watcher.join)
        self.callback(ended.set)


def _ip(*commands: str, inside: tuple[str, ...] = ()) -> None:
    for command in commands:
        subprocess.run([*inside, "ip", *command.split()], check=True)


def run() -> Iterator[Figure]:
    printed = subprocess.check_output(["unshare", "--net", sys.executable, "-m", __name__])
    return (Figure(**json.loads(line)) for line in printed.splitlines())


def _in_the_hub() -> None:
    with tempfile.TemporaryDirectory() as folder, Network() as network:
        network.start(Path(folder))
        for figure in disturb(network, "Dask", dict.fromkeys(HOSTS, 1), RUNS):
            print(json.dumps(asdict(figure)))


if __name__ == "__main__":
    _in_the_hub()
