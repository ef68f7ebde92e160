"""Counts the rows that each system wins, ties and loses against the baseline."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import polars as pl
import pyarrow as pa

from saiten.infra.executor import Executor, Store
from saiten.tasks.aggregate.partial_sums import Measurements
from saiten.tasks.aggregate.row_scores import read_pieces
from saiten.tasks.plan.plan import Plan
from saiten.tasks.result import Comparison, Result
from saiten.tasks.rows.pairing import COLUMNS, Pairing, Series, row_groups, slices_of
from saiten.tasks.significance.baselines import Baseline, StoredBaseline, match_run
from saiten.tasks.significance.scores import group_of, undirected_metrics
from saiten.tasks.slices import SliceKey
from saiten.tasks.store.runs import RunStore

_OUTCOMES = {1: "wins", 0: "ties", -1: "losses"}
_Counts = Counter[tuple[SliceKey, str, str]]
"""By group, metric label and outcome."""


def count_wins(
    plan: Plan,
    measured: Measurements,
    baseline: Baseline,
    store: RunStore | None,
    result: Result,
    executor: Executor,
) -> Result:
    """Fills in the comparisons whose metric has a direction, and per-row scores on both sides."""
    undirected = undirected_metrics(plan, measured)
    compared = [c for c in result.comparison_list if c.delta is not None]
    series = {(c.system, c.metric) for c in compared if c.metric not in undirected}
    if not (series and plan.settings.pairs_rows):
        return result
    partners: dict[Series, Series | None]
    if isinstance(baseline, StoredBaseline) and (run := baseline.run):
        match, run_id = match_run(run, plan, measured), run.run_id
        partners = {(s, label): (match.partners[s], match.labels[label]) for s, label in series}
    else:
        partners, run_id = {(s, label): (str(baseline), label) for s, label in series}, None
    merits = {label: metric.merit for label, metric in plan.metrics.items()}
    lines = sum(score.rows for score in result.score_list if not score.slice)
    slicings = [(), *map(tuple, plan.layout.slicings)]
    task = _WinCounter(Pairing(partners, merits, lines), slicings, executor.scratch, store, run_id)
    [counts] = executor.map("Pairing rows", task, [measured.row_scores])
    if counts is None:
        note = f"Wins and losses are not counted, as the rows of run {run_id} are damaged."
        return replace(result, warnings=[*result.warnings, note])
    return replace(result, comparison_list=[_with(counts, c) for c in result.comparison_list])


def _with(counts: _Counts, comparison: Comparison) -> Comparison:
    group, label = group_of(comparison), comparison.metric
    wins, ties, losses = (counts[group, label, outcome] for outcome in _OUTCOMES.values())
    if comparison.delta is None or not wins + ties + losses:
        return comparison
    return replace(comparison, wins=wins, ties=ties, losses=losses)


@dataclass(frozen=True)
class _WinCounter:
    """The task that reads all the per-row scores. It gives None if the stored ones are damaged."""

    pairing: Pairing
    slicings: Sequence[Sequence[str]]
    scratch: Store
    store: RunStore | None
    run_id: str | None
    """The baseline, unless that is a system of this run."""

    def __call__(self, pieces: Sequence[str]) -> _Counts | None:
        ours, theirs = (read_pieces(self.scratch, pieces, COLUMNS) for _ in range(2))
        if not (self.store and self.run_id):
            return self._count(self.pairing.pair(ours, theirs))
        try:
            with self.store.rows(self.run_id) as file:
                return self._count(self.pairing.pair(ours, row_groups(file)) if file else ())
        except (OSError, pa.ArrowException):  # the verdict does not depend on them
            return None

    def _count(self, shards: Iterable[pl.DataFrame]) -> _Counts:
        counts: _Counts = Counter()
        for lines in shards:
            signs = lines.drop_nulls("gain").with_columns(pl.col("gain").sign())
            tallies = signs.group_by("system", "metric", "slice", "gain").len()
            slices = {
                text: [one for names in self.slicings for one in slices_of(text, names)]
                for text in tallies["slice"].unique()
            }
            for system, label, text, sign, count in tallies.iter_rows():
                for values in slices[text]:
                    counts[SliceKey(system, values), label, _OUTCOMES[sign]] += count
        return counts
