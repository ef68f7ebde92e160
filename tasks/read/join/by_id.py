"""Joins predictions to truth by id. Both sides are shuffled into shards that each fit a task.

The truth then travels back to its predictions, which stay where they lie. So a joined partition is
a partition of predictions and its truth, and keeps its checkpoints while neither of them changes.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, is_list
from saiten.infra.errors import InputError
from saiten.infra.executor import Executor, Partition, Store
from saiten.infra.hashing import digest, hash_rows
from saiten.infra.platforms import version
from saiten.infra.shuffle import Routed, Shard, shuffle
from saiten.tasks.read.formats.columns import conform, conformed, types_of
from saiten.tasks.read.formats.limits import check_cells
from saiten.tasks.read.formats.source import Wanted
from saiten.tasks.read.formats.trec import Qrels
from saiten.tasks.read.join.ids import as_key, comparable, key_types
from saiten.tasks.read.join.matching import (
    PER_PARTITION,
    POSITIONS,
    PREDICTIONS,
    ROWS,
    TRUTH,
    JoinRules,
    Match,
    Matching,
    Mismatches,
    Provenance,
    positions_in,
    report_mismatches,
)
from saiten.tasks.read.join.sides import OURS, name_apart
from saiten.tasks.read.tables.collection import Collection, Origin
from saiten.tasks.read.tables.copies import copies_note, split_without_copies
from saiten.tasks.read.tables.packs import Pack, Unpacked, packed
from saiten.tasks.read.tables.partitions import (
    OTHER_ROWS,
    PARTITION_BYTES,
    Blob,
    Parts,
    Size,
    StoredPartition,
    split_collection,
)
from saiten.tasks.read.tables.pruning import Pruner
from saiten.tasks.settings.sections import Reading
from saiten.tasks.table import MAX_SYSTEMS, UNLABELLED, ColumnIndex, too_many_systems


@dataclass(frozen=True)
class JoinedPartition:
    """A partition of predictions beside their truth."""

    predictions: Partition
    truth: Shard
    from_truth: frozenset[str]
    types: Mapping[str, pa.DataType]
    key: str
    provenance: Provenance

    @property
    def rows(self) -> int:
        return self.predictions.rows

    def read(self, columns: Sequence[str]) -> pa.Table:
        table = self.predictions.read([name for name in columns if name not in self.from_truth])
        if theirs := [name for name in columns if name in self.from_truth]:
            for name, column in zip(theirs, self._truth(theirs).columns, strict=True):
                table = table.append_column(name, column)
        return conformed(table, {name: self.types[name] for name in columns})

    def locate(self, row: int) -> str:
        return self.provenance.locate_in(self._truth(POSITIONS), row)

    def _truth(self, columns: Sequence[str]) -> pa.Table:
        table = self.truth.read()
        if len(self.truth.segments) == 1:
            return table.select(columns)
        order = np.empty(len(table), np.int64)
        order[table[POSITIONS[PREDICTIONS]].to_numpy() % PER_PARTITION] = np.arange(len(table))
        return table.select(columns).take(order)

    def __str__(self) -> str:
        return str(self.predictions)


class ShardPair(NamedTuple):
    number: int
    shards: Sequence[Shard]
    systems: pa.Array

    def __str__(self) -> str:
        return f"part {self.number + 1} of the join with --truth"


class JoinOutput(NamedTuple):
    mismatches: Mismatches
    checksums: Mapping[int, int]
    """For each partition of predictions, a sum of hashes of the truth that it got from here."""
    blobs: Sequence[tuple[Blob, int]]
    """The rows that are in no partition of predictions, each blob with a checksum: missing
    predictions, and lists of gathered items."""


@dataclass(frozen=True)
class JoinTask:
    """Joins one shard, and sends the truth of each prediction back to its partition."""

    matching: Matching
    regrouped: Sequence[Mapping[str, pa.DataType]]
    """The columns of each side's shards, apart from their positions."""
    wanted: Wanted
    types: Mapping[str, pa.DataType]
    from_truth: frozenset[str]
    size: Size
    store: Store
    folder: str

    def __call__(self, pair: ShardPair) -> Routed:
        ours, theirs = (
            shard.read() if shard else pa.schema({**types, position: pa.int64()}).empty_table()
            for shard, types, position in zip(pair.shards, self.regrouped, POSITIONS, strict=True)
        )
        match = self.matching.match(ours, theirs, pair.systems)
        gathered = any(self.matching.itemised)
        stored = chain([match.pairs] if gathered else [], match.unmet)
        blobs = list(self._store(match, stored, f"{self.folder}/{pair.number}"))
        names = sorted(self.from_truth)
        returned = self._rows(match, match.pairs.clear() if gathered else match.pairs, names)
        partitions, rows = np.divmod(returned[POSITIONS[PREDICTIONS]].to_numpy(), PER_PARTITION)
        starts = np.flatnonzero(np.diff(partitions, prepend=-1))
        sums = np.add.reduceat(_hashes(returned, names, rows), starts)
        checksums = dict(zip(partitions[starts].tolist(), sums.tolist(), strict=True))
        return Routed(returned, partitions, JoinOutput(match.mismatches, checksums, blobs))

    def partitions(
        self,
        title: str,
        predictions: Sequence[Partition],
        returned: Sequence[Shard],
        outputs: Sequence[JoinOutput],
    ) -> Iterator[Partition]:
        """Their keys hold a checksum of the truth that they got, and not the truth's files."""
        checksums, provenance = Counter[int](), self.matching.provenance
        for output in outputs:
            checksums.update(output.checksums)
        types = {name: str(dtype) for name, dtype in sorted(self.types.items())}
        joined = {*self.from_truth, *self.matching.rules.keys}
        theirs = [pair for pair in types.items() if pair[0] in joined]
        for number, (ours, truth) in enumerate(zip(predictions, returned, strict=True)):
            if truth:
                key = digest(ours.key, theirs, checksums[number] % (1 << 64))
                yield JoinedPartition(ours, truth, self.from_truth, self.types, key, provenance)
        blobs = (blob for output in outputs for blob in output.blobs)
        for number, (blob, checksum) in enumerate(blobs, 1):
            key = digest(version(), types, blob.rows, checksum)
            yield StoredPartition(blob, f"{title}, part {number}", self.types, key, provenance)

    def _store(
        self, match: Match, pairs: Iterator[pl.DataFrame], stem: str
    ) -> Iterator[tuple[Blob, int]]:
        """Writes a partition at a time, as each system has its own copy of the truth."""
        row_bytes = sum(side.nbytes / max(len(side), 1) for side in match.sides)
        step, names = Size(self.size.rows, False).rows_at(row_bytes), sorted(self.wanted)
        runs = (self._rows(match, run, names) for own in pairs for run in own.iter_slices(step))
        for number, table in enumerate(self.size.cut(runs)):
            check_cells(table, self.wanted, partial(self.matching.provenance.locate_in, table))
            checksum = int(_hashes(table, names, np.arange(len(table))).sum())
            yield Blob.write(self.store, f"{stem}-{number}.parquet", table, self.wanted), checksum

    def _rows(self, match: Match, pairs: pl.DataFrame, names: Sequence[str]) -> pa.Table:
        """These columns and `POSITIONS`. Predictions that are missing are empty lists, or null."""
        columns = {}
        for name in [*names, *POSITIONS]:
            side = TRUTH if name in {*self.from_truth, POSITIONS[TRUTH]} else PREDICTIONS
            dtype = types_of(match.sides[side].schema).get(name, self.types.get(name, pa.int64()))
            if name in pairs.columns:
                columns[name] = pairs[name].to_arrow().cast(dtype)
            elif name == UNLABELLED:
                columns[name] = pairs[ROWS[TRUTH]].is_null().to_arrow()
            elif ROWS[side] in pairs.columns:
                columns[name] = match.sides[side][name].take(pairs[ROWS[side]].to_arrow())
            else:
                empty = pa.scalar([] if is_list(dtype) else None, dtype)
                columns[name] = pa.repeat(empty, len(pairs))
        return pa.table(columns)


