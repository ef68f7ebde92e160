"""Adds up counts under hashed keys across partitions, and tells each partition its keys' totals.

Every partition stores its counts sorted by key. A shard is a range of keys: its task reads that
range of every piece, and stores a reply for each partition. No process ever holds more than a
partition or a shard, and what is moved grows only as the corpus does.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from saiten.infra.buffers import Array, offsets_of
from saiten.infra.executor import Executor, Store
from saiten.infra.jit import kernel
from saiten.metrics.base.sums import tally

COUNTS = np.dtype([("key", "<i8"), ("count", "<u4")])
"""Keys are uniform over 63 bits."""
SHARD_ENTRIES = 4 << 20
_RANGE_BITS = 11
_KEYS = 2**63 - 1


@dataclass(frozen=True)
class ShardPiece:
    name: str
    partition: int | None
    """Who awaits a reply, if anyone does."""
    bounds: Array
    """Where each of the finest ranges of keys starts."""


@dataclass(frozen=True)
class Repeated:
    """The keys whose total is 2 or more. It is small enough to go to every task."""

    store: Store
    folder: str
    shards: int

    def of_partition(self, partition: int) -> "CountTable":
        replies = []
        for shard in range(self.shards):
            name = f"{self.folder}/replies/{shard}"
            span = np.frombuffer(self.store.read(name, 8 * partition, 8 * partition + 16), "<i8")
            replies.append(_read(self.store, name, *span.tolist()))
        return CountTable(join(replies))

    def __iter__(self) -> Iterator[Array]:
        """All of them, a shard at a time, if they were kept."""
        for shard in range(self.shards):
            yield np.frombuffer(self.store.read(f"{self.folder}/totals/{shard}"), COUNTS)


@dataclass(frozen=True)
class CountTable:
    counts: Array
    """Sorted by key."""

    def logarithms(self, keys: Array) -> Array:
        """Of each key's count, which is 1 for one that is not here."""
        return _look_up(*self._directory, keys)

    @cached_property
    def _directory(self) -> tuple[Array, Array, Array, int]:
        """The last key stops any search."""
        keys, bits = np.append(self.counts["key"], _KEYS), len(self.counts).bit_length() + 1
        return keys, np.log(np.append(self.counts["count"], 1.0)), _bounds(keys, bits), 63 - bits


def as_counts(keys: Array, counts: Array) -> Array:
    entries = np.empty(len(keys), COUNTS)
    entries["key"], entries["count"] = keys, counts
    return entries


def join(parts: Sequence[Array]) -> Array:
    """NumPy would copy records field by field."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(COUNTS)


def count(parts: Iterable[tuple[Array, Array]]) -> Array:
    """Each distinct key in order, and how often it is counted, which may be never.

    A part is some keys, and whether each is counted.
    """
    tagged = np.concatenate([keys << 1 | counted for keys, counted in parts])
    tagged.view(np.uint64).sort()
    entries = np.empty(len(tagged), COUNTS)
    return entries[: _count_runs(tagged, entries)]


def in_order(entries: Array) -> Array:
    return entries.take(np.argsort(entries["key"]))


def store_piece(store: Store, name: str, partition: int | None, entries: Array) -> ShardPiece:
    """The entries are sorted by key."""
    store.write(name, entries.view(np.uint8).data)
    return ShardPiece(name, partition, _bounds(entries["key"], _RANGE_BITS))


def add_up(executor: Executor, folder: str, pieces: Sequence[ShardPiece], keep: bool) -> Repeated:
    """With `keep`, the result can also be read whole."""
    before = sum((piece.bounds.astype(np.int64) for piece in pieces), np.zeros(1, np.int64))
    cuts = np.searchsorted(before, np.arange(SHARD_ENTRIES, before[-1], SHARD_ENTRIES))
    edges = np.unique([0, *cuts, len(before) - 1])
    spans = np.stack([piece.bounds[edges] for piece in pieces], axis=1)
    sources = [(piece.name, piece.partition) for piece in pieces]
    task = partial(_add_shard, executor.scratch, folder, sources, keep)
    executor.map("Adding up frequencies", task, list(enumerate(pairwise(spans))))
    return Repeated(executor.scratch, folder, len(edges) - 1)


def _add_shard(
    store: Store,
    folder: str,
    sources: Sequence[tuple[str, int | None]],
    keep: bool,
    item: tuple[int, tuple[Array, Array]],
) -> None:
    """The replies' blob starts with the byte at which each partition's begins."""
    shard, (starts, ends) = item
    parts = [
        _read(store, name, int(start) * COUNTS.itemsize, int(end) * COUNTS.itemsize)
        for (name, _), start, end in zip(sources, starts, ends, strict=True)
    ]
    entries, bounds = join(parts), offsets_of(ends - starts)
    firsts = _spread_totals(entries, np.argsort(entries["key"], kind="stable"))
    repeated = entries["count"] > 1
    if keep:
        store.write(f"{folder}/totals/{shard}", entries.compress(firsts & repeated).tobytes())
    replies = {
        partition: entries[start:end].compress(repeated[start:end]).tobytes()
        for (_, partition), (start, end) in zip(sources, pairwise(bounds), strict=True)
        if partition is not None
    }
    blobs = [replies.get(partition, b"") for partition in range(max(replies, default=-1) + 1)]
    header = offsets_of(np.array(list(map(len, blobs)), np.int64)) + 8 * (len(blobs) + 1)
    store.write(f"{folder}/replies/{shard}", b"".join([header.astype("<i8").tobytes(), *blobs]))


def _read(store: Store, name: str, start: int, end: int) -> Array:
    return np.frombuffer(store.read(name, start, end) if start < end else b"", COUNTS)


def _bounds(keys: Array, bits: int) -> Array:
    """Where the sorted keys with each value of their top `bits` start."""
    return offsets_of(tally(keys >> 63 - bits, 1 << bits)).astype(np.uint32)


@kernel
def _count_runs(tagged: Array, entries: Array) -> int:
    last, previous, total = -1, -1, 0
    for tag in tagged:
        key = tag >> 1 & _KEYS
        last += key != previous
        total = total * (key == previous) + (tag & 1)
        entries[last]["key"], entries[last]["count"], previous = key, total, key
    return last + 1


@kernel
def _spread_totals(entries: Array, order: Array) -> Array:
    """Replace each count by its key's total, and mark one entry of each key."""
    firsts, start = np.zeros(len(entries), np.bool_), 0
    while start < len(order):
        end, total = start, 0
        while end < len(order) and entries[order[end]]["key"] == entries[order[start]]["key"]:
            total += entries[order[end]]["count"]
            end += 1
        for place in range(start, end):
            entries[order[place]]["count"] = total
        firsts[order[start]], start = True, end
    return firsts


@kernel
def _look_up(known: Array, values: Array, bounds: Array, shift: int, keys: Array) -> Array:
    """Few ranges hold more than a key, so one step without a branch nearly always suffices."""
    found = np.empty(len(keys))
    for index, key in enumerate(keys):
        place = np.uint64(bounds[np.uint64(key >> shift)])
        place += np.uint64(known[place] < key)
        while known[place] < key:
            place += np.uint64(1)
        found[index] = values[place] * (known[place] == key)
    return found
