"""Scores a table that is already in memory, through the same stages as a cluster."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl
import pyarrow as pa

from saiten.metrics.contract.metric import Metric
from saiten.metrics.engine.in_process import InProcess, TablePartition
from saiten.metrics.engine.measure import check_devices, measure
from saiten.metrics.engine.plan import make_plan
from saiten.metrics.engine.surveys import survey
from saiten.metrics.errors import InputError
from saiten.metrics.inference.comparisons import require_system
from saiten.metrics.inference.conclude import conclude
from saiten.metrics.result import Result, new_run_id
from saiten.metrics.settings import Scoring

_PARTITION_BYTES = 16 << 20


def score(
    frame: Any, metrics: str | Metric | Sequence[str | Metric] = (), **settings: Any
) -> Result:
    """Score a Polars, Arrow or pandas table, or a dict of lists. Keywords follow the flags.

    >>> frame = {"target": [1, 2, 3], "prediction": [1, 2, 6]}
    >>> score(frame, ["mae", "mse"], ci=False).scores["value"].to_list()
    [1.0, 3.0]
    """
    scoring = Scoring.parse({"metrics": metrics, **settings})
    if scoring.per_row:
        raise InputError("per_row writes files, so it needs saiten.flows.evaluate with out=.")
    table = _with_nested_fields(_as_table(frame))
    if not table.num_rows:
        raise InputError("The table has no rows to score.")
    plan, cluster = make_plan(scoring, table.schema, "the table"), InProcess()
    plan.require_extras()
    check_devices(plan, cluster)
    table = table.select(list(plan.columns()))
    size = plan.partition_rows or 1 + _PARTITION_BYTES * table.num_rows // (1 + table.nbytes)
    partitions = [TablePartition(table.slice(i, size), i) for i in range(0, table.num_rows, size)]
    surveyed = survey(plan, partitions, cluster)
    if scoring.baseline is not None:
        require_system(scoring.baseline, list(surveyed.census.rows))
    return conclude(new_run_id(), plan, measure(plan, surveyed, cluster), scoring.baseline)


def _as_table(frame: Any) -> pa.Table:
    try:
        if isinstance(frame, pl.DataFrame | pl.LazyFrame):
            return frame.lazy().collect().to_arrow()
        if isinstance(frame, Mapping):
            return pa.table({name: _as_column(values) for name, values in frame.items()})
        return pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"The data cannot be read as a table: {error}. Pass a Polars, Arrow or pandas table, "
            "or a dict of equally long lists that each hold one type."
        ) from error


def _as_column(values: Any) -> Any:
    """Arrow takes neither a matrix, nor single references mixed with lists of them."""
    if getattr(values, "ndim", 1) == 2:
        return pl.Series(values).to_arrow()
    if isinstance(values, list) and len({list, str} & set(map(type, values))) == 2:
        return [[value] if isinstance(value, str) else value for value in values]
    return values


def _with_nested_fields(table: pa.Table) -> pa.Table:
    """Add `output.text` beside the struct column `output`."""
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_struct(column.type):
            fields = _with_nested_fields(pa.table({name: column}).flatten())
            for field, values in zip(fields.schema, fields.columns, strict=True):
                table = table.append_column(field, values)
    return table
