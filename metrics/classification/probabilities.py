"""What the statistics that take scores as probabilities have in common."""

from collections.abc import Iterable, Mapping

import numpy as np

from saiten.metrics.base.batch import Batch
from saiten.metrics.base.facts import Fact
from saiten.metrics.base.kinds import Kind
from saiten.metrics.base.problems import Invalid
from saiten.metrics.classification.kinds import Label, spread
from saiten.metrics.classification.scored import ScoreStatistic

_OVERSHOOT = 1e-4
"""Saved probabilities pass 1 by rounding."""


class ProbabilityStatistic(ScoreStatistic):
    def inputs(self) -> Mapping[str, Kind]:
        return {**super().inputs(), "reference": Label(self.classes.listed)}

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        yield from super().invalid(batch)
        yield batch.shared(improbable)

    def facts(self, batch: Batch) -> dict[Fact, int]:
        classes = batch.corpus_pass(self.classes)
        facts = classes.facts(batch)
        if classes.width > 1 and not (self.classes.positive and classes.width > 2):
            sums = classes.scores(batch).sum(axis=1)
            facts["unnormalised"] = int(np.count_nonzero(np.abs(sums - 1) > 0.02))
        return facts


def improbable(batch: Batch) -> Invalid:
    scores, owners = spread(batch["score"])
    outside = np.abs(scores.to_numpy() - 0.5) > 0.5 + _OVERSHOOT
    rows = np.bincount(owners[outside], minlength=len(batch)) > 0
    problem = "but the metric needs probabilities, from 0 to 1"
    return Invalid("score", rows, problem, "Apply a sigmoid or softmax to logits")
