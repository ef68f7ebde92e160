"""What the statistics that take scores as probabilities have in common."""

from collections.abc import Iterable, Mapping

import numpy as np
from pydantic import Field

from saiten.infra.buffers import Array, is_list, list_buffers, to_numpy
from saiten.metrics.base.facts import Fact
from saiten.metrics.base.kinds import Invalid, Kind
from saiten.metrics.base.statistic import Batch
from saiten.metrics.classification.classes import ClassPass
from saiten.metrics.classification.kinds import Label, spread
from saiten.metrics.classification.scored import ScoreMetric, ScoreStatistic

_OVERSHOOT = 1e-4
"""Saved probabilities pass 1 by rounding."""
_NEAR_ONE, _WELL_OVER_ONE = 0.02, 0.1
"""A sum further than the first from 1 gets a note, and one above 1 by the second is invalid."""
_ROUNDING_STEPS = (0.01, 0.1)
"""Probabilities that are all multiples of one of these were probably rounded to it."""


class ProbabilityMetric(ScoreMetric):
    check_sums: bool = Field(
        True,
        exclude=True,
        description="Whether probabilities that add up to well over 1 are invalid.",
    )

    def classes(self) -> ClassPass:
        return super().classes().model_copy(update={"check_sums": self.check_sums})


class ProbabilityStatistic(ScoreStatistic):
    def inputs(self) -> Mapping[str, Kind]:
        return {**super().inputs(), "reference": Label(self.classes.listed)}

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        yield from super().invalid(batch)
        yield batch.shared(improbable)
        if self.classes.check_sums and self._reads_every_class(batch):
            problem = "whose probabilities add up to well over 1"
            remedy = (
                "Apply a softmax, name one class with positive=, add the option check_sums=false"
            )
            yield Invalid("score", batch.shared(_excess) > _WELL_OVER_ONE, problem, remedy)

    def facts(self, batch: Batch) -> dict[Fact, int]:
        if not self._reads_every_class(batch):
            return {}
        return {"unnormalised": int(np.count_nonzero(batch.shared(_excess)))}

    def _reads_every_class(self, batch: Batch) -> bool:
        width = batch.corpus_pass(self.classes).width
        return (
            width > 1 and not (self.classes.positive and width > 2) and is_list(batch["score"].type)
        )


def _excess(batch: Batch) -> Array:
    """Each row's sum less 1. It is 0 where that is small, or where rounding explains it."""
    items, offsets = list_buffers(batch["score"])
    scores = to_numpy(items)

    def by_row(numbers: Array) -> Array:
        return np.add.reduceat(numbers, offsets[:-1], dtype=np.float64)

    excess = by_row(scores) - 1
    excess[np.abs(excess) <= _NEAR_ONE] = 0
    for step in _ROUNDING_STEPS if excess.any() else ():
        steps = scores / step
        rounded = by_row(np.abs(steps - np.rint(steps)) > _OVERSHOOT) == 0
        # A probability of 0 cannot have been rounded up.
        movable = np.where(excess > 0, by_row(scores > 0), np.diff(offsets))
        excess[rounded & (np.abs(excess) <= movable * step / 2 + _OVERSHOOT)] = 0
    return excess


def improbable(batch: Batch) -> Invalid:
    scores, owners = spread(batch["score"])
    outside = np.abs(scores.to_numpy() - 0.5) > 0.5 + _OVERSHOOT
    rows = np.bincount(owners[outside], minlength=len(batch)) > 0
    problem = "but the metric needs probabilities, from 0 to 1"
    return Invalid("score", rows, problem, "Apply a sigmoid or softmax to logits")
