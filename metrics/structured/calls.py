"""Reads tool calls in the forms that models and their services write them."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from saiten.metrics.structured.parsing import MAX_DEPTH
from saiten.metrics.structured.schemas import without_nulls

_ARGUMENTS = ("arguments", "input", "args", "parameters")
"""As OpenAI, Anthropic, Gemini or LangChain, and Llama name them."""
_HOLDERS = (
    *("tool_calls", "function_call", "functionCall", "function", "toolUse"),
    *("choices", "candidates", "message", "output", "content", "parts"),
)
"""The keys under which a response, a message or a wrapped call has its calls."""
_OTHER_BLOCKS = ("text", "thinking", "redacted_thinking", "reasoning", "message")
_OPENING, _CLOSING = "<tool_call>", "</tool_call>"
_NO_PROSE = re.compile(r"""\A(?:[\[{]|```|<think|<thought)|\{\s*["']name["']\s*:""")


class Call(NamedTuple):
    name: str
    arguments: dict[str, Any]


def predicted_calls(reply: str, drop_nulls: bool) -> list[Call] | None:
    """The calls in a model's reply, or None if it seems to make one that cannot be read.

    >>> predicted_calls('On it. <tool_call>{"name": "now", "arguments": {}}</tool_call>', False)
    [Call(name='now', arguments={})]
    >>> predicted_calls("Which city?", False), predicted_calls('[{"name": "now"', False)
    ([], None)
    """
    if _OPENING in reply and not reply.startswith(("[", "{", "<think", "<thought")):
        blocks = [block.partition(_CLOSING)[0] for block in reply.split(_OPENING)[1:]]
        return read_calls(f"[{','.join(blocks)}]", drop_nulls)
    return read_calls(reply, drop_nulls) if _NO_PROSE.search(reply) else []


def read_calls(text: str, drop_nulls: bool) -> list[Call] | None:
    """The calls in a JSON text, or None if it holds anything else."""
    try:
        return list(_calls_in(_loads(text, drop_nulls), drop_nulls))
    except (ValueError, RecursionError):
        return None


def _calls_in(value: Any, drop_nulls: bool) -> Iterator[Call]:
    if isinstance(value, list):
        for item in value:
            yield from _calls_in(item, drop_nulls)
        return
    if not isinstance(value, dict):
        raise ValueError("no call")
    holder = next((key for key in _HOLDERS if isinstance(value.get(key), list | dict)), None)
    is_call = "name" in value and not value.keys().isdisjoint(_ARGUMENTS)
    if holder and not is_call and (value[holder] or holder == "tool_calls"):
        yield from _calls_in(value[holder], drop_nulls)
    elif "role" in value or value.get("type") in _OTHER_BLOCKS or value.keys() == {"text"}:
        return
    elif isinstance(name := value.get("name"), str):
        given: Any = next((value[key] for key in _ARGUMENTS if value.get(key) is not None), {})
        yield _call(name, given, drop_nulls)
    elif len(value) == 1:  # the leaderboard's {name: arguments}
        [(name, given)] = value.items()
        yield _call(name, given, drop_nulls)
    else:
        raise ValueError("no call")


def _call(name: str, arguments: Any, drop_nulls: bool) -> Call:
    """OpenAI gives the arguments as JSON text, which may be empty."""
    if isinstance(arguments, str):
        arguments = _loads(arguments or "{}", drop_nulls)
    if not isinstance(arguments, dict):
        raise ValueError("no arguments")
    return Call(name, arguments)


def _loads(text: str, drop_nulls: bool) -> Any:
    value = _DECODERS[drop_nulls].decode(text)
    if text.count("[") + text.count("{") > MAX_DEPTH and _depth(value) > MAX_DEPTH:
        raise ValueError("too deep")
    return value


def _depth(value: Any) -> int:
    if not isinstance(value, list | dict):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


_DECODERS = [json.JSONDecoder(parse_constant=_refuse, object_hook=o) for o in (None, without_nulls)]
