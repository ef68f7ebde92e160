"""`--group`: brings the rows of each group together, and makes them one row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import is_text, plain, to_numpy
from saiten.infra.errors import InputError
from saiten.infra.executor import Executor, Partition, Store, concatenate
from saiten.infra.hashing import digest, hash_rows
from saiten.infra.parsing import as_floats
from saiten.metrics.base.kinds import NUMBER, Column, Kind, Number
from saiten.metrics.base.statistic import Step
from saiten.metrics.means.human import NumberOrBoolean
from saiten.tasks.plan.plan import Binding, Layout, Plan
from saiten.tasks.regroup import Routed, Shard, by_hash, read_table, regroup, write_table
from saiten.tasks.shape.group_rows import KEY, UNRANKED, GroupRows, group_name, number_column
from saiten.tasks.shape.indexing import IndexedPartition, IndexedTable
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.slices import as_text
from saiten.tasks.table import UNLABELLED

SHARD_ROWS = 1 << 19
"""About how many rows one task gathers."""


@dataclass(frozen=True)
class GroupPartition:
    """Rows in scratch storage that are each a group."""

    store: Store
    name: str
    rows: int
    key: str
    group: str

    def read(self, columns: Sequence[str]) -> pa.Table:
        return read_table(self.store, self.name).select(columns)

    def locate(self, row: int) -> str:
        value = self.read([self.group])[0][row].as_py()
        return group_name(self.group, value)

    def __str__(self) -> str:
        return f"part {self.name.rpartition('/')[2]} of the groups"


class _ScoreOrNull(Number):
    def read(self, name: str, values: pa.Array) -> Column:
        numbers = pc.if_else(values.is_null(), UNRANKED, as_floats(values))
        return super().read(name, numbers)


class _ScoredItems(Step):
    unranked: bool

    def inputs(self) -> Mapping[str, Kind]:
        score = _ScoreOrNull() if self.unranked else NUMBER
        return {"score": score, "reference": NumberOrBoolean()}


class _Numbered(NamedTuple):
    number: int
    shard: Shard

    def __str__(self) -> str:
        return f"part {self.number} of the groups"


def gather_groups(plan: Plan, index: IndexedTable, executor: Executor) -> list[Partition]:
    assert plan.gathering is not None and plan.long is not None
    gathering = plan.gathering
    shared = [gathering.group, *(name for name in plan.own_columns() if name not in gathering.made)]
    rows = GroupRows(gathering, tuple(dict.fromkeys(shared)))
    count = -(-sum(index.rows.values()) // SHARD_ROWS)
    layout = replace(plan.long.layout, bucketed=False)
    route = partial(_route, rows, layout, count)
    shards, _ = regroup("Grouping", route, index.parts, count, "groups/long", executor)
    key = digest(
        [part.partition.key for part in index.parts], rows, layout, count, plan.partition_rows
    )
    task = partial(_gather, rows, executor.scratch, key, plan.partition_rows)
    filled = [_Numbered(number, shard) for number, shard in enumerate(shards) if shard]
    partitions: list[Partition] = concatenate(executor.map("Gathering", task, filled))
    executor.scratch.delete("groups/long")
    return partitions


def _route(rows: GroupRows, layout: Layout, shards: int, part: IndexedPartition) -> Routed:
    gathering = rows.gathering
    loaded = LoadedPartition(part, layout, [*rows.shared, *gathering.sources()])
    item = [gathering.item] if gathering.item and gathering.rankings else []
    for name in [gathering.group, *item]:
        if (values := loaded.column(name)).null_count:
            raise InputError(
                f"{part.partition.locate(int(to_numpy(values.is_null()).argmax()))}: column "
                f"{name!r} is empty, and --group needs it. Fill it, or filter with --where."
            )
    kept = [*rows.shared, *item, *gathering.samples.values(), *[UNLABELLED] * layout.unlabelled]
    columns = {name: loaded.column(name) for name in kept}
    for name in {*layout.group_columns} - {gathering.group, *gathering.sources()}:
        if is_text(columns[name].type):  # twins among its names must not split a group
            columns[name] = plain(layout.names(as_text(columns[name])))
    for ranking in gathering.rankings:
        inputs = {"score": (ranking.score,), "reference": (ranking.grade,)}
        batch = loaded.select(Binding.of(_ScoredItems(unranked=gathering.unranked), inputs))
        for role in inputs:
            numbers = batch.numbers(role)
            if batch.positions is not None:
                numbers = np.full(loaded.size, np.nan)
                numbers[batch.positions] = batch.numbers(role)
            columns[number_column(ranking, role)] = pa.array(numbers)
    hashes = hash_rows([loaded.column(gathering.group)])
    hashes += hash_rows([loaded.systems.dictionary])[to_numpy(loaded.systems.indices)]
    return Routed(pa.table({**columns, KEY: hashes}), by_hash(hashes, shards))


def _gather(
    rows: GroupRows, store: Store, key: str, size: int | None, numbered: _Numbered
) -> list[Partition]:
    held: list[pa.Table] = []
    limit = 2 * SHARD_ROWS
    for table in numbered.shard.tables():
        held.append(table)
        if sum(map(len, held)) > limit:  # a giant group
            held = [rows.pruned(pa.concat_tables(held))]
            limit = max(limit, 2 * len(held[0]))
    groups = rows.gathered(pa.concat_tables(held))
    partitions: list[Partition] = []
    for start in range(0, len(groups), size or len(groups)):
        some, name = groups.slice(start, size), f"groups/gathered/{numbered.number}-{start}"
        write_table(store, name, some)
        partitions.append(
            GroupPartition(store, name, len(some), digest(key, name), rows.gathering.group)
        )
    return partitions
