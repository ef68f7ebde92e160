"""The rows on which a judge gave no verdict: counted by cause, and limited by `max_failed`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from saiten.metrics.base.errors import RunError
from saiten.metrics.base.facts import Facts
from saiten.tasks.plan.rulings import Ruling
from saiten.tasks.shape.rules.rule import BoundMetric, Rule


@dataclass(frozen=True)
class FailedVerdicts(Rule):
    judge: str
    """What the statistic's facts call it, as two judges may share a model."""
    model: str
    max_failed: float

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        from saiten.metrics.judge.statistic import JudgedRatings

        if isinstance(judge := metric.metric.statistic(), JudgedRatings):
            yield cls(judge.fact_key(), judge.model, judge.connection.max_failed)

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        failures = facts.named("no_verdict").items()
        causes = {cause: count for (judge, cause), count in failures if judge == self.judge}
        if not causes:
            return
        counts = "; ".join(f"for {cause}: {count:,}" for cause, count in causes.items())
        lost = f"Rows without a verdict from {self.model}, {counts}."
        if sum(causes.values()) > self.max_failed * facts.rows:
            raise RunError(
                f"{lost} That is more than max_failed={self.max_failed:g} of all rows allows. "
                "Mend the cause and run again, or raise max_failed."
            )
        yield Ruling(lost)
