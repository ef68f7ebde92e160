"""WordNet 3.0 as far as metrics need it: base forms, synsets and synonyms."""

from saiten.metrics.wordnet.lexicon import PartOfSpeech, WordNet, wordnet

__all__ = ["PartOfSpeech", "WordNet", "wordnet"]
