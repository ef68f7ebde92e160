"""The rows worth reading of a stored run: the worst, the most regressed and the most improved."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property

import pyarrow.parquet as pq

from saiten.flows.report.overview import Entry, Overview, SameMeasure
from saiten.tasks.result import RUN_ID
from saiten.tasks.rows.extremes import ORDERS, Extremes, Line, Order, Selection, find_extremes
from saiten.tasks.rows.pairing import Pairing, Series, row_groups
from saiten.tasks.store.runs import RunStore

LISTINGS, KEPT = 6, 8
"""The most lists that a page shows, and the most rows in each."""


@dataclass(frozen=True)
class StoredRows:
    """A run's per-row scores, and those of its baseline."""

    overview: Overview
    file: pq.ParquetFile
    baseline_file: pq.ParquetFile | None
    """The same file, unless the baseline is a run. None if that kept no per-row scores."""
    partners: Mapping[Series, Series]
    """Of the systems and metrics that are paired with the baseline."""

    @cached_property
    def metrics(self) -> list[str]:
        """Those that give single rows a score."""
        tables = row_groups(self.file, ["metric"])
        scored = {label for table in tables for label in table["metric"].unique().to_pylist()}
        return [label for label in self.overview.metrics if label in scored]

    def extremes(
        self, selections: Sequence[Selection], counts: Mapping[Order, int]
    ) -> list[Extremes]:
        wanted = {(system, each.metric) for each in selections for system in each.systems}
        entries = [e for e in self.overview.overall if (e.score.system, e.score.metric) in wanted]
        pairing = Pairing(
            {series: self.partners.get(series) for series in wanted},
            {entry.score.metric: entry.goal.merit for entry in entries},
            sum(entry.score.rows for entry in entries),
        )
        baseline_file = self.baseline_file or self.file
        return find_extremes(selections, counts, pairing, self.file, baseline_file)


@contextmanager
def stored_rows(overview: Overview, store: RunStore) -> Iterator[StoredRows | None]:
    """None if the run kept no per-row scores."""
    run_id, name = overview.result.run_id, overview.baseline
    compared = [e for e in overview.overall if e.comparison and e.comparison.delta is not None]
    with ExitStack() as stack:
        if (file := stack.enter_context(store.rows(run_id))) is None:
            yield None
        elif name is None or store.manifest(run_id)["settings"].get("unpaired"):
            yield StoredRows(overview, file, file, {})
        elif name in overview.systems:
            partners = {_series(entry): (name, entry.score.metric) for entry in compared}
            yield StoredRows(overview, file, file, partners)
        elif not RUN_ID.fullmatch(name):
            yield StoredRows(overview, file, file, {})
        elif (stored := stack.enter_context(store.rows(name))) is None:
            yield StoredRows(overview, file, None, {})
        else:
            yield StoredRows(
                overview, file, stored, _stored_partners(compared, store, run_id, name)
            )


def _series(entry: Entry) -> Series:
    return entry.score.system, entry.score.metric


def _stored_partners(
    entries: Sequence[Entry], store: RunStore, run_id: str, baseline: str
) -> dict[Series, Series]:
    """As in the comparison itself: metrics meet by signature, and systems by name."""
    scores = store.result(baseline).score_list
    signatures = {score.metric: score.signature for score in scores}
    same = SameMeasure.of(store, run_id, [baseline])
    one_system = len({score.system for score in scores}) == 1
    partners = {}
    for entry in entries:
        system, label = _series(entry)
        alike = [
            their for their, text in signatures.items() if same.holds(entry.score, baseline, text)
        ]
        their_label = alike[0] if alike and label not in alike else label
        partners[system, label] = scores[0].system if one_system else system, their_label
    return partners


# The report's section "Rows"


@dataclass(frozen=True)
class RowList:
    entry: Entry
    worst: Sequence[Line]
    changed: Mapping[Order, Sequence[tuple[Line, Line | None]]]
    """The most regressed and improved, with the baseline's lines. Empty if rows are not paired."""
    baseline_lacks_rows: bool


def examples(overview: Overview, store: RunStore) -> list[RowList] | None:
    """The section's lists, or None if the run kept no per-row scores."""
    with stored_rows(overview, store) as rows:
        if rows is None:
            return None
        entries = _worth_listing(overview, rows.metrics)
        selections = [
            Selection(score.metric, [score.system], tuple(score.slice.items()))
            for score in (entry.score for entry in entries)
        ]
        found = rows.extremes(selections, dict.fromkeys(ORDERS, KEPT)) if entries else []
    return [_listing(entry, extremes, rows) for entry, extremes in zip(entries, found, strict=True)]


def _worth_listing(overview: Overview, metrics: Sequence[str]) -> list[Entry]:
    """Failed gates and regressions first. Then the first metric of each system, and so on."""
    systems = {system: index for index, system in enumerate(overview.systems_by_concern)}

    def urgency(entry: Entry) -> tuple[bool, bool, int, float]:
        fine = not entry.failed and entry.change != "worse"
        within = systems[entry.score.system] if fine else entry.gain
        return fine, not entry.failed, overview.metrics.index(entry.score.metric), within

    usable = (each for each in overview.entries if each.score.metric in metrics and each.score.rows)
    notable = (e for e in usable if e.failed or e.change == "worse" or not e.score.slice)
    return sorted(notable, key=urgency)[:LISTINGS]


def _listing(entry: Entry, extremes: Extremes, rows: StoredRows) -> RowList:
    """No row that is as good as the best is among the worst, unless all are."""
    worst = [line for line, _ in extremes.rows["worst"]]
    flawed = [line for line in worst if entry.goal.merit(line["value"]) < extremes.best_merit]
    orders = ORDERS[1:] if _series(entry) in rows.partners else ()
    changed = {order: extremes.rows[order] for order in orders}
    return RowList(entry, flawed or worst, changed, rows.baseline_file is None)
