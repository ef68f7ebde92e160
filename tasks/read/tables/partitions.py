"""Cuts a collection of files into partitions.

Columnar rows are read where they lie. Other formats are streamed once, into scratch storage.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, groupby
from operator import methodcaller
from typing import Generic, Protocol, TypeAlias, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from saiten.infra.buffers import is_text
from saiten.infra.errors import InputError
from saiten.infra.executor import Executor, Partition, Store
from saiten.infra.hashing import digest
from saiten.infra.parsing import TextType
from saiten.infra.storage.files import Folder
from saiten.infra.threads import map_waiting
from saiten.tasks.read.formats.columnar import Columnar
from saiten.tasks.read.formats.columns import conformed, types_of
from saiten.tasks.read.formats.limits import MIB, check_cells
from saiten.tasks.read.formats.source import POSITION, ReadAgain, Source, Wanted, is_prose, shown
from saiten.tasks.read.lakehouse.live_files import LiveFile
from saiten.tasks.read.tables.collection import Collection, Origin, TableFile, common_types, no_rows
from saiten.tasks.read.tables.pruning import Pruner
from saiten.tasks.read.tables.text_types import Evidence, Examiner, settle_types

PARTITION_BYTES = 48 * MIB
TEXT_ROWS = 1 << 17
OTHER_ROWS = 1 << 20
"""By default a partition has at most this many rows, of prose or of other values."""


@dataclass(frozen=True)
class InPlace:
    """Rows of a columnar file or a frame, which a task reads where they lie."""

    member: TableFile
    source: Columnar
    wanted: Wanted
    types: Mapping[str, pa.DataType]
    key: str

    @property
    def rows(self) -> int:
        return self.source.rows

    @property
    def estimated_bytes(self) -> float:
        return self.member.estimated_bytes(self.wanted)

    def read(self, columns: Sequence[str]) -> pa.Table:
        wanted = {name: self.wanted[name] for name in columns}
        table = self.member.complete(
            self.source.read(list(self.member.source_columns(wanted))), wanted
        )
        table = self.member.with_decimal_points(table)
        table = conformed(table, {name: self.types[name] for name in columns})
        check_cells(table, self.wanted, self.locate)
        return table

    def locate(self, row: int) -> str:
        return self.source.locate(self._positions()[row].as_py())

    def __str__(self) -> str:
        positions = self._positions()
        return f"{self.source}, rows {positions[0]} to {positions[-1]}"

    def _positions(self) -> pa.ChunkedArray:
        return self.source.read([POSITION])[POSITION]


@dataclass(frozen=True)
class Blob:
    """Rows in the run's scratch storage, in the types that they were found in."""

    store: Store
    name: str
    rows: int
    size: int
    """Bytes in memory."""
    schema: pa.Schema

    @staticmethod
    def write(store: Store, name: str, table: pa.Table, wanted: Wanted) -> "Blob":
        """Compressing costs more than scoring, so it is kept for prose that crosses a network."""
        remote = isinstance(store, Folder) and not store.is_local
        sink = pa.BufferOutputStream()
        # A column that cannot be null is written twice as fast.
        fields = [f.with_nullable(bool(table[f.name].null_count)) for f in table.schema]
        pq.write_table(
            pa.table(table.columns, pa.schema(fields)),
            sink,
            row_group_size=len(table),
            write_batch_size=1 << 14,
            compression="lz4" if remote and is_prose(wanted) else "none",
            use_dictionary=False,
            write_statistics=False,
        )
        store.write(name, memoryview(sink.getvalue()).cast("B"))
        return Blob(store, name, len(table), table.nbytes, table.schema)

    def read(self, columns: Sequence[str]) -> pa.Table:
        stored = pq.ParquetFile(pa.BufferReader(self.store.read(self.name)), pre_buffer=False)
        return stored.read(columns, use_threads=False)


class Locator(Protocol):
    """Leads from the rows of a blob back to the user's files."""

    @property
    def position_columns(self) -> Sequence[str]: ...

    def locate_in(self, positions: pa.Table, row: int) -> str: ...


Member = TypeVar("Member", bound=Locator, covariant=True)


@dataclass(frozen=True)
class StoredPartition(Generic[Member]):
    """Rows that were converted from a format such as CSV, or that a join has made."""

    blob: Blob
    title: str
    types: Mapping[str, pa.DataType]
    key: str
    member: Member
    """The file that the rows came from, or the join."""

    @property
    def rows(self) -> int:
        return self.blob.rows

    @property
    def estimated_bytes(self) -> float:
        return self.blob.size

    def read(self, columns: Sequence[str]) -> pa.Table:
        table = self.blob.read(columns)
        if isinstance(self.member, TableFile):
            table = self.member.with_decimal_points(table)
        return conformed(table, {name: self.types[name] for name in columns})

    def locate(self, row: int) -> str:
        return self.member.locate_in(self.blob.read(self.member.position_columns), row)

    def __str__(self) -> str:
        return self.title


