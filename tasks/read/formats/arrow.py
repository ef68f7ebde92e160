"""Arrow IPC files and streams, as Feather and Hugging Face `datasets` write them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from saiten.infra.storage.files import File
from saiten.tasks.read.formats import limits
from saiten.tasks.read.formats.columnar import annotated, columns_of
from saiten.tasks.read.formats.source import POSITION, Source, Wanted
from saiten.tasks.read.formats.streams import buffered, damage_reported

FILE_MAGIC = b"ARROW1"
STREAM_MAGIC = b"\xff\xff\xff\xff"


@dataclass(frozen=True)
class Arrow(Source):
    unit = "row"

    @staticmethod
    def open(file: File) -> "Arrow":
        with _opened(file) as (schema, batches):
            return Arrow(file, annotated(schema, lambda: sum(map(len, batches))))

    def batches(self, wanted: Wanted) -> Iterator[pa.Table]:
        position, expanded = 1, 0
        with _opened(self.file) as (_, batches):
            for batch in batches:
                batch.validate(full=True)  # kernels trust offsets, and IPC does not check them
                expanded += batch.nbytes
                limits.check_expansion(self.locate(position), self.file.size, expanded)
                yield columns_of(pa.table(batch), self.schema, [*wanted, POSITION], position - 1)
                position += len(batch)


@contextmanager
def _opened(file: File) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    options = pa.ipc.IpcReadOptions(use_threads=False)
    with file.open() as stored, damage_reported(file, "Arrow"):
        indexed = stored.read(len(FILE_MAGIC)) == FILE_MAGIC
        stored.seek(0)
        if indexed:
            reader = pa.ipc.open_file(stored, options=options)
            yield reader.schema, map(reader.get_batch, range(reader.num_record_batches))
        else:
            reader = pa.ipc.open_stream(buffered(stored, limits.MIB), options=options)
            yield reader.schema, iter(reader)
