"""Look words up in the tables that `build` derives from WordNet 3.0.

Synsets equal NLTK's, whose morphology differs from Princeton's `morphy`: an ending is removed
once only, and a listed irregular form is not tried against the endings at all.
"""

import functools
from itertools import count
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

PartOfSpeech = Literal["noun", "verb", "adj", "adv"]
PARTS_OF_SPEECH: tuple[PartOfSpeech, ...] = ("noun", "verb", "adj", "adv")
DATA = Path(__file__).parent / "data"

# Each inflected ending, and what may stand in its place in the base form.
_ENDINGS = {
    "noun": "s: ses:s ves:f xes:x zes:z ches:ch shes:sh men:man ies:y",
    "verb": "s: ies:y es:e es: ed:e ed: ing:e ing:",
    "adj": "er: est: er:e est:e",
    "adv": "",
}
_RULES = {part: [rule.split(":") for rule in rules.split()] for part, rules in _ENDINGS.items()}
_INFLECTED = {part: tuple(end for end, _ in rules) for part, rules in _RULES.items()}


class WordNet:
    """A sense is a name in a synset. Senses are sorted by lower-cased name, commonest first.

    A look-up takes some microseconds, so callers make one per distinct word.

    >>> sorted(wordnet().synonyms("Sofas"))
    ['couch', 'lounge', 'sofa']
    >>> wordnet().base_forms("geese", "noun")
    ['goose']
    """

    def __init__(self, senses: pa.Table, irregular: pa.Table) -> None:
        self._names: tuple[str, ...] = tuple(senses["name"].to_pylist())
        self._parts = senses["part"].to_numpy().tobytes()
        synsets = senses["synset"].to_numpy()
        self._synsets = synsets.data  # a memoryview gives plain integers, and quickly
        self._beings = senses["being"].to_numpy()
        self._by_synset = np.argsort(synsets, kind="stable").data
        self._synset_starts = np.append(0, np.cumsum(np.bincount(synsets))).data
        entries = pc.run_end_encode(pc.ascii_lower(senses["name"].combine_chunks()))
        self._entry_numbers = dict(zip(entries.values.to_pylist(), count()))
        self._entry_starts = np.append(0, entries.run_ends.to_numpy()).data
        self._irregular = {
            (row["form"], PARTS_OF_SPEECH[row["part"]]): row["bases"]
            for row in irregular.to_pylist()
        }

    def base_forms(self, word: str, part: PartOfSpeech) -> list[str]:
        """The entries that a word may be a form of, itself first. Case is ignored."""
        return [form for form in self._candidates(word.lower(), part) if self._senses(form, part)]

    def synsets(self, word: str, part: PartOfSpeech | None = None) -> list[int]:
        """The synsets of all the word's base forms, once each, in the order of NLTK's `synsets`.

        Words of a phrase are joined by `_`. The numbers are this table's own.
        """
        word = word.lower()
        numbers = [
            self._synsets[sense]
            for each in ([part] if part else PARTS_OF_SPEECH)
            for form in self._candidates(word, each)
            if form in self._entry_numbers
            for sense in self._senses(form, each)
        ]
        return list(dict.fromkeys(numbers))

    def loose_synsets(self, word: str) -> set[int]:
        """The synsets that the official SPICE scorer gives a word, in every part of speech."""
        forms = self.loose_forms(word)
        return {self._synsets[sense] for form in forms for sense in self._entry(form)}

    def loose_forms(self, word: str) -> list[str]:
        """A lower-case word and its stem, as Meteor 1.5 and SPICE look them up.

        The stem is the first entry that any ending leads to, so that "skier" gives "ski".
        """
        stems = [base for part in PARTS_OF_SPEECH for base in self._irregular.get((word, part), ())]
        if not stems and len(word) > 2 and not word.endswith("ss"):
            regular = (form for part in PARTS_OF_SPEECH for form in _without_endings(word, part))
            stems = list(filter(self._entry, regular))[:1]
        return [word, *stems]

    def lemma_names(self, synset: int) -> list[str]:
        """A synset's names in alphabetical order, with their capitals and underscores."""
        start, stop = self._synset_starts[synset : synset + 2]
        return [self._names[sense] for sense in self._by_synset[start:stop]]

    def synonyms(self, word: str) -> set[str]:
        """The one-word names of the word's synsets: what METEOR lets it match, besides itself.

        Names keep their capitals, so that "Canis" matches no lower-cased token, as in NLTK.
        """
        synsets = map(self.lemma_names, self.synsets(word))
        return {name for names in synsets for name in names if "_" not in name}

    def is_being(self, noun: str) -> bool:
        """Whether a common noun, in its base form, most often means a person or an animal."""
        common = [sense for sense in self._senses(noun, "noun") if self._names[sense] == noun]
        return bool(common and self._beings[common[0]])

    def _candidates(self, word: str, part: PartOfSpeech) -> list[str]:
        bases = self._irregular.get((word, part)) or _without_endings(word, part)
        return list(dict.fromkeys([word, *bases])) if bases else [word]

    def _senses(self, form: str, part: PartOfSpeech) -> list[int]:
        code = PARTS_OF_SPEECH.index(part)
        return [sense for sense in self._entry(form) if self._parts[sense] == code]

    def _entry(self, form: str) -> range:
        if (number := self._entry_numbers.get(form)) is None:
            return range(0)
        return range(self._entry_starts[number], self._entry_starts[number + 1])


def _without_endings(word: str, part: PartOfSpeech) -> list[str]:
    if not word.endswith(_INFLECTED[part]):
        return []
    return [word.removesuffix(end) + base for end, base in _RULES[part] if word.endswith(end)]


@functools.cache
def wordnet() -> WordNet:
    """The shipped tables, read once in a process."""
    senses, irregular = (
        pq.ParquetFile(DATA / f"{name}.parquet").read() for name in ("senses", "irregular")
    )
    return WordNet(senses, irregular)
