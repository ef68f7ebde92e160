from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from scipy.stats import pearsonr
from sklearn.metrics import r2_score

from saiten.metrics import InputError
from support.data import real
from support.harness import scores, value


@pytest.mark.parametrize("partition_rows", [1, 2, 5])
@pytest.mark.parametrize("ci", [False, True])
def test_pearson_keeps_its_precision_far_from_zero(partition_rows, ci):
    table = {"target": 1e9 + np.arange(1, 6), "prediction": 1e9 + np.array([2, 1, 4, 3, 7])}
    found = value(table, "pearson", partition_rows=partition_rows, ci=ci)
    assert found == pytest.approx(0.824163383692134, abs=1e-14)


def test_a_slice_far_from_the_rest_keeps_its_precision():
    random = np.random.default_rng(0)
    truth, noise = random.normal(size=(2, 400))
    offset = np.tile([0, 1e12], 200)
    table = {"target": truth + offset, "prediction": truth + noise + offset, "far": offset > 0}
    found = scores(table, ["pearson", "r2"], slice="far", partition_rows=37, ci=True)[-2:]
    exact = [table[name][1::2] - 1e12 for name in ("target", "prediction")]
    assert found[0]["value"] == pytest.approx(pearsonr(*exact)[0], abs=1e-12)
    assert found[1]["value"] == pytest.approx(r2_score(*exact), abs=1e-12)
    assert found[0]["ci_low"] < found[0]["value"] < found[0]["ci_high"]


@pytest.mark.parametrize("metric", ["pearson", "r2"])
@pytest.mark.parametrize("constant", [2.0, 0.1, 1e9 + 0.3])
def test_a_constant_truth_gives_null_and_the_reason(metric, constant):
    table = {"target": [constant] * 70, "prediction": list(range(70))}
    [found] = scores(table, metric, partition_rows=3, ci=True)
    assert found["value"] is None
    assert found["details"]["reason"] == "the reference is constant"


def test_rmsle_takes_values_above_minus_one_only():
    table = {"target": [1, 3, 0], "prediction": [2, 3, -0.5]}
    assert value(table, "rmsle") == pytest.approx(0.46362879110029637)
    table["prediction"][2] = -1
    with pytest.raises(InputError, match=r"Row 2.*'prediction' holds -1, but rmsle needs"):
        value(table, "rmsle")
    mse, rmsle = scores(table, ["mse", "rmsle"], on_invalid="skip")
    assert (mse["rows"], mse["skipped"], rmsle["rows"], rmsle["skipped"]) == (3, 0, 2, 1)


def test_narrow_types_are_widened_before_any_arithmetic():
    table = {"target": np.array([0, 255], np.uint8), "prediction": np.array([255, 0], np.uint8)}
    assert value(table, "mse") == 255**2
    third = np.float32(1 / 3)
    assert value({"target": [0], "prediction": np.array([third])}, "mse") == pytest.approx(
        float(Fraction(float(third)) ** 2), abs=1e-17
    )


def test_quality_estimation_of_wmt22():
    table = pl.read_parquet(real("regression_wmt22_qe.parquet"))
    found = scores(table, ["mse", "mae", "r2"], partition_rows=2999)
    assert [score["value"] for score in found if score["system"] == "IST-Unbabel"] == pytest.approx(
        [0.41347222756698027, 0.47945723951007213, 0.30505626602288616], abs=1e-12
    )
