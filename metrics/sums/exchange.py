"""Regroups rows between two rounds of tasks, through storage.

Each task of the first round scatters its table into one blob that has a segment for each
shard. Each task of the second gathers its shard's segments by byte range.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from saiten.metrics.buffers import Array, offsets_of
from saiten.metrics.contract.cluster import Store
from saiten.metrics.sums.table import table_from_bytes, table_to_bytes


@dataclass(frozen=True)
class Segment:
    name: str
    start: int
    end: int

    def read(self, store: Store) -> pa.Table:
        return table_from_bytes(store.read(self.name, self.start, self.end))


@dataclass(frozen=True)
class Scattered:
    name: str
    offsets: Array
    """Shard i is the bytes from `offsets[i]` to `offsets[i + 1]`."""


def scatter(
    store: Store, name: str, table: pa.Table, shard_of_row: Array, shards: int
) -> Scattered:
    """Store `table` by shard. Rows keep their order within a shard."""
    narrow = shard_of_row.astype(np.uint16 if shards <= 1 << 16 else np.int64)  # for a radix sort
    order = np.argsort(narrow, kind="stable")
    bounds = offsets_of(np.bincount(narrow, minlength=shards))
    blobs = [
        table_to_bytes(table.take(rows)) if len(rows) else b""
        for rows in np.split(order, bounds[1:-1])
    ]
    store.write(name, b"".join(blobs))
    return Scattered(name, offsets_of(np.array([len(blob) for blob in blobs])))


def segments(pieces: Sequence[Scattered]) -> Iterator[list[Segment]]:
    """For each shard in turn, the segments that hold its rows: none if it has no rows."""
    for shard in range(len(pieces[0].offsets) - 1):
        spans = ((p.name, int(p.offsets[shard]), int(p.offsets[shard + 1])) for p in pieces)
        yield [Segment(name, start, end) for name, start, end in spans if end > start]


def gather(store: Store, shard: Sequence[Segment]) -> pa.Table:
    return pa.concat_tables(segment.read(store) for segment in shard)
