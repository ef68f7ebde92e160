"""ORC, as Hive, Spark and Trino write it. It is read a stripe at a time, in the needed columns."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from saiten.infra.errors import InputError
from saiten.infra.storage.files import File
from saiten.tasks.read.formats.columnar import columns_of
from saiten.tasks.read.formats.paths import addressable, heads
from saiten.tasks.read.formats.source import POSITION, Source, Wanted, shown
from saiten.tasks.read.formats.streams import damage_reported

if TYPE_CHECKING:
    from pyarrow.orc import ORCFile

MAGIC = rb"ORC.{0,64}[\0-\x08]"
"""A text may begin with the three letters too, but has no control character soon after."""
_HIVE_EVENT = ["operation", "originalTransaction", "bucket", "rowId", "currentTransaction", "row"]
_BATCH_ROWS = 1 << 16
_COMPRESSION_RATIO = 5
"""A guess, as the footer that Arrow shows has no sizes of columns."""


@dataclass(frozen=True)
class Orc(Source):
    unit = "row"

    @staticmethod
    def open(file: File) -> "Orc":
        with _opened(file) as reader:
            stored = reader.schema
        if stored.names == _HIVE_EVENT:
            raise InputError(
                f"{shown(file)} is in a transactional Hive table, whose files can hold deleted "
                "rows. Export the table's current rows, and score those."
            )
        return Orc(file, addressable(stored))

    def estimated_bytes(self, wanted: Wanted) -> float:
        return self.file.size * _COMPRESSION_RATIO

    def batches(self, wanted: Wanted) -> Iterator[pa.Table]:
        before = 0
        with _opened(self.file) as reader:
            outermost = reader.schema.names
            needed = [*{column for name in wanted for column, _ in heads(name, outermost)}]
            for number in range(reader.nstripes):
                stripe = pa.table(reader.read_stripe(number, needed or outermost[:1]))
                for start in range(0, len(stripe), _BATCH_ROWS):
                    rows = stripe.slice(start, _BATCH_ROWS)
                    yield columns_of(rows, self.schema, [*wanted, POSITION], before + start)
                before += len(stripe)


@contextmanager
def _opened(file: File) -> Iterator["ORCFile"]:
    from pyarrow.orc import ORCFile

    with file.open() as stored, damage_reported(file, "ORC"):
        yield ORCFile(stored)
