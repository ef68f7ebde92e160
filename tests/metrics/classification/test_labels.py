from decimal import Decimal
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import f1_score, matthews_corrcoef, roc_auc_score

from saiten.metrics import InputError, registry, score
from saiten.metrics.base.metric import Context, Totals
from saiten.metrics.base.sums import Sums
from support.data import real
from support.harness import scores, value

weighted_f1 = partial(f1_score, average="weighted")

SPELLINGS = {
    "integers": [1, 0, 1],
    "narrow": pa.array([1, 0, 1], pa.uint8()),
    "floats": [1.0, -0.0, 1.0],
    "halves": pa.array(np.array([1, 0, 1], np.float16)),
    "decimals": pa.array([Decimal(1), Decimal(0), Decimal(1)], pa.decimal128(38, 9)),
    "digits": ["1", "0", "1.0"],
    "savetxt": ["1.000000000000000000e+00", "0.000000000000000000e+00", "1"],
    "booleans": [True, False, True],
    "words": ["True", "false", "TRUE"],
}


@pytest.mark.parametrize("truth", ["integers", "words"])
@pytest.mark.parametrize("predicted", SPELLINGS)
def test_a_label_is_one_class_however_it_is_typed(truth, predicted):
    data = {"label": SPELLINGS[truth], "prediction": SPELLINGS[predicted]}
    metrics = ["accuracy", "f1", "f1:average=binary", "recall:positive=1", "mcc"]
    for labels in (None, "0,1"):
        result = score(data, metrics, ci=False, labels=labels, partition_rows=2)
        assert result.scores["value"].to_list() == [1] * 5
        assert result.warnings == []


def test_text_stays_text():
    data = {"label": ["007", "NA", "null", "1e3"], "prediction": ["007", "NA", "nan", "1e3"]}
    [found] = scores(data, "f1")
    assert found["details"]["labels"] == ["007", "1e3", "NA", "nan", "null"]


@pytest.mark.parametrize("labels", [None, "a,b"])
def test_a_missing_text_prediction_is_wrong_and_counted(labels):
    data = {"label": ["a", "b", "b", "a"], "prediction": ["a", None, "", "a"]}
    result = score(data, "accuracy", ci=False, labels=labels)
    assert result.scores["value"].to_list() == [0.5]
    assert result.warnings == ["Rows whose prediction is empty or null, scored as wrong: 2."]


def test_details_hold_each_class_and_a_sparse_confusion_matrix():
    [found] = scores({"label": [2, 10, 10, 10], "prediction": [10, 10, 10, 9]}, "f1")
    details = found["details"]
    assert details["labels"] == ["2", "9", "10"]
    assert details["confusion"] == [["2", "10", 1], ["10", "9", 1], ["10", "10", 2]]
    assert details["per_class"]["2"] == {"precision": None, "recall": 0, "f1": 0, "support": 1}


def test_a_thousand_classes_stay_sparse():
    [found] = scores(pq.read_table(real("classification_imagenet_top1.parquet")), "f1")
    assert found["value"] == pytest.approx(0.7711657370059933)
    assert len(found["details"]["confusion"]) < 10_000


def test_a_slice_without_the_positive_label_does_not_choose_another():
    data = {"label": ["no", "no", "yes"], "prediction": ["no", "no", "yes"], "kind": list("aab")}
    found = scores(data, "f1:average=binary", slice="kind")
    assert [one["value"] for one in found] == [1, None, 1]
    assert found[1]["details"]["reason"] == "no row has or is given the label 'yes'"


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(("labels", "expected"), [(None, 1), ("ab", 1), ("abcd", 0.5)])
def test_a_label_that_a_resample_lacks_does_not_score_zero(labels, expected):
    metric = registry.parse("f1").settle(Context(labels=labels and tuple(labels)))
    keys = dict.fromkeys(["truth", "predicted"], pa.array(["a", "b"], pa.large_string()))
    resamples = Totals(np.full(2, 4.0), {"count": np.array([[3.0, 1], [4, 0]])}, keys)
    assert metric.value(resamples).tolist() == [expected] * 2


def test_systems_with_different_labels_can_be_paired():
    data = {"system": ["a"] * 30 + ["b"] * 30, "label": list("xy") * 30}
    data["prediction"] = list("xy") * 15 + list("xz") * 15
    [found] = score(data, "f1", baseline="a", as_is="labels").comparison_list
    assert found.delta == pytest.approx(1 / 3 - 1)
    assert found.p_value < 0.01


def test_given_labels_are_part_of_the_signature():
    [found] = scores({"label": [1], "prediction": [1]}, "f1", labels="1,2")
    assert (found["value"], found["signature"]) == (0.5, "f1|average=macro|labels=1/2|version=1")


