"""A real S3 server: SeaweedFS, which `make test` installs."""

import json
import os
import shutil
import socket
import uuid

import pytest
import s3fs

from support.data import ROOT
from support.processes import free_port, kill, start, wait_until

KEY, SECRET = "test-key", "test-secret-never-stored"


def tool(name, folder):
    """A program that the set-up installs. Without it a test skips, except in CI."""
    tools = os.environ.get("SAITEN_TOOLS", ROOT / ".tools")
    if program := shutil.which(name, path=f"{tools}/{folder}/bin") or shutil.which(name):
        return program
    reason = f"{name} is not installed; `make tools` gets it if micromamba or conda is present"
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


class S3Server:
    def __init__(self, folder):
        self.folder, self.program = folder, tool("weed", "seaweedfs")
        self.ports = {
            f"-{service}.port{protocol}": free_port()
            for service in ("master", "volume", "filer", "s3")
            for protocol in ("", ".grpc")
        }
        self.endpoint = f"http://127.0.0.1:{self.ports['-s3.port']}"
        self.environment = {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": self.endpoint,
        }
        self.files = s3fs.S3FileSystem(
            key=KEY, secret=SECRET, endpoint_url=self.endpoint, use_listings_cache=False
        )
        accounts = {KEY: ["Admin", "Read", "Write", "List"], "reader": ["Read", "List"]}
        identities = [
            {"name": key, "credentials": [{"accessKey": key, "secretKey": SECRET}], "actions": can}
            for key, can in accounts.items()
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))

    def start(self):
        command = [
            *(self.program, "server", f"-dir={self.folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
            *("-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=100"),
            *("-volume.preStopSeconds=0", "-s3", "-s3.port.iceberg=0"),
            f"-s3.config={self.folder / 's3.json'}",
            *(f"{flag}={port}" for flag, port in self.ports.items()),
        ]
        self.process = start(command, self.folder / "log", cwd=self.folder)
        wait_until(self._accepts_writes, "SeaweedFS")

    def stop(self):
        kill(self.process)

    def new_folder(self):
        """An empty `s3://` location."""
        return f"s3://tests/{uuid.uuid4().hex}"

    def _accepts_writes(self):
        socket.create_connection(("127.0.0.1", self.ports["-s3.port"])).close()
        if not self.files.exists("tests"):
            self.files.mkdir("tests")
        self.files.pipe_file("tests/ready", b"ready")
        return True


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    server = S3Server(tmp_path_factory.mktemp("s3"))
    try:
        server.start()
        yield server
    finally:
        server.stop()


@pytest.fixture
def s3(s3_server, monkeypatch):
    """The server, with this process and its children set up to use it."""
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    return s3_server
