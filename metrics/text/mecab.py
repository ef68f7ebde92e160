"""Japanese words, as MeCab finds them with the IPA dictionary (Kudo et al., 2004).

They are the cheapest path through a lattice of words. The kernels read MeCab's compiled dictionary
and give its words, ties included. Unlike `MeCab.Tagger`, they run without the GIL.
"""

from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, text_buffers
from saiten.infra.errors import InputError
from saiten.infra.jit import inlined, kernel
from saiten.infra.platforms import Extra
from saiten.metrics.text.bits import uncounted
from saiten.metrics.text.unicode import WHITE_SPACE, decode

EXTRA = Extra("ja", "ipadic")

_HEADER, _NAME = 72, 32
"""In bytes: the header of a dictionary file, and the name of a category."""


class Dictionary(NamedTuple):
    trie: Array
    """A double array of (base, check). A leaf holds its first entry << 8 | how many it has."""
    entries: Array
    """Each is a left context, a right context and a cost."""
    connections: Array
    """The cost of a left context after a right one."""
    characters: Array
    """By code point: a set of categories, and the rules for unknown words that start with it."""
    unknown: Array
    """The entries of each category's unknown words, packed as in a leaf."""


_CATEGORIES, _GROUPS, _ALWAYS_UNKNOWN = (1 << 18) - 1, 1 << 30, 1 << 31
_LONGEST_GROUP = 25
_BLANK = ord(" ")
_TEXT_END = np.uint64(0)
_RANK_BITS = 12
_MOST = 1 << _RANK_BITS
"""More words than start, or end, at any one position."""
_COST, _RIGHT, _START, _END, _PREVIOUS, _SIBLING = range(6)
"""The fields of a node. Its sibling is the next that ends where it does."""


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
    buffers = 2 * (bounds - bounds[0]), _insert_blanks(data, bounds, _ipadic())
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


def _insert_blanks(data: Array, bounds: Array, dictionary: Dictionary) -> Array:
    """Text i's words, with blanks between them, at twice its offsets from the first text."""
    spaced = np.full(2 * (bounds[-1] - bounds[0]), _BLANK, np.uint8)
    longest = int(np.diff(bounds).max(initial=0))
    room = 4 * longest + 2 * _MOST
    while True:
        scratch = (
            *np.empty((3, longest + 1), np.int64),
            *np.empty((2, _MOST, 3), np.int64),
            np.zeros((len(dictionary.connections), 2), np.int64),
            np.empty((room, 6), np.int64),
        )
        if _segment_all((data, bounds, spaced), dictionary, scratch):
            return spaced
        room *= 4


