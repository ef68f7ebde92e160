"""OpenAI's client, kept from sending an account's headers elsewhere and from waiting for ever."""

import time
from collections.abc import Iterator
from functools import partial

import httpx2
import openai

from saiten.metrics.judge.access import Access

_HARMLESS_HEADERS = {
    "accept",
    "accept-encoding",
    "connection",
    "content-length",
    "content-type",
    "host",
    "user-agent",
}
_DEADLINE = "saiten_deadline"


def connect(access: Access, timeout: float) -> openai.OpenAI:
    """A client that does not retry, because each attempt has to wait for its turn."""
    hooks = {
        "request": [partial(_screen_headers, access), partial(_set_deadline, timeout)],
        "response": [_watch_deadline],
    }
    return openai.OpenAI(
        base_url=access.url,
        api_key=access.token,
        timeout=timeout,
        max_retries=0,
        http_client=openai.DefaultHttpx2Client(event_hooks=hooks),
    )


def _screen_headers(access: Access, request: httpx2.Request) -> None:
    """The client adds OPENAI_ORG_ID, OPENAI_PROJECT_ID and OPENAI_CUSTOM_HEADERS to any request.

    When a redirect leads to another server, httpx takes off Authorization, and leaves those.
    """
    at_endpoint = "authorization" in request.headers
    if at_endpoint and access.is_openai:
        return
    for name in set(request.headers) - _HARMLESS_HEADERS:
        del request.headers[name]
    if at_endpoint:
        request.headers["Authorization"] = f"Bearer {access.token}"


def _set_deadline(timeout: float, request: httpx2.Request) -> None:
    """A redirected request inherits the extensions, and so the deadline."""
    request.extensions.setdefault(_DEADLINE, time.monotonic() + timeout)


def _watch_deadline(response: httpx2.Response) -> None:
    assert isinstance(response.stream, httpx2.SyncByteStream)
    response.stream = _TimedBody(response.stream, response.request.extensions[_DEADLINE])


class _TimedBody(httpx2.SyncByteStream):
    """httpx limits only the silence between two reads. DeepSeek and OpenRouter break it with empty
    lines for as long as a request waits."""

    def __init__(self, body: httpx2.SyncByteStream, deadline: float) -> None:
        self._body, self._deadline = body, deadline

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._body:
            if time.monotonic() > self._deadline:
                raise httpx2.ReadTimeout("The answer was not complete in time.")
            yield chunk

    def close(self) -> None:
        self._body.close()
