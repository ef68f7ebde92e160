"""The option `per=`: the mean of a metric over the values of a column."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from saiten.infra.buffers import Array, to_numpy
from saiten.metrics.base.metric import Metric, Totals
from saiten.metrics.base.statistic import Statistic
from saiten.metrics.base.uncertainty import ClassShares, Uncertainty, uncertainty_of

FEW = 20
"""With fewer values than this, rows are resampled within each value. With more, values are."""
VALUE = "<value>"
"""The key that keeps the sums of each value apart."""
ROWS = "<rows>"
"""The column that holds each value's `Totals.rows`."""


class PerValue(Metric, Uncertainty):
    """With few values, totals have the key `VALUE`. With more, each value was scored before it
    was summed, and they have the columns `score`, `share`, `values` and `undefined`."""

    metric: Metric
    column: str
    by_rows: bool
    """Whether a value counts as much as its rows do."""
    of_groups: bool = False
    """Whether the values are those of `--group`, which the result then counts as its rows."""

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.metric.name

    @property
    def best_value(self) -> float | None:  # type: ignore[override]
        return self.metric.best_value

    @property
    def version(self) -> int:  # type: ignore[override]
        return self.metric.version

    @property
    def is_share(self) -> bool:  # type: ignore[override]
        return self.metric.is_share

    @property
    def unbounded(self) -> bool:  # type: ignore[override]
        return self.metric.unbounded

    def share_column(self) -> str | None:
        """Rows count unequally in this mean, so it is no plain share of them."""
        return None

    def structure(self, totals: Totals) -> ClassShares | None:
        """A mean of shares over a few values is a macro average, with the values as classes."""
        column = self.metric.share_column()
        if not (self.is_share and column) or column not in totals.columns:
            return None
        if self.by_rows or list(totals.keys) != [VALUE]:
            return None
        return ClassShares(totals[column], totals[ROWS], totals[ROWS])

    def higher_wins(self) -> bool:
        return self.metric.higher_wins()

    def statistic(self) -> Statistic:
        return self.metric.statistic()

    def per_row(self, totals: Totals) -> Array:
        return self.metric.per_row(totals)

    def exchangeable(self) -> bool:
        return uncertainty_of(self.metric).exchangeable()

    def conventions(self) -> Mapping[str, Any]:
        own = {"per": self.column, "per_weight": "rows" if self.by_rows else "equal"}
        return {**self.metric.conventions(), **own}

    def value(self, totals: Totals) -> Array:
        if VALUE not in totals.keys:
            return totals["score"] / totals["share"]
        _, scores, rows = self._by_value(totals)
        shares = np.where(np.isfinite(scores), rows if self.by_rows else 1.0, 0.0)
        return np.where(shares > 0, scores * shares, 0.0).sum(axis=0) / shares.sum(axis=0)

    def details(self, totals: Totals) -> Mapping[str, Any]:
        if VALUE not in totals.keys:
            return {name: int(totals[name]) for name in ("values", "undefined")}
        leading = {name: np.array([column], np.float64) for name, column in totals.columns.items()}
        names, scores, _ = self._by_value(Totals(totals.rows, leading, totals.keys))
        defined = int(np.isfinite(scores).sum())
        labels = (json.loads(name) or name for name in names)
        per_value = dict(zip(labels, scores[:, 0].tolist(), strict=True))
        return {"values": defined, "undefined": len(names) - defined, "per_value": per_value}

    def why_undefined(self, totals: Totals) -> str:
        return f"it is undefined for every value of {self.column}"

    def _by_value(self, totals: Totals) -> tuple[list[str], Array, Array]:
        """The values, and the score and rows of each along the first axis."""
        encoded = totals.keys[VALUE].dictionary_encode()
        own_keys = {name: key for name, key in totals.keys.items() if name != VALUE}
        codes, scores, sizes = to_numpy(encoded.indices), [], []
        for code in range(len(encoded.dictionary)):
            places = np.flatnonzero(codes == code)
            chosen = places if own_keys else places[0]
            columns = {
                name: column[:, chosen] for name, column in totals.columns.items() if name != ROWS
            }
            keys = {name: key.take(places) for name, key in own_keys.items()}
            sizes.append(totals[ROWS][:, places].sum(axis=1))
            found = self.metric.value(Totals(sizes[-1], columns, keys))
            scores.append(np.where(sizes[-1] > 0, found, np.nan))
        return encoded.dictionary.to_pylist(), np.array(scores), np.array(sizes)
