"""The sums of every slice that `--find-slices` tries."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from secrets import token_hex
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array
from saiten.infra.executor import Executor, Job, Store
from saiten.infra.row_cache import RowCache
from saiten.metrics.base.ordered import OrderStatistic
from saiten.tasks.aggregate.measure import finish_sums, set_aside
from saiten.tasks.aggregate.partial_sums import Measurements, PartialSums
from saiten.tasks.aggregate.passes import Passes, outcomes_for
from saiten.tasks.aggregate.per_value import keyed_by_value, value_shards
from saiten.tasks.aggregate.summing import sum_partition
from saiten.tasks.plan.plan import Binding, Plan
from saiten.tasks.search.dense import SEARCH_BUCKETS, DenseSums, SearchedStatistic, distinct_keys
from saiten.tasks.search.grid import SliceGrid, in_sample, lay_out_slices
from saiten.tasks.shape.indexing import IndexedPartition, IndexedTable
from saiten.tasks.shape.loaded import Grouping, LoadedPartition
from saiten.tasks.slices import Slice

REST = ("<rest>", None)
"""Added to a slice, it names all other rows."""
_DENSE_VALUES = 1 << 23
"""The most numbers in the dense array of one task: 64 MiB."""
_LISTED_ROWS = 4_000_000
"""About how often rows may be listed under a slice, unless the table itself has more rows."""

_Members: TypeAlias = Callable[[LoadedPartition], tuple[Array, Array]]
"""Lists each row once for each of its slices: the row, in rising order, and the slice's index."""


class SliceSearch:
    """Sums the metrics of one table over a grid of slices.

    Most statistics are summed straight into a dense array. The others (order statistics, `per=`,
    very many keys) are summed as `--slice` would sum them. That repeats a row for each of its
    slices, so it takes a sample of a large table.
    """

    def __init__(
        self,
        plan: Plan,
        table: IndexedTable,
        columns: Mapping[str, str],
        passes: Passes,
        edges: Mapping[str, Sequence[float]],
        executor: Executor,
    ) -> None:
        self._plan, self._table, self._passes, self._executor = plan, table, passes, executor
        self._layout = replace(plan.layout, slicings=())  # the columns of --slice are not read
        self.grid, self.sample = lay_out_slices(columns, self._layout, table, edges, executor)
        self.listed: dict[str, float] = {}
        """The metrics that were not summed densely, and the share of the rows that was used."""

    def sums(self, measured: Measurements) -> dict[str, PartialSums]:
        """The sums of all the slices, by metric label."""
        sums: dict[str, PartialSums] = {}
        for binding in dict.fromkeys(self._plan.bindings.values()):
            labels = [label for label, bound in self._plan.bindings.items() if bound == binding]
            if not (corpus := measured.sums[labels[0]].sums):
                continue
            task = DenseSums(self._statistic(binding), self.grid, distinct_keys(corpus))
            additive = not binding.per and not isinstance(binding.step, OrderStatistic)
            if additive and math.prod(task.shape) <= _DENSE_VALUES:
                sums |= dict.fromkeys(labels, task.as_sums(self._run(binding, task, _added)))
                continue
            slices_per_row = max(_LISTED_ROWS / sum(self._table.rows.values()), 1)
            rate = min(1, slices_per_row / len(self.grid.crossings))
            self.listed |= dict.fromkeys(labels, rate)
            members = partial(_in_grid, self.grid, rate)
            sums |= self._sum_listed(
                labels, self.grid.slices, members, math.ceil(rate * len(self.grid.crossings))
            )
        return sums

    def with_rests(self, label: str, slices: Sequence[Slice]) -> PartialSums:
        """The sums of some slices and of the rows outside each, from all the rows."""
        sides = [side for values in slices for side in (values, (*values, REST))]
        members = partial(_inside_or_outside, self.grid, slices)
        return self._sum_listed([label], sides, members, len(slices))[label]

    def _sum_listed(
        self, labels: Sequence[str], slices: Sequence[Slice], members: _Members, slices_per_row: int
    ) -> dict[str, PartialSums]:
        """`labels` are those of metrics that share a statistic."""
        binding, scratch = self._plan.bindings[labels[0]], self._executor.scratch
        statistic, folder = self._statistic(binding), f"{self.grid.folder}/{token_hex(8)}"
        shards = value_shards(self._plan, self._table, slices_per_row)
        keys = statistic.group_keys(slices)
        task = _ListedSums(statistic, keys, members, shards, scratch, folder)
        merged = self._run(binding, task, _merge)
        metrics = {label: self._plan.metrics[label] for label in labels}
        return finish_sums(binding, metrics, merged, statistic.outcomes, shards, self._executor)

    def _statistic(self, binding: Binding) -> SearchedStatistic:
        outcomes, systems = outcomes_for(binding, self._passes), list(self._table.rows)
        cache = RowCache.of(self._executor)
        return SearchedStatistic(binding, outcomes, self._layout, systems, cache)

    def _run(self, binding: Binding, task: Callable[..., Any], merge: Callable[..., Any]) -> Any:
        job = Job("Searching slices", task, self._table.parts, merge, binding.step.placement())
        return self._executor.run(job)[0]


@dataclass(frozen=True)
class _ListedSums:
    """The task that sums a partition under a list of each row's slices."""

    statistic: SearchedStatistic
    group_keys: pa.Array
    members: _Members
    value_shards: Mapping[str, int]
    scratch: Store
    folder: str

    def __call__(self, part: IndexedPartition) -> PartialSums | None:
        partition, rows = self.statistic.measure(part)
        members, slices = self.members(partition)
        if not len(members):
            return None
        systems = self.statistic.system_of_rows(partition)[members]
        codes = slices.astype(np.int32) * len(self.statistic.systems) + systems
        groups = pa.DictionaryArray.from_arrays(codes, self.group_keys)
        bucket_bits = partition.bucket_bits(partition.id_hashes)
        groupings = [Grouping.of(groups, members, bucket_bits, SEARCH_BUCKETS)]
        binding = self.statistic.binding
        many_values = binding.per in self.value_shards
        if binding.per:
            groupings = keyed_by_value(groupings, partition, binding.per, many_values)
        summed = sum_partition(binding, rows, partition, groupings, many_values)
        name = f"{self.folder}/{part.index}"
        return set_aside(binding, summed, self.value_shards, self.scratch, name)


def _in_grid(grid: SliceGrid, rate: float, partition: LoadedPartition) -> tuple[Array, Array]:
    """Lists a sample of the rows under their slices of the grid."""
    chosen = np.flatnonzero(in_sample(partition, rate))
    codes = grid.codes(partition.part)[:, chosen]
    slices = np.column_stack([crossing.of_rows(codes) for crossing in grid.crossings])
    return np.repeat(chosen, (slices >= 0).sum(axis=1)), slices[slices >= 0]


def _inside_or_outside(
    grid: SliceGrid, slices: Sequence[Slice], partition: LoadedPartition
) -> tuple[Array, Array]:
    """Lists every row under 2i if it is in slice i, and else under 2i + 1."""
    codes = grid.codes(partition.part)
    sides = [2 * index + ~grid.holds(values, codes) for index, values in enumerate(slices)]
    return np.repeat(np.arange(partition.size), len(slices)), np.column_stack(sides).ravel()


def _added(parts: list[Array]) -> Array:
    return sum(parts[1:], parts[0])


def _merge(parts: list[PartialSums | None]) -> PartialSums | None:
    """A partition gives None if none of its rows is in the sample."""
    present = [part for part in parts if part is not None]
    return PartialSums.merge(present) if present else None
