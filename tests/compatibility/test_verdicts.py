"""Nobody pays again for a verdict that a release stored, and its runs are still baselines."""

import os
import shutil
from pathlib import Path

import pytest

import saiten
from saiten.infra.storage.files import Folder

FIXTURE = Path(__file__).parent / "verdicts"
ANSWERS = FIXTURE / "answers.jsonl"
# The address is that of the stored runs. With max_requests=0 nothing is ever sent to it.
OPTIONS = "model=m,base_url=http://127.0.0.1:34343/v1,max_requests=0"
STORED = [("release-1", "judge", 16 / 6), ("release-2", "judge", 16 / 6)]


@pytest.mark.parametrize(
    ("release", "name", "value"), [*STORED, ("release-2", "preference", 5 / 12)]
)
def test_stored_verdicts_move_into_a_pack_and_the_series_goes_on(tmp_path, release, name, value):
    out = shutil.copytree(FIXTURE / release, tmp_path / "out")
    for date, baseline in [("2027-01-01", "last"), ("2027-01-02", "last:2")]:
        result = saiten.score(
            ANSWERS, f"{name}:{OPTIONS}", out=str(out), name="nightly", date=date, baseline=baseline
        )
        [found] = result.to_dict()["scores"]
        assert found["value"] == pytest.approx(value)
        assert found["details"]["new_prompt_tokens"] == 0 < found["details"]["cached_prompt_tokens"]
        assert result.comparisons["delta"].to_list() == [pytest.approx(0)]
        assert not (out / "_cache/verdicts").exists()
        assert [file.suffix for file in out.glob("_cache/rows/*/*")] == [".pack"]


def test_a_verdict_is_on_the_disk_before_its_other_copy_is_deleted(tmp_path, monkeypatch):
    out, synced, checked = shutil.copytree(FIXTURE / "release-2", tmp_path / "out"), set(), []
    delete = Folder.delete

    def checking(folder, name):
        if name == "verdicts" or name.startswith("rows/"):
            newest = max(out.glob("_cache/rows/*/*"), key=lambda file: file.suffix == ".pack")
            checked.append(newest.stat().st_ino in synced)
        delete(folder, name)

    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(Folder, "delete", checking)
    saiten.score(ANSWERS, f"judge:{OPTIONS}", out=str(out))
    assert checked == [True, True]


def test_a_damaged_file_costs_only_its_verdict(tmp_path):
    out = shutil.copytree(FIXTURE / "release-1", tmp_path / "out")
    next(out.glob("_cache/verdicts/*/*")).write_text('{"score": ')
    with pytest.raises(saiten.InputError, match="would send 1 request,"):
        saiten.score(ANSWERS, f"judge:{OPTIONS}", out=str(out))
