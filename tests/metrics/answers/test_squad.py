import polars as pl
import pytest

from saiten.metrics import InputError
from support.data import real
from support.harness import scores, value
from support.rows import row_values

BOTH = ["exact_match:normalizer=squad", "token_f1"]


def both(prediction, references, **settings):
    table = {"prediction": [prediction], "references": [references]}
    return [found["value"] for found in scores(table, BOTH, **settings)]


@pytest.mark.parametrize(("metric", "column"), [(BOTH[0], "em"), (BOTH[1], "f1")])
def test_every_row_of_squad_has_its_official_score(metric, column):
    table = pl.read_parquet(real("qa_squad11_dev.parquet"))
    expected = table[f"official_{column}"].cast(pl.Float64).to_numpy()
    assert row_values(table, metric) == pytest.approx(expected, abs=1e-12)


def test_case_punctuation_and_articles_are_ignored():
    assert both("The Nile.", ["Amazon", "nile"]) == [1, 1]
    assert both("a mill", ["the old mill"]) == [0, pytest.approx(2 / 3)]


@pytest.mark.parametrize("no_answer", [[], [""], ""])
def test_only_silence_is_right_where_there_is_no_answer(no_answer):
    assert both("", no_answer) == both(None, no_answer) == [1, 1]
    assert both("Nile", no_answer) == [0, 0]


def test_a_null_reference_is_not_taken_for_no_answer():
    with pytest.raises(InputError, match="nothing to score against"):
        value({"prediction": ["", ""], "references": [[], None]}, "token_f1")


def test_japanese_is_compared_by_character_without_its_closing_stop():
    assert both("東京都。", ["東京都"], language="ja") == [1, 1]
    assert both("東京", ["東京都"], language="ja") == [0, pytest.approx(0.8)]


def test_a_reference_with_no_word_left_counts_only_where_there_is_no_other():
    assert both("", ["the harbour", "."]) == [0, 0]
    assert both("", ["the"]) == [1, 0]
    table = {"prediction": [""], "references": [["the harbour", "."]]}
    assert value(table, "exact_match:normalizer=squad,literal=true") == 1
