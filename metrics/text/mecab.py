"""Japanese words, as MeCab finds them with the IPA dictionary."""

from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, text_buffers
from saiten.infra.errors import InputError
from saiten.infra.platforms import Extra
from saiten.metrics.text.lattice import Dictionary, insert_blanks
from saiten.metrics.text.unicode import WHITE_SPACE

EXTRA = Extra("ja", "ipadic")

_HEADER, _NAME = 72, 32


@cache
def dictionary() -> str:
    return f"ipadic-{version('ipadic')}"


def segment(texts: pa.LargeStringArray) -> pa.LargeStringArray:
    """The texts with blanks between their words. Each distinct text is analysed once.

    Threads may call it at once: the dictionary is only read, and each call has its own lattice.
    """
    # A run checks its installs before it reads a row, and so before it can infer the language.
    if not EXTRA.installed():
        raise InputError(
            f"Japanese is split into words by ja-mecab, which needs the {EXTRA.name!r} extra. "
            f"{EXTRA.remedy}, or name another tokenizer with the option tokenize=."
        )
    distinct = pc.utf8_trim(texts, WHITE_SPACE).dictionary_encode()
    data, bounds = text_buffers(distinct.dictionary)
    buffers = 2 * (bounds - bounds[0]), insert_blanks(data, bounds, _ipadic())
    spaced = pa.LargeStringArray.from_buffers(len(bounds) - 1, *map(pa.py_buffer, buffers))
    return spaced.take(distinct.indices)


@cache
def _ipadic() -> Dictionary:
    import ipadic

    folder = Path(ipadic.DICDIR)
    trie, entries = _read_lexicon(folder / "sys.dic")
    unknown_trie, unknown_entries = _read_lexicon(folder / "unk.dic")
    matrix = np.fromfile(folder / "matrix.bin", "<i2")
    # char.bin has the number of categories, their names, and an entry for all but U+FFFF.
    table = (folder / "char.bin").read_bytes()
    end = 4 + _NAME * int.from_bytes(table[:4], "little")
    names = [table[start : start + _NAME].rstrip(b"\0") for start in range(4, end, _NAME)]
    return Dictionary(
        trie,
        np.concatenate([entries, unknown_entries]),
        matrix[2:].reshape(matrix[1], matrix[0]),
        np.frombuffer(table[end:] + bytes(4), "<u4"),
        np.array([_leaf(unknown_trie, name) + (len(entries) << 8) for name in names]),
    )


def _read_lexicon(path: Path) -> tuple[Array, Array]:
    """After the header come the trie and the entries, whose sizes in bytes it gives."""
    trie_size, entries_size = map(int, np.fromfile(path, "<u4", 8)[6:])
    trie = np.fromfile(path, "<i4", trie_size // 4, offset=_HEADER).reshape(-1, 2)
    entries = np.fromfile(path, "<i2", entries_size // 2, offset=_HEADER + trie_size)
    return trie, np.ascontiguousarray(entries.reshape(-1, 8)[:, [0, 1, 3]])


def _leaf(trie: Array, key: bytes) -> int:
    state = trie[0, 0]
    for byte in key:
        state = trie[state + byte + 1, 0]
    return -int(trie[state, 0]) - 1
