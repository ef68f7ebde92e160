import numpy as np
import pytest
from sklearn import metrics as sk

from saiten.metrics import InputError, score
from saiten.tasks.aggregate import sorting
from support.harness import scores, value

random = np.random.default_rng(0)
LABEL, WEIGHT = (
    random.integers(2, size=300),
    random.lognormal(-7, 2, 300) * (random.random(300) > 0.2),
)
SCORE = np.round(1 / (1 + np.exp(0.5 - LABEL - random.normal(size=300))), 2)
ROWS = {"label": LABEL, "score": SCORE, "prediction": (SCORE > 0.5).astype(int), "w": WEIGHT}


def best_precision(truth, scores, sample_weight):
    precision, recall, _ = sk.precision_recall_curve(truth, scores, sample_weight=sample_weight)
    return precision[recall >= 0.8].max()


def best_f1(truth, scores, sample_weight):
    precision, recall, _ = sk.precision_recall_curve(truth, scores, sample_weight=sample_weight)
    return np.nanmax(2 * precision * recall / (precision + recall))


def quantile(_, values, sample_weight):
    return np.quantile(values, 0.9, weights=sample_weight, method="inverted_cdf")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("metric", "column", "reference"),
    [
        ("auc", "score", sk.roc_auc_score),
        ("average_precision", "score", sk.average_precision_score),
        ("precision:at_recall=0.8", "score", best_precision),
        ("best_f1", "score", best_f1),
        ("quantile:of=score,q=0.9", "score", quantile),
        ("log_loss", "score", sk.log_loss),
        ("r2:prediction=score", "score", sk.r2_score),
        ("f1:average=binary", "prediction", sk.f1_score),
        ("mcc", "prediction", sk.matthews_corrcoef),
        ("kappa", "prediction", sk.cohen_kappa_score),
        ("qwk", "prediction", sk.cohen_kappa_score),
    ],
)
def test_tiny_uneven_and_zero_weights_equal_scikit_learns(metric, column, reference, monkeypatch):
    monkeypatch.setattr(sorting, "TASK_ENTRIES", 40)
    [found] = scores(ROWS, metric, weight="w", partition_rows=70, ci=True)
    assert found["value"] == pytest.approx(
        reference(LABEL, ROWS[column], sample_weight=WEIGHT), abs=1e-9
    )
    assert found["rows"] == 300


def test_a_metric_can_have_its_own_weight_or_none():
    rows = {"target": [0, 0], "prediction": [1, 3], "w": [3, 1], "v": [0, 1]}
    found = scores(rows, ["mae", "mae:weight=v", "mae:weight="], weight="w")
    assert [row["value"] for row in found] == [1.5, 3, 2]
    assert [row["signature"] for row in found] == [
        "mae|weight=w|version=1",
        "mae|weight=v|version=1",
        "mae|version=1",
    ]


@pytest.mark.parametrize("weight", [-1, float("inf"), None])
def test_a_weight_that_is_negative_or_not_finite_is_an_invalid_row(weight):
    rows = {"target": [0, 0], "prediction": [1, 3], "w": [2.0, weight]}
    with pytest.raises(InputError, match=r"Row 1 .*column 'w' holds .*0 or more"):
        score(rows, "mae", weight="w")
    [found] = scores(rows, "mae", weight="w", on_invalid="skip")
    assert (found["value"], found["skipped"]) == (1, 1)


@pytest.mark.parametrize("metric", ["mae", "pearson", "auc", "best_f1", "mae:per=k"])
def test_a_slice_without_any_weight_has_no_score(metric):
    rows = {
        "label": [0, 1, 0, 1],
        "score": [1, 2, 3, 4],
        "prediction": [1, 2, 3, 4],
        "k": [0, 0, 1, 1],
        "w": [1, 1, 0, 0],
    }
    corpus, weighted, weightless = scores(rows, metric, weight="w", slice="k", ci=True)
    assert (corpus["value"], weightless["value"]) == (pytest.approx(weighted["value"]), None)
    assert value({**rows, "w": [0] * 4}, metric, weight="w") is None
