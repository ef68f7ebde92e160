import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn import metrics as sk

from saiten.metrics import InputError
from support.data import real
from support.harness import scores, value


@pytest.mark.parametrize(
    ("file", "metric", "expected"),
    [
        ("classification_imdb", "auc", 0.9580490752),
        ("classification_imdb", "average_precision", 0.9549013124767887),
        ("classification_imdb", "best_f1", 0.8987534680160995),
        ("classification_cifar10", "auc", 0.9964491333333333),
        ("ordinal_asap2_essays", "best_qwk", 0.8179190751445087),
        ("ordinal_asap2_essays", "spearman", 0.7418553087938066),
    ],
)
def test_real_outputs_get_their_known_scores(ranges_of, file, metric, expected):
    ranges_of(7_000)
    table = pq.read_table(real(f"{file}.parquet"))
    assert value(table, metric, partition_rows=4_000) == pytest.approx(expected, abs=1e-12)


def test_tiny_differences_between_scores_are_not_binned():
    data = {"label": [0, 1, 0, 1], "score": [1e-300, 2e-300, 1.0, np.nextafter(1, 2)]}
    assert value(data, "auc", partition_rows=1) == 0.75


def test_curves_are_short_and_lie_on_the_full_ones():
    random = np.random.default_rng(0)
    label = random.random(5_000) < 0.05
    data = {"label": label, "score": label + random.normal(size=5_000)}
    roc, by_recall, by_threshold = (
        found["details"].get("roc") or found["details"]["curve"]
        for found in scores(data, ["auc", "average_precision", "best_f1"])
    )

    def points(*axes):
        return set(zip(*np.round(axes, 6), strict=True))

    assert 90 <= len(roc["fpr"]) <= 100
    assert (roc["fpr"][0], roc["tpr"][0], roc["fpr"][-1], roc["tpr"][-1]) == (0, 0, 1, 1)
    fpr, tpr, _ = sk.roc_curve(*data.values(), drop_intermediate=False)
    assert points(roc["fpr"], roc["tpr"]) <= points(fpr, tpr)
    precision, recall, _ = sk.precision_recall_curve(*data.values())
    assert points(by_recall["recall"], by_recall["precision"]) <= points(recall, precision)
    threshold, f1 = by_threshold["threshold"][50], by_threshold["f1"][50]
    assert f1 == pytest.approx(sk.f1_score(label, data["score"] >= threshold), abs=1e-6)


@pytest.mark.parametrize(
    ("data", "metric", "settings", "reason"),
    [
        ({"label": [1, 1], "score": [0.2, 0.4]}, "auc", {}, "every row has the label '1'"),
        ({"label": [0, 0], "score": [0.2, 0.4]}, "auc", {}, "no row has the label '1'"),
        ({"label": [0, 0], "score": [0.2, 0.4]}, "best_f1", {}, "no row has the label '1'"),
        (
            {"label": ["a", "b"], "score": [[1, 0, 0], [0, 1, 0]]},
            "average_precision",
            {"labels": "a,b,c"},
            "no row has the label 'c'",
        ),
        ({"target": [1, 2], "prediction": [3, 3]}, "spearman", {}, "the prediction is constant"),
        ({"target": [1, 1], "prediction": [3, 4]}, "spearman", {}, "the reference is constant"),
        ({"target": [1, 1], "prediction": [3, 4]}, "best_qwk", {}, "all one rating"),
    ],
)
def test_an_undefined_score_is_null_with_its_reason(data, metric, settings, reason):
    [found] = scores(data, metric, ci=True, **settings)
    assert found["value"] is None
    assert reason in found["details"]["reason"]


def test_the_positive_class_is_the_second_unless_it_is_named():
    data = {"label": ["spam", "ham", "spam"], "score": [0.9, 0.1, 0.8]}
    assert value(data, "auc") == 1
    assert value(data, "auc:positive=ham") == value(data, "auc", labels="spam,ham") == 0


def test_a_named_class_of_several_is_scored_against_the_rest():
    data = {"label": [0, 1, 2, 2], "score": [[1, 0, 2], [0, 1, 0], [0, 0, 1], [0, 0, 3]]}
    assert value(data, "auc:positive=2") == 0.75
    assert scores(data, "auc")[0]["details"]["per_class"]["2"] == {"auc": 0.75, "support": 2}


def test_one_score_cannot_stand_for_three_classes():
    with pytest.raises(InputError, match=r"there are 3.*'a', 'b', 'c'.*positive="):
        value({"label": list("abc"), "score": [1, 2, 3]}, "auc")


def test_rounding_in_weights_adds_no_point_to_the_top_of_a_curve():
    for seed in range(8):
        label, score, weight = np.random.default_rng(seed).random((3, 400))
        [found] = scores({"label": label < 0.5, "score": score, "w": weight}, "auc", weight="w")
        assert len(found["details"]["roc"]["fpr"]) <= 99
