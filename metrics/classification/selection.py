"""How often a model decides for the positive class, which needs no true labels."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

from pydantic import Field, FiniteFloat

from saiten.infra.buffers import Array, is_list, to_numpy
from saiten.metrics.base.kinds import Invalid, Kind
from saiten.metrics.base.metric import Context, Totals
from saiten.metrics.base.statistic import Batch, Rows, Statistic
from saiten.metrics.classification.kinds import SCORES, Label, where
from saiten.metrics.classification.names import DIGITS, among, listing
from saiten.metrics.classification.options import (
    LabelMetric,
    LabelName,
    listed_positive,
    positive_option,
    rounded_to,
    threshold_type,
)
from saiten.metrics.classification.spellings import spelling_key
from saiten.metrics.means.direction import ColumnSummary


class SelectionRate(LabelMetric, ColumnSummary):
    """The share of rows that are predicted to be positive. It reads no reference.

    The positive class is `positive=`, the second of --labels, or else the one that its name shows
    to be, as for recall. With `threshold=`, a row is selected where score >= threshold.
    """

    name = "selection_rate"
    equals = "Fairlearn's selection_rate"
    is_share = is_fraction = True

    positive: LabelName | None = positive_option()
    threshold: FiniteFloat | None = Field(None, description="The least score that is selected.")
    better: Literal["higher", "lower"] | None = Field(
        None, exclude=True, description="The direction for gates against a baseline, and ranks."
    )

    _found_positive: str | None = None
    """The positive class, where a rule has found it among the predictions."""
    _score_type: str = "float64"

    def settle(self, context: Context) -> Self:
        metric = super().settle(context)
        metric._score_type = threshold_type(context, "score")
        if metric._listed:
            positive = listed_positive(metric.positive, metric._listed, self.name)
            return metric.model_copy(update={"positive": positive})
        return metric

    def statistic(self) -> Statistic:
        if self.threshold is None:
            positive = self.positive or self._found_positive or "1"
            return SelectedLabels(positive=positive, listed=self._listed)
        [threshold] = rounded_to(self._score_type, [self.threshold])
        return SelectedScores(threshold=threshold, positive=self.positive, listed=self._listed)

    def value(self, totals: Totals) -> Array:
        return totals.mean("score")

    def details(self, totals: Totals) -> Mapping[str, Any]:
        positive = self.positive or self._found_positive
        return {"positive": positive} if positive else {}


class SelectedLabels(Statistic):
    """Whether each prediction is the positive label, in any spelling."""

    positive: str
    listed: tuple[str, ...] | None

    def inputs(self) -> Mapping[str, Kind]:
        return {"prediction": Label()}

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        if self.listed:
            known = {"", *map(spelling_key, self.listed)}
            outside = where(batch["prediction"], lambda label: spelling_key(label) not in known)
            problem = f"which is outside --labels ({listing(self.listed)})"
            yield Invalid("prediction", outside, problem, "Add it there")

    def measure(self, batch: Batch) -> Rows:
        others, key = set(self.listed or ()) - {self.positive}, spelling_key(self.positive)
        selected = where(batch["prediction"], lambda x: x not in others and spelling_key(x) == key)
        return Rows({"score": selected})


class SelectedScores(Statistic):
    """Whether the score of the positive class reaches the threshold."""

    threshold: float
    positive: str | None
    listed: tuple[str, ...] | None
    """The classes of a list of scores. Without them, a list has those of 0 and 1."""

    def inputs(self) -> Mapping[str, Kind]:
        return {"score": SCORES}

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        if is_list(batch["score"].type):
            classes = self.listed or DIGITS
            unknown = among(self.positive or "1", classes) not in classes
            wrong = unknown | (to_numpy(batch["score"].value_lengths()) != len(classes))
            problem = "but it is not known which of these scores is the positive class's"
            yield Invalid("score", wrong, problem, "Name the class of each with --labels")

    def measure(self, batch: Batch) -> Rows:
        if not is_list(batch["score"].type):
            return Rows({"score": batch.numbers("score") >= self.threshold})
        classes = self.listed or DIGITS
        scores = to_numpy(batch["score"].flatten()).reshape(len(batch), len(classes))
        index = classes.index(among(self.positive or "1", classes))
        return Rows({"score": scores[:, index] >= self.threshold})
