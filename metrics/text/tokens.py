"""Texts as arrays of integers, which is all that the metrics' kernels see.

`number_words` makes them: it splits texts at blanks (U+0020) and numbers the distinct words.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from saiten.infra.buffers import Array, offsets_of, read_only, text_buffers, to_numpy
from saiten.infra.jit import inlined, kernel
from saiten.metrics.text.bits import (
    ALL,
    GOLDEN,
    NONE,
    ONE,
    WIDTH,
    blanks_at,
    leading_zeros,
    octet_at,
    trailing_zeros,
    uncounted,
)


@dataclass(frozen=True)
class Tokens:
    """Text i is `ids[offsets[i]:offsets[i + 1]]`. Two ids are equal exactly if their tokens are."""

    ids: Array
    """uint32. Those of different `Tokens` have nothing to do with each other."""
    offsets: Array
    size: int
    """Every id is below this."""
    vocabulary: pa.LargeStringArray | None = None
    """The token of each id. None where the ids are code points."""

    @cached_property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    def words(self) -> list[str]:
        """The token of each id, for work that is done once for each distinct word."""
        if self.vocabulary is None:
            return list(map(chr, range(self.size)))
        return self.vocabulary.to_pylist()

    def mapped(self, change: Callable[[str], str]) -> "Tokens":
        """The same texts with each word changed, for example to its stem."""
        changed = pa.array(map(change, self.words()), pa.large_string()).dictionary_encode()
        ids = to_numpy(changed.indices).astype(np.uint32).take(self.ids)
        return Tokens(ids, self.offsets, len(changed.dictionary), changed.dictionary)

    def refined(self, parts: "Tokens") -> "Tokens":
        """The same texts, with each id i replaced by the tokens of text i of `parts`."""
        offsets = np.zeros_like(self.offsets)
        heads, total = _heads(self.ids, parts.ids, parts.offsets)
        ids = pooled(total + 2, np.uint32)
        _expand(self.ids, self.offsets, heads, parts.ids, parts.offsets, ids, offsets)
        return replace(parts, ids=ids[:total], offsets=offsets)

    def take(self, texts: Array) -> "Tokens":
        """These texts, in this order and as often as they are named."""
        offsets = offsets_of(self.lengths[texts])
        runs = np.flatnonzero(np.diff(texts, prepend=-2) != 1)  # neighbours are copied together
        ids = copy_spans(self.ids, self.offsets[texts[runs]], offsets[np.append(runs, len(texts))])
        return replace(self, ids=ids, offsets=offsets)


@dataclass(frozen=True)
class Pairs:
    """The predictions and references of some rows, in one vocabulary.

    Text `row` is that row's prediction. Its references, one or more, are the texts from
    `references[row]` up to `references[row + 1]`. An array "by reference" leaves out the
    predictions, so its index 0 is text `len(pairs)`.
    """

    tokens: Tokens
    references: Array

    def __len__(self) -> int:
        return len(self.references) - 1

    @property
    def prediction_lengths(self) -> Array:
        return self.tokens.lengths[: len(self)]

    @property
    def reference_lengths(self) -> Array:
        return self.tokens.lengths[len(self) :]

    @property
    def _one_each(self) -> bool:
        return self.references[-1] - self.references[0] == len(self)

    def spread(self, by_row: Array) -> Array:
        """Each row's entry, once for each of its references."""
        if self._one_each:
            return by_row
        return np.repeat(by_row, np.diff(self.references), axis=0)

    def reduce(self, operation: np.ufunc, by_reference: Array) -> Array:
        """One entry for each row, such as the `np.maximum` over its references."""
        if self._one_each:
            return by_reference
        return operation.reduceat(by_reference, self.references[:-1] - len(self))

    def best(self, by_reference: Array) -> Array:
        """For each row, the index of the first of its references that has the highest value."""
        indices = np.arange(len(by_reference))
        if self._one_each:
            return indices
        highest = by_reference == self.spread(self.reduce(np.maximum, by_reference))
        return self.reduce(np.minimum, np.where(highest, indices, len(indices)))


