import numpy as np
import pytest
from fairlearn import metrics as fairlearn
from sklearn.metrics import recall_score

from saiten.metrics import InputError, score


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    group, label = random.integers(3, size=3000), random.integers(2, size=3000)
    chosen = random.random(3000) < 0.2 + 0.5 * label + 0.1 * group
    return {"group": group, "half": np.arange(3000) % 2, "label": label, "prediction": 1 * chosen}


@pytest.mark.parametrize(
    ("metric", "reference"),
    [
        ("recall", recall_score),
        ("fpr", fairlearn.false_positive_rate),
        ("selection_rate", fairlearn.selection_rate),
    ],
)
def test_gap_and_ratio_are_fairlearns(rows, metric, reference):
    data = {"y_true": rows["label"], "y_pred": rows["prediction"]}
    frame = fairlearn.MetricFrame(metrics=reference, sensitive_features=rows["group"], **data)
    [gap] = score(rows, metric, slice="group").gap_list
    assert (gap.gap, gap.ratio) == pytest.approx((frame.difference(), frame.ratio()), abs=1e-12)
    assert (gap.by, gap.lowest, gap.highest) == ("group", {"group": "0"}, {"group": "2"})
    assert 0 < gap.ci_low < gap.gap < gap.ci_high


def test_the_interval_reaches_0_where_slices_are_alike(rows):
    [gap] = score(rows, "recall", slice="half").gap_list
    assert gap.ci_low == 0 < gap.gap < gap.ci_high


def test_a_gate_holds_for_each_slicing_and_names_the_worse_slice(rows):
    gates = ["recall:gap<=0.1", "fpr:gap<=0.1", {"gate": "recall:ratio>=0.9", "slices": "half"}]
    result = score(rows, ["recall", "fpr"], slice=["group", "half"], gate=gates)
    failed = [(each.gate, each.slice) for each in result.verdict_list if not each.passed]
    assert failed == [("recall:gap<=0.1", {"group": "0"}), ("fpr:gap<=0.1", {"group": "2"})]
    assert len(result.verdict_list) == 5


def test_a_gap_needs_two_slices(rows):
    with pytest.raises(InputError, match="slice="):
        score(rows, "recall", gate="recall:gap<=0.1")
    assert not score(
        rows, "recall", where='"group" = 1', slice="group", gate="recall:gap<=1"
    ).passed


def test_a_slice_that_a_sample_misses_fails_the_gate():
    group = np.repeat(["a", "b", "c"], [2000, 2000, 2])
    table = {
        "id": range(4002),
        "group": group,
        "label": [1] * 4002,
        "prediction": 1 * (group != "c"),
    }
    [verdict] = score(
        table, "accuracy:sample=0.02", slice="group", gate="accuracy:gap<=0.05"
    ).verdict_list
    assert (verdict.passed, verdict.slice) == (False, {"group": "c"})
