"""The option `human=COL`, which the means of ratings share."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from pydantic import Field

from saiten.infra.buffers import Array, is_text, to_numpy
from saiten.metrics.base.kinds import Column, Invalid, Kind, Number
from saiten.metrics.base.metric import Metric, Totals
from saiten.metrics.base.statistic import Batch, Rows, Statistic
from saiten.metrics.base.uncertainty import Uncertainty
from saiten.metrics.means.ppi import PredictionPowered, label_columns

MIN_LABELS = 30
"""With fewer, an interval that claims 95% covers too much less."""
_Z_95 = 1.959963984540054
_NO_LABEL = ["", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"]
_BOOLEANS = {"true": "1", "false": "0"}


class NumberOrBoolean(Number):
    """One finite float64 a row. True is 1 and false 0, also where a text file spells them."""

    description = "one number or boolean a row"

    def read(self, name: str, values: pa.Array) -> Column:
        if is_text(values.type):
            spelt = pl.Series(values).str.strip_chars().str.to_lowercase()
            values = spelt.replace(_BOOLEANS).to_arrow()
        return super().read(name, values)


class HumanLabel(NumberOrBoolean):
    """The same, or NaN for a row that nobody has labelled."""

    def read(self, name: str, values: pa.Array) -> Column:
        absent = to_numpy(values.is_null(nan_is_null=True))
        if is_text(values.type):
            blank = pl.Series(values).str.strip_chars().str.to_lowercase().is_in(_NO_LABEL)
            absent = absent | blank.fill_null(True).to_numpy()
        numbers = to_numpy(super().read(name, values).values)
        unusable = ~absent & ~np.isfinite(numbers)
        return Column(pa.array(numbers), [Invalid(name, unusable, "which is not a finite number")])


class Ratings(Statistic):
    """Gives each row a `score`, and sets it against the row's label if `human` names a column."""

    human: str | None = None

    def label_input(self) -> Mapping[str, Kind]:
        return {self.human: HumanLabel()} if self.human else {}

    def scored(self, batch: Batch, scores: Array, **columns: Array) -> Rows:
        if not self.human:
            return Rows({"score": scores, **columns})
        labels = label_columns(scores, batch.numbers(self.human))
        columns |= {"score": scores, **labels, "label_count": labels["labelled"]}
        return Rows(columns, unweighted=frozenset(["label_count"]))


class MeanOfRatings(Metric, Uncertainty):
    """The mean `score` of a `Ratings` statistic or, with labels, its PPI++ estimate."""

    human: str | None = Field(
        None,
        min_length=1,
        description="A column of people's labels for a random part of the rows, null elsewhere. "
        "They correct the mean and its interval (PPI++).",
    )

    def value(self, totals: Totals) -> Array:
        return PredictionPowered(totals).estimate if self.human else totals.mean("score")

    def per_row(self, totals: Totals) -> Array:
        return totals.mean("score")

    def details(self, totals: Totals) -> Mapping[str, Any]:
        if not self.human:
            return {}
        powered = PredictionPowered(totals)
        return {
            "uncorrected": totals.mean("score"),
            "labelled": totals["label_count"],
            "human_mean": powered.label_mean,
            **powered.agreement(),
            "lambda": powered.power,
        }

    def why_undefined(self, totals: Totals) -> str:
        if self.human and not totals["labelled"]:
            return f"no row has a label in {self.human!r}"
        return super().why_undefined(totals)

    def share_column(self) -> str | None:
        """A column that holds only 0 and 1, in every system and slice, flags a pass or a fail."""
        return None if self.human else "score"

    def own_interval(self, totals: Totals) -> tuple[float, float, str] | None:
        if not self.human:
            return None
        powered = PredictionPowered(totals)
        value, margin = float(powered.estimate), _Z_95 * float(powered.standard_error)
        return value - margin, value + margin, "PPI++"

    def exchangeable(self) -> bool:
        """Two systems may have different numbers of labels, and a judge may favour one."""
        return not self.human

    def why_no_interval(self, totals: Totals) -> str | None:
        if self.human and totals["label_count"] < MIN_LABELS:
            return f"too few labels: an interval needs {MIN_LABELS} in {self.human!r}"
        if self.human and not PredictionPowered(totals).label_variance:
            return f"the labels in {self.human!r} are all alike, so their spread is unknown"
        return None
