"""Adds up what a statistic gave for one partition, by slice and by bucket."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, plain
from saiten.infra.errors import RunError
from saiten.metrics.base.facts import MEASURED, Facts
from saiten.metrics.base.ordered import OrderStatistic
from saiten.metrics.base.statistic import Batch, Rows, Statistic
from saiten.metrics.base.sums import ORIGIN, Sums, moments_by_cell
from saiten.tasks.aggregate.partial_sums import PartialSums, escaped
from saiten.tasks.per_value import ROWS, VALUE
from saiten.tasks.plan.plan import Binding
from saiten.tasks.shape.loaded import Grouping, LoadedPartition


def measure_rows(statistic: Statistic, batch: Batch, size: int) -> Rows:
    """Runs the statistic on a batch, and restates the result for the `size` rows of its partition.

    `owners` are then indices in the partition, `skipped` marks each of its rows that has no score,
    and the entries of such rows are gone.
    """
    rows = statistic.measure(batch) if len(batch) else Rows({})
    _check_lengths(statistic, rows, len(batch))
    positions, owners = batch.positions, rows.owners
    skipped = np.full(size, positions is not None)
    in_batch = slice(None) if positions is None else positions
    skipped[in_batch] = False if rows.skipped is None else rows.skipped
    if positions is not None:
        owners = positions if owners is None else positions[owners]
    if rows.skipped is not None and rows.skipped.any():
        owners = np.arange(size) if owners is None else owners
        keep = ~skipped[owners]
        owners = owners[keep]
        rows = replace(
            rows,
            columns={name: column[keep] for name, column in rows.columns.items()},
            keys={name: key.filter(keep) for name, key in rows.keys.items()},
            moments=tuple(variable[keep] for variable in rows.moments),
        )
    facts = {**batch.facts, **rows.facts, MEASURED: len(batch)}
    return replace(rows, owners=owners, skipped=skipped, facts=facts)


def sum_partition(
    binding: Binding,
    rows: Rows,
    partition: LoadedPartition,
    groupings: Sequence[Grouping],
    many_values: bool,
) -> PartialSums:
    """Sums what `measure_rows` gave under each grouping. An order statistic stays unsummed.

    With `many_values` of `per=`, only the sums keep the key `VALUE`, so that the counts stay small.
    """
    assert rows.skipped is not None
    weights, sample = None, partition.sample(binding)
    if binding.weight:
        weights = partition.weights(binding.weight)
        weights = np.where(rows.skipped, 0.0, weights) if rows.skipped.any() else weights
    if many_values:
        by_slice = [grouping.without_key(VALUE) for grouping in groupings]
        counted = _counted(rows, by_slice, sample, partition.id_hashes, None)
    else:
        counted = _counted(rows, groupings, sample, partition.id_hashes, weights)
    if not counted.rows:
        return counted
    if isinstance(binding.step, OrderStatistic):
        entries = _unsummed(rows, groupings, weights)
        return replace(counted, sums=entries if len(entries) else None)
    sums = _summed(rows, groupings, weights)
    if many_values:
        by_value = _counted(rows, groupings, sample, None, weights).counts
        return replace(counted, sums=with_rows(sums, by_value))
    return replace(counted, sums=sums, binary=_binary_columns(rows))


def with_rows(sums: Sums, counts: Sums) -> Sums:
    """Adds the column `ROWS` to `sums`: the rows, or their weight, under each key of `counts`.

    The counts come as further entries, which add nothing to the other columns. For the statistic's
    keys they borrow those of the first entry, or have null if the rows gave no entry at all.
    """
    counts = counts.take(np.flatnonzero(counts.columns["rows"]))
    amounts = counts.columns.get("weight", counts.columns["rows"]).astype(np.float64)
    first = (sums if len(sums) else _null_entry(sums)).take(np.zeros(len(counts), np.int64))
    zeros = {name: c if name == ORIGIN else np.zeros_like(c) for name, c in first.columns.items()}
    entries = Sums(sums.keys, {**sums.columns, ROWS: np.zeros(len(sums))})
    return Sums.concatenate(
        [entries, Sums({**first.keys, **counts.keys}, {**zeros, ROWS: amounts})]
    )


def _null_entry(like: Sums) -> Sums:
    return Sums(
        {name: pa.nulls(1, plain(key).type) for name, key in like.keys.items()},
        {name: np.zeros((1, *c.shape[1:]), c.dtype) for name, c in like.columns.items()},
    )


def _counted(
    rows: Rows,
    groupings: Sequence[Grouping],
    sample: Array | None,
    ids: Array | None,
    weights: Array | None,
) -> PartialSums:
    """How many rows were scored and skipped, without any sums. Weights are 0 for skipped rows."""
    assert rows.skipped is not None
    counts = [grouping.count(rows.skipped, sample, ids, weights) for grouping in groupings]
    return PartialSums(
        Sums.concatenate(counts), None, Facts(rows.facts), conventions=rows.conventions
    )


def _summed(rows: Rows, groupings: Sequence[Grouping], weights: Array | None) -> Sums:
    """Weights multiply the entries here, so that no statistic needs to know of them."""
    if weights is not None:
        weights = weights if rows.owners is None else weights[rows.owners]
        columns = {
            name: (column.T * weights).T
            for name, column in rows.columns.items()
            if name not in rows.unweighted
        }
        rows = replace(rows, columns={**rows.columns, **columns})
    return Sums.concatenate([_sum(rows, grouping, weights) for grouping in groupings])


def _unsummed(rows: Rows, groupings: Sequence[Grouping], weights: Array | None) -> Sums:
    """Every entry whose weight is not 0, once for each slice that its row is in."""
    if weights is not None:
        weights = weights if rows.owners is None else weights[rows.owners]
        rows = replace(rows, columns={**rows.columns, "weight": weights})
    entries = Sums.concatenate([_keyed(rows, grouping)[0] for grouping in groupings])
    if weights is None or weights.all():
        return entries
    return entries.take(np.flatnonzero(entries.columns["weight"]))


def _binary_columns(rows: Rows) -> frozenset[str]:
    columns = rows.columns if has_one_entry_each(rows) else {}
    return frozenset(name for name, column in columns.items() if _is_binary(column))


def has_one_entry_each(rows: Rows) -> bool:
    """Whether every scored row has exactly one entry, and they come in order."""
    assert rows.skipped is not None
    return rows.owners is None or np.array_equal(rows.owners, np.flatnonzero(~rows.skipped))


def _is_binary(column: Array) -> bool:
    if column.ndim > 1 or column.dtype == bool:
        return column.ndim == 1
    # The first few values rule out most columns.
    return all(((part == 0) | (part == 1)).all() for part in (column[:64], column))


def _keyed(rows: Rows, grouping: Grouping) -> tuple[Sums, Array | None]:
    """The entries under a grouping's keys, and the entry of `rows` that each one repeats.

    The second is None if every row is in exactly one slice.
    """
    entries, members = grouping.spread(rows.owners)
    keys = {
        name: key if members is None else key.take(members) for name, key in grouping.keys.items()
    }
    measured = Sums(*escaped(rows.keys, rows.columns))
    measured = measured if entries is None else measured.take(entries)
    return Sums({**keys, **measured.keys}, measured.columns), entries


def _sum(rows: Rows, grouping: Grouping, weights: Array | None) -> Sums:
    entries, repeats = _keyed(rows, grouping)
    if rows.owners is None and not rows.keys:
        cells = grouping.cells
        sums = Sums(grouping.cell_keys, Sums({}, entries.columns).added_up(cells).columns)
    else:
        sums = entries.added_up(cells := entries.cells())
    if not rows.moments:
        return sums
    chosen = slice(None) if repeats is None else repeats
    variables = tuple(variable[chosen] for variable in rows.moments)
    products = moments_by_cell(variables, cells, None if weights is None else weights[chosen])
    return Sums(sums.keys, {**sums.columns, **products})


def _check_lengths(statistic: Statistic, rows: Rows, size: int) -> None:
    """A faulty statistic must not give a wrong score."""
    entries = size if rows.owners is None else len(rows.owners)
    for column in (*rows.columns.values(), *rows.keys.values(), *rows.moments):
        if getattr(column, "ndim", 1) == 0 or len(column) != entries:
            name = type(statistic.author()).__name__
            raise RunError(f"{name} must give one entry for each of the batch's {entries} rows.")
