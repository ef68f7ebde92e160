"""A result, arranged for readers: each score with its comparison, rank and gates, best first."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self, TypeVar

from saiten.flows.report.formatting import plain_number
from saiten.infra.errors import InputError
from saiten.metrics import registry
from saiten.metrics.base.metric import Value
from saiten.tasks.result import Comparison, GateResult, Result, Score, SystemRank
from saiten.tasks.significance.baselines import StoredSettings
from saiten.tasks.significance.distributions import SIGNIFICANCE
from saiten.tasks.significance.scores import NO_DIRECTION
from saiten.tasks.significance.signatures import Signature
from saiten.tasks.slices import name_slice
from saiten.tasks.store.runs import RunStore

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Goal:
    """Which of a metric's values are better."""

    higher_is_better: bool | None
    """None if nothing says. Values then stand highest first, and none is called better."""
    best_value: float | None = None

    @property
    def has_direction(self) -> bool:
        return self.higher_is_better is not None

    def merit(self, value: Value) -> Value:
        """The value on a scale where more is better."""
        if self.best_value is not None:
            return -abs(value - self.best_value)
        return -value if self.higher_is_better is False else value

    def __str__(self) -> str:
        if self.best_value is not None:
            return f"best at {self.best_value:g}"
        if not self.has_direction:
            return "no direction is given"
        return f"{'higher' if self.higher_is_better else 'lower'} is better"


@dataclass(frozen=True)
class Entry:
    """A score, with what the baseline, the ranking and the gates had to say about it."""

    score: Score
    goal: Goal
    comparison: Comparison | None
    rank: SystemRank | None
    failed: bool

    @property
    def merit(self) -> float:
        """The value on a scale where more is better. An undefined value is the worst."""
        return -math.inf if self.score.value is None else self.goal.merit(self.score.value)

    @property
    def gain(self) -> float:
        """How much better than the baseline the score is. A fall is negative."""
        if self.score.value is None or not (delta := self.comparison and self.comparison.delta):
            return 0
        return self.merit - self.goal.merit(self.score.value - delta)

    @property
    def differs(self) -> bool:
        """Only a difference that is significant after the correction counts as one."""
        p = self.comparison.p_adjusted if self.comparison else None
        return p is not None and p < SIGNIFICANCE and self.gain != 0

    @property
    def change(self) -> Literal["better", "worse", ""]:
        if not (self.differs and self.goal.has_direction):
            return ""
        return "better" if self.gain > 0 else "worse"

    @property
    def concern(self) -> tuple[bool, bool, float, float]:
        """Sorts failed gates first, then regressions by size, then the worst defined scores."""
        worse = self.change == "worse"
        merit = math.inf if self.score.value is None else self.merit
        return not self.failed, not worse, self.gain if worse else 0, merit

    @property
    def label(self) -> str:
        return name_group(self.score.system, self.score.slice)


