"""Which class each score stands for."""

import math

import numpy as np
import pyarrow as pa
import pytest

from saiten.metrics import InputError, score
from support.harness import scores, value

CHANCES = [[0.5, 0.25, 0.25], [0.125, 0.125, 0.75], [0.25, 0.5, 0.25]]


@pytest.mark.parametrize(
    ("label", "labels", "chances"),
    [
        ([0, 2, 2], None, [0.5, 0.75, 0.25]),
        ([0.0, 2.0, 2.0], None, [0.5, 0.75, 0.25]),
        (["0", "2.0", "2"], None, [0.5, 0.75, 0.25]),
        ([1, 3, 2], None, [0.5, 0.75, 0.5]),
        (["a", "c", "b"], None, [0.5, 0.75, 0.5]),
        (["False", "Unknown", "True"], None, [0.5, 0.75, 0.5]),
        (["c", "a", "a"], "c,b,a", [0.5, 0.75, 0.25]),
        ([2, 0, 0], "2,1,0", [0.5, 0.75, 0.25]),
    ],
)
def test_labels_find_their_place_in_a_list_of_scores(label, labels, chances):
    found = value({"label": label, "score": CHANCES}, "log_loss", labels=labels, partition_rows=1)
    assert found == pytest.approx(-math.log(math.prod(chances)) / 3)


def test_log_loss_clips_at_the_epsilon_of_float64_whatever_the_type():
    data = {"label": [1, 0, 1], "probability": pa.array([0, 0.25, 0.75], pa.float32())}
    assert value(data, "log_loss") == pytest.approx(12.206339178006905)


def test_probabilities_that_add_up_to_less_than_one_get_a_note():
    result = score({"label": [0, 1], "score": [[0.5, 0.5], [0.25, 0.5]]}, "log_loss")
    assert result.warnings == [
        "Rows whose probabilities do not add up to 1, scored as they are: 1."
    ]


@pytest.mark.parametrize("metric", ["log_loss", "brier", "ece", "calibration"])
def test_probabilities_that_add_up_to_well_over_one_are_invalid(metric):
    data = {"label": [0, 1], "score": [[0.5, 0.25, 0.25], [0.75, 0.75, 0.25]]}
    with pytest.raises(InputError, match=r"Row 1.*add up to well over 1.*check_sums=false"):
        value(data, metric)
    assert value(data, f"{metric}:check_sums=false") > 0


def test_probabilities_that_were_rounded_need_not_add_up():
    data = {"label": [0, 1], "score": [[0.2, 0.2, 0.2, 0.2, 0.2, 0.2], [0.1, 0.5, 0.1, 0.1, 0, 0]]}
    assert score(data, "log_loss").warnings == []


@pytest.mark.parametrize("dtype", [pa.float16(), pa.float32(), pa.float64()])
def test_a_threshold_is_rounded_to_the_type_of_the_scores(dtype):
    data = {"label": [1, 0], "score": pa.array([0.7, 0.6]).cast(dtype)}
    assert value(data, "accuracy:threshold=0.7") == 1


def test_a_tuned_threshold_parts_neighbouring_float32_scores():
    low = np.float32(0.5)
    data = {"label": [0, 1], "score": np.array([low, np.nextafter(low, np.float32(1))])}
    [tuned] = scores(data, "best_f1")
    assert value(data, tuned["details"]["apply"]) == tuned["value"] == 1


def test_a_list_of_one_score_is_that_of_the_positive_class():
    assert value({"label": [0, 1], "score": [[0.5], [0.5]]}, "log_loss") == math.log(2)


@pytest.mark.parametrize("printed", ["[0.25, 0.25,0.5]", "[0.25 0.25\n 0.5 ]"])
def test_a_list_of_scores_may_be_stored_as_text(printed):
    assert value({"label": [2], "score": [printed]}, "log_loss") == math.log(2)


def test_faulty_rows_can_be_skipped():
    data = {"label": [0, 1, 1, None, 7, 0], "score": [[1, 0], [0, 1], [1], [0, 1], [0, 1], None]}
    for found in scores(data, ["auc", "accuracy:threshold=0.5", "best_f1"], on_invalid="skip"):
        assert (found["value"], found["rows"], found["skipped"]) == (1, 2, 4)


def test_a_corpus_of_faulty_rows_has_no_score():
    data = {"label": [0, 1], "score": pa.nulls(2, pa.float64())}
    assert value(data, "auc", on_invalid="skip") is None


@pytest.mark.parametrize(
    ("label", "predicted", "metric", "message"),
    [
        ([0, 1, 2], [*CHANCES[:2], [0.5, 0.5]], "auc", r"Row 2.*needs 3 scores"),
        (["a", "b", "b"], CHANCES, "auc", r"Row 0.*needs 2 scores.*labels="),
        ([0, 1, 5], CHANCES, "log_loss", r"Row 2.*holds 5, which has no place"),
        ([0, 1], [[0.5, 0.5], [None, 1.0]], "auc", r"Row 1.*finite numbers"),
        ([0, 0.4], [0.5, 0.2], "auc", r"Row 1.*holds 0.4, which is not a label"),
        ([0, 1], [0.5, 3.2], "log_loss", r"Row 1.*holds 3.2.*sigmoid"),
        ([["a"], ["b"]], [0.5, 0.2], "auc", "a score for each label"),
        ([[0], [1], [2]], CHANCES, "mcc:threshold=0", "needs one label a row"),
        (["a", "b"], [0.5, 0.2], "auc:positive=c", "positive=c is none of the labels"),
        ([0, 1, 2], CHANCES, "f1:threshold=0.1/0.2", "one for each label"),
    ],
)
def test_bad_input_names_the_remedy(label, predicted, metric, message):
    with pytest.raises(InputError, match=message):
        value({"label": label, "score": predicted}, metric, partition_rows=1)
