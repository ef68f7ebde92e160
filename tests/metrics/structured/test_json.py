import datetime as dt
import json
import random
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import saiten
from support.data import real
from support.documents import leaf_f1, strict_json
from support.harness import scores, value


def by_row(metric, **columns):
    """Each row's value, as that of its own slice."""
    rows = range(len(columns["prediction"]))
    return [found["value"] for found in scores({**columns, "row": rows}, metric, slice="row")[1:]]


def test_damaged_texts_are_judged_as_pythons_parser_judges_them():
    chance = random.Random(0)
    whole = '{"a": [1.50e+1, -0, 10, "\\u00e9\\n"], "b": {"a": null, "c": true}, "a0": [false, {}]}'

    def damaged():
        text = list(whole)
        for _ in range(chance.choice([1, 1, 2])):
            at = chance.randrange(len(text))
            text[at : at + chance.randrange(3)] = chance.choice(["", *'{}[]",:\\.-+e0 1ab\t\n'])
        return "".join(text)

    texts = [damaged() for _ in range(900)]
    assert by_row("json_valid", prediction=texts) == list(map(strict_json, texts))
    found = by_row("json_f1", prediction=texts, reference=[whole] * len(texts))
    assert found == pytest.approx([leaf_f1(text, whole) for text in texts])


@pytest.mark.parametrize(
    ("prediction", "reference", "equal"),
    [
        ("[1.0, 100, -0, 0.010]", "[1, 1E+2, 0e5, 10e-3]", True),
        ("9007199254740993", "9007199254740992", False),
        ("1" * 5000, "1" * 5000 + ".0", True),
        ("[true]", "[1]", False),
        ('"1"', "1", False),
        ('"\\ud842\\udfb7\\/"', '"𠮷/"', True),
        ('{"a": {"x": 1}, "a": 2}', '{"a": 2}', True),
        ('{"a": null}', "{}", False),
        ('{"a.b": 1}', '{"a": {"b": 1}}', False),
        ('{"0": 1}', "[1]", False),
        ("[[], {}]", "[{}, []]", False),
        ("```\n[1]\n```\n", "```JSON\r\n[1]```", True),
        ("Here it is:\n```json\n[1]\n```", "[1]", False),
        ("[2]? No.</think>\n```json\n[1]\n```", "[1]", True),
        ("[1]<think>", "[1]", False),
        ('["</think>1"]', '["</think>1"]', True),
        ('["a</think>1"]', '["b</think>1"]', False),
    ],
    ids=lambda text: str(text)[:20],
)
def test_equality_is_by_value(prediction, reference, equal):
    assert value({"prediction": [prediction], "reference": [reference]}, "json_match") == equal


def test_broken_output_is_wrong_and_counted():
    replies = ["[" * 500_000, "[" * 101 + "]" * 101, "NaN", None, "{'a': 1}", "[1]", "[2]"]
    table = {"prediction": replies, "reference": ["[1]"] * 7, "w": [2] * 7}
    found = scores(table, ["json_valid", "json_match", "json_f1"], weight="w")
    assert [score["details"]["broken"] for score in found] == [5, 5, 5]
    assert [score["value"] for score in found] == pytest.approx([2 / 7, 1 / 7, 1 / 7])
    assert value({"prediction": ["[" * 100 + "]" * 100]}, "json_valid") == 1


@pytest.mark.parametrize("reference", ['{"a": 1', "", None])
def test_a_broken_reference_is_invalid(reference):
    table = {"prediction": ["[1]", "[1]"], "reference": ["[1]", reference]}
    with pytest.raises(saiten.InputError, match="not JSON"):
        value(table, "json_match")
    assert value(table, "json_match", on_invalid="skip") == 1


