import numpy as np
import pytest
from scipy import stats

import saiten
from saiten.metrics.ranks import kendall
from saiten.tasks.aggregate import sorting
from support.harness import scores, value


@pytest.mark.parametrize("variant", "bc")
@pytest.mark.parametrize("decimals", [(9, 9), (0, 9), (9, 0), (3, 3)])
def test_many_ranks_with_ties_and_weights_equal_scipy(variant, decimals):
    random = np.random.default_rng(0)
    x, noise = random.normal(size=(2, 5000))
    x, y = x.round(decimals[0]), (x + noise).round(decimals[1])
    weights = random.integers(3, size=5000)
    expected = stats.kendalltau(x.repeat(weights), y.repeat(weights), variant=variant).statistic
    assert kendall.kendall_tau(x, y, weights, variant) == pytest.approx(expected, abs=1e-12)


def test_slices_in_several_tasks_keep_their_own_values(monkeypatch):
    monkeypatch.setattr(sorting, "TASK_ENTRIES", 100)
    x, y, kind = np.random.default_rng(0).integers(7, size=(3, 700))
    _, *slices = scores({"target": x, "prediction": y, "kind": kind}, "kendall", slice="kind")
    expected = [stats.kendalltau(x[kind == k], y[kind == k]).statistic for k in range(7)]
    assert [found["value"] for found in slices] == pytest.approx(expected)


@pytest.mark.parametrize(("variant", "tied"), [("b", True), ("c", True), ("b", False)])
def test_the_interval_is_as_wide_as_the_jackknifes(variant, tied):
    random = np.random.default_rng(0)
    x, noise = random.normal(size=(2, 1500))
    x, y = ((x > 1) * 1.0, (x + noise).round()) if tied else (x, x + noise)
    left_out = [
        kendall.kendall_tau(np.delete(x, row), np.delete(y, row), variant=variant)
        for row in range(len(x))
    ]
    [found] = scores({"target": x, "prediction": y}, f"kendall:variant={variant}", ci=True)
    width = 2 * 1.96 * np.std(left_out) * np.sqrt(len(x) - 1)
    assert found["ci_high"] - found["ci_low"] == pytest.approx(width, rel=0.12)


def test_too_many_rows_are_refused(monkeypatch):
    monkeypatch.setattr(kendall, "MAX_ROWS", 3)
    with pytest.raises(saiten.InputError, match=r"up to 3 rows.*sample="):
        value({"target": [1, 2, 3, 4], "prediction": [1, 2, 4, 3]}, "kendall")


@pytest.mark.parametrize("weight", ["", "count"])
def test_merging_equal_ratings_changes_no_value_or_interval(monkeypatch, weight):
    x, noise, kind, count = np.random.default_rng(0).integers(4, size=(4, 20_000))
    table = {"target": x, "prediction": x + noise, "kind": kind, "count": count}

    def found():
        lines = scores(table, "kendall", slice="kind", weight=weight, ci=True)
        return [line[name] for line in lines for name in ("value", "ci_low", "ci_high")]

    merged = found()
    monkeypatch.setattr(kendall, "_FEW_CELLS", 0)
    assert merged == pytest.approx(found(), abs=1e-9)
