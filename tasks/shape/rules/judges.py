"""The rows on which a judge gave no verdict, and verdicts that were not given as asked for."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from saiten.infra.errors import RunError
from saiten.metrics.base.facts import Facts
from saiten.tasks.plan.plan import Ruling
from saiten.tasks.shape.rules.rule import BoundMetric, Rule

# What servers add to a model's name: a date, as in gpt-4.1-2025-04-14 and gpt-4-0613, or a tag.
_VERSION = re.compile(r"[-@:](?:\d{4}-?\d\d-?\d\d|\d{3,4}|latest|main|free)$")


@dataclass(frozen=True)
class JudgeRule(Rule):
    """Decides from the facts that a judge's statistic counts."""

    judge: str
    """What those facts call it, as two judges may share a model."""
    model: str
    max_failed: float

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        from saiten.metrics.judge.statistic import JudgedRatings

        if isinstance(judge := metric.metric.statistic(), JudgedRatings):
            yield cls(judge.fact_key(), judge.model, judge.connection.max_failed)

    def counts(self, facts: Facts, name: str) -> dict[str, int]:
        """This judge's facts of one name, by what they are about."""
        named = facts.named(name).items()
        return {about: count for (judge, about), count in named if judge == self.judge}


@dataclass(frozen=True)
class FailedVerdicts(JudgeRule):
    """Counts the failed rows by cause, and holds them to `max_failed`."""

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        if not (causes := self.counts(facts, "no_verdict")):
            return
        counts = "; ".join(f"for {cause}: {count:,}" for cause, count in causes.items())
        lost = f"Rows without a verdict from {self.model}, {counts}."
        if sum(causes.values()) > self.max_failed * facts["judged", self.judge]:
            raise RunError(
                f"{lost} That is more than max_failed={self.max_failed:g} of its rows allows. "
                "Mend the cause and run again, or raise max_failed."
            )
        yield Ruling(lost)


@dataclass(frozen=True)
class AnsweringModels(JudgeRule):
    """Notes another model than the one that was named, or another temperature. Both are signed."""

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        models = self.counts(facts, "answered_by")
        if len(models) > 1 or any(_bare(model) != _bare(self.model) for model in models):
            counts = "; ".join(f"by {model}: {count:,}" for model, count in models.items())
            yield Ruling(f"Verdicts that were asked of {self.model} and given {counts}.")
        if dropped := facts["temperature_dropped", self.judge]:
            yield Ruling(
                f"Verdicts at the server's own temperature, as {self.model} refuses 0: {dropped:,}."
            )


def _bare(model: str) -> str:
    """A model's name without its provider and its version."""
    return _VERSION.sub("", model.lower().rpartition("/")[2])
