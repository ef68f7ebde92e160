"""Regroups rows between two rounds of tasks, through storage.

Each task of the first round scatters its table into one blob that has a segment for each
shard. Each task of the second gathers its shard's segments by byte range.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.metrics.buffers import Array
from saiten.metrics.contract.cluster import Store
from saiten.metrics.jit import kernel
from saiten.metrics.sums.table import table_from_bytes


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
    order, bounds = _by_shard(np.require(shard_of_row, np.uint32, ["C", "W"]), int(shards))
    table, sink, offsets = pc.take(table, order, boundscheck=False), _Pieces(), [0]
    for start, end in pairwise(bounds.tolist()):
        if end > start:
            sink.add(table.slice(start, end - start))
        offsets.append(sink.size)
    store.write(name, sink.joined())
    return Scattered(name, np.array(offsets))


def write_table(store: Store, name: str, table: pa.Table) -> None:
    """Store one table whole, for `table_from_bytes`."""
    sink = _Pieces()
    sink.add(table)
    store.write(name, sink.joined())


def segments(pieces: Sequence[Scattered]) -> Iterator[list[Segment]]:
    """For each shard in turn, the segments that hold its rows: none if it has no rows."""
    for shard in range(len(pieces[0].offsets) - 1):
        spans = ((p.name, int(p.offsets[shard]), int(p.offsets[shard + 1])) for p in pieces)
        yield [Segment(name, start, end) for name, start, end in spans if end > start]


def gather(store: Store, shard: Sequence[Segment]) -> pa.Table:
    return pa.concat_tables(segment.read(store) for segment in shard)


class _Pieces:
    """A file for Arrow streams that keeps their buffers, so that they are copied only once."""

    closed = False

    def __init__(self) -> None:
        self._pieces: list[bytes | pa.Buffer] = [b""]
        self.size = 0

    def add(self, table: pa.Table) -> None:
        with pa.ipc.new_stream(self, table.schema) as writer:
            writer.write_table(table)

    def write(self, data: bytes | pa.Buffer) -> None:
        self._pieces.append(data)
        self.size += len(data)

    def joined(self) -> memoryview:
        """NumPy's large arrays get huge pages, and so fill several times faster than `bytes`."""
        return np.concatenate([np.frombuffer(piece, np.uint8) for piece in self._pieces]).data


@kernel
def _by_shard(shard_of_row: Array, shards: int) -> tuple[Array, Array]:
    """A counting sort: the rows in order, and where each shard starts and the last one ends."""
    bounds = np.zeros(shards + 1, np.int64)
    for shard in shard_of_row:
        bounds[shard + 1] += 1
    for shard in range(shards):
        bounds[shard + 1] += bounds[shard]
    order, free = np.empty(len(shard_of_row), np.uint32), bounds.astype(np.uint32)
    for row, shard in enumerate(shard_of_row):
        place = free[shard]
        order[place], free[shard] = row, place + 1
    return order, bounds
