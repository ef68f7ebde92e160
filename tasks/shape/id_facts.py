"""Counts the ids that are null or that repeat within a system. Every id is compared."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from saiten.infra.buffers import Array, to_numpy
from saiten.infra.executor import Checkpoints, Executor, Job
from saiten.infra.hashing import digest, hash_rows
from saiten.metrics.base.facts import Facts
from saiten.tasks.plan.plan import Layout, Plan
from saiten.tasks.regroup import Shard
from saiten.tasks.repeats import KEY, find_repeats, gather_repeats
from saiten.tasks.shape.indexing import IndexedPartition
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.slices import as_text


class DayPartition(NamedTuple):
    """Under `--window`, an id may repeat from day to day."""

    part: IndexedPartition
    day: int

    def __str__(self) -> str:
        return str(self.part)


def count_ids(
    plan: Plan, items: Sequence[DayPartition], checkpoints: Checkpoints | None, executor: Executor
) -> Facts:
    """The facts about `plan.row_ids`.

    - `null`: rows without an id. The other facts leave them out.
    - `repeated_ids`: ids that occur more than once, and `repeats`: their rows beyond the first.
    - `other_references`: repeated ids whose rows differ in the reference.
    - `clashes`: rows that share an id, a reference and their slices, but not the prediction.
    - `alike`: rows that equal an earlier one in all of those, and so may be copies of it.
    """
    reader = _IdReader.of(plan)
    key = digest(reader, [(item.part.partition.key, item.day) for item in items])
    if checkpoints and (blobs := checkpoints.load(key)):
        return Facts.from_bytes(blobs[0])
    rows, facts = sum(item.part.partition.rows for item in items), Facts()
    if not _are_rising(reader, items, executor):
        repeats = find_repeats(reader.keys, items, rows, executor)
        facts = Facts({"null": rows - repeats.keys})
        if repeats.rows:
            executor = executor.with_scratch()
            shards = gather_repeats(reader.rows, items, rows, repeats, key, executor)
            [found] = executor.run(Job("Checking ids", _count_repeats, shards, Facts.merge))
            facts = Facts.merge([facts, found])
    facts = replace(facts, rows=rows)
    if checkpoints:
        checkpoints.save(key, [facts.to_bytes()])
    return facts


@dataclass(frozen=True)
class _IdReader:
    """Reads a partition's ids, and the columns that tell what a repeated id means."""

    layout: Layout
    references: Sequence[str]
    predictions: Sequence[str]
    """All the other inputs of the metrics."""
    slices: Sequence[str]
    """With the columns of `per=`."""

    @staticmethod
    def of(plan: Plan) -> "_IdReader":
        table = plan.long or plan
        inputs = [pair for binding in table.bindings.values() for pair in binding.columns]
        references = {c for name, columns in inputs if name == "reference" for c in columns}
        others = {c for _, columns in inputs for c in columns}
        others |= plan.gathering.sources().keys() if plan.gathering else set()
        slices = {binding.per for binding in table.bindings.values() if binding.per}
        slices |= {*table.layout.slice_columns.values()}
        bare = replace(table.layout, inputs={}, slicings=(), cluster_by=None, unlabelled=False)
        layout = replace(bare, ids=table.row_ids, bucketed=False)
        return _IdReader(layout, sorted(references), sorted(others - references), sorted(slices))

    def keys(self, item: DayPartition) -> Array:
        """A hash of the system, the day and the id of each row that has an id."""
        partition = LoadedPartition(item.part, self.layout, self.layout.ids)
        keys = hash_rows(partition.ids)
        keys += _offsets(partition, item.day)
        return keys if (named := partition.has_id) is None else keys[named]

    def rows(self, item: DayPartition) -> pa.Table:
        roles = {"reference": self.references, "prediction": self.predictions, "slice": self.slices}
        columns = [*self.layout.ids, *self.references, *self.predictions, *self.slices]
        partition = LoadedPartition(item.part, self.layout, columns)
        keys = hash_rows(partition.ids) + _offsets(partition, item.day)
        hashes = {
            role: hash_rows([partition.column(name) for name in names]) if names else 0 * keys
            for role, names in roles.items()
        }
        ids = {f"id {place}": column for place, column in enumerate(partition.ids)}
        table = pa.table({KEY: keys, **ids, **hashes})
        return table if partition.has_id is None else table.filter(partition.has_id)

    def span(self, item: DayPartition) -> tuple[int, int] | None:
        """The first and the last key, if the ids are integers that rise from row to row."""
        partition = LoadedPartition(item.part, self.layout, self.layout.ids)
        [ids, *further] = partition.ids
        if further or ids.null_count or not pa.types.is_integer(ids.type):
            return None
        keys = to_numpy(ids).astype(np.uint64)
        keys += _offsets(partition, item.day)
        return (int(keys[0]), int(keys[-1])) if (keys[1:] > keys[:-1]).all() else None


def _offsets(partition: LoadedPartition, day: int) -> Array:
    """What each row's system and day add to its key: one number, if the rows share it."""
    systems = partition.systems
    offsets = hash_rows([systems.dictionary, pa.repeat(day, len(systems.dictionary))])
    return offsets if len(offsets) == 1 else offsets[to_numpy(systems.indices)]


def _are_rising(reader: _IdReader, items: Sequence[DayPartition], executor: Executor) -> bool:
    """Row numbers are the commonest ids, and need no sorting to show that none repeats."""
    if len(items) == 1:
        return False
    spans: list[tuple[int, int]] = []
    for some in (items[:1], items[1:]):
        found = executor.map("Checking ids", reader.span, some)
        if None in found:
            return False
        spans += filter(None, found)
    return all(last < first for (_, last), (first, _) in pairwise(sorted(spans)))


def _count_repeats(shard: Shard) -> Facts:
    rows = pl.DataFrame(shard.read())
    ids = [name for name in rows.columns if name.startswith("id ")]
    key = [KEY, *ids]  # the ids themselves are compared too, as their hashes may collide
    rows = rows.filter(pl.len().over(key) > 1)
    by_id = rows.group_by(key).agg(pl.col("reference").n_unique())
    by_case = rows.group_by(*key, "reference", "slice").agg(
        rows=pl.len(), predictions=pl.col("prediction").n_unique()
    )
    clashes = by_case.filter(pl.col("predictions") > 1)
    counts = {
        "repeated_ids": len(by_id),
        "repeats": len(rows) - len(by_id),
        "other_references": (by_id["reference"] > 1).sum(),
        "clashes": clashes["rows"].sum(),
        "alike": len(rows) - by_case["predictions"].sum(),
    }
    found = {"repeats": by_id.select(ids), "clashes": clashes.select(ids)}
    return Facts(
        {fact: int(count) for fact, count in counts.items()},
        {fact: _first_id(own) for fact, own in found.items() if len(own)},
    )


def _first_id(ids: pl.DataFrame) -> str:
    """The one that sorts first as text."""
    texts = [as_text(column).cast(pa.large_string()) for column in ids.to_arrow().columns]
    joined = pl.DataFrame(pa.table(texts, ids.columns)).select(
        pl.concat_str(pl.all(), separator=", ", ignore_nulls=True).min()
    )
    return str(joined.item())
