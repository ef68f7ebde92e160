"""The tables that Python programs have, as a dataset."""

import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any, Self

import pyarrow as pa

from saiten.infra.errors import InputError
from saiten.infra.quoting import private
from saiten.infra.storage.files import File
from saiten.tasks.digest import digest
from saiten.tasks.read.dataset import Dataset
from saiten.tasks.read.formats.columnar import Columnar, annotated, columns_of
from saiten.tasks.read.formats.paths import with_paths
from saiten.tasks.read.formats.source import POSITION, Wanted
from saiten.tasks.read.frame_types import as_table
from saiten.tasks.read.inputs import InputOpener
from saiten.tasks.read.join.naming import OURS, without_side
from saiten.tasks.read.tables.collection import Collection
from saiten.tasks.read.tables.member import TableFile
from saiten.tasks.settings.reading import Reading
from saiten.tasks.settings.scoring import Scoring


def open_frame(
    frame: Any,
    scoring: Scoring | None = None,
    settings: Reading | None = None,
    stored: bool = False,
) -> Dataset:
    """Only for a run that is `stored` are the rows hashed, to key its checkpoints."""
    table, faults = as_table(frame)
    if not table.num_rows:
        raise InputError("The table has no rows to score.")
    named = scoring.named_columns if scoring else []
    schema = with_paths(annotated(table.schema, table.__len__), without_side(named, OURS))
    file = File("the table", table.nbytes, "" if stored else secrets.token_hex(16))
    rows = Collection.of(file.url, [TableFile.of(Frame(file, schema, table, faults))])
    return InputOpener(settings or Reading.model_construct(), named).of(rows)


@dataclass(frozen=True)
class Frame(Columnar):
    table: pa.Table
    faults: Mapping[str, str]
    """What is wrong with the columns that could not be converted."""
    rows_before: int = 0

    @property
    def rows(self) -> int:
        return self.table.num_rows

    @property
    def key(self) -> str:
        content = self.file.version or sha256(_serialised(self.table)).hexdigest()
        return digest(content, self.rows_before, self.rows)

    def row_bytes(self, wanted: Wanted) -> float:
        return self._stored(wanted).nbytes / self.rows

    def packed(self, wanted: Wanted, rows: int) -> Iterator[Self]:
        stored = self._stored(wanted)
        for start in range(0, self.rows, rows):
            yield replace(self, table=stored[start : start + rows], rows_before=start)

    def read(self, names: Sequence[str]) -> pa.Table:
        return columns_of(self.table, self.schema, names, self.rows_before)

    def batches(self, wanted: Wanted) -> Iterator[pa.Table]:
        yield replace(self, table=self._stored(wanted)).read([*wanted, POSITION])

    def locate(self, position: int) -> str:
        return f"Row {position - 1} (counting from 0)"

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled slice would carry all of its parent's buffers."""
        return _restored, (vars(self) | {"table": _serialised(self.table)},)

    def _stored(self, wanted: Iterable[str]) -> pa.Table:
        for name in self.faults.keys() & wanted:
            reason = private(f": {self.faults[name]}")
            raise InputError(f"Column {name!r} cannot be read{reason}. Give it one type.")
        own = self.table.column_names
        needed = [n for n in own if any(f"{name}.".startswith(f"{n}.") for name in wanted)]
        # Without a column, a table would forget its length on the way to a worker.
        return self.table.select(needed) if needed else pa.table({POSITION: pa.nulls(self.rows)})


def _serialised(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def _restored(fields: dict[str, Any]) -> Frame:
    return Frame(**fields | {"table": pa.ipc.open_stream(fields["table"]).read_all()})
