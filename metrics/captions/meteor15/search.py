"""Chooses among the matches by a beam search along the reference.

By the paper, the best alignment covers the most words, then has the fewest chunks, then the least
distance between its sides. The alignments that Meteor prints, and so all published scores, depart
from that in two ways, which are followed here: inexact matches cover only half their words,
rounded down, and a choice is charged the distance of the choices that were passed over for it.
"""

import numpy as np

from saiten.infra.buffers import Array
from saiten.infra.jit import inlined, kernel
from saiten.metrics.captions.meteor15.matching import EXACT, Lexicon, find_matches, find_phrases

Match = tuple[int, int, int, int, int]
"""Its start and length in the reference, the same in the prediction, and its stage."""

_BEAM = 40
STAGE_WEIGHTS = (5, 3, 4, 3)
"""In fifths: exact, stem, synonym, paraphrase."""
_WORD, _CHUNK = 1 << 44, 1 << 28
"""A path's cost packs the three criteria into one number."""

# The fields of a path. Those from _USED on are a bit set of the prediction's words.
PREDICTED_CREDIT, CREDIT, COVERED, CHUNKS, _COST, _NEXT, _PREDICTED_NEXT, _USED = range(8)
_SKIP, _PASS = -1, -2


@kernel
def align_all(
    ids: Array, offsets: Array, references: Array, lexicon: Lexicon, weights: Array
) -> Array:
    """The fields up to `CHUNKS` for each text that is a reference. `weights` are by token id."""
    counts = np.zeros((len(offsets) - 1, CHUNKS + 1), np.int64)
    for row in range(len(references) - 1):
        prediction = ids[offsets[row] : offsets[row + 1]]
        phrases = find_phrases(prediction, lexicon)
        for text in range(references[row], references[row + 1]):
            reference = ids[offsets[text] : offsets[text + 1]]
            best = _search(
                prediction,
                reference,
                find_matches(prediction, phrases, reference, lexicon),
                weights,
            )
            for field in range(CHUNKS + 1):
                counts[text, field] = best[field]
    return counts


@kernel
def _search(prediction: Array, reference: Array, matches: list[Match], weights: Array) -> Array:
    certain = _uncontested(matches, len(prediction), len(reference))
    paths = np.zeros((_BEAM, _USED + len(prediction) // 63 + 1), np.int64)
    later, steps = paths.copy(), np.empty((_BEAM + 1, 3), np.int64)
    paths[0, _PREDICTED_NEXT], count, first = -1, 1, 0
    for start in range(len(reference) + 1):
        stop, kept = first, 0
        while stop < len(matches) and matches[stop][0] == start:
            stop += 1
        for parent in range(count):
            cost, expected = paths[parent, _COST], paths[parent, _PREDICTED_NEXT]
            if paths[parent, _NEXT] > start:
                kept = _offer(steps, kept, cost, parent, _PASS)
                continue
            drift = 0
            for index in range(first, stop):
                _, length, predicted_start, predicted_length, stage = matches[index]
                if _is_free(paths, parent, predicted_start, predicted_length):
                    words = 2 if stage == EXACT else length // 2 + predicted_length // 2
                    broken = expected >= 0 and predicted_start != expected
                    after = cost - words * _WORD + broken * _CHUNK + drift
                    kept = _offer(steps, kept, after, parent, index)
                    drift += abs(start - predicted_start)
            if not certain[start]:
                kept = _offer(steps, kept, cost + (expected >= 0) * _CHUNK + drift, parent, _SKIP)
        for rank in range(kept):
            for field in range(paths.shape[1]):
                later[rank, field] = paths[steps[rank, 1], field]
            later[rank, _COST] = steps[rank, 0]
            if steps[rank, 2] == _SKIP:
                later[rank, _PREDICTED_NEXT] = -1
            elif steps[rank, 2] != _PASS:
                _extend(later, rank, matches[steps[rank, 2]], prediction, reference, weights)
        paths, later, count, first = later, paths, kept, stop
    return paths[0]


@kernel
def _uncontested(matches: list[Match], predicted: int, wanted: int) -> Array:
    """Where in the reference a match starts that overlaps no other. Every path takes those."""
    predicted_claims, claims = np.zeros(predicted, np.int64), np.zeros(wanted, np.int64)
    for start, length, predicted_start, predicted_length, _ in matches:
        for word in range(start, start + length):
            claims[word] += 1
        for word in range(predicted_start, predicted_start + predicted_length):
            predicted_claims[word] += 1
    certain = np.zeros(wanted + 1, np.bool_)
    for start, length, predicted_start, predicted_length, _ in matches:
        total = (
            claims[start : start + length].sum()
            + predicted_claims[predicted_start : predicted_start + predicted_length].sum()
        )
        certain[start] = total == length + predicted_length
    return certain


@inlined
def _offer(steps: Array, kept: int, cost: int, parent: int, choice: int) -> int:
    """Keep the cheapest steps in order, and of equal ones the earlier first."""
    rank = kept
    while rank and steps[rank - 1, 0] > cost:
        for field in range(3):
            steps[rank, field] = steps[rank - 1, field]
        rank -= 1
    steps[rank, 0], steps[rank, 1], steps[rank, 2] = cost, parent, choice
    return min(kept + 1, _BEAM)


@inlined
def _is_free(paths: Array, path: int, predicted_start: int, length: int) -> bool:
    used = 0
    for word in range(predicted_start, predicted_start + length):
        used |= paths[path, _USED + word // 63] >> word % 63
    return not used & 1


@inlined
def _extend(
    paths: Array, path: int, match: Match, prediction: Array, reference: Array, weights: Array
) -> None:
    start, length, predicted_start, predicted_length, stage = match
    for word in range(predicted_start, predicted_start + predicted_length):
        paths[path, _USED + word // 63] |= 1 << word % 63
        paths[path, PREDICTED_CREDIT] += STAGE_WEIGHTS[stage] * weights[prediction[word]]
    for word in range(start, start + length):
        paths[path, CREDIT] += STAGE_WEIGHTS[stage] * weights[reference[word]]
    paths[path, COVERED] += length + predicted_length
    paths[path, CHUNKS] += predicted_start != paths[path, _PREDICTED_NEXT]
    paths[path, _NEXT], paths[path, _PREDICTED_NEXT] = (
        start + length,
        predicted_start + predicted_length,
    )
