"""A cluster whose workers have mount namespaces of their own, and so lack the driver's disk."""

import importlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl
import pytest
from distributed import Client

import saiten
from saiten.flows import vetting
from saiten.infra.cluster import SchedulerStore
from saiten.tasks import repeats
from support.drills import Drill
from support.processes import wait_until
from support.stack import Dask, as_seen_by

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("unshared disk")]

ROWS = pl.DataFrame(
    {
        "id": ["d", "a", "c", "b"],
        "user": [1, 2, 1, 2],
        "label": [0, 1, 1, 0],
        "prediction": [1, 2, 3, 6],
        "score": [0.1, 0.4, 0.8, 0.5],
    }
)
PLUGIN = """
from functools import cache
from saiten.metrics import NUMBER, RowMean
from own_factors import FACTOR

@cache
def factor():
    return FACTOR

class Scaled(RowMean):
    def inputs(self):
        return {"prediction": NUMBER}

    def scores(self, batch):
        return factor() * batch.numbers("prediction")
"""
SCRIPT = """
import sys
import helpers, passwords, saiten
from saiten.metrics import NUMBER, RowMean

class Scaled(RowMean):
    def inputs(self):
        return {"prediction": NUMBER}

    def scores(self, batch):
        return helpers.factor() * batch.numbers("prediction")

print(saiten.score({"prediction": [3]}, Scaled(), scheduler=sys.argv[1]).scores["value"].item())
"""


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    return tmp_path_factory.mktemp("driver")


@pytest.fixture(scope="module")
def dask(tmp_path_factory, disk):
    with Dask(tmp_path_factory.mktemp("dask")) as dask:
        dask.add_workers(hidden=[disk])
        dask.add_workers(hidden=[disk])
        yield dask


@pytest.fixture
def folder(disk, monkeypatch):
    """An empty folder on the driver's disk, which has the driver's temporary files too."""
    monkeypatch.setattr(tempfile, "tempdir", str(disk))
    (folder := disk / "data").mkdir()
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(vetting, "SMALL_INPUT_BYTES", 0)


def copy_to_workers(dask, file, rows=ROWS):
    for workers in dask.workers:
        (copy := as_seen_by(workers, file)).parent.mkdir(exist_ok=True)
        rows.write_parquet(copy, row_group_size=2, compression="uncompressed")


@pytest.mark.parametrize("form", ["frame", "csv", "parquet", "join"])
def test_small_local_input_needs_no_scratch_folder(dask, folder, form):
    ROWS.write_csv(folder / "in.csv")
    ROWS.write_parquet(folder / "in.parquet")
    ROWS.drop("label").write_ndjson(folder / "in.jsonl")
    data = {"frame": ROWS, "join": folder / "in.jsonl"}.get(form, folder / f"in.{form}")
    how = {"truth": folder / "in.parquet"} if form == "join" else {}
    metrics, more = ["mae", "auc", "auc:per=user"], {"partition_rows": 2, "per_row": True}
    result = saiten.score(data, metrics, scheduler=dask.address, **how, **more)
    assert result.scores["value"].to_list() == [2.5, 0.75, 0.5]
    assert result.rows.filter(metric="mae")["value"].to_list() == [1, 1, 2, 6]
    with Client(dask.address, set_as_default=False) as client:
        assert not any(any(runs.values()) for runs in client.get_metadata("saiten").values())


def test_the_scheduler_forgets_the_data_of_a_driver_that_left_without_a_word(dask):
    with Client(dask.address, set_as_default=False) as other:
        with Client(dask.address, set_as_default=False) as driver:
            (store := SchedulerStore(driver.id, "run", driver)).__enter__()
            store.write("rows", b"private")
            assert driver.id in other.get_metadata("saiten")
        wait_until(lambda: driver.id not in other.get_metadata("saiten"), "the data to go")


def test_files_that_were_sent_for_one_run_are_not_asked_for_by_a_later_one(new_dask, tmp_path):
    (data := tmp_path / "data").mkdir()
    for number in range(12):
        ROWS.drop("id").write_parquet(data / f"{number}.parquet")
    dask = new_dask()
    dask.add_workers()
    blind = dask.add_workers(hidden=[data])
    assert saiten.score(data, "mae", scheduler=dask.address)["mae"].value == 2.5
    blind.stop()
    assert saiten.score(data, "mae", scheduler=dask.address)["mae"].value == 2.5