@dataclass(frozen=True)
class Overview:
    result: Result
    goals: Mapping[str, Goal]
    """By metric label."""
    percent: bool = False
    suite: Mapping[str, str] = field(default_factory=dict)
    """For a suite, the labels of the average and of each task's first metric, by their headings."""

    @cached_property
    def entries(self) -> list[Entry]:
        comparisons = {_score_key(each): each for each in self.result.comparison_list}
        ranks = {_score_key(each): each for each in self.result.ranking_list}
        failed = {_score_key(verdict) for verdict in self.failures}
        return [
            Entry(s, self._goal(s), comparisons.get(key), ranks.get(key), key in failed)
            for s in self.result.score_list
            for key in [_score_key(s)]
        ]

    @cached_property
    def overall(self) -> list[Entry]:
        return [entry for entry in self.entries if not entry.score.slice]

    @cached_property
    def standings(self) -> dict[str, list[Entry]]:
        """For each metric, its scores of all rows, best first."""
        by_metric = grouped(self.overall, lambda entry: entry.score.metric)
        return {name: sorted(some, key=lambda e: -e.merit) for name, some in by_metric.items()}

    @cached_property
    def metrics(self) -> list[str]:
        return list(self.standings)

    @cached_property
    def systems(self) -> list[str | None]:
        """The systems, best first by the first metric that has a direction."""
        standings = list(self.standings.values())
        first = next((some for some in standings if some[0].goal.has_direction), standings[0])
        # In a suite, a system may lack that metric.
        return list(dict.fromkeys(entry.score.system for entry in [*first, *self.overall]))

    @cached_property
    def entries_best_first(self) -> list[Entry]:
        """All the entries, in the order of `systems`."""
        order = {system: index for index, system in enumerate(self.systems)}
        return sorted(self.entries, key=lambda entry: order[entry.score.system])

    @cached_property
    def systems_by_concern(self) -> list[str | None]:
        """The systems that failed a gate, and then the others, best first."""
        failed = {verdict.system for verdict in self.failures}
        return sorted(self.systems, key=lambda system: system not in failed)

    @cached_property
    def failures(self) -> list[GateResult]:
        return [verdict for verdict in self.result.verdict_list if not verdict.passed]

    @property
    def baseline(self) -> str | None:
        return next((comparison.baseline for comparison in self.result.comparison_list), None)

    @property
    def differs_within_cluster(self) -> str:
        """A sentence for where ranks and marks would seem to disagree, or else nothing."""
        clusters = {_score_key(rank): rank.cluster for rank in self.result.ranking_list}
        for entry in (entry for entry in self.entries if entry.change and entry.rank):
            baseline = _score_key(replace(entry.score, system=self.baseline))
            if clusters.get(baseline) == clusters[_score_key(entry.score)]:
                return (
                    "Two systems of a cluster can still differ significantly. A cluster ends only "
                    "where all the systems above beat all those below."
                )
        return ""

    def changes(self, kind: str) -> list[Entry]:
        changed = (entry for entry in self.entries if entry.change == kind)
        return sorted(changed, key=lambda entry: entry.concern)

    @cached_property
    def in_percent(self) -> frozenset[str]:
        """The metrics that are shown times 100."""
        scores = grouped(self.result.score_list if self.percent else (), lambda s: s.metric)
        return frozenset(metric for metric, some in scores.items() if _are_fractions(some))

    def _goal(self, score: Score) -> Goal:
        goal = self.goals.get(score.metric)  # a suite's task may have been removed from the store
        return Goal(None) if NO_DIRECTION in score.details or goal is None else goal

    def heading(self, metric: str) -> str:
        """Its title in a table of systems, where a task stands for its first metric."""
        task = next((name for name, label in self.suite.items() if label == metric), metric)
        return task + self.title(metric).removeprefix(metric)

    def title(self, metric: str) -> str:
        return f"{metric} (%)" if metric in self.in_percent else metric

    def number(self, metric: str, value: float | None, sign: str = "") -> str:
        if value is not None and metric in self.in_percent:
            return f"{100 * value:{sign}.2f}"
        return plain_number(value, sign)


def _are_fractions(scores: Sequence[Score]) -> bool:
    """Whether one metric's scores are fractions: as it declares, or else as their values suggest.

    A stored run has no metric objects, so the class is found by the name in the signature.
    """
    name = scores[0].signature.partition("|")[0]
    with suppress(InputError):  # a plugin that no longer loads
        if name in registry.names() and (declared := registry.find(name).is_fraction) is not None:
            return declared
    return all(abs(score.value or 0) <= 1 + 1e-6 for score in scores)


def name_group(system: str | None, values: Mapping[str, str | None]) -> str:
    return " · ".join(filter(None, [system, name_slice(values)])) or "All rows"


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def _score_key(record: Score | Comparison | GateResult | SystemRank) -> Hashable:
    return record.metric, record.system, frozenset(record.slice.items())


@dataclass(frozen=True)
class SameMeasure:
    """Tells which scores of earlier runs were measured as the reported run's."""

    manifest: Mapping[str, Any]
    earlier: StoredSettings

    @classmethod
    def of(cls, store: RunStore, run_id: str, earlier: Sequence[str]) -> Self:
        return cls(store.manifest(run_id), store.settings(earlier))

    def holds(self, score: Score, run_id: str, signature: str) -> bool:
        """Of one of the reported run's scores, and a signature in the earlier run."""
        ours = Signature(score.signature, self.manifest["settings"])
        theirs = Signature(signature, self.earlier.get(run_id, {}))
        optional = self.manifest.get("optional_fields", {}).get(score.metric, ())
        return signature == score.signature or ours.is_like(theirs, optional)
