"""How well scores put the rows of each label above the others."""

from collections.abc import Mapping
from typing import Any, ClassVar

from saiten.infra.buffers import Array
from saiten.metrics.base.metric import Totals
from saiten.metrics.base.statistic import Statistic
from saiten.metrics.base.uncertainty import Uncertainty
from saiten.metrics.classification.scored import ScoreMetric
from saiten.metrics.ranks.areas import Areas
from saiten.metrics.ranks.influence import estimate
from saiten.metrics.ranks.one_vs_rest import too_rare


class Area(ScoreMetric, Uncertainty):
    area: ClassVar[str]
    curve: ClassVar[str]
    is_share = is_fraction = True

    def statistic(self) -> Statistic:
        return Areas(classes=self.classes())

    def value(self, totals: Totals) -> Array:
        return estimate(totals, self.area)

    def details(self, totals: Totals) -> Mapping[str, Any]:
        facts = totals.facts
        if len(facts["labels"]) == 1:
            curve = {self.curve: facts[self.curve]} if self.curve in facts else {}
            return {"positive": facts["labels"][0], **curve}
        figures = zip(facts["labels"], facts[self.area], facts["positives"], strict=True)
        per_class = {label: {self.area: area, "support": rows} for label, area, rows in figures}
        return {"labels": facts["labels"], "per_class": per_class}

    def why_no_interval(self, totals: Totals) -> str | None:
        return too_rare(totals.facts["class_sizes"])

    def why_undefined(self, totals: Totals) -> str:
        facts = totals.facts
        labels, (positives, negatives) = facts["labels"], facts["class_sizes"]
        if self.area == "auc" and 0 in negatives:
            return f"every row has the label {labels[negatives.index(0)]!r}"
        return f"no row has the label {labels[positives.index(0)]!r}"


class Auc(Area):
    """Area under the ROC curve: the chance that a positive row outscores a negative one.

    Exact, with half for a tie. Two classes give that of the second, or of `positive=`; more give
    the mean of each against the rest, over the labels that occur or over all of --labels.
    """

    name = "auc"
    equals = "scikit-learn's roc_auc_score"
    area, curve = "auc", "roc"


class AveragePrecision(Area):
    """The mean, over the positive rows, of the precision among the rows that score as high.

    Exact, without interpolation. Classes are handled as for auc.
    """

    name = "average_precision"
    equals = "scikit-learn's average_precision_score"
    area, curve = "average_precision", "curve"
