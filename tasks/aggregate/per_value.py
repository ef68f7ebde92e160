"""The sums behind `per=`. metrics/base/per_value.py has the formula that reads them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, offsets_of, plain, to_numpy
from saiten.infra.errors import InputError
from saiten.infra.executor import Executor, Job
from saiten.infra.executors.in_process import InProcessExecutor
from saiten.metrics.base import moments
from saiten.metrics.base.cells import find_cells, sorted_cells
from saiten.metrics.base.metric import Metric
from saiten.metrics.base.ordered import OrderStatistic
from saiten.metrics.base.per_value import ROWS, VALUE, PerValue
from saiten.metrics.base.score_table import ScoredRows
from saiten.metrics.base.statistic import Statistic
from saiten.metrics.base.sums import Sums
from saiten.metrics.base.totals import Totals
from saiten.tasks.aggregate.partial_sums import PartialSums
from saiten.tasks.aggregate.records import StoredRecords, scored_rows
from saiten.tasks.aggregate.reserved_names import RESERVED, unescaped
from saiten.tasks.aggregate.summing import with_rows
from saiten.tasks.plan.plan import Plan
from saiten.tasks.regroup import Shard, shards_of
from saiten.tasks.shape.indexing import PartitionIndex
from saiten.tasks.slices import SliceKey

SHARD_ENTRIES = 1 << 19
GIANT_BYTES = 96 << 20
"""A larger shard holds a value with very many rows, and is ranked by many tasks."""
_BLOCK_NUMBERS = 1 << 21
_ENTRIES = "<entries>"


def value_shards(plan: Plan, index: PartitionIndex) -> dict[str, int]:
    """For each column of `per=` that has many values, how many shards they are spread over."""
    entries = sum(index.rows.values()) * (1 + len(plan.layout.slicings))
    columns = {binding.per for binding in plan.bindings.values() if binding.per}
    return dict.fromkeys(columns - index.few_values, -(-entries // SHARD_ENTRIES))


def keyed_by_value(found: PartialSums) -> PartialSums:
    """Few values were measured as slices. Here they become a key within the real slices."""

    def rekeyed(table: Sums) -> Sums:
        encoded = plain(table.keys["group"]).dictionary_encode()
        parsed = [SliceKey.parse(key) for key in encoded.dictionary.to_pylist()]
        values = [json.dumps(dict(key.slice)[VALUE], ensure_ascii=False) for key in parsed]
        slices = [
            SliceKey(k.system, tuple(p for p in k.slice if p[0] != VALUE)).key for k in parsed
        ]
        group, value = (
            pa.array(t, pa.large_string()).take(encoded.indices) for t in (slices, values)
        )
        own = {name: key for name, key in table.keys.items() if name not in RESERVED}
        return Sums(
            {"group": group, "bucket": table.keys["bucket"], VALUE: value, **own}, table.columns
        )

    counts = rekeyed(found.counts)
    sums = None if found.sums is None else with_rows(rekeyed(found.sums), counts).added_up()
    counts = Sums({name: counts.keys[name] for name in RESERVED}, counts.columns).added_up()
    conventions = {**found.conventions, "resampled": "rows"}
    return PartialSums(counts, sums, found.row_facts, conventions=conventions)


def score_values(
    statistic: Statistic,
    metrics: Mapping[str, Metric],
    found: PartialSums,
    outcomes: Mapping[Any, Any],
    count: int,
    executor: Executor,
) -> dict[str, PartialSums]:
    """Each of many values is scored where all its rows meet, and is then one row of a mean."""
    averaged = [metric for metric in metrics.values() if isinstance(metric, PerValue)]
    scorer = _Scorer(statistic, averaged, outcomes)
    shards = list(filter(None, shards_of(executor.scratch, found.records, count)))
    is_giant = [isinstance(statistic, OrderStatistic) and s.size > GIANT_BYTES for s in shards]
    parts = [
        scorer.giant(shard, executor)
        for shard, giant in zip(shards, is_giant, strict=True)
        if giant
    ]
    if usual := [shard for shard, giant in zip(shards, is_giant, strict=True) if not giant]:
        parts += executor.run(Job("Averaging", scorer, usual, _merge))
    sums: Sequence[Sums | None] = _merge(parts) if parts else [None] * len(averaged)
    conventions = {**found.conventions, "resampled": "values"}
    return {
        label: PartialSums(
            _group_counts(found.counts, own) if metric.of_groups else found.counts,
            own,
            found.row_facts,
            conventions=conventions,
        )
        for label, metric, own in zip(metrics, averaged, sums, strict=True)
    }


def _merge(parts: list[list[Sums]]) -> list[Sums]:
    return [Sums.merge(sums) for sums in zip(*parts, strict=True)]


def _group_counts(of_rows: Sums, sums: Sums | None) -> Sums:
    """Counts in which a group is a row. It still has every slice that `of_rows` has."""
    if sums is None:
        return of_rows
    groups, none = sums.columns["values"] + sums.columns["undefined"], np.zeros(len(sums), np.int64)
    counted = Sums(sums.keys, {"rows": groups, "skipped": none, "skipped_signs": none})
    rest = Sums(of_rows.keys, {**of_rows.columns, "rows": 0 * of_rows.columns["rows"]})
    return Sums.merge([counted, rest])


@dataclass(frozen=True)
class _Scorer:
    statistic: Statistic
    metrics: Sequence[PerValue]
    outcomes: Mapping[Any, Any]

    def __call__(self, shard: Shard) -> list[Sums]:
        entries = Sums.concatenate(list(map(Sums.from_table, shard.tables())))
        values, numbers = _values_of(entries)
        if isinstance(self.statistic, OrderStatistic):
            rows = scored_rows(entries, numbers, bucketed=False)
            return self._reduce(values, [lambda: rows], InProcessExecutor())
        keys = {name: key for name, key in entries.keys.items() if name not in (*RESERVED, VALUE)}
        columns = {name: column for name, column in entries.columns.items() if name != ROWS}
        return self._score(values, Sums({"group": pa.array(numbers), **keys}, columns).added_up())

    def giant(self, shard: Shard, executor: Executor) -> list[Sums]:
        """Runs on the driver, and reads one of the shard's segments in each task."""
        pieces = [replace(shard, segments=[segment]) for segment in shard.segments]
        [values] = executor.run(Job("Counting", _values_in, pieces, _merge_values))
        return self._reduce(
            values, [partial(_rows_in, piece, values.keys[VALUE]) for piece in pieces], executor
        )

    def _reduce(self, values: Sums, readers: Sequence[Any], executor: Executor) -> list[Sums]:
        assert isinstance(self.statistic, OrderStatistic)
        sizes, weights = values.columns[_ENTRIES], values.columns[ROWS]
        records = StoredRecords(readers, sizes, weights, self.outcomes, executor, detailed=False)
        sums = self.statistic.reduce(records).sums
        keys = {name: key for name, key in sums.keys.items() if name != "bucket"}
        return self._score(values, Sums(keys, sums.columns))

    def _score(self, values: Sums, sums: Sums) -> list[Sums]:
        rows, keys = values.columns[ROWS], {name: values.keys[name] for name in RESERVED}
        results = []
        for metric in self.metrics:
            scores = score_by_group(metric.metric, rows, sums)
            defined = np.isfinite(scores) & (rows > 0)
            share = defined * (rows if metric.by_rows else 1.0)
            columns = {"score": np.where(defined, scores, 0) * share, "share": share}
            counts = {"values": defined, "undefined": ~defined}
            results.append(Sums(keys, columns | counts).added_up())
        return results


