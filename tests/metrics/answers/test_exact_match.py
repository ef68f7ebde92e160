from decimal import Decimal

import pyarrow as pa
import pytest

from saiten.metrics import InputError, score
from support.harness import value


@pytest.mark.parametrize(
    ("prediction", "references", "options", "expected"),
    [
        ("Paris", ["Lyon", "Paris"], "", 1),
        ("Paris ", "Paris", "", 0),
        ("PARIS", "Paris", "", 0),
        ("PARIS", "Paris", ":ignore_case=true", 1),
        ("Paris , France .", "Paris, France", ":ignore_punctuation=true", 1),
        ("-7", "7", ":ignore_punctuation=true", 0),
        ("2.5", "25", ":ignore_punctuation=true", 0),
        (".5", "5", ":ignore_punctuation=true", 0),
        ("1/2", "12", ":ignore_punctuation=true", 0),
        ("(-1,000.5)!", "-1000.5", ":ignore_punctuation=true", 1),
        ("B-52.", "B52", ":ignore_punctuation=true", 1),
        ("-2.5", "25", ":ignore_punctuation=true,literal=true", 1),
        (None, "", "", 1),
        (7, 7, "", 1),
        (7, [8, None, 7], "", 1),
        ("7", 7, "", 1),
        ("007", 7, "", 0),
        (True, False, "", 0),
        (48.0, 48, "", 1),
        (48.0, "48", "", 1),
        (48.0, "48.0", "", 1),
        ("48.0", 48, "", 1),
        ("48", [float("nan"), 48.0], "", 1),
        (48.0, 48, ":ignore_punctuation=true", 1),
        (48.0, "48", ":normalizer=squad", 1),
        (-0.0, 0, "", 1),
        (1e15, 10**15, "", 1),
        (Decimal("48.00"), 48, "", 1),
        (2.5, "2.5", "", 1),
        (48.5, 48, "", 0),
        (float("nan"), "nan", "", 0),
    ],
)
def test_one_answer(prediction, references, options, expected):
    table = {"prediction": [prediction], "references": [references]}
    assert value(table, f"exact_match{options}") == expected


@pytest.mark.parametrize("dtype", [pa.int64(), pa.float16(), pa.float32(), pa.float64()])
def test_a_missing_number_is_a_wrong_answer_whatever_its_type(dtype):
    table = {"prediction": pa.array([18, None, 250]).cast(dtype), "reference": [18, 7, 250]}
    result = score(pa.table(table), "exact_match", ci=False)
    assert result.scores["value"].item() == 2 / 3
    assert any("empty or null" in warning for warning in result.warnings)


def test_a_missing_reference_is_invalid():
    with pytest.raises(InputError, match="nothing to score against"):
        value({"prediction": [1, 2], "reference": [1.0, float("nan")]}, "exact_match")


def test_two_texts_that_differ_as_floats_do_stay_unequal_and_are_warned_of():
    result = score({"prediction": ["1.0", "2"], "reference": ["1", "2"]}, "exact_match", ci=False)
    assert result.scores["value"].item() == 0.5
    assert "scored as wrong: 1. To compare them as numbers" in result.warnings[0]


@pytest.mark.parametrize("partition_rows", [1, 4])
def test_a_system_whose_matches_are_mostly_printed_floats_is_refused(partition_rows):
    table = {
        "system": list("aabb"),
        "prediction": ["1", "2", "1.0", "2.0"],
        "target": ["1", "2"] * 2,
    }
    with pytest.raises(InputError, match=r"system 'b'.*numeric_match.*literal=true"):
        score(table, "exact_match", partition_rows=partition_rows)
    result = score(table, "exact_match:literal=true", ci=False)
    assert (result.scores["value"].to_list(), list(result.warnings)) == ([1, 0], [])
