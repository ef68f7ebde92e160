"""A table's Parquet files, under the table's column names and without their deleted rows."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NoReturn, Self, TypeAlias

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, is_list, is_text, list_buffers, plain, plain_type
from saiten.infra.errors import InputError
from saiten.infra.hashing import digest
from saiten.infra.storage import files
from saiten.infra.storage.filesystems import absolute
from saiten.tasks.read.formats.parquet import Parquet, read_footer
from saiten.tasks.read.formats.paths import addressable, pick, with_paths
from saiten.tasks.read.formats.source import Source, Wanted, shown

FIELD_ID = b"PARQUET:field_id"
IsStoredAs: TypeAlias = Callable[[pa.Field, pa.Field], bool]
"""Whether a field of the table is this field of a file."""


@dataclass(frozen=True)
class Default:
    """The value of a field in the files that were written before it was added."""

    path: tuple[str, ...]
    """The names of the column and of the fields within it. A list's items take no name."""
    value: pa.Scalar


@dataclass(frozen=True)
class Snapshot:
    id: int | None
    """None for a table that nothing was ever written to."""
    files: Sequence["LiveFile"]
    """Oldest first, so that an append moves no row."""


@dataclass(frozen=True)
class LiveFile(Source):
    """A data file as the log describes it. It is opened only if the run needs its rows."""

    fields: pa.Schema
    """The table's outermost columns."""
    is_stored_as: IsStoredAs
    partition: Mapping[str, pa.Scalar]
    bounds: Callable[[str], Sequence[pa.Scalar]]
    """Gives a column's least and greatest value, or nothing. Ask only where it `has_bounds`."""
    deleted: Callable[[], Array] | None = None
    """Gives the positions of the deleted rows, from 0."""
    defaults: Mapping[str, pa.Scalar] = field(default_factory=dict)
    """The default of each column that may have been added after the file was written."""
    nested_defaults: Sequence[Default] = ()
    """The same for the fields within columns."""
    table: str = ""
    """Its table's location."""

    def open(self) -> "LiveRows":
        file = existing_file(self.file.url)
        parquet, stored = Parquet.open(file), read_footer(file).schema.to_arrow_schema()
        renamed = addressable(self._renamed(stored, self.fields))
        pairs = list(zip(renamed, parquet.schema, strict=False))
        schema = pa.schema(
            new if pa.types.is_nested(new.type) else old.with_name(new.name) for new, old in pairs
        )
        changed = zip(renamed, addressable(stored), strict=True)
        physical = {new.name: old.name for new, old in changed if new != old}
        deleted = np.zeros(parquet.rows if self.deleted else 0, np.bool_)
        if self.deleted:
            if (positions := self.deleted()).max(initial=0) >= max(parquet.rows, 1):
                raise InputError(f"The table deletes rows that {self} lacks. Repair the table.")
            deleted[positions] = True
        older = {old.name: column for old in renamed if (column := self._older(old))}
        for name, column in older.items():
            schema = _with_column(schema, pa.field(name, column.new_type))
        inherited = vars(parquet) | {"schema": with_paths(schema, self.schema.names)}
        return LiveRows(**inherited, physical=physical, deleted=_packed(deleted), older=older)

    def batches(self, wanted: Wanted) -> NoReturn:
        raise AssertionError("a table's file is opened before it is read")

    def _older(self, stored: pa.Field) -> "_OlderColumn | None":
        defaults = [default for default in self.nested_defaults if default.path[0] == stored.name]
        if not defaults:
            return None
        column = _OlderColumn(plain_type(stored.type), defaults)
        return column if _field_count(column.new_type) > _field_count(stored.type) else None

    def _renamed(self, stored: Iterable[pa.Field], fields: Iterable[pa.Field]) -> list[pa.Field]:
        """A file's fields under the table's names. A dropped column's name may be in use again."""
        result = []
        for old in stored:
            match = next((f for f in fields if self.is_stored_as(f, old)), None)
            if match is None:
                result.append(old.with_name(f"<dropped {old.name}>"))
            else:
                result.append(pa.field(match.name, self._retyped(old.type, match.type)))
        return result

    def _retyped(self, stored: pa.DataType, dtype: pa.DataType) -> pa.DataType:
        if pa.types.is_struct(stored) and pa.types.is_struct(dtype):
            return pa.struct(self._renamed(stored, dtype))
        if is_list(stored) and is_list(dtype):
            lists = pa.large_list if pa.types.is_large_list(stored) else pa.list_
            items = self._retyped(stored.value_type, dtype.value_type)
            return stored if items == stored.value_type else lists(items)
        return stored


@dataclass(frozen=True)
class _OlderColumn:
    """A file's column that lacks fields for which the table has defaults. It is read whole."""

    stored_type: pa.DataType
    """With the table's names."""
    defaults: Sequence[Default]

    @property
    def new_type(self) -> pa.DataType:
        return with_defaults(pa.array([], self.stored_type), self.defaults).type


