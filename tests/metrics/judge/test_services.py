"""Answers in the form and the words of particular services."""

import json
import time

import pytest

import saiten
from saiten.metrics import InputError, RunError, score
from saiten.metrics.judge import endpoint
from support.harness import scores, value
from support.judge import Response, as_marked, error, failing, first_row, reply, rows

VERDICT = '{"reason": "a draft", "score": 1}'


def openrouter(code, message, status=None, **metadata):
    body = {"error": {"code": code, "message": message, "metadata": metadata}}
    return Response(status or code, json.dumps(body))


def gemini_limit(quota):
    failure = {"@type": "type.googleapis.com/google.rpc.QuotaFailure"}
    details = [{**failure, "violations": [{"quotaId": quota}]}]
    body = {"code": 429, "status": "RESOURCE_EXHAUSTED", "details": details}
    return Response(429, json.dumps([{"error": body}]))


@pytest.mark.parametrize(
    ("fault", "told"),
    [
        (reply(VERDICT, "length"), "cut short"),
        (reply(VERDICT, "model_length"), "cut short"),
        (reply(VERDICT, "content_filter"), "content filter"),
        (reply(VERDICT, "repetition"), "repeating"),
        (reply("Score: 1", "novel"), "unknown reason"),
        (reply(None, refusal="I cannot help with that."), "a refusal: I cannot help with that."),
        (reply([{"type": "refusal", "refusal": "Not this."}]), "a refusal: Not this."),
        (
            openrouter(
                403,
                "m requires moderation on OpenAI. Your input was flagged",
                reasons=["violence"],
                flagged_input="no such model, and my API key",
            ),
            "violence",
        ),
        (openrouter(403, "Request blocked: prompt injection patterns detected"), "flagged content"),
        (error(429, "Request too large for m on tokens per min (TPM)"), "Request too large"),
    ],
)
def test_a_fault_of_one_row_fails_that_row_alone_and_the_row_says_why(server, fault, told):
    server.script = failing(fault, first_row)
    result = saiten.score(rows(10), server.metric(), ci=False, per_row=True)
    assert result.rows["value"].to_list() == [None] + [4] * 9
    assert told in json.loads(result.rows["details"][0])["error"]
    assert len(server.requests) == 10


@pytest.mark.parametrize(
    "fault",
    [
        openrouter(502, "Provider returned error", status=200),
        *(reply(VERDICT, end) for end in ("error", "abort", "insufficient_system_resource")),
    ],
)
def test_an_error_under_the_status_200_is_retried(server, fault):
    server.script = failing(fault, lambda request: not request.attempt)
    assert value(rows(2), server.metric()) == 4


@pytest.mark.parametrize("finish_reason", [None, "eos", "STOP", "novel"])
def test_a_whole_verdict_counts_whatever_a_server_calls_its_end(server, finish_reason):
    server.script = lambda _: reply(VERDICT, finish_reason)
    assert value(rows(1), server.metric()) == 1


def gemini(message, status="INVALID_ARGUMENT"):
    body = {"code": 400, "message": message, "status": status}
    return Response(400, json.dumps([{"error": body}]))


@pytest.mark.parametrize(
    "message",
    [
        "Unknown name \"additionalProperties\" at 'generation_config.response_schema'",
        "Request contains an invalid argument.",
    ],
)
def test_gemini_is_asked_without_the_schema_that_it_refuses(server, message):
    server.script = failing(gemini(message), lambda request: "response_format" in request.body)
    assert value(rows(3), server.metric(concurrency=1, retries=0)) == 4
    assert len(server.requests) == 1 + 3


def test_an_error_that_only_echoes_a_row_changes_no_other_request(server):
    server.script = failing(error(400, "Too long: 'the temperature was'"), first_row)
    [found] = scores(rows(10), server.metric(concurrency=1))
    assert found["rows"] == 9 and "temperature" not in found["signature"]
    assert server.requests[-1].body["temperature"] == 0


@pytest.mark.parametrize(
    "fault",
    [
        error(403, "Country, region, or territory not supported"),
        openrouter(403, "This model is not available in your region."),
        gemini("User location is not supported for the API use.", "FAILED_PRECONDITION"),
    ],
    ids=["OpenAI", "OpenRouter", "Gemini"],
)
def test_a_region_that_is_not_served_is_not_called_a_wrong_key(server, fault):
    server.script = lambda _: fault
    with pytest.raises(InputError, match="does not serve the region") as raised:
        score(rows(5), server.metric(concurrency=1))
    assert "key" not in str(raised.value).lower() and len(server.requests) == 1


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "System role not supported"),
        error(
            400, "Unsupported value: 'messages[0].role' does not support 'system' with this model."
        ),
        error(400, "Developer instruction is not enabled for models/gemma-3-27b-it"),
        error(500, "Conversation roles must alternate user/assistant/user/assistant/..."),
    ],
    ids=["vLLM", "OpenAI", "Gemini", "a chat template"],
)
def test_a_model_without_a_system_role_gets_the_instructions_from_the_user(server, refusal):
    server.script = failing(refusal, lambda r: r.body["messages"][0]["role"] == "system")
    assert value(rows(3), server.metric(concurrency=1, retries=0)) == 4
    assert len(server.requests) == 1 + 3
    [message] = server.requests[-1].body["messages"]
    assert "from 1 to 5" in message["content"] and "row 2 " in message["content"]


@pytest.fixture
def short_minutes(monkeypatch):
    monkeypatch.setattr(endpoint, "LIMIT_WINDOW", 1.0)
    monkeypatch.setattr(endpoint, "LONGEST_BACKOFF", 0.05)
    return 0.3


def test_a_limit_a_minute_without_retry_after_is_waited_out(server, short_minutes):
    answered = []

    def two_a_minute(request):
        with server.lock:
            if len(answered) >= 2 and time.monotonic() - answered[-2] < short_minutes:
                return gemini_limit("GenerateRequestsPerMinutePerProjectPerModel-FreeTier")
            answered.append(time.monotonic())
        return as_marked(request)

    server.script = two_a_minute
    [found] = scores(rows(10), server.metric(retries=1))
    assert (found["value"], found["skipped"]) == (4, 0)


def test_a_limit_that_never_lifts_ends_the_run(server, short_minutes):
    server.script = lambda _: error(429, "Rate limit exceeded")
    with pytest.raises(RunError, match="HTTP 429"):
        score(rows(1), server.metric(retries=1))


def test_a_limit_a_day_is_not_waited_for(server):
    server.script = lambda _: gemini_limit("GenerateRequestsPerDayPerProjectPerModel-FreeTier")
    with pytest.raises(RunError, match="day's quota"):
        score(rows(5), server.metric(concurrency=1))
    assert len(server.requests) == 1
