"""The deployment's real services for tests, and the `saiten` command as a subprocess."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest

from saiten.infra.deploy import services
from saiten.infra.gpus import TRUST_VARIABLE
from support.processes import wait_until

COMMAND = (sys.executable, "-P", "-m", "saiten.flows.cli")


@dataclass(frozen=True)
class Outcome:
    returncode: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.stdout, self.stderr
        return json.loads(self.stdout)


def saiten(*arguments, env=(), cwd=None, timeout=600):
    """Run the command to its end. `env` adds to this process's environment."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        env={**os.environ, **dict(env)},
        cwd=cwd,
        timeout=timeout,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    return Outcome(done.returncode, done.stdout, done.stderr)


class Dask(ExitStack):
    """A scheduler process, with the workers that are added to it. All get `env`."""

    def __init__(self, folder, env=(), protocol="tcp"):
        super().__init__()
        self.folder, self.env, self._numbers = folder, dict(env), count()
        self.workers = []
        self.scheduler = services.scheduler(folder / "scheduler", self.env, protocol)
        self.address = self.scheduler.environment["SCHEDULER"]

    def __enter__(self):
        self.enter_context(self.scheduler)
        return self

    def add_workers(self, count=1, *, gpu=False, env=(), hidden=()):
        """Start `saiten worker`, and wait until it has joined. Without a GPU, one is made up.

        It finds the `hidden` folders empty, as if it ran on another machine.
        """
        folder, env = self.folder / f"worker-{next(self._numbers)}", {**self.env, **dict(env)}
        if gpu and not shutil.which("nvidia-smi"):
            env |= {**pretend_gpus(folder, 1), "CUDA_VISIBLE_DEVICES": "0", TRUST_VARIABLE: "1"}
        flag = "--gpu" if gpu else f"--workers={count}"
        service = services.workers(folder, self.address, flag, env)
        if hidden:
            service.command = [*_hiding(hidden), *service.command]
        self.enter_context(service)

        def joined():
            assert service.process.poll() is None, service.log.read_text()
            return service.log.read_text().count("Joined") >= count

        wait_until(joined, "the workers")
        self.workers.append(service)
        return service

    def await_joins(self, count):
        wait_until(lambda: self.count_in_logs("Joined") >= count, "a worker")

    def count_in_logs(self, text):
        return sum(worker.log.read_text().count(text) for worker in self.workers)


def _hiding(folders):
    """The start of a command that runs the rest in a mount namespace, with a tmpfs on each."""
    mounts = [f"mount -t tmpfs none {shlex.quote(str(folder))}" for folder in folders]
    script = " && ".join([*mounts, 'exec "$@"'])
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    if not shutil.which("unshare") or subprocess.run([*command, "true"]).returncode:
        pytest.skip("this machine does not allow mount namespaces")
    return command


def as_seen_by(workers, path):
    """Where this process finds what those workers have at `path`."""
    return Path(f"/proc/{workers.process.pid}/root", path.relative_to("/"))


def pretend_gpus(folder, count):
    """The environment of a machine whose nvidia-smi lists that many."""
    uuids = " ".join(f"GPU-{number}abc" for number in range(count))
    folder.mkdir()
    (folder / "nvidia-smi").write_text(f"#!/bin/sh\nprintf '%s\\n' {uuids}\n")
    (folder / "nvidia-smi").chmod(0o755)
    return {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}


@pytest.fixture
def new_dask(tmp_path_factory):
    """Starts a private `Dask`, with no workers yet, that ends with the test."""
    with ExitStack() as running:
        yield lambda **how: running.enter_context(Dask(tmp_path_factory.mktemp("dask"), **how))


@pytest.fixture(scope="session")
def shared_dask(tmp_path_factory, s3_server):
    """A scheduler whose two workers can reach the S3 server."""
    env = {**s3_server.environment, "AWS_MAX_ATTEMPTS": "1"}  # so that a retry is logged at once
    with Dask(tmp_path_factory.mktemp("dask"), env) as dask:
        dask.add_workers()
        dask.add_workers()
        yield dask


@pytest.fixture(scope="session")
def dask_scheduler(shared_dask):
    return shared_dask.address


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    settings = {
        "PREFECT_SERVER_UI_ENABLED": "false",
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "3",
    }
    with services.prefect_server(tmp_path_factory.mktemp("prefect"), settings) as server:
        yield server


@pytest.fixture
def prefect_api(prefect_server, monkeypatch):
    """The server's URL, with this process and its children set up to use it."""
    # Imported first, or Prefect would keep the variable as its default for later tests.
    from prefect.settings import PREFECT_API_URL, temporary_settings

    url = prefect_server.environment["PREFECT_API_URL"]
    monkeypatch.setenv("PREFECT_API_URL", url)
    with temporary_settings({PREFECT_API_URL: url}):
        yield url
