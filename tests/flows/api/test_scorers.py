import math
import pickle

import lightgbm
import numpy as np
import pytest
from sklearn import metrics
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

import saiten


def data(classes):
    return make_classification(300, n_informative=5, n_classes=classes, random_state=0)


@pytest.mark.parametrize(
    ("metric", "classes", "method", "theirs"),
    [
        ("f1", 2, "predict", "f1"),
        ("f1", 3, "predict", "f1_macro"),
        ("auc", 2, "predict_proba", "roc_auc"),
        ("auc", 3, "predict_proba", "roc_auc_ovr"),
        ("log_loss", 3, "predict_proba", "neg_log_loss"),
    ],
)
def test_cross_validation_gives_scikit_learns_own_scores(metric, classes, method, theirs):
    scorer = pickle.loads(pickle.dumps(saiten.scorer(metric)))
    ours = metrics.make_scorer(
        scorer, greater_is_better=scorer.higher_is_better, response_method=method
    )
    found, expected = (
        cross_val_score(LogisticRegression(), *data(classes), scoring=scoring, error_score="raise")
        for scoring in (ours, theirs)
    )
    assert found == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("classes", "ours", "theirs"),
    [(2, "auc", "auc"), (2, "log_loss", "binary_logloss"), (3, "log_loss", "multi_logloss")],
)
def test_lightgbms_models_take_it_as_a_metric_with_weights(classes, ours, theirs):
    (x, y), weights = data(classes), np.linspace(0.5, 2, 300)
    model = lightgbm.LGBMClassifier(n_estimators=3, n_jobs=1, verbose=-1, metric=theirs)
    metric = saiten.scorer(f"{ours}:as=saiten").lightgbm
    model.fit(x, y, eval_X=(x,), eval_y=(y,), eval_sample_weight=[weights], eval_metric=metric)
    [found] = model.evals_result_.values()
    assert found["saiten"] == pytest.approx(found[theirs], abs=1e-6)


def test_lightgbms_own_training_stops_early_by_it():
    x, y = data(4)
    train, valid = lightgbm.Dataset(x[:200], y[:200]), lightgbm.Dataset(x[200:], y[200:])
    booster = lightgbm.train(
        {"objective": "regression", "metric": "None", "verbose": -1, "num_threads": 1},
        train,
        valid_sets=[valid],
        feval=saiten.scorer("qwk:round=true").lightgbm,
        callbacks=[lightgbm.early_stopping(5, verbose=False)],
    )
    rounded = booster.predict(x[200:]).round().clip(0, 3)
    expected = metrics.cohen_kappa_score(y[200:], rounded, weights="quadratic")
    assert booster.best_score["valid_0"]["qwk:round=true"] == pytest.approx(expected) != 0


def test_an_undefined_value_is_nan_and_a_mistyped_metric_is_refused_at_once():
    assert math.isnan(saiten.scorer("pearson")([1, 2, 3], [1, 1, 1]))
    assert saiten.scorer("bias").lightgbm([1.0, 2.0], [0.0, 1.0]) == ("|bias|", 1, False)
    with pytest.raises(saiten.InputError, match="no metric"):
        saiten.scorer("nothing")


def test_a_result_gives_a_slice_and_a_score_is_a_float():
    rows = {"target": [0, 0, 0], "prediction": [1, 2, 6], "shop": [1, 1, 2], "open": [True] * 3}
    result = saiten.score(rows, "mae", slice=["shop", "open"])
    assert [float(result["mae", values]) for values in ({"shop": 2}, {"open": True})] == [6, 3]
    with pytest.raises(KeyError, match="'shop': '1'"):
        result["mae", {"shop": 3}]
