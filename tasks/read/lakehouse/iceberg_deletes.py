"""The rows that Iceberg's position delete files and deletion vectors remove from a data file."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from threading import Lock
from typing import Any

import numpy as np
import polars as pl
from pyiceberg.manifest import DataFileContent, FileFormat
from pyiceberg.table.delete_file_index import DeleteFileIndex
from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
from pyiceberg.table.puffin import PuffinFile

from saiten.infra.buffers import Array
from saiten.infra.storage.files import File
from saiten.infra.threads import map_waiting
from saiten.tasks.read.formats.parquet import Parquet
from saiten.tasks.read.formats.streams import damage_reported
from saiten.tasks.read.lakehouse.live_files import found

_NONE = np.zeros(0, np.int64)


class Deletes:
    """Reads each delete file once, and only when a data file that it may apply to is opened."""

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
        """What reads the deleted positions of this manifest entry's file, if there can be any."""
        file, number = entry.data_file, entry.sequence_number or 0
        listed = [own.file_path for own in self._index.for_data_file(number, file, file.partition)]
        if not listed and _partition(file) not in self._puffins:
            return None
        return partial(self._positions, file.file_path, _partition(file), number, listed)

    def _positions(
        self, path: str, partition: Hashable, number: int, delete_files: Sequence[str]
    ) -> Array:
        listed = [self._by_path(_read_positions, own).get(path, _NONE) for own in delete_files]
        vectors = self._vectors_in(partition).get(path, [])
        return np.concatenate([_NONE, *listed, *(own for at, own in vectors if at >= number)])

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
                self._read[path] = read(found(self._url_of(path)))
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
    return {path: np.concatenate(own) for path, own in pieces.items()}
