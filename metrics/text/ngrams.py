"""Counts the n-grams that a prediction shares with its references. No count rests on a hash."""

from dataclasses import dataclass

import numpy as np

from saiten.infra.buffers import Array
from saiten.infra.jit import inlined, kernel
from saiten.metrics.text.bits import ALL, GOLDEN, NONE, ONE, WIDTH, count_ones, first, mark, unmark
from saiten.metrics.text.tokens import Pairs

MAX_ORDER = 32
_LONG = 512
"""Bit sets take quadratic time, and beat a hash table for predictions up to this length."""


@dataclass(frozen=True)
class Matches:
    """How many of the prediction's n-grams match. Column n - 1 is for n-grams."""

    by_reference: Array
    """Against each reference: an n-gram matches at most as often as that reference has it."""
    by_row: Array
    """Against all of a row's references: at most as often as any one of them has it."""


def count_ngrams(lengths: Array, order: int) -> Array:
    """How many n-grams, from 1 to `order`, texts of these lengths have."""
    counts = np.empty((*lengths.shape, order), np.int64)
    for n in range(order):
        np.maximum(lengths - n, 0, out=counts[..., n])
    return counts


def match_ngrams(pairs: Pairs, order: int) -> Matches:
    tokens, references = pairs.tokens, pairs.references
    matches = np.zeros((len(tokens.lengths), order), np.int64)  # by row, then by reference
    texts = tokens.ids, tokens.offsets, references
    long = pairs.prediction_lengths > _LONG
    room = int(np.diff(tokens.offsets[references]).max())
    short = (pairs.prediction_lengths <= WIDTH) & (order <= 4)
    if short.any():
        _match_in_one_window(*texts, np.flatnonzero(short), tokens.size, matches)
    if not (long | short).all():
        _match_by_bits(*texts, np.flatnonzero(~(long | short)), tokens.size, room, matches)
    if long.any():
        room += int(pairs.prediction_lengths.max())
        _match_by_table(*texts, np.flatnonzero(long), room, matches)
    return Matches(matches[len(pairs) :], matches[: len(pairs)])


@kernel
def _match_in_one_window(
    ids: Array, offsets: Array, references: Array, rows: Array, size: int, matches: Array
) -> None:
    """`_match_by_bits` for the usual sentence, with all of up to four orders in registers.

    `two` marks where in the prediction the last two tokens end, and `free2` those unclaimed.
    """
    masks = np.zeros(size, np.uint64)
    for row in rows:
        mark(masks, ids, offsets[row], offsets[row + 1])
        left1 = left2 = left3 = left4 = ALL
        for text in range(references[row], references[row + 1]):
            one = two = three = NONE
            free1 = free2 = free3 = free4 = ALL
            for index in range(np.uint64(offsets[text]), np.uint64(offsets[text + 1])):
                here = masks[ids[index]]
                free4 = _claim(free4, here & three << ONE)
                one, two, three = here, here & one << ONE, here & two << ONE
                free1, free2, free3 = _claim(free1, one), _claim(free2, two), _claim(free3, three)
            _count_claims(matches, text, (free1, free2, free3, free4))
            left1, left2, left3, left4 = left1 & free1, left2 & free2, left3 & free3, left4 & free4
        _count_claims(matches, row, (left1, left2, left3, left4))
        unmark(masks, ids, offsets[row], offsets[row + 1])


@inlined
def _claim(free: np.uint64, positions: np.uint64) -> np.uint64:
    """`free` without the first of the positions that it has."""
    options = free & positions
    return free ^ (options & (NONE - options))


@inlined
def _count_claims(matches: Array, text: int, free: tuple[np.uint64, ...]) -> None:
    for n in range(matches.shape[1]):
        matches[text, n] = count_ones(~free[n])