def _values_of(entries: Sums) -> tuple[Sums, Array]:
    """The distinct values, with their slices, buckets and sizes, and the value of each entry."""
    cells = find_cells([entries.keys[VALUE]], len(entries))
    buckets = to_numpy(entries.keys["bucket"])
    if (buckets != buckets[cells.first_rows][cells.of_row]).any():
        raise InputError(
            "A metric is averaged over values whose rows lie in several clusters of --cluster-by. "
            "Those values are what is resampled, so cluster by a column that keeps each whole."
        )
    amounts = entries.columns.get(ROWS, entries.columns.get("weight"))
    sizes = entries.columns.get(_ENTRIES)
    columns = {
        _ENTRIES: np.bincount(cells.of_row, sizes).astype(np.int64),
        ROWS: np.bincount(cells.of_row, amounts).astype(np.float64),
    }
    keys = {name: entries.keys[name].take(cells.first_rows) for name in (*RESERVED, VALUE)}
    return Sums(keys, columns), cells.of_row.astype(np.int32)


def _values_in(piece: Shard) -> Sums:
    return _values_of(Sums.from_table(piece.read()))[0]


def _merge_values(parts: list[Sums]) -> Sums:
    return _values_of(Sums.concatenate(parts))[0]


def _rows_in(piece: Shard, values: pa.Array) -> ScoredRows:
    entries = Sums.from_table(piece.read())
    return scored_rows(entries, to_numpy(pc.index_in(entries.keys[VALUE], values)), bucketed=False)


def score_by_group(metric: Metric, rows: Array, sums: Sums) -> Array:
    """The score of each value, whose number is the key `group`. Values lie on the leading axis."""
    if not len(sums):
        return np.full(len(rows), np.nan)
    sums = sums.take(np.argsort(to_numpy(sums.keys["group"]), kind="stable"))
    numbers = to_numpy(sums.keys["group"])
    own = unescaped({name: key for name, key in sums.keys.items() if name != "group"})
    columns = unescaped({n: column for n, column in sums.columns.items() if n != moments.ORIGIN})
    width = sum(column[0].size for column in columns.values())
    kinds = len(find_cells(list(own.values()), len(sums)))
    # A block has only the keys of its own values, so that it stays small under many keys.
    block = max(
        1,
        _BLOCK_NUMBERS // (width * kinds),
        int((_BLOCK_NUMBERS * len(rows) / (width * len(sums))) ** 0.5),
    )
    bounds, scores = (
        offsets_of(np.bincount(numbers, minlength=len(rows))),
        np.full(len(rows), np.nan),
    )
    for first in range(0, len(rows), block):
        last = min(first + block, len(rows))
        span = slice(bounds[first], bounds[last])
        keys, cells = sorted_cells(
            {name: key[span] for name, key in own.items()}, span.stop - span.start
        )
        totals = {}
        for name, column in columns.items():
            dense = np.zeros((last - first, max(1, len(cells)), *column.shape[1:]))
            dense[numbers[span] - first, cells.of_row] = column[span]
            totals[name] = dense if own else dense[:, 0]
        with np.errstate(all="ignore"):
            scores[first:last] = metric.value(Totals(rows[first:last], totals, keys, separate=True))
    return scores
