"""The tokenizers, by the names that options use.

`13a`, `intl`, `zh`, `char`, `ja-mecab` and `none` give sacreBLEU's tokens, `ascii` rouge-score's,
and `ptb` those of the COCO caption tools. Most are a table with a role for each character, by
which `split` cuts the texts.
"""

import string
from collections.abc import Callable, Iterable
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, text_buffers
from saiten.infra.jit import kernel
from saiten.infra.platforms import Extra
from saiten.metrics.base.statistic import Options
from saiten.metrics.text import mecab, porter
from saiten.metrics.text.tokens import Tokens, number_words, pooled
from saiten.metrics.text.unicode import (
    CODE_POINTS,
    WHITE_SPACE,
    alphabet,
    code_points,
    decode,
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

# The roles of characters.
LETTER = 0
"""A run of letters and digits is a token."""
DIGIT = 1
SPACE = 2
"""Separates tokens, and is dropped."""
SINGLE = 3
"""A token by itself. Each later role acts as this or as a letter, by its neighbours."""
STOP = 4
"""Stays inside a number: 3.14."""
DASH = 5
"""Single after a digit: 1990-91, but not well-known."""
AFFIX = 6
"""Single at the end of a word, or else at its start."""
EDGE = 7
"""What lies beyond a text that its tokenizer does not pad with spaces."""

_BLANK = ord(" ")


class Tokenizer(Options):
    """Calling it turns an array of texts, none of them null, into `Tokens`."""

    name: str
    lowercase: bool = False
    stem: bool = False
    """Porter stems for the words of more than three characters, as in ROUGE."""

    def __call__(
        self, texts: pa.LargeStringArray, shared: Callable[[], Tokens] | None = None
    ) -> Tokens:
        """`shared` gives `split_on_spaces(texts)`, which another tokenizer may have computed."""
        if self.name in _WORD_BY_WORD:
            words = shared() if shared else split_on_spaces(texts)
            tokens = words.refined(_WORD_BY_WORD[self.name](self._cased(words.vocabulary)))
        else:
            tokens = _WHOLE[self.name](self._cased(texts))
        return tokens.mapped(_stem_if_long) if self.stem else tokens

    def extras(self) -> Iterable[Extra]:
        return [mecab.EXTRA] if self.name == "ja-mecab" else ()

    def conventions(self) -> dict[str, str]:
        """For the signature: the installed data that can change the tokens."""
        return {"dictionary": mecab.dictionary()} if self.name == "ja-mecab" else {}

    def _cased(self, texts: pa.LargeStringArray) -> pa.LargeStringArray:
        return lower(texts) if self.lowercase else texts


def split_on_spaces(texts: pa.LargeStringArray) -> Tokens:
    """The words between blanks, which most tokenizers then split further."""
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


def split(texts: pa.LargeStringArray, roles: Array, beyond: int = SPACE) -> Tokens:
    """`roles` has an entry for each code point, and `beyond` is the role around each text."""
    data, bounds = text_buffers(texts)
    spaced = np.empty(2 * (bounds[-1] - bounds[0]), np.uint8)
    offsets = np.zeros(len(bounds), np.int64)
    _insert_blanks(data, bounds, roles, beyond, spaced, offsets)
    buffers = pa.py_buffer(offsets), pa.py_buffer(spaced)
    return number_words(pa.LargeStringArray.from_buffers(len(texts), *buffers))


def characters(texts: pa.LargeStringArray, roles: Array) -> Tokens:
    """A token for each character that is no `SPACE`. Its id is its code point."""
    data, bounds = text_buffers(texts)
    ids, offsets = pooled(bounds[-1] - bounds[0], np.uint32), np.zeros(len(bounds), np.int64)
    _decode_all(data, bounds, roles, ids, offsets)
    ids = ids[: offsets[-1]]
    return Tokens(ids, offsets, int(ids.max(initial=0)) + 1)


@kernel
def _decode_all(data: Array, bounds: Array, roles: Array, ids: Array, offsets: Array) -> None:
    count = np.uint64(0)
    for text in range(len(bounds) - 1):
        position, end = bounds[text], bounds[text + 1]
        while position < end:
            code, position = decode(data, position, end)
            ids[count] = code
            count += np.uint64(roles[np.uint64(code)] != SPACE)
        offsets[text + 1] = count


@kernel
def _insert_blanks(
    data: Array, bounds: Array, roles: Array, beyond: int, spaced: Array, offsets: Array
) -> None:
    count = 0
    for text in range(len(bounds) - 1):
        position, end = bounds[text], bounds[text + 1]
        before, previous = beyond, SPACE  # the last character's role, as listed and in effect
        while position < end:
            code, after = decode(data, position, end)
            listed = role = int(roles[code])
            if role > SINGLE:
                role = (
                    SINGLE if _is_single(role, before, data, after, end, roles, beyond) else LETTER
                )
                if listed == STOP and before != DIGIT and before != EDGE:
                    listed = EDGE
            if previous != SPACE and max(previous, role) > DIGIT:
                spaced[count] = _BLANK
                count += 1
            while role != SPACE and position < after:
                spaced[count] = data[position]
                count, position = count + 1, position + 1
            before, previous, position = listed, role, after
        offsets[text + 1] = count


@kernel
def _is_single(
    role: int, before: int, data: Array, position: int, end: int, roles: Array, beyond: int
) -> bool:
    """Whether a character that ends at `position` is a token by itself.

    mteval cuts out a stop that follows a non-digit, then one that precedes a non-digit. Matches
    of the first pattern never overlap, so a stop that it took counts as an `EDGE` for the next.
    """
    following = roles[decode(data, position, end)[0]] if position < end else beyond
    if role == STOP:
        return (before != DIGIT and before != EDGE) or (following != DIGIT and following != EDGE)
    if role == DASH:
        return before == DIGIT
    if following == SPACE or before != SPACE:
        return following == SPACE
    last = following
    while position < end and following != SPACE:
        code, position = decode(data, position, end)
        following = roles[code]
        last = last if following == SPACE else following
    return last != AFFIX


_Cut = Callable[[pa.Array], Tokens]

# No rule of these looks across a blank, so they see each distinct word only once.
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
