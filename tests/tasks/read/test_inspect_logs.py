"""`samples/inspect.eval` was written by Inspect 0.3, with its mock model.

The other logs have the fields of its `EvalLog`, and their numbers follow its `value_to_float`.
"""

import json
import sys
from pathlib import Path

import pytest

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

ARCHIVE = Path(__file__).parent / "samples" / "inspect.eval"


def sample(number, score, **fields):
    own = {"id": number, "epoch": 1, "input": "Say x.", "target": "x", "messages": []}
    output = {"model": "m", "choices": [], "completion": "x"}
    return own | {"output": output, "scores": {"check": {"value": score}}} | fields


@pytest.fixture
def log(write):
    def log(*samples, status="success", **header):
        return write("log.json", json.dumps({"status": status, **header, "samples": samples}))

    return log


def test_a_log_has_a_row_for_each_sample(read):
    found = read(ARCHIVE, "bleu", slice=["source", "metadata.topic"])
    assert found.rows("id", "source", "prediction", "target", "metadata.topic") == [
        (1, "What is 2 + 3?", "5", ["5"], "maths"),
        (2, "What is 6 * 7?", "It is 42", ["42"], "maths"),
        (3, "Name the largest planet.", "Saturn", ["Jupiter", "jove"], "space"),
    ]


def test_grades_are_numbers(value):
    assert value(ARCHIVE, "mean:of=score_match") == 2 / 3


def test_words_and_numerals_count_as_in_inspect(log, read):
    scores = ["yes", "No", "TRUE", "false", "0.25", "P", "N", True]
    found = read(log(*(sample(*pair) for pair in enumerate(scores))), "mean:of=score_check")
    assert found["score_check"] == [1, 0, 1, 0, 0.25, 0.5, 0, 1]


def test_the_grades_in_a_dict_are_numbers(log, value):
    path = log(sample(1, {"tone": "C", "facts": "I"}), sample(2, {"tone": "P", "facts": "yes"}))
    assert value(path, "mean:of=score_check.tone") == 0.75


def test_each_epoch_of_a_sample_counts(log, value):
    said = [{"output": {"completion": text}} for text in "xyxx"]
    path = log(*(sample(n // 2, "CICC"[n], epoch=n % 2 + 1, **said[n]) for n in range(4)))
    assert value(path, "mean:of=score_check", cluster_by="id") == 0.75
    assert value(path, "exact_match", cluster_by="id") == 0.75


@pytest.mark.parametrize(
    ("header", "problem"),
    [
        ({"status": "cancelled"}, "was cancelled"),
        ({"status": "started"}, "is still running"),
        ({"status": "error"}, "ended with an error"),
        ({"results": {"total_samples": 9, "logged_samples": 2}}, "after 2 of its 9 samples"),
    ],
)
def test_an_unfinished_log_is_refused(header, problem, log, refusal, value):
    path = log(sample(1, "C"), sample(2, "I"), **header)
    assert problem in refusal(path, "mean:of=score_check")
    assert value(path, "mean:of=score_check", missing="skip") == 0.5


@pytest.mark.parametrize("status", ["cancelled", None], ids=["cancelled", "without its header"])
def test_an_unfinished_archive_is_refused(status, refusal, value):
    with zipfile.ZipFile(ARCHIVE) as whole, zipfile.ZipFile("log.eval", "w") as part:
        for name in set(whole.namelist()) - {"header.json"}:
            part.writestr(name, whole.read(name))
        if status:
            header = json.loads(whole.read("header.json")) | {"status": status}
            part.writestr("header.json", json.dumps(header))
    assert "--missing skip" in refusal("log.eval", "mean:of=score_match")
    assert value("log.eval", "mean:of=score_match", missing="skip") == 2 / 3


def test_a_sample_that_ended_with_an_error_is_no_empty_answer(log, refusal, value):
    failed = sample(2, None, scores=None, error={"message": "timeout"}, output={"choices": []})
    path = log(sample(1, "C"), failed)
    assert "ended with an error" in refusal(path, "exact_match")
    assert value(path, "exact_match", missing="skip") == 1
    assert value(path, "exact_match", missing="empty") == 0.5
