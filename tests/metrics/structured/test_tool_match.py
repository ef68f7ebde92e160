import json

import pyarrow.parquet as pq
import pytest

import saiten
from support.data import real
from support.harness import scores, value

ARGUMENTS = {"city": "Oslo", "days": 2}
PLAIN = {"name": "rain", "arguments": ARGUMENTS}
OPENAI = {"type": "function", "function": {"name": "rain", "arguments": json.dumps(ARGUMENTS)}}
ANTHROPIC = {"type": "tool_use", "id": "t1", "name": "rain", "input": ARGUMENTS}


def scored(prediction, reference, metric="tool_match"):
    sides = [
        side if isinstance(side, str) else json.dumps(side) for side in (prediction, reference)
    ]
    [found] = scores({"prediction": sides[:1], "reference": sides[1:]}, metric)
    return found["value"], found["details"]["broken"]


@pytest.mark.parametrize(
    "prediction",
    [
        PLAIN,
        [OPENAI],
        {"choices": [{"message": {"role": "assistant", "content": None, "tool_calls": [OPENAI]}}]},
        [{"type": "reasoning"}, {"type": "function_call", **OPENAI["function"]}],
        {"role": "assistant", "content": [{"type": "text", "text": "Looking."}, ANTHROPIC]},
        f"<think>Rain?</think>\n<tool_call>\n{json.dumps(PLAIN)}\n</tool_call>",
        f"```json\n{json.dumps([PLAIN])}\n```",
        {"candidates": [{"content": {"role": "model", "parts": [{"functionCall": PLAIN}]}}]},
        {**PLAIN, "output": {"millimetres": 3}},
    ],
    ids=range(9),
)
def test_a_call_is_read_in_each_services_form(prediction):
    assert scored(prediction, [PLAIN]) == (1, 0)
    assert scored([PLAIN], prediction if isinstance(prediction, list | dict) else PLAIN) == (1, 0)
    assert scored(prediction, []) == (0, 0)


def test_a_repeated_call_and_a_type_count():
    assert scored([PLAIN, PLAIN], [PLAIN]) == (0, 0)
    one, true = ({"name": "f", "arguments": {"x": [x]}} for x in (1, True))
    assert scored(one, true) == (0, 0)


@pytest.mark.parametrize("reply", ["Which city?", "", {"role": "assistant", "content": "Hello"}])
def test_prose_makes_no_call(reply):
    assert (scored(reply, []), scored(reply, [PLAIN])) == ((1, 0), (0, 0))


@pytest.mark.parametrize(
    "reply",
    [
        '[{"name": "rain", "argu',
        {"name": "rain", "arguments": '{"city": '},
        'I will call {"name": "rain"}',
        "<think>Should I",
        "[" * 100_000,
        '{"name": "rain", "arguments": {"x": ' + "[" * 400 + "]" * 400 + "}}",
        [{"type": ["x"], "name": 3}],
    ],
    ids=range(7),
)
def test_a_call_that_cannot_be_read_is_wrong_even_where_none_is_wanted(reply):
    assert scored(reply, []) == (0, 1)


def test_a_reference_must_be_calls():
    with pytest.raises(saiten.InputError, match="no list of calls"):
        scored([], "no call")
    with pytest.raises(saiten.InputError, match="allowed values"):
        scored([PLAIN], [PLAIN], "tool_match:rules=bfcl")


def test_records_of_different_tools_do_not_gain_each_others_arguments():
    calls = [[PLAIN], [{"name": "time", "arguments": {"zone": "CET"}}]]
    assert value({"prediction": calls, "reference": [*map(json.dumps, calls)]}, "tool_match") == 1


@pytest.mark.parametrize(
    ("arguments", "right"),
    [
        ({"city": "new-york"}, 1),
        ({"city": "NYC", "days": 2.0}, 1),
        ({"days": 2}, 0),
        ({"city": "NYC", "days": 3}, 0),
        ({"city": "NYC", "unit": "C"}, 0),
    ],
)
def test_bfcl_allows_listed_values_and_optional_arguments(arguments, right):
    reference = [{"sky.rain": {"city": ["New York", "NYC"], "days": [2, ""]}}]
    call = {"name": "sky_rain", "arguments": arguments}
    assert scored(call, reference, "tool_match:rules=bfcl") == (right, 0)


def test_bfcl_gives_the_leaderboards_verdict_on_nearly_every_row():
    calls = pq.read_table(real("toolcalls_bfcl_single.parquet")).drop_columns(["system", "id"])
    _, wrong, right = scores(calls, "tool_match:rules=bfcl", slice="is_correct")
    differing = wrong["value"] * wrong["rows"] + (1 - right["value"]) * right["rows"]
    assert differing < 0.01 * len(calls)
