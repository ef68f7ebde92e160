"""Long tables, ids in another spelling, and files of qrels."""

import pytest

from saiten.metrics import InputError, score
from support.harness import scores, value

LONG = {"user": [1, 1, 2, 2], "prediction": [1, 7, 1, 9]}


@pytest.mark.parametrize(
    ("columns", "metric"),
    [
        ({"label": [1, 0, 0, 1]}, "recall@5"),
        ({"label": [4.0, 3.0, None, 5.0]}, "hit@1"),
        ({"label": [7, 7, 8, 8], "rank": [1, 2, 1, 2]}, "mrr@2"),
    ],
)
@pytest.mark.parametrize("partition_rows", [1, 4])
def test_a_long_table_is_refused_without_group(columns, metric, partition_rows):
    with pytest.raises(InputError, match=r"group=.*item=.*as_is='long-table'"):
        score(LONG | columns, metric, partition_rows=partition_rows)
    assert scores(LONG | columns, metric, as_is="long-table")


def test_a_system_may_return_one_result_for_each_query():
    table = {"prediction": ["d1", "d4"], "relevant": ["d1 d2", "d3"]}
    result = score(table, ["recall@5", "ndcg@5"], ci=False)
    assert (result.scores["value"][0], len(result.warnings)) == (0.25, 1)
    assert not score({"prediction": [0, 2], "label": [0, 1]}, "hit@1", ci=False).warnings


@pytest.mark.parametrize(
    ("prediction", "relevant"),
    [
        (["D1", "D2"], ["d2"]),
        ([7, 12], ["0012"]),
        (["doc007"], [{"id": "doc7", "grade": 2}]),
        ("1,2,3", [2]),
        ([1, 2], "2,5"),
    ],
)
@pytest.mark.parametrize("partition_rows", [1, 2])
def test_ids_that_match_only_in_another_spelling_are_refused(prediction, relevant, partition_rows):
    table = {"prediction": [prediction] * 2, "relevant": [relevant] * 2}
    with pytest.raises(InputError, match=r"In 2 of the 2 rows.*spell ids alike"):
        score(table, "ndcg@3", partition_rows=partition_rows)
    assert value(table, "ndcg@3", as_is="id-spelling") == 0


def test_one_system_that_respells_ids_is_refused_beside_others():
    table = {"system": ["a", "b"], "prediction": [["d1"], ["D1"]], "relevant": [["d1"]] * 2}
    with pytest.raises(InputError, match="of the system 'b'"):
        score(table, "hit@1")


def test_ids_that_differ_by_case_stay_apart_where_others_match():
    assert value({"prediction": [["aB"], ["x"]], "relevant": [["Ab"], ["x"]]}, "hit@1") == 0.5


def test_a_system_that_finds_nothing_scores_zero():
    assert value({"prediction": [["D1", "D2"]], "relevant": [["d3"]]}, "hit@2") == 0


def test_ids_with_commas_and_spaces_between_are_invalid_but_an_id_may_hold_a_comma():
    with pytest.raises(InputError, match="separate the ids by spaces alone"):
        score({"prediction": ["1, 2, 3"], "relevant": [[1, 2]]}, "recall@3")
    assert value({"prediction": ["Paris,_Texas"], "relevant": ["Paris,_Texas"]}, "hit@1") == 1


@pytest.mark.parametrize(
    ("name", "qrels"),
    [
        ("qrels.txt", "q 0 a 1\nq 0 b 1\n"),
        ("test.tsv", "query-id\tcorpus-id\tscore\nq\ta\t1\nq\tb\t1\n"),
    ],
)
def test_map_against_qrels_divides_as_trec_eval_does(name, qrels, of_file, tmp_path):
    (tmp_path / name).write_text(qrels)
    metrics = ["map@1", "map@1:denominator=min"]
    result = of_file("run.txt", "q Q0 a 1 2.0 s\n", metrics, truth=tmp_path / name)
    assert result.scores["value"].to_list() == [0.5, 1]
