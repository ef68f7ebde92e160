"""The harness holds the exact tuners equal to exhaustive search. This is the rest of them."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from saiten.infra.hashing import hash_rows
from saiten.metrics.ranks import margins
from support.harness import scores, tables, take, value

close = st.sampled_from([-1e300, 0.1, 0.2, 0.3, 0.1 + 0.2, 1.0, np.nextafter(1, 2)])
tenths = st.integers(0, 10).map(lambda n: n / 10)
three = st.lists(tenths, min_size=3, max_size=3)
no_flags = st.lists(st.integers(0, 2), max_size=2).filter(lambda row: len(row) < 2 or 2 in row)
AS_DRAWN = {"as_is": ["labels", "class-order"]}
TUNED = {
    "binary": ("best_f1", tables(label=st.booleans(), score=close)),
    "one of three": ("best_f1:positive=1", tables(label=st.integers(0, 2), score=three)),
    "exclusive": ("best_f1", tables(label=st.integers(0, 2), score=three)),
    "tagged": ("best_f1", tables(label=no_flags, score=three)),
    "ratings": ("best_qwk", tables(label=st.integers(-1, 4), prediction=close)),
}


def imbalanced(rows, seed=0):
    """Three classes, scored by a model that ignores how rare two of them are."""
    random = np.random.default_rng(seed)
    label = random.choice(3, size=rows, p=[0.85, 0.1, 0.05])
    noisy = np.eye(3)[label] + random.normal(size=(rows, 3))
    return {"label": label, "score": noisy, "prediction": noisy[:, 2] - noisy[:, 0]}


@pytest.mark.parametrize(("metric", "strategy"), TUNED.values(), ids=TUNED)
def test_the_values_found_reproduce_the_tuned_score(metric, strategy):
    @given(strategy)
    def law(table):
        [tuned] = scores(table, metric, **AS_DRAWN)
        assert value(table, tuned["details"]["apply"], **AS_DRAWN) == tuned["value"]

    law()


@pytest.mark.parametrize("labels", [None, "0,1,2"])
@given(table=tables(label=st.integers(0, 2), score=three, max_rows=25))
def test_the_local_search_never_ends_below_argmax(labels, table):
    every = labels and [0, 1, 2]
    chosen = np.argmax(table["score"], axis=1)
    argmax = sk.f1_score(table["label"], chosen, labels=every, average="macro", zero_division=0)
    [tuned] = scores(table, "best_f1", labels=labels, **AS_DRAWN)
    assert tuned["details"]["argmax"] == pytest.approx(argmax)
    assert tuned["value"] >= argmax - 1e-12
    assert tuned["details"]["search"] == "local"


def test_the_local_search_ends_where_no_one_threshold_can_do_better():
    data = imbalanced(200)
    [tuned] = scores(data, "best_f1")
    assert tuned["value"] > tuned["details"]["argmax"] + 0.05
    for label in range(3):
        for shift in np.linspace(-2, 2, 21):
            thresholds = tuned["details"]["thresholds"] + shift * np.eye(3)[label]
            chosen = np.argmax(data["score"] - thresholds, axis=1)
            assert sk.f1_score(data["label"], chosen, average="macro") <= tuned["value"] + 1e-12


@pytest.mark.parametrize("sample", [5, 500])
def test_a_large_group_is_searched_on_a_sample_and_scored_in_full(monkeypatch, sample):
    monkeypatch.setattr(margins, "SAMPLE_ROWS", sample)
    data = imbalanced(2_000)
    [tuned] = scores(data, "best_f1", partition_rows=300)
    assert tuned["details"]["search"] == f"local, on about {sample} rows"
    assert tuned["value"] == value(data, "best_f1") == value(data, tuned["details"]["apply"])
    assert tuned["value"] >= tuned["details"]["argmax"]


@pytest.mark.parametrize("metric", ["best_f1:positive=1", "best_f1", "best_qwk"])
def test_each_fold_is_scored_with_what_the_other_folds_found(metric):
    data = imbalanced(300)
    table = {**data, "score": data["score"].tolist()}
    folds = hash_rows([pa.array(range(300))]) % 1024 % 5
    predicted = np.empty(300, int)
    for fold in range(5):
        [fit] = scores(take(table, np.flatnonzero(folds != fold)), metric)
        found, held_out = fit["details"], folds == fold
        if "cuts" in found:
            predicted[held_out] = np.digitize(data["prediction"][held_out], found["cuts"])
        elif "threshold" in found:
            predicted[held_out] = data["score"][held_out, 1] >= found["threshold"]
        else:
            predicted[held_out] = np.argmax(data["score"][held_out] - found["thresholds"], axis=1)
    plain = {"best_qwk": "qwk", "best_f1": "f1"}.get(metric, "f1:positive=1")
    expected = value({"label": data["label"], "prediction": predicted}, plain)
    for ci in (False, True):
        [tuned] = scores(table, metric, ci=ci)
        assert tuned["details"]["cross_validated"] == pytest.approx(expected)
        assert expected < tuned["value"]


def test_one_row_has_no_cross_validated_score():
    [tuned] = scores({"label": [1], "score": [0.3]}, "best_f1")
    assert (tuned["value"], tuned["details"]["cross_validated"]) == (1, None)


def test_no_threshold_splits_a_tie(ranges_of):
    ranges_of(1)
    data = {"label": [1, 1, 1, 0, 0, 0], "score": [0.9, 0.8, 0.4, 0.4, 0.4, 0.1]}
    [tuned] = scores(data, "best_f1", partition_rows=1)
    assert (tuned["value"], tuned["details"]["threshold"]) == (0.8, 0.6)


def test_cuts_are_found_far_from_the_halves():
    data = {"target": [0, 0, 1, 1, 2, 2], "prediction": [0.7, 0.8, 0.9, 1.0, 1.1, 1.2]}
    [tuned] = scores(data, "best_qwk")
    assert (tuned["value"], tuned["details"]["cuts"]) == (1, [0.85, 1.05])
