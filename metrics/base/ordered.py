"""Statistics of a whole group of rows at once, such as those built on ranks."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, TypeVar

import pyarrow as pa

from saiten.infra.buffers import Array
from saiten.metrics.base.corpus_pass import CorpusPass
from saiten.metrics.base.score_table import ScoredRows, ScoreTable
from saiten.metrics.base.sorted_range import SortedRange
from saiten.metrics.base.statistic import Statistic
from saiten.metrics.base.sums import Sums

Outcome = TypeVar("Outcome")


class Ordering(Protocol):
    """All the scores, sorted by series and then by score, in ranges that each fit a task."""

    @property
    def totals(self) -> Array:
        """The count and the truth of each series, as `SortedRange.totals`."""

    @property
    def bucketed(self) -> bool:
        """Whether the scores lie in more than one bucket, so that they can be resampled."""

    def map(self, label: str, task: Callable[..., Outcome], *each: Sequence[Any]) -> list[Outcome]:
        """`task(sorted_range, ...)` for every range, with its own item of `each` sequence."""

    def add_up(self, parts: Sequence[Array]) -> tuple[Array, list[Array]]:
        """From what each range found of its series: the sum for each series and, for each range,
        what earlier ones have of its first series."""

    def by_range(self, of_series: Array) -> list[Array]:
        """Each range's part of an array whose last axis runs over the series."""

    def resorted(
        self, change: Callable[[SortedRange], ScoreTable]
    ) -> AbstractContextManager["Ordering"]:
        """The order of what `change` makes of each range, which must have as many entries."""


class Records(Protocol):
    """The `score` and `truth` that `measure` gave, kept unsummed, and what can be done with them.

    A row has `width` scores, and appears once for each group: each system or slice that it is in.
    """

    @property
    def sizes(self) -> Array:
        """How many rows each group has. Groups are numbered from 0."""

    @property
    def weights(self) -> Array:
        """The total weight of each group, which is its size in a run without weights."""

    @property
    def detailed(self) -> bool:
        """Whether anyone will read `Reduced.facts`."""

    @property
    def corpus_passes(self) -> Mapping[CorpusPass[Any], Any]: ...

    def sorted(self, width: int, folds: int = 1) -> AbstractContextManager[Ordering]:
        """The scores in order. They stay in scratch storage until the block ends."""

    def add_up(self, width: int, count: Callable[[ScoredRows], Sums]) -> Sums:
        """The sum of what `count` makes of the rows, some at a time."""

    def by_group(
        self,
        width: int,
        sample: Callable[[ScoredRows], Sums],
        sizes: Array,
        task: Callable[[Sums], Outcome],
    ) -> list[Outcome]:
        """`task` on the whole `sample` of one or more groups at a time.

        A sample is keyed by `group`, and has about `sizes[i]` scores of group i.
        """


@dataclass(frozen=True)
class Reduced:
    sums: Sums
    """Keyed by the number of the `group`, and by `bucket`. They are resampled like any others,
    so should be influence values, or something else that adds up to first order."""
    facts: Sequence[Mapping[str, Any]] = ()
    """For each group, JSON data that reaches the metric as `Totals.facts`."""


class OrderStatistic(Statistic):
    """A statistic whose entries add up only after they have been compared with each other."""

    resampling = "bucket bootstrap of influence values"
    needs_ids: ClassVar[bool] = False
    """Whether rows must be hashed and bucketed even in a run without intervals, as for folds."""

    @abstractmethod
    def reduce(self, records: Records) -> Reduced:
        """Runs on the driver, and leaves all work on rows to `records`."""


def named(sums: Sums, **names: Sequence[str]) -> Sums:
    """`sums`, with the places in some of its keys replaced by names."""
    keys = {
        key: pa.DictionaryArray.from_arrays(sums.keys[key], pa.array(values, pa.large_string()))
        for key, values in names.items()
    }
    return Sums({**sums.keys, **keys}, sums.columns)
