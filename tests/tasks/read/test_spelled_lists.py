import json

import polars as pl
import pytest

ALIASES = [("Oslo", ["Oslo", "Christiania"]), ("Sn", ["tin", "Sn"]), ("ash", ["oak"])]


@pytest.fixture(params=["csv", "jsonl", "parquet"])
def save(request):
    """Every cell is text, and a list is written as JSON."""

    def save(rows):
        cells = [[own if isinstance(own, str) else json.dumps(own) for own in row] for row in rows]
        frame = pl.DataFrame(cells, ["prediction", "reference"], orient="row")
        writers = {"csv": frame.write_csv, "jsonl": frame.write_ndjson}
        writers.get(request.param, frame.write_parquet)(path := f"rows.{request.param}")
        return path

    return save


@pytest.mark.parametrize("partition_rows", [None, 1])
def test_a_reference_that_spells_a_list_is_several(partition_rows, save, value):
    assert value(save(ALIASES), "exact_match", partition_rows=partition_rows) == 2 / 3


@pytest.mark.parametrize("partition_rows", [None, 1])
def test_where_both_sides_spell_lists_they_are_texts(partition_rows, save, value):
    rows = [("I cannot.", ["e", "f"]), (["a", "b"], ["a", "b"]), (["c", "d"], ["c", "e"])]
    assert value(save(rows), "exact_match", partition_rows=partition_rows) == 1 / 3


def test_predictions_that_are_all_lists_of_one_are_answers(save, value):
    assert value(save([([answer], own) for answer, own in ALIASES]), "exact_match") == 2 / 3


def test_a_stray_list_among_the_predictions_is_a_wrong_answer(save, value):
    assert value(save([*ALIASES * 3, (["a", "b"], ["a", "b"])]), "exact_match") == 0.6


def test_lists_in_some_of_the_predictions_are_refused(save, refusal, value):
    path = save([*ALIASES, (["a", "b"], ["a", "b"])])
    assert "--as-is lists" in refusal(path, "exact_match")
    assert value(path, "exact_match", as_is="lists") == 0.25


def test_the_lists_of_a_truth_in_csv_are_texts_too(write, run):
    truth = write("truth.csv", "id,reference\n1,\"['a', 'b']\"\n2,\"['c', 'd']\"\n")
    rows = [{"id": 2, "prediction": "['c', 'e']"}, {"id": 1, "prediction": "['a', 'b']"}]
    result = run(write("p.json", json.dumps(rows)), "exact_match", truth=truth)
    assert result.score_list[0].value == 0.5
    [note] = result.warnings
    assert "compared as texts" in note
