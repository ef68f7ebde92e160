"""Joins predictions to truth by id. Both sides are regrouped into shards that each fit a task."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import pyarrow as pa

from saiten.metrics.contract.cluster import Cluster, Store
from saiten.metrics.contract.kinds import Kind
from saiten.metrics.engine.layout import Catalogue
from saiten.metrics.errors import InputError
from saiten.tasks.reading.collection import Collection, no_rows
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
        keyed = dict.fromkeys(self.rules.keys, frozenset[Kind]()) | dict(wanted)
        return self.predictions.weight(keyed) + self.truth.weight(keyed)

    def split(self, wanted: Wanted, size: Size, cluster: Cluster) -> Parts[Joined]:
        keyed = dict.fromkeys(self.rules.keys, frozenset[Kind]()) | dict(wanted)
        sides = [_split_side(side, keyed, cluster) for side in (self.predictions, self.truth)]
        key = digest([[part.key for part in side.partitions] for side in sides], self.rules)
        folder = f"joined/{digest(key, list(wanted), size)}"
        sources = [[part.source for part in side.partitions] for side in sides]
        provenance = Provenance.write(cluster.scratch, folder, sources)
        count = _shard_count(sides)
        scatter = Scatter(cluster.scratch, folder, self.rules, _key_types(sides, self.rules), count)
        (ours, systems), (theirs, _) = (scatter.side(n, s, cluster) for n, s in enumerate(sides))
        itemised = self.predictions.itemised, self.truth.itemised
        matching = Matching(self.rules, systems, itemised, provenance)
        shards = list(enumerate(zip(ours, theirs, strict=True)))
        task = partial(_join, matching, wanted, size, cluster.scratch, folder)
        joined = cluster.map("Joining", task, shards)
        mismatches = Mismatches.merge([found for _, found in joined])
        warnings = judge(mismatches, self.rules, self.predictions.name, self.truth.name, provenance)
        blobs = [blob for own, _ in joined for blob in own]
        if not blobs:
            raise no_rows(self.name)
        types = {name: types_of(blobs[0].schema)[name] for name in wanted}
        partitions = [
            Joined(
                b, f"{self.name}, part {n}", types, digest(key, count, size, n, b.rows), provenance
            )
            for n, b in enumerate(blobs, 1)
        ]
        return Parts(partitions, types, sum(blob.size for blob in blobs), warnings)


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
    store: Store,
    folder: str,
    numbered: tuple[int, tuple[Shard, Shard]],
) -> tuple[list[Blob], Mismatches]:
    number, (ours, theirs) = numbered
    tables, mismatches = matching.match(ours.read(store), theirs.read(store), size)
    blobs = []
    for place, table in enumerate(tables):
        check_cells(table, wanted, partial(matching.provenance.locate_in, table))
        name = f"{folder}/{number}-{place}.parquet"
        blobs.append(Blob.write(store, name, table.select([*wanted, *PLACES])))
    return blobs, mismatches
