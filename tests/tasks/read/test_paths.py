"""Column names reach into lists and into JSON text, in every format."""

import json

import pandas as pd
import pytest

from saiten.metrics import score

ROWS = [
    {
        "choices": [{"message": {"content": "a"}}, {"message": {"content": "x"}}],
        "turns": ["q", "a"],
    },
    {"choices": [{"message": {"content": "b"}}], "turns": ["b"]},
    {"choices": [], "turns": ["q", "r", "c"]},
]
NAMES = {"prediction": "choices.0.message.content", "reference": "turns.-1"}
WRITERS = {
    "a.jsonl": lambda frame, name: frame.to_json(name, orient="records", lines=True),
    "a.json": lambda frame, name: frame.to_json(name, orient="records"),
    "printed.csv": pd.DataFrame.to_csv,
    "json.csv": lambda frame, name: frame.map(json.dumps).to_csv(name),
    "a.xlsx": lambda frame, name: frame.to_excel(name),
    "a.parquet": pd.DataFrame.to_parquet,
    "a.feather": pd.DataFrame.to_feather,
    "a.orc": pd.DataFrame.to_orc,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_position_picks_an_item_or_null(name, read):
    WRITERS[name](pd.DataFrame(ROWS), name)
    found = read(name, "exact_match", **NAMES, slice="turns.-2")
    assert found[NAMES["prediction"]] == ["a", "b", None]
    assert found[NAMES["reference"]] == ["a", "b", "c"]
    assert found["turns.-2"] == ["q", None, "r"]


def test_a_position_picks_an_item_in_memory():
    (found,) = score(pd.DataFrame(ROWS), "exact_match", ci=False, **NAMES).score_list
    assert found.value == 2 / 3


def test_a_key_that_is_a_numeral_is_no_position(read, write):
    name = write("a.jsonl", json.dumps({"prediction": {"0": "a"}, "ref.0": "b", "ref": ["c"]}))
    found = read(name, "bleu", prediction="prediction.0", reference="ref.0")
    assert found.rows("prediction.0", "ref.0") == [("a", "b")]


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_a_path_that_leads_nowhere_is_refused(name, refusal):
    WRITERS[name](pd.DataFrame(ROWS), name)
    assert "no column 'choices.0.text'" in refusal(name, "bleu", prediction="choices.0.text")


@pytest.mark.parametrize("name", WRITERS)
def test_a_star_maps_over_a_list(name, read):
    def turn(*ids):
        return {"contexts": [{"id": one, "text": "t"} for one in ids]}

    turns = [[turn("a", None), turn(), turn("b")], [], [turn("c")]]
    WRITERS[name](pd.DataFrame({"turns": turns, "relevant": [["a"]] * 3}), name)
    last, every = "turns.-1.contexts.*.id", "turns.*.contexts.*.id"
    found = read(name, ["mrr@2", f"mrr@3:prediction={last}"], prediction=every)
    assert found[every] == [["a", None, "b"], [], ["c"]]
    assert found[last] == [["b"], None, ["c"]]


CALLS = pd.DataFrame(
    {
        "arguments": [
            '{"city": "Oslo", "days": 2, "stops": [{"id": "a"}, {"id": "b"}]}',
            '```json\n{"city": "Nara", "days": 3.5, "stops": []}\n```',
            '{"city": {"name": "Lima"}, "days": 1}',
            '{"city": "Ri',
            "I cannot help with that.",
            "[" * 5_000,
        ],
        "reference": ["Oslo", "Nara", "Lima", "Riga", "Bern", "Baku"],
    }
)
TEXT_WRITERS = {name: write for name, write in WRITERS.items() if name != "json.csv"}


@pytest.mark.parametrize("name", TEXT_WRITERS)
def test_a_path_enters_json_text_and_broken_text_is_null(name, read, value):
    TEXT_WRITERS[name](CALLS, name)
    city, stops = "arguments.city", "arguments.stops.*.id"
    found = read(name, ["bleu", f"mrr@2:prediction={stops}"], prediction=city, partition_rows=2)
    assert found[city] == ["Oslo", "Nara", '{"name": "Lima"}', None, None, None]
    assert found[stops] == [["a", "b"], [], None, None, None, None]
    assert value(name, "exact_match", prediction="Arguments.city") == 2 / 6
    assert value(name, "mean:of=arguments.days", where="arguments.days > 1") == 2.75


@pytest.mark.parametrize(
    "where",
    [
        "LOWER(arguments.city) = 'oslo'",
        "arguments.city LIKE 'O%'",
        "arguments.city IN ('Oslo', 'Bern')",
        "ROUND(arguments.days) * 2 = 4",
        "ARRAY_CONTAINS(arguments.stops.*.id, 'b')",
        "ARRAY_LENGTH(arguments.stops.*.id) > 1",
    ],
)
def test_sql_reads_paths_into_json_text(where):
    result = score(CALLS, "exact_match", prediction="arguments.city", where=where, ci=False)
    assert (result["exact_match"].value, result["exact_match"].rows) == (1, 1)


def test_a_path_enters_python_objects_of_mixed_types_and_can_be_binned():
    calls = [{"days": 1, "city": "Oslo"}, {"days": 3, "city": {"name": "Nara"}}, '{"days": 5}']
    result = score({"call": calls}, "mean:of=call.days", slice="call.days:bins=2", ci=False)
    assert sorted(result.scores["value"]) == [1, 3, 4]


@pytest.mark.parametrize("name", TEXT_WRITERS)
def test_a_key_that_no_text_has_is_refused(name, refusal):
    TEXT_WRITERS[name](CALLS, name)
    assert "no column 'arguments.town'" in refusal(name, "bleu", prediction="arguments.town")


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet", "json.csv"])
def test_json_text_is_entered_within_lists(name, read):
    calls = [[{"arguments": '{"city": "Oslo"}'}, {"arguments": "{"}], []]
    WRITERS[name](pd.DataFrame({"calls": calls, "relevant": [["Oslo"]] * 2}), name)
    first, every = "calls.0.arguments.city", "calls.*.arguments.city"
    found = read(name, "mrr@2", prediction=every, slice=first)
    assert (found[first], found[every]) == (["Oslo", None], [["Oslo", None], []])


def test_a_side_of_a_join_comes_before_a_text_column_of_its_name(read, write):
    write("p.csv", "id,input,topic,prediction\n1,Why?,ours,a\n")
    truth = write("t.csv", 'id,topic,gold\n1,theirs,"{""answer"": ""b""}"\n')
    found = read("p.csv", "bleu", truth=truth, reference="gold.answer", slice="input.topic")
    assert found.rows("input.topic", "gold.answer") == [("ours", "b")]


@pytest.mark.parametrize("name", TEXT_WRITERS)
@pytest.mark.parametrize("labels", [(1, 0), (True, False)])
def test_a_label_that_broken_output_lacks_is_wrong(name, labels, value):
    replies = [*(json.dumps({"label": label}) for label in labels), '{"label": ', "Sorry."]
    TEXT_WRITERS[name](pd.DataFrame({"reply": replies, "reference": labels * 2}), name)
    assert value(name, "accuracy", prediction="reply.label", partition_rows=2) == 0.5


def test_a_path_looks_past_reasoning_and_is_not_held_up_by_a_fence_that_never_closes():
    replies = [
        '<think>{"city": "Bern"}?</think>\n```json\n{"city": "Oslo"}\n```',
        '{"note": "</think>", "city": "Oslo"}',
        '<think>{"city": "Oslo"}',
        "```" + "あ" * 1_000_000,
    ]
    table = {"reply": replies, "reference": ["Oslo"] * 4, "row": range(4)}
    result = score(table, "exact_match", prediction="reply.city", slice="row")
    assert result.scores["value"].to_list()[1:] == [1, 1, 0, 0]
