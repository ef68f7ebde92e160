"""Japanese words, as MeCab finds them with the IPA dictionary."""

from functools import cache
from importlib.metadata import version

import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.errors import InputError
from saiten.infra.platforms import Extra

EXTRA = Extra("ja", "ipadic")


@cache
def dictionary() -> str:
    return f"ipadic-{version('ipadic')}"


def segment(texts: pa.LargeStringArray) -> pa.LargeStringArray:
    """The texts with blanks between their words. Each distinct text is analysed once."""
    # A run checks its installs before it reads a row, and so before it can infer the language.
    if not EXTRA.installed():
        raise InputError(
            f"Japanese is split into words by ja-mecab, which needs the {EXTRA.name!r} extra. "
            f"{EXTRA.remedy}, or name another tokenizer with the option tokenize=."
        )
    import ipadic
    import MeCab

    # Threads cannot share a tagger, and a new one takes a millisecond.
    tagger = MeCab.Tagger(f"{ipadic.MECAB_ARGS} -Owakati")
    # Once sorted, neighbours share words, so more of MeCab's look-ups hit the processor's cache.
    distinct = texts.unique().sort()
    spaced = [tagger.parse(text.strip()) for text in distinct.to_pylist()]
    return pa.array(spaced, pa.large_string()).take(pc.index_in(texts, distinct))
