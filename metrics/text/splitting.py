"""Cuts texts into tokens by the role of each character. A tokenizer is a table of roles."""

import numpy as np
import pyarrow as pa

from saiten.metrics.buffers import Array, offsets_of, text_buffers
from saiten.metrics.jit import inlined, kernel
from saiten.metrics.text.tokens import Tokens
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

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ONES = np.uint64(2**64 - 1)


def split(texts: pa.LargeStringArray, roles: Array, beyond: int = SPACE) -> Tokens:
    """`roles` has an entry for each code point, and `beyond` is the role around each text."""
    data, bounds = text_buffers(texts)
    padded = np.concatenate([data[: bounds[-1]], np.zeros(8, np.uint8)])
    # Overlapping words of eight bytes, so that most tokens are read and compared in one step.
    octets: Array = np.ndarray(len(padded) - 7, np.dtype("<u8"), padded, strides=(1,))
    ids, offsets = np.empty(bounds[-1] - bounds[0], np.uint32), np.zeros(len(bounds), np.int64)
    spans = np.empty((np.diff(bounds).max(initial=0) + 1, 2), np.int64)
    size, bits = -1, max(8, (len(ids) // 64).bit_length())
    while size < 0:
        slots, known = np.zeros(1 << bits, np.uint32), np.empty((1 << bits - 1, 3), np.int64)
        size = _split(padded, octets, bounds, roles, beyond, spans, slots, known, ids, offsets)
        bits += 2
    return Tokens(ids[: offsets[-1]], offsets, size, _gather(padded, *known[:size, :2].T))


def characters(texts: pa.LargeStringArray, roles: Array) -> Tokens:
    """A token for each character that is no `SPACE`. Its id is its code point."""
    data, bounds = text_buffers(texts)
    ids, offsets = np.empty(bounds[-1] - bounds[0], np.uint32), np.zeros(len(bounds), np.int64)
    _decode_all(data, bounds, roles, ids, offsets)
    ids = ids[: offsets[-1]]
    return Tokens(ids, offsets, int(ids.max(initial=0)) + 1)


def _gather(data: Array, starts: Array, lengths: Array) -> pa.LargeStringArray:
    offsets = offsets_of(lengths)
    spelled = data[np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)]
    return pa.LargeStringArray.from_buffers(len(starts), *map(pa.py_buffer, (offsets, spelled)))


@kernel
def _decode_all(data: Array, bounds: Array, roles: Array, ids: Array, offsets: Array) -> None:
    count = np.uint64(0)
    for text in range(len(bounds) - 1):
        position, end = bounds[text], bounds[text + 1]
        while position < end:
            code, position = decode(data, position, end)
            ids[count] = code
            count += np.uint64(roles[code] != SPACE)
        offsets[text + 1] = count


@kernel
def _split(
    data: Array,
    octets: Array,
    bounds: Array,
    roles: Array,
    beyond: int,
    spans: Array,
    slots: Array,
    known: Array,
    ids: Array,
    offsets: Array,
) -> int:
    """The number of distinct tokens, or -1 if `known` is too small for them.

    `known` gets each one's start, length and first eight bytes. `slots` is an open-addressing
    table of ids + 1. A hash only says where to look: tokens are equal by their bytes.
    """
    size, count, last_slot = 0, 0, np.uint64(len(slots) - 1)
    for text in range(len(bounds) - 1):
        for token in range(_find_spans(data, bounds[text], bounds[text + 1], roles, beyond, spans)):
            start, length = spans[token, 0], spans[token, 1] - spans[token, 0]
            head = digest = _read(octets, start, length)
            for done in range(8, length, 8):
                digest = _stir(digest) ^ _read(octets, start + done, length - done)
            slot = _stir(_stir(digest)) & last_slot
            while slots[slot]:
                other = np.uint32(slots[slot] - 1)
                alike = known[other, 2] == np.int64(head) and known[other, 1] == length
                if alike and _same_tail(octets, start, known[other, 0], length):
                    break
                slot = (slot + np.uint64(1)) & last_slot
            else:
                if size == len(known):
                    return -1
                known[size, 0], known[size, 1], known[size, 2] = start, length, np.int64(head)
                size += 1
                slots[slot] = size
            ids[count] = slots[slot] - 1
            count += 1
        offsets[text + 1] = count
    return size


@inlined
def _read(octets: Array, start: int, length: int) -> np.uint64:
    """Up to eight of the `length` bytes at `start`."""
    return octets[np.uint64(start)] & (_ONES >> np.uint64(64 - 8 * min(length, 8)))


@inlined
def _stir(word: np.uint64) -> np.uint64:
    word *= _GOLDEN
    return word ^ (word >> np.uint64(32))


@inlined
def _same_tail(octets: Array, one: int, other: int, length: int) -> bool:
    difference = np.uint64(0)
    for done in range(8, length, 8):
        left = length - done
        difference |= _read(octets, one + done, left) ^ _read(octets, other + done, left)
    return not difference


@kernel
def _find_spans(
    data: Array, position: int, end: int, roles: Array, beyond: int, spans: Array
) -> int:
    """Write the start and end of each token of one text, and return how many there are.

    The open span is written at every character and kept by moving on, which spares a branch
    at each token's end that no processor could predict.
    """
    count, start = np.uint64(0), position
    before, previous = beyond, SPACE  # the last character's role, in the table and in effect
    while position < end:
        code, after = decode(data, position, end)
        listed = role = np.int64(roles[code])
        if role > SINGLE:
            following = roles[decode(data, after, end)[0]] if after < end else beyond
            if role == STOP:
                # mteval's first pattern takes a non-digit and a stop, and matches never overlap,
                # so in a run of stops it takes every other one. The second takes the rest,
                # unless a digit follows.
                taken = before != DIGIT and before != EDGE
                single = taken or (following != DIGIT and following != EDGE)
                listed = EDGE if taken else STOP
            elif role == DASH:
                single = before == DIGIT
            else:
                single = following == SPACE or (
                    before == SPACE and _last_role(data, after, end, roles) != AFFIX
                )
            role = SINGLE if single else LETTER
        spans[count, 0], spans[count, 1] = start, position
        cut = (role | previous) > DIGIT
        count += np.uint64(cut & (previous != SPACE))
        start = position if cut else start
        before, previous, position = listed, role, after
    spans[count, 0], spans[count, 1] = start, end
    return np.int64(count) + (previous != SPACE)


@inlined
def _last_role(data: Array, position: int, end: int, roles: Array) -> int:
    """The role of the last character before the next space."""
    last = SPACE
    while position < end:
        code, position = decode(data, position, end)
        if roles[code] == SPACE:
            break
        last = roles[code]
    return last
