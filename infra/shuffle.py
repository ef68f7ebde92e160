"""Brings the rows of a key together, by passing them through storage between two rounds of tasks.

Each task of the first round writes one blob, with a segment for each shard. Each task of the second
reads its shard's segments by byte range. So no task holds more than a partition or a shard, and a
worker that dies loses nothing. Everything that moves rows between tasks uses this shuffle.

That takes a read for each pair of a blob and a shard, and on an object store each is a request. So
there a round in between merges the blobs, as Riffle does for Spark (Zhang et al., 2018).
"""

import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby, pairwise
from operator import itemgetter, methodcaller
from pathlib import Path
from typing import Any, NamedTuple, TypeGuard, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, offsets_of, read_only
from saiten.infra.executor import Executor, Store
from saiten.infra.jit import kernel
from saiten.infra.storage.files import Folder
from saiten.infra.storage.ranges import coalesced
from saiten.infra.threads import MemoryStore

Item = TypeVar("Item")

BAND_BYTES = 2 << 30
"""About how much one task merges on its worker's disk."""
_READ_BYTES = 32 << 20
"""About how much of a shard one request fetches."""


class Routed(NamedTuple):
    """What a task of the first round gives: rows, and the shard that each belongs in."""

    table: pa.Table
    shard_of_row: Array
    summary: Any = None
    """Anything small that the driver should learn about these rows."""


class RoutedBlob(NamedTuple):
    """What a task of the first round has written."""

    name: str
    offsets: Array
    """Shard i is the bytes from `offsets[i]` to `offsets[i + 1]`."""


@dataclass(frozen=True)
class Shard:
    """The rows that were routed to one shard, in the order of their items. False if empty."""

    store: Store
    segments: Sequence[tuple[str, int, int]]
    """Each is the name of a blob, and where the segment starts and ends in it."""

    def __bool__(self) -> bool:
        return bool(self.segments)

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(end - start for _, start, end in self.segments)

    def tables(self) -> Iterator[pa.Table]:
        """Segments that follow each other in a blob are fetched by one request."""
        if not _is_remote(self.store):
            yield from (read_table(self.store, *segment) for segment in self.segments)
            return
        for name, segments in groupby(self.segments, itemgetter(0)):
            for spans in coalesced([(start, end) for _, start, end in segments], _READ_BYTES):
                first = spans[0][0]
                data = pa.py_buffer(self.store.read(name, first, spans[-1][1]))
                for start, end in spans:
                    yield pa.ipc.open_stream(data[start - first : end - first]).read_all()

    def read(self) -> pa.Table:
        return pa.concat_tables(self.tables())


def shuffle(
    label: str,
    route: Callable[[Item], Routed],
    items: Sequence[Item],
    shards: int,
    folder: str,
    executor: Executor,
) -> tuple[list[Shard], list[Any]]:
    """Runs `route` on each item, and returns the shards and each item's summary.

    The rows stay in scratch storage under `folder`, until the caller deletes them.
    """
    named = [_NamedItem(f"{folder}/{number}", item) for number, item in enumerate(items)]
    done = executor.map(label, partial(_write, executor.scratch, route, int(shards)), named)
    blobs, summaries = [blob for blob, _ in done], [summary for _, summary in done]
    return shards_of(executor, blobs, shards), summaries


def write_routed(
    store: Store, name: str, table: pa.Table, shard_of_row: Array, shards: int
) -> RoutedBlob:
    """The first half of `shuffle`, for a task that has other work too."""
    shard_of_row = np.require(shard_of_row, np.uint32, ["C", "W"])
    if (shard_of_row[1:] >= shard_of_row[:-1]).all():
        bounds = np.searchsorted(shard_of_row, np.arange(shards + 1, dtype=np.uint32))
    else:
        targets, bounds = _by_shard(shard_of_row, shards)
        table = _moved(table, targets)
    spans = pairwise(bounds.tolist())
    return write_segments(store, name, [table[a:b] if a < b else None for a, b in spans])


def shards_of(executor: Executor, blobs: Sequence[RoutedBlob], shards: int) -> list[Shard]:
    """The second half of `shuffle`: finds each shard's segments in the scratch storage's blobs."""
    if _is_remote(executor.scratch) and blobs:
        sizes = np.diff([blob.offsets for blob in blobs])
        bands = math.ceil(sizes.sum() / BAND_BYTES)
        if np.count_nonzero(sizes) > bands * len(blobs) + bands + shards:
            return _merged_in_bands(executor, blobs, sizes, bands)

    def segments(shard: int) -> Iterator[tuple[str, int, int]]:
        for name, offsets in blobs:
            if offsets[shard + 1] > offsets[shard]:
                yield name, int(offsets[shard]), int(offsets[shard + 1])

    return [Shard(executor.scratch, list(segments(shard))) for shard in range(shards)]


def _is_remote(store: Store) -> TypeGuard[Folder]:
    return isinstance(store, Folder) and not store.is_local


