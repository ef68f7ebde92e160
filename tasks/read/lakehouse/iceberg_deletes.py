"""The rows that Iceberg's position delete files and deletion vectors remove from a data file."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from pyiceberg.manifest import DataFileContent, FileFormat
from pyiceberg.table.delete_file_index import DeleteFileIndex
from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
from pyiceberg.table.puffin import PuffinFile

from saiten.infra.storage.files import File
from saiten.metrics.base import lazy_polars as pl
from saiten.metrics.base.buffers import Array
from saiten.tasks.read.formats.parquet import Parquet
from saiten.tasks.read.formats.streams import damage_reported
from saiten.tasks.read.lakehouse.live_files import found


class Deletes:
    def __init__(self, entries: Sequence[Any], url_of: Callable[[str], str]) -> None:
        self._index, self._url_of = DeleteFileIndex(), url_of
        for entry in entries:
            if entry.data_file.content == DataFileContent.POSITION_DELETES:
                self._index.add_delete_file(entry, entry.data_file.partition)

    def of(self, entry: Any) -> Callable[[], Array] | None:
        """What reads the deleted positions of this manifest entry's file, if there can be any."""
        file = entry.data_file
        deletes = self._index.for_data_file(entry.sequence_number or 0, file, file.partition)
        urls = [(self._url_of(d.file_path), d.file_format == FileFormat.PUFFIN) for d in deletes]
        return partial(_positions, file.file_path, urls) if urls else None


def _positions(path: str, deletes: Sequence[tuple[str, bool]]) -> Array:
    by_path = (_read(found(url), is_puffin) for url, is_puffin in deletes)
    return np.concatenate([own.get(path, np.zeros(0, np.int64)) for own in by_path])


@lru_cache(maxsize=16)
def _read(file: File, is_puffin: bool) -> dict[str, Array]:
    """One delete file may serve many data files."""
    if is_puffin:
        with file.open() as stream, damage_reported(file, "Puffin"):
            vectors = deletion_vectors_from_puffin_file(PuffinFile(stream.read()))
        return {v.referenced_data_file: np.array(v.to_vector(), np.int64) for v in vectors}
    batches = Parquet.open(file).batches(dict.fromkeys(["file_path", "pos"], frozenset()))
    pieces: dict[str, list[Array]] = {}
    for batch in batches:
        for (path,), rows in pl.DataFrame(batch).group_by("file_path"):
            pieces.setdefault(str(path), []).append(rows["pos"].to_numpy())
    return {path: np.concatenate(own) for path, own in pieces.items()}
