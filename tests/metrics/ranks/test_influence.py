"""Intervals are only as good as the influence values behind them."""

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats
from sklearn import metrics as sk

from saiten.infra.hashing import hash_rows
from saiten.metrics import score
from saiten.metrics.ranks import areas, spearman
from saiten.metrics.ranks.influence import pseudo_values
from support.harness import scores

ROWS = 40


def weighted_spearman(truth, predicted, sample_weight):
    def ranks(values):
        return (np.sign(values[:, None] - values) * sample_weight).sum(axis=1)

    scatter = np.cov(ranks(truth), ranks(predicted), aweights=sample_weight)
    return scatter[0, 1] / np.sqrt(scatter[0, 0] * scatter[1, 1])


def macro(function):
    return lambda truth, predicted, sample_weight: function(
        np.eye(3)[truth], predicted, sample_weight=sample_weight
    )


@pytest.mark.parametrize(
    ("metric", "column", "classes", "weighted"),
    [
        ("auc", "auc", 2, sk.roc_auc_score),
        ("auc", "auc", 3, macro(sk.roc_auc_score)),
        ("average_precision", "average_precision", 2, sk.average_precision_score),
        ("spearman", "correlation", 2, weighted_spearman),
    ],
)
def test_a_buckets_influence_is_the_slope_of_the_score_in_its_weight(
    monkeypatch, ranges_of, metric, column, classes, weighted
):
    random, kept = np.random.default_rng(1), []
    truth = random.integers(classes, size=ROWS)
    predicted = np.round(2 * np.eye(classes)[truth] + 2 * random.normal(size=(ROWS, classes)))
    predicted = predicted[:, 1] if classes == 2 else predicted
    for module in (areas, spearman):
        monkeypatch.setattr(
            module, "pseudo_values", lambda *given: kept.append(pseudo_values(*given)) or kept[0]
        )
    ranges_of(7)
    scores({"label": truth, "score": predicted, "prediction": predicted}, metric, ci=True)

    buckets = hash_rows([pa.array(range(ROWS))]) % 1024
    [sums] = kept
    slopes = []
    for bucket in sums.keys["bucket"].to_pylist():
        nudge = 1e-6 * (buckets == bucket)
        up, down = (weighted(truth, predicted, sample_weight=1 + n) for n in (nudge, -nudge))
        slopes.append(ROWS * (up - down) / 2e-6)
    assert sums.columns[column][:, 1] == pytest.approx(slopes, abs=1e-6)


def test_an_interval_stays_within_the_bounds_of_its_score():
    label = [0] * 20 + [1] * 20
    predicted = [*range(19), 20.5, *range(20, 40)]
    data = {"label": label, "score": predicted}
    for found in scores(data, ["auc", "average_precision"], ci=True):
        assert 0.9 < found["ci_low"] < found["value"] < found["ci_high"] < 1


def test_a_paired_test_tells_a_worse_ranking_from_an_equal_one():
    random = np.random.default_rng(0)
    label = random.integers(2, size=400)
    good = label + random.normal(size=400)
    predicted = np.concatenate([good, stats.rankdata(good), good + 2 * random.normal(size=400)])
    data = {"label": np.tile(label, 3), "score": predicted, "prediction": predicted}
    data["system"] = np.repeat(["base", "same", "worse"], 400)
    metrics = ["auc", "average_precision", "spearman", "best_f1", "best_qwk"]
    for found in score(data, metrics, baseline="base").comparison_list:
        if found.system == "same":
            assert (found.delta, found.p_value) == (0, 1)
        else:
            assert found.ci_high < 0 and found.p_value < 0.05


@pytest.mark.parametrize(
    ("sizes", "enough"),
    [
        ((281, 19), False),
        ((19, 281), False),
        ((280, 20), True),
        ((99, 99, 2), False),
        ((5,) * 20, True),
    ],
)
def test_a_rare_class_leaves_no_interval(sizes, enough):
    label = np.repeat(range(len(sizes)), sizes)
    noise = np.random.default_rng(0).normal(size=(len(label), len(sizes)))
    data = {"label": label, "score": np.eye(len(sizes))[label] + noise}
    for found in scores(data, ["auc", "average_precision", "best_f1"], ci=True):
        assert (found["ci_low"] is not None) == enough
        assert enough or "rarer class" in found["details"]["no_interval"]
