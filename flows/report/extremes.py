"""Finds the worst and the most regressed lines of per-row files, however large they are.

One scan reads a row group at a time. Lines that must be paired by id go to local shards that each
fit in memory. The few lines that are shown are read last.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from saiten.flows.report.goals import Goal
from saiten.infra.buffers import Array, offsets_of

KEPT = 8
SHARD_LINES = 250_000
_PROSE_LENGTH = 30
"""References that are typically shorter than this are labels, numbers or short answers."""

_LINE = np.dtype([("id", np.uint64), ("merit", np.float64), ("place", np.int64), ("short", bool)])


@dataclass(frozen=True)
class RowSelection:
    """Some of the lines of a per-row file."""

    system: str | None
    metric: str
    goal: Goal
    slice: tuple[tuple[str, str | None], ...] = ()

    def of(self, lines: pl.DataFrame) -> Array:
        own = pl.col("system").eq_missing(self.system) & (pl.col("metric") == self.metric)
        lines = lines.filter(own, pl.col("value").is_not_null())
        if self.slice:
            inside = [s for s in lines["slice"].unique() if self._covers(json.loads(s))]
            lines = lines.filter(pl.col("slice").is_in(inside))
        chosen = np.empty(len(lines), _LINE)
        chosen["id"], chosen["place"] = lines["id"].hash(), lines["place"]
        chosen["merit"] = self.goal.merit(lines["value"].to_numpy())  # type: ignore[arg-type]
        chosen["short"] = lines["short"]
        return chosen

    def _covers(self, values: dict[str, str | None]) -> bool:
        return values.items() >= set(self.slice)


@dataclass
class Collector:
    """Keeps a choice's worst lines, and all of them on disk if it has a folder."""

    choice: RowSelection
    folder: Path | None
    shards: int
    worst: Array = field(default_factory=lambda: np.empty(0, _LINE))
    best: float = -math.inf

    @property
    def places(self) -> list[int]:
        """Of the worst lines, without any that is as good as the best, unless all are."""
        flawed = self.worst[self.worst["merit"] < self.best]
        return (flawed if len(flawed) else self.worst)["place"].tolist()

    def add(self, batch: pl.DataFrame) -> None:
        lines = self.choice.of(batch)
        both = np.concatenate([self.worst, lines])
        self.best = lines["merit"].max(initial=self.best)
        lowest = np.concatenate([_lowest(both[both["short"] == short]) for short in (False, True)])
        self.worst = lowest[np.argsort(lowest["merit"] == self.best, kind="stable")][:KEPT]
        if self.folder is not None:
            shards = lines["id"] % self.shards
            for shard in np.unique(shards):
                with (self.folder / str(shard)).open("ab") as file:
                    lines[shards == shard].tofile(file)

    def shard(self, shard: int) -> pl.DataFrame:
        assert self.folder is not None
        path = self.folder / str(shard)
        return pl.DataFrame(np.fromfile(path, _LINE) if path.exists() else np.empty(0, _LINE))


def collect(file: pq.ParquetFile, collectors: Sequence[Collector]) -> None:
    """A short text often gets the worst score for one word, and teaches little."""
    start, typical = 0, None
    length = pl.col("reference").str.len_chars().fill_null(0)
    for batch in _batches(file, ["system", "id", "slice", "metric", "value", "reference"]):
        typical = batch.select(length.median()).item() if typical is None else typical
        short = length < (typical / 2 if typical >= _PROSE_LENGTH else 0)
        batch = batch.with_columns(place=pl.int_range(start, start + len(batch)), short=short)
        for collector in collectors:
            collector.add(batch)
        start += len(batch)


def metrics_in(file: pq.ParquetFile) -> set[str]:
    return {metric for batch in _batches(file, ["metric"]) for metric in batch["metric"].unique()}


def most_regressed(own: Collector, baseline: Collector) -> list[tuple[int, int]]:
    """The places of the lines that lost most, each with its place in the baseline's file."""

    def losers(pairs: pl.DataFrame) -> pl.DataFrame:
        return pairs.bottom_k(KEPT, by=order).sort(order)

    order = ["short", "gain", "place"]
    gain = (pl.col("merit") - pl.col("merit_right")).alias("gain")
    shards = (own.shard(n).join(baseline.shard(n), on="id") for n in range(own.shards))
    found = [losers(pairs.with_columns(gain).filter(pl.col("gain") < 0)) for pairs in shards]
    return losers(pl.concat(found)).select("place", "place_right").rows()


def fetch(file: pq.ParquetFile, places: Iterable[int]) -> dict[int, dict[str, Any]]:
    """Whole lines, by their place."""
    sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
    starts, wanted = offsets_of(np.array(sizes)), np.array(sorted(set(places)), np.int64)
    lines = {}
    for group in np.unique(np.searchsorted(starts, wanted, "right") - 1).tolist():
        start = starts[group]
        for batch in file.iter_batches(2048, [group], use_threads=False):
            for place in wanted[(start <= wanted) & (wanted < start + len(batch))].tolist():
                [lines[place]] = batch.slice(place - start, 1).to_pylist()
            start += len(batch)
    return lines


def _batches(file: pq.ParquetFile, columns: list[str]) -> Iterator[pl.DataFrame]:
    for group in range(file.num_row_groups):
        yield pl.DataFrame(file.read_row_group(group, columns, use_threads=False))


def _lowest(lines: Array) -> Array:
    """Of equal lines, the earliest."""
    if len(lines) > KEPT:
        lines = lines[lines["merit"] <= np.partition(lines["merit"], KEPT - 1)[KEPT - 1]]
    return lines[np.argsort(lines["merit"], kind="stable")[:KEPT]]
