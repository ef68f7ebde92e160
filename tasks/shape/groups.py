"""`--group`: shuffles the rows of each group together, and makes them one row.

That is for the metrics that read a whole ranking or all the samples of a problem. Any other metric
is averaged over the groups, as by `per=`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, is_text, offsets_of, plain, to_numpy
from saiten.infra.errors import InputError
from saiten.infra.executor import Executor, Partition, Store, concatenate
from saiten.infra.hashing import digest, hash_rows
from saiten.infra.parsing import as_floats
from saiten.infra.quoting import private, quote
from saiten.infra.shuffle import Routed, Shard, by_hash, read_table, shuffle, write_table
from saiten.metrics.base.kinds import NUMBER, Column, Kind, Number
from saiten.metrics.base.ordered import ScoreTable
from saiten.metrics.base.statistic import Step
from saiten.metrics.base.sums import Cells, find_cells
from saiten.metrics.means.human import NumberOrBoolean
from saiten.tasks.plan.plan import Binding, Gathering, Layout, Plan, RankedList
from saiten.tasks.repeats import repeated_rows
from saiten.tasks.shape.indexing import IndexedPartition, IndexedTable
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.slices import as_text
from saiten.tasks.table import UNLABELLED

KEY = "<group>"
"""The column that holds a hash of each row's system and group."""
UNRANKED = float(np.finfo(np.float64).min)
"""The score of an item that was judged and not retrieved."""
SHARD_ROWS = 1 << 19
"""About how many rows one task gathers."""


