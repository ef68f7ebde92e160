"""The errors that forecasters report: relative to the truth, or with a direction."""

from collections.abc import Iterable, Mapping

import numpy as np
from pydantic import Field

from saiten.infra.buffers import Array
from saiten.metrics.base.kinds import NUMBER, Invalid, Kind
from saiten.metrics.base.metric import Metric, RowMean, Totals
from saiten.metrics.base.statistic import Batch, Rows, Statistic

_PAIR = {"reference": NUMBER, "prediction": NUMBER}


class ForecastError(RowMean):
    higher_is_better = False
    unbounded = True

    def inputs(self) -> Mapping[str, Kind]:
        return _PAIR


class MeanAbsolutePercentageError(ForecastError):
    """Mean absolute percentage error, as a fraction: the mean of |prediction − truth| / |truth|.

    A truth of 0 is invalid, where scikit-learn divides by epsilon. wape allows zeros.
    """

    name = "mape"
    equals = "scikit-learn's mean_absolute_percentage_error"
    is_fraction = True

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        yield Invalid(
            "reference", batch.numbers("reference") == 0, "which mape divides by", "Use wape"
        )

    def scores(self, batch: Batch) -> Array:
        scale = np.maximum(np.abs(batch.numbers("reference")), np.finfo(np.float64).eps)
        return np.abs(_excess(batch)) / scale


class Bias(ForecastError):
    """The mean of prediction − truth: above 0 for forecasts that run high. It is best at 0."""

    name = "bias"
    equals = "NumPy's mean"
    is_fraction = False
    best_value = 0.0

    def scores(self, batch: Batch) -> Array:
        return _excess(batch)


class Pinball(ForecastError):
    """The loss of a forecast of quantile q: q for each unit too low, 1 − q for each too high."""

    name = "pinball"
    equals = "scikit-learn's mean_pinball_loss"
    is_fraction = False

    q: float = Field(0.5, ge=0, le=1, description="The quantile that is forecast.")

    def scores(self, batch: Batch) -> Array:
        excess = _excess(batch)
        return np.maximum(-self.q * excess, (1 - self.q) * excess)


class ErrorAndVolume(Statistic):
    def inputs(self) -> Mapping[str, Kind]:
        return _PAIR

    def measure(self, batch: Batch) -> Rows:
        return Rows({"error": np.abs(_excess(batch)), "volume": np.abs(batch.numbers("reference"))})


class WeightedAbsolutePercentageError(Metric):
    """Weighted absolute percentage error, as a fraction: Σ|prediction − truth| / Σ|truth|."""

    name = "wape"
    equals = "scikit-learn's mean_absolute_error over the mean |truth|"
    is_fraction = True
    higher_is_better = False
    unbounded = True

    def statistic(self) -> Statistic:
        return ErrorAndVolume()

    def value(self, totals: Totals) -> Array:
        return totals["error"] / totals["volume"]

    def why_undefined(self, totals: Totals) -> str:
        return super().why_undefined(totals) if totals["volume"] else "every reference is 0"


def _excess(batch: Batch) -> Array:
    return batch.numbers("prediction") - batch.numbers("reference")
