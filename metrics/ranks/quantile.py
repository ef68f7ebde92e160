"""The value below which a given share of a column lies."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pyarrow as pa
from pydantic import Field

from saiten.infra.buffers import Array, to_numpy
from saiten.metrics.base.kinds import Kind
from saiten.metrics.base.metric import Totals
from saiten.metrics.base.ordered import OrderStatistic, Records, Reduced, ScoredRows
from saiten.metrics.base.statistic import Batch, Rows, Statistic
from saiten.metrics.base.sums import Sums
from saiten.metrics.base.uncertainty import Uncertainty
from saiten.metrics.means.direction import ColumnSummary, flag_facts
from saiten.metrics.means.human import NumberOrBoolean
from saiten.metrics.ranks import grid

_TAIL_ROWS = 5
"""With fewer rows beyond the quantile, the sample may well not reach the true one."""


class Quantile(ColumnSummary, Uncertainty):
    """The least value of a column that has a share `q` of the rows at or below it.

    It is exact, and always one of the values: the median of 1, 2, 3 and 4 is 2.
    """

    name = "quantile"
    equals = 'NumPy\'s quantile with method="inverted_cdf"'
    is_fraction = False

    of: str = Field("prediction", description="The column: numbers, or true and false.")
    q: float = Field(0.5, ge=0, le=1, description="The share of rows at or below the value.")

    def statistic(self) -> Statistic:
        return Histogram(of=self.of, q=self.q)

    def value(self, totals: Totals) -> Array:
        up_to = np.cumsum(totals["count"], axis=-1)
        total = up_to[..., -1:]
        # Fractional weights add up with rounding errors, which must not decide a tie.
        integral = (np.round(up_to) == up_to).all(axis=-1, keepdims=True)
        reached = (up_to >= self.q * total * np.where(integral, 1, 1 - 1e-12)) & (up_to > 0)
        values = to_numpy(totals.keys["up_to"])[reached.argmax(axis=-1)]
        return np.where(reached.any(axis=-1), values, np.nan)

    def exchangeable(self) -> bool:
        """A quantile moves in steps, so swapping one bucket shows nothing of even a large fall."""
        return False

    def why_no_interval(self, totals: Totals) -> str | None:
        if totals.facts.get("rows", np.inf) * min(self.q, 1 - self.q) >= _TAIL_ROWS:
            return None
        return f"too few rows beyond the quantile: an interval needs {_TAIL_ROWS}"


class Histogram(OrderStatistic):
    """Reduces to the `count` of each cell of a grid, under the value that it goes `up_to`."""

    resampling = "bucket bootstrap"

    of: str
    q: float

    def inputs(self) -> Mapping[str, Kind]:
        return {self.of: NumberOrBoolean()}

    def measure(self, batch: Batch) -> Rows:
        values = batch.numbers(self.of)[:, None]
        columns = {"score": values, "truth": np.zeros(values.shape, np.int8)}
        return Rows(columns, facts=flag_facts(values))

    def reduce(self, records: Records) -> Reduced:
        exact = np.clip([self.q * (1 - 1e-11), self.q, self.q * (1 + 1e-11), 1], 0, 1)
        shares = np.tile(exact, (len(records.sizes), 1))
        with records.sorted(1) as order:
            if order.bucketed:
                shares = np.hstack([shares, grid.shares_around(shares[:, 1], records.sizes)])
            points = grid.scores_at(order, grid.ROWS, shares)
        facts = [{"rows": rows} for rows in records.sizes.tolist()] if records.detailed else []
        return Reduced(records.add_up(1, partial(_count, np.ascontiguousarray(points))), facts)


def _count(points: Array, rows: ScoredRows) -> Sums:
    cells = grid.count_below(points, rows.groups, rows.scores[:, 0], False)
    keys = {"group": rows.groups, "bucket": rows.buckets, "up_to": points[rows.groups, cells]}
    return Sums({name: pa.array(key) for name, key in keys.items()}, {"count": rows.amounts})
