"""Ranges change nothing but where the work is done."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from saiten.infra.threads import InProcessExecutor, MemoryStore
from saiten.metrics.base.ordered import ScoreTable
from support.harness import scores

METRICS = ["auc", "average_precision", "spearman", "best_f1", "best_qwk"]


def table(rows, *, distinct, classes=2, slices=3, seed=0):
    random = np.random.default_rng(seed)
    label = random.integers(classes, size=rows)
    noisy = np.eye(classes)[label] + random.normal(size=(rows, classes))
    score = np.round(noisy * distinct / 6)
    return {
        "label": label,
        "score": score[:, 1] if classes == 2 else score,
        "prediction": score[:, -1],
        "kind": random.integers(slices, size=rows),
    }


def nearly(found):
    if isinstance(found, dict):
        return {key: nearly(value) for key, value in found.items()}
    if isinstance(found, list):
        return [nearly(value) for value in found]
    return pytest.approx(found, abs=1e-11) if isinstance(found, float) else found


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("distinct", [1, 5, 10_000])
def test_scores_intervals_and_details_are_those_of_one_range(ranges_of, distinct, classes):
    data = table(300, distinct=distinct, classes=classes)
    whole = scores(data, METRICS, slice="kind", ci=True)
    ranges_of(23)
    assert scores(data, METRICS, slice="kind", ci=True, partition_rows=60) == nearly(whole)


@pytest.mark.parametrize("tied", [0, 0.9, 1])
def test_no_task_sorts_much_more_than_its_share_however_many_scores_tie(
    ranges_of, monkeypatch, tied
):
    data, sizes, plain_sort = table(20_000, distinct=1e9), [], ScoreTable.sorted
    data["score"][: int(tied * 20_000)] = data["prediction"][: int(tied * 20_000)] = 0.5
    monkeypatch.setattr(
        ScoreTable, "sorted", lambda self: sizes.append(len(self)) or plain_sort(self)
    )
    ranges_of(2_000)
    scores(data, METRICS, ci=True, partition_rows=1_000)
    assert len(sizes) > 40
    assert max(sizes) < 4_000


def test_more_slices_take_no_more_rounds_of_tasks(ranges_of, monkeypatch):
    rounds, plain_run = [], InProcessExecutor.run
    monkeypatch.setattr(
        InProcessExecutor, "run", lambda *call: rounds.append(1) or plain_run(*call)
    )
    ranges_of(500)

    def rounds_for(slices):
        rounds.clear()
        scores(table(1_000, distinct=100, slices=slices), METRICS, slice="kind")
        return len(rounds)

    assert rounds_for(100) == rounds_for(2)


def test_sorted_copies_are_deleted_from_scratch(ranges_of, monkeypatch):
    stores, plain_keep = set(), MemoryStore.keep
    monkeypatch.setattr(MemoryStore, "keep", lambda *c: stores.add(c[0]) or plain_keep(*c))
    ranges_of(50)
    scores(table(200, distinct=100, classes=3), METRICS, ci=True)
    assert [store.names("order") for store in stores] == [[]]


def test_zero_ties_with_minus_zero_across_ranges(ranges_of):
    ranges_of(3)
    [found] = scores({"label": [0, 1] * 10, "score": [-0.0, 0.0] * 10}, "auc")
    assert found["value"] == 0.5


@given(st.lists(st.floats(allow_nan=False) | st.floats(1, 1 + 1e-14), min_size=1))
def test_the_packed_sort_orders_any_floats_to_the_last_bit(floats):
    zeros = np.zeros(len(floats), np.int32)
    entries = ScoreTable(zeros, np.array(floats), np.arange(len(floats)), zeros).sorted()
    assert entries.scores.tolist() == [floats[place] for place in entries.truth] == sorted(floats)
    assert sorted(entries.truth) == list(range(len(floats)))


@given(st.lists(st.tuples(st.floats(allow_nan=False), st.integers(0, 1)), min_size=1))
@example([(np.inf, 1)] * 3)
@example([(-np.inf, 0)] * 3)
def test_sorting_by_class_keeps_each_score_with_its_class(entries):
    floats, flags = zip(*entries, strict=True)
    nothing = np.zeros(len(entries), np.int32)
    table = ScoreTable(nothing, np.array(floats), np.array(flags, np.int8), nothing).sorted()
    assert list(zip(table.scores, table.truth, strict=True)) == sorted(entries)


@pytest.mark.parametrize("size", [10, 150], ids=["many ranges", "few ranges"])
def test_a_curve_has_the_same_points_in_any_ranges(ranges_of, size):
    rows = table(600, distinct=400, classes=2)
    [whole] = scores(rows, "auc")
    ranges_of(size)
    [split] = scores(rows, "auc")
    assert split["details"]["roc"] == whole["details"]["roc"]
    assert split["value"] == pytest.approx(whole["value"], abs=1e-12)
