"""An order statistic's records, in shares that are each a fair load for one task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.metrics.buffers import Array, plain, to_numpy
from saiten.metrics.contract.cluster import Cluster, Job, Store
from saiten.metrics.contract.ordered import Records
from saiten.metrics.sums.table import Sums

TASK_ENTRIES = 1 << 20
"""About how many scores one task holds."""


@dataclass(frozen=True)
class Scored:
    """Rows with a column of scores, and one of truth, for each thing that is ranked."""

    groups: Array
    """Places in `Records.rows`."""
    buckets: Array
    scores: Array
    truth: Array
    ids: Array | None


@dataclass(frozen=True)
class Share:
    store: Store
    names: Sequence[str]
    groups: pa.Array

    def read(self) -> Scored:
        sums = Sums.concatenate([Sums.from_bytes(self.store.read(name)) for name in self.names])
        group, columns = sums.keys["group"].dictionary_encode(), sums.columns
        places = to_numpy(pc.index_in(plain(group.dictionary), self.groups).fill_null(0))
        groups = places[to_numpy(group.indices)] if places.any() else np.zeros(len(sums), np.int32)
        buckets = to_numpy(sums.keys["bucket"])
        return Scored(groups, buckets, columns["score"], columns["truth"], columns.get("id"))


def tasks_for(entries: int) -> int:
    return -(-entries // TASK_ENTRIES)


def shares(records: Records, width: int) -> list[Share]:
    """`width` is how many scores a row has."""
    names, groups = records.names, pa.array(records.rows, pa.large_string())
    step = max(1, len(names) // tasks_for(width * sum(records.rows.values())))
    return [Share(records.store, names[i : i + step], groups) for i in range(0, len(names), step)]


def add_over(records: Records, width: int, count: Callable[[Scored], Sums], on: Cluster) -> Sums:
    """The sum of what `count` makes of each share."""
    job = Job("Counting", partial(_count, count), shares(records, width), Sums.merge)
    return on.run(job)[0]


def named(sums: Sums, **names: Sequence[str]) -> Sums:
    """`sums`, with the places in some of its keys replaced by names."""
    keys = {
        key: pa.DictionaryArray.from_arrays(sums.keys[key], pa.array(values, pa.large_string()))
        for key, values in names.items()
    }
    return Sums({**sums.keys, **keys}, sums.columns)


def _count(count: Callable[[Scored], Sums], share: Share) -> Sums:
    return count(share.read()).added_up()
