"""The rules about short answers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from saiten.infra.errors import InputError
from saiten.metrics.answers.exact_match import ExactMatches
from saiten.metrics.base.facts import Facts
from saiten.tasks.plan.plan import Ruling
from saiten.tasks.shape.rules.rule import BoundMetric, Rule, labels_of


@dataclass(frozen=True)
class FloatsAsText(Rule):
    """The text 48.0 may be a float that was printed, or another answer than 48, as a version is.

    It is refused where that decides most of a system's matches. `ExactMatches` counts the facts.
    """

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        statistic = metric.metric.statistic()
        if isinstance(statistic, ExactMatches) and not (statistic.literal or statistic.numbers):
            yield cls()

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        near_misses = facts.named("equal_as_floats")
        for (system,), count in near_misses.items():
            if count > facts["equal", system]:
                whose = f" of the system {system!r}" if system else ""
                raise InputError(
                    f"Rows{whose} whose prediction and reference are texts that differ only as "
                    f"48.0 does from 48: {count:,}, which is more than are equal. To compare them "
                    f"as numbers, use numeric_match. To score them as wrong, give "
                    f"{labels_of(metrics)} the option literal=true."
                )
        if near_misses:
            yield Ruling(
                "Rows whose prediction and reference are texts that differ only as 48.0 does from "
                f"48, scored as wrong: {sum(near_misses.values()):,}. To compare them as numbers, "
                "use numeric_match."
            )
