"""What Meteor's `-norm` does to lower-case tokens, as seen in the alignments that it prints."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from saiten.metrics.captions.meteor15.word_lists import abbreviations
from saiten.metrics.text.tokens import Tokens, number_words

_LETTERS = "a-zÀ-ÖØ-öø-ž\u0400-\u0527"
_PLAIN = str.maketrans({"`": "'", "‘": "'", "’": "'", "“": '"', "”": '"', "–": " - "})
_RULES = [
    (re.compile(pattern.replace("L", _LETTERS)), replacement)
    for pattern, replacement in (
        (r"''", '"'),
        (r"[^L0-9 .',-]|\.{2,}|(?<![0-9]),|,(?![0-9])", r" \g<0> "),
        (r"--", "-"),
        (r"([L0-9.])-([L0-9])", r"\1 \2"),
        (r"(?<=[L])'(?=[L])|(?<=[0-9])'(?=s)", " '"),
        (r"(?<![L0-9])(?<![L0-9] )'|'(?![L])", " ' "),
    )
]
_HAS_LETTER = re.compile(f"[{_LETTERS}]")
_OTHER, _WORD, _NUMBER = range(3)


def normalized(tokens: Tokens) -> Tokens:
    """Punctuation is split off, hyphens between words go, and u.s. becomes us."""
    tokens = tokens.refined(_numbered([_split(word) for word in tokens.words()]))
    # Whether a full stop is split off depends on the kind of token that follows it.
    words = tokens.words()
    following = np.array([_kind(word[0]) for word in words], np.uint32)[np.roll(tokens.ids, -1)]
    following[tokens.offsets[1:][tokens.lengths > 0] - 1] = _OTHER
    endings = [_with_stop(word, kind) for word in words for kind in (_OTHER, _WORD, _NUMBER)]
    return replace(tokens, ids=tokens.ids * np.uint32(3) + following).refined(_numbered(endings))


def _numbered(texts: list[str]) -> Tokens:
    return number_words(pa.array(texts, pa.large_string()))


def _split(word: str) -> str:
    if not (word.isascii() and word.isalnum()):
        word = word.translate(_PLAIN)
        for pattern, replacement in _RULES:
            word = pattern.sub(replacement, word)
    return word


def _kind(first: str) -> int:
    return _WORD if "a" <= first <= "z" else _NUMBER if "0" <= first <= "9" else _OTHER


def _with_stop(word: str, following: int) -> str:
    if word[-1] != "." or not word.strip("."):
        return word
    stem, (always, before_numbers) = word[:-1], abbreviations()
    if "." in stem and _HAS_LETTER.search(stem):
        return stem.replace(".", "")
    kept = following == _WORD or stem in always or (following == _NUMBER and stem in before_numbers)
    return word if kept else f"{stem} ."
