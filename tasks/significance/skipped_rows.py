"""How far a score could move if the rows that its metric failed on had been scored."""

import math
from dataclasses import dataclass, replace

from saiten.metrics.base.metric import Metric
from saiten.tasks.result import Score
from saiten.tasks.significance.differences import Difference
from saiten.tasks.significance.estimates import Estimate
from saiten.tasks.significance.sample import Sample
from saiten.tasks.significance.student import Z_95, two_tails


@dataclass(frozen=True)
class HiddenLoss:
    """How much worse a comparison could be, and how many skipped rows could make it so."""

    size: float = 0
    rows: int = 0

    def __add__(self, other: "HiddenLoss") -> "HiddenLoss":
        return HiddenLoss(self.size + other.size, self.rows + other.rows)

    def taken_from(self, gain: Difference) -> Difference:
        """The gain if those rows had all gone against it.

        Each is one more row that changed, and adds its square to the variance. The p-value is
        corrected for continuity by one such row, as in McNemar's test, so that a few failed rows
        are no more significant than a few wrong ones.
        """
        if not self.size:
            return gain
        delta, added_error = gain.delta - self.size, self.size / math.sqrt(self.rows)
        error, p_value, interval = math.hypot(gain.error, added_error), None, None
        if gain.p_value is not None:
            p_value = two_tails(max(0, abs(delta) - self.size / self.rows) / error)
        if gain.interval:
            below = math.hypot(gain.interval.below, Z_95 * added_error)
            interval = replace(gain.interval, below=below)
        return replace(gain, delta=delta, interval=interval, p_value=p_value, error=error)


@dataclass(frozen=True)
class SkippedRows:
    """The changes in a score with its skipped rows at the low and the high end of the scale."""

    rows: int = 0
    to_low: float = 0
    to_high: float = 0
    higher_wins: bool = True

    @staticmethod
    def of(metric: Metric, found: Estimate) -> "SkippedRows":
        """No changes for a metric whose skipped rows cannot hide a fall."""
        sums = found.sums
        if not sums.skipped or math.isnan(found.value):
            return SkippedRows()
        totals = Sample([sums], found.buckets).totals
        # The weights of skipped rows are not kept, so each counts as much as the mean scored row.
        bounds = metric.skipped_bounds(totals, sums.skipped * float(totals.rows) / sums.rows)
        if bounds is None:
            return SkippedRows()
        low, high = (float(bound) - found.value for bound in bounds)
        return SkippedRows(sums.skipped, low, high, metric.higher_wins())

    @property
    def at_worst(self) -> HiddenLoss:
        """What they may hide in a system's own score."""
        return self._loss(self.to_low if self.higher_wins else self.to_high)

    @property
    def at_best(self) -> HiddenLoss:
        """What they may hide in a baseline's score."""
        return self._loss(self.to_high if self.higher_wins else self.to_low)

    def ends(self, score: Score) -> tuple[Score, Score]:
        """The score and its interval, with those rows at the low end and at the high end."""
        return _moved(score, self.to_low), _moved(score, self.to_high)

    def _loss(self, change: float) -> HiddenLoss:
        return HiddenLoss(abs(change), self.rows if change else 0)


def _moved(score: Score, change: float) -> Score:
    if not change:
        return score
    value, low, high = (
        None if number is None else number + change
        for number in (score.value, score.ci_low, score.ci_high)
    )
    return replace(score, value=value, ci_low=low, ci_high=high)
