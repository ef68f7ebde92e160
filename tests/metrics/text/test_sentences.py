"""ROUGE-Lsum of text whose sentences are not on lines of their own."""

import polars as pl
import pytest
from rouge_score.rouge_scorer import RougeScorer

import saiten
from support.data import real
from support.harness import value

SAID, TRUE = (
    "Prices rose in May. The bank cut its rate.",
    "The bank cut its rate. Prices rose in June.",
)


def rouge_score(prediction, reference):
    return RougeScorer(["rougeLsum"]).score(reference, prediction)["rougeLsum"].fmeasure


def lines(text):
    return text.replace(". ", ".\n")


def score(prediction, reference, metric="rougeLsum", **columns):
    rows = {"prediction": prediction, "reference": reference, **columns}
    return saiten.score(rows, metric, ci=False, partition_rows=2)


@pytest.mark.parametrize(
    ("said", "true"), [(SAID, TRUE), (lines(SAID), TRUE), (SAID + "\n", lines(TRUE))]
)
def test_a_column_without_line_breaks_is_split_into_sentences(said, true):
    result = score([said] * 3, [true] * 3)
    assert result["rougeLsum"].value == pytest.approx(rouge_score(lines(SAID), lines(TRUE)))
    assert "|split_sentences=true|" in result["rougeLsum"].signature
    assert ["split_sentences=true" in note for note in result.warnings] == [True]


def test_the_option_gives_the_value_of_rouge_score():
    result = score([SAID], [TRUE], "rougeLsum:split_sentences=false")
    [found] = result.score_list
    assert (found.value, result.warnings) == (pytest.approx(rouge_score(SAID, TRUE)), [])
    assert "split_sentences" not in found.signature


@pytest.mark.parametrize(
    ("said", "true"),
    [
        ("It rained. We left.\nThe road was shut", "We left. It rained.\nThe road was open"),
        ("Dr. Li of the U.S. Army spoke.", "Dr. Li spoke at 9 a.m. today."),
    ],
)
def test_given_lines_and_single_sentences_are_left_alone(said, true):
    result = score([said], [true])
    assert result["rougeLsum"].value == pytest.approx(rouge_score(said, true))
    assert (result.warnings, "split_sentences" in result["rougeLsum"].signature) == ([], False)


@pytest.mark.parametrize("order", [1, -1])
def test_a_stray_row_decides_nothing_wherever_it_lies(order):
    def is_split(usual, stray):
        said = ([usual] * 20 + [stray])[::order]
        return "split_sentences" in score(said, [lines(TRUE)] * 21)["rougeLsum"].signature

    assert is_split(SAID, lines(SAID))
    assert not is_split(lines(SAID), SAID)


def test_a_system_that_writes_no_lines_is_not_behind_one_that_does():
    result = score([lines(SAID)] * 3 + [SAID], [lines(TRUE)] * 4, system=[*"aaab"])
    with_lines, without = result.score_list
    assert without.value == pytest.approx(with_lines.value)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Mr. J. R. Smith paid $3.50 for No. 5. ", "He left."),
        ('"Why?" he asked. ', "Nobody knew, e.g. Tom."),
        ("It was sold to Acme Inc. ", "Shares in Acme Inc. fell."),
        ('She said "stop." ', "Well... we went on."),
        ("the cat sat down . ", "a dog ran off ."),
        ("「行こう。」と彼は言った。", "雨が降る！？"),
        ("火车到了！", "我们走吧。"),
        ("वह घर गया। ", "बारिश हुई।"),
    ],
)
def test_the_order_of_two_sentences_does_not_matter(first, second):
    said, true = first + second, f"{second} {first}"
    metric = "rougeLsum:tokenize=unicode"
    assert value({"prediction": [said], "reference": [true]}, metric) == 1
    # A sentence that was cut in two would match more of its own words in reverse.
    backwards = " ".join(said.split()[::-1]) + "\n."
    given = {"prediction": [backwards], "reference": [f"{first}\n{second}"]}
    assert value({**given, "reference": [said]}, metric) == value(given, metric)


def test_real_summaries_score_nearly_the_same_without_their_line_breaks():
    table = pl.read_parquet(real("summaries_realsumm.parquet")).filter(system="abs/bart_out")
    given = table.select("prediction", reference=pl.col("references").list.first())
    joined = given.with_columns(pl.col("prediction").str.replace_all("\n", " "))
    assert value(joined, "rougeLsum") == pytest.approx(value(given, "rougeLsum"), abs=1e-4)