def _hashes(table: pa.Table, names: Sequence[str], rows: Array) -> Array:
    """A hash of each row and its index. Their sum is the same however the rows were sharded."""
    labelled = table[POSITIONS[TRUTH]].is_valid()
    return hash_rows([pa.array(rows), labelled, *table.select(names).columns])


@dataclass(frozen=True)
class Day:
    """Rows that are matched only among themselves. Without `--window`, all are one day's."""

    sides: tuple[Sequence[int], Sequence[int]]
    """The indices of its partitions, on each side."""
    shards: range


class _Numbered(NamedTuple):
    number: int
    partition: Partition
    shards: range

    def __str__(self) -> str:
        return str(self.partition)


def _shard_side(
    side: int,
    partitions: Sequence[Partition],
    types: Mapping[str, pa.DataType],
    rules: JoinRules,
    days: Sequence[Day],
    folder: str,
    executor: Executor,
) -> tuple[list[Shard], list[pa.Array]]:
    """The side's shards, with these columns in these types, and each day's systems."""
    items = [_Numbered(n, partitions[n], day.shards) for day in days for n in day.sides[side]]
    route, count = partial(_route, side, types, rules), days[-1].shards.stop
    shards, names = shuffle("Regrouping", route, items, count, f"{folder}/side{side}", executor)
    seen, dtype = iter(names), types.get(rules.system or "", pa.null())
    systems = [pa.chunked_array([next(seen) for _ in d.sides[side]], dtype).unique() for d in days]
    if max(map(len, systems)) > MAX_SYSTEMS:
        raise too_many_systems(rules.system)
    return shards, systems


