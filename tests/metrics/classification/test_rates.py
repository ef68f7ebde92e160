import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics as sk

import saiten
from support.harness import scores, value


@pytest.mark.parametrize(
    ("predictions", "expected"),
    [
        ([0, 1, 1, 1], 0.75),
        ([-1, -1, -1, 1], 0.25),
        ([True, False, False, False], 0.25),
        (["Yes", "yes ", "no", "no"], 0.5),
        (["yes", "no", "I cannot say", ""], 0.25),
        (["LABEL_1", "LABEL_0", "LABEL_0", "LABEL_0"], 0.25),
        (["t", "f", "f", "f"], 0.25),
        (["toxic", "not_toxic", "not_toxic", "not_toxic"], 0.25),
        (["1", "0", "0", "NA"], 0.25),
        ([0] * 4, 0),
        (["no"] * 4, 0),
        (["not_toxic"] * 4, 0),
        (["spam"] * 4, 1),
    ],
)
def test_selection_rate_finds_the_positive_class_without_a_reference(predictions, expected):
    assert value({"prediction": predictions}, "selection_rate", partition_rows=1) == expected


@pytest.mark.parametrize(
    "predictions",
    [[1, 2], [0, 1, 2], ["fraud", "legit"], ["legit"], ["0.2", "0.7"], ["a", "b", "1"]],
)
def test_selection_rate_never_guesses_the_positive_class(predictions):
    with pytest.raises(saiten.InputError, match="positive="):
        value({"prediction": predictions}, "selection_rate")


def test_the_selected_class_is_named_or_listed():
    table = {"prediction": ["fraud", "legit", "legit", "review"]}
    assert value(table, "selection_rate:positive=legit") == 0.5
    with pytest.raises(saiten.InputError, match="positive=frod is none of the labels"):
        value(table, "selection_rate:positive=frod")
    classes = ["legit", "fraud", "review", "block"]
    assert value(table, "selection_rate:positive=block", labels=classes) == 0
    with pytest.raises(saiten.InputError, match="outside labels="):
        value(table, "selection_rate", labels=classes[:2])
    assert value(table, "selection_rate", labels=classes[:2], on_invalid="skip") == 1 / 3


def test_a_night_that_selects_nobody_has_the_same_signature():
    nights = [["no", "no"], ["no", "Yes"]]
    found = [scores({"prediction": night}, "selection_rate")[0] for night in nights]
    assert found[0]["signature"] == found[1]["signature"]


def test_selection_at_a_threshold_agrees_with_recall_on_positive_rows():
    chances = pa.array([0.7, 0.2, 0.9, 0.1], pa.float32())
    table = {"label": [1] * 4, "score": chances}
    assert value(table, "selection_rate:threshold=0.7") == value(table, "recall:threshold=0.7")
    assert value({"score": [[0.2, 0.8], [0.9, 0.1]]}, "selection_rate:threshold=0.5") == 0.5
    three = {"score": [[0.2, 0.7, 0.1], [0.1, 0.8, 0.1]]}
    assert value(three, "selection_rate:threshold=0.5,positive=b", labels=list("abc")) == 1
    with pytest.raises(saiten.InputError, match="labels="):
        value(three, "selection_rate:threshold=0.5")


def test_a_higher_selection_rate_is_not_called_better():
    table = {"id": [1, 1], "system": ["a", "b"], "prediction": [0, 1]}
    with pytest.raises(saiten.InputError, match="better="):
        saiten.score(table, "selection_rate", baseline="a", gate="selection_rate:no-regression")


def test_fpr_has_the_positive_class_of_recall():
    table = {"label": ["Yes", "no", "no", "no"], "prediction": ["Yes", "yes", "no", "unsure"]}
    [found] = scores(table, "fpr")
    assert (found["value"], found["details"]["positive"]) == (pytest.approx(1 / 3), "Yes")
    three = {"label": [0, 1, 2, 2], "prediction": [2, 1, 2, 0]}
    assert value(three, "fpr:positive=2") == 0.5
    with pytest.raises(saiten.InputError, match="fpr needs two labels"):
        value(three, "fpr")
    with pytest.raises(saiten.InputError, match="positive="):
        value({"label": ["a", "b"], "prediction": ["a", "b"]}, "fpr")
    assert value({"label": [0, 0, 1], "score": [0.5, 0.1, 0.9]}, "fpr:threshold=0.5") == 0.5


def test_no_false_alarm_among_few_negatives_still_has_an_interval():
    labels = [0] * 10 + [1] * 190
    [found] = scores({"label": labels, "prediction": labels}, "fpr", ci=True)
    assert (found["value"], found["ci_low"]) == (0, 0)
    assert found["ci_high"] > 0.25


def test_the_interval_of_balanced_accuracy_allows_for_a_small_class():
    truth = np.array([0] * 300 + [1] * 5)
    predicted = np.where(np.arange(305) < 15, 1, truth)
    [found] = scores({"label": truth, "prediction": predicted}, "balanced_accuracy", ci=True)
    assert found["value"] == pytest.approx(sk.balanced_accuracy_score(truth, predicted))
    assert found["ci_low"] < 0.8


def test_beta_is_signed_only_where_it_changes_the_value():
    table = {"label": [0, 1, 1, 1], "prediction": [1, 1, 0, 0]}
    plain, one, two = scores(table, ["f1", "f1:beta=1", "f1:beta=2"])
    assert plain["signature"] == one["signature"]
    assert "beta" not in plain["signature"] and "beta=2" in two["signature"]
    assert two["value"] == pytest.approx(sk.fbeta_score(*table.values(), beta=2))
