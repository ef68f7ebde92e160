"""The script that each text is written in, and whether spaces part its words."""

from enum import IntEnum
from functools import cache

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, text_buffers
from saiten.infra.jit import inlined, kernel
from saiten.metrics.text.unicode import CODE_POINTS, WHITE_SPACE, code_points, decode


class Script(IntEnum):
    NO_LETTERS = 0
    TERM = 1
    """A word or two in a script with spaces, or more among some Han or kana. Texts in any
    language have those: "NHK" is a Japanese answer."""
    SPACED = 2
    """Three words or more in a script with spaces, such as Latin or Cyrillic."""
    KOREAN = 3
    THAI = 4
    """Also Lao, Khmer and Burmese, which likewise have spaces only between phrases."""
    JAPANESE = 5
    CHINESE = 6
    HAN = 7
    """Characters that Japanese and Chinese share, with nothing that tells the two apart."""


class Spacing(IntEnum):
    """Of a script that is written without spaces between its words."""

    UNCLEAR = 0
    SPLIT = 1
    UNSPLIT = 2


# The classes of characters. Those from _HAN on are the letters of Japanese and Chinese.
_OTHER, _SPACE, _STOP, _LETTER, _HANGUL, _THAI, _HAN, _ONLY_ZH, _ONLY_JA, _KANA = range(10)

_BLOCKS = {
    _LETTER: ((0x41, 0x5A), (0x61, 0x7A), (0xC0, 0xD6), (0xD8, 0x1FFF), (0xFF21, 0xFF5A)),
    _HANGUL: ((0x1100, 0x11FF), (0x3130, 0x318F), (0xAC00, 0xD7FF)),
    _THAI: ((0x0E00, 0x0EFF), (0x1000, 0x109F), (0x1780, 0x17FF)),
    _HAN: ((0x3005, 0x3007), (0x30FC, 0x30FC), (0x3400, 0x9FFF), (0xF900, 0xFAFF)),
    _KANA: ((0x3041, 0x309F), (0x30A1, 0x30FA), (0xFF66, 0xFF9F)),
}
"""From Unicode's list of blocks. Later entries override earlier ones."""

_SENTENCE = 3
"""The fewest words that show a text's language, or that it has been split."""
_SPLIT_CJK, _UNSPLIT_CJK, _UNSPLIT_THAI = 3, 6, 8
"""Mean characters between spaces. Japanese and Chinese words have about two, and Thai ones
four. Phrases have over ten."""
_LONG_WORD = 4
"""So many Han or kana without any space are more likely a phrase than one word."""


def writing_of(texts: pa.LargeStringArray) -> tuple[Array, Array]:
    """Each text's `Script` and `Spacing`. No text may be null.

    >>> texts = pa.array(["Der Hund schläft.", "犬が寝る。", "狗 在 睡觉"], pa.large_string())
    >>> [(Script(script).name, Spacing(how).name) for script, how in zip(*writing_of(texts))]
    [('SPACED', 'UNCLEAR'), ('JAPANESE', 'UNSPLIT'), ('CHINESE', 'SPLIT')]
    """
    scripts, spacings = np.zeros((2, len(texts)), np.int8)
    data, offsets = text_buffers(texts)
    asian = np.flatnonzero(_classify_spaced(data, offsets, _classes(), scripts))
    _classify(data, offsets, asian, _classes(), scripts, spacings)
    return scripts, spacings


@cache
def _classes() -> Array:
    """The class of every code point.

    A Han character belongs to one language if only that language's national character sets have
    it: 们 is not in Shift JIS, and 駅 is in neither GB 2312 nor Big5.
    """
    classes = np.full(CODE_POINTS, _OTHER, np.uint8)
    for kind, blocks in _BLOCKS.items():
        for first, last in blocks:
            classes[first : last + 1] = kind
    han = "".join(map(chr, range(0x4E00, 0xA000)))
    japanese, simplified, traditional = (
        code_points(han.encode(codec, "ignore").decode(codec))
        for codec in ("cp932", "gb2312", "big5")
    )
    chinese = np.concatenate([simplified, traditional])
    classes[chinese] = _ONLY_ZH
    classes[japanese] = np.where(classes[japanese] == _ONLY_ZH, _HAN, _ONLY_JA)
    classes[code_points("。，！？")] = _STOP
    classes[code_points(WHITE_SPACE)] = _SPACE
    return classes


