import json

import pytest

import saiten
from saiten.metrics import InputError, score
from support.harness import scores, value
from support.judge import ppi_estimate, prefers_higher_mark, reply


@pytest.fixture(autouse=True)
def pairwise(server):
    server.script = prefers_higher_mark


def test_only_a_preference_that_survives_the_swap_is_a_win(server):
    pairs = [
        ("long #3", "#1"),
        ("#3", "long #1"),
        ("#1", "longer #2"),
        ("a #2", "b #2"),
        ("#5", "#4"),
    ]
    table = dict(zip(["prediction", "reference"], map(list, zip(*pairs, strict=True)), strict=True))
    result = saiten.score(table, server.preference(), ci=False, per_row=True)
    assert result.rows["value"].to_list() == [1, 1, 0, 0.5, 1]
    [found] = result.to_dict()["scores"]
    assert found["value"] == 0.7
    assert found["details"] == {
        **{"wins": 0.6, "losses": 0.2, "orders_disagree": 0.2, "longer_wins": 2 / 3},
        **{"prompt_tokens": 100, "completion_tokens": 30},
        **{"new_prompt_tokens": 100, "new_completion_tokens": 30},
        **{"cached_prompt_tokens": 0, "cached_completion_tokens": 0},
    }
    first = json.loads(result.rows["details"][0])
    assert (first["reason"], first["reason_swapped"]) == ("3 against 1", "1 against 3")


@pytest.mark.parametrize(("winners", "disagree"), [(["tie", "tie"], 0), (["A", "tie"], 1)])
def test_a_tie_in_either_order_is_a_half(server, winners, disagree):
    server.script = lambda _: reply(json.dumps({"winner": winners[len(server.requests) - 1]}))
    [found] = scores({"prediction": ["a"], "reference": ["b"]}, server.preference(concurrency=1))
    assert (found["value"], found["details"]["orders_disagree"]) == (0.5, disagree)
    assert found["details"]["longer_wins"] is None


def test_a_row_that_fails_in_one_order_is_skipped(server):
    server.script = lambda r: reply("Hm.") if '"B">\n#9' in r.question else prefers_higher_mark(r)
    table = {"prediction": ["#9", "#1"], "reference": ["#2", "#2"]}
    [found] = scores(table, server.preference(max_failed=0.5))
    assert (found["value"], found["rows"], found["skipped"]) == (0, 1, 1)


def test_the_judge_sees_the_question_and_not_which_answer_is_which(server):
    value({"prediction": ["#2"], "reference": ["#1"], "source": ["Why?"]}, server.preference())
    one, other = sorted(request.question for request in server.requests)
    assert "<question>\nWhy?\n</question>" in one
    assert one.translate({ord("1"): "2", ord("2"): "1"}) == other


def test_a_template_quotes_the_answers_by_their_positions(server):
    table = {"prediction": ["#2"], "reference": ["#1"], "tone": ["kind"]}
    assert value(table, server.preference(rubric="More {{tone}}? {{A}} or {{B}}")) == 1
    assert {r.question for r in server.requests} == {"More kind? #2 or #1", "More kind? #1 or #2"}
    with pytest.raises(InputError, match=r"as \{\{A\}\} and \{\{B\}\}"):
        score(table, server.preference(rubric="{{prediction}} or {{reference}}"))


def test_several_references_are_invalid(server):
    with pytest.raises(InputError, match="preference needs one"):
        score({"prediction": ["#2"], "references": [["#1", "#3"]]}, server.preference())


def test_labels_correct_the_win_rate_and_must_be_on_its_scale(server):
    wins, labels = [1, 1, 0, 0, 1, 0, 1], [1, 0.5, 0, None, None, None, None]
    table = {"prediction": [f"#{1 + 2 * win}" for win in wins], "reference": ["#2"] * 7}
    metric = server.preference(human="person")
    assert value({**table, "person": labels}, metric) == pytest.approx(ppi_estimate(wins, labels))
    with pytest.raises(InputError, match=r"'person' holds 2.*scale, 0 to 1"):
        score({**table, "person": [2] * 7}, metric)
