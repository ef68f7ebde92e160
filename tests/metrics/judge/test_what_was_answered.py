"""Servers that answer something else than they were asked, without an error."""

import json

import pytest

import saiten
from saiten.metrics import InputError, RunError, score
from support.harness import scores
from support.judge import as_marked, earlier_file, error, failing, first_row, rows


def words(request):
    return sum(len(message["content"].split()) for message in request.body["messages"])


def counting(count, **fields):
    """A server that reports `count` of a prompt's words as its tokens."""

    def script(request):
        usage = {"prompt_tokens": count(words(request)), "completion_tokens": 3}
        return as_marked(request).having(usage=usage, **fields)

    return script


def with_a_long_row(length):
    return {"prediction": [*rows(10)["prediction"], "a b " * (length // 2) + "#1"]}


@pytest.mark.parametrize(
    ("context", "kept", "length", "fields"),
    [
        (2048, 2048, 2100, {}),
        (4096, 2050, 4100, {}),
        (3000, 3000, 20_000, {}),
        (3000, 3000, 3100, {"system_fingerprint": "fp_ollama"}),
    ],
    ids=["a whole context", "half of one", "an odd context", "an odd context in Ollama"],
)
def test_a_prompt_that_the_server_cut_has_no_verdict(server, context, kept, length, fields):
    server.script = counting(lambda tokens: tokens if tokens <= context else kept, **fields)
    result = score(with_a_long_row(length), server.metric(), ci=False).to_dict()
    assert (result["scores"][0]["value"], result["scores"][0]["skipped"]) == (4, 1)
    assert "OLLAMA_CONTEXT_LENGTH" in result["warnings"][0]


def test_many_cut_prompts_fail_the_run(server):
    server.script = counting(lambda tokens: min(tokens, 2048))
    with pytest.raises(RunError, match="cut to its context"):
        score({"prediction": ["a " * 5000 + "#1"]}, server.metric())


@pytest.mark.parametrize(
    ("count", "fields", "requests"),
    [
        (lambda tokens: tokens, {}, 11),
        (lambda tokens: tokens, {"system_fingerprint": "fp_ollama"}, 12),
        (lambda tokens: tokens // 5, {}, 12),
        (lambda tokens: 0, {}, 11),
    ],
    ids=["usual", "Ollama", "long tokens", "no count"],
)
def test_a_long_prompt_that_was_read_whole_is_scored(server, count, fields, requests):
    server.script = counting(count, **fields)
    [found] = scores(with_a_long_row(5000), server.metric())
    assert (found["rows"], len(server.requests)) == (11, requests)


@pytest.mark.parametrize(("prompt_tokens", "asked"), [(2048, 1), (3100, 0)])
def test_a_verdict_of_an_earlier_release_is_used_unless_its_prompt_looks_cut(
    server, tmp_path, prompt_tokens, asked
):
    table, metric = {"prediction": ["a " * 3000 + "#1"]}, server.metric()
    saiten.score(table, metric)
    file = earlier_file(tmp_path, [server.url, server.requests[0].body])
    stored = {"score": 5, "reason": "", "prompt_tokens": prompt_tokens, "completion_tokens": 3}
    file.write_text(json.dumps(stored))
    server.requests.clear()
    result = saiten.score({"prediction": table["prediction"] * 2}, metric, out=str(tmp_path))
    assert (result.scores["value"].item(), len(server.requests)) == (1 if asked else 5, asked)


def answering_as(model):
    return lambda request: as_marked(request).having(model=model)


@pytest.mark.parametrize(
    ("model", "noted"),
    [("m", False), ("m-2025-04-14", False), ("lab/m:latest", False), ("m-mini", True)],
)
def test_the_model_that_answered_is_signed_and_noted_if_it_is_another(server, model, noted):
    server.script = answering_as(model)
    result = score(rows(3), server.metric(), ci=False, partition_rows=2).to_dict()
    assert f"|answered_by={model}|" in result["scores"][0]["signature"]
    assert result["warnings"] == ["Verdicts that were asked of m and given by m-mini: 3."] * noted


@pytest.mark.parametrize("partition_rows", [1, 3])
def test_verdicts_of_two_models_are_counted_apart(server, partition_rows):
    server.script = lambda request: answering_as("fallback" if first_row(request) else "m")(request)
    result = score(rows(3), server.metric(), ci=False, partition_rows=partition_rows).to_dict()
    assert "|answered_by=var|" in result["scores"][0]["signature"]
    assert "by fallback: 1; by m: 2" in result["warnings"][0]


def test_a_baseline_that_another_model_judged_is_refused(server, tmp_path):
    def night(mark, model, **settings):
        server.script = answering_as(model)
        return saiten.score(rows(3, mark), server.metric(), out=str(tmp_path), **settings)

    night(2, None)
    assert night(3, "m-0125", baseline="last").comparisons["delta"].to_list() == [1]
    with pytest.raises(InputError, match="answered_by=m-0613"):
        night(4, "m-0613", baseline="last")


def test_a_dropped_temperature_is_signed_and_noted_also_from_the_cache(server, tmp_path):
    refusal = error(400, "Unsupported value: 'temperature' does not support 0 with this model.")
    server.script = failing(refusal, lambda request: "temperature" in request.body)
    for count in (3, 2):
        result = saiten.score(rows(count), server.metric(), out=str(tmp_path), ci=False)
        assert "|temperature=default|" in result.scores["signature"].item()
        assert list(result.warnings) == [
            f"Verdicts at the server's own temperature, as m refuses 0: {count}."
        ]
