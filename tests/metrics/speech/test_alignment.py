import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein

from saiten.metrics.speech.alignment import count_edits
from saiten.metrics.text.tokens import Pairs, Tokens


def edits(reference, hypothesis):
    ids = np.array([*hypothesis, *reference], np.uint32)
    tokens = Tokens(ids, np.array([0, len(hypothesis), len(ids)]), int(ids.max(initial=0)) + 1)
    return tuple(count_edits(Pairs(tokens, np.array([1, 2])))[:, 0])


def garbled(tokens, rate, vocabulary, random):
    kept = [token for token in tokens if random.random() > rate]
    for _ in range(random.binomial(len(tokens), rate)):
        kept.insert(random.integers(len(kept) + 1), int(random.integers(vocabulary)))
    return kept


@pytest.mark.parametrize("length", [0, 1, 7, 63, 64, 65, 128, 129, 300, 1000])
@pytest.mark.parametrize("vocabulary", [2, 30])
def test_splits_the_errors_as_jiwers_aligner_does(length, vocabulary):
    random = np.random.default_rng(length)
    for rate in (0.02, 0.2, 0.5, 1) * 5:
        first = random.integers(vocabulary, size=length).tolist()
        second = garbled(first, rate, vocabulary, random)[: random.integers(2 * length + 1)]
        for pair in ((first, second), (second, first)):
            tags = [edit.tag for edit in Levenshtein.editops(*pair)]
            assert edits(*pair) == tuple(map(tags.count, ("replace", "delete", "insert")))


@pytest.mark.parametrize("shift", [127, 128, 129, 130, 200, 1500])
def test_finds_an_alignment_far_from_the_diagonal(shift):
    assert edits(range(5000), range(shift, 5000 + shift)) == (0, shift, shift)
    assert edits(range(shift, 5000 + shift), range(5000)) == (0, shift, shift)
