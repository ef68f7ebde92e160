"""Percentages beside bare numbers: 85% is 0.85, and 85 may mean the same."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow.compute as pc

from saiten.infra.buffers import is_text, to_numpy
from saiten.infra.errors import InputError
from saiten.metrics.base.facts import Facts
from saiten.metrics.base.kinds import Number
from saiten.tasks.plan.plan import Input, Ruling
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.shape.rules.rule import BoundMetric, Rule

_LARGE = 2
"""A share or a ratio is seldom over 200%, and a percentage without its sign mostly is."""


@dataclass(frozen=True)
class BarePercentages(Rule):
    """Refuses where most percentages are small, and most of the bare numbers are large."""

    name = "percentages"
    sources: tuple[Input, ...]

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        sources = [source for source in metric.inputs() if isinstance(source.kind, Number)]
        if any(is_text(metric.type_of(source)) for source in sources):
            yield cls(tuple(sources))

    def columns(self) -> list[str]:
        return [name for source in self.sources for name in source.columns]

    def count(self, partition: LoadedPartition) -> Facts:
        return Facts.merge([_count(partition, source) for source in self.sources])

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        if facts["small %"] > facts["large %"] and facts["large"] > facts["small"]:
            columns = " and ".join(source.quoted for source in self.sources)
            raise InputError(
                f"Of the numbers in {columns}, {facts['small %'] + facts['large %']:,} are "
                f"percentages, so that 85% is 0.85, and {facts['large']:,} are over {_LARGE} "
                "without a percent sign. If those are percentages too, divide them by 100 with "
                f"--column, or give them the sign. --as-is {self.name} reads them as they are."
            )
        return ()


def _count(partition: LoadedPartition, source: Input) -> Facts:
    """Zeros are left out, as they are the same on both scales."""
    cells, sizes = partition.values(source), np.abs(to_numpy(partition.read(source).values))
    signed = np.zeros(len(cells), bool)
    if is_text(cells.type):
        signed = to_numpy(pc.match_substring_regex(cells, "[%\uff05]").fill_null(False))
    masks = {"small": (sizes > 0) & (sizes <= _LARGE), "large": sizes > _LARGE}
    return Facts({
        name + sign: int(np.count_nonzero(mask & rows))
        for name, mask in masks.items()
        for sign, rows in (("", ~signed), (" %", signed))
    })  # fmt: skip
