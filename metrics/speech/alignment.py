"""The substitutions, deletions and insertions of a shortest alignment of two token sequences.

D[i, j] is the edit distance between the first i tokens of the reference and the first j of the
hypothesis. Neighbouring cells differ by at most 1, so a column of a *strip* of 64 rows is two
bit masks, and the next column follows in a few operations (Myers 1999; Hyyrö 2003).

Long sequences are swept only in a band about the diagonal (Ukkonen 1985), and the way back is
recomputed from checkpoints, so memory grows with the band's width times √strips.
"""

from typing import Any, NamedTuple

import numpy as np

from saiten.infra.buffers import Array
from saiten.infra.jit import inlined, kernel
from saiten.metrics.text.bits import ALL, NONE, ONE, WIDTH, mark, unmark
from saiten.metrics.text.tokens import Pairs

# Numba compiles a callee again for each literal that it is given, but not for these.
_ZERO: Any = np.int64(0)
_EVERY: Any = np.int64(1)
_FIRST_SLACK: Any = np.int64(128)


class Workspace(NamedTuple):
    places: Array
    """For each token id, the rows of the strip that hold it. All zero between sweeps."""
    steps: Array
    """D[i, j + 1] − D[i, j] along the lower edge of what has been swept."""
    rises: Array
    """For each column j of the last strip swept, the rows where D[i + 1, j] = D[i, j] + 1."""
    falls: Array
    """Likewise, where D[i + 1, j] = D[i, j] − 1."""


def count_edits(pairs: Pairs) -> Array:
    """Substitutions, deletions and insertions, each by reference."""
    tokens, longest = pairs.tokens, pairs.prediction_lengths.max()
    rises, falls = np.empty((2, longest + 1), np.uint64)
    work = Workspace(np.zeros(tokens.size, np.uint64), np.empty(longest, np.int8), rises, falls)
    edits = np.empty((3, len(tokens.lengths)), np.int64)
    _align_all(tokens.ids, tokens.offsets, pairs.references, work, edits)
    return edits[:, len(pairs) :]


@kernel
def _align_all(
    ids: Array, offsets: Array, references: Array, work: Workspace, edits: Array
) -> None:
    for row in range(len(references) - 1):
        for text in range(references[row], references[row + 1]):
            reference, hypothesis = _without_common_ends(
                ids[offsets[text] : offsets[text + 1]], ids[offsets[row] : offsets[row + 1]]
            )
            rows, columns = len(reference), len(hypothesis)
            if rows == 0 or columns == 0:
                substitutions, deletions = 0, rows
            elif rows <= WIDTH:
                work.steps[:columns] = 1
                _sweep(reference, hypothesis, _ZERO, columns, work)
                _, substitutions, deletions = _walk_back(reference, hypothesis, columns, work)
            else:
                substitutions, deletions = _align_in_band(reference, hypothesis, work)
            edits[0, text], edits[1, text] = substitutions, deletions
            edits[2, text] = columns - rows + deletions


@inlined
def _without_common_ends(first: Array, second: Array) -> tuple[Array, Array]:
    shorter = min(len(first), len(second))
    head = tail = 0
    while head < shorter and first[head] == second[head]:
        head += 1
    while head + tail < shorter and first[-1 - tail] == second[-1 - tail]:
        tail += 1
    return first[head : len(first) - tail], second[head : len(second) - tail]


@kernel
def _sweep(strip: Array, hypothesis: Array, start: int, end: int, work: Workspace) -> None:
    """Move `steps[start:end]` from the strip's upper edge to its lower edge."""
    places, steps, rises, falls = work
    mark(places, strip, 0, len(strip))
    last = np.uint64(len(strip) - 1)
    rise, fall = ALL, NONE
    rises[start], falls[start] = rise, fall
    for column in range(start, end):
        up_in, down_in = np.uint64(steps[column] > 0), np.uint64(steps[column] < 0)
        free = places[hypothesis[column]] | down_in
        # The addition carries a match down a run of rises: these cells equal their diagonal.
        level = (((free & rise) + rise) ^ rise) | free | fall
        up, down = fall | ~(level | rise), level & rise
        steps[column] = np.int8((up >> last) & ONE) - np.int8((down >> last) & ONE)
        up, down = (up << ONE) | up_in, (down << ONE) | down_in
        rise, fall = down | ~(level | up), level & up
        rises[column + 1], falls[column + 1] = rise, fall
    unmark(places, strip, 0, len(strip))


