"""The words of transcripts, found only where a row's texts differ.

Most words of a good transcript lie before its first error or after its last. Those need
counting but no ids, and comparing their bytes is several times faster than looking them up.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, offsets_of, text_buffers, to_numpy
from saiten.infra.jit import inlined, kernel
from saiten.metrics.text.bits import ONE, count_ones, octet_at, uncounted
from saiten.metrics.text.cleaning import respaced
from saiten.metrics.text.tokens import Pairs, copy_spans, number_words
from saiten.metrics.text.unicode import WHITE_SPACE, rewrite

_SPACE = ord(" ")
_SPACES, _LOW = (np.uint64(int.from_bytes(byte * 8)) for byte in (b" ", b"\x7f"))
_LONE_BLANK = f"[^{WHITE_SPACE}][{WHITE_SPACE.replace(' ', '')}][^{WHITE_SPACE}]"


@dataclass(frozen=True)
class Words:
    pairs: Pairs
    shared: Array
    """For each row, how many words were left off the ends of all its texts."""
    parted: Array
    """A mask of the texts with words that `literal` would join, as at a lone tab."""


def split_words(texts: pa.LargeStringArray, references: Array, literal: bool) -> Words:
    """Any white space parts words. With `literal`, as in jiwer, a lone tab or break does not."""
    irregular = _maybe_irregular(*text_buffers(texts))
    parted = np.zeros(len(texts), np.bool_)
    if not literal and irregular.any():
        parted[irregular] = to_numpy(pc.match_substring_regex(texts.filter(irregular), _LONE_BLANK))
    texts = rewrite(texts, irregular, lambda some: respaced(some, shortest_run=2 if literal else 1))
    data, offsets = text_buffers(texts)
    cuts, shared = np.empty((len(texts), 2), np.int64), np.zeros(len(references) - 1, np.int64)
    _find_shared_ends(data, offsets, references, cuts, shared)
    bounds = offsets_of(np.diff(offsets) - cuts[:, 0] - cuts[:, 1])
    middles = copy_spans(data, offsets[:-1] + cuts[:, 0], bounds)
    texts = pa.LargeStringArray.from_buffers(len(texts), *map(pa.py_buffer, (bounds, middles)))
    return Words(Pairs(number_words(texts), references), shared, parted)


@kernel
def _maybe_irregular(data: Array, offsets: Array) -> Array:
    """False for texts whose only white space is one plain space between words."""
    irregular = np.zeros(len(offsets) - 1, np.bool_)
    anywhere = _has_odd_blanks(data, offsets[0], offsets[-1])
    for text in range(len(irregular)):
        start, end = offsets[text], offsets[text + 1]
        padded = start < end and (data[start] == _SPACE or data[end - 1] == _SPACE)
        irregular[text] = padded or (anywhere and _has_odd_blanks(data, start, end))
    return irregular


@inlined
def _has_odd_blanks(data: Array, start: int, end: int) -> bool:
    """Two spaces in a row, or the first byte of other white space: a control, C2, or E1 to E3."""
    odd = False
    for place in range(np.uint64(start), np.uint64(end)):
        byte = data[place]
        odd |= (byte < _SPACE) | (byte == 0xC2) | ((byte >= 0xE1) & (byte <= 0xE3))
    for place in range(np.uint64(start + 1), np.uint64(end)):
        odd |= (data[place] == _SPACE) & (data[place - ONE] == _SPACE)
    return odd


@kernel
def _find_shared_ends(
    data: Array, offsets: Array, references: Array, cuts: Array, shared: Array
) -> None:
    """`cuts` gets the bytes to leave off each text: up to a shared space, and from one."""
    [data] = uncounted((data,))
    for row in range(len(shared)):
        start, end = offsets[row], offsets[row + 1]
        texts = range(references[row], references[row + 1])
        head = end - start
        for text in texts:
            limit = min(head, offsets[text + 1] - offsets[text])
            head, words = _alike(data, start, offsets[text], limit, 1)
        shared[row], tail = words, end - start - head
        for text in texts:
            limit = min(tail, offsets[text + 1] - offsets[text] - head)
            tail, words = _alike(data, end - 1, offsets[text + 1] - 1, limit, -1)
        shared[row] += words
        cuts[row, 0], cuts[row, 1] = head, tail
        for text in texts:
            cuts[text, 0], cuts[text, 1] = head, tail


@inlined
def _alike(data: Array, one: int, other: int, limit: int, step: int) -> tuple[int, int]:
    """How many bytes agree from these two places on, up to their last space, and the spaces."""
    done = spaces = 0
    while done + 8 <= limit:
        shift = done if step > 0 else -done - 7
        octet = octet_at(data, np.uint64(one + shift))
        if octet != octet_at(data, np.uint64(other + shift)):
            break
        # Adding 0x7F sets the top bit of every byte that is not zero.
        rest = octet ^ _SPACES
        done, spaces = done + 8, spaces + count_ones(~(((rest & _LOW) + _LOW) | rest | _LOW))
    while done < limit and data[one + step * done] == data[other + step * done]:
        done, spaces = done + 1, spaces + (data[one + step * done] == _SPACE)
    while done and data[one + step * (done - 1)] != _SPACE:
        done -= 1
    return done, spaces
