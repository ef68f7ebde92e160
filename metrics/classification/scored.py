"""What statistics and metrics of class scores have in common."""

from collections.abc import Iterable, Mapping
from typing import Any

from saiten.metrics.base.kinds import Invalid, Kind
from saiten.metrics.base.statistic import Batch, CorpusPass, Statistic
from saiten.metrics.classification.classes import ClassPass
from saiten.metrics.classification.options import LabelMetric, LabelName, positive_option

_SYMMETRIC = ("auc", "brier", "ece", "log_loss")


class ScoreStatistic(Statistic):
    classes: ClassPass

    def inputs(self) -> Mapping[str, Kind]:
        return self.classes.kinds()

    def corpus_passes(self) -> Iterable[CorpusPass[Any]]:
        return [self.classes]

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        return batch.corpus_pass(self.classes).invalid(batch)


class ScoreMetric(LabelMetric):
    positive: LabelName | None = positive_option()

    def assumes_positive(self) -> bool:
        return self.positive is None

    def is_symmetric(self) -> bool:
        return self.name in _SYMMETRIC

    def classes(self) -> ClassPass:
        return ClassPass(listed=self._listed, positive=self.positive)
