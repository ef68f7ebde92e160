"""Storage goes away, refuses, or changes under a run."""

from pathlib import Path

import pytest

from saiten.infra.storage.remote import STORAGE_TIMEOUT_VARIABLE
from saiten.metrics import InputError, RunError
from support.drills import EVERY_PART, STORAGES, Drill, rows_of
from support.processes import wait_until
from support.s3 import SECRET


def test_a_run_outlasts_a_restart_of_the_s3_server(real, s3, shared_dask):
    retries = shared_dask.count_in_logs("Trying again")
    with real.held_run(*EVERY_PART[4:]) as run:
        s3.stop()
        try:
            real.cues.release()
            wait_until(lambda: shared_dask.count_in_logs("Trying again") > retries, "a retry")
        finally:
            s3.start()
        real.assert_right(run.result())


def test_a_run_fails_clearly_if_the_s3_server_stays_away(tmp_path, s3, monkeypatch):
    drill = Drill(s3.new_folder(), tmp_path)
    with drill.held_run(7) as run, monkeypatch.context() as patch:
        patch.setenv(STORAGE_TIMEOUT_VARIABLE, "1")
        patch.setenv("AWS_MAX_ATTEMPTS", "1")
        s3.stop()
        try:
            drill.cues.release()
            with pytest.raises(RunError, match=r"Cannot write s3://.*Check the storage service"):
                run.result()
        finally:
            s3.start()
    assert drill.whole_runs() == 0
    drill.cues.measured()
    drill.run()
    assert drill.cues.measured() == [7, 8, 9]
    assert drill.whole_runs() == 1


def test_an_output_that_the_driver_cannot_write_is_refused_before_any_work(real, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "reader")
    with pytest.raises(InputError, match=r"Cannot write s3://.*AWS_ACCESS_KEY_ID"):
        real.run()
    assert real.cues.measured() == real.out.names("") == []


@pytest.mark.parametrize(
    ("credentials", "message"),
    [
        ({"AWS_ACCESS_KEY_ID": "reader"}, "Cannot write s3://"),
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "On the worker at tcp://.*Cannot read s3://"),
    ],
    ids=["read-only", "wrong"],
)
def test_workers_use_their_own_credentials_and_do_not_retry_them(
    real, new_dask, credentials, message
):
    dask = new_dask()
    dask.add_workers(env=credentials)
    with pytest.raises(InputError, match=message) as refusal:
        real.run(scheduler=dask.address)
    assert SECRET not in str(refusal.value)
    assert dask.count_in_logs("Trying again") == real.whole_runs() == 0


@pytest.mark.parametrize("folder", ["runs", "rows", "scores"])
def test_an_output_that_becomes_unwritable_gets_no_part_of_the_run(local, folder):
    local.settings["per_row"] = True
    obstacle = Path(local.out.locate(folder))
    with local.held_run(9) as run:
        obstacle.touch()  # permissions would not stop root
        local.cues.release()
        with pytest.raises(InputError, match=f"Cannot write {obstacle}/"):
            run.result()
    obstacle.unlink()
    assert local.out.names("") == local.checkpoints()
    local.cues.measured()
    local.run()
    assert local.cues.measured() == []
    assert local.whole_runs() == 1


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("part", [0, 9], ids=["already read", "not yet read"])
def test_an_input_that_changes_during_the_run_is_detected(request, storage, part):
    drill = request.getfixturevalue(storage)
    with drill.held_run(*EVERY_PART[3:]) as run:
        drill.put(part, rows_of(part, seed=1))
        drill.cues.release()
        with pytest.raises(RunError, match=f"0{part}.parquet changed during the run"):
            run.result()
    assert drill.whole_runs() == 0
    drill.assert_right(drill.run())


def test_an_empty_file_that_fills_during_the_run_is_detected(local):
    local.input.write("10.parquet", b"")
    with local.held_run(9) as run:
        local.put(10, rows_of(10))
        local.cues.release()
        with pytest.raises(RunError, match=r"10\.parquet changed during the run"):
            run.result()


def test_a_file_that_appears_during_the_run_is_pointed_out(local):
    with local.held_run(9) as run:
        local.put(10, rows_of(10))
        local.cues.release()
        [warning] = run.result().warnings
    assert warning.startswith("Not scored") and warning.endswith("10.parquet.")


def test_scratch_files_removed_during_the_run_are_missed(local):
    with local.held_run(3, partition_rows=30) as run:
        local.out.delete("_scratch")
        local.cues.release()
        with pytest.raises(RunError, match="was removed during the run"):
            run.result()
    assert local.whole_runs() == 0
