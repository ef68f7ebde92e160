"""How often predicted labels are the true ones."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from saiten.infra.buffers import Array
from saiten.infra.errors import InputError
from saiten.metrics.base.metric import Context, Totals
from saiten.metrics.base.statistic import Statistic
from saiten.metrics.base.uncertainty import ClassShares, Uncertainty
from saiten.metrics.classification.counts import ClassCounts, class_counts, describe, labels_in
from saiten.metrics.classification.decisions import Confusion, LabelMatches, Overlaps
from saiten.metrics.classification.names import MISSING, among
from saiten.metrics.classification.options import (
    LabelMetric,
    LabelName,
    Numbers,
    listed_positive,
    positive_option,
    rounded_to,
    threshold_type,
)
from saiten.metrics.classification.sequences import EntityCounts, TokenConfusion, TokenMatches
from saiten.metrics.classification.tags import Scheme, entity_types

_UNIT = "What is counted. Unless it is given, the labels decide."


class DecisionMetric(LabelMetric):
    """A metric of the prediction column or, with a threshold, of labels chosen by their scores."""

    positive: LabelName | None = positive_option()
    threshold: Numbers | None = Field(
        None,
        description="Makes labels from the score column: one threshold, or one for each label, as "
        "in 0.4/0.2/0.7.",
    )

    _score_type: str = "float64"

    def settle(self, context: Context) -> Self:
        if self.positive and not self.threshold and not self.singles_out_a_class():
            need = "average=binary or threshold=" if hasattr(self, "average") else "threshold="
            raise InputError(f"{self.name} uses positive= only with {need}. Add that, or drop it.")
        if self.threshold and self.scores_sequences():
            raise InputError(f"{self.name} takes threshold= only with unit=row. Drop one of them.")
        metric = super().settle(context)
        metric._score_type = threshold_type(context, "score")
        return metric

    def scores_sequences(self) -> bool:
        """Whether a row holds a label for each token."""
        return False

    def singles_out_a_class(self) -> bool:
        return False

    def assumes_positive(self) -> bool:
        return self.positive is None and bool(self.threshold or self.singles_out_a_class())

    def is_symmetric(self) -> bool:
        halfway = self.threshold is None or self.threshold == (0.5,) or len(self.threshold) > 1
        return halfway and not self.singles_out_a_class()

    def conventions(self) -> Mapping[str, Any]:
        conventions = dict(super().conventions())
        if not self.scores_sequences():
            conventions.pop("unit", None)
        return conventions

    def decisions(self) -> dict[str, Any]:
        """The options of a `Decisions` statistic."""
        rounded = self.threshold and rounded_to(self._score_type, self.threshold)
        return {
            "listed": self._listed,
            "threshold": rounded,
            "unrounded": None if rounded == self.threshold else self.threshold,
            "positive": self.positive if self.threshold else None,
        }


class Accuracy(DecisionMetric):
    """The share of rows whose prediction is right. A list of labels must be right as a whole.

    Where a row has a label for each token, such as IOB tags, it is the share of tokens.
    With `threshold=`, the label comes from the score column: positive where score >= threshold.
    """

    name = "accuracy"
    equals = "scikit-learn's accuracy_score"
    is_share = is_fraction = True

    unit: Literal["row", "token"] = Field("row", description=_UNIT)

    def scores_sequences(self) -> bool:
        return self.unit == "token"

    def statistic(self) -> Statistic:
        if self.unit == "token":
            return TokenMatches(listed=self._listed)
        return LabelMatches(**self.decisions())

    def share_column(self) -> str | None:
        return None if self.unit == "token" else "right"

    def value(self, totals: Totals) -> Array:
        return totals["right"] / totals["tokens"] if self.unit == "token" else totals.mean("right")


class ConfusionMetric(DecisionMetric, Uncertainty):
    """A metric of the counts of each class, or of the positive class alone."""

    is_share = is_fraction = True

    _found_positive: str | None = None
    """The second of the corpus's two labels, where a rule has seen them."""

    def settle(self, context: Context) -> Self:
        metric = super().settle(context)
        return metric._with_listed_positive() if metric.has_listed_classes() else metric

    def has_listed_classes(self) -> bool:
        """Whether `--labels` names its classes."""
        return self._listed is not None

    def _with_listed_positive(self) -> Self:
        listed = self._listed or ()
        if not self.singles_out_a_class():
            if self.positive and len(listed) > 2:
                remedy = ", or drop average=" if hasattr(self, "average") else ""
                raise InputError(f"positive= makes two classes of --labels. Drop it{remedy}.")
            return self
        positive = listed_positive(self.positive, listed, self._needs_two_labels())
        return self.model_copy(update={"positive": positive})

    def _needs_two_labels(self) -> str:
        return "average=binary" if hasattr(self, "average") else self.name

    def confusion(self) -> dict[str, Any]:
        """The options of a `Confusion` statistic."""
        seeks = self.singles_out_a_class() and self.positive is None
        return self.decisions() | {
            "seeks_positive": self._needs_two_labels() if seeks else None,
            "found_positive": self._found_positive,
        }

    def share_column(self) -> str | None:
        return None

    def _positive(self, totals: Totals) -> str:
        return self.positive or "".join(totals.keys["positive"][:1].to_pylist())


