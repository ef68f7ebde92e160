"""A snapshot of an Iceberg table, from its manifests (iceberg.apache.org/spec).

PyIceberg parses the manifests, but the data files are read as Parquet, a row group at a time.
Its `ArrowScan` would hold a whole file, and could not say where in the file a row lies.
"""

import io
import struct
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from threading import Lock
from typing import Any
from uuid import UUID

import numpy as np
import polars as pl
import pyarrow as pa
from pyiceberg.conversions import from_bytes
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import DataFileContent, FileFormat
from pyiceberg.table.delete_file_index import DeleteFileIndex
from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
from pyiceberg.table.puffin import PuffinFile
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import ListType, StructType

from saiten.infra.buffers import Array, plain_type
from saiten.infra.errors import InputError, SaitenError
from saiten.infra.quoting import private
from saiten.infra.storage import files
from saiten.infra.storage.files import File
from saiten.infra.threads import map_waiting
from saiten.tasks.read.formats.parquet import Parquet
from saiten.tasks.read.formats.paths import addressable, pick
from saiten.tasks.read.formats.streams import damage_reported
from saiten.tasks.read.lakehouse.iceberg_metadata import (
    current_metadata,
    metadata_in_catalog,
    read_metadata,
)
from saiten.tasks.read.lakehouse.live_files import (
    FIELD_ID,
    Default,
    LiveFile,
    Snapshot,
    existing_file,
    url_of,
)
from saiten.tasks.read.lakehouse.snapshots import CATALOG, ICEBERG_METADATA

_NO_ROWS = np.zeros(0, np.int64)


def open_snapshot(location: str, snapshot_id: int | None) -> Snapshot:
    """`location` is a name in a catalog, a metadata file or the table's folder."""
    try:
        if location.startswith(CATALOG):
            metadata, storage = metadata_in_catalog(location), TableStorage()
        else:
            url = location if ICEBERG_METADATA.search(location) else current_metadata(location)
            metadata = read_metadata(url)
            storage = TableStorage(url_of(metadata.location), url.rpartition("/metadata/")[0])
        snapshot, schema = _snapshot_and_schema(location, metadata, snapshot_id)
        if snapshot is None:
            return Snapshot(None, [])
        manifests = snapshot.manifests(storage)
        entries = [entry for m in manifests for entry in m.fetch_manifest_entry(storage)]
        live = list(_live_files(location, metadata, schema, entries, storage))
        return Snapshot(snapshot.snapshot_id, live)
    except SaitenError:
        raise
    except Exception as error:  # each kind of catalog has errors of its own
        remedy = "Check its metadata"
        if location.startswith(CATALOG):
            remedy = f"Write {CATALOG}CATALOG/NAMESPACE.TABLE, for a catalog in .pyiceberg.yaml"
        if "Unsupported field type" in str(error):  # a REST catalog's answer, which is parsed as is
            remedy = "If that is a variant, name the table's folder or metadata file instead"
        reason = private(str(error).rstrip("."), type(error).__name__)  # it may quote a partition
        raise InputError(f"Cannot read the Iceberg table {location}: {reason}. {remedy}.") from None


def _snapshot_and_schema(location: str, metadata: Any, snapshot_id: int | None) -> tuple[Any, Any]:
    """The snapshot, and the schema of its time."""
    if snapshot_id is None:
        return metadata.current_snapshot(), metadata.schema()
    if (snapshot := metadata.snapshot_by_id(snapshot_id)) is None:
        latest = ", ".join(str(entry.snapshot_id) for entry in metadata.snapshot_log[:-6:-1])
        raise InputError(f"{location} has no snapshot {snapshot_id}. Its latest are {latest}.")
    return snapshot, metadata.schema_by_id(snapshot.schema_id) or metadata.schema()


