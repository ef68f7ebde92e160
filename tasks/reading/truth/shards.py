"""Regroups one side of a join, so that the rows of an id are in one shard."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.metrics.contract.cluster import Cluster, Store
from saiten.metrics.engine.census import MAX_SYSTEMS
from saiten.metrics.errors import InputError
from saiten.metrics.sums import exchange
from saiten.metrics.sums.hashing import hash_rows
from saiten.tasks.reading.columns import conformed
from saiten.tasks.reading.partitions import FilePartition
from saiten.tasks.reading.splitting import Parts
from saiten.tasks.reading.truth.matching import Rules
from saiten.tasks.reading.truth.provenance import PLACES, place_of


@dataclass(frozen=True)
class Shard:
    segments: Sequence[exchange.Segment]
    schema: pa.Schema

    def read(self, store: Store) -> pa.Table:
        return exchange.gather(store, self.segments) if self.segments else self.schema.empty_table()


class _Numbered(NamedTuple):
    number: int
    partition: FilePartition

    def __str__(self) -> str:
        return str(self.partition)


@dataclass(frozen=True)
class Scatter:
    store: Store
    folder: str
    rules: Rules
    key_types: Mapping[str, pa.DataType]
    shards: int

    def side(
        self, side: int, parts: Parts[FilePartition], cluster: Cluster
    ) -> tuple[list[Shard], pa.Array]:
        """The side's shards, and its systems."""
        types = {name: self.key_types.get(name, dtype) for name, dtype in parts.types.items()}
        task = partial(self._partition, side, types)
        scattered = cluster.map(
            "Regrouping", task, list(map(_Numbered._make, enumerate(parts.partitions)))
        )
        systems = pa.concat_arrays([own for _, own in scattered]).unique()
        if len(systems) > MAX_SYSTEMS:
            raise InputError(
                f"Column {self.rules.system!r} has more than {MAX_SYSTEMS:,} values, too many to "
                "be systems. Name another with --system, or none with --system ''."
            )
        schema = pa.schema([*types.items(), (PLACES[side], pa.int64())])
        shards = exchange.segments([piece for piece, _ in scattered])
        return [Shard(segments, schema) for segments in shards], systems

    def _partition(
        self, side: int, types: Mapping[str, pa.DataType], numbered: _Numbered
    ) -> tuple[exchange.Scattered, pa.Array]:
        number, partition = numbered
        table = conformed(partition.read(list(types)), types).combine_chunks()
        for name in self.rules.ids:
            if table[name].null_count:
                row = pc.index(table[name].is_null(), True).as_py()
                raise InputError(
                    f"{partition.locate(row)}: column {name!r} is empty, and --truth joins by it. "
                    "Give every row an id."
                )
        shard = hash_rows([table[name] for name in self.rules.ids]) % np.uint64(self.shards)
        table = table.append_column(PLACES[side], [place_of(number, partition.positions())])
        name = f"{self.folder}/{side}-{number}"
        systems = table[self.rules.system].unique() if self.rules.system in types else pa.nulls(1)
        piece = exchange.scatter(self.store, name, table, shard, self.shards)
        return piece, systems[: MAX_SYSTEMS + 1]
