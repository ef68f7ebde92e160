"""The sums of every slice that `--find-slices` tries."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, offsets_of, plain
from saiten.infra.executor import Executor, Job
from saiten.metrics.base.ordered import OrderStatistic
from saiten.metrics.base.sums import Sums
from saiten.tasks.aggregate.measure import Measurements, measure
from saiten.tasks.aggregate.partial_sums import PartialSums
from saiten.tasks.aggregate.passes import Passes, outcomes_for
from saiten.tasks.aggregate.slice_arrays import SEARCH_BUCKETS, DenseSums, distinct_keys
from saiten.tasks.aggregate.slice_grid import SliceGrid, in_sample, lay_out_slices
from saiten.tasks.plan.layout import Layout
from saiten.tasks.plan.plan import Plan
from saiten.tasks.shape.indexing import IndexedPartition, PartitionIndex
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.slices import Slice, SliceKey

REST = ("<rest>", None)
"""Added to a slice, it names all other rows."""
_LISTED = "<slices>"
_DENSE_VALUES = 1 << 23
_LISTED_ROWS = 4_000_000


@dataclass(frozen=True)
class SearchedMeasurements(Measurements):
    """With what a later run needs to find where its scores fell."""

    searched: Mapping[str, PartialSums] = field(default_factory=dict)
    """By metric label."""
    edges: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """Of the bins of each numeric column."""


class SliceSearch:
    """Measures the slices of one table.

    Most statistics are summed straight into a dense array. The others (order statistics, `per=`,
    very many keys) are measured as if each row listed its slices in a column of `--slice`. As that
    repeats a row for each of its slices, it takes a sample of a large table.
    """

    def __init__(
        self,
        plan: Plan,
        index: PartitionIndex,
        passes: Passes,
        edges: Mapping[str, Sequence[float]],
        executor: Executor,
    ) -> None:
        self._plan, self._index, self._passes, self._executor = plan, index, passes, executor
        self._layout = replace(plan.layout, slicings=())
        self.grid, self.sample = lay_out_slices(plan.searched, self._layout, index, edges, executor)
        self.listed: dict[str, float] = {}
        """The metrics that were not summed densely, and the share of the rows that was used."""

    def sums(self, measured: Measurements) -> dict[str, PartialSums]:
        plan, found = self._plan, dict[str, PartialSums]()
        parts = [replace(part, buckets=[SEARCH_BUCKETS]) for part in self._index.parts]
        for binding in dict.fromkeys(plan.bindings.values()):
            labels = [label for label, own in plan.bindings.items() if own == binding]
            if not (whole := measured.sums[labels[0]].sums):
                continue
            task = DenseSums(
                *(binding, outcomes_for(binding, self._passes), self._layout, self.grid),
                *(list(self._index.rows), distinct_keys(whole), self._executor.cache),
            )
            additive = not binding.per and not isinstance(binding.step, OrderStatistic)
            if additive and math.prod(task.shape) <= _DENSE_VALUES:
                job = Job("Searching slices", task, parts, _added, binding.step.placement())
                found |= dict.fromkeys(labels, task.as_sums(self._executor.run(job)[0]))
                continue
            rows = sum(self._index.rows.values())
            rate = min(1, max(_LISTED_ROWS / rows, 1) / len(self.grid.crossings))
            self.listed |= dict.fromkeys(labels, rate)
            members = partial(_tried, self.grid, self._layout, rate)
            found |= self._measure(labels, self.grid.slices, members)
        return found

    def with_rests(self, label: str, slices: Sequence[Slice]) -> PartialSums:
        """The sums of some slices and of their rests, from all the rows."""
        names = [own for values in slices for own in (values, (*values, REST))]
        return self._measure([label], names, partial(_sides, self.grid, slices))[label]

    def _measure(
        self,
        labels: Sequence[str],
        slices: Sequence[Slice],
        members: Callable[[IndexedPartition], pa.Array],
    ) -> dict[str, PartialSums]:
        plan = replace(
            self._plan,
            settings=self._plan.settings.model_copy(update={"per_row": False}),
            metrics={label: self._plan.metrics[label] for label in labels},
            bindings={label: self._plan.bindings[label] for label in labels},
            layout=replace(self._layout, slicings=({_LISTED: _LISTED},)),
            types={**self._plan.types, _LISTED: pa.large_list(pa.int32())},
            fingerprints=None,
            long=None,
        )
        parts = [
            replace(part, partition=_Listing(part, members), buckets=[1, SEARCH_BUCKETS])
            for part in self._index.parts
        ]
        found = measure(plan, replace(self._index, parts=parts), self._passes, None, self._executor)
        return {label: _renamed(sums, slices) for label, sums in found.sums.items()}


@dataclass(frozen=True)
class _Listing:
    """A partition with one more column, which lists the numbers of each row's slices."""

    part: IndexedPartition
    members: Callable[[IndexedPartition], pa.Array]

    @property
    def rows(self) -> int:
        return self.part.partition.rows

    @property
    def key(self) -> str:
        return self.part.partition.key

    def read(self, columns: Sequence[str]) -> pa.Table:
        table = self.part.partition.read([name for name in columns if name != _LISTED])
        listed = {_LISTED: self.members(self.part)} if _LISTED in columns else {}
        return pa.table({name: table[name] for name in table.column_names} | listed)

    def locate(self, row: int) -> str:
        return self.part.partition.locate(row)


def _tried(grid: SliceGrid, layout: Layout, rate: float, part: IndexedPartition) -> pa.Array:
    chosen = in_sample(LoadedPartition(part, layout, []), rate)
    codes = grid.codes(part)[:, chosen]
    slices = np.column_stack([crossing.of_rows(codes) for crossing in grid.crossings])
    lengths = np.zeros(len(chosen), np.int64)
    lengths[chosen] = (slices >= 0).sum(axis=1)
    return pa.LargeListArray.from_arrays(offsets_of(lengths), slices[slices >= 0])


def _sides(grid: SliceGrid, slices: Sequence[Slice], part: IndexedPartition) -> pa.Array:
    codes = grid.codes(part)
    sides = [2 * place + ~grid.holds(values, codes) for place, values in enumerate(slices)]
    offsets = len(slices) * np.arange(part.partition.rows + 1)
    return pa.LargeListArray.from_arrays(offsets, np.column_stack(sides).astype(np.int32).ravel())


def _added(parts: list[Array]) -> Array:
    return sum(parts[1:], parts[0])


def _renamed(found: PartialSums, slices: Sequence[Slice]) -> PartialSums:
    """Groups that are listed by number get their names, and the others go."""

    def name(key: str) -> str | None:
        group = SliceKey.parse(key)
        number = dict(group.slice).get(_LISTED)
        return None if number is None else SliceKey(group.system, slices[int(number)]).key

    def renamed(sums: Sums) -> Sums:
        groups = plain(sums.keys["group"]).dictionary_encode()
        names = pa.array(map(name, groups.dictionary.to_pylist()), pa.large_string())
        kept = np.flatnonzero(names.is_valid().take(groups.indices))
        groups = names.take(groups.indices.take(kept)).dictionary_encode()
        sums = sums.take(kept)
        return Sums({**sums.keys, "group": groups}, sums.columns)

    facts = {own: facts for key, facts in found.facts.items() if (own := name(key))}
    return PartialSums(renamed(found.counts), found.sums and renamed(found.sums), facts=facts)
