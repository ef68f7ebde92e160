"""How surprised the predicted probabilities are by the truth."""

import numpy as np

from saiten.infra.buffers import Array
from saiten.metrics.base.metric import Totals
from saiten.metrics.base.statistic import Batch, Rows, Statistic
from saiten.metrics.classification.kinds import places_in
from saiten.metrics.classification.probabilities import ProbabilityMetric, ProbabilityStatistic

_EPSILON = np.finfo(np.float64).eps


class NegativeLogLikelihood(ProbabilityStatistic):
    def measure(self, batch: Batch) -> Rows:
        classes = batch.corpus_pass(self.classes)
        if classes.width == 1 or (self.classes.positive and len(classes.labels) > 2):
            scores, truth = classes.one_vs_rest(batch)
            chances = np.where(truth, scores, 1 - scores)[:, 0]
        else:
            places = places_in(classes.labels, batch["reference"])
            chances = classes.scores(batch)[np.arange(len(batch)), places]
        loss = -np.log(np.clip(chances, _EPSILON, 1 - _EPSILON))
        return Rows({"loss": loss}, facts=self.facts(batch))


class LogLoss(ProbabilityMetric):
    """Cross-entropy: the mean of −ln(the probability given to the true label).

    Probabilities are clipped at float64's epsilon, whatever the column's type, and are not
    renormalised. A single probability is that of the second label, or of `positive=`.
    """

    name = "log_loss"
    equals = "scikit-learn's log_loss"
    is_fraction = False
    higher_is_better = False
    unbounded = True

    def statistic(self) -> Statistic:
        return NegativeLogLikelihood(classes=self.classes())

    def value(self, totals: Totals) -> Array:
        return totals.mean("loss")