@kernel
def _walk_back(strip: Array, hypothesis: Array, column: int, work: Workspace) -> tuple[int, ...]:
    """Climb the strip just swept: the column at its top, and the substitutions and deletions.

    Of equally short ways it prefers a deletion, then an insertion, which gives jiwer's counts.
    """
    row, substitutions, deletions = len(strip), 0, 0
    while row:
        bit = ONE << np.uint64(row - 1)
        if work.rises[column] & bit:
            row -= 1
            deletions += 1
        elif work.falls[column - 1] & bit:
            column -= 1
        else:
            row, column = row - 1, column - 1
            substitutions += strip[row] != hypothesis[column]
    return column, substitutions, deletions


@kernel
def _align_in_band(reference: Array, hypothesis: Array, work: Workspace) -> tuple[int, int]:
    strips = -(-len(reference) // WIDTH)
    stride = int(np.sqrt(strips)) + 1
    surplus = abs(len(hypothesis) - len(reference))
    slack = _FIRST_SLACK
    while True:
        work.steps[: len(hypothesis)] = 1
        checkpoints = _descend(reference, hypothesis, slack, _ZERO, strips, stride, work)
        # Steps left of the band keep their last value, so together they span a staircase from
        # corner to corner. A way that leaves the band costs more than surplus + 2 * slack.
        needed = (len(reference) + work.steps[: len(hypothesis)].sum() - surplus) // 2
        if needed <= slack:
            break
        slack = min(needed, 8 * slack)

    column, substitutions, deletions = len(hypothesis), 0, 0
    for first in range((strips - 1) // stride * stride, -1, -stride):
        stop = min(first + stride, strips)
        start, end = _band(reference, hypothesis, slack, first)
        _copy(checkpoints[first // stride], work.steps[start:end])
        work.steps[end : len(hypothesis)] = 1
        edges = _descend(reference, hypothesis, slack, first, stop, _EVERY, work)
        for index in range(stop - 1, first - 1, -1):
            strip = reference[index * WIDTH : (index + 1) * WIDTH]
            start, _ = _band(reference, hypothesis, slack, index)
            _copy(edges[index - first], work.steps[start:column])
            _sweep(strip, hypothesis, start, column, work)
            column, replaced, deleted = _walk_back(strip, hypothesis, column, work)
            substitutions, deletions = substitutions + replaced, deletions + deleted
    return substitutions, deletions


@kernel
def _descend(
    reference: Array,
    hypothesis: Array,
    slack: int,
    first: int,
    stop: int,
    stride: int,
    work: Workspace,
) -> Array:
    """Sweep the strips from `first` to `stop`, and return the upper edge of every `stride`th."""
    width = abs(len(hypothesis) - len(reference)) + 2 * slack + WIDTH
    edges = np.empty((-((first - stop) // stride), min(width, len(hypothesis))), np.int8)
    for index in range(first, stop):
        start, end = _band(reference, hypothesis, slack, index)
        if (index - first) % stride == 0:
            _copy(work.steps[start:end], edges[(index - first) // stride])
        _sweep(reference[index * WIDTH : (index + 1) * WIDTH], hypothesis, start, end, work)
    return edges


@inlined
def _band(reference: Array, hypothesis: Array, slack: int, index: int) -> tuple[int, int]:
    """The columns of a strip that lie within `slack` of the diagonals between the two corners."""
    top, longer = index * WIDTH, len(hypothesis) - len(reference)
    start, end = top + min(0, longer) - slack, top + WIDTH + max(0, longer) + slack
    return max(0, start), min(len(hypothesis), end)


@kernel
def _copy(source: Array, target: Array) -> None:
    for place in range(min(len(source), len(target))):
        target[place] = source[place]
