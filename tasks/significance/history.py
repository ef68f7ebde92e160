"""The scores of earlier days, matched with this run's systems, slices and metrics."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby
from typing import TypeAlias

import polars as pl

from saiten.tasks.significance.baselines import (
    Match,
    StoredBaseline,
)
from saiten.tasks.significance.distributions import Z_95
from saiten.tasks.significance.signatures import Signature, SignedMetric
from saiten.tasks.slices import SliceKey


@dataclass(frozen=True)
class DayScore:
    run_id: str
    day: date
    value: float
    rows: int
    skipped: int
    error: float | None
    """The standard error, if the score has an interval."""


Levels: TypeAlias = list[list[DayScore]]
"""Days, parted where a new level was accepted. The last list is the current level's."""


class ScoreHistory:
    """The earlier scores that were measured as this run's are."""

    def __init__(
        self,
        baseline: StoredBaseline,
        metrics: Sequence[SignedMetric],
        systems: Sequence[str | None],
    ) -> None:
        assert baseline.history is not None
        self.metrics, self.superseded = metrics, baseline.superseded
        self.starts_level, self.read_run = baseline.starts_level, baseline.read_run
        self.runs: list[Match] = []
        """Oldest first."""
        self._scores: dict[tuple[SliceKey, str], list[DayScore]] = defaultdict(list)
        for run in baseline.history.partition_by("run_id"):
            their_systems = run["system"].unique(maintain_order=True).to_list()
            run_id, texts = run["run_id"][0], run.select("metric", "signature").rows()
            settings = baseline.settings.get(run_id, {})
            signatures = {label: Signature(text, settings) for label, text in dict(texts).items()}
            match = Match.of(metrics, systems, run_id, signatures, their_systems)
            self.runs.append(match)
            for label, theirs in match.labels.items():
                self._add(label, run.filter(metric=theirs).drop_nulls("value"), match.partners)

    def of(self, group: SliceKey, label: str, latest: int | None = None) -> list[DayScore]:
        """A group's scores, oldest first: all, or those of the `latest` few runs."""
        chosen = {run.run_id for run in (self.runs[-latest:] if latest else self.runs)}
        return [score for score in self._scores.get((group, label), ()) if score.run_id in chosen]

    def current(self, group: SliceKey, label: str, latest: int | None = None) -> list[DayScore]:
        """Those of them that belong to the current level."""
        return [day for day in self.of(group, label, latest) if day.run_id not in self.superseded]

    def levels(self, group: SliceKey, label: str, latest: int) -> Levels:
        """The scores of the `latest` few runs, and of one more for each change of level in them."""
        changes = len({self.superseded.get(run.run_id) for run in self.runs[-latest:]} - {None})
        days = self.of(group, label, latest + changes)
        earlier = (day for day in days if day.run_id in self.superseded)
        by_level = groupby(earlier, lambda day: self.superseded[day.run_id])
        return [*(list(days) for _, days in by_level), self.current(group, label, latest)]

    def groups(self, label: str, latest: int | None) -> list[SliceKey]:
        """The groups that have a score in the `latest` few runs of the current series."""
        groups = (group for group, scored in self._scores if scored == label)
        return [group for group in groups if self.current(group, label, latest)]

    def _add(
        self, label: str, scores: pl.DataFrame, partners: Mapping[str | None, str | None]
    ) -> None:
        error = (pl.col("ci_high") - pl.col("ci_low")) / (2 * Z_95)
        fields = scores.select(
            "system", "slice", "run_id", "date", "value", "rows", "skipped", error
        )
        systems = defaultdict(list)
        for system, partner in partners.items():
            systems[partner].append(system)
        for partner, values, *rest in fields.iter_rows():
            for system in systems[partner]:
                group = SliceKey(system, tuple(json.loads(values).items()))
                self._scores[group, label].append(DayScore(*rest))