def test_lists_ignore_order_repeats_and_padding():
    data = {
        "label": [["a", "b"], [], ["c"]],
        "prediction": [["b", "a", "b"], None, ["c", "", None]],
    }
    assert value(data, "accuracy") == value(data, "f1") == 1
    assert "Rows whose prediction is null, scored as no labels: 1." in score(data, "f1").warnings


@pytest.mark.parametrize("labels", ["c,a,b", "2,0,1"])
@pytest.mark.parametrize("dtype", [int, float, bool])
def test_flags_stand_for_the_listed_labels_in_their_order(labels, dtype):
    truth, predicted = np.array(
        [[[1, 0, 1], [0, 0, 0], [1, 1, 0]], [[1, 0, 0], [0, 1, 0], [1, 1, 0]]]
    )
    data = {"label": truth.astype(dtype).tolist(), "prediction": predicted.astype(dtype).tolist()}
    [found] = scores({**data, "score": predicted.tolist()}, "f1", labels=labels, partition_rows=1)
    by_class = [figures["f1"] for figures in found["details"]["per_class"].values()]
    assert by_class == pytest.approx(f1_score(truth, predicted, average=None))
    assert found["details"]["labels"] == labels.split(",")
    auc = value({**data, "score": predicted.tolist()}, "auc", labels=labels)
    assert auc == pytest.approx(roc_auc_score(truth, predicted))


def test_flags_meet_named_labels_and_a_wrong_number_of_them_is_invalid():
    data = {"label": [[0, 1], [1, 1]], "prediction": [["b"], ["b", "a"]]}
    assert value(data, "accuracy", labels="a,b") == 1
    with pytest.raises(InputError, match="one flag for each class"):
        value({"label": [[0, 1, 0]], "prediction": [["a"]]}, "f1", labels="a,b,c,d")


def test_a_confusion_matrix_condenses_to_counts_that_give_the_same_score():
    truth, predicted, count = ["a", "a", "b", "c"], ["a", "b", "b", "a"], np.array([3, 1, 2, 0.5])
    keys = {"truth": pa.array(truth, pa.large_string())}
    keys["predicted"] = pa.array(predicted, pa.large_string())
    for name, reference in {"f1:average=weighted": weighted_f1, "mcc": matthews_corrcoef}.items():
        metric = registry.parse(name)
        sums = metric.statistic().condensed(Sums(keys, {"count": count}))
        columns = {name: column[None] for name, column in sums.columns.items()}
        [found] = metric.value(Totals(count.sum(keepdims=True), columns, sums.keys))
        assert len(sums) == 3
        assert found == pytest.approx(reference(truth, predicted, sample_weight=count))


def test_a_threshold_is_reached_by_an_equal_score():
    data = {"label": ["ham", "spam"], "probabilities": [[0.7, 0.3], [0.5, 0.5]]}
    assert value(data, "accuracy:threshold=0.5") == value(data, "mcc:threshold=0.5") == 1
    assert value(data, "accuracy:threshold=0.7,positive=ham") == 1


@pytest.mark.parametrize(
    ("label", "prediction", "metric", "settings", "message"),
    [
        ([0, 1], [0, 2], "f1", {"labels": "0,1"}, r"Row 1.*holds 2, which is outside labels="),
        ([0, 1], [0, 0.7], "accuracy", {}, r"Row 1.*holds 0.7.*threshold="),
        ([0, 1], [0, np.nan], "f1", {}, r"Row 1.*not a label"),
        (["a", None], ["a", "a"], "f1", {}, r"Row 1.*'label' holds null"),
        ([[2], [0, 1, 0]], [[2], [1]], "f1", {}, r"Row 1.*List the labels that apply"),
        ([["a"], ["b"]], [["a"], ["c"]], "f1", {"labels": "a,b"}, r"Row 1.*outside labels="),
        ([["a", "b"]], [["a"]], "mcc", {}, "Row 0.*needs one label a row"),
        ([0, 1], [1, 2], "f1:average=binary", {}, "there are 3.*positive="),
        ([0, 1], [0, 1], "f1:positive=2", {"labels": "0,1"}, "positive=2 is not in labels="),
        ([0, 1], [0, 1], "accuracy:positive=1", {}, "only with threshold="),
        ([0, 1], [0, 1], "f1", {"labels": "0,1,1.0"}, "the same one twice"),
        ([0, 1], [0, 1], "f1:threshold=0.5", {}, "score="),
    ],
)
def test_bad_input_names_the_remedy(label, prediction, metric, settings, message):
    with pytest.raises(InputError, match=message):
        value({"label": label, "prediction": prediction}, metric, **settings)
