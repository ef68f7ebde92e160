"""Checks that no id occurs twice in a system, without any one task holding every id."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa

from saiten.metrics.contract.cluster import Cluster, Store
from saiten.metrics.engine.census import Census, Part
from saiten.metrics.engine.layout import Layout
from saiten.metrics.engine.sheet import Sheet
from saiten.metrics.errors import InputError
from saiten.metrics.sums import exchange
from saiten.metrics.sums.hashing import hash_rows

_SHARD_ROWS = 2_000_000


def require_unique_ids(layout: Layout, census: Census, cluster: Cluster) -> None:
    if not layout.ids:
        return
    shards = 1 + sum(census.rows.values()) // _SHARD_ROWS
    scatter = partial(_scatter, layout, cluster.scratch, shards)
    pieces = cluster.map("Checking ids", scatter, census.parts)
    shard_list = list(filter(None, exchange.segments(pieces)))
    found = cluster.map("Checking ids", partial(_repeats, cluster.scratch), shard_list)
    if repeats := [repeat for repeat in found if repeat is not None]:
        part, row, name = min(repeat[1:] for repeat in repeats)
        raise InputError(
            f"{census.parts[part].partition.locate(row)}: the id {name} has occurred before in "
            f"this system, as have {sum(repeat[0] for repeat in repeats) - 1:,} more. --baseline "
            "pairs rows by id: name columns that together are unique, with one --id for each."
        )


def _scatter(layout: Layout, store: Store, shards: int, part: Part) -> exchange.Scattered:
    sheet = Sheet(part, layout, layout.ids)
    ids = {f"id{place}": column for place, column in enumerate(sheet.ids)}
    system = sheet.systems.cast(pa.large_string())
    places = {"part": np.full(sheet.size, part.index), "row": np.arange(sheet.size)}
    shard = hash_rows([system, *sheet.ids]) % np.uint64(shards)
    table = pa.table({"system": system, **ids, **places})
    return exchange.scatter(store, f"ids/{part.index}", table, shard, shards)


def _repeats(store: Store, shard: Sequence[exchange.Segment]) -> tuple[int, int, int, str] | None:
    """How many rows repeat an id, and the partition, row and id of the first."""
    rows = pl.DataFrame(exchange.gather(store, shard))
    repeats = rows.filter(~pl.struct(pl.exclude("part", "row")).is_first_distinct())
    if repeats.is_empty():
        return None
    _, *ids, part, row = repeats.row(0)
    return len(repeats), part, row, ", ".join(map(repr, ids))
