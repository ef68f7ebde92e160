"""A real PostgreSQL server, which `make tools` installs."""

import os
import pwd
import shutil
import signal
import stat
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.processes import free_port, running, wait_until
from support.s3 import tool

USER, PASSWORD = "evaluator", "test-password-never-stored"


@dataclass(frozen=True)
class Postgres:
    port: int

    @property
    def url(self):
        return f"postgresql://{USER}@127.0.0.1:{self.port}/postgres"

    def execute(self, *statements):
        """Returns the rows of the last statement."""
        from adbc_driver_postgresql import dbapi

        url = f"{self.url}?password={PASSWORD}"
        with dbapi.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return cursor.fetchall() if cursor.description else []


@contextmanager
def postgres_running():
    programs, server = Path(tool("initdb", "postgres")).resolve().parent, Postgres(free_port())
    with tempfile.TemporaryDirectory(prefix="saiten-postgres-") as name:
        folder = Path(name)
        (folder / "password").write_text(PASSWORD)
        prefix, options = _unprivileged(programs, folder)
        setup = ["-U", USER, "--pwfile=password", "--auth=scram-sha-256", "-E", "UTF8"]
        initdb = [*prefix, programs / "initdb", "-D", "data", "--no-sync", "--no-locale", *setup]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, cwd=folder, **options)
        address = ["-h", "127.0.0.1", "-p", server.port, "-k", ""]
        command, log = (
            [*prefix, programs / "postgres", "-D", "data", "-F", *address],
            folder / "log",
        )
        with running(command, log, cwd=folder, **options) as process:
            wait_until(lambda: "ready to accept" in log.read_text(), "PostgreSQL", 60)
            try:
                yield server
            finally:
                process.send_signal(signal.SIGQUIT)  # unlike a kill, it frees the shared memory
                process.wait(30)


def _unprivileged(programs, folder):
    """A prefix for the server's commands and options for Popen, as it refuses to run as root."""
    if os.geteuid() != 0:
        return [], {}
    nobody = pwd.getpwnam("nobody")
    if not all(above.stat().st_mode & stat.S_IXOTH for above in programs.parents):
        # Only root can reach programs in a folder such as /root, and they cannot be moved.
        return ["unshare", "--user", f"--map-user={nobody.pw_uid}"], {}
    for path in (folder, folder / "password"):
        shutil.chown(path, nobody.pw_uid, nobody.pw_gid)
    return [], {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


@pytest.fixture(scope="session")
def postgres_server():
    with postgres_running() as server:
        yield server


@pytest.fixture
def postgres(postgres_server, monkeypatch):
    """The server, with its password in the variable that the driver reads."""
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    return postgres_server
