"""METEOR's alignment, as NLTK makes it: greedy, from the last word backwards, stage by stage."""

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np

from saiten.infra.buffers import Array, offsets_of
from saiten.infra.jit import kernel
from saiten.metrics.text.tokens import Pairs, Tokens

_FREE = -1


class Alignment:
    """Links each word of a reference to at most one of its prediction, and the other way round."""

    def __init__(self, pairs: Pairs) -> None:
        self._pairs = pairs
        self._partners = np.full(len(pairs.tokens.ids), _FREE, np.int32)
        """For the words of references, the linked word's index in the prediction."""
        self._wanting = np.zeros(len(pairs.tokens.ids), np.bool_)

    def link(self, forms: Tokens, others: Mapping[int, Sequence[int]] | None = None) -> None:
        """Link free words that have the same id in `forms`, or one of that id's `others`."""
        others = dict(sorted((others or {}).items()))
        counts = np.zeros(forms.size, np.int64)
        counts[list(others)] = list(map(len, others.values()))
        choices = np.fromiter(chain.from_iterable(others.values()), np.uint32)
        self._wanting[:] = False
        texts = forms.ids, forms.offsets, self._pairs.references
        _link(*texts, choices, offsets_of(counts), self._partners, self._wanting)

    def wanting(self, forms: Tokens) -> list[int]:
        """The distinct ids of the predictions' words that a further stage might still link."""
        return np.flatnonzero(np.bincount(forms.ids[self._wanting])).tolist()

    def matches_and_chunks(self) -> tuple[Array, Array]:
        """By reference. A chunk is a run of links that is unbroken in both texts."""
        counts = _count(self._partners, self._pairs.tokens.offsets[len(self._pairs) :])
        return counts[0], counts[1]


@kernel
def _link(
    ids: Array,
    offsets: Array,
    references: Array,
    choices: Array,
    choice_offsets: Array,
    partners: Array,
    wanting: Array,
) -> None:
    """The free positions of each id in the reference form a stack, so the last is at hand."""
    top, below = np.full(len(choice_offsets), _FREE), np.empty(len(ids), np.int64)
    linked_to = np.zeros(offsets[references[0]], np.int64)
    for row in range(len(references) - 1):
        base = offsets[row]
        for text in range(references[row], references[row + 1]):
            start, end, free = offsets[text], offsets[text + 1], 0
            for index in range(start, end):
                if partners[index] == _FREE:
                    below[index - start], top[ids[index]] = top[ids[index]], index
                    free += 1
                else:
                    linked_to[base + partners[index]] = text
            for predicted in range(offsets[row + 1] - 1, base - 1, -1):
                if not free:
                    break
                if linked_to[predicted] == text:
                    continue
                last = top[ids[predicted]]
                for choice in range(
                    choice_offsets[ids[predicted]], choice_offsets[ids[predicted] + 1]
                ):
                    last = max(last, top[choices[choice]])
                if last == _FREE:
                    wanting[predicted] = True
                else:
                    partners[last], top[ids[last]] = predicted - base, below[last - start]
                    free -= 1
            for index in range(start, end):
                top[ids[index]] = _FREE


@kernel
def _count(partners: Array, offsets: Array) -> Array:
    counts = np.zeros((2, len(offsets) - 1), np.int64)
    for text in range(len(offsets) - 1):
        previous = _FREE
        for index in range(offsets[text], offsets[text + 1]):
            linked = partners[index] != _FREE
            counts[0, text] += linked
            counts[1, text] += linked & ((previous == _FREE) | (partners[index] != previous + 1))
            previous = partners[index]
    return counts
