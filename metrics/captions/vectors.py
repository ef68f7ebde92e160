"""CIDEr's TF-IDF vectors: the distinct n-grams of each row, and their weighted products."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from saiten.infra.buffers import Array
from saiten.infra.hashing import hash_rows, mix
from saiten.infra.jit import kernel
from saiten.metrics.text.ngrams import bits_for, find_slot
from saiten.metrics.text.tokens import Pairs

ORDER = 4


@dataclass(frozen=True)
class Ngrams:
    """The n-grams of one order, listed once for each row that has them."""

    n: int
    names: Array
    """For each token that starts an n-gram, its index in the lists below."""
    keys: Array
    """A 63-bit hash of the words, XOR the row's salt. Saved files hold it, so it never changes."""
    in_references: Array
    per_row: Array
    """How many of them each row has."""


def ngrams(pairs: Pairs, salts: Array) -> Iterator[Ngrams]:
    """Each order in turn, in buffers that the next one overwrites."""
    tokens = pairs.tokens
    words = hash_rows([tokens.vocabulary])
    names, flags = np.zeros(len(tokens.ids), np.uint32), np.empty(len(tokens.ids), np.bool_)
    keys, shorter = (np.empty(len(tokens.ids), np.int64) for _ in range(2))
    longest = pairs.prediction_lengths + np.diff(tokens.offsets[pairs.references])
    slots = np.zeros((2, 8 * int(longest.max()) + 4), np.int64)
    for n in range(1, ORDER + 1):
        texts = tokens.ids, tokens.offsets, pairs.references
        ends = _name(*texts, n, words, salts, shorter, slots[0], slots[1], names, keys, flags)
        yield Ngrams(n, names, keys[: ends[-1]], flags[: ends[-1]], np.diff(ends))
        keys, shorter = shorter, keys


def cosines(pairs: Pairs, grams: Ngrams, weights: Array) -> Array:
    """By reference: the cosine with the prediction's counts clipped, and the plain cosine."""
    sums = _products(grams.names, pairs.tokens.offsets, pairs.references, grams.n, weights)
    norms, rows = np.sqrt(sums[0]), len(pairs)
    scale = pairs.spread(norms[:rows]) * norms[rows:]
    return sums[1:, rows:] / np.where(scale, scale, 1)


@kernel
def _name(
    ids: Array,
    offsets: Array,
    references: Array,
    n: int,
    words: Array,
    salts: Array,
    shorter: Array,
    table: Array,
    table_names: Array,
    names: Array,
    keys: Array,
    in_references: Array,
) -> Array:
    """Within a row an n-gram is known exactly, by the name of its prefix and its last token."""
    count, ends = 0, np.zeros(len(references), np.int64)
    for row in range(len(references) - 1):
        first, last = references[row], references[row + 1]
        bits = 1 + bits_for(offsets[row + 1] - offsets[row] + offsets[last] - offsets[first])
        table[: 1 << bits] = -1
        salt = salts[row]
        for member in range(first - 1, last):
            text = row if member < first else member
            for start in range(offsets[text], offsets[text + 1] + 1 - n):
                index, word = np.uint64(start), ids[np.uint64(start + n - 1)]
                exact = np.int64(names[index]) << 32 | word
                slot = np.uint64(find_slot(table, bits, exact))
                prefix = np.uint64(shorter[names[index]] ^ salt if n > 1 else 0)
                key = mix(mix(prefix) + words[word]) >> np.uint64(1)
                keys[np.uint64(count)] = np.int64(key) ^ salt
                # Whether it is new cannot be predicted, so arithmetic stands in for a branch.
                new = table[slot] < 0
                name = table_names[slot] + new * (count - table_names[slot])
                table[slot], table_names[slot], names[index] = exact, name, name
                in_references[np.uint64(name)] = text != row
                count += new
        ends[row + 1] = count
    return ends


@kernel
def _products(names: Array, offsets: Array, references: Array, n: int, weights: Array) -> Array:
    """Each text's product with itself, then a reference's with its prediction: clipped, plain.

    A sum over the reference's positions has each n-gram as often as the reference counts it.
    """
    sums = np.zeros((3, len(offsets) - 1))
    predicted, counted = np.zeros(len(weights), np.int32), np.zeros(len(weights), np.int32)
    for row in range(len(references) - 1):
        for index in range(offsets[row], offsets[row + 1] + 1 - n):
            predicted[names[index]] += 1
        for member in range(references[row] - 1, references[row + 1]):
            text = row if member < references[row] else member
            start, end = offsets[text], offsets[text + 1] + 1 - n
            for index in range(start, end):
                counted[names[index]] += 1
            squares = clipped = plain = 0.0
            for index in range(start, end):
                name = names[index]
                square = weights[name] * weights[name]
                squares += square * counted[name]
                clipped += square * min(predicted[name], counted[name])
                plain += square * predicted[name]
            sums[0, text], sums[1, text], sums[2, text] = squares, clipped, plain
            for index in range(start, end):
                counted[names[index]] = 0
    return sums
