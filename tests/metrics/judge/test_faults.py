import json
import logging
import pickle
import time
import traceback
from dataclasses import replace
from email.utils import formatdate
from threading import Barrier, Event

import pytest

from saiten.infra.quoting import redacted
from saiten.metrics import InputError, RunError, SaitenError, score
from saiten.metrics.judge.metric import Judge
from saiten.metrics.judge.rate_limiter import retry_after
from saiten.metrics.judge.requests import GIVE_UP_AFTER
from support.harness import scores, value
from support.judge import Response, ScriptedJudge, as_marked, error, failing, first_row, reply, rows

KEY = "sk-test-0123456789abcdefWXYZ"


@pytest.mark.parametrize(
    "fault",
    [
        error(429),
        error(500),
        error(503),
        Response(200, "<html>"),
        Response(200, "{}"),
        Response(None),
    ],
    ids=["429", "500", "503", "html", "no choices", "hang-up"],
)
def test_a_passing_fault_is_retried(server, fault):
    server.script = failing(fault, lambda request: request.attempt < 2)
    [found] = scores(rows(3), server.metric())
    assert (found["value"], found["skipped"], len(server.requests)) == (4, 0, 9)


def test_a_time_out_is_retried(server):
    done = Event()
    server.script = lambda request: (request.attempt or done.wait(), as_marked(request))[1]
    assert value(rows(1), server.metric(timeout=0.3)) == 4
    done.set()
    assert len(server.requests) >= 2


@pytest.mark.parametrize("late", [reply('{"score": 1}'), error(400)], ids=["reply", "error"])
def test_empty_lines_do_not_put_off_the_time_out(server, late):
    server.script = failing(replace(late, empty_lines=600), lambda request: not request.attempt)
    assert value(rows(1), server.metric(timeout=0.5)) == 4


def test_empty_lines_before_a_reply_in_time_do_no_harm(server):
    server.script = lambda request: replace(as_marked(request), empty_lines=3)
    assert value(rows(1), server.metric(retries=0)) == 4


def test_retry_after_holds_back_other_rows_and_the_next_task_too(server):
    server.script = failing(error(429, retry_after="0.4"), first_row)
    score(rows(3), server.metric(retries=0, max_failed=1), partition_rows=1)
    first, second, _ = server.requests
    assert second.time - first.time >= 0.4


def test_retry_after_may_be_seconds_milliseconds_or_a_date():
    assert retry_after({"retry-after": "2", "retry-after-ms": "1500"}) == 1.5
    assert 50 < retry_after({"retry-after": formatdate(time.time() + 60, usegmt=True)}) <= 60
    assert [retry_after({"retry-after": odd}) for odd in ("soon", "-1", "nan")] == [None, 0, 0]


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        (error(429, retry_after="86400"), "asks to wait"),
        (error(429, "insufficient_quota"), "credit"),
    ],
)
def test_an_exhausted_quota_is_not_waited_for(server, fault, complaint):
    server.script = lambda _: fault
    with pytest.raises(RunError, match=complaint):
        score(rows(5), server.metric(concurrency=1))
    assert len(server.requests) == 1


def test_concurrency_is_reached_and_not_passed(server):
    together = Barrier(3, timeout=60)
    server.script = lambda request: (together.wait(), time.sleep(0.05), as_marked(request))[2]
    assert value(rows(12), server.metric(concurrency=3), partition_rows=6) == 4
    assert server.most_in_flight == 3


def test_the_request_rate_holds_across_tasks_and_retries(server):
    server.script = failing(error(500), lambda request: not request.attempt)
    start = time.monotonic()
    score(rows(4), server.metric(rpm=600), partition_rows=1)
    assert len(server.requests) == 8
    assert all(r.time - start >= 0.1 * place for place, r in enumerate(server.requests))


def test_equal_rows_are_asked_about_once(server):
    assert value({"prediction": ["#1", "#4", "#1"]}, server.metric()) == 2
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("fault", "cause", "requests"),
    [
        (reply("Lovely weather. \ud83d"), "without one score", 1),
        (reply(None), "without one score", 1),
        (reply('{"reason": "Well', "length"), "cut short", 1),
        (error(400, "The context is too long."), "HTTP 400", 1),
        (Response(422, '{"detail": [{"input": "my API key and temperature"}]}'), "HTTP 422", 1),
        (error(500), "HTTP 500", 3),
    ],
)
def test_a_failed_verdict_is_skipped_and_never_scored(server, fault, cause, requests):
    server.script = failing(fault, first_row)
    result = score(rows(10), server.metric(retries=2), ci=False).to_dict()
    [found] = result["scores"]
    assert (found["value"], found["rows"], found["skipped"]) == (4, 9, 1)
    assert cause in result["warnings"][0]
    assert len(server.requests) == 9 + requests


