import sys

import polars as pl
import pytest
from distributed import Client, get_task_stream

from support.harness import scores
from support.models import MINI, downloaded
from support.stack import saiten

TABLE = {
    "prediction": [f"the cat sat {row} times" for row in range(12)],
    "reference": [f"the cat sat {row % 5} times" for row in range(12)],
}


def test_model_tasks_go_only_to_the_gpu_worker_which_loads_the_model_once(new_dask, tmp_path):
    def models_loaded():
        """How often a worker loaded a model and used one. Nested, so it is pickled by value."""
        if "torch" not in sys.modules:
            return None
        loads = sys.modules["saiten.metrics.models.inference"]._loaded.cache_info()
        return loads.misses, loads.misses + loads.hits

    metrics = [f"bertscore:model={downloaded(MINI)},layer=1,idf=true", "exact_match"]
    pl.DataFrame(TABLE).write_parquet(tmp_path / "in.parquet")
    dask = new_dask()
    dask.add_workers()
    dask.add_workers(gpu=True)
    flags = ["--scheduler", dask.address, "--partition-rows=2", "--no-ci", "--json"]
    flags += ["--out", tmp_path / "out", *(f"-m{metric}" for metric in metrics)]
    with Client(dask.address, set_as_default=False) as client:
        workers = client.scheduler_info(n_workers=-1)["workers"]
        plain, labelled = sorted(
            workers, key=lambda address: "GPU" in workers[address]["resources"]
        )
        with get_task_stream(client) as stream:
            result = saiten("score", tmp_path / "in.parquet", *flags).json
        loaded = client.run(models_loaded)
    assert loaded == {labelled: (1, 6), plain: None}
    assert plain in {task["worker"] for task in stream.data if "measuring" in str(task["key"])}
    expected = [found["value"] for found in scores(TABLE, metrics)]
    assert [found["value"] for found in result["scores"]] == pytest.approx(expected, abs=1e-5)
