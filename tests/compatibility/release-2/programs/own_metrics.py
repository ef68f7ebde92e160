# ruff: noqa: E402
import numpy as np
from numpy.typing import NDArray

from saiten.metrics import NUMBER, Batch, Kind, Metric, RowMean, Rows, Statistic, Totals


class Within(RowMean):
    """The share of predictions that miss the truth by no more than `margin`."""

    name = "within"
    margin: float = 0.5

    def inputs(self) -> dict[str, Kind]:
        return {"prediction": NUMBER, "reference": NUMBER}

    def scores(self, batch: Batch) -> NDArray[np.bool_]:
        return abs(batch.numbers("prediction") - batch.numbers("reference")) <= self.margin


class Magnitudes(Statistic):
    def inputs(self) -> dict[str, Kind]:
        return {"prediction": NUMBER, "reference": NUMBER}

    def measure(self, batch: Batch) -> Rows:
        truth = batch.numbers("reference")
        return Rows({"error": abs(batch.numbers("prediction") - truth), "truth": abs(truth)})


class WeightedPercentageError(Metric):
    """The total absolute error, as a share of the total absolute truth."""

    name = "wape"
    higher_is_better = False

    def statistic(self) -> Statistic:
        return Magnitudes()

    def value(self, totals: Totals) -> NDArray[np.float64]:
        return totals["error"] / totals["truth"]


from saiten.metrics import score

frame = {"target": [10, 20, 30, 40], "prediction": [10, 21, 33, 46]}
assert score(frame, [Within(margin=1), WeightedPercentageError()]).scores["value"].to_list() == [
    0.5,
    0.1,
]
