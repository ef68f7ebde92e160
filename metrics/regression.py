"""How far predicted numbers are from the true ones."""

from collections.abc import Iterable, Mapping
from typing import Literal

import numpy as np

from saiten.infra.buffers import Array
from saiten.metrics.base.kinds import NUMBER, Invalid, Kind
from saiten.metrics.base.metric import Metric, Totals
from saiten.metrics.base.statistic import Batch, Rows, Statistic
from saiten.metrics.base.uncertainty import Uncertainty

_PAIR = {"reference": NUMBER, "prediction": NUMBER}


class Errors(Statistic):
    scale: Literal["linear", "log"] = "linear"

    def inputs(self) -> Mapping[str, Kind]:
        return _PAIR

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        for name in _PAIR if self.scale == "log" else ():
            yield Invalid(name, batch.numbers(name) <= -1, "but rmsle needs values above -1")

    def measure(self, batch: Batch) -> Rows:
        return Rows(batch.shared(_errors, self.scale))


class Spread(Statistic):
    """The centred moments of truth and prediction, and the squared error."""

    def inputs(self) -> Mapping[str, Kind]:
        return _PAIR

    def measure(self, batch: Batch) -> Rows:
        squared = batch.shared(_errors, "linear")["squared"]
        return Rows({"squared": squared}, moments=tuple(map(batch.numbers, _PAIR)))


def _errors(batch: Batch, scale: str) -> dict[str, Array]:
    truth, prediction = map(batch.numbers, _PAIR)
    if scale == "log":
        truth, prediction = np.log1p(truth), np.log1p(prediction)
    error = prediction - truth
    return {"absolute": np.abs(error, out=error), "squared": error**2}


class MeanSquaredError(Metric):
    """Mean squared error: the mean of (prediction − truth)². Large errors dominate it."""

    name = "mse"
    equals = "scikit-learn's mean_squared_error"
    is_fraction = False
    higher_is_better = False
    unbounded = True

    def statistic(self) -> Statistic:
        return Errors()

    def value(self, totals: Totals) -> Array:
        return totals.mean("squared")


class MeanAbsoluteError(MeanSquaredError):
    """Mean absolute error: the mean of |prediction − truth|."""

    name = "mae"
    equals = "scikit-learn's mean_absolute_error"

    def value(self, totals: Totals) -> Array:
        return totals.mean("absolute")


class RootMeanSquaredError(MeanSquaredError):
    """Root mean squared error: √mse, in the unit of the data."""

    name = "rmse"
    equals = "scikit-learn's root_mean_squared_error"

    def value(self, totals: Totals) -> Array:
        return np.sqrt(totals.mean("squared"))


class RootMeanSquaredLogError(RootMeanSquaredError):
    """Root mean squared error of log(1 + value), which weighs ratios instead of differences.

    A value of -1 or less is invalid.
    """

    name = "rmsle"
    equals = "scikit-learn's root_mean_squared_log_error"

    def statistic(self) -> Statistic:
        return Errors(scale="log")


class RSquared(Metric):
    """Coefficient of determination: 1 − Σ(prediction − truth)² / Σ(truth − its mean)².

    It is undefined for a constant truth, where scikit-learn substitutes 0 or 1.
    """

    name = "r2"
    equals = "scikit-learn's r2_score"
    is_fraction = True
    unbounded = True

    def statistic(self) -> Statistic:
        return Spread()

    def value(self, totals: Totals) -> Array:
        return 1 - totals["squared"] / totals.scatter()[..., 0, 0]

    def why_undefined(self, totals: Totals) -> str:
        constant = totals.scatter()[0, 0] == 0
        return "the reference is constant" if constant else super().why_undefined(totals)


class Pearson(Metric, Uncertainty):
    """Pearson's correlation: how nearly prediction and truth lie on a straight line."""

    name = "pearson"
    equals = "SciPy's pearsonr"

    def statistic(self) -> Statistic:
        return Spread()

    def value(self, totals: Totals) -> Array:
        scatter = totals.scatter()
        spreads = np.sqrt(scatter[..., 0, 0]) * np.sqrt(scatter[..., 1, 1])
        usable = (spreads > 0) & np.isfinite(spreads)
        return np.where(usable, np.clip(scatter[..., 0, 1] / spreads, -1, 1), np.nan)

    def why_undefined(self, totals: Totals) -> str:
        for name, spread in zip(_PAIR, totals.scatter().diagonal(), strict=True):
            if spread == 0:
                return f"the {name} is constant"
        return super().why_undefined(totals)

    def ignores_scale(self) -> bool:
        return True
