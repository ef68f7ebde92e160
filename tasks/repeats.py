"""Finds the rows that share a key: within one table, or across all partitions.

Most tables have no such rows, so the keys' hashes are sorted first. The keys themselves are
compared, and whole rows move between tasks, only where a hash occurs twice.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, is_text, to_numpy
from saiten.infra.executor import Executor, Job
from saiten.infra.hashing import hash_rows
from saiten.infra.shuffle import Routed, Shard, by_hash, shuffle

Item = TypeVar("Item")

KEY = "<key>"
"""The column that holds the hash of each row's key."""
SHARD_HASHES = 1 << 22
"""How many hashes one task sorts: 32 MiB."""
SHARD_ROWS = 1 << 20
MOST_LISTED = 100_000
"""Up to this many repeated hashes are listed, so that only their rows have to move."""
_NO_ID = ["", "NA", "N/A", "#N/A", "<NA>", "\\N", "NULL", "null", "NaN", "nan", "None"]
"""How CSV, R, Excel, pandas and SQL dumps write a missing value."""


@dataclass(frozen=True)
class Repeats:
    """What sorting the hashes of some keys has shown."""

    keys: int
    """How many hashes were compared."""
    rows: int
    """How many of them equal an earlier one."""
    hashes: Array | None
    """Those that occur more than once, or None if they are too many to list."""

    @staticmethod
    def among(hashes: Array) -> "Repeats":
        """Sorts `hashes` in place."""
        hashes.sort()
        again = hashes[1:][hashes[1:] == hashes[:-1]]
        listed = np.unique(again) if len(again) <= MOST_LISTED else None
        return Repeats(len(hashes), len(again), listed)

    @staticmethod
    def merge(parts: list["Repeats"]) -> "Repeats":
        keys, rows = sum(part.keys for part in parts), sum(part.rows for part in parts)
        listed = [part.hashes for part in parts if part.hashes is not None]
        return Repeats(keys, rows, np.concatenate(listed) if rows <= MOST_LISTED else None)


def names_a_row(ids: pa.Array) -> Array:
    """A mask of the plain values that are ids. Empty text is none, nor is a mark such as NA."""
    if not is_text(ids.type):
        return to_numpy(ids.is_valid())
    named = to_numpy(pc.binary_length(ids).fill_null(0)) > max(map(len, _NO_ID))
    short = ids.filter(~named)
    named[~named] = ~to_numpy(pc.is_in(short, pa.array([None, *_NO_ID], ids.type)))
    return named


def repeated_rows(keys: Sequence[pa.Array | pa.ChunkedArray]) -> Array:
    """A mask of the rows that equal an earlier row in all of these columns.

    >>> repeated_rows([pa.array([1, 2, 1, 1]), pa.array(["a", "a", "b", "a"])]).tolist()
    [False, False, False, True]
    """
    if not Repeats.among(hash_rows(keys)).rows:
        return np.zeros(len(keys[0]), bool)
    rows = pl.DataFrame(pa.table({str(index): column for index, column in enumerate(keys)}))
    return ~rows.to_struct().is_first_distinct().to_numpy()


def find_repeats(
    hashes_of: Callable[[Item], Array], items: Sequence[Item], rows: int, executor: Executor
) -> Repeats:
    """Compares the hashes that `hashes_of` gives for the items, which have `rows` in all."""
    if rows <= SHARD_HASHES:  # so few need no scratch storage, which a cluster may lack
        return Repeats.among(np.concatenate(executor.map("Checking ids", hashes_of, items)))
    count, executor = -(-rows // SHARD_HASHES), executor.with_scratch()
    route = partial(_route_hashes, hashes_of, count)
    every, _ = shuffle("Checking ids", route, items, count, "repeats/hashes", executor)
    shards = list(filter(None, every))
    repeats = Repeats.among(np.empty(0, np.uint64))
    if shards:
        [repeats] = executor.run(Job("Checking ids", _repeats_in, shards, Repeats.merge))
    executor.scratch.delete("repeats/hashes")
    return repeats


def gather_repeats(
    rows_of: Callable[[Item], pa.Table],
    items: Sequence[Item],
    rows: int,
    repeats: Repeats,
    folder: str,
    executor: Executor,
) -> list[Shard]:
    """Shards in which all the rows of a repeated `KEY` are together, in their order.

    Where the repeats are many, the shards hold the other rows too.
    """
    count = 1 if repeats.hashes is not None else -(-rows // SHARD_ROWS)
    route = partial(_route, rows_of, repeats.hashes, count)
    shards, _ = shuffle("Checking ids", route, items, count, f"repeats/{folder}", executor)
    return list(filter(None, shards))


def _route_hashes(hashes_of: Callable[[Item], Array], shards: int, item: Item) -> Routed:
    hashes = hashes_of(item)
    return Routed(pa.table({KEY: hashes}), by_hash(hashes, shards))


def _repeats_in(shard: Shard) -> Repeats:
    return Repeats.among(np.concatenate([table[KEY].to_numpy() for table in shard.tables()]))


def _route(
    rows_of: Callable[[Item], pa.Table], repeated: Array | None, shards: int, item: Item
) -> Routed:
    table = rows_of(item)
    if repeated is not None:
        table = table.filter(pc.is_in(table[KEY], pa.array(repeated)))
    return Routed(table, by_hash(table[KEY].to_numpy(), shards))
