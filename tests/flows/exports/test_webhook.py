import json
import time
from dataclasses import replace

import pytest

from saiten.flows import webhook
from saiten.metrics import score
from saiten.tasks.result import Finding, GateResult
from saiten.tasks.settings.sections import Storing
from support.scripted import serving

LOUD = "<!channel> <users/all> @everyone [a](b) *c*"


@pytest.fixture(scope="module")
def result():
    about = {"system": None, "metric": "mae", "slice": {"shop": LOUD}}
    finding = Finding(**about, rows=120, value=3, rest=1, delta=2, p_adjusted=0.001, rank=1)
    gate = GateResult(**about, gate="mae<2", passed=False, reason="3 is not < 2")
    scored = score({"target": [1], "prediction": [2]}, "mae")
    return replace(scored, finding_list=[finding], verdict_list=[gate])


def notify(result, answer, path="/token"):
    """The requests that the server got."""
    requests = []
    with serving(lambda request: requests.append(request) or answer(request)) as url:
        webhook.notify(Storing.parse({"webhook": url + path}), [result])
    return requests


def posted(result, path):
    [request] = notify(result, lambda request: (204, {}, b""), path)
    assert not request.headers["User-Agent"].startswith("Python-urllib")
    return json.loads(request.body)


@pytest.mark.parametrize(
    ("answers", "warning"),
    [
        ([503, 429, 204], None),
        ([500, 500, 500], "The webhook failed: 500."),
        ([404], "The webhook failed: 404."),
    ],
)
def test_only_passing_faults_are_retried_and_the_url_is_never_shown(
    result, answers, warning, monkeypatch, caplog
):
    left = list(answers)
    monkeypatch.setattr(webhook, "_FIRST_PAUSE_SECONDS", 0)
    notify(result, lambda request: (left.pop(0), {}, b""))
    assert left == []
    assert caplog.messages == ([warning] if warning else [])


def test_a_rate_limit_s_own_pause_is_kept_within_reason(result, monkeypatch):
    answers = [(429, {"Retry-After": seconds}, b"") for seconds in ("7", "3600", "1")]
    monkeypatch.setattr(time, "sleep", (pauses := []).append)
    notify(result, lambda request: answers.pop(0))
    assert pauses == [7, 30]


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_is_no_delivery(result, status, caplog):
    requests = notify(result, lambda request: (status, {"Location": "/login"}, b""))
    assert [request.path for request in requests] == ["/token"]
    assert f"failed: {status}. It redirects" in caplog.text


def test_slack_and_plain_receivers_get_the_findings_first_as_text(result):
    body = posted(result, "/services/T0/B0/token")
    title, first, second = body["text"].split("\n")
    assert title.endswith("FAILED") and second.startswith("Gate mae&lt;2 failed")
    assert first.startswith("Where shop=&lt;!channel&gt;") and "120 rows" in first
    assert body["findings"][0]["delta"] == 2 and body["scores"][0]["value"] == 1


def test_a_refused_comparison_and_an_untested_gate_are_told(result):
    untested = replace(result.verdict_list[0], passed=True, tested=False)
    text = posted(replace(result, verdict_list=[untested], refusal="Other rows."), "/a")["text"]
    assert "\nOther rows.\nGate mae&lt;2 not tested" in text


def test_discord_gets_content_that_fits_and_mentions_nobody(result):
    body = posted(replace(result, verdict_list=result.verdict_list * 99), "/api/webhooks/12/token")
    assert len(body["content"]) <= 2000 and r"\[a\](b) \*c\*" in body["content"]
    assert body["allowed_mentions"] == {"parse": []}
    assert body["text"].endswith("The report has 79 more gates.")
    assert "content" not in posted(result, "/api/webhooks/12/token/slack")


def test_google_chat_gets_no_field_but_text(result):
    body = posted(result, "/v1/spaces/AAAA/messages?key=k&token=t")
    assert list(body) == ["text"]
    assert "120 rows" in body["text"] and "<users/all>" not in body["text"]


def test_a_teams_workflow_gets_an_adaptive_card_without_markdown(result):
    body = posted(result, "/workflows/0a1b/triggers/manual/paths/invoke?api-version=1&sig=s")
    [attachment] = body["attachments"]
    assert body["type"] == "message"
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    [run] = attachment["content"]["body"][1]["inlines"]
    assert run == {"type": "TextRun", "text": str(result.finding_list[0])}
