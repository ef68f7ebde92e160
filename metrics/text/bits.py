"""Operations on 64-bit words for the text kernels: sets of positions, and loads of many bytes.

The loads may reach past the end of a text, so whoever calls them must pad the buffer. Under
`NUMBA_BOUNDSCHECK`, as in the tests, a load that leaves its buffer raises an IndexError.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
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
    for index in range(end - start):
        masks[ids[np.uint64(start + index)]] |= ONE << np.uint64(index)


@inlined
def unmark(masks: Array, ids: Array, start: int, end: int) -> None:
    for index in range(np.uint64(start), np.uint64(end)):
        masks[ids[index]] = NONE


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


@intrinsic  # type: ignore[untyped-decorator]
def uncounted(typing: Any, arrays: Any) -> Any:
    """A tuple of arrays, without the atomic reference counts that steps in a loop would update.

    Use it only on a kernel's arguments, which the caller keeps alive.
    """

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        result = arguments[0]
        for index, kind in enumerate(arrays):
            array = context.make_array(kind)(context, builder, builder.extract_value(result, index))
            array.meminfo = array.meminfo.type(None)
            result = builder.insert_value(result, array._getvalue(), index)
        return result

    return arrays(arrays), emit


def _load(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any, size: int) -> Any:
    """Load `size` bytes as `kind`. The array must be contiguous, and hold all of them."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    if config.BOUNDSCHECK:
        last = builder.add(arguments[1], arguments[1].type(size - 1))
        cgutils.do_boundscheck(context, builder, last, array.nitems)
    address = builder.bitcast(builder.gep(array.data, [arguments[1]]), kind.as_pointer())
    return builder.load(address, align=1)


@intrinsic  # type: ignore[untyped-decorator]
def octet_at(typing: Any, data: Any, position: Any) -> Any:
    """The eight bytes from `position` on, the first of them lowest."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _load(context, builder, signature, arguments, ir.IntType(64), 8)

    return types.uint64(data, types.uint64), emit


@intrinsic  # type: ignore[untyped-decorator]
def blanks_at(typing: Any, data: Any, position: Any) -> Any:
    """Bit i says whether byte `position + i` is a blank."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block = ir.VectorType(ir.IntType(8), WIDTH)
        loaded = _load(context, builder, signature, arguments, block, WIDTH)
        equal = builder.icmp_unsigned("==", loaded, ir.Constant(block, [ord(" ")] * WIDTH))
        return builder.bitcast(equal, ir.IntType(64))

    return types.uint64(data, types.int64), emit
