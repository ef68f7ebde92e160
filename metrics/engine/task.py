"""The task that measures one partition, or finds that an earlier run has."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from typing import Any, TypeAlias

import pyarrow as pa

from saiten.metrics.contract.batch import Batch
from saiten.metrics.contract.cluster import Store
from saiten.metrics.contract.metric import Metric
from saiten.metrics.contract.ordered import OrderStatistic
from saiten.metrics.contract.statistic import Rows, Statistic
from saiten.metrics.contract.survey import Survey
from saiten.metrics.engine import checkpoints, row_scores
from saiten.metrics.engine.census import Part
from saiten.metrics.engine.checkpoints import digest
from saiten.metrics.engine.plan import Plan
from saiten.metrics.engine.sheet import Sheet
from saiten.metrics.engine.tally import Entries, Tally
from saiten.metrics.errors import RunError
from saiten.metrics.sums.table import table_from_bytes, table_to_bytes

_Output: TypeAlias = tuple[Tally, dict[str, pa.Table]]
"""What a statistic gave for a partition, and the per-row scores of its metrics."""


@dataclass(frozen=True)
class Measured:
    """What some partitions gave."""

    tallies: Sequence[Tally]
    """One for each statistic of the task."""
    reused: int
    """How many of the partitions' tallies came from checkpoints."""
    row_scores: Sequence[str]
    """The keys under which scratch holds each partition's per-row scores, as Parquet."""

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
        restored = {statistic: self._restore(statistic, key) for statistic, key in keys.items()}
        missing = [statistic for statistic, found in restored.items() if found is None]
        sheet = cache(partial(self._read, part, missing))
        outputs = [restored[s] or self._measure(s, sheet(), key) for s, key in keys.items()]
        files = []
        if self.plan.settings.per_row:
            scores = {label: table for _, own in outputs for label, table in own.items()}
            files = [digest("rows", list(keys.values()), list(scores), part.index)]
            lines = row_scores.as_parquet(sheet(), scores)
            checkpoints.save(self.scratch, files[0], [lines])
        return Measured([tally for tally, _ in outputs], len(keys) - len(missing), files)

    def _read(self, part: Part, statistics: Sequence[Statistic]) -> Sheet:
        layout, per_row = self.plan.layout, self.plan.settings.per_row
        inputs = [name for statistic in statistics for name in statistic.inputs()]
        needed = [column for name in inputs for column in layout.inputs[name]]
        columns = self.plan.columns() if per_row else needed
        return Sheet(
            part, layout, columns, per_row=per_row, cache=self.cache, surveys=self.findings
        )

    def _restore(self, statistic: Statistic, key: str) -> _Output | None:
        if self.cache is None or (tally := checkpoints.load_tally(self.cache, key)) is None:
            return None
        scores = {}
        for label, rows_key in self._row_keys(statistic, key).items():
            if (blobs := checkpoints.load(self.cache, rows_key)) is None:
                return None
            scores[label] = table_from_bytes(blobs[0])
        return tally, scores

    def _measure(self, statistic: Statistic, sheet: Sheet, key: str) -> _Output:
        selection = sheet.select(statistic)
        entries = Entries.of(sheet, selection, _rows(statistic, selection.batch))
        if isinstance(statistic, OrderStatistic):
            # Its entries are as large as its input, so a checkpoint would save nothing.
            return self._record(entries, f"records/{key}-{sheet.part.index}"), {}
        tally, row_keys = entries.summed(), self._row_keys(statistic, key)
        scores = {
            label: row_scores.score_rows(self.plan.metrics[label], selection, entries)
            for label in row_keys
        }
        if self.cache is not None and not entries.rows.provisional:
            for label, table in scores.items():
                checkpoints.save(self.cache, row_keys[label], [table_to_bytes(table)])
            checkpoints.save_tally(self.cache, key, tally)
        return tally, scores

    def _record(self, entries: Entries, name: str) -> Tally:
        if not entries.scored.any():
            return entries.counted()
        self.scratch.write(name, entries.unsummed().to_bytes())
        return replace(entries.counted(), records=[name])

    def _row_keys(self, statistic: Statistic, key: str) -> dict[str, str]:
        """Where the per-row scores of the statistic's metrics are kept, if they are wanted."""
        labels = self._metrics_of(statistic) if self.plan.settings.per_row else ()
        return {label: digest(key, self.plan.signature(label)) for label in labels}

    def _metrics_of(self, statistic: Statistic) -> dict[str, Metric]:
        return {label: m for label, m in self.plan.metrics.items() if m.statistic() == statistic}

    def _key(self, statistic: Statistic, part: Part) -> str:
        layout = self.plan.layout
        inputs = {name: layout.inputs[name] for name in statistic.inputs()}
        return digest(
            part.partition.key,
            statistic.identity(),
            sorted({m.version for m in self._metrics_of(statistic).values()} - {1}),
            asdict(replace(layout, inputs=inputs)),
            part.buckets,
            [self.fingerprints[survey] for survey in statistic.surveys()],
            list(part.rows_before.items()) if layout.bucketed and not layout.ids else None,
        )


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
