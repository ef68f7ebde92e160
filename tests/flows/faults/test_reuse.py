import pytest

from saiten.metrics import InputError
from support.cues import Cued
from support.drills import EVERY_PART, rows_of

RELATIVE = "support.cues.Relative"


def rerun(drill, **changes):
    """The partitions that a run measures. Its scores must be right."""
    result = drill.run(**changes)
    measured = drill.cues.measured()
    drill.assert_right(result)
    return measured


@pytest.fixture
def done(local):
    assert rerun(local) == EVERY_PART
    return local


def test_a_repeated_run_measures_nothing_and_says_what_it_reused(done, caplog):
    assert "Reused" not in caplog.text
    assert rerun(done) == []
    assert "Reused 20 of 20" in caplog.text  # the metric, and the roster of ids


@pytest.mark.parametrize("part", [-1, 10], ids=["first", "last"])
def test_a_new_file_is_all_that_is_measured(done, part):
    done.put(part, rows_of(part))
    assert rerun(done) == [part]


def test_a_new_metric_is_all_that_is_measured(done, caplog):
    done.run(metrics=["mae"])
    assert rerun(done, metrics=[done.cues.metric, "mae", "r2"]) == []
    assert "Reused 30 of 40" in caplog.text


def test_a_changed_file_is_measured_again(done):
    done.put(4, rows_of(4, seed=1))
    assert rerun(done) == [4]


def test_a_changed_object_is_measured_again(real):
    rerun(real)
    real.put(4, rows_of(4, seed=1))
    assert rerun(real) == [4]


def test_another_option_or_version_is_measured_again(done, monkeypatch):
    assert rerun(done, metrics=[f"{done.cues.metric},scale=2"]) == EVERY_PART
    monkeypatch.setattr(Cued, "version", 2)
    assert rerun(done) == EVERY_PART


def test_another_column_or_slicing_is_measured_again(done):
    for changes in ({"prediction": "reference"}, {"slice": ["part"]}):
        done.run(**changes)
        assert done.cues.measured() == EVERY_PART


def test_checkpoints_last_as_long_as_their_corpus_pass_finds_the_same(local, caplog):
    local.run(metrics=[RELATIVE])
    local.put(10, rows_of(10))
    rerun(local, metrics=[RELATIVE])
    assert "Reused 20 of 22" in caplog.text
    local.put(11, rows_of(11).with_columns(reference=8.0))
    rerun(local, metrics=[RELATIVE])
    assert "Reused 11 of 24" in caplog.text


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda data, other: b"", id="emptied"),
        pytest.param(lambda data, other: data[:-1], id="cut short"),
        pytest.param(lambda data, other: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:], id="a bit"),
        pytest.param(lambda data, other: other, id="another's content"),
    ],
)
def test_a_damaged_checkpoint_is_measured_again_and_mended(done, damage):
    names = done.checkpoints()
    contents = [done.out.read(name) for name in names]
    for place, name in enumerate(names):
        done.out.write(name, damage(contents[place], contents[place - 1]))
    assert rerun(done) == EVERY_PART
    assert rerun(done) == []


def test_no_cache_neither_reads_nor_writes_checkpoints(done):
    before = done.out.listing("_cache")
    assert rerun(done, cache=False) == EVERY_PART
    assert done.out.listing("_cache") == before


def test_per_row_scores_are_whole_when_they_come_from_checkpoints(done):
    runs = [done.run(per_row=True).run_id, done.run(per_row=True).run_id]
    assert done.cues.measured() == EVERY_PART
    with done.results.rows(runs[0]) as first, done.results.rows(runs[1]) as second:
        assert first.read().drop_columns("run_id") == second.read().drop_columns("run_id")


def test_bad_data_is_not_retried_and_what_was_finished_is_kept(local):
    local.put(9, rows_of(9).with_columns(prediction=float("nan")))
    with pytest.raises(InputError, match=r"09\.parquet"):
        local.run()
    assert local.cues.measured() == EVERY_PART[:9]
    local.put(9, rows_of(9))
    assert rerun(local) == [9]