FilePartition: TypeAlias = InPlace | StoredPartition[TableFile]
"""Consecutive rows of one file."""


@dataclass(frozen=True)
class Size:
    """How large a partition should be."""

    rows: int
    asked: bool
    """Whether `rows` is the user's or a statistic's choice, and so must not be exceeded."""
    joined_bytes: float = 0
    """What a join will add to each row."""
    exact: bool = False
    """Whether `rows` is the user's choice, and so holds however large the rows are."""

    @staticmethod
    def of(wanted: Wanted, asked: int | None, exact: bool = False) -> "Size":
        default = TEXT_ROWS if is_prose(wanted) else OTHER_ROWS
        return Size(asked or default, asked is not None, exact=exact)

    def rows_at(self, row_bytes: float) -> int:
        """The rows in a partition, if each takes this many bytes.

        By default it is a power of two. Reading one more column then seldom moves the cuts, so
        the checkpoints stay valid.
        """
        if self.exact:
            return self.rows
        fitting = int(PARTITION_BYTES / max(row_bytes + self.joined_bytes, 1))
        return min(self.rows, 1 << max(fitting.bit_length() - 1, 0))

    def tolerates(self, rows: int, row_bytes: float) -> bool:
        """Whether a row group is better read where it lies than cut."""
        return rows <= self.rows_at(row_bytes) * (1 if self.asked else 4)

    def cut(self, batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """Regroups the batches into partitions. One also ends where the batches' types change."""
        for _, alike in groupby(batches, lambda batch: batch.schema):
            held: list[pa.Table] = []
            rows = size = 0
            for batch in alike:
                held.append(batch)
                rows, size = rows + len(batch), size + batch.nbytes
                if rows >= (step := self.rows_at(size / rows)):
                    table, left = pa.concat_tables(held), rows % step
                    yield from (table.slice(start, step) for start in range(0, rows - left, step))
                    held = [table.slice(rows - left)]
                    rows, size = left, held[0].nbytes
            if rows:
                yield pa.concat_tables(held)


_Read = TypeVar("_Read")
Part = TypeVar("Part", bound=Partition, covariant=True)
_Piece = tuple[TableFile, bool]
"""A part of a file, and whether it can be a partition as it is."""


@dataclass(frozen=True)
class Parts(Generic[Part]):
    """The partitions of one collection, or of a join."""

    partitions: Sequence[Part]
    types: Mapping[str, pa.DataType]
    """Of the wanted columns, now that every row has been seen."""
    estimated_bytes: float
    """Roughly how many bytes they all take in memory."""
    warnings: Sequence[str] = ()
    text_types: Mapping[str, TextType] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        return sum(partition.rows for partition in self.partitions)


def split_collection(
    collection: Collection,
    wanted: Wanted,
    size: Size,
    executor: Executor,
    pruner: Pruner | None = None,
    parsed: Set[str] = frozenset(),
) -> Parts[FilePartition]:
    """Streams what cannot stay in place, and finds the types and what `parsed` columns spell."""
    members = [member for member in collection.members if not pruner or pruner.keeps(member)]
    pieces = list(chain(*map_waiting(partial(_pieces, wanted, size, pruner), members)))
    if pruner and not pieces:  # some rows are read, so that the filter reports that it keeps none
        every = (_pieces(wanted, size, None, member) for member in collection.members)
        pieces = next(filter(None, every), [])[:1]
    streamed = [piece for piece, in_place in pieces if not in_place]
    store = partial(_store, wanted, parsed, size, executor.scratch)
    converted = iter(_read_pieces(store, streamed, executor))
    read = [(piece, (None, None)) if in_place else next(converted) for piece, in_place in pieces]
    if all(stored == [] for _, (stored, _) in read):
        raise no_rows(collection.name)
    types = common_types(_schemas([(piece, stored) for piece, (stored, _) in read], wanted))
    evidence = [(piece, seen) for piece, (_, seen) in read]
    marked, text_types = settle_types(evidence, wanted, parsed, types, executor)
    blobs = [(piece, stored) for piece, (_, (stored, _)) in zip(marked, read, strict=True)]
    partitions = [
        part for piece, stored in blobs for part in _partitions(piece, stored, wanted, types)
    ]
    estimated_bytes = sum(
        piece.estimated_bytes(wanted) if stored is None else sum(b.size for b in stored)
        for piece, stored in blobs
    )
    warnings = [] if pruner else _rowless_systems(collection, partitions)
    return Parts(partitions, types, estimated_bytes, warnings, text_types)


def _read_pieces(
    read: Callable[[TableFile], _Read], pieces: Sequence[TableFile], executor: Executor
) -> list[tuple[TableFile, _Read]]:
    """Each piece as it was read, with the result. Unusual quoting costs one more try.

    A file is then read with the quoting that its rows show, or else with that of the other
    files. So neither the order of the rows nor how files divide them matters.
    """
    outcomes = executor.map("Reading", partial(_attempt, read), pieces)
    if any(isinstance(outcome, ReadAgain) for outcome in outcomes):
        files = {piece.source.file: piece.source for piece in pieces}
        quotings = executor.map("Reading", methodcaller("find_quoting"), list(files.values()))
        by_file, of_all = dict(zip(files, quotings, strict=True)), frozenset().union(*quotings)
        pieces = [piece.with_quoting(by_file[piece.source.file] or of_all) for piece in pieces]
        outcomes = executor.map("Reading", partial(_attempt, read), pieces)
    results = []
    for piece, outcome in zip(pieces, outcomes, strict=True):
        if isinstance(outcome, Exception):
            raise outcome
        results.append((piece, outcome))
    return results


def _attempt(read: Callable[[TableFile], _Read], piece: TableFile) -> _Read | Exception:
    """An error waits for the other pieces, whose quoting may clear it up."""
    try:
        return read(piece)
    except (ReadAgain, InputError) as error:
        return error.with_traceback(None)


def _rowless_systems(collection: Collection, partitions: Sequence[FilePartition]) -> list[str]:
    """Warns of each system that is named by the path of an empty file."""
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
    asked = member.source_columns(wanted)
    columns = member.source.stored_columns(asked)
    is_typed = not member.source.cell_paths(asked)  # what lies within cells must be read to tell
    for part in pruner.parts(member) if pruner else [member]:
        if isinstance(source := part.source, Columnar):
            row_bytes = source.row_bytes(columns)
            runs = (run for run in source.packed(columns, size.rows_at(row_bytes)) if run.rows)
            pieces += [
                (replace(part, source=run), is_typed and size.tolerates(run.rows, row_bytes))
                for run in runs
            ]
        else:
            pieces += [(replace(part, source=piece), False) for piece in source.pieces()]
    return pieces


def _opened(member: TableFile, file: LiveFile) -> TableFile:
    """A table's file may be older than some of the table's columns and types."""
    opened = file.open()
    defaults = {name: Origin.of_value(value) for name, value in file.defaults.items()}
    stored = TableFile.of(opened).adding(defaults).columns
    columns = {
        name: origin if origin.constant is not None else stored[origin.field.name]
        for name, origin in member.columns.items()
        if origin.constant is not None or origin.field.name in stored
    }
    return replace(member, source=opened, columns=columns)


def _store(
    wanted: Wanted, parsed: Set[str], size: Size, store: Store, piece: TableFile
) -> tuple[list[Blob], Mapping[str, Evidence]]:
    """Streams a piece into scratch storage, and returns what its text shows of its types."""
    examiner = Examiner(piece, wanted, parsed)
    # Under --decimal , a plain 1.234 may be a thousand, which only all the rows can tell.
    floats = [
        name
        for name, uses in wanted.items()
        if any(use.parse_as_float for use in uses) and piece.notation(name)[1] != ","
    ]

    def checked(batch: pa.Table) -> pa.Table:
        examiner.add(batch)
        for name in floats:
            if is_text(batch[name].type):
                batch = batch.set_column(batch.column_names.index(name), name, _parsed(batch[name]))
        check_cells(batch, wanted, lambda row: piece.source.locate(batch[POSITION][row].as_py()))
        return batch

    folder = f"rows/{digest(piece.key(), list(wanted), size)}"
    tables = enumerate(size.cut(map(checked, piece.batches(wanted))))
    blobs = [Blob.write(store, f"{folder}/{n}.parquet", table, wanted) for n, table in tables]
    return blobs, examiner.evidence


def _parsed(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """The numbers, or the texts if one is no finite number, so that an error can quote it."""
    with suppress(pa.ArrowInvalid):
        if pc.all(pc.is_finite(numbers := texts.cast(pa.float64()))).as_py():
            return numbers
    return texts


def _schemas(
    blobs: Sequence[tuple[TableFile, list[Blob] | None]], wanted: Wanted
) -> Iterator[tuple[Source, dict[str, pa.DataType]]]:
    for piece, stored in blobs:
        if stored is None:
            yield piece.source, piece.types(wanted)
        for blob in stored or []:
            yield piece.source, {name: types_of(blob.schema)[name] for name in wanted}


def _partitions(
    piece: TableFile, blobs: list[Blob] | None, wanted: Wanted, types: Mapping[str, pa.DataType]
) -> Iterator[FilePartition]:
    source, key = piece.source, piece.key(types)
    if blobs is None:
        assert isinstance(source, Columnar)
        yield InPlace(piece, source, wanted, types, key)
    before = 0
    for number, blob in enumerate(blobs or [], 1):
        title = f"{source}, part {number}"
        yield StoredPartition(blob, title, types, digest(key, before, blob.rows), piece)
        before += blob.rows
