"""What a few built-in metrics know of their own uncertainty. For the rest, resampling is enough.

In `ClassShares` and `CalibrationBins`, the last axis of each array runs over the classes or bins,
and a leading axis is that of the totals.
"""

from dataclasses import dataclass
from typing import TypeAlias

from saiten.infra.buffers import Array
from saiten.metrics.base.metric import Metric, Totals


@dataclass(frozen=True)
class ClassShares:
    """The score is the mean of `hits / trials` over some classes. One without trials adds 0."""

    hits: Array
    trials: Array
    support: Array
    """How many rows have each class as their true label."""
    dice: bool = False
    """Whether each share J is a Jaccard index, which counts as the F1 score 2J / (1 + J)."""
    shared_errors: bool = False
    """Whether a wrong row is a failed trial of two classes: its true and its predicted one."""


@dataclass(frozen=True)
class CalibrationBins:
    """The score is the sum over the bins of |`expected` − `observed`|, divided by all `rows`."""

    rows: Array
    expected: Array
    """The sum of the probabilities."""
    observed: Array
    """How many of them came true."""


Structure: TypeAlias = ClassShares | CalibrationBins


class Uncertainty:
    """A second base class for a metric whose intervals or tests need more than resampling."""

    def structure(self, totals: Totals) -> Structure | None:
        """What the value is made of, where that gives a better interval than resampling alone."""
        return None

    def own_interval(self, totals: Totals) -> tuple[float, float, str] | None:
        """The 95% bounds for independent rows and their method, where a formula is the standard."""
        return None

    def why_no_interval(self, totals: Totals) -> str | None:
        """A reason, if resampling these rows would mislead. They then get no p-value either."""
        return None

    def skipped_bounds(self, totals: Totals, skipped: float) -> tuple[float, float] | None:
        """The lowest and highest value if the skipped rows had been scored, where their absence
        may hide a fall, as a judge's failures may. `skipped` is in the units of `totals.rows`."""
        return None

    def exchangeable(self) -> bool:
        """Whether equally good systems give sums that are alike, which a permutation test needs."""
        return True

    def ignores_scale(self) -> bool:
        """Whether shifting or scaling a variable of `Rows.moments` leaves the value as it is."""
        return False


def uncertainty_of(metric: Metric) -> Uncertainty:
    """What the metric knows of its uncertainty, or the defaults."""
    return metric if isinstance(metric, Uncertainty) else Uncertainty()
