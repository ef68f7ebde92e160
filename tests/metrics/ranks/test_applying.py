import json

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import saiten
from saiten.metrics import registry
from support.harness import scores

RANDOM = np.random.default_rng(0)
CLASSES, NOISE = RANDOM.integers(3, size=200), RANDOM.normal(size=(200, 3))


def tuned(table, metric, **settings):
    """The score, and its `apply` from details that have been through JSON, as stored ones have."""
    [found] = json.loads(json.dumps(scores(table, metric, **settings)))
    return found["value"], lambda new: registry.find(metric).apply(found["details"], new)


@pytest.mark.parametrize("labels", [[0, 1], [False, True], ["no", "Yes"]], ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_threshold_gives_the_labels_that_reach_the_tuned_score(labels, dtype):
    truth, score = np.array(labels)[(CLASSES == 2) * 1], (CLASSES + NOISE[:, 0]).astype(dtype)
    for metric, measure in (("best_f1", sk.f1_score), ("recall:at_fpr=0.1", sk.recall_score)):
        value, apply = tuned({"label": truth, "score": score}, metric)
        assert apply(score).dtype == truth.dtype
        assert measure(truth, apply(pl.Series(score)), pos_label=labels[1]) == pytest.approx(value)


def test_rows_of_scores_give_a_class_a_flag_or_a_flag_for_each_label():
    truth, score = np.array(list("abc"))[CLASSES], np.eye(3)[CLASSES] + NOISE
    value, apply = tuned({"label": truth, "score": score}, "best_f1")
    assert sk.f1_score(truth, apply(score), average="macro") == pytest.approx(value)
    value, apply = tuned({"label": truth, "score": score}, "best_f1:positive=b")
    assert sk.f1_score(truth == "b", apply(score.tolist())) == pytest.approx(value)
    flags = score + NOISE[::-1] > 0.5
    sets = [np.array(list("abc"))[row].tolist() for row in flags]
    value, apply = tuned({"label": sets, "score": score}, "best_f1")
    assert sk.f1_score(flags, apply(score), average="macro") == pytest.approx(value)


@pytest.mark.parametrize("labels", [None, ["low", "mid", "high"]])
def test_cuts_give_the_ratings_that_reach_the_tuned_score(labels):
    scale, guess = np.array(labels or [3, 4, 5]), CLASSES + NOISE[:, 0] / 2
    value, apply = tuned({"label": scale[CLASSES], "prediction": guess}, "best_qwk", labels=labels)
    kappa = sk.cohen_kappa_score(scale[CLASSES], apply(guess), labels=scale, weights="quadratic")
    assert kappa == pytest.approx(value)
    assert apply([-99, 99]).tolist() == scale[[0, -1]].tolist()


def test_a_stored_score_applies_its_cuts(tmp_path):
    saiten.score({"label": CLASSES, "prediction": CLASSES + 0.9}, "best_qwk", out=tmp_path)
    assert saiten.load(tmp_path)["best_qwk"].apply([0.9, 2.9]).tolist() == [0, 2]


def test_what_cannot_be_applied_is_refused():
    _, apply = tuned({"label": [0, 1], "score": [0.1, 0.9]}, "best_f1")
    for predictions in ([0.5, None], [np.nan], ["high"], [[0.1, 0.2, 0.7]], [[1], [1, 2]]):
        with pytest.raises(saiten.InputError, match="apply needs"):
            apply(predictions)
    _, apply = tuned({"label": [1, 0], "score": [0.1, 0.9]}, "recall:at_precision=0.9")
    with pytest.raises(saiten.InputError, match="no threshold"):
        apply([0.5])
