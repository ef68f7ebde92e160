"""Checks that no id occurs twice in a system, without any one task holding every id."""

from functools import partial

import numpy as np
import pyarrow as pa

from saiten.metrics.base import lazy_polars as pl
from saiten.metrics.base.errors import InputError
from saiten.metrics.base.executor import Executor
from saiten.metrics.base.hashing import hash_rows
from saiten.tasks.plan.layout import Layout
from saiten.tasks.regroup import Routed, Shard, regroup
from saiten.tasks.shape.indexing import IndexedPartition, PartitionIndex
from saiten.tasks.shape.loaded import LoadedPartition

_SHARD_ROWS = 2_000_000


def require_unique_ids(layout: Layout, index: PartitionIndex, executor: Executor) -> None:
    if not layout.ids:
        return
    count = 1 + sum(index.rows.values()) // _SHARD_ROWS
    route = partial(_route, layout, count)
    shards, _ = regroup("Checking ids", route, index.parts, count, "ids", executor)
    found = executor.map("Checking ids", _repeats, list(filter(None, shards)))
    if repeats := [repeat for repeat in found if repeat is not None]:
        part, row, name = min(repeat[1:] for repeat in repeats)
        raise InputError(
            f"{index.parts[part].partition.locate(row)}: the id {name} has occurred before in "
            f"this system, as have {sum(repeat[0] for repeat in repeats) - 1:,} more. "
            "--baseline and --rank pair rows by id: name columns that together are unique, with "
            "one --id for each, or compare with --unpaired."
        )


def _route(layout: Layout, shards: int, part: IndexedPartition) -> Routed:
    loaded = LoadedPartition(part, layout, layout.ids)
    ids = {f"id{place}": column for place, column in enumerate(loaded.ids)}
    system = loaded.systems.cast(pa.large_string())
    places = {"part": np.full(loaded.size, part.index), "row": np.arange(loaded.size)}
    shard = hash_rows([system, *loaded.ids]) % np.uint64(shards)
    table = pa.table({"system": system, **ids, **places})
    return Routed(table, shard)


def _repeats(shard: Shard) -> tuple[int, int, int, str] | None:
    """How many rows repeat an id, and the partition, row and id of the first."""
    rows = pl.DataFrame(shard.read())
    repeats = rows.filter(~pl.struct(pl.exclude("part", "row")).is_first_distinct())
    if repeats.is_empty():
        return None
    _, *ids, part, row = repeats.row(0)
    return len(repeats), part, row, ", ".join(map(repr, ids))
