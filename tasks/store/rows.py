"""Per-row scores, from the pieces in scratch storage to one file or one frame."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from saiten.infra.errors import RunError
from saiten.infra.executor import Store
from saiten.infra.storage.folder import Folder
from saiten.tasks.aggregate import row_scores
from saiten.tasks.result import Result

_BATCH_LINES = 2048
_GROUP_BYTES = 16 << 20
"""A row group's size in memory, which bounds the memory of its writer and of every reader."""


def write_rows(root: Folder, name: str, scratch: Store, run_id: str, pieces: Sequence[str]) -> None:
    """One file for the run, because S3 cannot make several appear at once."""
    schema = row_scores.SCHEMA.insert(0, pa.field("run_id", pa.large_string()))
    with tempfile.TemporaryDirectory(prefix="saiten-") as folder:
        path = Path(folder, "rows.parquet")
        with pq.ParquetWriter(path, schema, compression="zstd") as writer:
            for group in _row_groups(scratch, pieces):
                ids = pa.repeat(pa.scalar(run_id, pa.large_string()), group.num_rows)
                writer.write_table(group.add_column(0, "run_id", ids))
        root.upload(name, path)


def keep_rows(result: Result, pieces: Sequence[str], scratch: Store) -> Result:
    """The result with its per-row scores in memory, for a run that stores nothing."""
    table = pa.concat_tables([row_scores.SCHEMA.empty_table(), *_row_groups(scratch, pieces)])
    return replace(result, read_rows=partial(pl.DataFrame, table))


def _row_groups(scratch: Store, pieces: Sequence[str]) -> Iterator[pa.Table]:
    batches, size = [], 0
    for batch in (batch for name in pieces for batch in _batches(scratch, name)):
        batches.append(batch)
        size += batch.nbytes
        if size >= _GROUP_BYTES:
            yield pa.Table.from_batches(batches)
            batches, size = [], 0
    if batches:
        yield pa.Table.from_batches(batches)


def _batches(scratch: Store, name: str) -> Iterator[pa.RecordBatch]:
    try:
        piece = pq.ParquetFile(pa.BufferReader(scratch.read(name)), page_checksum_verification=True)
        yield from piece.iter_batches(_BATCH_LINES, use_threads=False)
    except (OSError, pa.ArrowInvalid) as error:
        raise RunError("Some per-row scores were removed during the run. Run again.") from error
