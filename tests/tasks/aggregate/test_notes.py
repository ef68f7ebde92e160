"""A run tells of each cause once, and a refusal names the remedy that fits the data."""

import pytest

import saiten
from saiten.metrics import InputError

SCORES = {"label": [0, 1, 1, 0], "score": [0.2, 0.9, 0.4, 0.1]}


@pytest.mark.parametrize("metric", ["exact_match", "accuracy"])
def test_a_prediction_without_a_match_is_told_of_once(metric):
    def warnings(*predictions):
        rows = {"prediction": list(predictions), "reference": ["B"] * len(predictions)}
        return saiten.score(rows, metric, extract="Answer: ?(.?)").warnings

    [missed] = warnings("Answer: B", "no idea")
    assert missed.endswith("finds no match, scored as empty: 1.")
    assert warnings("Answer: B", "no idea", "Answer:")[1].endswith(": 2.")


def test_metrics_that_leave_out_as_many_rows_share_a_note():
    rows = {"system": list("aabb"), "prediction": [1, None] * 2, "label": [1, 2, None, 2]}
    assert saiten.score(rows, ["mae", "mean", "rmse"], on_invalid="skip").warnings == [
        "Rows left out of mae, rmse: 3, over 2 systems.",
        "Rows left out of mean: 2, over 2 systems.",
    ]


@pytest.mark.parametrize("stored", [False, True])
def test_per_row_says_when_no_metric_scores_single_rows(tmp_path, stored, caplog):
    rows = {"system": [*"aaaabbbb"], **{name: column * 2 for name, column in SCORES.items()}}
    how = {"per_row": True, "baseline": "a", "out": tmp_path if stored else None}
    assert len(saiten.score(rows, "log_loss", **how).rows) == 8
    assert "No rows are kept" not in caplog.text
    assert len(saiten.score(rows, "auc", **how).rows) == 0
    assert "No rows are kept" in caplog.text


@pytest.mark.parametrize("metric", ["accuracy", "f1", "mcc"])
def test_a_metric_of_labels_is_offered_a_threshold_for_scores(metric):
    with pytest.raises(InputError, match="the option threshold="):
        saiten.score(SCORES, metric)


def test_a_baseline_among_no_systems_is_told_how_to_name_them():
    with pytest.raises(InputError, match=r"system.per.file"):
        saiten.score(SCORES, "auc", baseline="champion")
