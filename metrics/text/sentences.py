"""Finds the sentences of a text, by its punctuation and a list of abbreviations."""

import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, text_buffers
from saiten.infra.jit import kernel
from saiten.metrics.text.unicode import rewrite

_TITLES = frozenset(
    """mr mrs ms messrs dr prof rev hon st mt ft gen col lt maj capt cmdr sgt cpl adm gov sen rep
    pres supt vs cf fig vol approx jan feb aug sep sept oct nov dec hr mme mlle sr sra bzw ca nr
    e.g i.e u.s u.k u.n z.b d.h""".split()  # noqa: SIM905
)
"""These stand before a name or a number, so that the next word's case tells nothing."""
_ABBREVIATIONS = frozenset("etc inc ltd corp co bros jr dept ave blvd rd al usw".split())  # noqa: SIM905
"""These may also end a sentence, and then a capital follows."""
_BEFORE_NUMBERS = frozenset(["no", "nos", "p", "pp"])

# Latin, Devanagari, Arabic, Armenian and Ethiopic marks need a space after them. Those of
# Japanese and Chinese do not.
_END = re.compile(
    r"""(?P<mark>[.!?…।؟۔։።。！？]) (?P<closers>['"’”»)\]」』）]*+) (?P<space>\s*+)
        (?=(?P<next>[^。！？]))""",
    re.VERBOSE,
)
_WIDE_MARKS = "。！？"
_AFTER_QUOTATION = "とっをがのはに"
"""The particles that tie a quotation into a Japanese sentence."""
_LAST_WORD = re.compile(r"[\w.'’]*")
_LONGEST_ABBREVIATION = 12
_INITIALS = re.compile(r"([^\W\d]\.)+[^\W\d]")


def one_sentence_a_line(texts: pa.LargeStringArray) -> pa.LargeStringArray:
    r"""A text that has lines already keeps them. Lower-case and tokenised text is split too.

    >>> texts = pa.array(["Dr. Li came. she left . No", "One. Two\nThree"], pa.large_string())
    >>> one_sentence_a_line(texts).to_pylist()
    ['Dr. Li came. \nshe left . \nNo', 'One. Two\nThree']
    """

    def split(some: pa.LargeStringArray) -> pa.LargeStringArray:
        return pa.array(list(map(_with_breaks, some.to_pylist())), pa.large_string())

    _, may_run_on = _scan(*text_buffers(texts))
    return rewrite(texts, may_run_on, split)


def line_breaks(texts: pa.LargeStringArray) -> tuple[Array, Array]:
    """Masks of the texts that have several lines, and of those with several sentences on one."""
    has_lines, runs_on = _scan(*text_buffers(texts))
    runs_on[runs_on] = [any(_starts(text)) for text in texts.filter(runs_on).to_pylist()]
    return has_lines, runs_on


def _with_breaks(text: str) -> str:
    bounds = [0, *_starts(text), len(text)]
    return "\n".join(text[start:end] for start, end in pairwise(bounds))


def _starts(text: str) -> Iterator[int]:
    """Where each sentence after the first begins."""
    return (match.end() for match in _END.finditer(text) if _ends_sentence(text, match))


def _ends_sentence(text: str, match: re.Match[str]) -> bool:
    mark, closers, space, following = match.groups()
    if mark in _WIDE_MARKS:
        return not (closers and following in _AFTER_QUOTATION)
    if not space:
        return False
    if mark == "." and not closers:
        backwards = text[max(match.start() - _LONGEST_ABBREVIATION, 0) : match.start()][::-1]
        return not _is_abbreviation(_LAST_WORD.findall(backwards)[0][::-1], following)
    goes_on = mark == "…" or (mark in "!?" and closers)  # as in: "Why?" he asked
    return not (goes_on and following.islower())


def _is_abbreviation(word: str, following: str) -> bool:
    """Whether the stop after this word ends no sentence, given the next word's first character."""
    lower = word.lower().lstrip("'’")
    if lower in _TITLES or (len(word) == 1 and word.isupper()):  # an initial, as in J. Smith
        return True
    if lower in _BEFORE_NUMBERS:
        return following.isdigit()
    if lower in _ABBREVIATIONS or lower.endswith(".") or _INITIALS.fullmatch(lower):
        return following.islower() or following.isdigit()
    return False


@kernel
def _scan(data: Array, offsets: Array) -> tuple[Array, Array]:
    """Masks of the texts with a line break between their ends, and of the others that may have
    a sentence's end there. In UTF-8, each mark beyond ASCII starts with a byte from D6 up.

    The loop over a text has no branch, and so takes many bytes at a time.
    """
    has_lines, may_run_on = np.zeros((2, len(offsets) - 1), np.bool_)
    for text in range(len(has_lines)):
        start, end = offsets[text], offsets[text + 1]
        while start < end and data[start] <= 0x20:
            start += 1
        while start < end and data[end - 1] <= 0x20:
            end -= 1
        breaks = marks = False
        for place in range(np.uint64(start), np.uint64(max(start, end - 1))):
            byte = data[place]
            breaks |= byte == 0x0A
            marks |= (byte == 0x2E) | (byte == 0x21) | (byte == 0x3F) | (byte >= 0xD6)
        has_lines[text], may_run_on[text] = breaks, marks and not breaks
    return has_lines, may_run_on
