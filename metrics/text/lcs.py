"""Longest common subsequences, 64 cells at a time (Crochemore et al., 2001; Hyyrö, 2004).

One text is cut into blocks of 64 tokens. A block's state, after some tokens of the other text,
has a zero wherever the subsequence grows along the block. Blocks pass on only their carries.
"""

import numpy as np

from saiten.infra.buffers import Array
from saiten.infra.jit import inlined, kernel
from saiten.metrics.text.bits import ALL, WIDTH, count_ones, mark, unmark
from saiten.metrics.text.tokens import Pairs


def lcs_lengths(pairs: Pairs) -> Array:
    """By reference, the length of the longest subsequence that it shares with the prediction."""
    tokens = pairs.tokens
    return _lengths(tokens.ids, tokens.offsets, pairs.references, tokens.size)[len(pairs) :]


@inlined
def advance(state: np.uint64, equal: np.uint64, carry: int) -> tuple[np.uint64, np.uint64]:
    """The state and the carry after one more token, which the block has at the `equal` bits."""
    hits = state & equal
    total = state + hits + np.uint64(carry)
    overflow = (hits | (state & ~total)) >> np.uint64(WIDTH - 1)
    return total | (state ^ hits), overflow


@kernel
def _lengths(ids: Array, offsets: Array, references: Array, size: int) -> Array:
    lengths = np.zeros(len(offsets) - 1, np.int64)
    masks, carries = np.zeros(size, np.uint64), np.zeros(len(ids), np.uint8)
    for row in range(len(references) - 1):
        for start in range(offsets[row], offsets[row + 1], WIDTH):
            stop = min(start + WIDTH, offsets[row + 1])
            mark(masks, ids, start, stop)
            for text in range(references[row], references[row + 1]):
                state = ALL
                for place in range(np.uint64(offsets[text]), np.uint64(offsets[text + 1])):
                    state, carries[place] = advance(state, masks[ids[place]], carries[place])
                lengths[text] += count_ones(~state)
            unmark(masks, ids, start, stop)
    return lengths
