"""The rules about short answers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from saiten.metrics.answers.exact_match import ExactMatches
from saiten.metrics.base.errors import InputError
from saiten.metrics.base.facts import Facts
from saiten.tasks.plan.rulings import Ruling
from saiten.tasks.shape.rules.rule import BoundMetric, Rule, Tally, labels_of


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


BEFORE_MEASURING: dict[int, list[type[Rule]]] = {}
WHILE_MEASURING: list[type[Rule]] = [FloatsAsText]
TALLIES = [
    Tally(
        "doubtful_mark",
        "Rows that numeric_match finds wrong if 1,200 is 1200 and 1.200 is 1.2, and right if it is "
        "the other way round on one side: {count}. Say which side has decimal commas, with the "
        "option decimal_comma=prediction, reference, both or none.",
        above=0.01,
        refusal=InputError,
    ),
    Tally(
        "reasoning", "Rows of column {1} whose reasoning, up to </think>, was left out: {count}."
    ),
    Tally(
        "unfinished",
        "Rows of column {1} whose reasoning never closes, which is no answer: {count}.",
    ),
    Tally(
        "no_number", "Predictions whose answer is no number, scored as wrong: {count}.", above=0.05
    ),
]
