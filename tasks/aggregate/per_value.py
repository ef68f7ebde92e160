"""The sums behind `per=`, and behind `--group` for metrics that read single rows.

Rows are summed as always, under one more key: `VALUE`. What follows depends on what is resampled.
Few values stay apart in the sums, and their rows are resampled. Many values are shuffled to where
all their sums meet and scored there, and each is then one row of a mean.
"""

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
from saiten.infra.hashing import hash_rows
from saiten.infra.shuffle import Shard, shards_of
from saiten.infra.threads import InProcessExecutor
from saiten.metrics.base.metric import Metric, Totals
from saiten.metrics.base.ordered import OrderStatistic, ScoredRows
from saiten.metrics.base.statistic import Statistic
from saiten.metrics.base.sums import ORIGIN, Sums, find_cells, sorted_cells
from saiten.tasks.aggregate.order_statistics import StoredRecords, scored_rows
from saiten.tasks.aggregate.partial_sums import RESERVED, PartialSums, unescaped
from saiten.tasks.aggregate.summing import with_rows
from saiten.tasks.per_value import ROWS, VALUE, PerValue
from saiten.tasks.plan.plan import Plan
from saiten.tasks.shape.indexing import IndexedTable
from saiten.tasks.shape.loaded import Grouping, LoadedPartition
from saiten.tasks.slices import as_text

SHARD_ENTRIES = 1 << 19
"""About how many entries one task scores."""
GIANT_BYTES = 96 << 20
"""A larger shard holds a value with very many rows, and is ranked by many tasks."""
_BLOCK_NUMBERS = 1 << 21
"""About how many numbers the totals of the values that are scored at once may hold."""
_ENTRIES, _SQUARES = "<entries>", "<squares>"
SPREAD = "standard_deviation"
"""The fact of each slice that says how much the scores of its many values differ."""


