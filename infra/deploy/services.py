"""The deployment's services as plain processes, each on free ports, by default of loopback."""

import json
import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import psutil

from saiten.infra.deploy.prefect_server import QUIET_DEFAULTS, free_port
from saiten.infra.errors import RunError
from saiten.infra.workers import LOOPBACK

BUCKET = "saiten"
_PYTHON = (sys.executable, "-P", "-m")
_START_SECONDS = 240


@dataclass
class Service:
    """A process that works, and keeps its log, in its own folder. It can be started again."""

    folder: Path
    command: Sequence[str]
    ready: Callable[[], object] = lambda: None
    """Raises OSError until the service answers."""
    settings: Mapping[str, str] = field(default_factory=dict)
    """The environment variables that it gets."""
    environment: Mapping[str, str] = field(default_factory=dict)
    """The environment variables that its clients need."""

    @property
    def log(self) -> Path:
        return self.folder / "log"

    def start(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with self.log.open("ab") as log:
            self.process = psutil.Popen(
                self.command,
                cwd=self.folder,
                env={**os.environ, **self.settings},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        deadline = time.monotonic() + _START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError):
                self.ready()
                return
            time.sleep(0.1)
        raise RunError(f"A service did not start. See {self.log}.")

    def stop(self) -> None:
        with suppress(psutil.NoSuchProcess):
            for member in [self.process, *self.process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        self.process.wait()

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            if hasattr(self, "process"):
                self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def s3(
    folder: Path, weed: str, key: str, secret: str, pem: Path | None = None, host: str = LOOPBACK
) -> Service:
    """SeaweedFS with one bucket. The key `reader` has the same secret, and cannot write.

    Only the gateway checks those keys. With `pem`, the files behind it are closed to others too.
    """
    accounts = {key: ["Admin", "Read", "Write", "List"], "reader": ["Read", "List"]}
    identities = [
        {"name": name, "credentials": [{"accessKey": name, "secretKey": secret}], "actions": may}
        for name, may in accounts.items()
    ]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "s3.json").touch(mode=0o600)
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    parts = ("master", "volume", "filer", "s3")
    ports = {f"-{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    command = [
        *(weed, "server", "-dir=.", f"-ip={host}", f"-ip.bind={host}"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=100"),
        *("-volume.preStopSeconds=0", "-s3", "-s3.port.iceberg=0", "-s3.config=s3.json"),
        *(f"{flag}={port}" for flag, port in ports.items()),
    ]
    endpoint = f"http://{host}:{ports['-s3.port']}"

    def accepts_writes() -> None:
        import s3fs

        _connect(ports["-s3.port"], host)
        files = s3fs.S3FileSystem(
            key=key, secret=secret, endpoint_url=endpoint, use_listings_cache=False
        )
        if not files.exists(BUCKET):
            files.mkdir(BUCKET)
        files.pipe_file(f"{BUCKET}/.ready", b"ready")

    environment = {
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": endpoint,
    }
    return Service(folder, command, accepts_writes, _weed_security(pem) if pem else {}, environment)


def _weed_security(pem: Path) -> dict[str, str]:
    """SeaweedFS's `security.toml` as variables: signed requests over HTTP, and TLS for gRPC."""
    parts = ("MASTER", "VOLUME", "FILER", "S3", "CLIENT")
    files = ["CA", *(f"{part}_{file}" for part in parts for file in ("CERT", "KEY"))]
    signed = ("SIGNING", "SIGNING_READ", "FILER_SIGNING", "FILER_SIGNING_READ")
    return {
        **{f"WEED_GRPC_{file}": str(pem) for file in files},
        **{f"WEED_JWT_{requests}_KEY": secrets.token_hex(32) for requests in signed},
    }


def prefect_server(folder: Path, settings: Mapping[str, str]) -> Service:
    port = free_port()
    environment = {"PREFECT_API_URL": f"http://{LOOPBACK}:{port}/api"}
    return Service(
        folder,
        [*_PYTHON, "prefect", "server", "start", f"--host={LOOPBACK}", f"--port={port}"],
        lambda: _connect(port),
        {**QUIET_DEFAULTS, **environment, "PREFECT_HOME": str(folder), **settings},
        environment,
    )


def scheduler(
    folder: Path, settings: Mapping[str, str], protocol: str = "tcp", host: str = LOOPBACK
) -> Service:
    port = free_port()
    command = [
        *(*_PYTHON, "dask", "scheduler", f"--protocol={protocol}", f"--host={host}"),
        *(f"--port={port}", "--no-dashboard", f"--dashboard-address={LOOPBACK}:0"),
    ]
    environment = {"SCHEDULER": f"{protocol}://{host}:{port}"}
    return Service(folder, command, lambda: _connect(port, host), settings, environment)


def workers(folder: Path, address: str, flag: str, settings: Mapping[str, str]) -> Service:
    command = [*_PYTHON, "saiten.flows.cli", "worker", address, flag]
    return Service(folder, command, settings=settings)


def _connect(port: int, host: str = LOOPBACK) -> None:
    socket.create_connection((host, port), timeout=1).close()
