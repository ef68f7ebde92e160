"""Text that looks the same and is spelled differently: finding it, and `--normalize`."""

import unicodedata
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
    to_numpy,
)
from saiten.infra.jit import kernel

_PRECOMPOSED, _COMBINING = 1, 2
_MARKS = (range(0x300, 0x340), range(0x3099, 0x309B), range(0x1161, 0x1176))
"""Accents, kana's voicing marks and Hangul's vowels. The marks of Indic scripts and Arabic are left
out, because well-kept text of those scripts is often in no normal form."""
_CODE_POINTS = 0xD800
"""The last precomposed letters in common use are Hangul's syllables, which end below this."""


def normalized(values: pa.Array, form: str | None) -> pa.Array:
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

    classes = np.zeros(_CODE_POINTS, np.uint8)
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
        text = data[offsets[row] : offsets[row + 1]]
        bits = 0
        for at in range(len(text)):  # this loop is vectorised, and rules out ASCII
            bits |= text[at]
        for at in range(len(text) - 1 if bits & 0x80 else 0):
            if 0xC0 <= text[at] < 0xE0:
                found[row] |= classes[(text[at] & 0x1F) << 6 | text[at + 1] & 0x3F]
            elif 0xE0 <= text[at] < 0xEE and at + 2 < len(text):
                code = (text[at] & 0xF) << 12 | (text[at + 1] & 0x3F) << 6 | text[at + 2] & 0x3F
                found[row] |= classes[code]
    return found
