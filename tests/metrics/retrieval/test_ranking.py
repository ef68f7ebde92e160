import math
from unittest.mock import patch

import polars as pl
import pyarrow as pa
import pytest

from saiten.infra.errors import InputError
from saiten.metrics import score
from saiten.metrics.retrieval import query_mean
from support.harness import scores, value

EVERY = ["recall@3", "precision@3", "map@3", "ndcg@3", "mrr@3", "hit@3"]
GRADES = [{"1": 2, "2": 0, "3": 1}, None, {"4": 3}]
PAIRS = [row and [{"id": id, "grade": grade} for id, grade in row.items()] for row in GRADES]
MAP = pa.array(GRADES, pa.map_(pa.string(), pa.int8()))


def query(prediction, relevant):
    return {"prediction": [prediction], "relevant": [relevant]}


@pytest.mark.parametrize(("ranking", "expected"), [("a x b c y", 29 / 36), ("x y a b c", 43 / 90)])
def test_average_precision_worked_by_hand(ranking, expected):
    assert value(query(ranking, "a b c"), "map@5") == pytest.approx(expected)


def test_map_divides_as_kaggle_does_unless_asked_for_trec_evals_way():
    table = query("a x b", "a b c d e")
    assert value(table, "map@3") == pytest.approx(5 / 9)
    assert value(table, "map@3:denominator=relevant") == pytest.approx(1 / 3)


@pytest.mark.parametrize("prediction", [[9, 7], ["9", "7"], " 9 \t7\n", "9　7", [None, 7]])
@pytest.mark.parametrize("relevant", [[7], ["7"], "7", 7, ["", None, "7", "7"], {"7": True}])
def test_every_form_of_id_is_the_same_id(prediction, relevant):
    found = scores(query(prediction, relevant), ["mrr@5", "recall@5"])
    assert [each["value"] for each in found] == [0.5, 1]


def test_leading_zeros_and_spaces_in_listed_ids_matter():
    assert value(query(["007", "The", "The Matrix"], ["7", "The Matrix"]), "mrr@5") == 1 / 3


@pytest.mark.parametrize("relevant", [GRADES, PAIRS, MAP, pl.Series(MAP).to_arrow()])
@pytest.mark.parametrize("partition_rows", [1, 3])
def test_every_form_of_grades_gives_the_same_score(relevant, partition_rows):
    table = {"prediction": [[3, 2, 1], [1], [4]], "relevant": relevant}
    [found] = scores(table, "ndcg@3", partition_rows=partition_rows)
    assert found["value"] == pytest.approx((2 / (2 + 1 / math.log2(3)) + 1) / 2)
    assert (found["rows"], found["skipped"]) == (2, 1)


def test_a_repeated_id_keeps_its_place_but_earns_nothing():
    table = query("a a b", "a b")
    assert value(table, "precision@3") == 2 / 3
    assert value(table, "map@3") == pytest.approx((1 + 2 / 3) / 2)
    assert value(table, "recall@2") == 0.5


def test_no_results_score_zero_and_no_judgements_are_skipped():
    table = {"prediction": [["a"], [], None, ["a"], ["a"]], "relevant": [["a"]] * 3 + [None, []]}
    result = score(table, ["recall@5", "hit@5"], ci=False)
    assert result.scores.select("value", "rows", "skipped").rows() == [(1 / 3, 3, 2)] * 2
    assert set(result.warnings) >= {
        "Queries whose prediction holds no results: 2.",
        "Queries without judgements, left out and counted in skipped: 2.",
    }


def test_a_query_with_nothing_relevant_scores_zero():
    found = scores(query("a b", {"a": 0, "b": -2}), EVERY)
    assert {(each["value"], each["skipped"]) for each in found} == {(0, 0)}


def test_grades_may_be_fractions():
    assert value(query("a b", {"a": 0.25, "b": 0.75}), "mrr@2:min_grade=0.5") == 0.5


def test_min_grade_leaves_ndcg_alone_as_in_trec_eval_and_says_so():
    table = query("a b", {"a": 1, "b": 2})
    result = score(table, ["ndcg@2", "ndcg@2:min_grade=2"], ci=False)
    assert result.scores["value"].n_unique() == result.scores["signature"].n_unique() == 1
    assert "min_grade does not change ndcg" in result.warnings[0]


def test_a_gain_that_overflows_is_undefined_and_not_zero():
    assert value(query("a", {"a": 1, "b": 5000}), "ndcg@2:gain=exponential") is None


def test_all_metrics_and_cutoffs_share_one_pass():
    with patch.object(query_mean, "match", side_effect=query_mean.match) as match:
        scores(query("a b", "b"), [*EVERY, "recall@100"])
    assert match.call_count == 1


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        (query("[1, 2]", "1"), "printed as text"),
        (query("a", '{"a": 1}'), "printed as text"),
        (query("a", {"a": math.nan}), "a grade is not a finite number"),
        (query("a", [{"id": "a", "grade": None}]), "a grade is not a finite number"),
        (query("a", [{"id": "a", "grade": 0}, {"id": "a", "grade": 2}]), "one id two grades"),
    ],
)
def test_unusable_rows_are_refused_or_skipped(table, complaint):
    with pytest.raises(InputError, match=complaint):
        value(table, "map@3")
    assert scores(table, "map@3", on_invalid="skip")[0]["skipped"] == 1


def test_probabilities_are_not_taken_for_ids():
    with pytest.raises(InputError, match="not an exact id"):
        value(query([0.9, 0.1], [1]), "map@3")


@pytest.mark.parametrize("metric", ["map@0", "map@ten", "map@3:min_grade=0", "ndcg@3:gain=log"])
def test_senseless_options_are_refused(metric):
    with pytest.raises(InputError, match="cannot be"):
        value(query("a", "a"), metric)


def test_ids_in_several_columns_are_split_at_spaces_in_each():
    table = {"prediction": ["d1 d3"], "a": ["d1 d2"], "b": ["d3"]}
    assert value(table, "recall@10", reference=["a", "b"]) == pytest.approx(2 / 3)
