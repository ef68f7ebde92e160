"""A metric is a statistic and a formula, which turns the statistic's totals into a score."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from saiten.infra.buffers import Array
from saiten.infra.executor import ANYWHERE, Placement
from saiten.metrics.base.caching import cached
from saiten.metrics.base.facts import Facts
from saiten.metrics.base.kinds import Invalid, Kind
from saiten.metrics.base.statistic import Batch, Options, Rows, Statistic
from saiten.metrics.base.sums import PRODUCTS, scatter

Value = TypeVar("Value", float, Array)


@dataclass(frozen=True)
class Totals:
    """A statistic's columns, summed over some rows.

    A column's axes are: the leading axis, if any (replicates, or single rows); the key, if the
    statistic has keys; and those that one entry has. Index from the end, with `...`.
    """

    rows: Array
    """How many rows, or their total weight in a weighted run."""
    columns: Mapping[str, Array]
    keys: Mapping[str, pa.Array] = field(default_factory=dict)
    """The sorted combinations along the key axis. Some may have no rows in a replicate."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """What an order statistic found out about the group. `value` does not get these."""
    separate: bool = False
    """Whether the leading axis runs over different corpora, and not over resamples of one."""

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    def mean(self, name: str) -> Array:
        return self.columns[name] / self.rows

    def scatter(self) -> Array:
        """`[..., i, j]` is the sum of (xᵢ − mean xᵢ)(xⱼ − mean xⱼ) over `Rows.moments`."""
        return scatter(self.columns[PRODUCTS])


@dataclass(frozen=True)
class Context:
    """What is known of the whole run before any row is read."""

    language: str | None = None
    """A bare, lower-case code: `ja`, never `ja-JP`."""
    labels: tuple[str, ...] | None = None
    types: Mapping[str, pa.DataType] = field(default_factory=dict)
    """The plain type of each input that the data has, by role or by column name."""
    untyped: frozenset[str] = frozenset()
    """Those of them that come from a format without types, such as CSV."""
    qrels: bool = False
    """Whether the references come from a file of judgements in TREC's or BEIR's format."""
    as_is: frozenset[str] = frozenset()
    """The names of the rules that `--as-is` sets aside."""

    def has(self, name: str) -> bool:
        """Whether the data has this input. A column's name may differ by case and outer spaces."""
        return any(other.strip().lower() == name.lower() for other in self.types)


class Metric(Options):
    """Fields are the options of `-m NAME:option=value`, and `NAME@K` sets the field `k`.

    The class's docstring is what `saiten metrics NAME` shows.
    """

    name: ClassVar[str] = ""
    """A subclass that sets none goes by its class's name."""
    equals: ClassVar[str] = ""
    """The reference implementation."""
    higher_is_better: ClassVar[bool] = True
    best_value: ClassVar[float | None] = None
    """For a metric that is best at one value, and worse on either side of it."""
    is_fraction: ClassVar[bool | None] = None
    """Whether `--percent` shows the value times 100. By default it does if all lie within ±1."""
    is_share: ClassVar[bool] = False
    """Whether the value is a share of successes, from 0 to 1. Wilson's interval needs that."""
    unbounded: ClassVar[bool] = False
    """Whether one row can move the value without limit. Its interval then allows for outliers."""

    def __init_subclass__(cls, **arguments: Any) -> None:
        super().__init_subclass__(**arguments)
        if "name" not in vars(cls):
            cls.name = cls.__name__

    def settle(self, context: Context) -> Self:
        """This metric with every default that depends on the run filled in."""
        return self

    def defaulting(self, **options: Any) -> Self:
        """A copy that has these values for the options that the user did not set."""
        unset = {key: value for key, value in options.items() if key not in self.model_fields_set}
        return self.model_copy(update=unset)

    @abstractmethod
    def statistic(self) -> Statistic: ...

    @abstractmethod
    def value(self, totals: Totals) -> Array:
        """The score at each index of the leading axis, from float64 totals. NaN is undefined."""

    def per_row(self, totals: Totals) -> Array:
        """Like `value`, where the leading axis runs over single rows."""
        return self.value(totals)

    def details(self, totals: Totals) -> Mapping[str, Any]:
        """More about one score. These totals have no leading axis, and counts are int64."""
        return {}

    def why_undefined(self, totals: Totals) -> str:
        """The reason for a NaN value, from the same totals as `details`."""
        return "the formula has no finite value for these rows"

    def higher_wins(self) -> bool:
        """`higher_is_better`, unless an option decides it."""
        return self.higher_is_better

    def has_direction(self, facts: Facts) -> bool:
        """Whether `higher_wins` can be trusted. If not, no gate or rank may rely on it."""
        return True

    def merit(self, value: Value) -> Value:
        """A value on a scale where more is better, whatever the metric's direction."""
        if self.best_value is not None:
            return -abs(value - self.best_value)
        return value if self.higher_wins() else -value

    def share_column(self) -> str | None:
        """The column whose mean is the value, if its 1s and 0s mean success and failure."""
        return "score" if self.is_share else None

    def conventions(self) -> Mapping[str, Any]:
        """Everything that can change the value, for the signature."""
        return self.model_dump(mode="json", exclude_none=True)


class RowMean(Metric):
    """The mean of a score that each row has by itself: the shortest way to write a metric."""

    caches_rows: ClassVar[bool] = False
    """Set it for a costly score. `scores` then gets only the rows that the row cache lacks."""

    @abstractmethod
    def inputs(self) -> Mapping[str, Kind]:
        """As `Statistic.inputs`."""

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        """As `Statistic.invalid`."""
        return ()

    def placement(self) -> Placement:
        """As `Statistic.placement`."""
        return ANYWHERE

    @abstractmethod
    def scores(self, batch: Batch) -> ArrayLike:
        """One number for each row."""

    def statistic(self) -> Statistic:
        return (CachedRowScores if self.caches_rows else RowScores)(metric=self)

    def value(self, totals: Totals) -> Array:
        return totals.mean("score")


class RowScores(Statistic):
    metric: RowMean

    def inputs(self) -> Mapping[str, Kind]:
        return self.metric.inputs()

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        return self.metric.invalid(batch)

    def placement(self) -> Placement:
        return self.metric.placement()

    def measure(self, batch: Batch) -> Rows:
        return Rows({"score": np.asarray(self.metric.scores(batch), np.float64)})

    def author(self) -> Options:
        return self.metric


class CachedRowScores(RowScores):
    caches_rows = True
    partition_rows = 2048

    def measure(self, batch: Batch) -> Rows:
        scores = super().measure
        return cached(self, batch, lambda missing: scores(missing).columns)
