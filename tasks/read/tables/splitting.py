"""Cuts a collection into partitions: in place where the format allows, else by streaming."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Generic, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import is_text
from saiten.infra.executor import Executor, Partition, Store
from saiten.infra.threads import map_waiting
from saiten.metrics.base.kinds import Number
from saiten.tasks.digest import digest
from saiten.tasks.read.formats.clues import read_pieces
from saiten.tasks.read.formats.columnar import Columnar
from saiten.tasks.read.formats.columns import types_of
from saiten.tasks.read.formats.limits import check_cells
from saiten.tasks.read.formats.source import POSITION, Source, Wanted, shown
from saiten.tasks.read.lakehouse.live_files import LiveFile
from saiten.tasks.read.tables.collection import Collection, common_types, no_rows
from saiten.tasks.read.tables.member import Origin, TableFile
from saiten.tasks.read.tables.partitions import Blob, Converted, FilePartition, InPlace
from saiten.tasks.read.tables.pruning import Pruner
from saiten.tasks.read.tables.sizing import Size

Part = TypeVar("Part", bound=Partition, covariant=True)
_Piece = tuple[TableFile, bool]
"""A part of a file, and whether it can be a partition as it is."""


class Unspelled(Number):
    """Numbers whose spelling is neither shown nor hashed, so that they need not be kept as text."""


@dataclass(frozen=True)
class Parts(Generic[Part]):
    partitions: Sequence[Part]
    types: Mapping[str, pa.DataType]
    """Of the wanted columns, now that every row has been seen."""
    weight: float
    """Roughly how many bytes they all take in memory."""
    warnings: Sequence[str] = ()

    @property
    def rows(self) -> int:
        return sum(partition.rows for partition in self.partitions)


def split_collection(
    collection: Collection,
    wanted: Wanted,
    size: Size,
    executor: Executor,
    pruner: Pruner | None = None,
) -> Parts[FilePartition]:
    members = [member for member in collection.members if not pruner or pruner.keeps(member)]
    pieces = list(chain(*map_waiting(partial(_pieces, wanted, size, pruner), members)))
    if pruner and not pieces:  # the filter is left some rows, to say that it keeps none
        every = (_pieces(wanted, size, None, member) for member in collection.members)
        pieces = next(filter(None, every), [])[:1]
    streamed = [piece for piece, in_place in pieces if not in_place]
    store = partial(_store, wanted, size, executor.scratch)
    stored = iter(read_pieces(store, streamed, [p.source.file.url for p in streamed], executor))
    blobs = [(piece, None) if in_place else next(stored) for piece, in_place in pieces]
    types = common_types(_schemas(blobs, wanted))
    partitions = [part for piece, own in blobs for part in _partitions(piece, own, wanted, types)]
    if not partitions:
        raise no_rows(collection.name)
    weight = sum(
        piece.weight(wanted) if own is None else sum(b.size for b in own) for piece, own in blobs
    )
    warnings = [] if pruner else _rowless_systems(collection, partitions)
    return Parts(partitions, types, weight, warnings)


def _rowless_systems(collection: Collection, partitions: Sequence[FilePartition]) -> list[str]:
    """Systems that are named by their paths would otherwise be missed without a word."""
    names = {file.url: (file, keys.get("system")) for file, keys in collection.empty.items()}
    for member in collection.members:
        if (origin := member.columns.get("system")) and origin.constant is not None:
            names[member.source.file.url] = member.source.file, origin.constant.as_py()
    scored = {names[url][1] for part in partitions if (url := part.member.source.file.url) in names}
    rowless = {name: file for file, name in names.values() if name and name not in scored}
    return [
        f"{shown(file)} has no rows, so the system {name!r} is not scored."
        for name, file in rowless.items()
    ]


def _pieces(wanted: Wanted, size: Size, pruner: Pruner | None, member: TableFile) -> list[_Piece]:
    if isinstance(member.source, LiveFile):
        member = _opened(member, member.source)
    member, pieces = member.renamed({name: name for name in wanted}), []
    own = member.own(wanted)
    for part in pruner.parts(member) if pruner else [member]:
        if isinstance(source := part.source, Columnar):
            row_bytes = source.row_bytes(own)
            runs = (run for run in source.packed(own, size.rows_at(row_bytes)) if run.rows)
            pieces += [(replace(part, source=r), size.tolerates(r.rows, row_bytes)) for r in runs]
        else:
            pieces += [(replace(part, source=piece), False) for piece in source.pieces()]
    return pieces


def _opened(member: TableFile, file: LiveFile) -> TableFile:
    """A table's file may be older than some of the table's columns and types."""
    opened = file.open()
    defaults = {name: Origin.of_value(value) for name, value in file.defaults.items()}
    own = TableFile.of(opened).adding(defaults).columns
    columns = {
        name: origin if origin.constant is not None else own[origin.field.name]
        for name, origin in member.columns.items()
        if origin.constant is not None or origin.field.name in own
    }
    return replace(member, source=opened, columns=columns)


def _store(wanted: Wanted, size: Size, store: Store, piece: TableFile) -> list[Blob]:
    def checked(batch: pa.Table) -> pa.Table:
        for place, name in enumerate(batch.column_names):
            if Unspelled() in wanted.get(name, ()) and is_text(batch[name].type):
                batch = batch.set_column(place, name, _parsed(batch[name]))
        check_cells(batch, wanted, lambda row: piece.source.locate(batch[POSITION][row].as_py()))
        return batch

    folder = f"rows/{digest(piece.key(), list(wanted), size)}"
    tables = size.cut(map(checked, piece.batches(wanted)))
    return [
        Blob.write(store, f"{folder}/{n}.parquet", table, wanted) for n, table in enumerate(tables)
    ]


def _parsed(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """The numbers, or the texts if one is no finite number, so that an error can quote it."""
    with suppress(pa.ArrowInvalid):
        if pc.all(pc.is_finite(numbers := texts.cast(pa.float64()))).as_py():
            return numbers
    return texts


def _schemas(
    blobs: Sequence[tuple[TableFile, list[Blob] | None]], wanted: Wanted
) -> Iterator[tuple[Source, dict[str, pa.DataType]]]:
    for piece, own in blobs:
        if own is None:
            yield piece.source, piece.types(wanted)
        for blob in own or []:
            yield piece.source, {name: types_of(blob.schema)[name] for name in wanted}


def _partitions(
    piece: TableFile, blobs: list[Blob] | None, wanted: Wanted, types: Mapping[str, pa.DataType]
) -> Iterator[FilePartition]:
    source, key = piece.source, piece.key(types)
    if blobs is None:
        assert isinstance(source, Columnar)
        yield InPlace(piece, source, wanted, types, key)
    # A label's cell is respelled (`1,000.5`) if another metric reads it as a number.
    mixed = sorted(name for name, kinds in wanted.items() if len({k.numeric for k in kinds}) > 1)
    before = 0
    for number, blob in enumerate(blobs or [], 1):
        title = f"{source}, part {number}"
        yield Converted(blob, title, types, digest(key, mixed, before, blob.rows), piece)
        before += blob.rows
