"""Gets one verdict from an OpenAI-compatible endpoint, and tries again where that can help."""

import json
import re
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

import httpx2
import openai
from tenacity import RetryCallState, Retrying, retry_if_result, wait_exponential, wait_random

from saiten.infra.errors import InputError, RunError
from saiten.infra.quoting import private
from saiten.metrics.judge.access import Access
from saiten.metrics.judge.rate_limiter import RateLimiter, retry_after
from saiten.metrics.judge.responses import INTERRUPTED, ApiError, Completion, lengthened, may_be_cut
from saiten.metrics.judge.scales import VerdictScale
from saiten.metrics.judge.verdicts import Failure, Request, Verdict

# All in seconds.
FIRST_BACKOFF = 0.5
LONGEST_BACKOFF = 30.0
LIMIT_WINDOW = 65.0
"""By this long after the last answer, a limit on requests or tokens a minute has lifted."""
LONGEST_HOLD = 600
"""A server that asks for more has a daily quota, and the run should not sit it out."""

UNREACHABLE = "no connection"
_CUT_PROMPT = "a prompt that the server cut to its context length (OLLAMA_CONTEXT_LENGTH in Ollama)"


@dataclass
class Endpoint:
    """Shared by the threads of a task."""

    access: Access
    scale: VerdictScale
    limiter: RateLimiter
    timeout: float
    retries: int
    insisted: Collection[str] = ()
    """The parts of a request that the user has set."""
    _refused: frozenset[str] = frozenset()
    """The parts of a request without which the server has answered, and not with them."""
    _last_answer: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        self._client = connect(self.access, self.timeout)

    def close(self) -> None:
        self._client.close()

    def ask(self, request: Request) -> Verdict | Failure:
        retrying = Retrying(
            retry=retry_if_result(lambda last: isinstance(last, Failure) and last.transient),
            wait=wait_exponential(FIRST_BACKOFF, LONGEST_BACKOFF) + wait_random(0, FIRST_BACKOFF),
            stop=self._should_give_up,
            sleep=self.limiter.sleep,
            retry_error_callback=_last_failure,
        )
        outcome = retrying(self._attempt, request)
        if isinstance(outcome, Failure) and outcome.cause == UNREACHABLE:
            raise RunError(
                f"The judge cannot reach {self.access.url}: {outcome.detail}. "
                "Check base_url= and the server, and run again."
            )
        return outcome

    def _should_give_up(self, state: RetryCallState) -> bool:
        may_lift = time.monotonic() < self._last_answer + LIMIT_WINDOW
        if self.retries and _last_failure(state).throttled and may_lift:
            return False
        return state.attempt_number > self.retries

    def _attempt(self, request: Request) -> Verdict | Failure:
        answer, left_out = self._complete(request, self._refused)
        if isinstance(answer, Failure):
            return answer
        self._refused |= left_out
        if may_be_cut(request, answer.prompt_tokens, from_ollama=answer.from_ollama):
            longer, _ = self._complete(lengthened(request), left_out)
            # A server that refuses the longer prompt is not one that cuts them.
            if isinstance(longer, Failure) and longer.transient:
                return longer
            if isinstance(longer, Completion) and longer.prompt_tokens == answer.prompt_tokens:
                return Failure(_CUT_PROMPT, f"it read {answer.prompt_tokens:,} tokens")
        return self._verdict(answer, temperature_dropped="temperature" in left_out)

    def _complete(
        self, request: Request, left_out: frozenset[str]
    ) -> tuple[Completion | Failure, frozenset[str]]:
        """Asks again without each part that the server refuses, and says which were left out.

        What the user has set is never left out.
        """
        while not isinstance(response := self._post(_without(left_out, request)), Failure):
            if (status := _status(response.status_code, response.text)) < 300:
                self._last_answer = time.monotonic()
                return self._read(response.text), left_out
            api_error = ApiError.of(status, response.text)
            sent = {"system", *request} - left_out
            if not (refused := [part for part in api_error.refused_parts if part in sent]):
                return self._failure(api_error, response.headers, request["model"]), left_out
            if (part := refused[0]) in self.insisted:
                raise InputError(
                    f"{request['model']} at {self.access.url} refuses {part}={request[part]}"
                    f"{private(f': {self._brief(api_error.text)}')}. "
                    "Give another value, or leave the option out."
                )
            left_out |= {part}
        return response, left_out

    def _post(self, request: Request) -> httpx2.Response | Failure:
        """The client's errors end here, as they may hold the key."""
        self.limiter.take_turn()
        try:
            return self._client.post("/chat/completions", body=request, cast_to=httpx2.Response)
        except openai.APITimeoutError:
            return Failure("a time-out", f"no answer in {self.timeout:g} s", transient=True)
        except openai.APIConnectionError as error:
            refused = type(error.__cause__).__name__ == "ConnectError"
            cause = UNREACHABLE if refused else "a broken connection"
            return Failure(cause, self._brief(str(error.__cause__)), transient=True)
        except openai.APIStatusError as error:
            return error.response

    def _read(self, body: str) -> Completion | Failure:
        if completion := Completion.parse(body):
            return completion
        return Failure("an answer that is no completion", self._brief(body), transient=True)

    def _verdict(self, answer: Completion, *, temperature_dropped: bool) -> Verdict | Failure:
        if answer.refusal:
            return Failure("a refusal", self._brief(answer.refusal))
        reply = self._brief(answer.reply)
        # What an unfinished reply holds may be a draft, or a verdict that it quotes from the row.
        if cause := answer.why_unfinished():
            return Failure(cause, reply, transient=cause == INTERRUPTED)
        if not (verdict := self.scale.parse(answer.reply)):
            return Failure(f"a reply without one {self.scale.key} on the scale", reply)
        return Verdict(
            score=verdict[0],
            reason=self._storable(verdict[1]),
            prompt_tokens=answer.prompt_tokens,
            completion_tokens=answer.completion_tokens,
            is_new=True,
            answered_by=re.sub(r"[|=\s]", "_", self._brief(answer.model)),  # for the signature
            temperature_dropped=temperature_dropped,
        )

    def _failure(self, api_error: ApiError, headers: Mapping[str, str], model: str) -> Failure:
        """The failure of one row. Raises if no other row can succeed either."""
        server, detail = f"{self.access.url} (HTTP {api_error.status})", self._brief(api_error.text)
        words = private(f": {detail}")
        if api_error.flagged:
            return Failure(f"flagged content (HTTP {api_error.status})", detail)
        if api_error.wrong_region:
            raise InputError(
                f"{server} does not serve the region that the worker is in{words}. "
                "Choose a model or a base_url= that is offered there."
            )
        if api_error.wrong_model:
            raise InputError(
                f"There is no chat model {model!r} at {server}{words}. "
                "Check model=, and base_url=, which usually ends in /v1."
            )
        if api_error.wrong_key:
            fault = "refuses the key" if self.access.key else "needs a key"
            raise InputError(f"{server} {fault}. {self.access.remedy}")
        if api_error.status == 403:
            raise InputError(
                f"{server} forbids the request{words}. The account, the key or a firewall may be "
                f"the cause. If it is the key: {self.access.remedy}"
            )
        if api_error.no_credit:
            raise RunError(f"The account at {server} has no credit left. Add some, and run again.")
        wait = retry_after(headers) if api_error.transient else None
        if wait is None and api_error.daily_limit:
            raise RunError(f"The day's quota at {server} is used up{words}. Run again later.")
        if wait and wait > LONGEST_HOLD:
            raise RunError(f"{self.access.url} asks to wait {wait:,.0f} s. Run again then.")
        self.limiter.hold(wait or 0)
        throttled = api_error.status == 429 and wait is None
        return Failure(f"HTTP {api_error.status}", detail, api_error.transient, throttled)

    def _brief(self, text: str) -> str:
        return " ".join(self._storable(text).split())[:300]

    def _storable(self, text: str) -> str:
        # JSON can spell half of a surrogate pair, which UTF-8 cannot.
        return self.access.redact(text).encode(errors="replace").decode()


def _last_failure(state: RetryCallState) -> Failure:
    assert state.outcome is not None
    return state.outcome.result()


def _without(parts: frozenset[str], request: Request) -> Request:
    sent = {name: value for name, value in request.items() if name not in parts}
    if "max_tokens" in parts and "max_tokens" in request:
        sent["max_completion_tokens"] = request["max_tokens"]
    if "system" in parts:
        text = "\n\n".join(message["content"] for message in request["messages"])
        sent["messages"] = [{"role": "user", "content": text}]
    return sent


def _status(status: int, body: str) -> int:
    """OpenRouter answers 200 once a model has started, and puts a later error in the body."""
    try:
        return int(json.loads(body)["error"]["code"]) if status < 300 else status
    except (ValueError, LookupError, TypeError):
        return status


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
    """OpenAI's client, kept from sending an account's headers elsewhere and from waiting for ever.

    It does not retry, because each attempt has to wait for its turn.
    """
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
