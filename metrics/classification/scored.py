"""What statistics and metrics of class scores have in common."""

from collections.abc import Iterable, Mapping
from typing import Any

from saiten.metrics.classification.classes import ClassSurvey
from saiten.metrics.classification.options import LabelMetric, LabelName
from saiten.metrics.contract.batch import Batch
from saiten.metrics.contract.findings import Invalid
from saiten.metrics.contract.kinds import Kind
from saiten.metrics.contract.statistic import Statistic
from saiten.metrics.contract.survey import Survey


class ScoreStatistic(Statistic):
    classes: ClassSurvey

    def inputs(self) -> Mapping[str, Kind]:
        return self.classes.kinds()

    def surveys(self) -> Iterable[Survey[Any]]:
        return [self.classes]

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        return batch.survey(self.classes).invalid(batch)


class ScoreMetric(LabelMetric):
    positive: LabelName | None = None

    def classes(self) -> ClassSurvey:
        return ClassSurvey(listed=self._listed, positive=self.positive)
