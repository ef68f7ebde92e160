"""Scores a table that is already in memory, through the same stages as a cluster."""

from collections.abc import Sequence
from typing import Any

from saiten.metrics.contract.metric import Metric
from saiten.metrics.engine.in_process import InProcess, TablePartition
from saiten.metrics.engine.measure import check_devices, measure
from saiten.metrics.engine.plan import make_plan
from saiten.metrics.engine.surveys import survey
from saiten.metrics.errors import InputError
from saiten.metrics.frames import as_table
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
    table, faults = as_table(frame)
    if not table.num_rows:
        raise InputError("The table has no rows to score.")
    plan, cluster = make_plan(scoring, table.schema, "the table"), InProcess()
    plan.require_extras()
    check_devices(plan, cluster)
    for column in faults.keys() & plan.columns():
        raise InputError(f"Column {column!r} cannot be read: {faults[column]}. Give it one type.")
    table = table.select(list(plan.columns()))
    size = plan.partition_rows or 1 + _PARTITION_BYTES * table.num_rows // (1 + table.nbytes)
    partitions = [TablePartition(table.slice(i, size), i) for i in range(0, table.num_rows, size)]
    surveyed = survey(plan, partitions, cluster)
    if scoring.baseline:
        require_system(scoring.baseline, list(surveyed.census.rows))
    return conclude(new_run_id(), plan, measure(plan, surveyed, cluster), scoring.baseline or None)