def test_large_local_input_is_refused_with_the_limit(dask, folder, large):
    ROWS.write_parquet(folder / "absent.parquet")
    with pytest.raises(saiten.InputError, match=r"has no copy of \S+, and input is sent to"):
        saiten.score(folder, "mae", scheduler=dask.address)
    with pytest.raises(saiten.InputError, match="give out= or scratch="):
        saiten.score(ROWS, "auc", scheduler=dask.address)


def test_workers_read_their_own_copies_of_large_input_if_those_are_identical(dask, folder, large):
    ROWS.write_parquet(file := folder / "a.parquet", row_group_size=2, compression="uncompressed")
    copy_to_workers(dask, file)
    assert saiten.score(file, "mae", scheduler=dask.address)["mae"].value == 2.5
    copy_to_workers(dask, file, ROWS.with_columns(pl.col("prediction") + 1))
    with pytest.raises(saiten.RunError, match=r"has no identical copy of \S+a.parquet"):
        saiten.score(file, "mae", scheduler=dask.address)


def test_the_driver_checks_the_ids_that_workers_cannot_pass_on(dask, folder, large, monkeypatch):
    monkeypatch.setattr(repeats, "SHARD_HASHES", 2)

    def score(ids):
        rows = ROWS.with_columns(id=pl.Series(ids))
        return saiten.score(rows, "mae", scheduler=dask.address, partition_rows=2)

    assert score(["d", "a", "c", "b"])["mae"].value == 2.5
    with pytest.raises(saiten.InputError, match="2 rows share an id in column 'id'"):
        score(["d", "a", "c", "d"])


def test_a_metric_in_a_local_file_reaches_the_workers_as_it_is_now(dask, folder, monkeypatch):
    (folder / "own_metrics.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(folder)
    for factor in (2, 10):
        (folder / "own_factors.py").write_text(f"FACTOR = {factor}")
        importlib.invalidate_caches()
        result = saiten.score(ROWS, "own_metrics.Scaled", scheduler=dask.address, partition_rows=1)
        assert result.scores["value"].item() == 3 * factor
        del sys.modules["own_metrics"], sys.modules["own_factors"]


def test_a_script_s_metric_brings_what_it_uses_and_nothing_else(dask, folder):
    def modules_on_workers():
        def names():
            folders = [Path(path) for path in sys.path if "saiten-modules-" in path]
            return [file.name for folder in folders for file in folder.glob("*.py")]

        with Client(dask.address, set_as_default=False) as client:
            return {name for own in client.run(names).values() for name in own}

    (folder / "run.py").write_text(SCRIPT)
    (folder / "passwords.py").write_text("")
    for factor in (2, 10):
        (folder / "helpers.py").write_text(
            f"def factor():\n import late\n return {factor} * late.ONE"
        )
        (folder / "late.py").write_text("ONE = 1")
        printed = subprocess.check_output([sys.executable, "-B", folder / "run.py", dask.address])
        assert float(printed) == 3 * factor
    assert modules_on_workers() & {"late.py", "passwords.py"} == {"late.py"}
    saiten.score(pl.concat([ROWS.drop("id")] * 50), "mae", scheduler=dask.address, partition_rows=1)
    assert not modules_on_workers()


def test_an_output_that_workers_cannot_see_is_refused(dask, folder):
    with pytest.raises(saiten.InputError, match=r"The worker at tcp://\S+ cannot see"):
        saiten.score(ROWS, "mae", scheduler=dask.address, out=folder)


def test_a_worker_that_joins_late_and_cannot_see_the_output_is_named(new_dask, tmp_path):
    dask = new_dask()
    first = dask.add_workers()
    drill = Drill(str(tmp_path), tmp_path, scheduler=dask.address)
    with drill.held_run(0) as run:
        dask.add_workers(hidden=[drill.out.url])
        first.stop()
        with pytest.raises(saiten.InputError, match=r"which has just joined, cannot see \S+/out/"):
            run.result(120)
    assert drill.whole_runs() == 0
