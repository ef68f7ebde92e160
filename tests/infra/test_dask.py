"""Clusters that live in this process, as a notebook's do."""

import logging

import pytest
from distributed import Client, LocalCluster

from saiten.infra.cluster import Cluster
from saiten.infra.dask import DaskExecutor
from saiten.infra.executor import Job
from saiten.infra.threads import InProcessExecutor, MemoryStore
from saiten.infra.workers import LOOPBACK
from saiten.metrics import InputError
from support.drills import Drill

pytestmark = pytest.mark.slow


def cluster_of(workers):
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=False,
        host=LOOPBACK,
        protocol="tcp://",
        dashboard_address=f"{LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
        worker_dashboard_address=f"{LOOPBACK}:0",
        silence_logs=logging.CRITICAL,
    )


@pytest.fixture(scope="module")
def client():
    with cluster_of(2) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.mark.parametrize(("count", "most"), [(9, 11), (513, 80), (5000, 100)])
def test_many_items_share_a_future_and_are_merged_in_the_usual_tree(
    client, count, most, monkeypatch
):
    job, keys, submit = Job("Nesting", str, range(count), tuple), [], client.submit
    monkeypatch.setattr(client, "submit", lambda *a, **k: keys.append(k["key"]) or submit(*a, **k))
    assert DaskExecutor(Cluster(client), MemoryStore()).run(job) == InProcessExecutor().run(job)
    assert len(keys) <= most


@pytest.mark.parametrize("given", ["client", "cluster"])
def test_a_client_or_its_cluster_serves_as_the_scheduler_and_stays_open(client, tmp_path, given):
    drill = Drill(str(tmp_path), tmp_path, parts=2)
    result = drill.run(scheduler=client if given == "client" else client.cluster)
    drill.assert_right(result)
    assert (
        drill.results.manifest(result.run_id)["settings"]["scheduler"] == client.scheduler.address
    )
    assert client.submit(abs, -1).result() == 1


def test_a_closed_client_is_bad_input(client, tmp_path):
    (closed := Client(client.cluster, set_as_default=False)).close()
    with pytest.raises(InputError, match="client must be open"):
        Drill(str(tmp_path), tmp_path, parts=1).run(scheduler=closed)


def test_an_adaptive_cluster_scales_up_from_zero(tmp_path):
    with cluster_of(0) as cluster:
        cluster.adapt(minimum=0, maximum=2, interval="100ms")
        drill = Drill(str(tmp_path), tmp_path, parts=3)
        drill.assert_right(drill.run(scheduler=cluster.scheduler_address))
