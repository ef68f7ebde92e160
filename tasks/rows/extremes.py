"""Finds the worst rows, and those that lost or gained most, in their true order.

One pass keeps only the indices of the few lines that lead. Their texts are read last.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from saiten.infra.buffers import offsets_of
from saiten.tasks.rows.pairing import Pairing, row_groups, slices_of
from saiten.tasks.slices import Slice

Order: TypeAlias = Literal["worst", "regressed", "improved"]
ORDERS: tuple[Order, ...] = get_args(Order)
Line: TypeAlias = Mapping[str, Any]
_BATCH_LINES = 2048


@dataclass(frozen=True)
class Selection:
    """The lines of one metric, for some systems and perhaps one slice."""

    metric: str
    systems: Collection[str | None]
    slice: Slice = ()

    def of(self, lines: pl.DataFrame) -> pl.DataFrame:
        systems = pl.col("system").is_in(list(self.systems), nulls_equal=True)
        lines = lines.filter(systems, metric=self.metric)
        if not self.slice:
            return lines
        names, wanted = dict(self.slice), tuple(sorted(self.slice))
        inside = [text for text in lines["slice"].unique() if wanted in slices_of(text, names)]
        return lines.filter(pl.col("slice").is_in(inside))


@dataclass(frozen=True)
class Extremes:
    """What was found for one selection."""

    rows: Mapping[Order, Sequence[tuple[Line, Line | None]]]
    """Each line with the baseline's, if that has the row. Equal lines keep their order."""
    best_merit: float


def find_extremes(
    selections: Sequence[Selection],
    counts: Mapping[Order, int],
    pairing: Pairing,
    file: pq.ParquetFile,
    baseline_file: pq.ParquetFile,
) -> list[Extremes]:
    """`counts` says how many rows are wanted in each order."""
    leaders = [_Leaders(selection, counts) for selection in selections]
    for lines in pairing.pair(row_groups(file), row_groups(baseline_file)):
        for each in leaders:
            each.add(lines)
    pairs = [pair for each in leaders for order in counts for pair in each.indices(order)]
    ours = _fetch(file, (index for index, _ in pairs))
    theirs = _fetch(baseline_file, (index for _, index in pairs if index is not None))
    return [
        Extremes(
            {o: [(ours[now], theirs.get(then)) for now, then in each.indices(o)] for o in counts},
            each.best_merit,
        )
        for each in leaders
    ]


@dataclass
class _Leaders:
    """The lines of a selection that lead each order so far."""

    selection: Selection
    counts: Mapping[Order, int]
    best_merit: float = -math.inf
    kept: dict[Order, pl.DataFrame] = field(default_factory=dict)

    def add(self, lines: pl.DataFrame) -> None:
        lines = self.selection.of(lines)
        self.best_merit = lines["merit"].to_numpy().max(initial=self.best_merit)
        for order, count in self.counts.items():
            gain = pl.col("gain")
            key = {"worst": pl.col("merit"), "regressed": gain, "improved": -gain}[order]
            new = lines.select("index", "index_before", key=key)
            new = new if order == "worst" else new.filter(pl.col("key") < 0)
            both = pl.concat([self.kept.get(order, new.clear()), new])
            self.kept[order] = both.bottom_k(count, by=["key", "index"]).sort("key", "index")

    def indices(self, order: Order) -> list[tuple[int, Any]]:
        """Each line's, and its partner's or None."""
        return self.kept[order].select("index", "index_before").rows() if self.kept else []


def _fetch(file: pq.ParquetFile, indices: Iterable[int]) -> dict[int, Line]:
    """Whole lines, by their index."""
    sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
    starts, wanted = offsets_of(np.array(sizes)), np.array(sorted(set(indices)), np.int64)
    lines: dict[int, Line] = {}
    for group in np.unique(np.searchsorted(starts, wanted, "right") - 1).tolist():
        start = starts[group]
        for batch in file.iter_batches(_BATCH_LINES, [group], use_threads=False):
            inside = wanted[(start <= wanted) & (wanted < start + len(batch))]
            lines |= zip(inside.tolist(), batch.take(inside - start).to_pylist(), strict=True)
            start += len(batch)
    return lines
