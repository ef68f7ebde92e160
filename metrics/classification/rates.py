"""Rates within the rows of each true class, which the sizes of the classes do not move."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from saiten.infra.buffers import Array
from saiten.metrics.base.metric import Totals
from saiten.metrics.base.statistic import Statistic
from saiten.metrics.base.uncertainty import ClassShares
from saiten.metrics.classification.counts import class_counts, describe, labels_in
from saiten.metrics.classification.decisions import Confusion
from saiten.metrics.classification.labels import ConfusionMetric
from saiten.metrics.classification.names import among


class FalsePositiveRate(ConfusionMetric):
    """Of the rows that lack the positive label, the share predicted to have it.

    The positive class and `threshold=` are as for recall. With more than two labels, `positive=`
    sets one against the rest.
    """

    name = "fpr"
    equals = "Fairlearn's false_positive_rate"
    higher_is_better = False

    def singles_out_a_class(self) -> bool:
        return True

    def statistic(self) -> Statistic:
        return Confusion(**self.confusion(), exclusive=True)

    def structure(self, totals: Totals) -> ClassShares:
        labels = labels_in(totals)
        counts = class_counts(totals, labels)
        is_positive = np.isin(labels, among(self._positive(totals), labels))
        positive, others = counts.pooled(is_positive), counts.pooled(~is_positive)
        false_alarms, negatives = positive.claimed - positive.hits, others.actual
        return ClassShares(false_alarms[..., None], negatives[..., None], negatives[..., None])

    def value(self, totals: Totals) -> Array:
        shares = self.structure(totals)
        return (shares.hits / shares.trials)[..., 0]

    def details(self, totals: Totals) -> Mapping[str, Any]:
        return {"positive": self._positive(totals)} | describe(totals, self._listed or ())

    def why_undefined(self, totals: Totals) -> str:
        return f"every row has the label {self._positive(totals)!r}"


class BalancedAccuracy(ConfusionMetric):
    """The mean recall of the classes that have true rows, so that a rare class counts in full.

    A label that is only ever predicted is no class. `threshold=` is as for accuracy.
    """

    name = "balanced_accuracy"
    equals = "scikit-learn's balanced_accuracy_score"

    def statistic(self) -> Statistic:
        return Confusion(**self.confusion(), exclusive=True)

    def value(self, totals: Totals) -> Array:
        counts = class_counts(totals, labels_in(totals))
        return np.nansum(counts.recall(), axis=-1) / np.count_nonzero(counts.actual, axis=-1)

    def structure(self, totals: Totals) -> ClassShares:
        counts = class_counts(totals, labels_in(totals))
        true = np.atleast_2d(counts.actual).any(axis=0)
        return ClassShares(
            counts.hits[..., true], counts.actual[..., true], counts.actual[..., true]
        )

    def details(self, totals: Totals) -> Mapping[str, Any]:
        return describe(totals, self._listed or ())
