"""The mean of a column that is already a score, such as a pass flag, a rating or a latency."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Self

from pydantic import Field, model_validator

from saiten.metrics.base.kinds import Kind
from saiten.metrics.base.statistic import Batch, Rows, Statistic
from saiten.metrics.means.direction import ColumnSummary, flag_facts
from saiten.metrics.means.human import MeanOfRatings, NumberOrBoolean, Ratings


class Mean(ColumnSummary, MeanOfRatings):
    """The mean of a numeric or boolean column. A null is invalid.

    Where the column holds a model's ratings, human= corrects their bias with people's labels.
    """

    name = "mean"
    equals = "NumPy's mean; with human=, ppi_py's ppi_mean_pointestimate and ppi_mean_ci"
    unbounded = True

    of: str = Field("prediction", min_length=1, description="The column.")

    @model_validator(mode="after")
    def _two_columns(self) -> Self:
        if self.human == self.of:
            raise ValueError("human= and of= name the same column. Name the ratings with of=")
        return self

    def statistic(self) -> Statistic:
        return ColumnValues(of=self.of, human=self.human)


class ColumnValues(Ratings):
    of: str

    def inputs(self) -> Mapping[str, Kind]:
        return {self.of: NumberOrBoolean(), **self.label_input()}

    def measure(self, batch: Batch) -> Rows:
        values = batch.numbers(self.of)
        return replace(self.scored(batch, values), facts=flag_facts(values))
