"""The scores of earlier runs, by this run's systems, slices and metrics."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date

import polars as pl

from saiten.tasks.significance.baselines import EarlierDays, match_systems
from saiten.tasks.significance.signatures import Signature, SignedMetric, match_metrics
from saiten.tasks.significance.student import Z_95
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


@dataclass(frozen=True)
class EarlierRun:
    run_id: str
    systems: Sequence[str | None]
    matched: Collection[str]
    """The labels of this run's metrics that it measured alike."""
    changed: Mapping[str, Signature]
    """Its signature for each of those that it measured in another way."""


class ScoreHistory:
    """The earlier scores that were measured as this run's are."""

    def __init__(
        self, days: EarlierDays, metrics: Sequence[SignedMetric], systems: Sequence[str | None]
    ) -> None:
        self.runs: list[EarlierRun] = []
        """Oldest first."""
        self._scores: dict[tuple[SliceKey, str], list[DayScore]] = defaultdict(list)
        for run in days.scores.partition_by("run_id"):
            their_systems = run["system"].unique(maintain_order=True).to_list()
            run_id, texts = run["run_id"][0], run.select("metric", "signature").rows()
            settings = days.settings.get(run_id, {})
            stored = {label: Signature(text, settings) for label, text in dict(texts).items()}
            matched, changed = match_metrics(metrics, stored)
            self.runs.append(EarlierRun(run_id, their_systems, matched, changed))
            partners = match_systems(systems, their_systems)
            for label, theirs in matched.items():
                self._add(label, run.filter(metric=theirs).drop_nulls("value"), partners)

    def of(self, group: SliceKey, label: str, latest: int | None = None) -> list[DayScore]:
        """A group's scores, oldest first: all, or those of the `latest` few runs."""
        chosen = {run.run_id for run in (self.runs[-latest:] if latest else self.runs)}
        return [score for score in self._scores.get((group, label), ()) if score.run_id in chosen]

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
