"""Reasoning up to </think> is no part of an answer."""

import pytest

from saiten.metrics import InputError, score
from support.harness import value

METRICS = ["exact_match", "exact_match:normalizer=squad", "token_f1", "numeric_match"]


def row(prediction, reference="7"):
    return {"prediction": [prediction], "reference": [reference]}


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    "reasoned",
    ["<think>\nIs it \\boxed{8}?\n</think>\n\n7", "8? No.</think>7", "[THINK]8[/THINK] 7"],
)
def test_only_what_follows_the_reasoning_is_compared_on_either_side(metric, reasoned):
    assert value(row(reasoned), metric) == value(row("7", reasoned), metric) == 1


@pytest.mark.parametrize("metric", METRICS)
def test_a_block_that_never_closes_is_no_answer(metric):
    assert value(row("<think>Perhaps 7"), metric) == 0
    with pytest.raises(InputError, match="reasoning without an answer"):
        value(row("", "<think>Perhaps 7"), metric)


def test_a_literal_reading_keeps_the_reasoning():
    assert value(row("<think>Perhaps 7"), "numeric_match:literal=true") == 1
    assert value(row("<think>8</think>7"), "exact_match:literal=true") == 0


def test_the_run_says_once_what_it_left_out():
    table = {"prediction": ["<think>8</think>7", "7"], "reference": ["7", "7"]}
    assert list(score(table, METRICS, ci=False, partition_rows=1).warnings) == [
        "Rows of column 'prediction' whose reasoning, up to </think>, was left out: 1."
    ]


def test_extract_sees_no_reasoning_unless_it_is_asked_to():
    table, pattern = row("<think>The answer is B", "B"), "answer is (.)"
    result = score(table, "exact_match", extract=pattern, ci=False)
    assert result.scores["value"].item() == 0
    assert any("--extract left out: 1." in warning for warning in result.warnings)
    assert value(table, "exact_match", extract=pattern, as_is="reasoning") == 1
    assert value(table, "exact_match", extract=f"<think>.*{pattern}") == 1
