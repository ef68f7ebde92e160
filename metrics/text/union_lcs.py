"""The summary-level subsequence of ROUGE-Lsum (Lin, 2004, section 3.2).

A token of a reference's sentence is a hit if its longest common subsequence with any sentence of
the prediction includes it, and the prediction has not run out of that word. Among equally long
subsequences the choice matters. It is rouge-score's: walking back from the ends, take a match,
or else drop the reference's token if that loses nothing.
"""

import math

import numpy as np

from saiten.infra.buffers import Array
from saiten.infra.jit import kernel
from saiten.metrics.text.bits import ALL, NONE, ONE, WIDTH, first, leading_zeros, mark, unmark
from saiten.metrics.text.lcs import advance
from saiten.metrics.text.tokens import Pairs


def union_hits(pairs: Pairs, sentences: Array, first_sentences: Array) -> Array:
    """By reference. `sentences` are offsets into the ids, and `first_sentences` into those."""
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
        for own in range(firsts[row], firsts[row + 1]):
            for place in range(sentences[own], sentences[own + 1]):
                supply[ids[place]] += 1
                earlier[place - base], owners[place - base] = latest[ids[place]], own
                latest[ids[place]] = place - base
        for text in range(references[row], references[row + 1]):
            for sentence in range(firsts[text], firsts[text + 1]):
                start, end = sentences[sentence], sentences[sentence + 1]
                if end - start > WIDTH:
                    _cover(ids, start, end, sentences, firsts[row], firsts[row + 1], covered, work)
                    continue
                # Only sentences that could add a hit are tried, which keeps long documents quick.
                for place in range(start, end):
                    link = latest[ids[place]]
                    while link >= 0 and not covered[place]:
                        own, link = owners[link], earlier[link]
                        if tried[own] != sentence:
                            tried[own] = sentence
                            _cover(ids, start, end, sentences, own, own + 1, covered, work)
            for place in range(sentences[firsts[text]], sentences[firsts[text + 1]]):
                spent[ids[place]] += covered[place]
                hits[text] += covered[place] and spent[ids[place]] <= supply[ids[place]]
            for place in range(sentences[firsts[text]], sentences[firsts[text + 1]]):
                spent[ids[place]] = 0
        for place in range(base, stop):
            supply[ids[place]], latest[ids[place]] = 0, -1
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
    for place in range(sentences[high] - sentences[low]):
        carries[0, place] = 0
    for own in range(low, high):
        cursors[own] = sentences[own + 1]
    ready = 0  # the block whose carries are at hand
    for block in range(blocks - 1, -1, -1):
        if block < ready and block % stride == stride - 1:
            ready = block - block % stride
        for current in range(min(ready, block), block + 1):
            left, right = start + current * WIDTH, min(start + (current + 1) * WIDTH, end)
            source, target = _shelf(current, stride), _shelf(current + 1, stride)
            mark(masks, ids, left, right)
            for own in range(low, high):
                state = ALL
                for place in range(sentences[own], cursors[own]):
                    at, equal = place - sentences[low], masks[ids[place]]
                    state, carries[target, at] = advance(state, equal, carries[source, at])
                    states[at] = state
                remaining = first(right - left) if current == block else NONE
                while remaining and cursors[own] > sentences[own]:
                    equal = masks[ids[cursors[own] - 1]]
                    stops = remaining & (equal | ~states[cursors[own] - 1 - sentences[low]])
                    if not stops:
                        break
                    bit = WIDTH - 1 - leading_zeros(stops)
                    matched = (equal >> np.uint64(bit)) & ONE
                    covered[left + bit] |= matched != NONE
                    remaining = first(bit + 1) >> matched
                    cursors[own] -= 1
            unmark(masks, ids, left, right)
        ready = block


@kernel
def _shelf(block: int, stride: int) -> int:
    """The row of `carries` for what goes into a block: lasting for every `stride`-th block."""
    return stride + block % stride if block % stride else block // stride
