"""A costly score is computed once for each row, whatever run, file or partition it comes in."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import saiten
from saiten.infra import packs, row_cache
from saiten.metrics import TEXT, TEXTS, RowMean, RunError
from saiten.tasks.store.cache import trim_row_cache
from saiten.tasks.store.runs import RunStore
from support.cached import Length


def texts(start, stop):
    return [f"{row}" + "." * (row % 17) for row in range(start, stop)]


@pytest.fixture
def computed(tmp_path):
    """Scores some texts, checks the value, and returns how many of them met the metric."""

    def run(predictions, factor=1, **settings):
        table = {"prediction": predictions, "half": [len(text) % 2 for text in predictions]}
        result = saiten.score(table, Length(factor=factor), out=str(tmp_path), ci=False, **settings)
        expected = factor * sum(map(len, predictions)) / len(predictions)
        assert result.scores["value"][0] == pytest.approx(expected)
        assert result.work["rows_computed"] + result.work["rows_reused"] == len(predictions)
        if settings.get("per_row"):
            assert result.rows["value"].to_list() == list(map(len, predictions))
        return result.work["rows_computed"]

    return run


def files(out):
    return sorted(out.glob("_cache/rows/*/*"))


def age(paths, days):
    for path in paths:
        os.utime(path, (then := time.time() - days * 86_400, then))


def test_only_new_rows_are_computed_whatever_the_order_partitions_and_slices(computed):
    assert computed(texts(0, 200) * 2, partition_rows=70) == 200
    later = texts(50, 210) * 2
    random.Random(0).shuffle(later)
    assert computed(later, partition_rows=33, slice="half", per_row=True) == 10


def test_other_options_and_versions_share_nothing(computed, monkeypatch):
    assert [computed(texts(0, 5), factor) for factor in (1, 2, 1)] == [5, 5, 0]
    monkeypatch.setattr(Length, "version", 2)
    assert computed(texts(0, 5)) == 5


def test_without_the_cache_nothing_is_read_or_kept(computed):
    assert [computed(texts(0, 5), cache=cache) for cache in (False, True, False)] == [5, 5, 5]


def test_rows_that_join_into_the_same_text_are_told_apart():
    class Parts(RowMean):
        caches_rows = True

        def inputs(self):
            return {"prediction": TEXT, "reference": TEXTS}

        def scores(self, batch):
            return [len(row) for row in batch["reference"].to_pylist()]

    table = {"prediction": ["a", "a", "a"], "reference": [["b', 'c"], ["b", "c"], ["bc"]]}
    assert saiten.score(table, Parts(), per_row=True).rows["value"].to_list() == [1, 2, 1]


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data[:-99] + b"?" + data[-98:]],
    ids=["empty", "cut", "changed"],
)
def test_a_damaged_pack_costs_only_its_rows(computed, tmp_path, monkeypatch, damage):
    monkeypatch.setattr(packs, "PACK_BYTES", 1)
    computed(texts(0, 30))
    [first] = files(tmp_path)
    computed(texts(30, 100))
    first.write_bytes(damage(first.read_bytes()))
    assert [computed(texts(0, 100)), computed(texts(0, 100))] == [30, 0]


def test_nights_do_not_pile_up_packs(computed, tmp_path):
    for night in range(4):
        assert computed(texts(0, 10 * night + 10), partition_rows=4) == 10
    assert len(files(tmp_path)) == 1


def test_rows_are_found_across_many_full_packs(computed, tmp_path, monkeypatch):
    monkeypatch.setattr(row_cache, "_OPEN_BYTES", 2000)
    monkeypatch.setattr(packs, "PACK_BYTES", 5000)
    assert computed(texts(0, 1000) * 2, partition_rows=100) == 1000
    assert 2 < len(files(tmp_path)) < 10
    assert computed(texts(0, 1001)[::-1]) == 1


def test_the_rows_of_a_run_that_failed_are_used_and_later_sealed(computed, tmp_path):
    with pytest.raises(RunError, match="Stopped"):
        computed([*texts(0, 10), "stop"], partition_rows=10)
    kept = 11 - computed(texts(0, 11))
    assert kept > 0
    age(files(tmp_path), days=1)
    assert computed(texts(0, 12)) == 1
    assert [file.suffix for file in files(tmp_path) if file.suffix] == [".pack"]
    assert computed(texts(0, 12)) == 0


def test_runs_at_the_same_time_lose_none_of_each_others_rows(computed):
    computed(texts(0, 100))

    def run(number):
        return computed(texts(0, 100) + texts(100 * number, 100 * number + 100), partition_rows=25)

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(run, range(1, 5))) == [100] * 4
    assert computed(texts(0, 500)) == 0


def test_a_pack_that_another_run_merges_away_in_mid_run_is_found_again(computed, monkeypatch):
    computed(texts(0, 100))
    scores = Length.scores

    def with_another_run_meanwhile(self, batch):
        monkeypatch.setattr(Length, "scores", scores)
        computed(texts(500, 510))
        return scores(self, batch)

    monkeypatch.setattr(Length, "scores", with_another_run_meanwhile)
    assert computed(["new", *texts(0, 100)], partition_rows=10) == 1


def test_a_broken_link_among_the_packs_is_passed_over(computed, tmp_path):
    computed(texts(0, 10))
    files(tmp_path)[0].with_stem("0").symlink_to(tmp_path / "gone")
    assert computed(texts(0, 11)) == 1


def test_trimming_keeps_the_metric_that_was_used_last(computed, tmp_path):
    computed(texts(0, 50), factor=1)
    age(older := files(tmp_path), days=9)
    computed(texts(0, 50), factor=2)
    age(set(files(tmp_path)) - set(older), days=5)
    assert computed(texts(0, 50), factor=1) == 0
    size = older[0].stat().st_size
    assert trim_row_cache(RunStore.at(str(tmp_path)), size + 1) == (size, size)
    assert [computed(texts(0, 50), factor) for factor in (1, 2)] == [0, 50]


@pytest.mark.slow
def test_what_workers_compute_is_kept_for_a_run_without_them(computed, tmp_path):
    assert computed(texts(0, 300), workers=2, partition_rows=20) == 300
    assert len(files(tmp_path)) == 1
    assert computed(texts(0, 301)) == 1
