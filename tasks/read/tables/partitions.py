"""The two kinds of partition: rows that are read where they lie, and rows stored for the run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from saiten.infra.executor import Store
from saiten.infra.storage.folder import Folder
from saiten.tasks.read.formats.columnar import Columnar
from saiten.tasks.read.formats.columns import conformed
from saiten.tasks.read.formats.limits import check_cells
from saiten.tasks.read.formats.source import POSITION, Wanted, is_prose
from saiten.tasks.read.tables.member import TableFile


@dataclass(frozen=True)
class InPlace:
    member: TableFile
    source: Columnar
    wanted: Wanted
    types: Mapping[str, pa.DataType]
    key: str

    @property
    def rows(self) -> int:
        return self.source.rows

    def read(self, columns: Sequence[str]) -> pa.Table:
        wanted = {name: self.wanted[name] for name in columns}
        table = self.member.complete(self.source.read(list(self.member.own(wanted))), wanted)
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


@dataclass(frozen=True)
class Stored:
    blob: Blob
    title: str
    types: Mapping[str, pa.DataType]
    key: str

    @property
    def rows(self) -> int:
        return self.blob.rows

    def read(self, columns: Sequence[str]) -> pa.Table:
        return conformed(self.blob.read(columns), {name: self.types[name] for name in columns})

    def __str__(self) -> str:
        return self.title


@dataclass(frozen=True)
class Converted(Stored):
    member: TableFile

    def locate(self, row: int) -> str:
        return self.member.source.locate(self.blob.read([POSITION])[POSITION][row].as_py())


FilePartition: TypeAlias = InPlace | Converted
"""Consecutive rows of one file."""
