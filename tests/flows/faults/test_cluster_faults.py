"""Workers die, are missing or are wrongly installed, and the scheduler goes away."""

import os
import signal

import psutil
import pytest
from distributed import Future
from distributed.comm import CommClosedError

from saiten.infra.cluster import SchedulerLost, existing_cluster
from saiten.infra.workers import CLUSTER_TIMEOUT_VARIABLE, Workers
from saiten.metrics import InputError, RunError
from support.drills import EVERY_PART
from support.processes import free_port, wait_until
from support.stack import saiten


@pytest.fixture
def impatient(monkeypatch):
    return lambda: monkeypatch.setenv(CLUSTER_TIMEOUT_VARIABLE, "3")


@pytest.fixture
def private(local, new_dask):
    """The cluster of the `local` drill, which a test may ruin."""
    dask = new_dask()
    local.settings["scheduler"] = dask.address
    return dask


def test_a_run_outlasts_a_killed_worker_which_is_replaced(real, shared_dask):
    joined = shared_dask.count_in_logs("Joined")
    with real.held_run(6) as run:
        psutil.Process(real.cues.held()[6]).kill()
        shared_dask.await_joins(joined + 1)
        real.cues.release()
        result = run.result()
    assert real.cues.measured() == EVERY_PART  # what died with the worker came from checkpoints
    real.assert_right(result)


def test_a_stopped_worker_is_left_out_of_new_runs_or_else_named(local, private, impatient, caplog):
    private.add_workers()
    [stopped] = private.workers[0].process.children()
    local.assert_right(local.run(cache=False))
    stopped.suspend()
    impatient()
    with pytest.raises(RunError, match=r"The worker at tcp://\S+ has not answered for 5 s"):
        local.run()
    private.add_workers(env={CLUSTER_TIMEOUT_VARIABLE: "60"})
    local.assert_right(local.run())
    assert caplog.text.count("does not answer, so the run goes on without it") == 1


def test_the_last_worker_is_named_when_it_stops_and_awaited(local, private, impatient, caplog):
    private.add_workers()
    with local.held_run(6) as run:
        impatient()
        (worker := psutil.Process(local.cues.held()[6])).suspend()
        local.cues.release()
        wait_until(lambda: "is silent, and no other is left" in caplog.text, "the warning")
        worker.resume()
        local.assert_right(run.result(120))


def test_a_run_goes_on_without_a_worker_that_stops_in_a_task(local, private, impatient, caplog):
    private.add_workers(2)
    with local.held_run(6) as run:
        impatient()
        psutil.Process(local.cues.held()[6]).suspend()
        local.cues.release()
        local.assert_right(run.result(120))
    assert "does not answer, so the run goes on without it" in caplog.text


def test_the_partition_that_kills_its_workers_is_named_and_not_its_neighbours(local, new_dask):
    dask = new_dask(env={"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1"})
    dask.add_workers()
    local.cues.die_on(4)
    with pytest.raises(RunError, match=r"for \S*04.parquet, rows 1 to 50 has killed 2 workers"):
        local.run(scheduler=dask.address)
    assert local.whole_runs() == 0


@pytest.mark.slow
def test_an_unreachable_scheduler_is_reported(local, impatient):
    impatient()
    local.settings["scheduler"] = address = f"tcp://127.0.0.1:{free_port()}"
    outcome = saiten(*local.arguments())
    assert outcome.returncode == 3
    assert outcome.stderr.startswith(f"Error: No Dask scheduler answered at {address} within 3 s")
    assert outcome.stderr.count("\n") == 1


@pytest.mark.slow
def test_a_worker_reports_an_unreachable_scheduler(impatient):
    impatient()
    outcome = saiten("worker", f"tcp://127.0.0.1:{free_port()}", "--workers=1")
    assert outcome.returncode == 3
    assert "could not join" in outcome.stderr and "Traceback" not in outcome.stderr


def test_a_cluster_that_has_or_is_left_with_no_workers_is_reported(local, private, impatient):
    impatient()
    with pytest.raises(RunError, match="has had no workers for 3 s"):
        local.run()
    workers = private.add_workers(env={CLUSTER_TIMEOUT_VARIABLE: "60"})
    with local.held_run(5) as run:
        workers.stop()
        with pytest.raises(RunError, match="has had no workers for 3 s"):
            run.result(60)
    assert local.whole_runs() == 0


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["dies", "hangs"])
def test_a_scheduler_lost_in_mid_run_is_reported(local, private, impatient, fate):
    private.add_workers()
    impatient()
    with local.held_command(5) as driver:
        private.scheduler.process.send_signal(fate)
        assert driver.wait(60) == 3
    assert local.log.read_text() == f"Error: {SchedulerLost()}\n"
    assert local.whole_runs() == 0


def test_a_scheduler_lost_while_workers_are_checked_is_reported(local, private, impatient):
    private.add_workers()
    impatient()
    with existing_cluster(private.address) as cluster, pytest.raises(SchedulerLost):
        private.scheduler.stop()
        cluster.ask_workers(os.getpid)


def test_a_worker_that_is_wrongly_installed_is_named_before_any_work(local, private, tmp_path):
    site = tmp_path / "site"
    site.mkdir()
    private.add_workers(env={"PYTHONPATH": f"{site}:{os.environ['PYTHONPATH']}"})
    with pytest.raises(RunError, match=r"'rare' extra, which the worker at tcp://\S+ lacks"):
        local.run(metrics=[local.cues.metric, "support.cues.NeedsAnExtra"])
    (site / "saiten-0.0.1.dist-info").mkdir()
    (site / "saiten-0.0.1.dist-info" / "METADATA").write_text("Name: saiten\nVersion: 0.0.1\n")
    with pytest.raises(RunError, match=r"The worker at tcp://\S+ has Saiten 0.0.1, and this run"):
        local.run()
    assert local.cues.measured() == []


def test_a_worker_does_not_listen_beyond_loopback_unless_told_to():
    with (
        pytest.raises(InputError, match="Give --host"),
        Workers("tcp://scheduler:8786", []).running(),
    ):
        pass


def test_an_address_that_is_not_dask_s_is_bad_input(local):
    with pytest.raises(InputError, match="Give --scheduler as tcp://HOST:PORT"):
        local.run(scheduler=f"nonsense://127.0.0.1:{free_port()}")


def test_a_scheduler_that_dies_as_an_outcome_is_fetched_is_a_clear_failure(real, monkeypatch):
    def cut_off(*_, **__):
        raise CommClosedError("Stream is closed")

    monkeypatch.setattr(Future, "result", cut_off)
    with pytest.raises(RunError, match="connection to the Dask scheduler was lost"):
        real.run()
