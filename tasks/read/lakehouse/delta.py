"""A version of a Delta table, from its log (github.com/delta-io/delta, PROTOCOL.md)."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from saiten.infra.buffers import Array, to_numpy
from saiten.infra.errors import InputError, RunError
from saiten.infra.quoting import private
from saiten.infra.storage.files import File
from saiten.infra.storage.s3_settings import object_store_options
from saiten.tasks.read.formats.paths import addressable
from saiten.tasks.read.lakehouse.live_files import FIELD_ID, LiveFile, Snapshot, url_of

_READER_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"),
    *("typeWidening", "typeWidening-preview", "variantType", "variantType-preview"),
}


def open_snapshot(root: str, version: int | None) -> Snapshot:
    options = object_store_options(root) if root.startswith("s3:") else None
    try:
        table = DeltaTable(root, storage_options=options)
        if version is not None and not 0 <= version <= table.version():
            raise InputError(f"{root} has no version {version}. Its latest is {table.version()}.")
        if version is not None:
            table.load_as_version(version)
        if unknown := set(table.protocol().reader_features or ()) - _READER_FEATURES:
            raise InputError(
                f"{root} uses the Delta feature {min(unknown)}, which Saiten cannot read. "
                "Export the table as Parquet, and score that."
            )
        return Snapshot(table.version(), list(_live_files(root, table)))
    except DeltaError as error:
        remedy = (
            "Check its log" if version is None else "Choose a --snapshot that its log still has"
        )
        reason = private(str(error), type(error).__name__)  # it may quote the log's least values
        raise InputError(f"Cannot read the Delta table {root}: {reason}. {remedy}.") from None
    except OSError as error:
        raise RunError(f"Cannot read the log of {root}: {error}. Check the storage.") from error


def _live_files(root: str, table: Any) -> Iterator[LiveFile]:
    fields = pa.schema(table.schema().to_arrow())
    mapping = table.metadata().configuration.get("delta.columnMapping.mode", "none")
    schema, is_stored_as = addressable(fields), partial(_is_stored_as, mapping)
    added = pa.table(table.get_add_actions()).sort_by(
        [("modification_time", "ascending"), ("path", "ascending")]
    )
    absent = pa.nulls(len(added))
    actions = dict(zip(added.column_names, added.columns, strict=True))
    has_vectors = to_numpy(actions.get("deletion_vector", absent).is_valid())
    deleted = _deleted_rows(table) if has_vectors.any() else {}
    logged = _logged_bounds(added, fields, mapping)
    for row, path in enumerate(map(unquote, added["path"].to_pylist())):
        url = url_of(path) if re.match(r"\w+:/|/", path) else f"{root}/{path}"
        if has_vectors[row] and path not in deleted:
            raise InputError(
                f"Cannot find the deletion vector of {url}. Purge it with REORG TABLE."
            )
        yield LiveFile(
            File(url, actions["size_bytes"][row].as_py(), ""),
            schema,
            fields,
            is_stored_as,
            partition=dict(actions["partition"][row]) if "partition" in actions else {},
            bounds=partial(_bounds, logged, row),
            deleted=partial(_positions, deleted[path]) if has_vectors[row] else None,
        )


def _is_stored_as(mapping: str, field: pa.Field, stored: pa.Field) -> bool:
    if mapping == "id":
        return field.metadata[b"delta.columnMapping.id"] == (stored.metadata or {}).get(FIELD_ID)
    return _physical_name(field, mapping).lower() == stored.name.lower()


def _physical_name(field: pa.Field, mapping: str) -> str:
    if mapping == "none":
        return field.name
    return field.metadata[b"delta.columnMapping.physicalName"].decode()


def _logged_bounds(added: pa.Table, fields: pa.Schema, mapping: str) -> dict[str, pa.Table]:
    logged = added.select({"min", "max"} & set(added.column_names)).flatten()
    names = {
        f.name: [f"{end}.{_physical_name(f, mapping)}" for end in ("min", "max")] for f in fields
    }
    known = set(logged.column_names)
    return {name: logged.select(ends) for name, ends in names.items() if known.issuperset(ends)}


def _bounds(logged: dict[str, pa.Table], row: int, name: str) -> list[pa.Scalar]:
    return [end[row] for end in logged[name].columns] if name in logged else []


def _deleted_rows(table: Any) -> dict[str, Array]:
    """For each file's path in the log, a bit for each row, set if it is deleted."""
    deleted = {}
    for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
        for uri, kept in zip(batch["filepath"].to_pylist(), batch["selection_vector"], strict=True):
            path = unquote(uri.removeprefix(table.table_uri.rstrip("/") + "/"))
            deleted[path] = np.packbits(~to_numpy(kept.values))
    return deleted


def _positions(bits: Array) -> Array:
    return np.flatnonzero(np.unpackbits(bits))
