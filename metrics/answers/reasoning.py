"""The reasoning that a model writes between <think> and </think>, before its answer."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, text_bytes, to_numpy
from saiten.metrics.text.unicode import holding_bytes, holds_between, rewrite

_OPENING = r"(?:<(?:think|thinking|thought)>|\[THINK\])"
_CLOSING = r"(?:</(?:think|thinking|thought)>|\[/THINK\])"


@dataclass(frozen=True)
class Answered:
    texts: pa.LargeStringArray
    closed: Array
    """A mask of the texts in which a block of reasoning ends."""
    unclosed: Array
    """A mask of those in which one never does, as when the model ran out of tokens."""


def after_reasoning(texts: pa.LargeStringArray) -> Answered:
    """What follows the last closing tag, up to any tag that opens and is not closed.

    The opening tag may be missing, because many chat templates put it into the prompt.

    >>> texts = pa.array(["Bergen? No.</think> Oslo", "<think>Bergen?"], pa.large_string())
    >>> after_reasoning(texts).texts.to_pylist()
    ['Oslo', '']
    """
    data = text_bytes(texts)
    if not any(holds_between(data, bracket, bracket) for bracket in b"<["):
        none = np.zeros(len(texts), np.bool_)
        return Answered(texts, none, none)
    bracketed = holding_bytes(texts, b"<[")  # a pattern costs too much to try on every text
    closed = _holding(texts, bracketed, _CLOSING)
    texts = rewrite(texts, closed, _after_last_closing)
    unclosed = _holding(texts, bracketed, _OPENING)
    return Answered(rewrite(texts, unclosed, _before_first_opening), closed, unclosed)


def _holding(texts: pa.Array, candidates: Array, tag: str) -> Array:
    found, rows = np.zeros_like(candidates), np.flatnonzero(candidates)
    found[rows] = to_numpy(pc.match_substring_regex(texts.take(rows), tag).fill_null(False))
    return found


def _after_last_closing(texts: pa.Array) -> pa.Array:
    return pc.utf8_ltrim_whitespace(pc.replace_substring_regex(texts, f"(?s)^.*{_CLOSING}", ""))


def _before_first_opening(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, rf"(?s)\s*{_OPENING}.*", "")
