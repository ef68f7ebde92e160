"""MeCab's segmentation (Kudo et al., 2004): the cheapest path through a lattice of words.

It reads MeCab's compiled dictionary and gives the same words, ties included, without the GIL.
"""

from typing import NamedTuple

import numpy as np

from saiten.infra.buffers import Array
from saiten.infra.jit import inlined, kernel
from saiten.metrics.text.bits import uncounted
from saiten.metrics.text.unicode import decode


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
"""More words than start, or end, at any one place."""
_COST, _RIGHT, _START, _END, _PREVIOUS, _SIBLING = range(6)
"""The fields of a node. Its sibling is the next that ends where it does."""


def insert_blanks(data: Array, bounds: Array, dictionary: Dictionary) -> Array:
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
    """False if `nodes` has too little room. Places count bytes from the start of a text."""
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
        for place in range(size + 1):
            if ending[place] < 0:
                continue
            last, start, turn = place, place, turn + 1
            while kinds[start] & characters[_BLANK] & _CATEGORIES:
                start = following[start]
            if start == size:
                continue
            if count + _MOST > len(nodes):
                return False
            found = _known_words(trie, data, base, following, start, size, spans)
            if not found or kinds[start] & _ALWAYS_UNKNOWN:
                found = _unknown_words(unknown, kinds, following, start, spans, found)
            ways, first = _gather(nodes, ending[place], arrivals), count
            for span in range(found):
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
    state, found, end = np.uint64(trie[0, 0]), 0, following[start]
    for place in range(start, size):
        child = state + np.uint64(data[np.uint64(base + place)]) + np.uint64(1)
        if np.uint64(trie[child, 1]) != state:
            break
        state = np.uint64(trie[child, 0])
        if place + 1 == end:  # no word ends within a character
            spans[found, 0], spans[found, 1], end = end, -trie[state, 0] - 1, following[end]
            found += (np.uint64(trie[state, 1]) == state) & (trie[state, 0] < 0)
    return found


@inlined
def _unknown_words(
    unknown: Array, kinds: Array, following: Array, start: int, spans: Array, found: int
) -> int:
    """Add the run of like characters, and the first few of them, as the category asks."""
    kind, end, run = kinds[start], following[start], -1
    leaf = unknown[kind >> 18 & 0xFF]
    if kind & _GROUPS:
        before, run, length = start, end, 1
        while length <= _LONGEST_GROUP and kinds[before] & kinds[run] & _CATEGORIES:
            before, run, length = run, following[run], length + 1
        if length <= _LONGEST_GROUP:
            spans[found, 0], spans[found, 1], found = run, leaf, found + 1
    for _ in range(kind >> 26 & 0xF):
        if end == run:
            break
        spans[found, 0], spans[found, 1], found = end, leaf, found + 1
        if not kind & kinds[end] & _CATEGORIES:
            break
        end = following[end]
    if not found:
        spans[found, 0], spans[found, 1], found = end, leaf, 1
    return found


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
