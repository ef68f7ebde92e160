"""The plan is made from the heads of files, and its metrics are bound to the types of all rows."""

import json

import pytest

import saiten
from saiten.metrics import InputError

ROWS_PAST_THE_HEAD = 30_000


@pytest.fixture
def late(tmp_path):
    """A JSONL file in which the column `extra` is null until its last row."""

    def late(value):
        row = {"prediction": 1.0, "target": 3.0, "extra": None, "padding": "x" * 100}
        lines = [json.dumps(row)] * ROWS_PAST_THE_HEAD + [json.dumps({**row, "extra": value})]
        (tmp_path / "in.jsonl").write_text("\n".join(lines))
        return tmp_path / "in.jsonl"

    return late


@pytest.mark.parametrize("flag", ["system", "cluster_by", "id"])
def test_a_key_that_turns_out_to_hold_lists_is_refused(late, flag):
    with pytest.raises(InputError, match=f"{flag}= needs one plain value a row"):
        saiten.score(late([1, 2]), "mae", **{flag: "extra"})


def test_an_input_that_turns_out_to_hold_records_is_refused(late):
    with pytest.raises(InputError, match="mae needs one number a row, but column 'extra'"):
        saiten.score(late({"a": 1}), "mae", prediction="extra")


def test_a_ruling_changes_only_the_metrics_that_it_is_about():
    rows = {
        "prediction": ["Cat", "dog", "dog"],
        "label": ["cat", "dog", "cat"],
        "seconds": [1.0, 2.0, 6.0],
    }
    result = saiten.score(rows, ["accuracy", "mean:of=seconds"], ci=False)
    accuracy, mean = result["accuracy"], result["mean:of=seconds"]
    assert (accuracy.value, mean.value) == (pytest.approx(2 / 3), 3.0)
    assert "read=" in accuracy.signature and "read=" not in mean.signature
