"""Texts as arrays of integers, which is all that the metrics' kernels see."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from saiten.infra.buffers import Array, offsets_of, to_numpy
from saiten.infra.jit import kernel


@dataclass(frozen=True)
class Tokens:
    """Text i is `ids[offsets[i]:offsets[i + 1]]`. Two ids are equal just if their tokens are."""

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
        """The same texts with each word changed, to its stem for one."""
        changed = pa.array(map(change, self.words()), pa.large_string()).dictionary_encode()
        ids = to_numpy(changed.indices).astype(np.uint32).take(self.ids)
        return Tokens(ids, self.offsets, len(changed.dictionary), changed.dictionary)

    def refined(self, parts: "Tokens") -> "Tokens":
        """The same texts, with the tokens of text i of `parts` in the place of each id i."""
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
    predictions, so its place 0 is text `len(pairs)`.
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
        """For each row, the place of the first of its references that has the highest value."""
        places = np.arange(len(by_reference))
        if self._one_each:
            return places
        highest = by_reference == self.spread(self.reduce(np.maximum, by_reference))
        return self.reduce(np.minimum, np.where(highest, places, len(places)))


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
        for place in range(np.uint64(offsets[span + 1]) - target):
            copied[target + place] = values[source + place]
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
        for place in range(np.uint64(bounds[text]), np.uint64(bounds[text + 1])):
            word = ids[place]
            expanded[count], expanded[count + np.uint64(1)] = heads[word, 0], heads[word, 1]
            size = np.uint64(heads[word, 2])
            for part in range(np.uint64(2), size):
                expanded[count + part] = parts[np.uint64(part_bounds[word]) + part]
            count += size
        offsets[text + 1] = count