def _live_files(
    location: str, metadata: Any, table_schema: Any, entries: Sequence[Any], storage: "TableStorage"
) -> Iterator[LiveFile]:
    _refuse_unreadable(location, [entry.data_file for entry in entries])
    fields = schema_to_pyarrow(table_schema)
    schema, specs, deletes = addressable(fields), metadata.specs(), Deletes(entries, storage.url)
    by_id = {f.field_id: (f, plain_type(fields.field(f.name).type)) for f in table_schema.fields}
    by_name = {field.name: (field, dtype) for field, dtype in by_id.values()}
    defaults = list(_defaults(table_schema.as_struct(), pa.struct(fields), ()))
    outermost = dict(_by_dotted_name(default for default in defaults if len(default.path) == 1))
    nested = [default for default in defaults if len(default.path) > 1]
    is_stored_as = partial(_is_stored_as, dict(_aliases(metadata.name_mapping() or [])))
    data = (entry for entry in entries if entry.data_file.content == DataFileContent.DATA)
    for entry in sorted(data, key=lambda e: (e.sequence_number or 0, e.data_file.file_path)):
        file = entry.data_file
        partition = {}
        for index, key in enumerate(specs[file.spec_id].fields):
            if isinstance(key.transform, IdentityTransform) and key.source_id in by_id:
                field, dtype = by_id[key.source_id]
                partition[field.name] = _scalar(file.partition[index], dtype)
        yield LiveFile(
            files.File(storage.url(file.file_path), file.file_size_in_bytes, ""),
            schema,
            fields,
            is_stored_as,
            partition,
            partial(_bounds, by_name, [file.lower_bounds or {}, file.upper_bounds or {}]),
            deletes.of(entry),
            outermost,
            nested,
        )


def _defaults(kind: Any, dtype: pa.DataType, path: tuple[str, ...]) -> Iterator[Default]:
    """The defaults at any depth of a type, which is `kind` to Iceberg and `dtype` to Arrow."""
    if isinstance(kind, ListType):
        yield from _defaults(kind.element_type, dtype.value_type, path)
    elif isinstance(kind, StructType):
        for field, arrow in zip(kind.fields, dtype, strict=True):
            if (value := _initial_default(field)) is not None:
                yield Default((*path, field.name), pa.scalar(value, plain_type(arrow.type)))
            yield from _defaults(field.field_type, arrow.type, (*path, field.name))


def _by_dotted_name(defaults: Iterable[Default]) -> Iterator[tuple[str, pa.Scalar]]:
    """Each column's default, and that of each field within it."""
    for default in defaults:
        row = pa.table({default.path[0]: pa.repeat(default.value, 1)})
        for name, column in pick(row, addressable(row.schema).names).items():
            yield name, column[0]


def _initial_default(field: Any) -> Any:
    if isinstance(field.field_type, StructType) and field.required:
        values = {inner.name: _initial_default(inner) for inner in field.field_type.fields}
        return values if any(value is not None for value in values.values()) else None
    default = field.initial_default
    return default.bytes if isinstance(default, UUID) else default


def _refuse_unreadable(location: str, listed: Sequence[Any]) -> None:
    for file in listed:
        if file.content == DataFileContent.EQUALITY_DELETES:
            raise InputError(
                f"{location} has equality delete files, which Saiten cannot apply. Compact the "
                "table first, as with Spark's rewrite_data_files or Trino's optimize."
            )
        if file.file_format not in (FileFormat.PARQUET, FileFormat.PUFFIN):
            raise InputError(
                f"{location} has files in {file.file_format.name} format, and Saiten reads only "
                "Parquet. Rewrite them with write.format.default=parquet."
            )


def _is_stored_as(aliases: Mapping[int, Sequence[str]], field: pa.Field, stored: pa.Field) -> bool:
    """Matches by field id or, in an imported file that has no ids, by the table's name mapping."""
    if stored_id := (stored.metadata or {}).get(FIELD_ID):
        return stored_id == field.metadata[FIELD_ID]
    return stored.name in aliases.get(int(field.metadata[FIELD_ID]), [field.name])


def _aliases(mapping: Sequence[Any]) -> Iterator[tuple[int, Sequence[str]]]:
    for field in mapping:
        yield field.field_id, field.names
        yield from _aliases(field.fields)


def _bounds(
    fields: Mapping[str, tuple[Any, pa.DataType]], ends: Sequence[Mapping[int, bytes]], name: str
) -> list[pa.Scalar]:
    with suppress(KeyError, struct.error):  # there are none, or the type has been widened since
        field, dtype = fields[name]
        return [pa.scalar(from_bytes(field.field_type, end[field.field_id]), dtype) for end in ends]
    return []


def _scalar(value: Any, dtype: pa.DataType) -> pa.Scalar:
    return pa.scalar(value.bytes if isinstance(value, UUID) else value, dtype)


