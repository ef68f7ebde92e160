"""Loopback is open to every user of the machine, so what Saiten starts there asks for a key."""

import os
import sqlite3
import sys
from contextlib import closing

import httpx
import psutil
import pytest
from distributed import Client

from saiten.infra.cluster import local_cluster
from saiten.infra.workers import new_pem, security_from
from support.processes import running, survivors, wait_until

pytestmark = pytest.mark.slow

PROGRAM = """
import signal, sys
from saiten.flows import evaluate

signal.signal(signal.SIGTERM, lambda *_: sys.exit())
for _ in range(2):
    result = evaluate({"target": [1], "prediction": [3]}, metrics="mae")
print("Scored", result["mae"].value, flush=True)
signal.pause()
"""


def ports_of(process):
    sockets = process.net_connections()
    return [found.laddr.port for found in sockets if found.status == psutil.CONN_LISTEN]


def test_a_local_cluster_serves_only_its_own_driver_and_shows_no_pages():
    with local_cluster([None], "json") as cluster:
        client = cluster.client
        assert client.submit(abs, -2).result() == 2
        info = client.scheduler_info()
        [(address, worker)] = info["workers"].items()
        assert info["address"].startswith("tls://") and address.startswith("tls://")
        for other in (
            {"address": info["address"].replace("tls://", "tcp://")},
            {"address": info["address"], "security": security_from(new_pem())},
        ):
            with pytest.raises(OSError):
                Client(**other, timeout=2, set_as_default=False)
        for member in (info, worker):
            page = f"http://127.0.0.1:{member['services']['dashboard']}/health"
            assert httpx.get(page).status_code == 404
        command_line = client.submit(lambda: " ".join(sys.orig_argv)).result()
        assert "PRIVATE KEY" not in command_line


def test_the_flow_starts_one_prefect_server_that_asks_for_a_password(tmp_path):
    home, log = tmp_path / "home", tmp_path / "log"
    env = {**os.environ, "PREFECT_HOME": str(home)}
    with running([sys.executable, "-c", PROGRAM], log, env=env, cwd=tmp_path) as driver:
        wait_until(lambda: "Scored" in log.read_text() or driver.poll(), "the runs", seconds=600)
        assert "Scored 2.0" in log.read_text()
        family = driver.children(recursive=True)
        [port] = [port for member in family for port in ports_of(member)]
        answer = httpx.post(f"http://127.0.0.1:{port}/api/flow_runs/filter", timeout=60)
        assert answer.status_code == 401
        driver.terminate()
        assert driver.wait(120) == 0 and not survivors(family)
    with closing(sqlite3.connect(home / "prefect.db")) as database:
        states = [state for [state] in database.execute("SELECT state_type FROM flow_run")]
        assert states == ["COMPLETED", "COMPLETED"]
        assert database.execute("SELECT COUNT(*) FROM task_run").fetchone()[0] > 0
