"""Every way in which words of a reference could match words of its prediction."""

from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from saiten.infra.buffers import Array, offsets_of
from saiten.infra.jit import inlined, kernel
from saiten.metrics.captions.meteor15.paraphrases import Paraphrases, paraphrases_for
from saiten.metrics.captions.meteor15.word_lists import synset_numbers
from saiten.metrics.text.tokens import Tokens
from saiten.metrics.wordnet.lexicon import wordnet

EXACT, STEM, SYNONYM, PARAPHRASE = range(4)


class Lexicon(NamedTuple):
    """What is known of each token id."""

    stems: Array
    synsets: Array
    """Those of id i, in order, are `synsets[synset_offsets[i]:synset_offsets[i + 1]]`."""
    synset_offsets: Array
    numbers: Array
    """Its number in the table of paraphrases, or -1."""
    table: Paraphrases


def look_up(tokens: Tokens) -> Lexicon:
    words = tokens.words()
    stems = np.unique([_stem(word) for word in words], return_inverse=True)[1]
    synsets = [_synsets(word) for word in words]
    offsets = offsets_of(np.array([len(of_word) for of_word in synsets], np.int64))
    table, numbers = paraphrases_for(tokens.vocabulary)
    return Lexicon(stems, np.fromiter(chain(*synsets), np.int64), offsets, numbers, table)


@lru_cache(1 << 17)
def _stem(word: str) -> str:
    from snowballstemmer.english_stemmer import EnglishStemmer

    return EnglishStemmer().stemWord(word)


@lru_cache(1 << 17)
def _synsets(word: str) -> tuple[int, ...]:
    listed = (synset_numbers().get(form, "").split() for form in wordnet().loose_forms(word))
    return tuple(sorted(set(map(int, chain(*listed)))))


@kernel
def find_phrases(words: Array, lexicon: Lexicon) -> list[tuple[int, int, int]]:
    """The start, length and node of each phrase of the text that the table has, in order."""
    edges, phrases = lexicon.table.edges, []
    for start in range(len(words)):
        node = 0
        for end in range(start, len(words)):
            number = lexicon.numbers[words[end]]
            node = 1 + _find(edges, 0, len(edges), node << 32 | number) if number >= 0 else 0
            if not node:
                break
            phrases.append((start, end + 1 - start, node))
    return phrases


@kernel
def find_matches(
    prediction: Array,
    predicted_phrases: list[tuple[int, int, int]],
    reference: Array,
    lexicon: Lexicon,
) -> list[tuple[int, int, int, int, int]]:
    """In the order of their start in the reference, and then of their stage."""
    stems, (_, offsets, partners) = lexicon.stems, lexicon.table
    phrases, matches, first = find_phrases(reference, lexicon), [], 0
    for start, word in enumerate(reference):
        for stage in range(PARAPHRASE):
            for predicted_start, other in enumerate(prediction):
                if stage == EXACT or word == other:
                    alike = stage == EXACT and word == other
                elif stage == STEM:
                    alike = stems[word] == stems[other]
                else:
                    alike = _share_a_synset(lexicon.synsets, lexicon.synset_offsets, word, other)
                if alike:
                    matches.append((start, 1, predicted_start, 1, stage))
        stop = first
        while stop < len(phrases) and phrases[stop][0] == start:
            stop += 1
        # The table has a direction, and a pair that it lists both ways is two matches.
        for index in range(first, stop):
            _, length, node = phrases[index]
            for predicted_start, predicted_length, other in predicted_phrases:
                if _find(partners, offsets[node], offsets[node + 1], other) >= 0:
                    matches.append((start, length, predicted_start, predicted_length, PARAPHRASE))
        for predicted_start, predicted_length, other in predicted_phrases:
            for index in range(first, stop):
                _, length, node = phrases[index]
                if _find(partners, offsets[other], offsets[other + 1], node) >= 0:
                    matches.append((start, length, predicted_start, predicted_length, PARAPHRASE))
        first = stop
    return matches


@inlined
def _share_a_synset(synsets: Array, offsets: Array, word: int, other: int) -> bool:
    one, two = offsets[word], offsets[other]
    while one < offsets[word + 1] and two < offsets[other + 1] and synsets[one] != synsets[two]:
        lower = synsets[one] < synsets[two]
        one, two = one + lower, two + (not lower)
    return one < offsets[word + 1] and two < offsets[other + 1]


@inlined
def _find(values: Array, start: int, stop: int, wanted: int) -> int:
    """Its index in the sorted `values[start:stop]`, or -1."""
    low, size = np.int64(start), np.int64(stop - start)
    while size > 1:
        half = size >> 1
        low, size = low + half * (values[np.uint64(low + half)] <= wanted), size - half
    return low if size and values[low] == wanted else -1  # type: ignore[return-value]