class Deletes:
    """The rows that position delete files and deletion vectors remove from the data files.

    Each delete file is read once, and only when a data file that it may apply to is opened.
    """

    def __init__(self, entries: Sequence[Any], url_of: Callable[[str], str]) -> None:
        self._index, self._url_of = DeleteFileIndex(), url_of
        self._puffins: dict[Hashable, dict[str, int]] = {}
        """By partition, the files of deletion vectors, each with its sequence number."""
        self._vectors: dict[Hashable, dict[str, list[tuple[int, Array]]]] = {}
        """By partition and data file, what those hold."""
        self._read: dict[str, dict[str, Array]] = {}
        """By delete file and data file, the deleted positions."""
        for entry in entries:
            file = entry.data_file
            if file.file_format == FileFormat.PUFFIN:
                puffins = self._puffins.setdefault(_partition(file), {})
                puffins[file.file_path] = entry.sequence_number or 0
            elif file.content == DataFileContent.POSITION_DELETES:
                self._index.add_delete_file(entry, file.partition)

    def of(self, entry: Any) -> Callable[[], Array] | None:
        """A function for the deleted positions of this entry's file, or None if it has none."""
        file, number = entry.data_file, entry.sequence_number or 0
        listed = [d.file_path for d in self._index.for_data_file(number, file, file.partition)]
        if not listed and _partition(file) not in self._puffins:
            return None
        return partial(self._positions, file.file_path, _partition(file), number, listed)

    def _positions(
        self, path: str, partition: Hashable, number: int, delete_files: Sequence[str]
    ) -> Array:
        listed = [self._by_path(_read_positions, url).get(path, _NO_ROWS) for url in delete_files]
        vectors = self._vectors_in(partition).get(path, [])
        return np.concatenate([_NO_ROWS, *listed, *(rows for at, rows in vectors if at >= number)])

    def _vectors_in(self, partition: Hashable) -> dict[str, list[tuple[int, Array]]]:
        """PyIceberg does not read which data file a vector's entry is for, so the vectors tell."""
        with _lock_of(partition):
            if partition not in self._vectors:
                puffins = self._puffins.get(partition, {})
                vectors: dict[str, list[tuple[int, Array]]] = {}
                read = map_waiting(partial(self._by_path, _read_vectors), list(puffins))
                for number, by_path in zip(puffins.values(), read, strict=True):
                    for path, positions in by_path.items():
                        vectors.setdefault(path, []).append((number, positions))
                self._vectors[partition] = vectors
        return self._vectors[partition]

    def _by_path(self, read: Callable[[File], dict[str, Array]], path: str) -> dict[str, Array]:
        with _lock_of(path):
            if path not in self._read:
                self._read[path] = read(existing_file(self._url_of(path)))
        return self._read[path]


def _partition(file: Any) -> Hashable:
    return file.spec_id or 0, file.partition


@lru_cache(maxsize=1024)
def _lock_of(key: Hashable) -> Lock:
    """Data files are opened on threads. The locks are kept here, as they cannot be pickled."""
    return Lock()


def _read_vectors(file: File) -> dict[str, Array]:
    with file.open() as stream, damage_reported(file, "Puffin"):
        vectors = deletion_vectors_from_puffin_file(PuffinFile(stream.read()))
    return {v.referenced_data_file: np.array(v.to_vector(), np.int64) for v in vectors}


def _read_positions(file: File) -> dict[str, Array]:
    batches = Parquet.open(file).batches(dict.fromkeys(["file_path", "pos"], frozenset()))
    pieces: dict[str, list[Array]] = {}
    for batch in batches:
        for (path,), rows in pl.DataFrame(batch).group_by("file_path"):
            pieces.setdefault(str(path), []).append(rows["pos"].to_numpy())
    return {path: np.concatenate(arrays) for path, arrays in pieces.items()}


@dataclass(frozen=True)
class TableStorage:
    """PyIceberg's `FileIO` on Saiten's storage. Paths in a table that was copied follow it."""

    written_at: str = ""
    found_at: str = ""

    def url(self, logged: str) -> str:
        url = url_of(logged)
        moved = self.found_at and url.startswith(f"{self.written_at}/")
        return self.found_at + url.removeprefix(self.written_at) if moved else url

    def new_input(self, location: str) -> "_InputFile":
        return _InputFile(self.url(location))


@dataclass(frozen=True)
class _InputFile:
    location: str

    def open(self, seekable: bool = True) -> io.BytesIO:
        with existing_file(self.location).open() as stream:
            return io.BytesIO(stream.read())
