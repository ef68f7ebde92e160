"""Posts a run's summary. The URL is a secret, so no message shows it."""

import html
import json
import logging
import re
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
_MOST_FINDINGS, _MOST_GATES, _DISCORD_CHARACTERS = 5, 20, 2000
# A service is known by its path, which is the same behind a relay.
_DISCORD = re.compile(r"/api(/v\d+)?/webhooks/\d+/[^/]+/?$")
_GOOGLE_CHAT = re.compile(r"/v1/spaces/[^/]+/messages$")
_TEAMS = re.compile(r"/workflows/[^/]+/triggers/[^/]+/paths/invoke$")


def resolve(webhook: str) -> str:
    """The URL, which `$NAME` takes from the environment."""
    url = from_environment(webhook)
    if not url.startswith(("http://", "https://")):
        raise InputError(
            "The webhook must be an http(s) URL, or $NAME for a variable that holds one."
        )
    return url


def notify(settings: Storing, result: Result) -> None:
    """The run is already published, so a failure is only logged."""
    if not settings.webhook:
        return
    from http.client import HTTPException

    from tenacity import Retrying, retry_if_exception, stop_after_attempt

    url, passing = resolve(settings.webhook), retry_if_exception(_may_pass)
    retrying = Retrying(retry=passing, stop=stop_after_attempt(_TRIES), wait=_pause, reraise=True)
    try:
        retrying(_post, url, json.dumps(_body(urlsplit(url).path, settings, result)).encode())
    except (OSError, HTTPException, ValueError) as error:
        status = getattr(error, "code", 0)
        moved = " It redirects, perhaps to a login page: give its final URL." * (
            300 <= status < 400
        )
        log.warning("The webhook failed: %s.%s", status or type(error).__name__, moved)


def _post(url: str, body: bytes) -> None:
    from urllib import request

    class NoRedirects(request.HTTPRedirectHandler):
        def redirect_request(self, *_: Any, **__: Any) -> None:
            """urllib would follow with a GET that has no body, and call that a success."""

    # Discord turns urllib's own user agent away.
    headers = {"Content-Type": "application/json", "User-Agent": "saiten"}
    request.build_opener(NoRedirects).open(request.Request(url, body, headers), timeout=10).close()


def _may_pass(error: BaseException) -> bool:
    status = getattr(error, "code", None)
    return isinstance(error, OSError) and (status is None or status >= 500 or status == 429)


def _pause(state: "RetryCallState") -> float:
    headers = getattr(state.outcome and state.outcome.exception(), "headers", {})
    asked = re.fullmatch(r"\d+(\.\d+)?", headers.get("Retry-After", ""))
    seconds = float(asked[0]) if asked else _FIRST_PAUSE_SECONDS * state.attempt_number
    return min(seconds, _LONGEST_PAUSE_SECONDS)


def _body(path: str, settings: Storing, result: Result) -> dict[str, Any]:
    """Each service has its own markup, which a slice's name must not be taken for."""
    text = "\n".join(lines := _message(settings, result))
    if _GOOGLE_CHAT.search(path):  # which refuses any field that it does not know
        return {"text": text.replace("<", "<\N{ZERO WIDTH SPACE}")}
    body = {"text": html.escape(text, quote=False), **_fields(settings, result)}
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


def _message(settings: Storing, result: Result) -> list[str]:
    findings = sorted(result.finding_list, key=lambda finding: finding.rank)
    doubtful = [gate for gate in result.verdict_list if not (gate.passed and gate.tested)]
    return [
        f"{settings.name}, {settings.date}: {'passed' if result.passed else 'FAILED'}",
        *_first(findings, _MOST_FINDINGS, "findings"),
        *filter(None, [result.refusal]),
        *_first(sorted(doubtful, key=lambda gate: gate.passed), _MOST_GATES, "gates"),
    ]


def _first(items: list[Any], most: int, noun: str) -> list[str]:
    more = [f"The report has {len(items) - most:,} more {noun}."] * (len(items) > most)
    return [*map(str, items[:most]), *more]


def _fields(settings: Storing, result: Result) -> dict[str, Any]:
    whole = result.to_dict()
    return {
        **{"name": settings.name, "date": str(settings.date), "passed": result.passed},
        **{key: whole[key] for key in ("findings", "run_id", "warnings", "gates")},
        "refusal": result.refusal,
        "scores": [{**row, "details": {}} for row in whole["scores"] if not row["slice"]],
        "comparisons": [row for row in whole["comparisons"] if not row["slice"]],
    }
