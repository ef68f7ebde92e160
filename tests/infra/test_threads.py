import os
import signal
import threading
import time

import pytest

from saiten.infra.executor import Job, Placement
from saiten.infra.storage.files import Folder
from saiten.infra.threads import InProcessExecutor

THREADS = InProcessExecutor(threads=3)


@pytest.mark.parametrize("count", [1, 2, 8, 9, 65, 100])
def test_threads_merge_in_the_same_tree_as_one_thread(count):
    job = Job("Nesting", str, range(count), tuple)
    assert THREADS.run(job) == InProcessExecutor().run(job)


def test_tasks_run_side_by_side():
    meeting = threading.Barrier(3, timeout=60)
    assert sorted(THREADS.map("Meeting", lambda _: meeting.wait(), range(3))) == [0, 1, 2]


@pytest.mark.parametrize("where", [Placement(serial=True), Placement(gpu="preferred")])
def test_serial_and_gpu_tasks_stay_on_the_calling_thread(where):
    job = Job("Alone", lambda _: {threading.get_ident()}, range(5), lambda s: set.union(*s), where)
    assert THREADS.run(job) == [{threading.get_ident()}]


def test_the_first_bad_item_is_reported_and_few_after_it_are_begun():
    begun, later_failed = [], threading.Event()

    def task(item):
        begun.append(item)
        if item == 0:
            later_failed.wait(60)
        later_failed.set()
        raise ValueError(f"item {item}")

    with pytest.raises(ValueError, match="item 0"):
        THREADS.map("Failing", task, range(1000))
    assert len(begun) <= 12
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("saiten")]


def test_ctrl_c_stops_the_running_tasks_at_their_next_use_of_storage(tmp_path):
    meeting, stopped = threading.Barrier(2, timeout=60), []

    def task(item):
        try:
            if meeting.wait():
                time.sleep(0.1)
                os.kill(os.getpid(), signal.SIGINT)
            for _ in range(6000):
                time.sleep(0.01)
                Folder(str(tmp_path)).write(str(item), b"")
        except KeyboardInterrupt:
            stopped.append(item)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        THREADS.map("Waiting", task, range(2))
    signal.signal(signal.SIGINT, before)
    assert sorted(stopped) == [0, 1]
    assert THREADS.map("Going on", Folder(str(tmp_path)).exists, ["0", "2"]) == [True, False]