def value_shards(plan: Plan, table: IndexedTable, slices_per_row: int) -> dict[str, int]:
    """For each column of `per=` that has many values, how many shards they are spread over."""
    entries = sum(table.rows.values()) * slices_per_row
    columns = {binding.per for binding in plan.bindings.values() if binding.per}
    return dict.fromkeys(columns - table.few_values, -(-entries // SHARD_ENTRIES))


def keyed_by_value(
    groupings: Sequence[Grouping], partition: LoadedPartition, column: str, many_values: bool
) -> list[Grouping]:
    """The groupings with the key `VALUE`.

    For few values, that is the value as JSON. For many, it is a hash of the value and the slice,
    and the value also chooses the bucket, as all its rows are resampled together.
    """
    if not many_values:
        texts = as_text(partition.column(column))
        names = [json.dumps(text, ensure_ascii=False) for text in texts.dictionary.to_pylist()]
        values = pa.DictionaryArray.from_arrays(texts.indices, pa.array(names, pa.large_string()))
        return [
            each.with_key(VALUE, values if each.rows is None else values.take(each.rows))
            for each in groupings
        ]
    hashes, keyed = hash_rows([partition.column(column)]), []
    bucket_bits = partition.bucket_bits(hashes)
    for grouping in groupings:
        slices = grouping.keys["group"]
        salts = hash_rows([slices.dictionary])[to_numpy(slices.indices)]
        by_value = Grouping.of(slices, grouping.rows, bucket_bits, grouping.buckets)
        keyed.append(by_value.with_key(VALUE, pa.array(grouping.of_members(hashes) + salts)))
    return keyed


def finish_few_values(merged: PartialSums) -> PartialSums:
    """Moves each value's rows from the counts into the sums, where the formula reads them."""
    counts, sums = merged.counts, merged.sums
    if sums is not None:
        keys = {name: plain(sums.keys[name]) for name in (*RESERVED, VALUE, *sums.keys)}
        sums = with_rows(Sums(keys, sums.columns), counts).added_up()
    by_slice = Sums({name: plain(counts.keys[name]) for name in RESERVED}, counts.columns)
    conventions = {**merged.conventions, "resampled": "rows"}
    return PartialSums(by_slice.added_up(), sums, merged.row_facts, conventions=conventions)


def finish_many_values(
    statistic: Statistic,
    metrics: Mapping[str, Metric],
    merged: PartialSums,
    outcomes: Mapping[Any, Any],
    shard_count: int,
    executor: Executor,
) -> dict[str, PartialSums]:
    """Scores each value in its shard, and returns the sums of those scores by metric label."""
    averaged = [metric for metric in metrics.values() if isinstance(metric, PerValue)]
    scorer = _ValueScorer(statistic, averaged, outcomes)
    shards = list(filter(None, shards_of(executor, merged.records, shard_count)))
    is_giant = [isinstance(statistic, OrderStatistic) and s.size > GIANT_BYTES for s in shards]
    parts = [
        scorer.giant(shard, executor)
        for shard, giant in zip(shards, is_giant, strict=True)
        if giant
    ]
    if usual := [shard for shard, giant in zip(shards, is_giant, strict=True) if not giant]:
        parts += executor.run(Job("Averaging", scorer, usual, _merge))
    sums: Sequence[Sums | None] = _merge(parts) if parts else [None] * len(averaged)
    conventions = {**merged.conventions, "resampled": "values"}
    return {
        label: PartialSums(
            _group_counts(merged.counts, scored) if metric.of_groups else merged.counts,
            scored and _without_squares(scored),
            merged.row_facts,
            facts=_spreads(scored) if scored else {},
            conventions=conventions,
        )
        for label, metric, scored in zip(metrics, averaged, sums, strict=True)
    }


def _without_squares(sums: Sums) -> Sums:
    return Sums(sums.keys, {name: c for name, c in sums.columns.items() if name != _SQUARES})


def _spreads(sums: Sums) -> dict[str, dict[str, float]]:
    slices = Sums({"group": sums.keys["group"]}, sums.columns).added_up()
    with np.errstate(all="ignore"):
        mean, square = (slices.columns[n] / slices.columns["share"] for n in ("score", _SQUARES))
        spreads = np.sqrt(np.maximum(square - mean**2, 0)).tolist()
    groups = slices.keys["group"].to_pylist()
    return {group: {SPREAD: spread} for group, spread in zip(groups, spreads, strict=True)}


def _merge(parts: list[list[Sums]]) -> list[Sums]:
    return [Sums.merge(sums) for sums in zip(*parts, strict=True)]


def _group_counts(of_rows: Sums, sums: Sums | None) -> Sums:
    """Counts groups instead of rows, as `--group` reports them. Every slice is kept."""
    if sums is None:
        return of_rows
    groups, none = sums.columns["values"] + sums.columns["undefined"], np.zeros(len(sums), np.int64)
    counted = Sums(sums.keys, {"rows": groups, "skipped": none, "skipped_signs": none})
    rest = Sums(of_rows.keys, {**of_rows.columns, "rows": 0 * of_rows.columns["rows"]})
    return Sums.merge([counted, rest])


@dataclass(frozen=True)
class _ValueScorer:
    """The task that scores a shard's values, and sums their scores for each metric."""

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
            scores = np.where(defined, scores, 0)
            columns = {"score": scores * share, "share": share, _SQUARES: scores**2 * share}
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
    """Applies the formula to many groups at once. The key `group` holds each entry's index."""
    if not len(sums):
        return np.full(len(rows), np.nan)
    sums = sums.take(np.argsort(to_numpy(sums.keys["group"]), kind="stable"))
    numbers = to_numpy(sums.keys["group"])
    statistic_keys = unescaped({name: key for name, key in sums.keys.items() if name != "group"})
    columns = unescaped({n: column for n, column in sums.columns.items() if n != ORIGIN})
    width = sum(column[0].size for column in columns.values())
    combinations = len(find_cells(list(statistic_keys.values()), len(sums)))
    # A block has only the keys of its own values, so that it stays small under many keys.
    block = max(
        1,
        _BLOCK_NUMBERS // (width * combinations),
        int((_BLOCK_NUMBERS * len(rows) / (width * len(sums))) ** 0.5),
    )
    bounds = offsets_of(np.bincount(numbers, minlength=len(rows)))
    scores = np.full(len(rows), np.nan)
    for first in range(0, len(rows), block):
        last = min(first + block, len(rows))
        span = slice(bounds[first], bounds[last])
        keys, cells = sorted_cells(
            {name: key[span] for name, key in statistic_keys.items()}, span.stop - span.start
        )
        totals = {}
        for name, column in columns.items():
            dense = np.zeros((last - first, max(1, len(cells)), *column.shape[1:]))
            dense[numbers[span] - first, cells.of_row] = column[span]
            totals[name] = dense if statistic_keys else dense[:, 0]
        with np.errstate(all="ignore"):
            scores[first:last] = metric.value(Totals(rows[first:last], totals, keys, separate=True))
    return scores
