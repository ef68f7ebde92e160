"""The sums that a formula turns into a score."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from saiten.infra.buffers import Array
from saiten.metrics.base import moments


@dataclass(frozen=True)
class Totals:
    """A statistic's columns, summed over some rows.

    A column's axes are: the leading axis, if any (replicates, or single rows); the key, if the
    statistic has keys; and those that one entry has. Index from the end, with `...`.
    """

    rows: Array
    """How many rows, or their total weight in a weighted run."""
    columns: Mapping[str, Array]
    keys: Mapping[str, pa.Array] = field(default_factory=dict)
    """The sorted combinations along the key axis. Some may have no rows in a replicate."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """What an order statistic found out about the group. `value` does not get these."""
    separate: bool = False
    """Whether the leading axis runs over different corpora, and not over resamples of one."""

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    def mean(self, name: str) -> Array:
        return self.columns[name] / self.rows

    def scatter(self) -> Array:
        """`[..., i, j]` is the sum of (xᵢ − mean xᵢ)(xⱼ − mean xⱼ) over `Rows.moments`."""
        return moments.scatter(self.columns[moments.PRODUCTS])
