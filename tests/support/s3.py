"""A real S3 server: SeaweedFS, which `make tools` installs."""

import os
import shutil
import uuid
from pathlib import Path

import pytest
import s3fs

from saiten.infra.deploy import services
from support.data import ROOT

KEY, SECRET = "test-key", "test-secret-never-stored"
TOOLS = Path(os.environ.get("SAITEN_TOOLS", ROOT / ".tools")).absolute()


def tool(name, folder):
    """A program that the set-up installs. Without it a test skips, except in CI."""
    return shutil.which(name, path=TOOLS / folder / "bin") or shutil.which(name) or missing(name)


def missing(name):
    reason = f"{name} is not installed; `make tools` gets it if micromamba or conda is present"
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


class S3Server:
    """`start` and `stop` restart it with its data. The key "reader" cannot write."""

    def __init__(self, folder):
        self.service = services.s3(folder, tool("weed", "seaweedfs"), KEY, SECRET)
        self.start, self.stop = self.service.start, self.service.stop
        self.folder, self.environment = folder, self.service.environment
        self.endpoint = self.environment["AWS_ENDPOINT_URL"]
        self.files = s3fs.S3FileSystem(
            key=KEY, secret=SECRET, endpoint_url=self.endpoint, use_listings_cache=False
        )

    def new_folder(self):
        """An empty `s3://` location."""
        return f"s3://{services.BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    server = S3Server(tmp_path_factory.mktemp("s3"))
    with server.service:
        yield server


@pytest.fixture
def s3(s3_server, monkeypatch):
    """The server, with this process and its children set up to use it."""
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    return s3_server