@dataclass(frozen=True)
class GroupRows:
    """Turns each group into one row: a ranking with its judgements, or lists of samples."""

    gathering: Gathering
    shared: tuple[str, ...]
    """The columns that must have one value in a group."""

    def gathered(self, table: pa.Table) -> pa.Table:
        """One row for each group in the table, which must hold all the rows of its groups."""
        table, cells = self._checked(table)
        columns = {name: plain(table[name]).take(cells.first_rows) for name in self.shared}
        if UNLABELLED in table.column_names:
            columns[UNLABELLED] = plain(table[UNLABELLED]).take(cells.first_rows)
        bounds = offsets_of(np.bincount(cells.of_row))
        for name, column in self.gathering.samples.items():
            samples = plain(table[column]).take(np.argsort(cells.of_row, kind="stable"))
            columns[name] = pa.LargeListArray.from_arrays(bounds, samples)
        item = self.gathering.item
        for ranking in self.gathering.rankings:
            order, top, judged = self._ranked(table, cells, ranking)
            ids = plain(table[item]) if item else pa.array(np.arange(len(table)))
            grades = to_numpy(plain(table[number_column(ranking, "reference")]))
            # A group with an invalid row gets no judgements, and so is counted as skipped.
            judged &= np.repeat(np.bincount(cells.of_row, np.isnan(grades)) == 0, np.diff(bounds))
            pairs = pa.StructArray.from_arrays(
                [ids.take(order[judged]), grades[order[judged]]], ["id", "grade"]
            )
            [ranked], [judgements] = ranking.inputs.values()
            columns[ranked] = pa.LargeListArray.from_arrays(
                offsets_of(top)[bounds], ids.take(order[top])
            )
            columns[judgements] = pa.LargeListArray.from_arrays(offsets_of(judged)[bounds], pairs)
        return pa.table(columns)

    def pruned(self, table: pa.Table) -> pa.Table:
        """The table without the rows that cannot matter, whatever rows are yet to come."""
        table, cells = self._checked(table)
        keep = np.full(len(table), bool(self.gathering.samples))
        keep[cells.first_rows] = True
        for ranking in self.gathering.rankings:
            order, top, judged = self._ranked(table, cells, ranking)
            keep[order[top | judged]] = True
        return table.filter(keep)

    def _checked(self, table: pa.Table) -> tuple[pa.Table, Cells]:
        """The rows that count, and their groups. Refuses a group that contradicts itself."""
        table = table.combine_chunks()
        cells = find_cells([plain(table[KEY])], len(table))
        if UNLABELLED in table.column_names:  # a group stays unlabelled only if all its rows are
            labelled = ~to_numpy(plain(table[UNLABELLED]))
            table = table.filter(
                labelled | (np.bincount(cells.of_row, labelled) == 0)[cells.of_row]
            )
            cells = find_cells([plain(table[KEY])], len(table))
        for name in self.shared[1:]:
            hashes = hash_rows([table[name]])
            differs = hashes != hashes[cells.first_rows][cells.of_row]
            if differs.any():
                row = int(differs.argmax())
                raise InputError(
                    f"{self._name(table, row)} has several values of {name!r}. With --group, a "
                    "weight, a slice or a cluster belongs to the whole group. Make it the same in "
                    "all its rows, or choose the rows with --where."
                )
        if (item := self.gathering.item) and self.gathering.rankings:
            repeated = repeated_rows([table[KEY], table[item]])
            if repeated.any():
                row = int(repeated.argmax())
                twice = private(f"the {item} {quote(table[item][row].as_py())}", f"one {item}")
                raise InputError(
                    f"{self._name(table, row)} has {twice} twice. "
                    "Keep one row for each item, or name a finer --group."
                )
        return table, cells

    def _name(self, table: pa.Table, row: int) -> str:
        group = self.gathering.group
        return group_name(group, table[group][row].as_py())

    def _ranked(
        self, table: pa.Table, cells: Cells, ranking: RankedList
    ) -> tuple[Array, Array, Array]:
        """The order of the rows, by group and then from the best down, and two masks in that order.

        The first marks the results that a metric reads. The second marks the judgements: every row
        with a grade, and the group's first row, so that each group has one.
        """
        scores, grades = (
            to_numpy(plain(table[number_column(ranking, r)])) for r in ("score", "reference")
        )
        groups, rows = cells.of_row.astype(np.int32), np.arange(len(table))
        entries = ScoreTable(
            groups, -np.nan_to_num(scores), rows, np.zeros(len(rows), np.int16)
        ).sorted()
        order, same_group = entries.truth.copy(), entries.series[1:] == entries.series[:-1]
        as_before = np.append(False, same_group & (entries.scores[1:] == entries.scores[:-1]))
        if len(tied := np.flatnonzero(as_before | np.append(as_before[1:], False))):
            ties = pl.DataFrame({"run": np.cumsum(~as_before[tied]), "row": order[tied]})
            if item := self.gathering.item:  # trec_eval compares ids as text
                key = pl.Series(plain(table[item]).take(order[tied]).cast(pa.large_string()))
            else:
                key = pl.Series(-grades[order[tied]])
            order[tied] = ties.with_columns(key=key).sort("run", "key", descending=[False, True])[
                "row"
            ]
        ranks = rows - offsets_of(np.bincount(groups))[entries.series]
        top = (ranks < self.gathering.rankings[ranking]) & (entries.scores != -UNRANKED)
        return order, top, (grades[order] != 0) | (ranks == 0)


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
    shards, _ = shuffle("Grouping", route, index.parts, count, "groups/long", executor)
    key = digest(
        [part.partition.key for part in index.parts], rows, layout, count, plan.partition_rows
    )
    task = partial(_gather, rows, executor.scratch, key, plan.partition_rows)
    filled = [_Numbered(number, shard) for number, shard in enumerate(shards) if shard]
    partitions: list[Partition] = concatenate(executor.map("Gathering", task, filled))
    executor.scratch.delete("groups/long")
    return partitions


def _route(rows: GroupRows, layout: Layout, shards: int, part: IndexedPartition) -> Routed:
    """Reads and checks a partition's rows, and routes each by its system and group."""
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
    """Turns a shard into partitions of at most `size` groups."""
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


def number_column(ranking: RankedList, role: str) -> str:
    """The column of a ranking's scores or grades as float64, which are NaN in an invalid row."""
    return f"<{role} of {ranking}>"


def group_name(column: str, value: object) -> str:
    """How a message begins that is about one group."""
    return private(f"The group with {column} {quote(value)}", f"A group of {column!r}")


class _ScoreOrNull(Number):
    def read(self, name: str, values: pa.Array) -> Column:
        numbers = pc.if_else(values.is_null(), UNRANKED, as_floats(values))
        return super().read(name, numbers)


class _ScoredItems(Step):
    unranked: bool

    def inputs(self) -> Mapping[str, Kind]:
        score = _ScoreOrNull() if self.unranked else NUMBER
        return {"score": score, "reference": NumberOrBoolean()}
