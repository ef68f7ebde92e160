"""TER's search: shift the block of words that saves the most edits, until none saves any.

The limits and the order of ties are Tercom's as sacreBLEU has them, since they decide the score.
The edit distance is taken in a band about the diagonal, so time and memory are linear in length.
"""

import math
from typing import NamedTuple

import numpy as np

from saiten.infra.buffers import Array
from saiten.infra.jit import inlined, kernel
from saiten.metrics.text.tokens import Pairs

EDITS = ("shifts", "substitutions", "deletions", "insertions")

_LONGEST_BLOCK, _FARTHEST, _MOST_TRIALS, _BEAM = 10, 50, 1000, 25
_OUTSIDE = 1 << 29


class Band(NamedTuple):
    """Line i has the distances from i predicted words to `starts[i]` or more reference words."""

    starts: Array
    stops: Array
    costs: Array
    """`costs[i, 1 + j - starts[i]]`. Cells beside the band hold `_OUTSIDE`."""
    trial: Array
    """The same for the prediction with one more shift."""


def count_shifted_edits(pairs: Pairs) -> Array:
    """Each of `EDITS`, by reference."""
    edits = np.zeros((len(pairs.tokens.lengths), len(EDITS)), np.int64)
    _search_all(pairs.tokens.ids, pairs.tokens.offsets, pairs.references, edits)
    return edits[len(pairs) :].T


@kernel
def _search_all(ids: Array, offsets: Array, references: Array, edits: Array) -> None:
    for row in range(len(references) - 1):
        for text in range(references[row], references[row + 1]):
            words = ids[offsets[row] : offsets[row + 1]].copy()
            reference = ids[offsets[text] : offsets[text + 1]]
            if len(words) and len(reference):
                _search(words, reference, edits[text])
            else:
                edits[text, 2], edits[text, 3] = len(reference), len(words)


@kernel
def _search(words: Array, reference: Array, edits: Array) -> None:
    band, trials, changed = _new_band(len(words), len(reference)), 0, 0
    while True:
        distance = _fill(band, band.costs, words, reference, changed)
        aligned_to, wrong, missed = _trace(band, words, reference, edits)
        # The best so far: edits saved, words moved, and from and to where, earlier being better.
        best, shifted = (0, _LONGEST_BLOCK + 1, 0, 0), words.copy()
        for start in range(len(words)):
            for home in range(
                max(0, start - _FARTHEST), min(len(reference), start + _FARTHEST + 1)
            ):
                room, length = min(_LONGEST_BLOCK, len(words) - start, len(reference) - home), 0
                while length < room and words[start + length] == reference[home + length]:
                    length += 1
                    if (
                        wrong[start + length] == wrong[start]
                        or missed[home + length] == missed[home]
                        or start < aligned_to[home + 1] <= start + length
                    ):
                        continue
                    for offset in range(length + 1):
                        target = aligned_to[home + offset]
                        if offset and target == aligned_to[home + offset - 1]:
                            continue
                        first, last = _shift(words, start, length, target, shifted)
                        saved = distance - _fill(band, band.trial, shifted, reference, first)
                        for index in range(first, last):
                            shifted[index] = words[index]
                        if (saved, length, -start, -target) > best:
                            best = saved, length, -start, -target
                        trials += 1
                    if trials >= _MOST_TRIALS:
                        return
        if best[0] <= 0:
            return
        changed, _ = _shift(words, -best[2], best[1], -best[3], shifted)
        words = shifted
        edits[0] += 1


@kernel
def _new_band(predicted: int, wanted: int) -> Band:
    ratio = wanted / predicted
    beam = math.ceil(ratio / 2 + _BEAM) if ratio / 2 > _BEAM else _BEAM
    starts, stops = np.empty(predicted + 1, np.int64), np.empty(predicted + 1, np.int64)
    for line in range(predicted + 1):
        diagonal = math.floor(line * ratio)
        starts[line], stops[line] = max(0, diagonal - beam), min(wanted + 1, diagonal + beam)
    stops[0] = stops[1]
    width = min(wanted, 2 * beam + math.ceil(ratio)) + 2  # a line reads the one above it
    costs = np.full((predicted + 1, width), _OUTSIDE, np.int32)
    for column in range(stops[0]):
        costs[0, 1 + column] = column
    return Band(starts, stops, costs, costs.copy())


@kernel
def _fill(band: Band, costs: Array, words: Array, reference: Array, same: int) -> int:
    """The distance of `words`, whose first `same` are those that `band.costs` was filled for."""
    starts, stops = band.starts, band.stops
    for line in range(same + 1, len(words) + 1):
        above = band.costs[same] if line == same + 1 else costs[line - 1]
        here, word, start = costs[line], words[line - 1], starts[line]
        step, left = start - starts[line - 1], _OUTSIDE
        for cell in range(stops[line] - start):
            over = np.uint64(cell + step)
            differs = word != reference[np.uint64(max(start + cell - 1, 0))]
            left = min(left + 1, min(above[over] + differs, above[over + np.uint64(1)] + 1))
            here[np.uint64(cell + 1)] = left
    return costs[len(words), 1 + len(reference) - starts[len(words)]]


@kernel
def _trace(band: Band, words: Array, reference: Array, edits: Array) -> tuple[Array, Array, Array]:
    """Walk a shortest way back, preferring the diagonal and then an insertion, and count its edits.

    Gives the number of predicted words that the first j of the reference span, and running counts
    of the errors in the prediction and in the reference.
    """
    line, column = len(words), len(reference)
    aligned_to, missed = np.zeros(column + 1, np.int64), np.zeros(column + 1, np.int64)
    wrong = np.zeros(line + 1, np.int64)
    edits[1] = edits[2] = edits[3] = 0
    while line or column:
        cost = _cost(band, line, column)
        differs = line > 0 and column > 0 and words[line - 1] != reference[column - 1]
        if line and column and cost == _cost(band, line - 1, column - 1) + differs:
            aligned_to[column], wrong[line - 1] = line, wrong[line] + differs
            missed[column - 1] = missed[column] + differs
            line, column, edits[1] = line - 1, column - 1, edits[1] + differs
        elif line and cost == _cost(band, line - 1, column) + 1:
            wrong[line - 1] = wrong[line] + 1
            line, edits[3] = line - 1, edits[3] + 1
        else:
            aligned_to[column], missed[column - 1] = line, missed[column] + 1
            column, edits[2] = column - 1, edits[2] + 1
    return aligned_to, wrong, missed


@inlined
def _cost(band: Band, line: int, column: int) -> int:
    return band.costs[line, 1 + column - band.starts[line]]


@kernel
def _shift(words: Array, start: int, length: int, target: int, shifted: Array) -> tuple[int, int]:
    """Move a block to before `target`. Writes only the span of words that changes, and gives it."""
    to = target - length if target > start + length else min(target, len(words) - length)
    for index in range(min(start, to), max(start, to)):
        shifted[index + length * (to < start)] = words[index + length * (to > start)]
    for index in range(length):
        shifted[to + index] = words[start + index]
    return min(start, to), max(start, to) + length
