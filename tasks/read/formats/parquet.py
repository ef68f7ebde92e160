"""Parquet, whose row groups can be read where they lie."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from threading import Lock
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from saiten.infra.storage.files import File
from saiten.infra.storage.filesystems import is_local
from saiten.infra.storage.ranges import Range
from saiten.tasks.read.formats import limits
from saiten.tasks.read.formats.columnar import INT96, Bounds, Columnar, annotated, columns_of
from saiten.tasks.read.formats.paths import stored_name
from saiten.tasks.read.formats.source import POSITION, Wanted
from saiten.tasks.read.formats.streams import BLOCK_BYTES, damage_reported

_TRAILER_BYTES = 8
"""The footer's length and the closing magic."""
_TAIL_BYTES = 1 << 16


@dataclass(frozen=True)
class Parquet(Columnar):
    """Some consecutive row groups of a file."""

    group_rows: tuple[int, ...]
    leaf_bytes: tuple[tuple[str, float], ...]
    """For each stored column, roughly how many bytes a row takes in memory."""
    first_group: int = 0
    rows_before: int = 0

    @staticmethod
    def open(file: File) -> "Parquet":
        with damage_reported(file, "Parquet"):
            footer = read_footer(file)
            schema = annotated(footer.schema.to_arrow_schema(), lambda: footer.num_rows)
        groups = [footer.row_group(place) for place in range(footer.num_row_groups)]
        schema = _as_read(schema, footer.schema, groups)
        return Parquet(file, schema, tuple(g.num_rows for g in groups), _leaf_bytes(groups))

    @property
    def rows(self) -> int:
        return sum(self.group_rows)

    def row_bytes(self, wanted: Wanted) -> float:
        inside = tuple(f"{name}." for name in self._stored(wanted))
        return sum(size for path, size in self.leaf_bytes if f"{path}.".startswith(inside))

    def packed(self, wanted: Wanted, rows: int) -> Iterator[Self]:
        start = held = 0
        before = self.rows_before
        for place, size in enumerate(self.group_rows):
            if held and held + size > rows:
                yield self._part(start, place, before)
                start, before, held = place, before + held, 0
            held += size
        if held:
            yield self._part(start, len(self.group_rows), before)

    def where(self, names: Sequence[str], may_match: Callable[[Bounds], bool]) -> Iterator[Self]:
        """The runs of row groups whose statistics of these columns leave a match possible."""
        footer, stored = read_footer(self.file), {self._stored([n])[0]: n for n in names}
        paths = {place: footer.schema.column(place).path for place in range(footer.num_columns)}
        columns = {stored[path]: place for place, path in paths.items() if path in stored}
        kept = [may_match(_bounds(footer.row_group(group), columns)) for group in self._groups]
        before = self.rows_before + np.cumsum([0, *self.group_rows])
        for start, end in np.flatnonzero(np.diff([False, *kept, False])).reshape(-1, 2).tolist():
            yield self._part(start, end, int(before[start]))

    def read(self, names: Sequence[str]) -> pa.Table:
        table = pa.table({"": pa.nulls(sum(self.group_rows))})
        if stored := self._stored(names):
            with self._reader(buffer_size=0, ahead=stored) as reader:
                table = reader.read_row_groups(self._groups, stored, use_threads=False)
        return self._columns(table, names, self.rows_before)

    def batches(self, wanted: Wanted) -> Iterator[pa.Table]:
        rows = int(np.clip(BLOCK_BYTES // max(self.row_bytes(wanted), 1), 1, 1 << 16))
        before, stored = self.rows_before, self._stored(wanted)
        with self._reader(buffer_size=limits.MIB) as reader:
            for batch in reader.iter_batches(rows, self._groups, stored, use_threads=False):
                yield self._columns(pa.table(batch), [*wanted, POSITION], before)
                before += len(batch)

    def _stored(self, names: Iterable[str]) -> list[str]:
        """What to ask the file for."""
        return list(
            dict.fromkeys(stored_name(self.schema, name) for name in names if name != POSITION)
        )

    def _columns(self, stored: pa.Table, names: Sequence[str], before: int) -> pa.Table:
        return columns_of(stored, self.schema, names, before)

    def _part(self, start: int, end: int, before: int) -> Self:
        sizes, first = self.group_rows[start:end], self.first_group + start
        return replace(self, group_rows=sizes, first_group=first, rows_before=before)

    @property
    def _groups(self) -> range:
        return range(self.first_group, self.first_group + len(self.group_rows))

    def _chunks(self, footer: pq.FileMetaData, stored: Sequence[str]) -> Iterator[Range]:
        """Where these columns lie in each row group."""
        inside = tuple(f"{name}." for name in stored)
        places = [n for n, leaf in enumerate(footer.schema) if f"{leaf.path}.".startswith(inside)]
        for group in map(footer.row_group, self._groups):
            for chunk in map(group.column, places):
                start = min(chunk.data_page_offset, chunk.dictionary_page_offset or self.file.size)
                yield start, min(start + chunk.total_compressed_size, self.file.size)

    @contextmanager
    def _reader(self, buffer_size: int, ahead: Sequence[str] = ()) -> Iterator[pq.ParquetFile]:
        with _lock_of(self.file), damage_reported(self.file, "Parquet"):
            footer = read_footer(self.file)
        chunks = [] if is_local(self.file.url) else list(self._chunks(footer, ahead))
        with self.file.open(chunks) as stream, damage_reported(self.file, "Parquet"):
            yield pq.ParquetFile(
                stream,
                metadata=footer,
                pre_buffer=False,  # it would hold a whole row group, and the gaps between columns
                buffer_size=buffer_size,
                coerce_int96_timestamp_unit="us",  # nanoseconds wrap around after the year 2262
            )


@lru_cache(maxsize=64)
def _lock_of(file: File) -> Lock:
    return Lock()


@lru_cache(maxsize=16)
def read_footer(file: File) -> pq.FileMetaData:
    """Fetched once by each process. Most footers come with the first request."""
    start = max(0, file.size - _TAIL_BYTES)
    with file.open([(start, file.size)]) as stream:
        stream.seek(max(0, file.size - _TRAILER_BYTES))
        trailer = stream.read(_TRAILER_BYTES)
        length = int.from_bytes(trailer[:4], "little") if trailer.endswith(b"PAR1") else 0
        stream.seek(max(0, file.size - _TRAILER_BYTES - length))
        footer = stream.read(length)
    return pq.read_metadata(pa.BufferReader(b"PAR1" + footer + trailer))


def _as_read(
    schema: pa.Schema, leaves: pq.ParquetSchema, groups: Sequence[pq.RowGroupMetaData]
) -> pa.Schema:
    """INT96 comes in microseconds. pandas calls an empty column floats, which says nothing."""
    for place, leaf in enumerate(leaves):
        if (at := schema.get_field_index(leaf.path)) < 0:
            continue
        if leaf.physical_type == "INT96":
            schema = schema.set(at, pa.field(leaf.path, pa.timestamp("us"), metadata={INT96: ""}))
        elif leaf.physical_type == "DOUBLE" and groups and all(_is_null(g, place) for g in groups):
            schema = schema.set(at, schema[at].with_type(pa.null()))
    return schema


def _is_null(group: pq.RowGroupMetaData, column: int) -> bool:
    known = group.column(column).statistics
    return known is not None and known.null_count == group.num_rows


def _bounds(group: pq.RowGroupMetaData, columns: dict[str, int]) -> Bounds:
    bounds = {}
    for name, place in columns.items():
        if (known := group.column(place).statistics) is not None and known.has_min_max:
            with suppress(ValueError, OverflowError):  # Python has no such value
                bounds[name] = known.min, known.max
    return bounds


def _leaf_bytes(groups: Sequence[pq.RowGroupMetaData]) -> tuple[tuple[str, float], ...]:
    """Judged from a few row groups, as a footer can describe millions of column chunks."""
    sample = groups[:: 1 + len(groups) // 16]
    rows = max(1, sum(group.num_rows for group in sample))
    sizes: dict[str, float] = {}
    for group in sample:
        for chunk in map(group.column, range(group.num_columns)):
            size = max(chunk.total_uncompressed_size, _value_bytes(chunk) * chunk.num_values)
            sizes[chunk.path_in_schema] = sizes.get(chunk.path_in_schema, 0) + size / rows
    return tuple(sizes.items())


def _value_bytes(chunk: pq.ColumnChunkMetaData) -> float:
    """A dictionary hides how long repeated texts are. The least and the greatest are a sample."""
    known = chunk.statistics if chunk.physical_type == "BYTE_ARRAY" else None
    if chunk.has_dictionary_page and known is not None and known.has_min_max:
        return 8 + (len(known.min_raw) + len(known.max_raw)) / 2
    return 8
