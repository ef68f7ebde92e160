"""Longest common subsequences, 64 cells at a time (Crochemore et al., 2001; Hyyrö, 2004).

One text is cut into blocks of 64 tokens. A block's state, after some tokens of the other text,
has a zero wherever the subsequence grows along the block. Blocks pass on only their carries.
"""

import math

import numpy as np

from saiten.infra.buffers import Array
from saiten.infra.jit import inlined, kernel
from saiten.metrics.text.bits import (
    ALL,
    NONE,
    ONE,
    WIDTH,
    count_ones,
    first,
    leading_zeros,
    mark,
    unmark,
)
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
                for index in range(np.uint64(offsets[text]), np.uint64(offsets[text + 1])):
                    state, carries[index] = advance(state, masks[ids[index]], carries[index])
                lengths[text] += count_ones(~state)
            unmark(masks, ids, start, stop)
    return lengths


def union_hits(pairs: Pairs, sentences: Array, first_sentences: Array) -> Array:
    """By reference, the summary-level subsequence of ROUGE-Lsum (Lin, 2004, section 3.2).

    A token of a reference's sentence is a hit if its longest common subsequence with any sentence
    of the prediction includes it, and the prediction has not run out of that word. Among equally
    long subsequences the choice matters. It is rouge-score's: walking back from the ends, take a
    match, or else drop the reference's token if that loses nothing.

    `sentences` are offsets into the ids, and `first_sentences` into those.
    """
    tokens = pairs.tokens
    longest = int(pairs.prediction_lengths.max())
    stride = math.isqrt(int(np.diff(sentences).max()) // WIDTH) + 1
    work = (
        np.zeros(tokens.size, np.uint64),
        np.empty(longest, np.uint64),
        np.empty((2 * stride + 1, longest), np.uint8),
        np.empty(len(sentences), np.int64),
    )
    return _hits(tokens.ids, sentences, first_sentences, pairs.references, work)[len(pairs) :]


@kernel
def _hits(
    ids: Array, sentences: Array, firsts: Array, references: Array, work: tuple[Array, ...]
) -> Array:
    hits, covered = np.zeros(len(firsts) - 1, np.int64), np.zeros(len(ids), np.bool_)
    supply, spent = np.zeros(len(work[0]), np.int64), np.zeros(len(work[0]), np.int64)
    # The prediction's occurrences of each word, as a linked list.
    latest, earlier = np.full(len(work[0]), -1), np.empty(len(work[1]), np.int64)
    owners, tried = np.empty(len(work[1]), np.int64), np.full(len(sentences), -1)
    for row in range(len(references) - 1):
        base, stop = sentences[firsts[row]], sentences[firsts[row + 1]]
        for predicted in range(firsts[row], firsts[row + 1]):
            for index in range(sentences[predicted], sentences[predicted + 1]):
                supply[ids[index]] += 1
                earlier[index - base], owners[index - base] = latest[ids[index]], predicted
                latest[ids[index]] = index - base
        for text in range(references[row], references[row + 1]):
            for sentence in range(firsts[text], firsts[text + 1]):
                start, end = sentences[sentence], sentences[sentence + 1]
                if end - start > WIDTH:
                    _cover(ids, start, end, sentences, firsts[row], firsts[row + 1], covered, work)
                    continue
                # Only sentences that could add a hit are tried, which keeps long documents quick.
                for index in range(start, end):
                    link = latest[ids[index]]
                    while link >= 0 and not covered[index]:
                        predicted, link = owners[link], earlier[link]
                        if tried[predicted] != sentence:
                            tried[predicted] = sentence
                            _cover(
                                ids, start, end, sentences, predicted, predicted + 1, covered, work
                            )
            for index in range(sentences[firsts[text]], sentences[firsts[text + 1]]):
                spent[ids[index]] += covered[index]
                hits[text] += covered[index] and spent[ids[index]] <= supply[ids[index]]
            for index in range(sentences[firsts[text]], sentences[firsts[text + 1]]):
                spent[ids[index]] = 0
        for index in range(base, stop):
            supply[ids[index]], latest[ids[index]] = 0, -1
    return hits


@kernel
def _cover(
    ids: Array,
    start: int,
    end: int,
    sentences: Array,
    low: int,
    high: int,
    covered: Array,
    work: tuple[Array, ...],
) -> None:
    """Cover what `ids[start:end]` shares with each of the sentences from `low` up to `high`.

    The walk back needs each block's carries again. Keeping them all would take quadratic memory,
    so they are kept for every `stride`-th block, and worked out anew for the blocks between.
    """
    masks, states, carries, cursors = work
    blocks, stride = (end - start + WIDTH - 1) // WIDTH, len(carries) // 2
    for index in range(sentences[high] - sentences[low]):
        carries[0, index] = 0
    for predicted in range(low, high):
        cursors[predicted] = sentences[predicted + 1]
    ready = 0  # the block whose carries are at hand
    for block in range(blocks - 1, -1, -1):
        if block < ready and block % stride == stride - 1:
            ready = block - block % stride
        for current in range(min(ready, block), block + 1):
            left, right = start + current * WIDTH, min(start + (current + 1) * WIDTH, end)
            source, target = _carry_row(current, stride), _carry_row(current + 1, stride)
            mark(masks, ids, left, right)
            for predicted in range(low, high):
                state = ALL
                for index in range(sentences[predicted], cursors[predicted]):
                    at, equal = index - sentences[low], masks[ids[index]]
                    state, carries[target, at] = advance(state, equal, carries[source, at])
                    states[at] = state
                remaining = first(right - left) if current == block else NONE
                while remaining and cursors[predicted] > sentences[predicted]:
                    equal = masks[ids[cursors[predicted] - 1]]
                    stops = remaining & (equal | ~states[cursors[predicted] - 1 - sentences[low]])
                    if not stops:
                        break
                    bit = WIDTH - 1 - leading_zeros(stops)
                    matched = (equal >> np.uint64(bit)) & ONE
                    covered[left + bit] |= matched != NONE
                    remaining = first(bit + 1) >> matched
                    cursors[predicted] -= 1
            unmark(masks, ids, left, right)
        ready = block


@kernel
def _carry_row(block: int, stride: int) -> int:
    """The row of `carries` for what goes into a block: lasting for every `stride`-th block."""
    return stride + block % stride if block % stride else block // stride
