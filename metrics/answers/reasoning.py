"""The reasoning that a model writes between <think> and </think>, before its answer."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, text_buffers, to_numpy
from saiten.infra.jit import kernel
from saiten.metrics.text.unicode import rewrite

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
    data, offsets = text_buffers(texts)
    if not _may_hold_tag(data[offsets[0] : offsets[-1]]):
        none = np.zeros(len(texts), np.bool_)
        return Answered(texts, none, none)
    bracketed = _may_hold_tags(data, offsets)  # a pattern costs too much to try on every text
    closed = _holding(texts, bracketed, _CLOSING)
    texts = rewrite(texts, closed, _after_last_closing)
    unclosed = _holding(texts, bracketed, _OPENING)
    return Answered(rewrite(texts, unclosed, _before_first_opening), closed, unclosed)


@kernel
def _may_hold_tag(data: Array) -> bool:
    """Whether < or [ comes before t, T or a slash. It has no branch, and so is vectorised."""
    seen = False
    for index in range(len(data) - 1):
        first, second = data[index], data[index + 1]
        opens = (first == ord("<")) | (first == ord("["))
        seen |= opens & ((second == ord("t")) | (second == ord("T")) | (second == ord("/")))
    return seen


@kernel
def _may_hold_tags(data: Array, offsets: Array) -> Array:
    rows = range(len(offsets) - 1)
    return np.array([_may_hold_tag(data[offsets[row] : offsets[row + 1]]) for row in rows])


def _holding(texts: pa.Array, candidates: Array, tag: str) -> Array:
    found, rows = np.zeros_like(candidates), np.flatnonzero(candidates)
    found[rows] = to_numpy(pc.match_substring_regex(texts.take(rows), tag).fill_null(False))
    return found


def _after_last_closing(texts: pa.Array) -> pa.Array:
    return pc.utf8_ltrim_whitespace(pc.replace_substring_regex(texts, f"(?s)^.*{_CLOSING}", ""))


def _before_first_opening(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, rf"(?s)\s*{_OPENING}.*", "")
