"""What a chat completion holds, and whether the model read the whole prompt and finished."""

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