@kernel
def _segment_all(
    texts: tuple[Array, ...], dictionary: Dictionary, scratch: tuple[Array, ...]
) -> bool:
    """False if `nodes` has too little room. Positions count bytes from the start of a text."""
    data, bounds, spaced = uncounted(texts)
    trie, entries, connections, characters, unknown = uncounted(dictionary)
    kinds, following, ending, spans, arrivals, cheapest, nodes = uncounted(scratch)
    turn = 0
    for text in range(len(bounds) - 1):
        base, size = bounds[text], 0
        while base + size < bounds[text + 1] and data[base + size]:  # MeCab stops at a NUL
            code, after = decode(data, base + size, bounds[text + 1])
            kinds[size], following[size] = characters[code if code <= 0xFFFF else 0], after - base
            size = after - base
        kinds[size], following[size] = 0, size
        ending[: size + 1] = -1
        nodes[0, _COST], nodes[0, _RIGHT], nodes[0, _SIBLING], ending[0] = 0, 0, -1, 0
        count, last = 1, 0
        for position in range(size + 1):
            if ending[position] < 0:
                continue
            last, start, turn = position, position, turn + 1
            while kinds[start] & characters[_BLANK] & _CATEGORIES:
                start = following[start]
            if start == size:
                continue
            if count + _MOST > len(nodes):
                return False
            words = _known_words(trie, data, base, following, start, size, spans)
            if not words or kinds[start] & _ALWAYS_UNKNOWN:
                words = _unknown_words(unknown, kinds, following, start, spans, words)
            ways, first = _gather(nodes, ending[position], arrivals), count
            for span in range(words):
                end, leaf = spans[span, 0], spans[span, 1]
                for entry in range(np.uint64(leaf >> 8), np.uint64((leaf >> 8) + (leaf & 0xFF))):
                    left = np.uint64(entries[entry, 0])
                    if cheapest[left, 0] != turn:  # many words have the same left context
                        cheapest[left, 0] = turn
                        cheapest[left, 1] = _cheapest(connections, left, arrivals, ways)
                    way, node = cheapest[left, 1], np.uint64(count)
                    nodes[node, _COST] = (way >> _RANK_BITS) + entries[entry, 2]
                    nodes[node, _PREVIOUS] = arrivals[np.uint64(way & (_MOST - 1)), 2]
                    nodes[node, _RIGHT] = entries[entry, 1]
                    nodes[node, _START], nodes[node, _END], count = start, end, count + 1
            # Of equally cheap words, MeCab takes the one that starts last and is listed first.
            for later in range(count - 1, first - 1, -1):
                node, end = np.uint64(later), nodes[np.uint64(later), _END]
                nodes[node, _SIBLING], ending[np.uint64(end)] = ending[np.uint64(end)], later
        way = _cheapest(connections, _TEXT_END, arrivals, _gather(nodes, ending[last], arrivals))
        best = arrivals[way & (_MOST - 1), 2]
        while best:
            start, end = nodes[best, _START], nodes[best, _END]
            for byte in range(start, end):
                spaced[2 * (base - bounds[0]) + start + byte] = data[base + byte]
            best = nodes[best, _PREVIOUS]
    return True


@inlined
def _known_words(
    trie: Array, data: Array, base: int, following: Array, start: int, size: int, spans: Array
) -> int:
    """Note the end and the leaf of each word of the dictionary that starts here."""
    state, words, end = np.uint64(trie[0, 0]), 0, following[start]
    for position in range(start, size):
        child = state + np.uint64(data[np.uint64(base + position)]) + np.uint64(1)
        if np.uint64(trie[child, 1]) != state:
            break
        state = np.uint64(trie[child, 0])
        if position + 1 == end:  # no word ends within a character
            spans[words, 0], spans[words, 1], end = end, -trie[state, 0] - 1, following[end]
            words += (np.uint64(trie[state, 1]) == state) & (trie[state, 0] < 0)
    return words


@inlined
def _unknown_words(
    unknown: Array, kinds: Array, following: Array, start: int, spans: Array, words: int
) -> int:
    """Add the run of like characters, and the first few of them, as the category asks."""
    kind, end, run = kinds[start], following[start], -1
    leaf = unknown[kind >> 18 & 0xFF]
    if kind & _GROUPS:
        before, run, length = start, end, 1
        while length <= _LONGEST_GROUP and kinds[before] & kinds[run] & _CATEGORIES:
            before, run, length = run, following[run], length + 1
        if length <= _LONGEST_GROUP:
            spans[words, 0], spans[words, 1], words = run, leaf, words + 1
    for _ in range(kind >> 26 & 0xF):
        if end == run:
            break
        spans[words, 0], spans[words, 1], words = end, leaf, words + 1
        if not kind & kinds[end] & _CATEGORIES:
            break
        end = following[end]
    if not words:
        spans[words, 0], spans[words, 1], words = end, leaf, 1
    return words


@inlined
def _gather(nodes: Array, node: int, arrivals: Array) -> int:
    """The cost and rank, right context and number of a node and each of its siblings."""
    ways = 0
    while node >= 0:
        at, to = np.uint64(node), np.uint64(ways)
        arrivals[to, 0] = nodes[at, _COST] << _RANK_BITS | ways
        arrivals[to, 1], arrivals[to, 2] = nodes[at, _RIGHT], node
        node, ways = nodes[at, _SIBLING], ways + 1
    return ways


@inlined
def _cheapest(connections: Array, left: np.uint64, arrivals: Array, ways: int) -> int:
    best = 1 << 62
    for way in range(np.uint64(ways)):
        step = np.int64(connections[left, np.uint64(arrivals[way, 1])])
        best = min(best, arrivals[way, 0] + (step << _RANK_BITS))
    return best
