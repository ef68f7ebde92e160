"""Which executor a run gets."""

from contextlib import contextmanager

import pytest

from saiten.flows import placement
from saiten.flows.run import plan_run
from saiten.infra import cluster
from saiten.infra.gpus import TRUST_VARIABLE
from saiten.tasks.settings.run import Settings
from saiten.tasks.settings.sections import Executing
from support.stack import pretend_gpus

CORES = 4


@pytest.fixture
def place(tmp_path, monkeypatch):
    """The number of threads, or else each worker process's GPU."""
    (tmp_path / "in.jsonl").write_text('{"prediction": "1", "reference": "1"}\n')
    started = []

    @contextmanager
    def local_cluster(gpus, preload):
        yield started.extend(gpus)

    monkeypatch.setattr(cluster, "local_cluster", local_cluster)
    monkeypatch.setattr(placement, "usable_cores", lambda: CORES)

    def place(metric, light, **more):
        settings = Settings.parse({"input": tmp_path / "in.jsonl", "metrics": metric, **more})
        run = plan_run(settings)
        monkeypatch.setattr(placement, "is_light", lambda *_: light)
        with placement.executor_for(run, settings.only(Executing)) as executor:
            return started or executor.threads

    return place


@pytest.fixture
def two_gpus(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", pretend_gpus(tmp_path / "bin", 2)["PATH"])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.parametrize("metric", ["bleu", "math_match"])
def test_kernels_and_rows_in_child_processes_run_on_threads_at_any_size(place, metric):
    assert place(metric, light=False) == CORES


def test_workers_are_processes(place):
    assert place("bleu", light=True, workers=2) == [None, None]


@pytest.mark.parametrize("metric", ["support.cues.Relative", "spice"])
def test_plugins_and_metrics_that_hold_the_gil_never_share_a_process(place, metric):
    assert place(metric, light=True) == 1
    assert place(metric, light=False) == [None] * CORES


def test_little_text_uses_every_gpu(place, two_gpus, monkeypatch):
    monkeypatch.setenv(TRUST_VARIABLE, "1")
    assert place("bertscore", light=True) == [None, "GPU-0abc", "GPU-1abc"]


def test_gpus_that_torch_cannot_use_get_no_work(place, two_gpus, monkeypatch):
    monkeypatch.setattr(placement, "usable_gpus", list)
    assert place("bertscore", light=False) == [None] * CORES
