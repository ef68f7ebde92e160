"""Joins predictions to truth by id. Both sides are regrouped into shards that each fit a task."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

import pyarrow as pa

from saiten.metrics.contract.cluster import Cluster, Store
from saiten.metrics.engine.layout import Catalogue
from saiten.metrics.errors import InputError
from saiten.tasks.reading.collection import Collection
from saiten.tasks.reading.columns import TEXT, types_of, widen_all
from saiten.tasks.reading.formats.trec import Qrels
from saiten.tasks.reading.limits import check_cells
from saiten.tasks.reading.partitions import Blob, FilePartition
from saiten.tasks.reading.settings import Reading
from saiten.tasks.reading.sizing import OTHER_ROWS, PARTITION_BYTES, Size
from saiten.tasks.reading.source import Wanted, digest
from saiten.tasks.reading.splitting import Parts, split_collection
from saiten.tasks.reading.truth.matching import Matching, Mismatches, Rules
from saiten.tasks.reading.truth.naming import name_apart
from saiten.tasks.reading.truth.provenance import PLACES, Joined, Provenance
from saiten.tasks.reading.truth.shards import Scatter, Shard
from saiten.tasks.reading.truth.verdict import judge


@dataclass(frozen=True)
class Join:
    predictions: Collection
    truth: Collection
    rules: Rules

    @staticmethod
    def of(predictions: Collection, truth: Collection, settings: Reading) -> "Join":
        ours, theirs = (Catalogue(side.schema, side.name) for side in (predictions, truth))
        ids = {
            _id_column(ours, name): "id" if truth.itemised else _id_column(theirs, name)
            for name in settings.id or ["id"]
        }
        system = ours.find("system" if settings.system is None else settings.system)
        shared = {system: own} if system and (own := theirs.find(system)) else {}
        predictions, truth = name_apart(predictions, truth, ids | shared, settings)
        judged = isinstance(truth.itemised, Qrels)
        missing = "empty" if judged and settings.missing == "error" else settings.missing
        return Join(predictions, truth, Rules(tuple(ids), system, bool(shared), missing, judged))

    @property
    def name(self) -> str:
        return f"{self.predictions.name} with {self.truth.name}"

    @property
    def schema(self) -> pa.Schema:
        added = (field for field in self.truth.schema if field.name not in self.rules.truth_keys)
        return pa.schema([*self.predictions.schema, *added])

    def weight(self, wanted: Wanted) -> float:
        return sum(side.weight(self._keyed(wanted)) for side in (self.predictions, self.truth))

    def split(self, wanted: Wanted, size: Size, cluster: Cluster) -> Parts[Joined]:
        keyed = self._keyed(wanted)
        sides = [_split_side(side, keyed, cluster) for side in (self.predictions, self.truth)]
        keys = [[part.key for part in side.partitions] for side in sides]
        key = digest(keys, self.rules, _shard_count(sides))
        scratch = _Scratch(cluster.scratch, f"joined/{digest(key, list(wanted), size)}")
        matching, shards = self._regroup(sides, scratch, cluster)
        joined = cluster.map("Joining", partial(_join, matching, wanted, size, scratch), shards)
        mismatches = Mismatches.merge([found for _, found in joined])
        names = self.predictions.name, self.truth.name
        warnings = judge(mismatches, self.rules, names, matching.provenance)
        blobs = [blob for own, _ in joined for blob in own]
        partitions = list(self._partitions(blobs, key, matching.provenance))
        types = {name: partitions[0].types[name] for name in wanted}
        weight = sum(blob.size for blob in blobs)
        return Parts(partitions, types, weight, [*sides[0].warnings, *warnings])

    def _keyed(self, wanted: Wanted) -> Wanted:
        return {**dict.fromkeys(self.rules.keys, frozenset()), **wanted}

    def _regroup(
        self, sides: Sequence[Parts[FilePartition]], scratch: "_Scratch", cluster: Cluster
    ) -> tuple[Matching, list["_Pair"]]:
        count = _shard_count(sides)
        scatter = Scatter(*scratch, self.rules, _key_types(sides, self.rules), count)
        (ours, systems), (theirs, _) = (scatter.side(n, s, cluster) for n, s in enumerate(sides))
        sources = [[part.source for part in side.partitions] for side in sides]
        itemised = self.predictions.itemised, self.truth.itemised
        matching = Matching(self.rules, systems, itemised, Provenance.write(*scratch, sources))
        return matching, list(map(_Pair, range(count), ours, theirs))

    def _partitions(
        self, blobs: Sequence[Blob], key: str, provenance: Provenance
    ) -> Iterator[Joined]:
        before = 0
        for number, blob in enumerate(blobs, 1):
            title, own_key = f"{self.name}, part {number}", digest(key, before, blob.rows)
            yield Joined(blob, title, types_of(blob.schema), own_key, provenance)
            before += blob.rows


class _Scratch(NamedTuple):
    store: Store
    folder: str


class _Pair(NamedTuple):
    number: int
    predictions: Shard
    truth: Shard

    def __str__(self) -> str:
        return f"part {self.number + 1} of the join with --truth"


def _id_column(catalogue: Catalogue, name: str) -> str:
    if catalogue.find(name) is None:
        raise InputError(
            f"--truth joins by id, and {catalogue.source} has no column {name!r}. "
            f"{catalogue.listing()} Name one that both sides have with --id."
        )
    return catalogue.key(name, "--id")


def _split_side(side: Collection, keyed: Wanted, cluster: Cluster) -> Parts[FilePartition]:
    wanted = {name: kinds for name, kinds in keyed.items() if name in side.schema.names}
    return split_collection(side, wanted, Size.of(wanted, None), cluster)


def _shard_count(sides: Sequence[Parts[FilePartition]]) -> int:
    rows = max(sum(part.rows for part in side.partitions) for side in sides)
    return math.ceil(max(rows / OTHER_ROWS, sum(side.weight for side in sides) / PARTITION_BYTES))


def _key_types(sides: Sequence[Parts[FilePartition]], rules: Rules) -> dict[str, pa.DataType]:
    """One type for each key on both sides: 7 meets "7", and not "007"."""
    keys = [{name: side.types[name] for name in rules.keys if name in side.types} for side in sides]
    for name, dtype in chain.from_iterable(side.items() for side in keys):
        if pa.types.is_nested(dtype):
            raise InputError(f"Column {name!r} must hold one plain value a row, to join by it.")
    return {name: TEXT if t == pa.null() else t for name, t in widen_all(keys).items()}


def _join(
    matching: Matching,
    wanted: Wanted,
    size: Size,
    scratch: _Scratch,
    shard: _Pair,
) -> tuple[list[Blob], Mismatches]:
    (store, folder), (number, ours, theirs) = scratch, shard
    tables, mismatches = matching.match(ours.read(store), theirs.read(store), size)
    blobs = []
    for place, table in enumerate(tables):
        check_cells(table, wanted, partial(matching.provenance.locate_in, table))
        name = f"{folder}/{number}-{place}.parquet"
        blobs.append(Blob.write(store, name, table.select([*wanted, *PLACES])))
    return blobs, mismatches
