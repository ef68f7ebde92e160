"""Tells a sentence, such as a language model's apology, from the name of a class."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
"""Thai, Lao, kana and Han, of which about three characters make a word."""
_WORD = re.compile(rf"[{_UNSPACED}]{{1,3}}|[^\s{_UNSPACED}]{{1,30}}")
_STOP = re.compile(r"[.!?…。！？][\s\"'”*)]*\Z")


@dataclass(frozen=True)
class NameStyle:
    """How a task's classes are named. Only a text that is unlike all of them is prose.

    >>> style = NameStyle.of(["billing", "lost card"])
    >>> list(map(style.is_prose, ["I cannot tell.", "It may be about a card", "new card fee"]))
    [True, True, False]
    """

    most_words: int
    has_stops: bool

    @classmethod
    def of(cls, classes: Collection[str]) -> Self:
        most_words = max((len(_WORD.findall(name)) for name in classes), default=0)
        return cls(most_words, any(map(_STOP.search, classes)))

    def is_prose(self, label: str) -> bool:
        words = len(_WORD.findall(label))
        is_sentence = words >= 3 and not self.has_stops and _STOP.search(label) is not None
        return is_sentence or (words >= 5 and words > 1.5 * self.most_words)