def pooled(size: int, dtype: DTypeLike) -> Array:
    """`np.empty` from Arrow's pool, which keeps its pages. New ones cost as much as a kernel."""
    return np.frombuffer(pa.allocate_buffer(int(size) * np.dtype(dtype).itemsize), dtype)


def copy_spans(values: Array, starts: Array, offsets: Array) -> Array:
    """Span i of the result, from `offsets[i]` to the next, is a copy of `values` at `starts[i]`."""
    return _copy_spans(values, starts, offsets, pooled(offsets[-1], values.dtype))


@kernel
def _copy_spans(values: Array, starts: Array, offsets: Array, copied: Array) -> Array:
    for span in range(len(starts)):
        source, target = np.uint64(starts[span]), np.uint64(offsets[span])
        for index in range(np.uint64(offsets[span + 1]) - target):
            copied[target + index] = values[source + index]
    return copied


@kernel
def _heads(ids: Array, parts: Array, part_bounds: Array) -> tuple[Array, int]:
    """Each word's first two parts and how many it has, and how many all of `ids` have."""
    heads, total = np.zeros((len(part_bounds) - 1, 3), np.uint32), 0
    for word in range(len(heads)):
        heads[word, 2] = part_bounds[word + 1] - part_bounds[word]
        for part in range(min(heads[word, 2], 2)):
            heads[word, part] = parts[part_bounds[word] + part]
    for word in ids:
        total += heads[word, 2]
    return heads, total


@kernel
def _expand(
    ids: Array,
    bounds: Array,
    heads: Array,
    parts: Array,
    part_bounds: Array,
    expanded: Array,
    offsets: Array,
) -> None:
    """Every word writes two parts, so that only the rare word with more takes a branch."""
    count = np.uint64(0)
    for text in range(len(bounds) - 1):
        for index in range(np.uint64(bounds[text]), np.uint64(bounds[text + 1])):
            word = ids[index]
            expanded[count], expanded[count + np.uint64(1)] = heads[word, 0], heads[word, 1]
            size = np.uint64(heads[word, 2])
            for part in range(np.uint64(2), size):
                expanded[count + part] = parts[np.uint64(part_bounds[word]) + part]
            count += size
        offsets[text + 1] = count


_EIGHT, _KEY = np.uint64(8), np.uint64(15)
_TOP_BYTE = np.uint64(56)
_LONG = np.uint64(0xFF) << _TOP_BYTE
_KEPT = np.array([divmod(256 ** min(size, 15) - 1, 2**64)[::-1] for size in range(17)], np.uint64)
"""For each length of a word, the bits of its key's two halves that hold its bytes."""
_GROUP = 1024
"""How many words take each step of a look-up together."""


def padded(*arrays: pa.LargeStringArray) -> pa.LargeStringArray:
    """The texts in one array, with the room after them that spares `number_words` a copy."""
    return pa.concat_arrays([*arrays, pa.array([" " * WIDTH], pa.large_string())])[:-1]


def number_words(texts: pa.LargeStringArray) -> Tokens:
    """Split the texts at blanks, and number the words in order of first appearance."""
    data, bounds = text_buffers(texts)
    loaded, bounds = data[bounds[0] : bounds[-1] + WIDTH], bounds - bounds[0]
    if len(loaded) < bounds[-1] + WIDTH:  # the kernel loads whole blocks, and ignores their rest
        data, loaded = loaded, pooled(bounds[-1] + WIDTH, np.uint8)
        loaded[: len(data)], loaded = data, read_only(loaded)
    assert len(loaded) >= bounds[-1] + WIDTH, "the last text must be followed by a block of padding"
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
        word_ids = ids[count:]
        for word in range(np.uint64(words)):
            start = edges[word + word]
            one, two = _head(data, start, edges[word + word + ONE] - start)
            ones[word], twos[word], word_ids[word] = one, two, _hash(one, two) >> unused_bits
        for word in range(np.uint64(words)):
            word_ids[word] = slots[word_ids[word]]
        for word in range(np.uint64(words)):
            entry = word_ids[word]
            word_ids[word] = entry - ONE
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
            word_ids[word] = slots[slot] - ONE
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
