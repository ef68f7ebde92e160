"""Adds up what a statistic gave for one partition, by slice and by bucket."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, plain
from saiten.infra.errors import RunError
from saiten.metrics.base import moments
from saiten.metrics.base.batch import Batch
from saiten.metrics.base.facts import Facts
from saiten.metrics.base.ordered import OrderStatistic
from saiten.metrics.base.per_value import ROWS
from saiten.metrics.base.statistic import Rows, Statistic
from saiten.metrics.base.sums import Sums
from saiten.tasks.aggregate.partial_sums import PartialSums
from saiten.tasks.aggregate.reserved_names import escaped
from saiten.tasks.plan.binding import Binding
from saiten.tasks.shape.grouping import Grouping
from saiten.tasks.shape.loaded import LoadedPartition


def measure_rows(statistic: Statistic, batch: Batch, size: int) -> Rows:
    """What the statistic gives for a batch, in terms of the `size` rows of its partition.

    `owners` are places in the partition, `skipped` marks each of its rows that has no score, and
    the entries of such rows are gone.
    """
    rows = statistic.measure(batch) if len(batch) else Rows({})
    _check_lengths(statistic, rows, len(batch))
    places, owners = batch.positions, rows.owners
    skipped = np.full(size, places is not None)
    skipped[slice(None) if places is None else places] = (
        False if rows.skipped is None else rows.skipped
    )
    if places is not None:
        owners = places if owners is None else places[owners]
    if rows.skipped is not None and rows.skipped.any():
        owners = np.arange(size) if owners is None else owners
        keep = ~skipped[owners]
        owners, rows = (
            owners[keep],
            replace(
                rows,
                columns={name: column[keep] for name, column in rows.columns.items()},
                keys={name: key.filter(keep) for name, key in rows.keys.items()},
                moments=tuple(variable[keep] for variable in rows.moments),
            ),
        )
    facts = {**batch.facts, **rows.facts}
    return replace(rows, owners=owners, skipped=skipped, facts=facts)


def sum_partition(
    binding: Binding, rows: Rows, partition: LoadedPartition, across_values: bool
) -> PartialSums:
    """The sums of what `measure_rows` gave. An order statistic's entries stay as they are.

    With `across_values`, entries have the key `VALUE`, and wait for the other rows of their value.
    """
    assert rows.skipped is not None
    weights = None
    if binding.weight:
        weights = partition.weights(binding.weight)
        weights = np.where(rows.skipped, 0.0, weights) if rows.skipped.any() else weights
    if binding.per and across_values:
        coarse, groupings = partition.groupings_across(binding.per)
        found = _counted(rows, coarse, partition.id_hashes, None)
    else:
        groupings = partition.groupings_within(binding.per) if binding.per else partition.groupings
        found = _counted(rows, groupings, partition.id_hashes, weights)
    if not found.rows:
        return found
    if isinstance(binding.step, OrderStatistic):
        entries = _unsummed(rows, groupings, weights)
        return replace(found, sums=entries if len(entries) else None)
    sums = _summed(rows, groupings, weights)
    if across_values:
        return replace(found, sums=with_rows(sums, _counted(rows, groupings, None, weights).counts))
    return replace(found, sums=sums, binary=_binary_columns(rows))


def with_rows(sums: Sums, counts: Sums) -> Sums:
    """`sums` with the column `ROWS`, for what `Totals.rows` is to be under each key of `counts`.

    It comes as further entries, which add nothing to the other columns. They borrow the first
    entry's own keys, or have null there if the rows gave no entry at all.
    """
    counts = counts.take(np.flatnonzero(counts.columns["rows"]))
    amounts = counts.columns.get("weight", counts.columns["rows"]).astype(np.float64)
    first = (sums if len(sums) else _null_entry(sums)).take(np.zeros(len(counts), np.int64))
    nothing = {
        name: c if name == moments.ORIGIN else np.zeros_like(c) for name, c in first.columns.items()
    }
    own = Sums(sums.keys, {**sums.columns, ROWS: np.zeros(len(sums))})
    return Sums.concatenate([own, Sums({**first.keys, **counts.keys}, {**nothing, ROWS: amounts})])


def _null_entry(like: Sums) -> Sums:
    return Sums(
        {name: pa.nulls(1, plain(key).type) for name, key in like.keys.items()},
        {name: np.zeros((1, *c.shape[1:]), c.dtype) for name, c in like.columns.items()},
    )


def _counted(
    rows: Rows, groupings: Sequence[Grouping], ids: Array | None, weights: Array | None
) -> PartialSums:
    """How many rows were scored and skipped, without any sums. Weights are 0 for skipped rows."""
    assert rows.skipped is not None
    counts = [grouping.count(rows.skipped, ids, weights) for grouping in groupings]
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
    """Every entry that has any weight under its keys, once for each slice that its row is in."""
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
    """Also gives the entry of `rows` that each one repeats, unless they are the same."""
    entries, members = grouping.spread(rows.owners)
    keys = {
        name: key if members is None else key.take(members) for name, key in grouping.keys.items()
    }
    own = Sums(*escaped(rows.keys, rows.columns))
    own = own if entries is None else own.take(entries)
    return Sums({**keys, **own.keys}, own.columns), entries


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
    products = moments.of_rows(variables, cells, None if weights is None else weights[chosen])
    return Sums(sums.keys, {**sums.columns, **products})


def _check_lengths(statistic: Statistic, rows: Rows, size: int) -> None:
    """A faulty statistic must not give a wrong score."""
    entries = size if rows.owners is None else len(rows.owners)
    for column in (*rows.columns.values(), *rows.keys.values(), *rows.moments):
        if getattr(column, "ndim", 1) == 0 or len(column) != entries:
            name = type(statistic.author()).__name__
            raise RunError(f"{name} must give one entry for each of the batch's {entries} rows.")
