"""The task that joins one shard, and the partitions that come of it.

The truth travels back to its predictions, which stay where they lie. So a joined partition is a
partition of predictions and its truth, and keeps its checkpoints while neither of them changes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from saiten.infra.buffers import Array, is_list
from saiten.infra.executor import Partition, Store
from saiten.infra.executors.remote import version
from saiten.infra.hashing import hash_rows
from saiten.tasks.digest import digest
from saiten.tasks.plan.layout import UNLABELLED
from saiten.tasks.read.formats.columns import conformed, types_of
from saiten.tasks.read.formats.limits import check_cells
from saiten.tasks.read.formats.source import Wanted
from saiten.tasks.read.join.matching import ROWS, Match, Matching, Mismatches
from saiten.tasks.read.join.provenance import PER_PARTITION, PLACES, PREDICTIONS, TRUTH, Provenance
from saiten.tasks.read.tables.partitions import Blob, Stored
from saiten.tasks.read.tables.sizing import Size
from saiten.tasks.regroup import Routed, Shard


@dataclass(frozen=True)
class Labelled:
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
        return self.provenance.locate_in(self._truth(PLACES), row)

    def _truth(self, columns: Sequence[str]) -> pa.Table:
        table = self.truth.read()
        if len(self.truth.segments) == 1:
            return table.select(columns)
        order = np.empty(len(table), np.int64)
        order[table[PLACES[PREDICTIONS]].to_numpy() % PER_PARTITION] = np.arange(len(table))
        return table.select(columns).take(order)

    def __str__(self) -> str:
        return str(self.predictions)


@dataclass(frozen=True)
class Joined(Stored):
    """Rows that are in no partition of predictions: missing ones, or lists of gathered items."""

    provenance: Provenance

    def locate(self, row: int) -> str:
        return self.provenance.locate_in(self.blob.read(PLACES), row)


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
    """For `Joined`, each with a checksum of its rows."""


@dataclass(frozen=True)
class JoinTask:
    matching: Matching
    regrouped: Sequence[Mapping[str, pa.DataType]]
    """The columns of each side's shards, but for their places."""
    wanted: Wanted
    types: Mapping[str, pa.DataType]
    from_truth: frozenset[str]
    size: Size
    store: Store
    folder: str

    def __call__(self, pair: ShardPair) -> Routed:
        ours, theirs = (
            shard.read() if shard else pa.schema({**types, place: pa.int64()}).empty_table()
            for shard, types, place in zip(pair.shards, self.regrouped, PLACES, strict=True)
        )
        match = self.matching.match(ours, theirs, pair.systems)
        gathered = any(self.matching.itemised)
        stored = chain([match.pairs] if gathered else [], match.unmet)
        blobs = list(self._store(match, stored, f"{self.folder}/{pair.number}"))
        names = sorted(self.from_truth)
        returned = self._rows(match, match.pairs.clear() if gathered else match.pairs, names)
        partitions, rows = np.divmod(returned[PLACES[PREDICTIONS]].to_numpy(), PER_PARTITION)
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
                yield Labelled(ours, truth, self.from_truth, self.types, key, provenance)
        blobs = (blob for output in outputs for blob in output.blobs)
        for number, (blob, checksum) in enumerate(blobs, 1):
            key = digest(version(), types, blob.rows, checksum)
            yield Joined(blob, f"{title}, part {number}", self.types, key, provenance)

    def _store(
        self, match: Match, pairs: Iterator[pl.DataFrame], stem: str
    ) -> Iterator[tuple[Blob, int]]:
        """A partition at a time, as systems multiply the truth."""
        row_bytes = sum(side.nbytes / max(len(side), 1) for side in match.sides)
        step, names = Size(self.size.rows, False).rows_at(row_bytes), sorted(self.wanted)
        runs = (self._rows(match, run, names) for own in pairs for run in own.iter_slices(step))
        for number, table in enumerate(self.size.cut(runs)):
            check_cells(table, self.wanted, partial(self.matching.provenance.locate_in, table))
            checksum = int(_hashes(table, names, np.arange(len(table))).sum())
            yield Blob.write(self.store, f"{stem}-{number}.parquet", table, self.wanted), checksum

    def _rows(self, match: Match, pairs: pl.DataFrame, names: Sequence[str]) -> pa.Table:
        """These columns and `PLACES`. Predictions that are missing are empty lists, or null."""
        columns = {}
        for name in [*names, *PLACES]:
            side = TRUTH if name in {*self.from_truth, PLACES[TRUTH]} else PREDICTIONS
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
    """They add up, however the rows were sharded."""
    labelled = table[PLACES[TRUTH]].is_valid()
    return hash_rows([pa.array(rows), labelled, *table.select(names).columns])
