"""Each row's own score, straight from a metric's statistic."""

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import plain
from saiten.metrics import registry
from saiten.metrics.base.metric import Totals
from saiten.metrics.base.statistic import Batch
from saiten.metrics.base.sums import constant


def row_values(frame, name):
    """`frame` is a Polars frame with the columns `prediction` and `references`."""
    metric = registry.parse(name)
    given = {"prediction": frame["prediction"], "reference": frame["references"]}
    columns = {
        role: kind.read(role, plain(given[role].to_arrow())).values
        for role, kind in metric.statistic().inputs().items()
    }
    rows = metric.statistic().measure(Batch(columns, constant(pa.nulls(1), len(frame))))
    sums = {name: column.astype(np.float64) for name, column in rows.columns.items()}
    return metric.per_row(Totals(np.ones(len(frame)), sums))
