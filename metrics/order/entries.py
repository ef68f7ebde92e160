"""Scores that wait to be ranked. Ranks belong to a series: one column of one group's rows."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from saiten.metrics.buffers import Array, plain, to_numpy
from saiten.metrics.order.records import Share


@dataclass(frozen=True)
class Entries:
    series: Array
    scores: Array
    truth: Array
    """A number that goes with each score."""
    buckets: Array

    def __post_init__(self) -> None:
        for column in vars(self).values():
            column.flags.writeable = False  # as Arrow's are, so that kernels compile once

    def __len__(self) -> int:
        return len(self.scores)

    @staticmethod
    def of(share: Share) -> "Entries":
        rows = share.read()
        series, buckets, width = rows.groups, rows.buckets, rows.scores.shape[1]
        if width > 1:
            series = (series[:, None] * width + np.arange(width, dtype=np.int32)).ravel()
            buckets = np.repeat(buckets, width)
        return Entries(series, rows.scores.ravel(), rows.truth.ravel(), buckets)

    def to_table(self) -> pa.Table:
        return pa.table(vars(self))

    @staticmethod
    def from_table(table: pa.Table) -> "Entries":
        return Entries(*(to_numpy(plain(column)) for column in table.columns))

    def take(self, places: Array) -> "Entries":
        return Entries(*(column.take(places) for column in vars(self).values()))

    def sorted(self) -> "Entries":
        """By series, then by score."""
        order = np.argsort(self.scores)
        first, last = self.series.min(), self.series.max()
        if first < last:
            narrow = (self.series - first).astype(np.min_scalar_type(last - first))  # for radix
            order = order[np.argsort(narrow[order], kind="stable")]
        return self.take(order)