def _route(
    side: int, types: Mapping[str, pa.DataType], rules: JoinRules, item: _Numbered
) -> Routed:
    number, partition, shards = item
    read = partition.read(list(types))
    columns = {n: (as_key if n in rules.keys else conform)(read[n], types[n]) for n in types}
    table = pa.table(columns | {POSITIONS[side]: positions_in(number, len(read))}).combine_chunks()
    for name in rules.ids:
        if table[name].null_count:
            row = pc.index(table[name].is_null(), True).as_py()
            raise InputError(
                f"{partition.locate(row)}: column {name!r} is empty, and --truth joins by it. "
                "Give every row an id."
            )
    shard = np.full(len(table), shards.start, np.uint64)
    if len(shards) > 1:
        ids = [comparable(table[name]) for name in rules.ids]
        shard += hash_rows(ids) % np.uint64(len(shards))
    systems = table[rules.system].unique() if rules.system in types else pa.nulls(1)
    return Routed(table, shard, systems[: MAX_SYSTEMS + 1])


_Side = Parts[Unpacked | Pack]
_Sides = Sequence[_Side]


@dataclass(frozen=True)
class Join:
    """Two collections whose rows are matched by id."""

    predictions: Collection
    truth: Collection
    rules: JoinRules
    days: Sequence[tuple[Sequence[str], Sequence[str]]]
    """With `--window`, each day's locations of both sides."""

    @staticmethod
    def of(
        predictions: Collection,
        truth: Collection,
        settings: Reading,
        named: Sequence[str],
        days: Sequence[Reading],
    ) -> Join:
        ours, theirs = (ColumnIndex(side.schema, side.name) for side in (predictions, truth))
        ids = {
            _id_column(ours, name): "id" if truth.itemised else _id_column(theirs, name)
            for name in settings.id or ["id"]
        }
        system = ours.find("system" if settings.system is None else settings.system)
        shared = {system: own} if system and (own := theirs.find(system)) else {}
        predictions, truth = name_apart(predictions, truth, ids | shared, settings, named)
        judged = isinstance(truth.itemised, Qrels)
        missing = "empty" if judged and settings.missing == "error" else settings.missing
        unjudged = judged and settings.unlabelled == "error"
        unlabelled = "unjudged" if unjudged else settings.unlabelled
        rules = JoinRules(tuple(ids), system, bool(shared), missing, unlabelled)
        return Join(predictions, truth, rules, [(day.input, day.truth) for day in days])

    @property
    def name(self) -> str:
        return f"{self.predictions.name} with {self.truth.name}"

    @property
    def schema(self) -> pa.Schema:
        added = (field for field in self.truth.schema if field.name not in self.rules.truth_keys)
        return pa.schema([*self.predictions.schema, *added])

    def origins(self, name: str) -> list[Origin]:
        return [*self.predictions.origins(name), *self.truth.origins(name)]

    def estimated_bytes(self, wanted: Wanted) -> float:
        return sum(
            side.estimated_bytes(self._wanted_of(side, wanted))
            for side in (self.predictions, self.truth)
        )

    def split(
        self,
        wanted: Wanted,
        size: Size,
        executor: Executor,
        pruner: Pruner | None,
        parsed: Set[str],
        keeps_copies: bool,
    ) -> Parts[Partition]:
        """A side whose ids repeat is read again without its copies, unless it `keeps_copies`."""
        names = self.predictions.schema.names
        shared = [name for name in wanted if OURS + name in names and name not in names]
        # Unless missing predictions are left out, a pruned one would count as missing.
        pruner = pruner.without(self.rules.ids) if pruner and self.rules.missing == "skip" else None
        split_sides = partial(self._split_sides, wanted, shared, size, executor, pruner, parsed)

        def join(sides: _Sides) -> tuple[JoinTask, list[Shard], list[JoinOutput], Mismatches]:
            task = self._task(sides, wanted, shared, size, executor.scratch)
            returned, outputs = _run(task, sides, list(self._days(sides)), executor)
            return task, returned, outputs, Mismatches.merge([out.mismatches for out in outputs])

        sides = whole = split_sides((False, False))
        task, returned, outputs, mismatches = join(sides)
        repeating = (
            bool(mismatches.repeated_predictions.count),
            bool(mismatches.repeated_truth.count),
        )
        if any(repeating) and not keeps_copies:
            sides = split_sides(repeating)
            task, returned, outputs, mismatches = join(sides)
        copies = sum(side.rows for side in whole) - sum(side.rows for side in sides)
        both, provenance = (self.predictions.name, self.truth.name), task.matching.provenance
        warnings = report_mismatches(mismatches, self.rules, both, provenance, pruned=bool(pruner))
        if any(task.matching.itemised):  # items have become lists
            first, _ = next(blob for output in outputs for blob in output.blobs)
            task = replace(task, types={name: types_of(first.schema)[name] for name in task.types})
        partitions = list(task.partitions(self.name, sides[0].partitions, returned, outputs))
        estimated_bytes = sum(side.estimated_bytes for side in sides)
        return Parts(
            partitions,
            task.types,
            estimated_bytes,
            [*sides[0].warnings, *copies_note(copies), *warnings],
            {**sides[PREDICTIONS].text_types, **sides[TRUTH].text_types},
        )

    def _task(
        self, sides: _Sides, wanted: Wanted, shared: Sequence[str], size: Size, store: Store
    ) -> JoinTask:
        rules, itemised = self.rules, (self.predictions.itemised, self.truth.itemised)
        keys = key_types([side.types for side in sides], rules.keys)
        ours, theirs = ({n: keys.get(n, t) for n, t in side.types.items()} for side in sides)
        if rules.unlabelled == "skip":
            wanted = {**wanted, UNLABELLED: frozenset()}
        types = {name: (ours | theirs).get(name, pa.bool_()) for name in wanted}
        from_truth = frozenset(name for name in wanted if name in rules.ids or name not in ours)
        if not any(itemised):
            ours = {name: ours[name] for name in [*rules.keys, *(OURS + name for name in shared)]}
        inputs = [[part.key for part in side.partitions] for side in sides]
        folder = f"joined/{digest(inputs, rules, self.days, list(wanted), size)}"
        provenance = Provenance.write(store, folder, [side.partitions for side in sides])
        matching = Matching(rules, itemised, shared, provenance)
        return JoinTask(matching, (ours, theirs), wanted, types, from_truth, size, store, folder)

    def _wanted_of(self, side: Collection, wanted: Wanted) -> Wanted:
        keyed = {**dict.fromkeys(self.rules.keys, frozenset()), **wanted}
        return {name: uses for name, uses in keyed.items() if name in side.schema.names}

    def _split_sides(
        self,
        wanted: Wanted,
        shared: Sequence[str],
        size: Size,
        executor: Executor,
        pruner: Pruner | None,
        parsed: Set[str],
        without_copies: tuple[bool, bool],
    ) -> _Sides:
        """Cuts both sides. The predictions get the size that suits the joined rows."""

        def cut(side: int, own: Wanted, size: Size, pruner: Pruner | None) -> _Side:
            arguments = (self.predictions, self.truth)[side], own, size, executor, pruner, parsed
            days = [day[side] for day in self.days]
            if without_copies[side]:
                return packed(split_without_copies(*arguments, self.rules.ids, days), size, days)
            return packed(split_collection(*arguments), size, days)

        theirs = self._wanted_of(self.truth, wanted)
        truth = cut(TRUTH, theirs, Size.of(theirs, None), None)
        compared = {OURS + name: wanted[name] for name in shared}
        ours = self._wanted_of(self.predictions, {**compared, **wanted})
        size = replace(size, joined_bytes=truth.estimated_bytes / truth.rows)
        if self.predictions.itemised or self.truth.itemised:
            size = Size.of(ours, None)
        return cut(PREDICTIONS, ours, size, pruner), truth

    def _days(self, sides: _Sides) -> Iterator[Day]:
        def among(side: _Side, locations: Sequence[str]) -> list[int]:
            return [n for n, p in enumerate(side.partitions) if p.member.locations & {*locations}]

        days = [(among(sides[0], ours), among(sides[1], theirs)) for ours, theirs in self.days]
        every = [list(range(len(side.partitions))) for side in sides]
        if sorted(number for ours, _ in days for number in ours) != every[0]:
            days = [(every[0], every[1])]  # predictions that are not by day must count once
        first = 0
        for day in days:
            ours, theirs = (sum(s.partitions[n].rows for n in day[i]) for i, s in enumerate(sides))
            # Each prediction gets a copy of its truth.
            rows = [ours, theirs if self.truth.itemised else max(ours, theirs)]
            estimated_bytes = sum(
                count * s.estimated_bytes / s.rows for count, s in zip(rows, sides, strict=True)
            )
            count = math.ceil(max(1, max(rows) / OTHER_ROWS, estimated_bytes / PARTITION_BYTES))
            yield Day(day, range(first, first := first + count))


def _run(
    task: JoinTask, sides: _Sides, days: Sequence[Day], executor: Executor
) -> tuple[list[Shard], list[JoinOutput]]:
    """The truth for each partition of predictions, and what each shard's task has found."""
    rules, folder = task.matching.rules, task.folder
    (ours, systems), (theirs, _) = (
        _shard_side(n, sides[n].partitions, types, rules, days, folder, executor)
        for n, types in enumerate(task.regrouped)
    )
    pairs = [
        ShardPair(number, (ours[number], theirs[number]), own)
        for day, own in zip(days, systems, strict=True)
        for number in day.shards
    ]
    return shuffle("Joining", task, pairs, len(sides[0].partitions), f"{folder}/truth", executor)


def _id_column(index: ColumnIndex, name: str) -> str:
    if index.find(name) is None:
        raise InputError(
            f"--truth joins by id, and {index.source} has no column {name!r}. "
            f"{index.listing()} Name one that both sides have with --id."
        )
    return index.key(name, "--id")
