import os
import re
import sys

import httpx
import pytest

from saiten.infra.cluster import existing_cluster
from support.processes import listening, running, survivors, wait_until
from support.s3 import tool
from support.stack import saiten

GUARD = """
import sys

def guard(event, arguments):
    if event in ("socket.connect", "socket.bind") and isinstance(arguments[1], tuple):
        if arguments[1][0] not in ("127.0.0.1", "::1"):
            with open(__file__ + ".log", "a") as log:
                print(sys.orig_argv, event, arguments[1], file=log)
            raise OSError("beyond loopback")

sys.addaudithook(guard)
"""


@pytest.fixture
def confined(tmp_path_factory, monkeypatch):
    """Python children cannot open a socket beyond loopback, and the test fails if one tries."""
    site = tmp_path_factory.mktemp("site")
    (site / "sitecustomize.py").write_text(GUARD)
    (log := site / "sitecustomize.py.log").touch()
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    yield
    assert log.read_text() == ""


@pytest.mark.slow
def test_a_local_cluster_stays_on_loopback(tmp_path, confined):
    (tmp_path / "in.csv").write_text("prediction,target\n1,2\n3,3\n")
    outcome = saiten("score", tmp_path / "in.csv", "-m", "mae", "--workers=1", "--json")
    assert outcome.json["scores"][0]["value"] == 0.5


@pytest.mark.slow
def test_the_script_starts_a_stack_on_loopback_that_scores_and_then_stops_whole(tmp_path, confined):
    (tmp_path / "in.csv").write_text("prediction,target\n1,2\n3,3\n")
    script = [sys.executable, "-m", "saiten.infra.deploy.stack", tmp_path / "stack"]
    flags = ["--no-prefect", "--workers=1", "--weed", tool("weed", "seaweedfs")]
    with running([*script, *flags], log := tmp_path / "log") as stack:
        wait_until(lambda: "# Ready" in log.read_text(), "the stack")
        lines = [line.split() for line in log.read_text().splitlines()]
        env = dict(line[1].split("=") for line in lines if line[0] == "export")
        where = ["--scheduler", env["SCHEDULER"], "--out", "s3://saiten/out"]
        outcome = saiten("score", tmp_path / "in.csv", "-m", "mae", *where, "--json", env=env)
        assert outcome.json["scores"][0]["value"] == 0.5
        assert env["SCHEDULER"].startswith("tls://")
        assert (tmp_path / "stack/stack.pem").stat().st_mode & 0o077 == 0
        assert listening(stack) == {"127.0.0.1"}
        family = stack.children(recursive=True)
        stack.terminate()
        assert stack.wait(60) == 0
    assert not survivors(family)


@pytest.mark.slow
def test_the_script_s_prefect_server_takes_only_the_password_that_it_prints(tmp_path):
    script = [sys.executable, "-m", "saiten.infra.deploy.stack", tmp_path, "--no-s3", "--no-dask"]
    env = {**os.environ, "PREFECT_SERVER_UI_ENABLED": "false"}
    with running(script, log := tmp_path / "log", env=env):
        wait_until(lambda: "# Ready" in log.read_text(), "the stack", seconds=300)
        printed = dict(re.findall(r"^export (\w+)=(.*)$", log.read_text(), re.MULTILINE))
        url = f"{printed['PREFECT_API_URL']}/admin/version"
        auth = tuple(printed["PREFECT_API_AUTH_STRING"].split(":"))
        assert httpx.get(url, timeout=60).status_code == 401
        assert httpx.get(url, auth=auth, timeout=60).is_success


def test_the_prefect_server_answers_on_loopback_only(prefect_api, prefect_server):
    from prefect import get_client

    with get_client(sync_client=True) as client:
        assert client.api_healthcheck() is None
    assert listening(prefect_server.process) == {"127.0.0.1"}


def test_a_gpu_worker_advertises_its_gpu(new_dask):
    dask = new_dask()
    dask.add_workers(gpu=True)
    with existing_cluster(dask.address) as cluster:
        pool = cluster.pool()
    assert pool.gpu and not pool.cpu