@dataclass(frozen=True)
class LiveRows(Parquet):
    """Row groups of an opened `LiveFile`."""

    physical: Mapping[str, str] = field(default_factory=dict)
    """The file's name for each column that the table has renamed, itself or within."""
    deleted: bytes = b""
    """A bit for each row of these row groups. Empty if all are live."""
    older: Mapping[str, _OlderColumn] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        return super().rows - int.from_bytes(self.deleted).bit_count()

    @property
    def key(self) -> str:
        return digest(super().key, [str(self.schema.field(name).type) for name in self.physical])

    def _stored(self, names: Iterable[str]) -> list[str]:
        return [self.physical.get(name, name) for name in self._needed(names)]

    def _needed(self, names: Iterable[str]) -> list[str]:
        """What to ask the file for, under the table's names."""
        needed = (
            next((column for column in self.older if name.startswith(f"{column}.")), name)
            for name in super()._stored(names)
        )
        return list(dict.fromkeys(needed))

    def _columns(self, stored: pa.Table, names: Sequence[str], before: int) -> pa.Table:
        if (self.physical or self.older) and self._stored(names):
            columns = pick(stored, self._stored(names)).values()
            named = zip(self._needed(names), columns, strict=True)
            stored = pa.table({name: self._renamed(name, column) for name, column in named})
        table = super()._columns(stored, names, before)
        return table.filter(~self._is_deleted(before, len(table))) if self.deleted else table

    def _renamed(self, name: str, column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
        if older := self.older.get(name):
            return with_defaults(plain(column).view(older.stored_type), older.defaults)
        if name in self.physical and pa.types.is_nested(column.type):
            return plain(column).view(plain_type(self.schema.field(name).type))
        return column

    def _part(self, start: int, end: int, before: int) -> Self:
        part = super()._part(start, end, before)
        if not self.deleted:
            return part
        return replace(part, deleted=_packed(self._is_deleted(before, sum(part.group_rows))))

    def _is_deleted(self, before: int, rows: int) -> Array:
        first, skipped = divmod(before - self.rows_before, 8)
        bits = np.unpackbits(np.frombuffer(self.deleted, np.uint8)[first:][: rows // 8 + 2])
        return bits[skipped:][:rows].view(np.bool_)


def has_bounds(dtype: pa.DataType) -> bool:
    """Whether a log's bounds can be trusted. Not those of floats, as writers differ on NaN."""
    return is_text(dtype) or pa.types.is_integer(dtype) or pa.types.is_temporal(dtype)


def url_of(logged: str) -> str:
    """A path from a table's log as a URL. Hadoop writes `file:/data` for a local one."""
    return absolute(re.sub(r"^file:/+", "/", logged))


def existing_file(url: str) -> files.File:
    if (file := files.stat(url)) is None:
        raise InputError(
            f"{shown(files.File(url, 0, ''))} belongs to the table's snapshot, and is gone. If "
            "old files were vacuumed or expired, choose a later --snapshot; else repair the table."
        )
    return file


def with_defaults(column: pa.Array, defaults: Iterable[Default]) -> pa.Array:
    """Adds the fields that a column of structs lacks. A struct that is null stays null.

    >>> site = Default(("meta", "site"), pa.scalar("old"))
    >>> with_defaults(pa.array([{"n": 1}, None]), [site]).to_pylist()
    [{'n': 1, 'site': 'old'}, None]
    """
    for default in defaults:
        column = _with_field(column, default.path[1:], default.value)
    return column


def _with_field(column: pa.Array, path: tuple[str, ...], value: pa.Scalar) -> pa.Array:
    if is_list(column.type):
        items, offsets = list_buffers(plain(column))
        items = _with_field(items, path, value)
        return pa.LargeListArray.from_arrays(offsets, items, mask=column.is_null())
    if not pa.types.is_struct(column.type):
        return column
    name, fields = path[0], dict(zip(column.type.names, column.flatten(), strict=True))
    if len(path) == 1 and name not in fields:
        fields[name] = pa.repeat(value, len(column))
    elif len(path) > 1 and name in fields:
        fields[name] = _with_field(fields[name], path[1:], value)
    return pa.StructArray.from_arrays(list(fields.values()), list(fields), mask=column.is_null())


def _with_column(schema: pa.Schema, column: pa.Field) -> pa.Schema:
    """With the column's structs and new fields. The others keep the types that they are read in."""
    fields = {old.name: old for old in schema}
    for new in addressable([column]):
        if new.name not in fields or pa.types.is_nested(new.type):
            fields[new.name] = new
    return pa.schema(fields.values())


def _field_count(dtype: pa.DataType) -> int:
    return sum(1 + _field_count(dtype.field(index).type) for index in range(dtype.num_fields))


def _packed(deleted: Array) -> bytes:
    return np.packbits(deleted).tobytes() if deleted.any() else b""
