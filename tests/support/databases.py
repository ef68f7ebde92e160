"""A real PostgreSQL server, which `make tools` installs."""

import os
import pwd
import shutil
import signal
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
    """The server refuses to run as root, so root has the user `nobody` run it."""
    programs, server = Path(tool("initdb", "postgres")).resolve().parent, Postgres(free_port())
    with tempfile.TemporaryDirectory(prefix="saiten-postgres-") as name:
        folder = Path(name)
        options = {"cwd": folder}
        (folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            shutil.chown(folder, nobody.pw_uid, nobody.pw_gid)
            (folder / "password").chmod(0o644)
            if not all(above.stat().st_mode & 0o001 for above in programs.parents):
                # The programs lie in a private folder, such as /root.
                programs = shutil.copytree(programs.parent, folder / "installed") / "bin"
        setup = ["-U", USER, "--pwfile=password", "--auth=scram-sha-256", "-E", "UTF8"]
        initdb = [programs / "initdb", "-D", "data", "--no-sync", "--no-locale", *setup]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **options)
        address = ["-h", "127.0.0.1", "-p", server.port, "-k", ""]
        command, log = [programs / "postgres", "-D", "data", "-F", *address], folder / "log"
        with running(command, log, **options) as process:
            wait_until(lambda: "ready to accept" in log.read_text(), "PostgreSQL", 60)
            try:
                yield server
            finally:
                process.send_signal(signal.SIGQUIT)  # unlike a kill, it frees the shared memory
                process.wait(30)


@pytest.fixture(scope="session")
def postgres_server():
    with postgres_running() as server:
        yield server


@pytest.fixture
def postgres(postgres_server, monkeypatch):
    """The server, with its password in the variable that the driver reads."""
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    return postgres_server
