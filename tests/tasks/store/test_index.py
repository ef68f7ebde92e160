"""The index only spares reading: whatever happens to it, `scores/` says which runs there are."""

import shutil

import pytest

import saiten
from saiten.tasks.store.cache import remove_leftovers
from saiten.tasks.store.runs import RunStore

ROWS = {"target": [0, 1], "prediction": [1, 1]}


@pytest.fixture
def night(tmp_path):
    def night(day, **settings):
        return saiten.score(ROWS, "mae", out=tmp_path, date=f"2026-12-{day:02}", **settings)

    return night


def baseline_of(result):
    return result.comparison_list[0].baseline


def test_a_lost_index_is_made_again_as_it_was(night, tmp_path):
    night(1, name="夜/1.a", baseline="")
    second = night(2, gate="mae<=1")
    night(3, gate="mae<=0")
    entries = set((tmp_path / "_index").iterdir())
    shutil.rmtree(tmp_path / "_index")
    assert len(saiten.history(tmp_path, "default")) == 2
    assert not (tmp_path / "_index").exists()  # reading writes nothing
    assert baseline_of(night(4, baseline="last")) == second.run_id
    assert entries < set((tmp_path / "_index").iterdir())


def test_a_run_that_is_dropped_is_no_baseline_and_is_cleaned_from_the_index(night, tmp_path):
    first, second = night(1), night(2)
    (tmp_path / "scores" / f"{second.run_id}.parquet").unlink()
    (tmp_path / "_index" / ".DS_Store").touch()
    assert baseline_of(night(3, baseline="last")) == first.run_id
    remove_leftovers(RunStore.at(str(tmp_path)), days=7)
    assert len(list((tmp_path / "_index").glob("2*"))) == 2
    assert not list((tmp_path / "_index").glob(f"{second.run_id}*"))


def test_a_baseline_opens_only_the_runs_that_it_needs(night, tmp_path):
    first, second = night(1), night(2)
    damaged = tmp_path / "scores" / f"{first.run_id}.parquet"
    damaged.write_bytes(bytes(damaged.stat().st_size))
    assert baseline_of(night(3, baseline="last")) == second.run_id
    with pytest.raises(saiten.RunError, match=f"Run {first.run_id} .* is damaged"):
        night(4, baseline="last:3")