class Averaged(ConfusionMetric):
    """A score that each class has, and the ways to make one number of them."""

    figure: ClassVar[str]

    average: Literal["macro", "micro", "weighted", "binary", "samples"] = Field(
        "macro", description="Unless it is given: binary for two classes such as 0 and 1."
    )
    unit: Literal["row", "token", "entity"] = Field("row", description=_UNIT)
    scheme: Scheme | None = Field(None, description="Counts only entities well formed in it.")

    def of_classes(self, counts: ClassCounts) -> Array:
        return getattr(counts, self.figure)()

    def recall_weight(self) -> float:
        """The β of an F score."""
        return 1

    def settle(self, context: Context) -> Self:
        metric = self.defaulting(average="binary") if self.positive else self
        return super(Averaged, metric._with_unit()).settle(context)

    def has_listed_classes(self) -> bool:
        return super().has_listed_classes() and self.unit != "entity"

    def _with_unit(self) -> Self:
        metric = self.defaulting(unit="entity") if self.scheme else self
        if metric.scheme and metric.unit != "entity":
            raise InputError(f"{self.name} uses scheme= only with unit=entity. Drop one of them.")
        if metric.unit == "token" and metric.average == "samples":
            raise InputError("average=samples of tokens is each row's accuracy. Use accuracy.")
        if metric.unit == "entity" and metric.average == "binary" and not metric.positive:
            raise InputError("average=binary of entities needs their type. Name it with positive=.")
        return metric.defaulting(average="micro") if metric.unit == "entity" else metric

    def scores_sequences(self) -> bool:
        return self.unit != "row"

    def singles_out_a_class(self) -> bool:
        return self.average == "binary"

    def statistic(self) -> Statistic:
        by_row = self.average == "samples"
        beta = self.recall_weight() if by_row else 1
        if self.unit == "entity":
            return EntityCounts(listed=self._listed, scheme=self.scheme, by_row=by_row, beta=beta)
        if by_row:
            return Overlaps(**self.decisions(), beta=beta)
        return (TokenConfusion if self.unit == "token" else Confusion)(**self.confusion())

    def averaged_labels(self, totals: Totals) -> Sequence[str]:
        """The classes of the average. An empty prediction is wrong, but is no class."""
        return self._listed_classes() or [name for name in labels_in(totals) if name != MISSING]

    def _listed_classes(self) -> Sequence[str]:
        listed = self._listed or ()
        return entity_types(listed) if self.unit == "entity" else listed

    def value(self, totals: Totals) -> Array:
        if self.average == "samples":
            return totals.mean(self.figure)
        labels = self.averaged_labels(totals)
        counts = class_counts(totals, labels)
        if self.average == "binary":
            positive = among(self._positive(totals), labels)
            return self.of_classes(counts.pooled(np.isin(labels, positive)))
        if self.average == "micro":
            return self.of_classes(counts.pooled())
        scores = self.of_classes(counts)
        if self.average == "weighted":
            return np.nansum(scores * counts.actual, axis=-1) / counts.actual.sum(axis=-1)
        macro = counts.macro if totals.separate else counts.macro_of_resamples
        return macro(scores, over_all=self._listed is not None)

    def share_column(self) -> str | None:
        return self.figure if self.average == "samples" else None

    def structure(self, totals: Totals) -> ClassShares | None:
        if self.average not in ("macro", "binary"):
            return None
        labels = self.averaged_labels(totals)
        if self.average == "binary":
            labels = [among(self._positive(totals), labels)]
        return class_counts(totals, labels).shares(self.figure, totals.rows, self.recall_weight())

    def details(self, totals: Totals) -> Mapping[str, Any]:
        if self.average == "samples":
            return {}
        positive = {"positive": self._positive(totals)} if self.average == "binary" else {}
        return positive | describe(totals, self._listed_classes())

    def why_undefined(self, totals: Totals) -> str:
        which = "an entity" if self.unit == "entity" else "a label"
        if self.average == "binary":
            which = f"the label {self._positive(totals)!r}"
        how = {"precision": "is predicted to have", "recall": "has"}
        verb = "has" if self.average == "weighted" else how.get(self.figure, "has or is given")
        return f"no row {verb} {which}"


class Precision(Averaged):
    """Of the rows predicted to have a label, the share that have it.

    `average=` and `threshold=` are as for f1. In an average, a label never predicted scores 0.
    `precision:at_recall=0.8` is the best precision of any threshold that reaches that recall.
    """

    name = "precision"
    equals = "scikit-learn's precision_score"
    figure = "precision"


class Recall(Averaged):
    """Of the rows that have a label, the share predicted to have it.

    `average=` and `threshold=` are as for f1. In an average, a label that no row has scores 0.
    `recall:at_precision=0.9` and `recall:at_fpr=0.01` are the best recall of any threshold that
    meets the bound.
    """

    name = "recall"
    equals = "scikit-learn's recall_score"
    figure = "recall"


class F1(Averaged):
    """The harmonic mean of precision and recall: 2·hits / (true + predicted).

    `average=binary` scores the positive class, and is the default for 0 and 1, booleans, yes and
    no and the like. Otherwise it is `macro`, the mean over the labels that occur or over all of
    --labels. `weighted` weighs them by their rows; `micro` pools their counts; `samples` is the
    mean over the rows, for lists of labels. With `threshold=`, labels come from the score column.

    IOB tags are scored by entity, as in seqeval: `micro`, and strictly with `scheme=iob2`.
    """

    name = "f1"
    equals = "scikit-learn's f1_score and fbeta_score"
    figure = "f1"

    beta: float = Field(
        1, gt=0, le=1000, description="Recall counts β times as much as precision: 2 gives F2."
    )

    def of_classes(self, counts: ClassCounts) -> Array:
        return counts.f1(self.beta)

    def recall_weight(self) -> float:
        return self.beta

    def conventions(self) -> Mapping[str, Any]:
        signed = super().conventions().items()
        return {option: value for option, value in signed if (option, value) != ("beta", 1)}