def test_details_have_the_accuracy_of_each_field_in_each_slice():
    true = {"total": 3, "items": [{"sku": "a"}, {"sku": "b"}]}
    said = [true, {**true, "total": 4}, {**true, "items": [*true["items"], {"sku": "c"}]}, "{"]
    table = {
        "prediction": [one if one == "{" else json.dumps(one) for one in said],
        "reference": [json.dumps(true)] * 3 + ['{"note": "x", "items": []}'],
        "shop": ["x", "x", "y", "y"],
    }
    whole, x, _ = scores(table, "json_match", slice="shop", partition_rows=1)
    assert whole["details"]["fields"] == {"items.*.sku": 2 / 3, "note": 0, "total": 2 / 3}
    assert x["details"]["fields"] == {"items.*.sku": 1, "total": 0.5}
    [named] = scores(table, "json_f1:fields=total")
    assert named["details"]["fields"] == {"total": 2 / 3}


def test_fields_are_few_and_keys_that_are_data_are_none_of_them():
    rows = [json.dumps({f"user{row}": 1, "name": 2}) for row in range(200)]
    [found] = scores({"prediction": rows, "reference": rows}, "json_match")
    assert found["details"]["fields"] == {"name": 1}
    wide = [json.dumps(dict.fromkeys(map(str, range(300)), 1))]
    [found] = scores({"prediction": wide, "reference": wide}, "json_match")
    assert len(found["details"]["fields"]) == 50


def test_records_of_parquet_equal_the_text_that_they_came_from(tmp_path):
    columns = {
        "n": pa.array([1, 0.1], pa.float32()),
        "note": ['say "hi"', None],
        "day": [dt.date(2026, 1, 2), None],
        "price": [Decimal("1.50"), None],
        "tags": [[{"a": 1}, {"b": True}], []],
        "map": pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int8())),
    }
    replies = [
        '{"n": 1, "note": "say \\"hi\\"", "day": "2026-01-02", "price": 1.5, "map": {"k": 1},'
        ' "tags": [{"a": 1}, {"b": true}]}',
        '{"n": 0.1, "tags": [], "note": null}',
    ]
    records = pa.table(columns).to_struct_array()
    pq.write_table(pa.table({"prediction": replies, "reference": records}), tmp_path / "a.parquet")
    found = saiten.score(tmp_path / "a.parquet", "json_match")["json_match"]
    assert found.value == 1
    assert "nulls=absent" in found.signature


@pytest.mark.parametrize("partition_rows", [1, 100])
def test_records_of_jsonl_keep_their_types(tmp_path, partition_rows):
    rows = [
        ({"a": True}, {"a": 1}),
        ({"a": "2"}, {"a": 2}),
        ({"a": [3]}, {"a": 3}),
        ({"a": 4, "b": None}, {"a": 4}),
        ({"a": {"deep": 5}}, {"a": {"deep": 5.0}}),
        ('{"a": 6}', {"a": 6}),
    ]
    file = tmp_path / "in.jsonl"
    file.write_text("".join(json.dumps({"prediction": p, "reference": r}) + "\n" for p, r in rows))
    found = saiten.score(file, "json_match", partition_rows=partition_rows)
    assert found["json_match"].value == 2 / 6


def test_cells_of_csv_are_read_as_json_and_not_as_lists_or_printed_dicts(tmp_path):
    file = tmp_path / "in.csv"
    file.write_text('prediction,reference\n"[""a""]","[""a""]"\n"""a""","[""a"", ""b""]"\n')
    result = saiten.score(file, "json_match")
    assert (result["json_match"].value, list(result.warnings)) == (0.5, [])


def test_a_run_is_compared_with_a_stored_one_that_had_other_fields(tmp_path):
    def night(**more):
        rows = [json.dumps({"a": row, **more}) for row in range(60)]
        table = {"prediction": rows[:50] + rows[:10], "reference": rows}
        return saiten.score(table, "json_f1", out=tmp_path, name="n", baseline="last:2", **day)

    for day in ({"date": "2026-01-01"}, {"date": "2026-01-02"}):
        result = night(b=1) if day["date"].endswith("2") else night()
    assert result.comparisons["delta"].to_list() == pytest.approx([5 / 60])


def test_real_replies_are_valid_where_their_source_says_so():
    replies = pq.read_table(real("math_zeroeval_l5.parquet"), columns=["prediction", "valid_json"])
    _, invalid, valid = scores(replies, "json_valid", slice="valid_json")
    assert invalid["value"] < 0.002
    assert valid["value"] > 0.998
