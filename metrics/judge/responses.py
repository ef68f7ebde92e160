"""What a server answers: a chat `Completion`, or an `ApiError`.

Servers agree on the statuses and the fields, but each has its own words for what went wrong.
"""

import json
import re
from dataclasses import dataclass
from typing import Any

from saiten.metrics.judge.scales import is_json_object

INTERRUPTED = "an error during the reply"
# OpenAI has `length` and `content_filter`, Mistral `model_length` and `error`, vLLM `abort` and
# `repetition`, and DeepSeek `insufficient_system_resource` and `aborted`.
_UNFINISHED = {
    r"length|max_\w*tokens|context_window": "a reply cut short by a token limit",
    r"filter|safety|recitation|refusal": "a reply stopped by a content filter",
    r"error|abort|cancel|insufficient|timeout": INTERRUPTED,
    r"repetition": "a reply stopped for repeating itself",
}
_FINISHED = {"", "stop", "stop_sequence", "eos", "eos_token", "end_turn", "complete"}

_SMALLEST_CONTEXT = 128
"""A lower count of prompt tokens is a placeholder, or leaves out those that were cached."""
_SPARSEST_TOKENS = 6
"""In characters. A token of English has four or five, and those of other languages have fewer."""
_USUAL_CUTS = [2**power for power in range(10, 21)]
"""Ollama keeps a whole context, or half of one. The sizes of contexts are mostly these."""
_SLACK = 4
"""It also keeps a few first tokens, so a context of 4,096 gives counts such as 4,095 and 2,050."""
_PADDING = "\n\n" + " ".join(map(str, range(20)))


@dataclass(frozen=True)
class Completion:
    """A reply, and whether the model read the whole prompt and finished."""

    reply: str
    refusal: str
    finish_reason: str
    prompt_tokens: int
    completion_tokens: int
    model: str
    """The one that answered, by the server's account. Empty if it names none."""
    from_ollama: bool

    @staticmethod
    def parse(body: str) -> "Completion | None":
        try:
            completion = json.loads(body)
            choice, usage = completion["choices"][0], completion.get("usage") or {}
            return Completion(
                reply=_text(choice["message"], "text"),
                refusal=_text(choice["message"], "refusal"),
                finish_reason=str(choice.get("finish_reason") or "").lower(),
                prompt_tokens=int(usage.get("prompt_tokens") or 0),
                completion_tokens=int(usage.get("completion_tokens") or 0),
                model=str(completion.get("model") or ""),
                from_ollama=completion.get("system_fingerprint") == "fp_ollama",
            )
        except (ValueError, LookupError, TypeError, AttributeError):
            return None

    def why_unfinished(self) -> str | None:
        """Under a `finish_reason` that is not known, only a whole JSON object is finished."""
        for pattern, cause in _UNFINISHED.items():
            if re.search(pattern, self.finish_reason):
                return cause
        if self.finish_reason in _FINISHED or is_json_object(self.reply):
            return None
        return "a reply that ended for an unknown reason"


def may_be_cut(request: dict[str, Any], prompt_tokens: int, *, from_ollama: bool = False) -> bool:
    """Ollama cuts a prompt that is longer than its context, answers as usual, and counts only the
    tokens that it kept. A count can raise the suspicion. The proof is that it stays the same for
    the `lengthened` request."""
    if prompt_tokens < _SMALLEST_CONTEXT:
        return False
    text = " ".join(word for message in request["messages"] for word in message["content"].split())
    too_few = prompt_tokens * _SPARSEST_TOKENS < len(text)
    return from_ollama or too_few or any(abs(prompt_tokens - cut) <= _SLACK for cut in _USUAL_CUTS)


def lengthened(request: dict[str, Any]) -> dict[str, Any]:
    """A request with a longer prompt, which is sent only for its count of tokens."""
    *earlier, last = request["messages"]
    longer = {**last, "content": last["content"] + _PADDING}
    return {**request, "messages": [*earlier, longer], "max_tokens": 1}


