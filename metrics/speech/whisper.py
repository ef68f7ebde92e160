"""Whisper's text normalisers (Radford et al., 2022, appendix C), from whisper-normalizer."""

from collections.abc import Callable
from functools import cache, lru_cache
from importlib.metadata import version
from typing import Literal

import pyarrow as pa

TranscriptNormalizer = Literal["none", "whisper", "whisper-basic"]

_LONGEST_KEPT = 1000
_ADDED_BY_THE_PACKAGE = (r"\bcause\b", r"\bdunno\b", r"\bkinda\b", r"\bsorta\b")
"""The only rules by which whisper-normalizer 0.1.15 differs from openai-whisper 20250625."""


def installed_version() -> dict[str, str]:
    """For the signature, since another version of the package may have other rules."""
    return {"whisper-normalizer": _version()}


def normalize(
    texts: pa.LargeStringArray, name: TranscriptNormalizer, openai_rules: bool = True
) -> pa.LargeStringArray:
    """Null where the normaliser fails. It is slow, so it sees each distinct text once."""
    if name == "none":
        return texts
    distinct = texts.dictionary_encode()
    done = [
        (_remembered if len(text) <= _LONGEST_KEPT else _normalized)(text, name, openai_rules)
        for text in distinct.dictionary.to_pylist()
    ]
    return pa.array(done, pa.large_string()).take(distinct.indices)


def _normalized(text: str, name: str, openai_rules: bool) -> str | None:
    normalizer = _normalizer(name, openai_rules)
    try:
        return normalizer(text)
    except (ValueError, AssertionError):  # from its rules for numbers
        return None


_remembered = lru_cache(1 << 15)(_normalized)
"""Systems in other partitions have the same references."""


@cache
def _version() -> str:
    return version("whisper-normalizer")


@cache
def _normalizer(name: str, openai_rules: bool) -> Callable[[str], str]:
    """With OpenAI's rules alone, or with those that the package adds."""
    from whisper_normalizer.basic import BasicTextNormalizer
    from whisper_normalizer.english import EnglishTextNormalizer

    if name != "whisper":
        return BasicTextNormalizer()
    english = EnglishTextNormalizer()
    if openai_rules:
        for pattern in _ADDED_BY_THE_PACKAGE:
            english.replacers.pop(pattern, None)
    return english
