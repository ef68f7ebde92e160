"""Characters in Arrow's UTF-8 buffers: white space and lower case as Python sees them, and the
normal forms of Unicode, in which text that looks the same is encoded differently.
"""

import unicodedata
from collections.abc import Callable
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import (
    Array,
    is_list,
    is_text,
    list_buffers,
    text_buffers,
    text_bytes,
    to_numpy,
)
from saiten.infra.jit import inlined, kernel

CODE_POINTS = 0x110000
WHITE_SPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))
"""What `str.split` splits on. Unlike Unicode's own list it includes U+001C to U+001F."""

_CASED = 0x20000
"""No character from here on has a case."""
_IRREGULAR = -1


def code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def alphabet(size: int = CODE_POINTS) -> str:
    """The text whose character i is code point i."""
    return np.arange(size, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


@kernel
def decode(data: Array, position: int, end: int) -> tuple[int, int]:
    """The code point at `position`, and where the next starts. Broken UTF-8 stays in bounds."""
    code, size = np.int64(data[np.uint64(position)]), 1
    if code >= 0xC0:
        size = min(2 + int(code >= 0xE0) + int(code >= 0xF0), end - position)
        code &= 0x7F >> size
        for index in range(position + 1, position + size):
            code = code << 6 | data[np.uint64(index)] & 0x3F
    return min(int(code), CODE_POINTS - 1), position + size


def rewrite(texts: pa.Array, chosen: Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """`texts`, with `change` applied to the few that the mask has chosen."""
    if not chosen.any():
        return texts
    return pc.replace_with_mask(texts, pa.array(chosen), change(texts.filter(chosen)))


@kernel
def holds_between(data: Array, low: int, high: int) -> bool:
    """Whether a byte is between these two. It has no branch, and so takes many at a time."""
    seen, first, span = False, np.uint8(low), np.uint8(high - low)
    for index in range(len(data)):
        seen |= bool(np.uint8(data[index] - first) <= span)
    return seen


def holding_bytes(texts: pa.Array, wanted: bytes) -> Array:
    """A mask of the texts that hold any of these bytes."""
    data, offsets = text_buffers(texts)
    found = np.zeros(len(offsets) + 1, np.bool_)
    for byte in wanted:
        found[np.searchsorted(offsets, np.flatnonzero(data == byte), "right")] = True
    return found[1:-1]


def lower(texts: pa.LargeStringArray) -> pa.LargeStringArray:
    """`str.lower` of each text. Arrow's and Polars' differ from it, as their Unicode does."""
    data, offsets = text_buffers(texts)
    lowered, irregular = data.copy(), np.zeros(len(texts), np.bool_)
    _lower_in_place(data, offsets, _lower_case(), lowered, irregular)
    buffers = pa.py_buffer(offsets), pa.py_buffer(lowered)
    return rewrite(pa.LargeStringArray.from_buffers(len(texts), *buffers), irregular, _ask_python)


def _ask_python(texts: pa.Array) -> pa.Array:
    return pa.array([text.lower() for text in texts.to_pylist()], pa.large_string())


@cache
def _lower_case() -> Array:
    """Each code point's lower case, unless that depends on context (Σ) or differs in size (İ)."""
    upper = np.arange(_CASED)
    table = code_points(alphabet(_CASED).replace("İ", "i").lower()).astype(np.int32)
    sizes = [0x80, 0x800, 0x10000]
    table[np.digitize(upper, sizes) != np.digitize(table, sizes)] = _IRREGULAR
    table[ord("Σ")] = _IRREGULAR
    return table


@kernel
def _lower_in_place(
    data: Array, offsets: Array, table: Array, lowered: Array, irregular: Array
) -> None:
    """Every character keeps its offset. Texts with an irregular one are left half done."""
    for text in range(len(irregular)):
        start, end = offsets[text], offsets[text + 1]
        while start < end:
            code, after = decode(data, start, end)
            if code < _CASED and table[code] != code:
                if table[code] == _IRREGULAR:
                    irregular[text] = True
                else:
                    _flip(lowered, after, code ^ table[code])
            start = after


@inlined
def _flip(data: Array, after: int, bits: int) -> None:
    """Flip bits of the character that ends before `after`. Each of its bytes holds six."""
    while bits:
        after -= 1
        data[after] ^= bits & 0x3F
        bits >>= 6


def mostly_unspaced(texts: pa.LargeStringArray) -> Array:
    """A mask of the texts that are mostly Chinese or Japanese characters."""
    if not holds_between(text_bytes(texts), 0xE3, 0xE9):
        return np.zeros(len(texts), np.bool_)
    return _mostly_unspaced(*text_buffers(texts))


@kernel
def _mostly_unspaced(data: Array, offsets: Array) -> Array:
    """Kana and the usual Han lie in U+3000 to U+9FFF, whose first bytes are E3 to E9."""
    found = np.empty(len(offsets) - 1, np.bool_)
    for text in range(len(found)):
        unspaced = characters = 0
        for index in range(np.uint64(offsets[text]), np.uint64(offsets[text + 1])):
            unspaced += (data[index] >= 0xE3) & (data[index] <= 0xE9)
            characters += data[index] & 0xC0 != 0x80
        found[text] = 2 * unspaced > characters
    return found


_PRECOMPOSED, _COMBINING = 1, 2
_MARKS = (range(0x300, 0x340), range(0x3099, 0x309B), range(0x1161, 0x1176))
"""Accents, kana's voicing marks and Hangul's vowels. The marks of Indic scripts and Arabic are left
out, because well-kept text of those scripts is often in no normal form."""
_CLASSIFIED = 0xD800
"""The last precomposed letters in common use are Hangul's syllables, which end below this."""


def normalized(values: pa.Array, form: str | None) -> pa.Array:
    """Texts, or lists of them, in the normal form that `--normalize` names."""
    if form and is_list(values.type):
        items, offsets = list_buffers(values)
        return pa.LargeListArray.from_arrays(
            offsets, normalized(items, form), mask=values.is_null()
        )
    return pc.utf8_normalize(values, form.upper()) if form and is_text(values.type) else values


def unicode_forms(texts: pa.LargeStringArray) -> tuple[Array, Array]:
    """Masks of the texts that hold a precomposed letter, and of those that hold a decomposed one.

    >>> unicode_forms(pa.array(["bar", "b\\u00e4r", "ba\\u0308r"], pa.large_string()))
    (array([False,  True, False]), array([False, False,  True]))
    """
    data, offsets = text_buffers(texts)
    if data.max(initial=0) < 0x80:
        return np.zeros(len(texts), bool), np.zeros(len(texts), bool)
    found = _characters_in(data, offsets, _character_classes())
    decomposed = found & _COMBINING > 0
    if decomposed.any():  # some letters have no precomposed form
        suspects = texts.filter(decomposed)
        changed = pc.not_equal(suspects, pc.utf8_normalize(suspects, "NFC"))
        decomposed[decomposed] = to_numpy(changed.fill_null(False))
    return found & _PRECOMPOSED > 0, decomposed


@cache
def _character_classes() -> Array:
    def is_precomposed(code: int) -> bool:
        return not unicodedata.is_normalized("NFD", chr(code))

    classes = np.zeros(_CLASSIFIED, np.uint8)
    classes[list(filter(is_precomposed, range(0x3400)))] = _PRECOMPOSED  # then come ideographs
    classes[0xAC00:0xD7A4] = _PRECOMPOSED  # Hangul's syllables
    for marks in _MARKS:
        classes[marks.start : marks.stop] = _COMBINING
    return classes


@kernel
def _characters_in(data: Array, offsets: Array, classes: Array) -> Array:
    """For each text in UTF-8, the union of its characters' classes."""
    found = np.zeros(len(offsets) - 1, np.uint8)
    for row in range(len(found)):
        start, end = np.uint64(offsets[row]), np.uint64(offsets[row + 1])
        bits = np.uint8(0)
        for at in range(start, end):  # this loop is vectorised, and rules out ASCII
            bits |= data[at]
        for at in range(start, end if bits & 0x80 else start):
            if data[at] >= 0xC0:
                code, _ = decode(data, int(np.int64(at)), offsets[row + 1])
                found[row] |= classes[code] if code < len(classes) else 0
    return found
