"""How often the true label is among those with the highest scores."""

from collections.abc import Iterable, Mapping

import numpy as np
from pydantic import Field

from saiten.infra.buffers import Array
from saiten.metrics.base.facts import Fact
from saiten.metrics.base.kinds import Invalid, Kind
from saiten.metrics.base.metric import Totals
from saiten.metrics.base.statistic import Batch, Rows, Statistic
from saiten.metrics.classification.classes import ClassPass
from saiten.metrics.classification.kinds import Label, places_in
from saiten.metrics.classification.options import LabelMetric
from saiten.metrics.classification.probabilities import improbable
from saiten.metrics.classification.scored import ScoreStatistic


class TopLabels(ScoreStatistic):
    k: int

    def inputs(self) -> Mapping[str, Kind]:
        return {**super().inputs(), "reference": Label(self.classes.listed)}

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        yield from super().invalid(batch)
        if batch.corpus_pass(self.classes).width == 1:
            yield batch.shared(improbable)

    def measure(self, batch: Batch) -> Rows:
        count = len(batch.corpus_pass(self.classes).labels)
        facts: dict[Fact, int] = {}
        if self.k >= count:
            facts["trivial_k", str(self.k), str(count)] = len(batch)
        return Rows({"right": batch.shared(_classes_ahead, self.classes) < self.k}, facts=facts)


class AccuracyAtK(LabelMetric):
    """The share of rows whose label is among the K classes with the highest scores.

    Of equal scores the later class's counts as higher. A single score is the probability of the
    second class, which leads above 0.5.
    """

    name = "accuracy@K"
    equals = "scikit-learn's top_k_accuracy_score"
    is_share = is_fraction = True

    k: int = Field(gt=0, description="How many of the top classes count.")

    def assumes_positive(self) -> bool:
        return True

    def is_symmetric(self) -> bool:
        return True

    def statistic(self) -> Statistic:
        return TopLabels(classes=ClassPass(listed=self._listed), k=self.k)

    def share_column(self) -> str | None:
        return "right"

    def value(self, totals: Totals) -> Array:
        return totals.mean("right")


def _classes_ahead(batch: Batch, corpus_pass: ClassPass) -> Array:
    classes = batch.corpus_pass(corpus_pass)
    scores, places = classes.scores(batch), places_in(classes.labels, batch["reference"])[:, None]
    if classes.width == 1:
        return ((scores > 0.5) != places).sum(axis=1)
    own = np.take_along_axis(scores, places, axis=1)
    later = np.arange(classes.width) > places
    return np.where(later, scores >= own, scores > own).sum(axis=1)