def test_too_many_failures_fail_the_run(server):
    server.script = failing(reply("Hm."), first_row)
    with pytest.raises(RunError, match=r"without one score on the scale: 1. .* max_failed=0.1"):
        score(rows(9), server.metric(), partition_rows=4)


def test_the_limit_is_a_share_of_the_sample(server):
    server.script = lambda request: reply("Hm.")
    with pytest.raises(RunError, match=r"max_failed=0\.1"):
        score(rows(200), server.metric(sample=0.03))


def test_failures_of_all_causes_count_towards_the_limit(server):
    faults = {"row 0 ": reply("Hm."), "row 1 ": error(400)}
    server.script = lambda r: next((faults[f] for f in faults if f in r.question), as_marked(r))
    with pytest.raises(RunError, match="for HTTP 400: 1; for a reply without"):
        score(rows(15), server.metric(), partition_rows=1)


def test_each_judge_of_a_model_is_held_to_its_own_limit(server):
    server.script = failing(reply("Hm."), lambda r: "Rate this" in r.question and first_row(r))
    lenient = server.metric(rubric="Rate this: {{prediction}}", max_failed=0.5)
    assert [found["skipped"] for found in scores(rows(3), [server.metric(), lenient])] == [0, 1]


@pytest.mark.parametrize("status", [400, 403, 404])
def test_a_row_that_the_server_echoes_is_private(server, status, caplog):
    server.script = lambda request: error(status, request.question[-60:])
    with pytest.raises(SaitenError) as raised:
        score(rows(GIVE_UP_AFTER), server.metric())
    assert "#4" in str(raised.value)
    logged = [record.getMessage() for record in caplog.records if record.name.startswith("saiten.")]
    assert "#4" not in redacted(" ".join([raised.value.message, *logged]))


@pytest.mark.parametrize("fault", [reply("Hm."), error(503)], ids=["garbage", "503"])
def test_a_judge_that_never_answers_is_not_asked_about_every_row(server, fault):
    server.script = lambda _: fault
    with pytest.raises(RunError, match=f"{GIVE_UP_AFTER} rows in a row"):
        score(rows(500), server.metric(retries=0))
    assert len(server.requests) < 200


def test_a_server_that_is_down_fails_the_run():
    with ScriptedJudge() as gone:
        metric = gone.metric(retries=1)
    with pytest.raises(RunError, match="cannot reach"):
        score(rows(50), metric)


def test_parameters_that_a_server_refuses_are_left_out_from_then_on(server):
    complaints = {
        "response_format": "json_schema is not supported",
        "temperature": "Unsupported value: 'temperature'",
        "max_tokens": "'max_tokens' is not supported. Use 'max_completion_tokens' instead.",
    }

    def fussy(request):
        refused = [complaint for name, complaint in complaints.items() if name in request.body]
        return error(400, refused[0]) if refused else as_marked(request)

    server.script = fussy
    assert value(rows(5), server.metric(concurrency=1, max_tokens=50, retries=0)) == 4
    assert len(server.requests) == 3 + 5
    assert server.requests[-1].body["max_completion_tokens"] == 50


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        (error(401), "needs a key"),
        (error(403, "Ask your administrator."), "forbids the request.*Ask your administrator"),
        (error(400, "API key not valid."), "needs a key"),
        (error(404), "no chat model 'm'"),
        (error(400, "The model `m` does not exist."), "no chat model 'm'"),
    ],
)
def test_a_wrong_key_or_model_stops_the_run_at_once(server, fault, complaint):
    server.script = lambda _: fault
    with pytest.raises(InputError, match=complaint):
        score(rows(100), server.metric(concurrency=2), partition_rows=10)
    assert len(server.requests) <= 2


@pytest.mark.parametrize("status", [200, 400, 401, 404, 500])
def test_a_key_that_the_server_echoes_shows_up_nowhere(server, status, monkeypatch, caplog):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\n")
    caplog.set_level(logging.DEBUG)
    server.script = lambda request: error(status, f"{request.authorization}, or sk-te***WXYZ")
    with pytest.raises(SaitenError) as raised:
        score(rows(GIVE_UP_AFTER), server.metric(retries=0, key_env="OPENAI_API_KEY"))
    assert server.requests[0].authorization == f"Bearer {KEY}"
    assert raised.value.__context__ is None
    told = [caplog.text, traceback.format_exception(raised.value), pickle.dumps(raised.value)]
    assert "WXYZ" not in json.dumps(told, default=repr)


@pytest.mark.parametrize("url", ["http://me:hunter2@{}/v1", "http://{}/v1?key=hunter2"])
def test_an_address_with_credentials_is_refused_without_an_echo(server, url):
    url = url.format(f"127.0.0.1:{server.server_port}")
    typed = f"judge:model=m,rubric=fluency,base_url={url}"
    for metric in (typed, Judge(model="m", rubric="fluency", base_url=url)):
        with pytest.raises(InputError, match="credentials") as raised:
            score(rows(1), metric)
        assert "hunter2" not in str(raised.value)
    assert not server.requests
