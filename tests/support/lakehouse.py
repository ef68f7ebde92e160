"""Deletes that the Python writers of Delta and Iceberg never make, written from the two specs."""

import json
import struct
import uuid
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestWriterV2,
    write_manifest_list,
)
from pyroaring import BitMap


def vector_blob(positions):
    """Both formats frame a 64-bit Roaring bitmap alike: its size, a magic number and a checksum."""
    body = struct.pack("<IQI", 1681511377, 1, 0) + BitMap(positions).serialize()
    return struct.pack(">I", len(body)) + body + struct.pack(">I", zlib.crc32(body))


def delta_commit(root, *actions):
    name = Path(root, "_delta_log", f"{DeltaTable(root).version() + 1:020}.json")
    name.write_text("".join(json.dumps(action) + "\n" for action in actions))


def delta_actions(root, kind):
    logs = sorted(Path(root, "_delta_log").glob("*.json"))
    actions = (json.loads(line) for log in logs for line in log.read_text().splitlines())
    return [action[kind] for action in actions if kind in action]


def delete_with_vector(root, positions):
    """From the file that the table's first commit added."""
    blob, added = vector_blob(positions), delta_actions(root, "add")[0]
    (path := Path(root, f"deletion_vector_{uuid.uuid4()}.bin")).write_bytes(b"\x01" + blob)
    vector = {
        "storageType": "p",
        "pathOrInlineDv": path.absolute().as_uri(),
        "offset": 1,
        "sizeInBytes": len(blob) - 8,
        "cardinality": len(positions),
    }
    features = {f"{side}Features": ["deletionVectors"] for side in ("reader", "writer")}
    delta_commit(
        root,
        {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}},
        {"remove": {"path": added["path"], "dataChange": True}},
        {"add": {**added, "deletionVector": vector}},
    )


class _DeleteManifest(ManifestWriterV2):
    def content(self):
        return ManifestContent.DELETES

    @property
    def _meta(self):
        return {**super()._meta, "content": "deletes"}


def add_delete_file(table, positions, form):
    """Amends the latest snapshot, with one for each data file: position, vector or equality."""
    snapshot = table.current_snapshot()
    files = [_delete_file(task.file, positions, form) for task in table.scan().plan_files()]
    number, manifests = snapshot.snapshot_id, snapshot.manifests(table.io)
    output = table.io.new_output(f"{table.location()}/metadata/deletes.avro")
    with _DeleteManifest(table.spec(), table.schema(), output, number, "null") as writer:
        status = ManifestEntryStatus.ADDED
        for file in files:
            writer.add(ManifestEntry.from_args(status=status, snapshot_id=number, data_file=file))
    metadata = Path(table.metadata_location.removeprefix("file://"))
    amended = f"{table.location()}/metadata/amended.avro"
    with write_manifest_list(
        2, table.io.new_output(amended), number, None, snapshot.sequence_number, "null"
    ) as listing:
        listing.add_manifests([*manifests, writer.to_manifest_file()])
    metadata.write_text(metadata.read_text().replace(snapshot.manifest_list, amended))


def _delete_file(data_file, positions, form):
    target = data_file.file_path
    ending = "puffin" if form == "vector" else "parquet"
    path = Path(f"{target.removeprefix('file://')}-deletes.{ending}")
    if form == "vector":
        path.write_bytes(_puffin(target, positions))
    else:
        pq.write_table(pa.table({"file_path": [target] * len(positions), "pos": positions}), path)
    contents = {"equality": DataFileContent.EQUALITY_DELETES}
    return DataFile.from_args(
        content=contents.get(form, DataFileContent.POSITION_DELETES),
        file_path=path.as_uri(),
        file_format=FileFormat.PUFFIN if form == "vector" else FileFormat.PARQUET,
        partition=data_file.partition,
        record_count=len(positions),
        file_size_in_bytes=path.stat().st_size,
    )


def _puffin(target, positions):
    blob = vector_blob(positions)
    about = {"type": "deletion-vector-v1", "fields": [], "snapshot-id": -1, "sequence-number": -1}
    about |= {"offset": 4, "length": len(blob), "properties": {"referenced-data-file": target}}
    footer = json.dumps({"blobs": [about]}).encode()
    return b"PFA1" + blob + b"PFA1" + footer + struct.pack("<II", len(footer), 0) + b"PFA1"
