"""The contract of a rule: facts that add up over partitions, and a decision from their totals."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, is_list, list_buffers
from saiten.infra.errors import SaitenError
from saiten.metrics.base.facts import MEASURED, Facts
from saiten.metrics.base.kinds import Kind
from saiten.metrics.base.metric import Metric
from saiten.tasks.per_value import PerValue
from saiten.tasks.plan.plan import Input, Plan, Ruling
from saiten.tasks.shape.loaded import LoadedPartition


@dataclass(frozen=True)
class BoundMetric:
    """A metric of the run, with the columns that it reads."""

    label: str
    plan: Plan
    stored_labels: frozenset[str] = frozenset()
    """The classes that the stored baseline had for this metric, if there is one."""

    @property
    def metric(self) -> Metric:
        """With the defaults that the run and earlier rulings have filled in."""
        metric = self.plan.metrics[self.label]
        return metric.metric if isinstance(metric, PerValue) else metric

    def involves(self, classes: Sequence[type]) -> bool:
        """Whether the metric, its statistic or the kind of an input is of any of these classes."""
        return any(isinstance(part, tuple(classes)) for part in self._parts)

    @cached_property
    def _parts(self) -> list[object]:
        statistic = self.plan.binding(self.label).statistic
        return [self.metric, statistic, *statistic.inputs().values()]

    @cached_property
    def _inputs(self) -> dict[str, Input]:
        binding, kinds = self.plan.binding(self.label), self.metric.statistic().inputs()
        return {name: binding.input(name, kind) for name, kind in kinds.items()}

    def is_set(self, option: str) -> bool:
        """Whether the user gave this option."""
        return option in self.plan.settings.choices[self.label].metric.model_fields_set

    def input(self, name: str, *kinds: type[Kind]) -> Input | None:
        """The statistic's input of this name, if it has one that is of any of these kinds."""
        source = self._inputs.get(name)
        return source if source and isinstance(source.kind, kinds or Kind) else None

    def inputs(self) -> list[Input]:
        return list(self._inputs.values())

    def type_of(self, source: Input) -> pa.DataType:
        """The plain type of an input's values, after its rewrites."""
        dtype = self.plan.types[source.columns[0]]
        if len(source.columns) > 1 and not pa.types.is_large_list(dtype):
            dtype = pa.large_list(dtype)
        for rewrite in source.rewrites:
            dtype = rewrite.type_after(dtype)
        return dtype


@dataclass(frozen=True)
class Rule(ABC):
    """Equal rules are counted once. Checkpoints are keyed by the fields, so those must hold all
    that `count` depends on."""

    name: ClassVar[str | None] = None
    """By which `--as-is` sets the rule aside, where no other setting does."""

    @classmethod
    @abstractmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        """The rules of this class that a metric needs, which is often none."""

    def columns(self) -> list[str]:
        """Those that `count` reads: by default, the columns of the fields that are inputs."""
        values = (getattr(self, field.name) for field in fields(self))
        return [name for value in values if isinstance(value, Input) for name in value.columns]

    def count(self, partition: LoadedPartition) -> Facts:
        """One partition's facts. Its invalid rows are still in it, and must not raise."""
        return Facts()

    def refuted(self, facts: Facts, unseen_rows: int) -> bool:
        """Whether the rule will decide nothing, whatever the other rows hold, so that they need
        not be read for it. It is asked only of the rules that come before measuring."""
        return False

    @abstractmethod
    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        """From the facts of all rows, for the metrics that asked. A refusal is an `InputError`."""


@dataclass(frozen=True)
class Tally:
    """The simplest rule: a note or a refusal about a fact that a kind or a statistic counts."""

    fact: str
    message: str
    """`{count}` is the number of rows, and `{0}`, `{1}` are what the fact is about. A kind's facts
    are about the input's name and its column."""
    above: float = 0.0
    """It applies only to more than this share of the rows that the statistic was given."""
    refusal: type[SaitenError] | None = None
    of_all_rows: bool = False
    """Whether `above` is a share of the whole table instead, all of which a kind reads."""

    def decide(self, statistics: Iterable[Facts]) -> Iterable[Ruling]:
        """From the facts of each statistic. Where several count the same, the largest is told."""
        counts = Counter[tuple[str, ...]]()
        for facts in statistics:
            least = self.above * (facts.rows if self.of_all_rows else facts[MEASURED])
            named = facts.named(self.fact)
            counts |= Counter({about: count for about, count in named.items() if count > least})
        for about, count in sorted(counts.items()):
            message = self.message.format(*about, count=f"{count:,}")
            if self.refusal:
                raise self.refusal(message)
            yield Ruling(message)


def labels_of(metrics: Iterable[BoundMetric]) -> str:
    """The metrics' labels, for a message."""
    return ", ".join(metric.label for metric in metrics)


def leaves(values: pa.Array) -> tuple[pa.Array, Array]:
    """All the single values of a column that may hold lists, and the row of each."""
    rows = np.arange(len(values))
    while is_list(values.type):
        values, offsets = list_buffers(values)
        rows = np.repeat(rows, np.diff(offsets))
    return values, rows
