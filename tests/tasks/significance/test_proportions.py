import numpy as np
import pytest
from scipy.stats import binom, binomtest

from saiten.metrics import NUMBER, RowMean, score
from saiten.tasks.significance.intervals import wilson


def accuracy(right, **settings):
    table = {"label": np.ones(len(right), int), "prediction": np.asarray(right, int)}
    columns = {name: settings.pop(name) for name in ("id", "document") if name in settings}
    return score(table | columns, "accuracy", **settings)["accuracy"]


@pytest.mark.parametrize("rows", [1, 3, 10, 15, 20, 33, 50, 200])
def test_the_interval_covers_at_least_92_percent_for_every_true_share(rows):
    shares = np.arange(rows + 1) / rows
    found = [wilson(share, rows) for share in shares]
    low, high = shares - [i.below for i in found], shares + [i.above for i in found]
    # Coverage is least just outside a bound.
    truths = np.clip([*low - 1e-9, *high + 1e-9], 0, 1)[:, None]
    chances = binom.pmf(np.arange(rows + 1), rows, truths)
    assert (chances * ((low <= truths) & (truths <= high))).sum(axis=1).min() >= 0.92


def test_a_mean_of_zeros_and_ones_has_wilsons_interval_for_any_partitioning():
    found = accuracy(np.arange(200) < 170, partition_rows=33)
    expected = binomtest(170, 200).proportion_ci(method="wilson")
    assert (found.ci_low, found.ci_high) == pytest.approx(expected)
    assert found.ci_method == "Wilson score"


@pytest.mark.parametrize("column", ["document", "id"])
def test_rows_that_repeat_within_a_cluster_or_an_id_count_once(column):
    right, groups = np.arange(100) < 80, np.repeat(np.arange(100), 30)
    flag = {"cluster_by": column} if column == "document" else {}
    found, single = accuracy(right[groups], **{column: groups}, **flag), accuracy(right)
    assert found.ci_high - found.ci_low == pytest.approx(single.ci_high - single.ci_low, rel=0.15)


@pytest.mark.parametrize(("metric", "trials"), [("accuracy", 200), ("f1", 25), ("auc", 25)])
def test_no_error_seen_is_not_certainty(metric, trials):
    labels = (np.arange(200) < 25).astype(int)
    found = score({"label": labels, "prediction": labels, "score": labels / 2}, metric)[metric]
    assert found.ci_low <= found.value <= found.ci_high
    lows = (binomtest(trials, trials).proportion_ci(method=way).low for way in ("wilson", "exact"))
    assert found.ci_high - found.ci_low == pytest.approx(1 - min(lows), rel=1e-3)


@pytest.mark.parametrize(
    ("metric", "is_share"),
    [
        ("exact_match", True),
        ("numeric_match", True),
        ("token_f1", True),
        ("accuracy@1", True),
        ("mean", True),
        ("mae", False),
        ("mse", False),
        ("brier", False),
    ],
)
def test_rows_of_zeros_and_ones_have_wilsons_interval_only_in_a_share(metric, is_share):
    flags = 1 * (np.arange(200) < 170)
    table = {"label": 1 * (np.arange(200) % 10 > 0), "prediction": flags, "score": 1.0 * flags}
    if metric == "token_f1":
        table = {name: column.astype(str) for name, column in table.items()}
    assert (score(table, metric)[metric].ci_method == "Wilson score") == is_share


@pytest.mark.parametrize("error", [0, 1])
def test_a_constant_error_is_no_share_of_the_rows(error):
    found = score({"target": np.arange(99), "prediction": np.arange(99) + error}, "rmse")["rmse"]
    assert (found.value, found.ci_low, found.ci_high) == (error, None, None)


def test_a_slice_of_counts_that_happen_to_be_zeros_and_ones_is_no_share():
    table = {"retries": [0, 1] * 50 + [0, 3] * 50, "region": ["a"] * 100 + ["b"] * 100}
    methods = score(table, "mean:of=retries", slice="region").scores["ci_method"]
    assert methods.str.starts_with("bucket bootstrap").all()


def test_a_metric_of_ones_own_declares_that_it_is_a_share():
    class Positive(RowMean):
        def inputs(self):
            return {"prediction": NUMBER}

        def scores(self, batch):
            return batch.numbers("prediction") > 0

    class SharePositive(Positive):
        is_share = True

    found = score({"prediction": np.arange(100) - 20}, [Positive(), SharePositive()])
    assert found.scores["ci_method"].to_list() == ["bucket bootstrap", "Wilson score"]
