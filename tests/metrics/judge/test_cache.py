"""Cached verdicts belong to the server that gave them."""

import json

import pytest

import saiten
from saiten.flows.run import run_evaluation
from saiten.metrics import InputError
from saiten.tasks.settings.run import Settings
from support.judge import ScriptedJudge, reply

# The files in which version 0.1 kept the verdict on the row of `run`, by max_tokens.
UNADDRESSED = {
    None: "2d/ea0c538b82b980108d45572cc3d33ba8d8d3a3df5b13229915828319a6f5fb.json",
    3: "a0/f3ec43e7eacfbc21fefdd919734259b69925b94fee926d9f709ecf0952ef0c.json",
}
FROM_ENVIRONMENT = "judge:model=m"


def judge(server, options=""):
    return f"judge:model=m,base_url={server.url}{options}"


@pytest.fixture
def other():
    """Rates the row 1, where `server` rates it 4 and the unaddressed verdict is 2."""
    with ScriptedJudge(lambda _: reply('{"score": 1}')) as scripted:
        yield scripted


@pytest.fixture
def run(tmp_path):
    (tmp_path / "in.jsonl").write_text('{"prediction": "a #4", "reference": "b"}')
    places = {"input": [str(tmp_path / "in.jsonl")], "out": str(tmp_path / "out")}

    def values(*metrics, **settings):
        given = Settings.parse({"metrics": metrics, "ci": False, **places, **settings})
        return run_evaluation(given).scores["value"].to_list()

    return values


@pytest.fixture
def unaddressed(tmp_path):
    for name in UNADDRESSED.values():
        file = tmp_path / "out/_cache/verdicts" / name
        file.parent.mkdir(parents=True)
        verdict = {"score": 2.0, "reason": "", "prompt_tokens": 10, "completion_tokens": 3}
        file.write_text(json.dumps(verdict))


def test_two_servers_with_one_model_name_share_nothing(run, server, other, monkeypatch):
    assert run(judge(server), judge(other)) == [4, 1]
    for chosen, rating in [(server, 4), (other, 1)]:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{chosen.url}/")
        assert run(FROM_ENVIRONMENT) == [rating]
    assert len(server.requests) == len(other.requests) == 1


def test_a_run_without_the_question_is_a_baseline_only_for_another_without_it(server, tmp_path):
    table = {"prediction": ["a #4"], "reference": ["b"], "source": ["Why?"]}
    saiten.score(table, judge(server, ",question=false"), out=str(tmp_path))
    with pytest.raises(InputError, match="question=false"):
        saiten.score(table, judge(server), out=str(tmp_path), baseline="last")


def test_a_named_server_keeps_its_verdicts_at_a_new_address(run, server, other):
    assert run(judge(server, ",server=lab")) == run(judge(other, ",server=lab")) == [4]


def test_a_reply_cut_short_is_not_kept(run, server):
    server.script = lambda _: reply('{"score": 5}', "length")
    assert run(judge(server, ",max_failed=1")) == [None]
    server.script = lambda _: reply('{"score": 3}')
    assert run(judge(server)) == [3]


def test_unaddressed_verdicts_go_to_the_server_of_the_stored_runs(run, server, other, unaddressed):
    run(judge(server), cache=False)
    assert run(judge(other), judge(server)) == [1, 2]


def test_unaddressed_verdicts_that_two_servers_may_have_given_are_not_used(
    run, server, other, unaddressed
):
    run(judge(server), judge(other), cache=False)
    assert run(judge(server), judge(other)) == [4, 1]


def test_without_a_record_they_go_to_the_first_server_alone_with_a_warning(
    run, server, other, unaddressed, monkeypatch, caplog
):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    run(FROM_ENVIRONMENT, cache=False)
    assert run(FROM_ENVIRONMENT) == [2]
    assert f"taken to be those of {server.url}" in caplog.text
    monkeypatch.setenv("OPENAI_BASE_URL", other.url)
    assert run(FROM_ENVIRONMENT) == [1]


def test_an_unaddressed_verdict_that_used_all_its_tokens_is_asked_again(run, server, unaddressed):
    assert run(judge(server), judge(server, ",max_tokens=3")) == [2, 4]
