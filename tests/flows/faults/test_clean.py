import os
import time
from pathlib import Path

import pytest

from saiten.infra.storage.files import Folder
from saiten.metrics import RunError
from saiten.tasks.store.cache import remove_leftovers
from support.drills import EVERY_PART
from support.stack import saiten

DEAD = "20200101T000000000-abcdef"


def age(drill, days):
    then = time.time() - days * 86_400
    for name in drill.out.names(""):
        os.utime(drill.out.locate(name), (then, then))


def abandon(drill):
    for name in (f"_scratch/{DEAD}/started", f"runs/{DEAD}/result.json", f"rows/{DEAD}.parquet"):
        drill.out.write(name, b"")


def test_clean_removes_old_checkpoints_and_abandoned_runs_and_nothing_else(local):
    finished = local.run(per_row=True).run_id
    for name in ("_cache/verdicts/dear", "_scratch/notes/mine", "runs/notes.txt"):
        local.out.write(name, b"")
    kept = sorted(set(local.out.names("")) - set(local.checkpoints()))
    local.out.write(f"_scratch/{finished}/started", b"")  # killed just after it had published
    abandon(local)
    age(local, 6)
    assert remove_leftovers(local.results, 7) == (0, 0)
    age(local, 8)
    said = f"Removed {len(local.checkpoints())} checkpoints and 2 abandoned runs.\n"
    assert saiten("clean", local.out.url).stdout == said
    assert local.out.names("") == kept


def test_clean_removes_a_run_whose_last_write_never_arrived(local, monkeypatch):
    def write(folder, name, data, write=Folder.write):
        if name.startswith("scores/"):
            raise RunError("No answer.")
        write(folder, name, data)

    monkeypatch.setattr(Folder, "write", write)
    with pytest.raises(RunError, match="No answer"):
        local.run(per_row=True)
    assert local.out.names("rows")
    age(local, 2)
    assert remove_leftovers(local.results, 0)[1] == 1
    assert local.out.names("") == []


def test_clean_keeps_a_run_whose_scores_were_moved_away(local):
    run_id = local.run().run_id
    Path(local.out.locate("scores")).rename(local.out.locate("archive"))
    age(local, 30)
    remove_leftovers(local.results, 0)
    assert local.results.result(run_id).score_list


def test_clean_does_not_disturb_a_run_that_is_going(real):
    with real.held_run(9) as run:
        assert remove_leftovers(real.results, 0)[1] == 0
        real.cues.release()
        real.assert_right(run.result())


def test_clean_empties_the_checkpoints_on_s3(real):
    real.run()
    real.cues.measured()
    # Each of ten files has two statistics and its rules' facts, and the ids are checked once.
    assert remove_leftovers(real.results, 0) == (31, 0)
    real.run()
    assert real.cues.measured() == EVERY_PART
    assert real.whole_runs() == 2
