"""Posts the outcome of one or more days to a webhook. Its URL is a secret: no message shows it."""

import html
import json
import logging
import re
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from saiten.infra.errors import InputError
from saiten.tasks.result import Result
from saiten.tasks.settings.run import from_environment
from saiten.tasks.settings.sections import Storing

if TYPE_CHECKING:
    from tenacity import RetryCallState

log = logging.getLogger("saiten")

_TRIES, _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 3, 1, 30
_MOST_FINDINGS, _MOST_GATES, _MOST_DAYS, _DISCORD_CHARACTERS = 5, 20, 10, 2000
# A service is known by its path, which is the same behind a relay.
_DISCORD = re.compile(r"/api(/v\d+)?/webhooks/\d+/[^/]+/?$")
_GOOGLE_CHAT = re.compile(r"/v1/spaces/[^/]+/messages$")
_TEAMS = re.compile(r"/workflows/[^/]+/triggers/[^/]+/paths/invoke$")


def webhook_url(webhook: str) -> str:
    """The setting itself or, for `$NAME`, that variable. Refuses what is not a URL."""
    url = from_environment(webhook)
    if not url and webhook.startswith("$"):
        raise InputError(f"The webhook's variable, {webhook}, is not set. Set it to the URL.")
    if not url.startswith(("http://", "https://")):
        raise InputError(
            "The webhook must be an http(s) URL, or $NAME for a variable that holds one."
        )
    return url


def notify(settings: Storing, days: Sequence[Result]) -> None:
    """Posts one summary of these days' results to the webhook, if there is one."""
    all_passed = all(result.passed for result in days)
    if not (settings.webhook and days) or (all_passed and settings.notify == "failures"):
        return
    from http.client import HTTPException

    from tenacity import Retrying, retry_if_exception, stop_after_attempt

    retrying = Retrying(
        retry=retry_if_exception(_is_transient),
        stop=stop_after_attempt(_TRIES),
        wait=_seconds_to_wait,
        reraise=True,
    )
    try:
        url = webhook_url(settings.webhook)
        body = _webhook_body(urlsplit(url).path, days)
        retrying(_post, url, json.dumps(body).encode())
    except (OSError, HTTPException, ValueError) as error:
        status = getattr(error, "code", 0)
        redirects = 300 <= status < 400
        advice = " It redirects, perhaps to a login page: give its final URL." if redirects else ""
        log.warning("The webhook failed: %s.%s", status or type(error).__name__, advice)


def _post(url: str, body: bytes) -> None:
    from urllib import request

    class NoRedirects(request.HTTPRedirectHandler):
        def redirect_request(self, *_: Any, **__: Any) -> None:
            """urllib would follow with a GET that has no body, and call that a success."""

    # Discord turns urllib's own user agent away.
    headers = {"Content-Type": "application/json", "User-Agent": "saiten"}
    request.build_opener(NoRedirects).open(request.Request(url, body, headers), timeout=10).close()


def _is_transient(error: BaseException) -> bool:
    status = getattr(error, "code", None)
    return isinstance(error, OSError) and (status is None or status >= 500 or status == 429)


def _seconds_to_wait(state: "RetryCallState") -> float:
    headers = getattr(state.outcome and state.outcome.exception(), "headers", {})
    asked = re.fullmatch(r"\d+(\.\d+)?", headers.get("Retry-After", ""))
    seconds = float(asked[0]) if asked else _FIRST_PAUSE_SECONDS * state.attempt_number
    return min(seconds, _LONGEST_PAUSE_SECONDS)


def _webhook_body(path: str, days: Sequence[Result]) -> dict[str, Any]:
    """Each chat service has its own markup, which a slice's name must not be taken for."""
    text = "\n".join(lines := _chat_lines(days))
    if _GOOGLE_CHAT.search(path):  # which refuses any field that it does not know
        return {"text": text.replace("<", "<\N{ZERO WIDTH SPACE}")}
    body = {"text": html.escape(text, quote=False), **_data_fields(days)}
    if _DISCORD.search(path):
        content = re.sub(r"[\\*_~`|<>\[\]#]", r"\\\g<0>", text)[:_DISCORD_CHARACTERS]
        return body | {"content": content, "allowed_mentions": {"parse": []}}
    if _TEAMS.search(path):
        runs = [{"type": "TextRun", "text": line} for line in lines]
        blocks = [{"type": "RichTextBlock", "inlines": [run]} for run in runs]
        card = {"type": "AdaptiveCard", "version": "1.2", "body": blocks}
        attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
        return body | {"type": "message", "attachments": [attachment]}
    return body


def main_day(days: Sequence[Result]) -> Result:
    """The day that is told in full: the latest that did not pass, or else the last."""
    return next((result for result in reversed(days) if not result.passed), days[-1])


def _chat_lines(days: Sequence[Result]) -> list[str]:
    result = main_day(days)
    findings = sorted(result.finding_list, key=lambda finding: finding.rank)
    doubtful = [gate for gate in result.verdict_list if not (gate.passed and gate.tested)]
    return [
        f"{result.name}, {result.date}: {'passed' if result.passed else result.status.upper()}",
        *_first_lines(findings, _MOST_FINDINGS, "findings"),
        *filter(None, [result.error, result.refusal]),
        *_first_lines(sorted(doubtful, key=lambda gate: gate.passed), _MOST_GATES, "gates"),
        *[_other_days(days)] * (len(days) > 1),
        *[f"Report: {result.report}"] * bool(result.report),
    ]


def _other_days(days: Sequence[Result]) -> str:
    counts = Counter(result.status for result in days)
    outcomes = ", ".join(f"{status}: {count:,}" for status, count in counts.items())
    failed = [str(result.date) for result in days if not result.passed]
    which = ", ".join(failed[:_MOST_DAYS]) + ", ..." * (len(failed) > _MOST_DAYS)
    summary = f"{len(days):,} days were run, {days[0].date} to {days[-1].date} ({outcomes})."
    return f"{summary} Not passed: {which}." if failed else summary


def _first_lines(items: list[Any], most: int, noun: str) -> list[str]:
    lines = [str(item) for item in items[:most]]
    if len(items) > most:
        lines.append(f"The report has {len(items) - most:,} more {noun}.")
    return lines


def _data_fields(days: Sequence[Result]) -> dict[str, Any]:
    """The part of the body that programs read. It leaves out slices and details."""
    data = main_day(days).to_dict()
    plain = ("name", "date", "passed", "report", "findings", "run_id", "warnings", "gates")
    return {
        **{key: data.get(key) for key in (*plain, "refusal", "error")},
        "scores": [{**row, "details": {}} for row in data["scores"] if not row["slice"]],
        "comparisons": [row for row in data["comparisons"] if not row["slice"]],
        "days": [
            {"date": str(day.date), "run_id": day.run_id, "status": day.status} for day in days
        ],
    }
