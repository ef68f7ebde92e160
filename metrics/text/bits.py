"""Sets of up to 64 positions in a text, held in one word, for the bit-parallel kernels."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from saiten.infra.buffers import Array
from saiten.infra.jit import inlined

WIDTH = 64
NONE, ONE, ALL = np.uint64(0), np.uint64(1), np.uint64(2**WIDTH - 1)
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
"""2⁶⁴ divided by the golden ratio: multiplying by it spreads keys over a hash table."""


@inlined
def mark(masks: Array, ids: Array, start: int, end: int) -> None:
    """Let `masks[id]` say where that token stands in `ids[start:end]`. They must be all zero."""
    for place in range(end - start):
        masks[ids[np.uint64(start + place)]] |= ONE << np.uint64(place)


@inlined
def unmark(masks: Array, ids: Array, start: int, end: int) -> None:
    for place in range(np.uint64(start), np.uint64(end)):
        masks[ids[place]] = NONE


@inlined
def first(count: int) -> np.uint64:
    """The first `count` positions, from 1 to 64."""
    return ALL >> np.uint64(WIDTH - count)


@intrinsic  # type: ignore[untyped-decorator]
def count_ones(typing: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, words: builder.ctpop(words[0])


@intrinsic  # type: ignore[untyped-decorator]
def leading_zeros(typing: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, words: Any) -> Any:
        return builder.ctlz(words[0], context.get_constant(types.boolean, False))

    return types.int64(types.uint64), emit


@inlined
def trailing_zeros(word: np.uint64) -> int:
    return count_ones(~word & (word - ONE))