@dataclass(frozen=True)
class _Band:
    """Some neighbouring shards, whose segments one task merges into one blob, shard by shard."""

    name: str
    sources: Sequence[RoutedBlob]
    """Each has the offsets of these shards alone."""

    def bounds(self) -> tuple[Array, Array]:
        """Where each segment starts and ends in the merged blob, by source and shard."""
        sizes = np.diff([source.offsets for source in self.sources])
        ends = np.cumsum(sizes.T).reshape(sizes.T.shape).T
        return ends - sizes, ends

    def merge(self, store: Folder) -> None:
        """Takes one request for each source. A file on the worker's disk holds the band."""
        with tempfile.NamedTemporaryFile(prefix="saiten-") as merged:
            for (name, offsets), targets in zip(self.sources, self.bounds()[0], strict=True):
                first, last = int(offsets[0]), int(offsets[-1])
                data = memoryview(store.read(name, first, last) if first < last else b"")
                for (start, end), target in zip(pairwise(offsets - first), targets, strict=True):
                    merged.seek(target)
                    merged.write(data[start:end])
            merged.flush()
            store.write(self.name, Path(merged.name))

    def shards(self, store: Store) -> Iterator[Shard]:
        for starts, ends in zip(*(side.T.tolist() for side in self.bounds()), strict=True):
            spans = zip(starts, ends, strict=True)
            yield Shard(store, [(self.name, start, end) for start, end in spans if start < end])

    def __str__(self) -> str:
        return "a part of a shuffle"


def _merged_in_bands(
    executor: Executor, blobs: Sequence[RoutedBlob], sizes: Array, count: int
) -> list[Shard]:
    """The merged blobs lie beside the first, so that they are deleted with it."""
    store, before = executor.scratch, offsets_of(sizes.sum(axis=0))
    cuts = np.searchsorted(before, before[-1] * np.arange(1, count) / count)
    bands = [
        _Band(f"{blobs[0].name}-band{a}", [RoutedBlob(name, at[a : b + 1]) for name, at in blobs])
        for a, b in pairwise(np.unique([0, *cuts, sizes.shape[1]]).tolist())
    ]
    executor.map("Merging", methodcaller("merge", store), bands)
    return [shard for band in bands for shard in band.shards(store)]


def by_hash(hashes: Array, shards: int) -> Array:
    """The shard of each uint64. It goes by the high bits, as buckets go by the low ones."""
    return (hashes >> np.uint64(32)) * np.uint64(shards) >> np.uint64(32)


def write_table(store: Store, name: str, table: pa.Table) -> RoutedBlob:
    """Stores one table whole, to be read as one shard or by `read_table`."""
    return write_segments(store, name, [table])


def read_table(store: Store, name: str, start: int = 0, end: int | None = None) -> pa.Table:
    if isinstance(store, MemoryStore):
        return store.kept(name)[start]
    data = store.read(name, start, end) if end else store.read(name)
    return pa.ipc.open_stream(pa.py_buffer(data)).read_all()


def write_segments(store: Store, name: str, tables: Sequence[pa.Table | None]) -> RoutedBlob:
    """Stores a table, or None, for each shard in one blob.

    A store in this process's memory keeps each table as it is, under the offset it would have.
    """
    if isinstance(store, MemoryStore):
        offsets = offsets_of(np.array([0 if t is None else 1 + t.nbytes for t in tables]))
        store.keep(name, dict(zip(offsets.tolist(), tables, strict=False)))
        return RoutedBlob(name, offsets)
    sink = _BufferList()
    offsets = offsets_of(np.array([0 if t is None else sink.add(t) for t in tables]))
    store.write(name, sink.joined())
    return RoutedBlob(name, offsets)


class _NamedItem(NamedTuple):
    name: str
    item: Any

    def __str__(self) -> str:
        return str(self.item)


def _write(
    store: Store, route: Callable[[Any], Routed], shards: int, named: _NamedItem
) -> tuple[RoutedBlob, Any]:
    table, shard_of_row, summary = route(named.item)
    return write_routed(store, named.name, table, shard_of_row, shards), summary


class _BufferList:
    """A file for Arrow streams that keeps their buffers, so that they are copied only once."""

    closed = False

    def __init__(self) -> None:
        self._pieces: list[bytes | pa.Buffer] = [b""]
        self.size = 0

    def add(self, table: pa.Table) -> int:
        """Appends a table as a stream of its own, and returns its size in bytes."""
        before = self.size
        with pa.ipc.new_stream(self, table.schema) as writer:
            writer.write_table(table)
        return self.size - before

    def write(self, data: bytes | pa.Buffer) -> None:
        self._pieces.append(data)
        self.size += len(data)

    def joined(self) -> memoryview:
        """NumPy's large arrays get huge pages, and so fill several times faster than `bytes`."""
        return np.concatenate([np.frombuffer(piece, np.uint8) for piece in self._pieces]).data


@kernel
def _by_shard(shard_of_row: Array, shards: int) -> tuple[Array, Array]:
    """A counting sort: each row's new index, and the bounds of the shards."""
    bounds = np.zeros(shards + 1, np.int64)
    for shard in shard_of_row:
        bounds[shard + 1] += 1
    for shard in range(shards):
        bounds[shard + 1] += bounds[shard]
    targets, free = np.empty(len(shard_of_row), np.uint32), bounds.astype(np.uint32)
    for row, shard in enumerate(shard_of_row):
        targets[row], free[shard] = free[shard], free[shard] + 1
    return targets, bounds


def _moved(table: pa.Table, targets: Array) -> pa.Table:
    """Moves each row to its new index. Scattering plain numbers is faster than Arrow's `take`."""

    def put(values: Array) -> Array:
        moved, bits = np.empty_like(values), f"u{values.itemsize}"
        _put(read_only(values.view(bits)), targets, moved.view(bits))
        return moved

    def move(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
        if pa.types.is_null(column.type):
            return column
        if column.null_count or not (
            column.type == pa.float64() or pa.types.is_integer(column.type)
        ):
            return pc.take(column, order(), boundscheck=False)
        return pa.array(put(column.to_numpy()))

    order = cache(lambda: put(np.arange(len(targets), dtype=np.uint32)))
    return pa.table(list(map(move, table.columns)), schema=table.schema)


@kernel
def _put(values: Array, targets: Array, moved: Array) -> None:
    for row, target in enumerate(targets):
        moved[target] = values[row]
