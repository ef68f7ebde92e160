"""Splits texts at blanks (U+0020) and gives each distinct word a number."""

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, offsets_of, read_only, text_buffers
from saiten.infra.jit import inlined, kernel
from saiten.metrics.text.bits import ALL, GOLDEN, NONE, ONE, WIDTH, leading_zeros, trailing_zeros
from saiten.metrics.text.memory import blanks_at, octet_at, uncounted
from saiten.metrics.text.tokens import Tokens, copy_spans, pooled

_EIGHT, _KEY = np.uint64(8), np.uint64(15)
_TOP_BYTE = np.uint64(56)
_LONG = np.uint64(0xFF) << _TOP_BYTE
_KEPT = np.array([divmod(256 ** min(size, 15) - 1, 2**64)[::-1] for size in range(17)], np.uint64)
"""For each length of a word, the bits of its key's two halves that hold its bytes."""
_GROUP = 1024


def padded(*arrays: pa.LargeStringArray) -> pa.LargeStringArray:
    """The texts in one array, with the room after them that spares `number_words` a copy."""
    return pa.concat_arrays([*arrays, pa.array([" " * WIDTH], pa.large_string())])[:-1]


def number_words(texts: pa.LargeStringArray) -> Tokens:
    """Words are numbered in order of first appearance."""
    data, bounds = text_buffers(texts)
    loaded, bounds = data[bounds[0] : bounds[-1] + WIDTH], bounds - bounds[0]
    if len(loaded) < bounds[-1] + WIDTH:  # the kernel loads whole blocks, and ignores their rest
        data, loaded = loaded, pooled(bounds[-1] + WIDTH, np.uint8)
        loaded[: len(data)], loaded = data, read_only(loaded)
    ids = pooled(len(loaded) // 2 + len(bounds), np.uint32)
    offsets = np.zeros(len(bounds), np.int64)
    size, bits = -1, max(15, (len(loaded) // 48 + 2 * len(bounds)).bit_length())
    while size < 0:
        slots, entries = pooled(1 << bits, np.uint32), pooled(2 << bits, np.uint64)
        table = slots, *entries.reshape(2, -1, 2)
        slots[:] = entries[:2] = 0
        group = np.empty((3, 2 * (_GROUP + WIDTH)), np.uint64)
        size = _number((loaded, bounds, ids, offsets), table, tuple(group))
        bits += 2
    starts, lengths = table[2][1 : size + 1].astype(np.int64).T
    edges = offsets_of(lengths)
    buffers = map(pa.py_buffer, (edges, copy_spans(loaded, starts.copy(), edges)))
    return Tokens(
        ids[: offsets[-1]], offsets, size, pa.LargeStringArray.from_buffers(size, *buffers)
    )


@kernel
def _number(texts: tuple[Array, ...], table: tuple[Array, ...], group: tuple[Array, ...]) -> int:
    """The number of distinct words, or -1 if the table is too small for them.

    `slots` is an open-addressing table of entries, each an id + 1, which have a key and a span.
    A group of words takes each step together, so that the processor waits for many cache misses at
    once. Only the few that are not in their own slots, or are new or long, are searched.
    """
    data, bounds, ids, offsets = uncounted(texts)
    (slots, keys, spans), (edges, ones, twos) = uncounted(table), uncounted(group)
    size, count, last_slot = NONE, 0, np.uint64(len(slots) - 1)
    unused_bits = np.uint64(leading_zeros(last_slot))
    text, position = 0, 0
    while text < len(bounds) - 1:
        words, text, position = _find_words(data, bounds, text, position, edges, offsets, count)
        found = ids[count:]
        for word in range(np.uint64(words)):
            start = edges[word + word]
            one, two = _head(data, start, edges[word + word + ONE] - start)
            ones[word], twos[word], found[word] = one, two, _hash(one, two) >> unused_bits
        for word in range(np.uint64(words)):
            found[word] = slots[found[word]]
        for word in range(np.uint64(words)):
            entry = found[word]
            found[word] = entry - ONE
            if keys[entry, 0] ^ ones[word] | keys[entry, 1] ^ twos[word] == NONE:
                continue
            start, length = edges[word + word], edges[word + word + ONE] - edges[word + word]
            one, two = (
                _head(data, start, length) if length <= _KEY else _digest(data, start, length)
            )
            slot = _hash(one, two) >> unused_bits
            while slots[slot] and not (
                keys[slots[slot], 0] == one
                and keys[slots[slot], 1] == two
                and (length <= _KEY or _same(data, spans[slots[slot], 0], start, length))
            ):
                slot = (slot + ONE) & last_slot
            if not slots[slot]:
                size += ONE
                if size == np.uint64(len(keys)):
                    return -1
                slots[slot], keys[size, 0], keys[size, 1] = size, one, two
                spans[size, 0], spans[size, 1] = start, length
            found[word] = slots[slot] - ONE
        count += words
    return np.int64(size)  # type: ignore[return-value]


@kernel
def _find_words(
    data: Array, bounds: Array, text: int, position: int, edges: Array, offsets: Array, before: int
) -> tuple[int, int, int]:
    """Note each word's start and end in `edges`. Gives how many, and the text and byte to go on at.

    An edge is where a byte differs from the one before it in being a blank.
    """
    count, blank_before = NONE, ONE
    while text < len(bounds) - 1:
        if count >= np.uint64(2 * _GROUP):
            if count & ONE:  # inside a word, which is left for the next group
                count -= ONE
                position = np.int64(edges[count])  # type: ignore[assignment]
            break
        left, blanks = bounds[text + 1] - position, blanks_at(data, position)
        if left < WIDTH:
            blanks |= ALL << np.uint64(left)
        changes = blanks ^ (blanks << ONE | blank_before)
        while changes:
            edges[count] = position + trailing_zeros(changes)
            count, changes = count + ONE, changes & (changes - ONE)
        position, blank_before = position + min(left, WIDTH), blanks >> np.uint64(WIDTH - 1)
        if left < WIDTH:
            text += 1
            offsets[text] = before + np.int64(count >> ONE)
    return np.int64(count >> ONE), text, position  # type: ignore[return-value]


@inlined
def _head(data: Array, start: np.uint64, length: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The key of a word of up to 15 bytes: those and its length. No key equals a longer word's."""
    kept = min(length, _KEY + ONE)
    one, two = octet_at(data, start), octet_at(data, start + _EIGHT)
    return one & _KEPT[kept, 0], two & _KEPT[kept, 1] | kept << _TOP_BYTE


@inlined
def _digest(data: Array, start: np.uint64, length: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The key of a longer word, which only says where to look."""
    digest = NONE
    for done in range(NONE, length, _EIGHT):
        digest = _stir(digest) ^ octet_at(data, start + np.minimum(done, length - _EIGHT))
    return digest, _LONG | length


@inlined
def _same(data: Array, one: np.uint64, other: np.uint64, length: np.uint64) -> bool:
    differ = NONE
    for done in range(NONE, length, _EIGHT):
        step = np.minimum(done, length - _EIGHT)
        differ |= octet_at(data, one + step) ^ octet_at(data, other + step)
    return not differ


@inlined
def _hash(one: np.uint64, two: np.uint64) -> np.uint64:
    """Only its high bits are well mixed."""
    return (one * GOLDEN ^ two ^ two >> np.uint64(32)) * GOLDEN


@inlined
def _stir(word: np.uint64) -> np.uint64:
    word = (word ^ (word >> np.uint64(29))) * GOLDEN
    return word ^ (word >> np.uint64(32))
