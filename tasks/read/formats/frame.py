"""A frame, records, arrays or tensors as a source of rows, without importing their libraries."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
import pyarrow as pa

from saiten.infra.errors import InputError
from saiten.infra.hashing import digest
from saiten.infra.quoting import private
from saiten.tasks.read.formats.columnar import Columnar, columns_of
from saiten.tasks.read.formats.columns import TEXT
from saiten.tasks.read.formats.jsonl import as_document
from saiten.tasks.read.formats.paths import heads
from saiten.tasks.read.formats.source import POSITION, Wanted

_UNREADABLE = (pa.ArrowException, TypeError, ValueError, OverflowError)
_EXPORTS = ("toArrow", "to_pyarrow", "compute")
"""How the frames of Spark, Ibis and Dask give their rows."""


class Fault(NamedTuple):
    """Why a column has no one type. It holds nulls instead, unless it `is_json`."""

    reason: str
    is_json: bool = False
    """Its objects and lists are kept as JSON text, for paths and for the metrics of JSON."""


def as_table(frame: Any) -> tuple[pa.Table, dict[str, Fault]]:
    """The table, and what is wrong with any columns that Arrow has no type for.

    A column of mixed types is no fault until a metric asks for it.
    """
    faults: dict[str, Fault] = {}
    try:
        if isinstance(own := _columns(frame), pa.Table):
            return own, faults
        names, columns = [], []
        for name, values in own:
            names.append(str(name))
            try:
                columns.append(_as_column(values))
            except _UNREADABLE as error:
                columns.append(_as_json(values))
                faults[str(name)] = Fault(str(error), columns[-1].type == TEXT)
        return pa.table(columns, names), faults
    except _UNREADABLE as error:
        raise InputError(
            f"The data cannot be read as a table{private(f': {error}')}. Pass a frame, a list of "
            "dicts, or a dict of equally long lists, arrays or tensors, as in "
            '{"prediction": p, "target": t}.'
        ) from None


def has_columns(data: Any) -> bool:
    """Whether it is a whole frame. Iterating over anything else gives rows, or batches of them."""
    if isinstance(data, pa.RecordBatchReader):
        return False
    interfaces = (*_EXPORTS, "iloc", "__arrow_c_stream__", "__arrow_c_array__")
    return (
        isinstance(data, Mapping | np.ndarray | pl.LazyFrame)
        or any(hasattr(type(data), name) for name in interfaces)
        or _is_hugging_face_dataset(data)
    )


def _is_hugging_face_dataset(data: Any) -> bool:
    return hasattr(type(data), "with_format") and hasattr(type(data), "__len__")


def _columns(frame: Any) -> pa.Table | Iterable[tuple[Any, Any]]:
    if isinstance(frame, pa.Table):
        return frame
    for export in filter(lambda name: hasattr(type(frame), name), _EXPORTS):
        return _columns(getattr(frame, export)())
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return [(column.name, column) for column in frame.lazy().collect()]
    if isinstance(frame, Mapping):
        return frame.items()
    if hasattr(frame, "iloc") and frame.ndim == 2:
        levels = [name for name in frame.index.names if name is not None and name not in frame]
        return [*frame.items(), *((n, frame.index.get_level_values(n)) for n in levels)]
    if _is_hugging_face_dataset(frame):
        return frame.with_format("arrow")[:]  # as filtered and shuffled
    if isinstance(frame, np.ndarray) and frame.dtype.names:
        return [(name, frame[name]) for name in frame.dtype.names]
    if hasattr(frame, "__arrow_c_stream__") or hasattr(frame, "__arrow_c_array__"):
        return pa.table(frame)
    rows = [] if getattr(frame, "ndim", 1) > 1 else list(frame)
    if not all(isinstance(row, Mapping) for row in rows) or (not rows and np.size(frame) > 1):
        raise TypeError("its columns have no names")
    names = dict.fromkeys(name for row in rows for name in row)
    return [(name, [row.get(name) for row in rows]) for name in names]


def _as_column(values: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, str | bytes):
        raise TypeError("it is one text, and not a list of them")
    if isinstance(values, pl.Series):
        values = values.to_list() if values.dtype == pl.Object else values.to_arrow()
    values = _on_host(values)
    if getattr(values, "ndim", 1) == 2:
        rows = np.asarray(values)
        return pa.LargeListArray.from_arrays(
            np.arange(len(rows) + 1) * rows.shape[1],
            pa.array(rows.ravel(), from_pandas=rows.dtype == object),
        )
    try:
        column = pa.table({"values": values})["values"]
    except _UNREADABLE:
        # pandas writes NaN for missing text, and single references may stand among lists of them.
        cells = [_as_python(value) for value in values]
        listed = any(isinstance(cell, list) for cell in cells)
        cells = [[cell] if listed and isinstance(cell, str) else cell for cell in cells]
        column = pa.array(cells, from_pandas=True)
    return pa.nulls(len(column)) if column.null_count == len(column) else column


def _as_json(values: Any) -> pa.Array:
    """The cells as JSON text if some are objects or lists, and else nulls."""
    with suppress(*_UNREADABLE, RecursionError):
        cells = [None if isinstance(cell, float) and math.isnan(cell) else cell for cell in values]
        if any(isinstance(cell, dict | list) for cell in cells):
            return pa.array(map(as_document, cells), TEXT)
    return pa.nulls(len(values))


def _on_host(values: Any) -> Any:
    """A tensor of PyTorch, JAX or TensorFlow, wherever it lies, as a NumPy array."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        halves = values.is_floating_point() and values.element_size() < 4
        return (values.float() if halves else values).numpy()
    if hasattr(values, "toarray"):
        return values.toarray()
    if hasattr(values, "__dlpack__") and not isinstance(values, np.ndarray | pa.Array):
        array = np.asarray(values)
        return array.astype(np.float32) if array.dtype.name == "bfloat16" else array
    return values


def _as_python(cell: Any) -> Any:
    if isinstance(cell, list | tuple | set):
        return [_as_python(item) for item in cell]
    cell = _on_host(cell)
    return cell.tolist() if isinstance(cell, np.ndarray | np.generic) else cell


@dataclass(frozen=True)
class Frame(Columnar):
    """Rows in memory, which are read like those of a columnar file."""

    table: pa.Table
    faults: Mapping[str, Fault]
    """What is wrong with the columns that could not be converted."""
    rows_before: int = 0

    @property
    def rows(self) -> int:
        return self.table.num_rows

    @property
    def key(self) -> str:
        content = self.file.version or sha256(serialised(self.table)).hexdigest()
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
        return _restored, (vars(self) | {"table": serialised(self.table)},)

    def _stored(self, wanted: Wanted) -> pa.Table:
        own = self.table.column_names
        for name, uses in wanted.items():
            column = next((column for column, _ in reversed(heads(name, own))), name)
            fault = self.faults.get(column)
            if fault and not (fault.is_json and all(use.documents for use in uses)):
                reason = private(f": {fault.reason}")
                raise InputError(f"Column {column!r} cannot be read{reason}. Give it one type.")
        needed = [n for n in own if any(f"{name}.".startswith(f"{n}.") for name in wanted)]
        # Without a column, a table would forget its length on the way to a worker.
        return self.table.select(needed) if needed else pa.table({POSITION: pa.nulls(self.rows)})


def serialised(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def _restored(fields: dict[str, Any]) -> Frame:
    return Frame(**fields | {"table": pa.ipc.open_stream(fields["table"]).read_all()})