@kernel
def _classify_spaced(data: Array, offsets: Array, classes: Array, scripts: Array) -> Array:
    """Most texts show their script in their first words. Returns a mask of the others."""
    asian = np.zeros(len(scripts), np.bool_)
    any_asian = _may_be_asian(data, offsets[0], offsets[-1])
    for text in range(len(scripts)):
        position, end = offsets[text], offsets[text + 1]
        if any_asian and _may_be_asian(data, position, end):
            asian[text] = True
            continue
        words, in_word = 0, False
        while position < end and words < _SENTENCE:
            code, position = int(np.int64(data[np.uint64(position)])), position + 1
            if code >= 0x80:
                code, position = decode(data, position - 1, end)
            kind = classes[np.uint64(code)]
            words += (kind == _LETTER) & (not in_word)
            in_word = (in_word | (kind == _LETTER)) & (kind != _SPACE)
        few = Script.TERM if words else Script.NO_LETTERS
        scripts[text] = Script.SPACED if words == _SENTENCE else few
    return asian


@kernel
def _classify(
    data: Array, offsets: Array, texts: Array, classes: Array, scripts: Array, spacings: Array
) -> None:
    counts = np.zeros(_KANA + 1, np.int64)
    for text in texts:
        position, end = offsets[text], offsets[text + 1]
        counts[:] = 0
        # Of the stretches between spaces, `words` have letters of a spaced script and `runs` have
        # those of an unspaced one. `gaps` counts the spaces between two of the latter letters.
        words = runs = gaps = 0
        in_word = in_run = after_unspaced = False
        while position < end:
            code, position = decode(data, position, end)
            kind = classes[np.uint64(code)]
            counts[kind] += 1
            if kind == _SPACE:
                in_word = in_run = False
                continue
            if kind == _LETTER:
                words, in_word = words + (not in_word), True
            elif kind >= _THAI:
                gaps += after_unspaced and not in_run
                runs, in_run = runs + (not in_run), True
            after_unspaced = kind >= _THAI
        cjk = counts[_HAN] + counts[_ONLY_ZH] + counts[_ONLY_JA] + counts[_KANA]
        scripts[text] = script = _script(counts, cjk, words)
        if script == Script.THAI:
            unsplit = counts[_THAI] > _UNSPLIT_THAI * runs
            spacings[text] = _spacing(unsplit, True, gaps)
        elif script >= Script.JAPANESE:
            unsplit = cjk > _UNSPLIT_CJK * runs or (runs == 1 and cjk >= _LONG_WORD)
            spacings[text] = _spacing(unsplit, cjk <= _SPLIT_CJK * runs, gaps)


@inlined
def _may_be_asian(data: Array, start: int, end: int) -> bool:
    """In UTF-8 those scripts' letters start with a byte from E0 to EF, but never with E2, as
    dashes and curly quotes do. The loop has no branch, and so takes many bytes at a time."""
    found = False
    for index in range(np.uint64(start), np.uint64(end)):
        found |= (data[index] >> 4 == 0xE) & (data[index] != 0xE2)
    return found


@inlined
def _script(counts: Array, cjk: int, words: int) -> Script:
    """A Han, kana or Hangul character weighs as much as a word, and so do three Thai ones."""
    if counts[_HANGUL] >= max(cjk, words, 1):
        return Script.KOREAN
    if counts[_THAI] >= max(3 * cjk, 3 * words, 1):
        return Script.THAI
    if cjk >= max(words, 1):
        return _japanese_or_chinese(counts, cjk)
    if words >= _SENTENCE and not cjk:
        return Script.SPACED
    return Script.TERM if words else Script.NO_LETTERS


@inlined
def _japanese_or_chinese(counts: Array, cjk: int) -> Script:
    """Japanese prose is over half kana, so a tenth is ample, and a sentence is never without."""
    if 10 * counts[_KANA] >= cjk:
        return Script.JAPANESE
    if counts[_ONLY_ZH] > counts[_ONLY_JA]:
        return Script.CHINESE
    if counts[_KANA] or counts[_ONLY_JA]:
        return Script.JAPANESE
    return Script.CHINESE if counts[_STOP] and cjk > _LONG_WORD else Script.HAN


@inlined
def _spacing(unsplit: bool, short_runs: bool, gaps: int) -> Spacing:
    if unsplit:
        return Spacing.UNSPLIT
    return Spacing.SPLIT if short_runs and gaps + 1 >= _SENTENCE else Spacing.UNCLEAR
