"""Regroups one side of a join, so that the rows of an id are in one shard."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.errors import InputError
from saiten.infra.executor import Executor, Partition
from saiten.infra.hashing import hash_rows
from saiten.tasks.plan.layout import MAX_SYSTEMS, too_many_systems
from saiten.tasks.read.formats.columns import conform
from saiten.tasks.read.join.ids import as_key, without_zero_fractions
from saiten.tasks.read.join.matching import Rules
from saiten.tasks.read.join.provenance import PLACES, places_in
from saiten.tasks.regroup import Routed, Shard, regroup


@dataclass(frozen=True)
class Day:
    """Rows that are matched only among themselves. Without `--window`, all are one day's."""

    sides: tuple[Sequence[int], Sequence[int]]
    """The numbers of its partitions."""
    shards: range


class _Numbered(NamedTuple):
    number: int
    partition: Partition
    shards: range

    def __str__(self) -> str:
        return str(self.partition)


def shard_side(
    side: int,
    partitions: Sequence[Partition],
    types: Mapping[str, pa.DataType],
    rules: Rules,
    days: Sequence[Day],
    folder: str,
    executor: Executor,
) -> tuple[list[Shard], list[pa.Array]]:
    """The side's shards, with these columns in these types, and each day's systems."""
    items = [_Numbered(n, partitions[n], day.shards) for day in days for n in day.sides[side]]
    route, count = partial(_route, side, types, rules), days[-1].shards.stop
    shards, found = regroup("Regrouping", route, items, count, f"{folder}/side{side}", executor)
    seen, dtype = iter(found), types.get(rules.system or "", pa.null())
    systems = [pa.chunked_array([next(seen) for _ in d.sides[side]], dtype).unique() for d in days]
    if max(map(len, systems)) > MAX_SYSTEMS:
        raise too_many_systems(rules.system)
    return shards, systems


def _route(side: int, types: Mapping[str, pa.DataType], rules: Rules, item: _Numbered) -> Routed:
    number, partition, shards = item
    read = partition.read(list(types))
    columns = {n: (as_key if n in rules.keys else conform)(read[n], types[n]) for n in types}
    table = pa.table(columns | {PLACES[side]: places_in(number, len(read))}).combine_chunks()
    for name in rules.ids:
        if table[name].null_count:
            row = pc.index(table[name].is_null(), True).as_py()
            raise InputError(
                f"{partition.locate(row)}: column {name!r} is empty, and --truth joins by it. "
                "Give every row an id."
            )
    shard = np.full(len(table), shards.start, np.uint64)
    if len(shards) > 1:
        ids = [without_zero_fractions(table[name]) for name in rules.ids]
        shard += hash_rows(ids) % np.uint64(len(shards))
    systems = table[rules.system].unique() if rules.system in types else pa.nulls(1)
    return Routed(table, shard, systems[: MAX_SYSTEMS + 1])
