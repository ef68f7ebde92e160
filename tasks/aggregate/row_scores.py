"""Each row's own scores, as `--per-row` keeps them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from saiten.infra.buffers import is_list, list_buffers, plain, to_numpy
from saiten.infra.errors import RunError
from saiten.infra.executor import Store
from saiten.metrics.base.metric import Metric, Totals
from saiten.metrics.base.statistic import Batch, Rows
from saiten.tasks.aggregate.summing import has_one_entry_each
from saiten.tasks.plan.plan import Layout, Plan
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.slices import as_text

_SHOWN = ("prediction", "reference", "source", "extracted")
_LINES_AT_ONCE = 1 << 16
_BATCH_LINES = 2048
_GROUP_BYTES = 16 << 20
"""A row group's size in memory, which bounds the memory of its writer and of every reader."""
SCHEMA = pa.schema(
    [(name, pa.large_string()) for name in ("system", "id", "slice", "metric")]
    + [("value", pa.float64())]
    + [(name, pa.large_string()) for name in ("details", *_SHOWN)]
)
"""One line for each row and metric, so that the schema is the same for every run."""


def score_rows(metric: Metric, batch: Batch, rows: Rows) -> pa.Table:
    """The `row`, `value` and `details` of each valid row; none if single rows have no score."""
    if not rows.columns or rows.keys or rows.moments or not has_one_entry_each(rows):
        return pa.table({})
    assert rows.skipped is not None
    values = np.full(len(rows.skipped), np.nan)
    if scored := np.count_nonzero(~rows.skipped):
        columns = {name: column.astype(np.float64) for name, column in rows.columns.items()}
        with np.errstate(all="ignore"):
            values[~rows.skipped] = metric.per_row(Totals(np.ones(scored), columns))
    valid = np.arange(len(values)) if batch.positions is None else batch.positions
    details = _as_json(pa.table(rows.details)) if rows.details else pa.nulls(len(valid))
    value = pa.array(values[valid], mask=~np.isfinite(values[valid]))
    return pa.table({"row": valid, "value": value, "details": details.cast(pa.large_string())})


def as_parquet(partition: LoadedPartition, scores: Mapping[str, pa.Table], plan: Plan) -> bytes:
    """Writes a partition's lines a few at a time, as they take far more memory than its rows."""
    sink = pa.BufferOutputStream()
    scores = {label: table for label, table in scores.items() if len(table)}
    step = max(1, _LINES_AT_ONCE // max(1, len(scores)))
    with pq.ParquetWriter(sink, SCHEMA, compression="zstd", write_page_checksum=True) as writer:
        for start in range(0, partition.size if scores else 0, step):
            writer.write_table(_lines(partition, slice(start, start + step), scores, plan))
    return sink.getvalue().to_pybytes()


def read_pieces(
    scratch: Store, pieces: Sequence[str], columns: Sequence[str] = SCHEMA.names
) -> Iterator[pa.Table]:
    """The lines that `as_parquet` gave for each partition, in tables the size of a row group."""
    batches, size = [], 0
    for batch in (batch for name in pieces for batch in _batches(scratch, name, columns)):
        batches.append(batch)
        size += batch.nbytes
        if size >= _GROUP_BYTES:
            yield pa.Table.from_batches(batches)
            batches, size = [], 0
    if batches:
        yield pa.Table.from_batches(batches)


def _batches(scratch: Store, name: str, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    try:
        piece = pq.ParquetFile(pa.BufferReader(scratch.read(name)), page_checksum_verification=True)
        yield from piece.iter_batches(_BATCH_LINES, columns=columns, use_threads=False)
    except (OSError, pa.ArrowInvalid) as error:
        raise RunError("Some per-row scores were removed during the run. Run again.") from error


def _lines(
    partition: LoadedPartition, span: slice, scores: Mapping[str, pa.Table], plan: Plan
) -> pa.Table:
    """The lines of one row stand together, so that its repeated text compresses to nothing."""
    layout, extraction = partition.layout, plan.derivation.extraction
    systems = partition.systems[span]

    @cache
    def shown(columns: tuple[str, ...]) -> pa.Array:
        return _shown(partition.input(columns, span=span)) if columns else pa.nulls(len(systems))

    slices = {
        name: _slice_text(partition.column(column)[span], layout)
        for name, column in layout.slice_columns.items()
    }
    about = {
        "system": systems,
        "id": _name_rows([column[span] for column in partition.ids]),
        "slice": _as_json(pa.table(slices)) if slices else pa.repeat("{}", len(systems)),
    }
    pieces = []
    for label, table in scores.items():
        first, last = np.searchsorted(to_numpy(plain(table["row"])), [span.start, span.stop])
        lines, inputs = table.slice(first, last - first), dict(plan.inputs(label))
        inputs.setdefault("source", tuple(filter(None, [layout.source])))
        if extraction and inputs.get("prediction") == (extraction.name,):
            inputs |= {"prediction": extraction.needs, "extracted": (extraction.name,)}
        texts = {role: shown(inputs.get(role, layout.inputs.get(role, ()))) for role in _SHOWN}
        rows = pc.subtract(lines["row"], span.start)
        for name, column in (about | texts).items():
            lines = lines.append_column(name, column.cast(pa.large_string()).take(rows))
        pieces.append(lines.append_column("metric", pa.repeat(label, len(lines))))
    return pa.concat_tables(pieces).sort_by("row").select(SCHEMA.names).cast(SCHEMA)


def _slice_text(values: pa.Array, layout: Layout) -> pa.Array:
    if not is_list(values.type):
        return layout.names(as_text(values))
    items, offsets = list_buffers(values)
    return pa.LargeListArray.from_arrays(offsets, plain(layout.names(as_text(items))))


def _name_rows(ids: Sequence[pa.Array]) -> pa.Array:
    """The id as text, or a JSON array of the texts of an id that has several columns."""
    texts = [as_text(column) for column in ids]
    if len(texts) == 1:
        return texts[0]
    rows = zip(*(text.to_pylist() for text in texts), strict=True)
    return pa.array([json.dumps(row, ensure_ascii=False) for row in rows])


def _shown(values: pa.Array) -> pa.Array:
    """An input as text: JSON if it is nested, and hexadecimal if it is bytes."""
    if not pa.types.is_nested(values.type):
        return plain(as_text(values)) if "binary" in str(values.type) else values
    wrapped = pl.Series(_as_json(pa.table({"v": values})))
    return wrapped.str.strip_prefix('{"v":').str.strip_suffix("}").to_arrow()


def _as_json(table: pa.Table) -> pa.Array:
    return pl.DataFrame(table).to_struct().struct.json_encode().to_arrow()
