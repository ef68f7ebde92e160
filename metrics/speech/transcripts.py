"""What is ignored in a transcript, and how the rest is split into jiwer's words or characters."""

from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.metrics.buffers import Array, offsets_of, to_numpy
from saiten.metrics.text.splitting import LETTER, SPACE, split
from saiten.metrics.text.tokenizers import Tokenizer
from saiten.metrics.text.tokens import Tokens
from saiten.metrics.text.unicode import CODE_POINTS, WHITE_SPACE, lower

CHARACTERS = "char-and-space"
_BLANK = f"[{WHITE_SPACE}]"


class TranscriptTokenizer(Tokenizer):
    ignore_punctuation: bool = False

    def __call__(self, texts: pa.LargeStringArray) -> Tokens:
        texts = simplified(texts, self.lowercase, self.ignore_punctuation)
        texts = pc.utf8_trim(texts, WHITE_SPACE)
        return _words(texts) if self.name == "none" else Tokenizer(name=self.name)(texts)


def simplified(texts: pa.Array, ignore_case: bool, ignore_punctuation: bool) -> pa.Array:
    """Punctuation is deleted, not replaced by a space, so "it's" becomes "its"."""
    texts = lower(texts) if ignore_case else texts
    return pc.replace_substring_regex(texts, r"\p{P}+", "") if ignore_punctuation else texts


def single_spaced(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(pc.utf8_trim(texts, WHITE_SPACE), f"{_BLANK}+", " ")


def with_joined_words(tokens: Tokens) -> Array:
    """A mask of the texts in which white space stands inside a word."""
    joined = _holding_blanks(tokens)
    if not joined.any():
        return np.zeros(len(tokens.lengths), np.bool_)
    return np.diff(offsets_of(joined[tokens.ids])[tokens.offsets]) > 0


def _words(texts: pa.Array) -> Tokens:
    """jiwer splits at a space or a run of white space, but not at a lone tab or line break."""
    tokens = split(texts, _only_spaces())
    if _holding_blanks(tokens).any():
        tokens = split(pc.replace_substring_regex(texts, f"{_BLANK}{{2,}}", " "), _only_spaces())
    return tokens


def _holding_blanks(tokens: Tokens) -> Array:
    return to_numpy(pc.match_substring_regex(tokens.vocabulary, _BLANK))


@cache
def _only_spaces() -> Array:
    roles = np.full(CODE_POINTS, LETTER, np.uint8)
    roles[ord(" ")] = SPACE
    return roles
