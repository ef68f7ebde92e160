"""How much better than chance the prediction agrees with the truth."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from saiten.infra.buffers import Array, to_numpy
from saiten.metrics.base.metric import Context, Totals
from saiten.metrics.base.statistic import Statistic
from saiten.metrics.classification.counts import ClassCounts, class_counts, describe, labels_in
from saiten.metrics.classification.decisions import Confusion
from saiten.metrics.classification.labels import DecisionMetric
from saiten.metrics.classification.options import LabelMetric, Numbers, rounded_to, threshold_type
from saiten.metrics.classification.ratings import RatingPairs, numbers_of


class Agreement(DecisionMetric):
    def statistic(self) -> Statistic:
        return Confusion(**self.decisions(), exclusive=True)

    def details(self, totals: Totals) -> Mapping[str, Any]:
        return describe(totals, self._listed or ())

    def why_undefined(self, totals: Totals) -> str:
        constant = len(totals.keys["truth"].unique()) == 1
        return f"the {'reference' if constant else 'prediction'} has only one label"


class Matthews(Agreement):
    """Matthews' correlation: that of the true and the predicted labels as one-hot vectors.

    It is undefined where either side has only one label, for which scikit-learn substitutes 0.
    """

    name = "mcc"
    equals = "scikit-learn's matthews_corrcoef"
    is_fraction = True

    def value(self, totals: Totals) -> Array:
        counts = class_counts(totals, labels_in(totals))
        spreads = [(side * _others(side)).sum(axis=-1) for side in (counts.actual, counts.claimed)]
        return _beyond_chance(counts) / np.sqrt(spreads[0] * spreads[1])


class Kappa(Agreement):
    """Cohen's kappa: (agreement − chance) / (1 − chance), with all disagreements alike."""

    name = "kappa"
    equals = "scikit-learn's cohen_kappa_score"
    is_fraction = True

    def value(self, totals: Totals) -> Array:
        counts = class_counts(totals, labels_in(totals))
        return _beyond_chance(counts) / (counts.actual * _others(counts.claimed)).sum(axis=-1)


class RatingAgreement(LabelMetric):
    """Quadratic kappa, from a `count` for each pair of `truth` and `predicted` rating."""

    def value(self, totals: Totals) -> Array:
        truth, predicted = (to_numpy(totals.keys[side]) for side in ("truth", "predicted"))
        terms = kappa_terms(truth - truth[0], predicted - truth[0])
        return quadratic_kappa(totals["count"] @ terms)

    def details(self, totals: Totals) -> Mapping[str, Any]:
        listed = self._listed or ()
        names = dict(zip(numbers_of(listed).tolist(), listed, strict=True))
        keys = {
            side: pa.array([names.get(n, str(n)) for n in key.to_pylist()], pa.large_string())
            for side, key in totals.keys.items()
        }
        return describe(replace(totals, keys=keys), listed)

    def why_undefined(self, totals: Totals) -> str:
        return "the reference and the prediction are all one rating"


class QuadraticKappa(RatingAgreement):
    """Quadratic weighted kappa: 1 − Σ(truth − prediction)² / what that would be by chance.

    The distance between integer ratings is numeric, so an unused rating still counts; named
    ratings are as far apart as their places in --labels. Fractional predictions need
    `round=true`, which clips to the scale, or `cuts=1.5/2.5`, where a prediction at a cut takes
    the higher rating. The scale is --labels, or else the range of the references.
    """

    name = "qwk"
    equals = "scikit-learn's cohen_kappa_score, quadratic, with the full scale"
    is_fraction = True

    round: bool = Field(False, description="Round fractional predictions to the scale.")
    cuts: Numbers | None = Field(None, description="A cut between each two ratings, as in 1.5/2.5.")

    _prediction_type: str = "float64"

    @model_validator(mode="after")
    def _one_way_onto_the_scale(self) -> Self:
        if self.cuts and self.round:
            raise ValueError("round= and cuts= do the same job. Keep one")
        if self.cuts and list(self.cuts) != sorted(self.cuts):
            raise ValueError("the cuts must be in rising order")
        return self

    def settle(self, context: Context) -> Self:
        metric = super().settle(context)
        metric._prediction_type = threshold_type(context, "prediction")
        return metric

    def statistic(self) -> Statistic:
        cuts = self.cuts and rounded_to(self._prediction_type, self.cuts)
        unrounded = None if cuts == self.cuts else self.cuts
        return RatingPairs(listed=self._listed, round=self.round, cuts=cuts, unrounded=unrounded)


def kappa_terms(truth: Array, predicted: Array) -> Array:
    """What each pair of ratings adds to the sums of `quadratic_kappa`. Keep them near zero."""
    t, p = truth.astype(np.float64), predicted.astype(np.float64)
    return np.stack([np.ones_like(t), t, p, t * p, t * t + p * p], axis=-1)


def quadratic_kappa(sums: Array) -> Array:
    """2·cov(t, p) / (var t + var p + (mean t − mean p)²), which needs no matrix of weights."""
    rows, truth, predicted, products, squares = np.moveaxis(sums, -1, 0)
    return 2 * (rows * products - truth * predicted) / (rows * squares - 2 * truth * predicted)


def _others(side: Array) -> Array:
    """For each class, the rows of all the others. It is exactly 0 also under fractional weights."""
    return side.sum(axis=-1, keepdims=True) - side


def _beyond_chance(counts: ClassCounts) -> Array:
    """rows² × (agreement − the agreement of independent sides)."""
    rows = counts.actual.sum(axis=-1, keepdims=True)
    return (rows * counts.hits - counts.actual * counts.claimed).sum(axis=-1)
