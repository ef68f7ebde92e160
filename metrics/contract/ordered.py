"""Statistics of a whole group of rows at once, such as those built on ranks."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from saiten.metrics.contract.cluster import Cluster, Store
from saiten.metrics.contract.statistic import Statistic
from saiten.metrics.contract.survey import Survey
from saiten.metrics.sums.table import Sums


@dataclass(frozen=True)
class Records:
    """The entries that `measure` gave, stored unsummed: a blob for each partition that has any.

    `Sums.from_bytes` reads a blob. Its keys are `group`, `bucket` and the statistic's own, and
    an entry appears once for each group (a system, or a slice of one) that its row belongs to.
    """

    store: Store
    names: Sequence[str]
    rows: Mapping[str, int]
    """How many rows each group has."""
    surveys: Mapping[Survey[Any], Any] = field(default_factory=dict)
    """What the corpus passes have found."""


@dataclass(frozen=True)
class Reduced:
    sums: Sums
    """Keyed by `group` and `bucket`. Resampled like any other sums, so they should be
    influence values, or something else that adds up to first order."""
    facts: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """For each group, JSON data that reaches the metric as `Totals.facts`."""


class OrderStatistic(Statistic):
    """A statistic whose entries add up only after they have been compared with each other."""

    resampling = "bucket bootstrap of influence values"
    needs_ids: ClassVar[bool] = False
    """Whether rows must be hashed and bucketed even in a run without intervals, as for folds."""

    @abstractmethod
    def reduce(self, records: Records, cluster: Cluster) -> Reduced:
        """Runs on the driver, and leaves all work on rows to the cluster."""
