"""The task that measures one partition, or finds that an earlier run has."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from saiten.metrics.contract.batch import Batch
from saiten.metrics.contract.cluster import Store
from saiten.metrics.contract.ordered import OrderStatistic
from saiten.metrics.contract.statistic import Rows, Statistic
from saiten.metrics.contract.survey import Survey
from saiten.metrics.engine import checkpoints, row_scores
from saiten.metrics.engine.census import Part
from saiten.metrics.engine.plan import Plan
from saiten.metrics.engine.sheet import Sheet
from saiten.metrics.engine.tally import Entries, Tally
from saiten.metrics.errors import RunError


@dataclass(frozen=True)
class Measured:
    """What some partitions gave."""

    tallies: Sequence[Tally]
    """One for each statistic of the task."""
    reused: int
    """How many of the partitions' tallies came from checkpoints."""
    row_scores: Sequence[str]
    """The checkpoints that hold each partition's per-row scores, as Parquet."""

    @staticmethod
    def merge(parts: list["Measured"]) -> "Measured":
        by_statistic = zip(*(part.tallies for part in parts), strict=True)
        return Measured(
            [Tally.merge(tallies) for tallies in by_statistic],
            sum(part.reused for part in parts),
            [key for part in parts for key in part.row_scores],
        )


@dataclass(frozen=True)
class MeasureTask:
    plan: Plan
    statistics: Sequence[Statistic]
    findings: Mapping[Survey[Any], Any]
    fingerprints: Mapping[Survey[Any], str]
    scratch: Store
    cache: Store | None

    def __call__(self, part: Part) -> Measured:
        keys = {statistic: self._key(statistic, part) for statistic in self.statistics}
        rows_key = self._rows_key(part, list(keys.values()))
        tallies = self._restore(keys)
        if rows_key and (len(tallies) < len(keys) or not self._has(rows_key)):
            tallies = {}  # a partition's per-row scores are one file, for all the statistics
        reused = len(tallies)
        if missing := {step: key for step, key in keys.items() if step not in tallies}:
            tallies |= self._measure(part, missing, rows_key)
        return Measured([tallies[s] for s in keys], reused, [rows_key] if rows_key else [])

    def _has(self, key: str) -> bool:
        return self.cache is not None and checkpoints.load(self.cache, key) is not None

    def _restore(self, keys: Mapping[Statistic, str]) -> dict[Statistic, Tally]:
        if self.cache is None:
            return {}
        found = {step: checkpoints.load_tally(self.cache, key) for step, key in keys.items()}
        return {statistic: tally for statistic, tally in found.items() if tally is not None}

    def _measure(
        self, part: Part, keys: Mapping[Statistic, str], rows_key: str | None
    ) -> dict[Statistic, Tally]:
        layout = self.plan.layout
        inputs = [name for statistic in keys for name in statistic.inputs()]
        columns = [column for name in inputs for column in layout.inputs[name]]
        sheet = Sheet(
            part,
            layout,
            self.plan.columns() if rows_key else columns,
            per_row=rows_key is not None,
            cache=self.cache,
            surveys=self.findings,
        )
        tallies, scores = {}, {}
        for statistic, key in keys.items():
            selection = sheet.select(statistic)
            entries = Entries.of(sheet, selection, _rows(statistic, selection.batch))
            tallies[statistic] = self._tally(statistic, entries, key)
            for label, metric in self.plan.metrics.items() if rows_key else ():
                if metric.statistic() == statistic and entries.rows.columns:
                    scores[label] = row_scores.score_rows(metric, selection, entries)
        if rows_key:
            kept = {label: table for label, table in scores.items() if table is not None}
            sink = pa.BufferOutputStream()
            pq.write_table(row_scores.lay_out(sheet, kept), sink, compression="zstd")
            checkpoints.save(self.cache or self.scratch, rows_key, [sink.getvalue().to_pybytes()])
        return tallies

    def _tally(self, statistic: Statistic, entries: Entries, key: str) -> Tally:
        if isinstance(statistic, OrderStatistic):
            # Its entries are as large as its input, so a checkpoint would save nothing.
            if not entries.scored.any():
                return entries.counted()
            name = f"records/{key}-{entries.sheet.part.index}"
            self.scratch.write(name, entries.unsummed().to_bytes())
            return replace(entries.counted(), records=[name])
        tally = entries.summed()
        if self.cache is not None and not entries.rows.provisional:
            checkpoints.save_tally(self.cache, key, tally)
        return tally

    def _key(self, statistic: Statistic, part: Part) -> str:
        layout = self.plan.layout
        inputs = {name: layout.inputs[name] for name in statistic.inputs()}
        return checkpoints.digest(
            part.partition.key,
            statistic.identity(),
            asdict(replace(layout, inputs=inputs)),
            [self.fingerprints[survey] for survey in statistic.surveys()],
            list(part.rows_before.items()) if layout.bucketed and not layout.ids else None,
        )

    def _rows_key(self, part: Part, keys: list[str]) -> str | None:
        plan = self.plan
        if not plan.settings.per_row:
            return None
        metrics = [(label, plan.signature(label)) for label in plan.metrics]
        places = None if plan.layout.ids else list(part.rows_before.items())
        return checkpoints.digest("rows", keys, metrics, plan.layout.inputs, places)


def _rows(statistic: Statistic, batch: Batch) -> Rows:
    """What the statistic measures, checked so that a faulty one cannot give a wrong score."""
    if not len(batch):
        return Rows({})
    rows = statistic.measure(batch)
    entries = len(batch) if rows.owners is None else len(rows.owners)
    for column in (*rows.columns.values(), *rows.keys.values(), *rows.moments):
        if getattr(column, "ndim", 1) == 0 or len(column) != entries:
            name = type(statistic.author()).__name__
            raise RunError(f"{name} must give one entry for each of the batch's {entries} rows.")
    return rows
