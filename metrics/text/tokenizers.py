"""The tokenizers, by the names that options use.

`13a`, `intl`, `zh`, `char`, `ja-mecab` and `none` give sacreBLEU's tokens, `ascii` rouge-score's,
and `ptb` those of the COCO caption tools.
"""

import string
from collections.abc import Callable, Iterable
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, text_buffers
from saiten.infra.platforms import Extra
from saiten.metrics.base.step import Options
from saiten.metrics.text import mecab, porter
from saiten.metrics.text.numbering import number_words
from saiten.metrics.text.splitting import (
    AFFIX,
    DASH,
    DIGIT,
    EDGE,
    LETTER,
    SINGLE,
    SPACE,
    STOP,
    characters,
    split,
)
from saiten.metrics.text.tokens import Tokens
from saiten.metrics.text.unicode import (
    CODE_POINTS,
    WHITE_SPACE,
    alphabet,
    code_points,
    holding_bytes,
    lower,
    rewrite,
)

FOR_LANGUAGE = {"ja": "ja-mecab", "zh": "zh"}
"""The usual tokenizers of languages that are written without spaces."""

# sacreBLEU means to name two blocks beyond U+FFFF, and in effect names U+2001 to U+2A6D.
_CHINESE = (
    *((0x2001, 0x2A6D), (0x2E80, 0x2FDF), (0x2FF0, 0x303F), (0x3100, 0x312F), (0x31A0, 0x31EF)),
    *((0x3200, 0x4DB5), (0x4E00, 0x9FBB), (0xF900, 0xFA2D), (0xFA30, 0xFA6A), (0xFA70, 0xFAD9)),
    *((0xFE10, 0xFE1F), (0xFE30, 0xFE4F), (0xFF00, 0xFFEF)),
)
_MARKUP = {"<skipped>": "", "-\n": "", "&quot;": '"', "&amp;": "&", "&lt;": "<", "&gt;": ">"}


class Tokenizer(Options):
    """Calling it turns an array of texts, none of them null, into `Tokens`."""

    name: str
    lowercase: bool = False
    stem: bool = False
    """Porter stems for the words of more than three characters, as in ROUGE."""

    def __call__(
        self, texts: pa.LargeStringArray, shared: Callable[[], Tokens] | None = None
    ) -> Tokens:
        """`shared` gives `stretches(texts)`, where another tokenizer may have found them."""
        if self.name in _WORD_BY_WORD:
            words = shared() if shared else stretches(texts)
            tokens = words.refined(_WORD_BY_WORD[self.name](self._cased(words.vocabulary)))
        else:
            tokens = _WHOLE[self.name](self._cased(texts))
        return tokens.mapped(_stem_if_long) if self.stem else tokens

    def extras(self) -> Iterable[Extra]:
        return [mecab.EXTRA] if self.name == "ja-mecab" else ()

    def conventions(self) -> dict[str, str]:
        """What is installed where it runs, and can change its tokens."""
        return {"dictionary": mecab.dictionary()} if self.name == "ja-mecab" else {}

    def _cased(self, texts: pa.LargeStringArray) -> pa.LargeStringArray:
        return lower(texts) if self.lowercase else texts


def stretches(texts: pa.LargeStringArray) -> Tokens:
    """What lies between blanks. Most tokenizers start from these."""
    return number_words(_trimmed(texts))


def _trimmed(texts: pa.LargeStringArray) -> pa.LargeStringArray:
    """Most texts end in a visible ASCII character, and then need no copy."""
    data, offsets = text_buffers(texts)
    ends = data.take(offsets[1:] - 1, mode="clip") if len(data) else data
    doubtful = texts.take(np.flatnonzero((ends <= ord(" ")) | (ends > 0x7F)))
    unchanged = pc.utf8_rtrim(doubtful, WHITE_SPACE).equals(doubtful)
    return texts if unchanged else pc.utf8_rtrim(texts, WHITE_SPACE)


def _stem_if_long(word: str) -> str:
    return porter.stem(word) if len(word) > 3 else word


def _by_roles(name: str, texts: pa.Array) -> Tokens:
    return split(texts, _roles(name))


def _mteval_13a(texts: pa.Array) -> Tokens:
    return split(rewrite(texts, holding_bytes(texts, b"<&\n"), _without_markup), _roles("13a"))


def _without_markup(texts: pa.Array) -> pa.Array:
    for markup, meaning in _MARKUP.items():  # in this order, so "&amp;lt;" ends as "<"
        texts = pc.replace_substring(texts, markup, meaning)
    return texts


def _penn_treebank(words: pa.Array) -> Tokens:
    from saiten.metrics.text import ptb  # compiling its patterns takes a while

    return number_words(ptb.segment(words))


@cache
def _roles(name: str) -> Array:
    """The role of every code point. Later assignments override earlier ones."""
    roles = np.full(CODE_POINTS, SPACE if name in ("ascii", "unicode") else LETTER, np.uint8)
    assign = partial(_assign, roles)
    match name:
        case "13a" | "zh":
            for first, last in _CHINESE if name == "zh" else ():
                roles[first : last + 1] = SINGLE
            assign(SINGLE, string.punctuation.replace("'", ""))
            assign(STOP, ".,")
            assign(DASH, "-")
            assign(DIGIT, string.digits)
        case "intl":
            assign(SINGLE, _matching(r"\p{S}"))
            assign(STOP, _matching(r"\p{P}"))
            assign(DIGIT, _matching(r"\p{N}"))
        case "chrf-words":
            assign(AFFIX, string.punctuation)
        case "ascii":
            assign(LETTER, string.ascii_lowercase + string.digits)
        case "unicode":
            assign(LETTER, _matching(r"\p{L}\p{M}\p{N}"))
            assign(SINGLE, _matching(r"\p{Han}\p{Hiragana}\p{Katakana}ーｰ"))
    if name != "char-and-space":
        assign(SPACE, WHITE_SPACE)
    return roles


def _assign(roles: Array, role: int, members: str) -> None:
    roles[code_points(members)] = role


def _matching(members: str) -> str:
    """The characters of a class, by `regex` as in sacreBLEU: Python's Unicode is older."""
    import regex

    return "".join(regex.findall(f"[{members}]+", alphabet()))


_Cut = Callable[[pa.Array], Tokens]

# No rule of these looks across a blank, so they see each distinct stretch between blanks once.
_WORD_BY_WORD: dict[str, _Cut] = {
    "13a": _mteval_13a,
    "ptb": _penn_treebank,
    **{name: partial(_by_roles, name) for name in ("none", "chrf-words", "ascii", "unicode")},
}
_WHOLE: dict[str, _Cut] = {
    "intl": lambda texts: split(_trimmed(texts), _roles("intl"), EDGE),
    "zh": lambda texts: split(pc.utf8_trim(texts, WHITE_SPACE), _roles("zh"), EDGE),
    "char": lambda texts: characters(texts, _roles("none")),
    "char-and-space": lambda texts: characters(texts, _roles("char-and-space")),
    "ja-mecab": lambda texts: Tokenizer(name="none")(mecab.segment(texts)),
}