@kernel
def _match_by_bits(
    ids: Array, offsets: Array, references: Array, rows: Array, size: int, room: int, matches: Array
) -> None:
    """Each n-gram of a reference claims its first unclaimed occurrence in the prediction.

    So every reference claims a prefix of an n-gram's occurrences, and the union of their claims
    is the count clipped by the most generous one. The prediction is read through a window of 64
    tokens, and `positions[i]` holds where in it the n-gram that ends at `ends[i]` starts.
    """
    order = matches.shape[1]
    masks, claimed = np.zeros(size, np.uint64), np.empty(order, np.uint64)
    ends, positions = np.empty(room, np.uint64), np.empty(room, np.uint64)
    unmatched = np.empty((order, room), np.uint8)  # carries from one window to the next
    for row in rows:
        start, stop = offsets[row], offsets[row + 1]
        base = np.uint64(offsets[references[row]])
        for n in range(order):
            for end in range(offsets[references[row + 1]] - offsets[references[row]]):
                unmatched[n, end] = 1
        while start < stop:
            # Windows overlap, so that every n-gram lies whole in the one where it starts.
            step = stop - start if stop - start <= WIDTH else WIDTH + 1 - order
            mark(masks, ids, start, min(start + WIDTH, stop))
            for n in range(order):
                claimed[n] = NONE
            for text in range(references[row], references[row + 1]):
                limit, alive = np.uint64(offsets[text + 1]), NONE
                for end in range(np.uint64(offsets[text]), limit):
                    ends[alive], positions[alive] = end, masks[ids[end]]
                    alive += np.uint64(positions[alive] != NONE)
                for n in range(order):
                    free, kept = first(step), NONE
                    for i in range(alive):
                        end, starts = ends[i], positions[i]
                        options = starts & (NONE - np.uint64(unmatched[n, end - base])) & free
                        free ^= options & (NONE - options)
                        unmatched[n, end - base] &= options == NONE
                        if end + ONE < limit:
                            starts &= masks[ids[end + ONE]] >> np.uint64(n + 1)
                            ends[kept], positions[kept] = end + ONE, starts
                            kept += np.uint64(starts != NONE)
                    alive = kept
                    matches[text, n] += step - count_ones(free)
                    claimed[n] |= first(step) & (ALL ^ free)
            for n in range(order):
                matches[row, n] += count_ones(claimed[n])
            unmark(masks, ids, start, min(start + WIDTH, stop))
            start += step


@kernel
def _match_by_table(
    ids: Array, offsets: Array, references: Array, rows: Array, room: int, matches: Array
) -> None:
    """An n-gram's key is its prefix's slot and its last token, and its slot is then its name.

    `names` holds that for each position of the prediction and then of the references, or -1
    where the prediction lacks the n-gram.
    """
    names, keys = np.empty(room, np.int64), np.empty(4 * room, np.int64)
    counts = np.empty((4 * room, 4), np.int32)
    have, most, seen, seen_in = range(4)
    for row in rows:
        start, length = offsets[row], offsets[row + 1] - offsets[row]
        shift = offsets[references[row]] - length
        for index in range(offsets[references[row + 1]] - shift):
            names[index] = 0
        bits = bits_for(length)
        for n in range(matches.shape[1]):
            for empty in range(1 << bits):
                keys[empty] = -1
            for index in range(length - n):
                key = names[index] << 32 | ids[start + index + n]
                slot = names[index] = find_slot(keys, bits, key)
                if keys[slot] < 0:
                    keys[slot] = key
                    counts[slot, have] = counts[slot, most] = counts[slot, seen_in] = 0
                counts[slot, have] += 1
            for text in range(references[row], references[row + 1]):
                for index in range(offsets[text] - shift, offsets[text + 1] - shift - n):
                    if names[index] < 0:
                        continue
                    slot = find_slot(keys, bits, names[index] << 32 | ids[shift + index + n])
                    names[index] = slot if keys[slot] >= 0 else -1
                    if keys[slot] >= 0:
                        times = 1 + counts[slot, seen] * (counts[slot, seen_in] == text)
                        counts[slot, seen], counts[slot, seen_in] = times, text
                        matches[text, n] += times <= counts[slot, have]
                        record = (counts[slot, most] < times) & (times <= counts[slot, have])
                        counts[slot, most] += record
                        matches[row, n] += record


@inlined
def bits_for(entries: int) -> int:
    """A table of 2**bits slots is at most half full with this many entries."""
    bits = 1
    while 1 << bits < 2 * entries:
        bits += 1
    return bits


@inlined
def find_slot(keys: Array, bits: int, key: np.int64) -> np.int64:
    """Where `key` is in an open-addressing table, or the empty slot (-1) where it belongs."""
    slot = np.int64((np.uint64(key) * GOLDEN) >> np.uint64(64 - bits))
    while (keys[slot] != key) & (keys[slot] >= 0):
        slot = (slot + 1) & ((1 << bits) - 1)
    return slot
