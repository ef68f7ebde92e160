"""Adds up counts under hashed keys across partitions, and tells each partition its keys' totals.

Counts are tables with the columns `key` and `count`, sorted by key. One shuffle brings the counts
of a key together, and a second sends the totals back to the partitions that have the key.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, offsets_of, read_only
from saiten.infra.executor import Executor, Store
from saiten.infra.jit import kernel
from saiten.infra.shuffle import Routed, Shard, by_hash, read_table, shuffle, write_table
from saiten.metrics.base.sums import tally

SCHEMA = pa.schema([("key", pa.int64()), ("count", pa.uint32())])
SHARD_ENTRIES = 4 << 20
_KEYS = 2**63 - 1
"""The mask of a key's bits. Keys are uniform over all 63."""


@dataclass(frozen=True)
class StoredCounts:
    """Counts that wait in scratch storage until it is known how many shards all of them need."""

    name: str
    size: int
    partition: int | None
    """The partition that needs the totals of these keys, if any does."""

    @staticmethod
    def write(store: Store, name: str, counts: pa.Table, partition: int | None) -> "StoredCounts":
        write_table(store, name, counts)
        return StoredCounts(name, len(counts), partition)


@dataclass(frozen=True)
class Repeated:
    """The keys whose total is 2 or more. It is small enough to go to every task."""

    store: Store
    folder: str
    shards: int

    def of_partition(self, partition: int) -> "CountTable":
        totals = read_table(self.store, f"{self.folder}/by-partition/{partition}")
        return CountTable(totals["key"].to_numpy(), totals["count"].to_numpy())

    def __iter__(self) -> Iterator[pa.Table]:
        """All of them, a shard at a time, if they were kept."""
        for shard in range(self.shards):
            yield read_table(self.store, f"{self.folder}/totals/{shard}")


@dataclass(frozen=True)
class CountTable:
    keys: Array
    """Sorted."""
    counts: Array

    def logarithms(self, keys: Array) -> Array:
        """The logarithm of each key's count. A key that is not here has the count 1."""
        return _look_up(*self._directory, keys)

    @cached_property
    def _directory(self) -> tuple[Array, Array, Array, int]:
        """The arguments of `_look_up`. The largest possible key is added, to end any search."""
        keys, bits = np.append(self.keys, _KEYS), len(self.keys).bit_length() + 1
        starts = offsets_of(tally(keys >> 63 - bits, 1 << bits)).astype(np.uint32)
        return keys, np.log(np.append(self.counts, 1.0)), starts, 63 - bits


def count(parts: Iterable[tuple[Array, Array]]) -> pa.Table:
    """How often each distinct key is counted, which may be never.

    A part is some keys, and for each whether it is counted.
    """
    tagged = np.concatenate([keys << 1 | counted for keys, counted in parts])
    tagged.view(np.uint64).sort()
    keys, counts = np.empty(len(tagged), np.int64), np.empty(len(tagged), np.uint32)
    size = _count_runs(tagged, keys, counts)
    return pa.table({"key": keys[:size], "count": counts[:size]})


def add_up(executor: Executor, folder: str, pieces: Sequence[StoredCounts], keep: bool) -> Repeated:
    """With `keep`, the result can also be read whole."""
    store, label = executor.scratch, "Adding up frequencies"
    shards = max(1, -(-sum(piece.size for piece in pieces) // SHARD_ENTRIES))
    partitions = 1 + max(piece.partition or 0 for piece in pieces)
    route = partial(_route_by_key, store, shards)
    by_key, _ = shuffle(label, route, pieces, shards, f"{folder}/counts", executor)
    filled = list(enumerate(filter(None, by_key)))
    reply = partial(_reply, store, f"{folder}/totals" if keep else None)
    replies, _ = shuffle(label, reply, filled, partitions, f"{folder}/replies", executor)
    store.delete(f"{folder}/counts")
    executor.map(label, partial(_join_replies, store, folder), list(enumerate(replies)))
    store.delete(f"{folder}/replies")
    return Repeated(store, folder, len(filled))


def _route_by_key(store: Store, shards: int, piece: StoredCounts) -> Routed:
    """Each shard is a range of keys, so sorted counts need no moving."""
    counts = read_table(store, piece.name)
    partition = np.full(len(counts), -1 if piece.partition is None else piece.partition, np.int32)
    hashes = counts["key"].to_numpy().view(np.uint64) << np.uint64(1)
    return Routed(counts.append_column("partition", [partition]), by_hash(hashes, shards))


def _reply(store: Store, keep_in: str | None, numbered: tuple[int, Shard]) -> Routed:
    """Routes the total of each repeated key to the partitions that have it."""
    number, shard = numbered
    keys, counts, partitions = (column.to_numpy() for column in shard.read().columns)
    order = np.argsort(keys, kind="stable")
    totals, firsts = _spread_totals(read_only(keys), read_only(counts), order)
    table, repeated = pa.table({"key": keys, "count": totals}), totals > 1
    if keep_in:
        write_table(store, f"{keep_in}/{number}", table.filter(firsts & repeated))
    wanted = repeated & (partitions >= 0)
    return Routed(table.filter(wanted), partitions[wanted])


def _join_replies(store: Store, folder: str, numbered: tuple[int, Shard]) -> None:
    """Stores a partition's totals under its number, so that no task needs a list of segments."""
    partition, replies = numbered
    totals = replies.read() if replies else SCHEMA.empty_table()
    write_table(store, f"{folder}/by-partition/{partition}", totals)


@kernel
def _count_runs(tagged: Array, keys: Array, counts: Array) -> int:
    """Fills in each distinct key and the sum of its tags' last bits. Returns how many there are."""
    last, previous, total = -1, -1, 0
    for tag in tagged:
        key = tag >> 1 & _KEYS
        last += key != previous
        total = total * (key == previous) + (tag & 1)
        keys[last], counts[last], previous = key, total, key
    return last + 1


@kernel
def _spread_totals(keys: Array, counts: Array, order: Array) -> tuple[Array, Array]:
    """The total of each entry's key, and a mask of one entry for each key."""
    totals, firsts, start = np.empty(len(keys), np.uint32), np.zeros(len(keys), np.bool_), 0
    while start < len(order):
        end, total = start, 0
        while end < len(order) and keys[order[end]] == keys[order[start]]:
            total += counts[order[end]]
            end += 1
        for index in range(start, end):
            totals[order[index]] = total
        firsts[order[start]], start = True, end
    return totals, firsts


@kernel
def _look_up(known: Array, values: Array, bounds: Array, shift: int, keys: Array) -> Array:
    """Few ranges hold more than a key, so one step without a branch nearly always suffices."""
    results = np.empty(len(keys))
    for index, key in enumerate(keys):
        at = np.uint64(bounds[np.uint64(key >> shift)])
        at += np.uint64(known[at] < key)
        while known[at] < key:
            at += np.uint64(1)
        results[index] = values[at] * (known[at] == key)
    return results
