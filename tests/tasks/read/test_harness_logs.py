"""The files in `samples/` were written by lm-evaluation-harness 0.4, with its mock model.

The other logs are laid out as its `evaluator.py` writes them, and `acc` is as in `api/task.py`.
"""

import json
from pathlib import Path

import pytest

SAMPLES = Path(__file__).parent / "samples"


def sample(target, requests, responses, **verdicts):
    arguments = {
        f"gen_args_{n}": {f"arg_{m}": part for m, part in enumerate(request)}
        for n, request in enumerate(requests)
    }
    own = {"target": target, "arguments": arguments, "filtered_resps": responses}
    return own | {"filter": "none", "metrics": list(verdicts)} | verdicts


def choosing(target, chosen, choices=("red", "green", "blue"), **verdicts):
    requests = [("Which?", f" {choice}") for choice in choices]
    return sample(target, requests, likeliest(chosen, len(choices)), **verdicts)


def likeliest(chosen, choices):
    return [["-1.0" if n == chosen else "-5.0", "False"] for n in range(choices)]


def generating(target, text, **verdicts):
    return sample(target, [("How many?", {"until": ["\n"]})], [text], **verdicts)


@pytest.fixture
def log(write):
    def log(*samples):
        lines = (json.dumps({"doc_id": n} | own) + "\n" for n, own in enumerate(samples))
        return write("samples_task.jsonl", "".join(lines))

    return log


def test_each_filter_is_a_system(run):
    scores = run(SAMPLES / "harness_generation.jsonl", "exact_match").score_list
    assert {s.system: (s.value, s.rows) for s in scores} == {
        "whole": (0.5, 4),
        "first-letter": (0.25, 4),
    }


def test_the_likeliest_choice_is_the_prediction(read):
    found = read(SAMPLES / "harness_choices.jsonl", "accuracy", slice="acc")
    pairs = zip(found["prediction"], found["reference"], strict=True)
    assert [prediction == reference for prediction, reference in pairs] == found["acc"]


def test_where_the_choices_are_contexts_the_verdict_tells_the_right_one(log, read):
    requests = [("The jar", " cracked."), ("The rug", " cracked.")]
    outcomes = [(0, 1.0), (1, 1.0), (0, 0.0), (1, 0.0)]
    path = log(*(sample("cracked.", requests, likeliest(n, 2), acc=acc) for n, acc in outcomes))
    found = read(path, "accuracy")
    assert (found["prediction"], found["reference"]) == ([0, 1, 0, 1], [0, 1, 1, 0])


@pytest.mark.parametrize(
    ("target", "chosen", "acc", "reference"),
    [
        ("2", 2, 1.0, 2),
        ("[2]", 2, 1.0, 2),
        ("[2]", 0, 0.0, 2),
        ("[0, 2]", 2, 1.0, 2),
        ("green", 0, 0.0, 1),
        ("['green', 'blue']", 2, 1.0, 2),
    ],
)
def test_a_target_is_the_number_or_the_text_of_a_choice(target, chosen, acc, reference, log, read):
    assert read(log(choosing(target, chosen, acc=acc)), "accuracy")["reference"] == [reference]


def test_where_choices_are_numerals_the_verdict_tells_a_number_from_a_text(log, read):
    choices = ("1", "2", "3")
    path = log(choosing("1", 0, choices, acc=1.0), choosing("1", 1, choices, acc=1.0))
    assert read(path, "accuracy")["reference"] == [0, 1]


def test_the_requests_for_mutual_information_are_no_choices(log, read):
    requests = [("Is it?", " yes"), ("Is it?", " no"), ("", " yes"), ("", " no")]
    responses = [[likelihood, "False"] for likelihood in ("-7.0", "-6.0", "-1.0", "-4.0")]
    found = read(log(sample("1", requests, responses, acc=1.0)), "accuracy")
    assert found.rows("prediction", "reference") == [(1, 1)]


def test_a_single_continuation_is_right_if_it_is_the_greedy_one(log, value):
    rows = [("True", 1.0), ("False", 0.0), ("True", 1.0), ("True", 1.0)]
    requests = [("She unlocked the", " door")]
    path = log(*(sample(" door", requests, [["-0.2", g]], acc=acc) for g, acc in rows))
    assert value(path, "accuracy") == 0.75


def test_a_log_whose_own_accuracy_says_otherwise_is_refused(log, refusal, value):
    path = log(choosing("0", 0, acc=1.0), choosing("1", 1, acc=1.0), choosing("2", 2, acc=0.0))
    message = refusal(path, "accuracy")
    assert "line 3" in message and "-m mean:of=acc" in message
    assert value(path, "mean:of=acc") == 2 / 3
    assert value(path, "accuracy", reference="reference") == 1


def test_a_log_that_does_not_tell_the_right_choice_is_refused(log, refusal):
    requests = [(f"The {thing}", " cracked.") for thing in ("jar", "rug", "cup")]
    path = log(sample("cracked.", requests, likeliest(0, 3), acc=0.0))
    assert "does not tell which choice is right" in refusal(path, "accuracy")


def test_a_log_of_perplexity_has_no_predictions(log, refusal):
    path = log(sample("A text.", [("A text.",)], ["-12.5"], word_perplexity=[-12.5, 2]))
    assert "perplexity" in refusal(path, "exact_match")


def test_exact_match_is_refused_where_the_harness_compared_otherwise(log, refusal, value):
    path = log(generating("1000", "1,000", exact_match=1.0), generating("7", "8", exact_match=0.0))
    assert "-m mean:of=exact_match" in refusal(path, "exact_match")
    assert value(path, "numeric_match") == value(path, "mean:of=exact_match") == 0.5
