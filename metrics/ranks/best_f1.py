"""The thresholds that turn scores into the best labels."""

from collections.abc import Mapping
from typing import Any

from saiten.infra.buffers import Array
from saiten.metrics.base.metric import Totals
from saiten.metrics.base.statistic import Statistic
from saiten.metrics.base.uncertainty import ClassShares, Uncertainty
from saiten.metrics.classification.counts import class_counts, describe, labels_in
from saiten.metrics.classification.options import slashed
from saiten.metrics.classification.scored import ScoreMetric
from saiten.metrics.ranks.applying import Tuned
from saiten.metrics.ranks.one_vs_rest import too_rare
from saiten.metrics.ranks.thresholds import TunedDecisions


class BestF1(ScoreMetric, Uncertainty, Tuned):
    """The highest F1 that thresholds on the scores give.

    The search is exact for two classes (the F1 of the second, or of `positive=`) and for lists
    of labels (macro F1, a threshold for each). For more exclusive classes it is a local search
    for macro F1, which never ends below the argmax.

    `details` has the thresholds, for `f1:threshold=`. The tuned score flatters, so they also have
    a `cross_validated` one, for which each fifth of the rows is labelled as the others suggest.
    """

    name = "best_f1"
    equals = "an exhaustive search"
    is_share = is_fraction = True

    def statistic(self) -> Statistic:
        return TunedDecisions(classes=self.classes())

    def value(self, totals: Totals) -> Array:
        listed = None if "positive" in totals.keys else self._listed
        counts = class_counts(totals, listed or labels_in(totals))
        average = counts.macro if totals.separate else counts.macro_of_resamples
        return average(counts.f1(), over_all=listed is not None)

    def structure(self, totals: Totals) -> ClassShares:
        listed = None if "positive" in totals.keys else self._listed
        return class_counts(totals, listed or labels_in(totals)).shares("f1", totals.rows)

    def details(self, totals: Totals) -> Mapping[str, Any]:
        facts = dict(totals.facts)
        del facts["class_sizes"]
        option = f"threshold={slashed(facts['thresholds'])}"
        figures = describe(totals, facts.pop("labels"))
        if "positive" not in totals.keys:
            return {**facts, "apply": f"f1:{option}", **figures}
        [(positive, of_positive)], [threshold] = (
            figures["per_class"].items(),
            facts.pop("thresholds"),
        )
        return {
            "threshold": threshold,
            "positive": positive,
            "apply": f"f1:positive={positive},{option}",
            **{name: of_positive[name] for name in ("precision", "recall")},
            **facts,
        }

    def why_no_interval(self, totals: Totals) -> str | None:
        return too_rare(totals.facts["class_sizes"])

    def why_undefined(self, totals: Totals) -> str:
        labels = totals.facts["labels"]
        return "no row has a label" if len(labels) > 1 else f"no row has the label {labels[0]!r}"
