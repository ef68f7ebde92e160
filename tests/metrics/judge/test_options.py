"""What a run may spend, and the options that go into a request."""

import pytest

import saiten
from saiten.metrics import InputError, RunError, score
from support.harness import scores, value
from support.judge import as_marked, error, failing, first_row, prefers_higher_mark, reply, rows


def test_past_max_requests_no_judge_of_the_run_sends_any(server):
    with pytest.raises(InputError, match="would send 10 requests, and max_requests allows 9"):
        score(rows(10), [server.metric(model="other"), server.metric(max_requests=9)])
    assert not server.requests


@pytest.mark.parametrize("partition_rows", [3, 100])
def test_only_distinct_requests_that_are_not_cached_count(server, tmp_path, partition_rows):
    how = {"out": str(tmp_path), "partition_rows": partition_rows}
    saiten.score(rows(6), server.metric(), **how)
    repeated = {"prediction": rows(10)["prediction"] * 3}
    with pytest.raises(InputError, match="would send 4 requests"):
        saiten.score(repeated, server.metric(max_requests=3), **how)
    result = saiten.score(repeated, server.metric(max_requests=4), **how)
    assert len(server.requests) == 10
    assert (result.work["rows_computed"], result.work["rows_reused"]) == (4, 26)


def test_without_a_store_a_request_is_still_sent_once(server):
    repeated = {"prediction": rows(5)["prediction"] * 3}
    assert value(repeated, server.metric(max_requests=5), partition_rows=2) == 4
    assert len(server.requests) == 5


def test_a_preference_counts_both_orders(server):
    server.script = prefers_higher_mark
    with pytest.raises(InputError, match="would send 3 requests"):
        table = {"prediction": ["#1", "#2"], "reference": ["#3", "#2"]}
        score(table, server.preference(max_requests=2))


def test_a_sample_narrows_the_count(server):
    [found] = scores(rows(200), server.metric(sample=0.1, max_requests=40))
    assert found["rows"] == len(server.requests) > 0
    with pytest.raises(InputError, match=f"would send {found['rows']} requests"):
        score(rows(200), server.metric(sample=0.1, max_requests=0))


def test_details_tell_new_tokens_from_cached_ones(server, tmp_path):
    def tokens(count):
        result = saiten.score(rows(count), server.metric(), out=str(tmp_path))
        details = result.to_dict()["scores"][0]["details"]
        return [details[f"{which}prompt_tokens"] for which in ("", "new_", "cached_")]

    assert [tokens(3), tokens(3), tokens(5)] == [[30, 30, 0], [30, 0, 30], [50, 20, 30]]


def test_temperature_and_reasoning_effort_are_sent_signed_and_cached_apart(server, tmp_path):
    def signature(**options):
        result = saiten.score(rows(1), server.metric(**options), out=str(tmp_path))
        return result.scores["signature"].item()

    assert signature() == signature(temperature=0)
    assert "|temperature=0.7|" in signature(temperature=0.7)
    assert "|reasoning_effort=low|" in signature(reasoning_effort="low")
    assert "|temperature=default|" in signature(temperature="default")
    sent = [(r.body.get("temperature"), r.body.get("reasoning_effort")) for r in server.requests]
    assert sent == [(0, None), (0.7, None), (0, "low"), (None, None)]


@pytest.mark.parametrize("option", [{"temperature": 0.5}, {"reasoning_effort": "high"}])
def test_a_setting_that_the_server_refuses_is_never_dropped(server, option):
    [name] = option
    refusal = error(400, f"Unsupported parameter: '{name}' is not supported with this model.")
    server.script = lambda request: refusal if name in request.body else as_marked(request)
    with pytest.raises(InputError, match=f"refuses {name}="):
        score(rows(3), server.metric(**option))


@pytest.mark.parametrize("rubric", ["faithfulness", "relevance", "refusal"])
def test_the_column_question_is_shown(server, rubric):
    table = {"prediction": ["#2"], "source": ["A passage."], "Question": ["{{Why}}?"]}
    [found] = scores(table, server.metric(rubric=rubric))
    [request] = server.requests
    assert "\n\n<question>\n{{Why}}?\n</question>\n\n" in request.question
    assert ("A passage." in request.question) == (rubric == "faithfulness")
    assert (found["value"], "|question=shown|" in found["signature"]) == (2, True)


def test_relevance_needs_a_question_from_some_column(server):
    metric = server.metric(rubric="relevance")
    with pytest.raises(InputError, match="question=COLUMN"):
        score({"prediction": ["#2"], "query": ["Why?"]}, metric)
    with pytest.raises(InputError, match="'source' holds null"):
        score({"prediction": ["#2", "#2"], "source": ["Why?", None]}, metric)
    value({"prediction": ["#2"], "query": ["Why?"]}, f"{metric},question=query")
    assert ["<question>\nWhy?" in request.question for request in server.requests] == [True]


def test_refusal_is_gated_only_in_a_direction_that_the_user_gives(server):
    table = {"system": ["old"] * 40 + ["new"] * 40, "prediction": ["#1"] * 40 + ["#5"] * 40}

    def passes(**options):
        metric = server.metric(rubric="refusal", **{"as": "refusal"}, **options)
        return score(table, metric, baseline="old", gate="refusal:no-regression").passed

    assert (passes(better="higher"), passes(better="lower")) == (True, False)
    with pytest.raises(InputError, match="better=higher or better=lower"):
        passes()


def test_a_dry_run_counts_shared_requests_once_and_refuses_what_the_run_would(server):
    shared = [server.metric(sample=0.5), server.metric(), server.metric(model="other")]
    assert saiten.score(rows(20), shared, dry_run=True).work["requests"] == 40
    with pytest.raises(InputError, match="would send 20 requests, and max_requests allows 19"):
        saiten.score(rows(20), server.metric(max_requests=19), dry_run=True)
    assert not server.requests
    saiten.score(rows(20), shared)
    assert len(server.requests) == 40


@pytest.mark.parametrize("stored", [False, True])
def test_a_request_that_failed_is_sent_once_in_a_run_and_again_in_the_next(
    server, tmp_path, stored
):
    server.script = failing(reply("no idea"), first_row)
    table = {"prediction": rows(40)["prediction"] * 5, "shop": ["east"] * 100 + ["west"] * 100}
    how = {"find_slices": "shop", "partition_rows": 40, "out": tmp_path if stored else None}
    assert saiten.score(table, server.metric(max_requests=40), **how)["judge"].skipped == 5
    assert len(server.requests) == 40
    server.script = as_marked
    assert saiten.score(table, server.metric(), **how)["judge"].skipped == 0
    assert len(server.requests) == (41 if stored else 80)


def test_max_failed_is_a_share_of_the_rows_that_the_judge_was_given(server):
    server.script = failing(reply("no idea"), first_row)
    table = {"id": range(100), **rows(100)}
    truth = {"id": range(5), "reference": ["yes"] * 5}
    with pytest.raises(RunError, match=r"more than max_failed=0\.1"):
        saiten.score(table, server.metric(rubric="correctness"), truth=truth, unlabelled="skip")
