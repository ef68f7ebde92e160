"""Reads a table without the rows that copy an earlier one in every column."""

from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from saiten.infra.buffers import Array, plain
from saiten.infra.errors import InputError
from saiten.infra.executor import Executor
from saiten.infra.hashing import digest, hash_rows
from saiten.infra.shuffle import Routed, Shard, shuffle
from saiten.tasks.read.formats.source import Wanted
from saiten.tasks.read.tables.collection import Collection, TableFile
from saiten.tasks.read.tables.partitions import FilePartition, Parts, Size, split_collection
from saiten.tasks.read.tables.pruning import Pruner
from saiten.tasks.repeats import KEY, find_repeats, gather_repeats, names_a_row


@dataclass(frozen=True)
class WithoutCopies:
    """A partition less some of its rows."""

    partition: FilePartition
    copies: Shard
    """Its column `row` says which."""
    rows: int
    key: str

    @property
    def member(self) -> TableFile:
        return self.partition.member

    @property
    def estimated_bytes(self) -> float:
        return self.partition.estimated_bytes

    def read(self, columns: Sequence[str]) -> pa.Table:
        table = self.partition.read(columns)
        return table.take(self._kept()) if columns else table.slice(0, self.rows)

    def locate(self, row: int) -> str:
        return self.partition.locate(int(self._kept()[row]))

    def __str__(self) -> str:
        return str(self.partition)

    def _kept(self) -> Array:
        return np.delete(np.arange(self.partition.rows), self.copies.read()["row"].to_numpy())


class _Numbered(NamedTuple):
    number: int
    partition: FilePartition
    day: int

    def __str__(self) -> str:
        return str(self.partition)


def split_without_copies(
    collection: Collection,
    wanted: Wanted,
    size: Size,
    executor: Executor,
    pruner: Pruner | None,
    parsed: Set[str],
    ids: Sequence[str],
    days: Sequence[Sequence[str]],
) -> Parts[FilePartition | WithoutCopies]:
    """As `split_collection`. A row without an id is no copy, nor is one of another day."""
    every: Wanted = {**dict.fromkeys(_outermost(collection.schema), frozenset()), **wanted}
    try:
        parts = split_collection(collection, every, size, executor, pruner, parsed)
        partitions = _without_copies(parts, list(every), ids, days, executor)
    except InputError as error:
        raise InputError(
            "Some ids repeat, so every column was read to see if those rows are copies. "
            f"{error.message} Or remove the repeats, or pass --as-is ids."
        ) from None
    types = {name: parts.types[name] for name in wanted}
    return Parts(partitions, types, parts.estimated_bytes, parts.warnings, parts.text_types)


def copies_note(copies: int) -> list[str]:
    return [f"Rows that copy another in every column, counted once: {copies:,}."] * bool(copies)


def day_of(member: TableFile, days: Sequence[Sequence[str]]) -> int:
    """The index of a file's day among those of `--window`, each of which lists its locations."""
    return next((day for day, own in enumerate(days) if not member.locations.isdisjoint(own)), 0)


def _outermost(schema: pa.Schema) -> list[str]:
    """The columns that are no field of another."""
    records = tuple(f"{field.name}." for field in schema if pa.types.is_struct(field.type))
    return [name for name in schema.names if not name.startswith(records)]


def _without_copies(
    parts: Parts[FilePartition],
    columns: Sequence[str],
    ids: Sequence[str],
    days: Sequence[Sequence[str]],
    executor: Executor,
) -> list[FilePartition | WithoutCopies]:
    items = [
        _Numbered(number, partition, day_of(partition.member, days))
        for number, partition in enumerate(parts.partitions)
    ]
    hashed = partial(_hashed, columns, [name for name in ids if name in columns])
    repeats = find_repeats(partial(_keys, hashed), items, parts.rows, executor)
    if not repeats.rows:
        return list(parts.partitions)
    folder = f"copies/{digest([partition.key for partition in parts.partitions])}"
    shards = gather_repeats(hashed, items, parts.rows, repeats, folder, executor)
    copies, counts = shuffle("Finding copies", _copies, shards, len(items), folder, executor)
    dropped: Counter[int] = sum(counts, Counter())
    partitions: list[FilePartition | WithoutCopies] = []
    for number, partition in enumerate(parts.partitions):
        if not dropped[number]:
            partitions.append(partition)
        elif rows := partition.rows - dropped[number]:
            key = digest(partition.key, folder)
            partitions.append(WithoutCopies(partition, copies[number], rows, key))
    return partitions


def _hashed(columns: Sequence[str], ids: Sequence[str], item: _Numbered) -> pa.Table:
    """Two hashes of each row that has an id. One alone could collide among billions of rows."""
    table = item.partition.read(columns)
    cells = [pa.array(hash_rows([column])) for column in table.columns]
    day = pa.array(np.full(len(table), item.day))
    hashes = {KEY: hash_rows([day, *cells]), "check": hash_rows([*reversed(cells), day])}
    positions = {"partition": np.full(len(table), item.number), "row": np.arange(len(table))}
    named = [names_a_row(plain(table[name])) for name in ids]
    rows = pa.table(hashes | positions)
    return rows.filter(np.logical_or.reduce(named)) if named else rows


def _keys(hashed: partial[pa.Table], item: _Numbered) -> Array:
    return hashed(item)[KEY].to_numpy()


def _copies(shard: Shard) -> Routed:
    """Each copy goes back to its partition, and the driver learns how many each has."""
    rows = pl.DataFrame(shard.read()).filter(~pl.struct(KEY, "check").is_first_distinct())
    counts = Counter(dict(rows["partition"].value_counts().iter_rows()))
    return Routed(rows.select("row").to_arrow(), rows["partition"].to_numpy(), counts)