def _text(message: dict[str, Any], kind: str) -> str:
    """A message's text or its refusal. Each is a field, or some parts of a list of content."""
    if isinstance(text := message.get("content" if kind == "text" else kind), str):
        return text
    parts = content if isinstance(content := message.get("content"), list) else []
    return "".join(part[kind] for part in parts if part.get("type") == kind)


_ECHOES = ("input", "body", "failed_generation", "flagged_input")

# The optional parts of a request, and how servers name them when they refuse them.
_DISPENSABLE = {
    "system": r"system.{0,20}(?:not|n't) (?:support|allow)|(?:not|n't) support.{0,10}system"
    r"|developer instruction|roles must alternate|only user and assistant roles",
    # Gemini calls it response_schema, or says no more than that an argument is invalid.
    "response_format": r"response.?(?:format|schema|mime)|json.?schema|json mode|grammar"
    r"|structured.?output|request contains an invalid argument",
    "temperature": r"temperature",
    "reasoning_effort": r"reasoning.?effort|(?:not|n't) support.{0,10}(?:thinking|reasoning)",
    "max_tokens": r"max_completion_tokens.{0,10}instead",
}
_FLAGGED = r"moderation|flagged|guardrail|request blocked|content.?(?:policy|filter)"
_WRONG_REGION = (
    r"unsupported.country|(?:territory|country|region|location)(?: is)? not supported"
    r"|(?:available|supported) (?:in|from) your (?:current )?(?:region|country|location)"
)
_WRONG_MODEL = (
    r"model_not_found|(?:invalid|unknown|no such|not a valid) model|pinned to"
    r"|model\b.{0,100}(?:not found|does not exist)"
)


@dataclass(frozen=True)
class ApiError:
    """An error response, and what its status and words say about the cause."""

    status: int
    text: str

    @staticmethod
    def of(status: int, body: str) -> "ApiError":
        """Leaves out the server's echo of the request, in which a row may say anything."""
        try:
            error = json.loads(body, object_hook=lambda o: {k: o[k] for k in o if k not in _ECHOES})
        except ValueError:
            return ApiError(status, body)
        return ApiError(status, json.dumps(error, ensure_ascii=False))

    @property
    def refused_parts(self) -> list[str]:
        """A chat template that raises is a 500 on some servers."""
        parts = _DISPENSABLE if self.status in (400, 422) else ["system"] * (self.status == 500)
        return [part for part in parts if self._says(_DISPENSABLE[part])]

    @property
    def flagged(self) -> bool:
        """Refused for the row's content. OpenRouter gives that the status of a bad key."""
        return self.status in (400, 403) and self._says(_FLAGGED)

    @property
    def wrong_region(self) -> bool:
        """OpenAI and OpenRouter answer 403 to a place that they do not serve, and Gemini 400."""
        return self.status == 451 or (self.status in (400, 403) and self._says(_WRONG_REGION))

    @property
    def wrong_model(self) -> bool:
        return self.status in (404, 405) or (self._rejected and self._says(_WRONG_MODEL))

    @property
    def wrong_key(self) -> bool:
        return self.status == 401 or (self._rejected and self._says(r"api.?key"))

    @property
    def no_credit(self) -> bool:
        return self.status == 402 or "insufficient_quota" in self.text

    @property
    def daily_limit(self) -> bool:
        return self.status == 429 and self._says(r"per.?day")

    @property
    def transient(self) -> bool:
        """A request that exceeds a whole minute's tokens gets a 429 from OpenAI, every time."""
        if self.status == 429:
            return not self._says("request too large")
        return self.status in (408, 409) or self.status >= 500

    @property
    def _rejected(self) -> bool:
        return 400 <= self.status < 500 and self.status != 429

    def _says(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.text, re.IGNORECASE))
