"""Cuts texts into tokens by the role of each character. A tokenizer is a table of roles."""

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, text_buffers
from saiten.infra.jit import kernel
from saiten.metrics.text.numbering import number_words
from saiten.metrics.text.tokens import Tokens, pooled
from saiten.metrics.text.unicode import decode

LETTER = 0
"""A run of letters and digits is a token."""
DIGIT = 1
SPACE = 2
"""Separates tokens, and is dropped."""
SINGLE = 3
"""A token by itself. Each later role acts as this or as a letter, by its neighbours."""
STOP = 4
"""Stays inside a number: 3.14."""
DASH = 5
"""Single after a digit: 1990-91, but not well-known."""
AFFIX = 6
"""Single at the end of a word, or else at its start."""
EDGE = 7
"""What lies beyond a text that its tokenizer does not pad with spaces."""

_BLANK = ord(" ")


def split(texts: pa.LargeStringArray, roles: Array, beyond: int = SPACE) -> Tokens:
    """`roles` has an entry for each code point, and `beyond` is the role around each text."""
    data, bounds = text_buffers(texts)
    spaced = np.empty(2 * (bounds[-1] - bounds[0]), np.uint8)
    offsets = np.zeros(len(bounds), np.int64)
    _insert_blanks(data, bounds, roles, beyond, spaced, offsets)
    buffers = pa.py_buffer(offsets), pa.py_buffer(spaced)
    return number_words(pa.LargeStringArray.from_buffers(len(texts), *buffers))


def characters(texts: pa.LargeStringArray, roles: Array) -> Tokens:
    """A token for each character that is no `SPACE`. Its id is its code point."""
    data, bounds = text_buffers(texts)
    ids, offsets = pooled(bounds[-1] - bounds[0], np.uint32), np.zeros(len(bounds), np.int64)
    _decode_all(data, bounds, roles, ids, offsets)
    ids = ids[: offsets[-1]]
    return Tokens(ids, offsets, int(ids.max(initial=0)) + 1)


@kernel
def _decode_all(data: Array, bounds: Array, roles: Array, ids: Array, offsets: Array) -> None:
    count = np.uint64(0)
    for text in range(len(bounds) - 1):
        position, end = bounds[text], bounds[text + 1]
        while position < end:
            code, position = decode(data, position, end)
            ids[count] = code
            count += np.uint64(roles[np.uint64(code)] != SPACE)
        offsets[text + 1] = count


@kernel
def _insert_blanks(
    data: Array, bounds: Array, roles: Array, beyond: int, spaced: Array, offsets: Array
) -> None:
    count = 0
    for text in range(len(bounds) - 1):
        position, end = bounds[text], bounds[text + 1]
        before, previous = beyond, SPACE  # the last character's role, as listed and in effect
        while position < end:
            code, after = decode(data, position, end)
            listed = role = int(roles[code])
            if role > SINGLE:
                role = (
                    SINGLE if _is_single(role, before, data, after, end, roles, beyond) else LETTER
                )
                if listed == STOP and before != DIGIT and before != EDGE:
                    listed = EDGE
            if previous != SPACE and max(previous, role) > DIGIT:
                spaced[count] = _BLANK
                count += 1
            while role != SPACE and position < after:
                spaced[count] = data[position]
                count, position = count + 1, position + 1
            before, previous, position = listed, role, after
        offsets[text + 1] = count


@kernel
def _is_single(
    role: int, before: int, data: Array, position: int, end: int, roles: Array, beyond: int
) -> bool:
    """Whether a character that ends at `position` is a token by itself.

    mteval cuts out a stop that follows a non-digit, then one that precedes a non-digit. Matches
    of the first pattern never overlap, so a stop that it took counts as an `EDGE` for the next.
    """
    following = roles[decode(data, position, end)[0]] if position < end else beyond
    if role == STOP:
        return (before != DIGIT and before != EDGE) or (following != DIGIT and following != EDGE)
    if role == DASH:
        return before == DIGIT
    if following == SPACE or before != SPACE:
        return following == SPACE
    last = following
    while position < end and following != SPACE:
        code, position = decode(data, position, end)
        following = roles[code]
        last = last if following == SPACE else following
    return last != AFFIX
