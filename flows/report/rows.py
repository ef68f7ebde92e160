"""The rows worth reading: the worst and the most regressed, where the run did worst.

Per-row files may be of any size. One scan reads a row group at a time, and lines that must be
paired by id are shuffled into shards that each fit in memory. The few lines that are shown are read
last, by their index in the file.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from saiten.flows.report.differences import Line
from saiten.flows.report.overview import Entry, Goal, Overview, SameMeasure
from saiten.infra.buffers import Array, offsets_of
from saiten.infra.executor import Store
from saiten.infra.shuffle import RoutedBlob, by_hash, shards_of, write_routed
from saiten.infra.storage.files import Folder
from saiten.infra.threads import InProcessExecutor
from saiten.tasks.result import RUN_ID
from saiten.tasks.store.runs import RunStore

LISTINGS, KEPT = 6, 8
"""The most lists that a page shows, and the most rows in each."""
SHARD_LINES = 250_000
_PROSE_LENGTH = 30
"""References that are typically shorter than this are labels, numbers or short answers."""

_LINE = np.dtype([("id", np.uint64), ("merit", np.float64), ("index", np.int64), ("short", bool)])


@dataclass(frozen=True)
class RowList:
    entry: Entry
    worst: Sequence[Line]
    regressed: Sequence[tuple[Line, Line]] | None
    """Each with the baseline's line. None if there are no such lines to compare with."""
    baseline_lacks_rows: bool


@dataclass(frozen=True)
class Counterparts:
    """The baseline's per-row file, and which of its lines each entry is compared with."""

    file: pq.ParquetFile
    selections: Mapping[RowSelection, RowSelection]
    lacks_rows: bool = False


def examples(overview: Overview, store: RunStore) -> list[RowList] | None:
    """The lists of the section "Rows", or None if the run kept no per-row scores."""
    with ExitStack() as stack:
        if (file := stack.enter_context(store.rows(overview.result.run_id))) is None:
            return None
        entries = _worth_listing(overview, _metrics_in(file))
        baseline = _counterparts(overview, store, entries, file, stack)
        folder = stack.enter_context(TemporaryDirectory(prefix="saiten-"))
        return _listings(entries, file, baseline, folder) if entries else []


def _worth_listing(overview: Overview, metrics: set[str]) -> list[Entry]:
    """Failed gates and regressions first. Then the first metric of each system, and so on."""
    systems = {system: index for index, system in enumerate(overview.systems_by_concern)}

    def urgency(entry: Entry) -> tuple[bool, bool, int, float]:
        fine = not entry.failed and entry.change != "worse"
        within = systems[entry.score.system] if fine else entry.gain
        return fine, not entry.failed, overview.metrics.index(entry.score.metric), within

    usable = (each for each in overview.entries if each.score.metric in metrics and each.score.rows)
    notable = (e for e in usable if e.failed or e.change == "worse" or not e.score.slice)
    return sorted(notable, key=urgency)[:LISTINGS]


def _selection(entry: Entry) -> RowSelection:
    score = entry.score
    return RowSelection(score.system, score.metric, entry.goal, tuple(score.slice.items()))


def _counterparts(
    overview: Overview,
    store: RunStore,
    entries: Sequence[Entry],
    file: pq.ParquetFile,
    stack: ExitStack,
) -> Counterparts:
    compared = [_selection(entry) for entry in entries if entry.comparison]
    name = overview.baseline
    if store.manifest(overview.result.run_id)["settings"].get("unpaired"):
        return Counterparts(file, {})
    if name in overview.systems:
        return Counterparts(file, {c: RowSelection(name, c.metric, c.goal) for c in compared})
    if name is None or not RUN_ID.fullmatch(name):
        return Counterparts(file, {})
    if (stored := stack.enter_context(store.rows(name))) is None:
        return Counterparts(file, {}, lacks_rows=True)
    # As in the comparison itself: metrics meet by signature, and systems by name.
    scores = store.result(name).score_list
    same = SameMeasure.of(store, overview.result.run_id, [name])
    labels = {
        entry.score.metric: label
        for signature, label in {score.signature: score.metric for score in scores}.items()
        for entry in entries
        if same.holds(entry.score, name, signature)
    }
    one_system = len({score.system for score in scores}) == 1
    selections = {
        c: RowSelection(
            scores[0].system if one_system else c.system,
            labels.get(c.metric, c.metric),
            c.goal,
        )
        for c in compared
    }
    return Counterparts(stored, selections)


def _listings(
    entries: Sequence[Entry], file: pq.ParquetFile, baseline: Counterparts, folder: str
) -> list[RowList]:
    shards = 1 + baseline.file.metadata.num_rows // SHARD_LINES

    def collector(selection: RowSelection, paired: bool) -> Collector:
        return Collector(selection, Folder(mkdtemp(dir=folder)) if paired else None, shards)

    ours = {c: collector(c, c in baseline.selections) for c in map(_selection, entries)}
    theirs = {
        selection: collector(selection, paired=True)
        for selection in set(baseline.selections.values())
    }
    _collect(file, list(ours.values()))
    if theirs:
        _collect(baseline.file, list(theirs.values()))
    pairs = {c: _most_regressed(ours[c], theirs[o]) for c, o in baseline.selections.items()}
    worst = {selection: each.indices for selection, each in ours.items()}

    paired = [pair for some in pairs.values() for pair in some]
    indices = [index for some in worst.values() for index in some]
    lines = _fetch(file, [*indices, *(index for index, _ in paired)])
    before = _fetch(baseline.file, (index for _, index in paired))
    return [
        RowList(
            entry,
            [lines[index] for index in worst[selection]],
            [(lines[now], before[then]) for now, then in pairs[selection]]
            if selection in pairs
            else None,
            baseline.lacks_rows,
        )
        for entry, selection in zip(entries, ours, strict=True)
    ]


# Scanning a per-row file


@dataclass(frozen=True)
class RowSelection:
    """Some of the lines of a per-row file."""

    system: str | None
    metric: str
    goal: Goal
    slice: tuple[tuple[str, str | None], ...] = ()

    def of(self, lines: pl.DataFrame) -> Array:
        selected = pl.col("system").eq_missing(self.system) & (pl.col("metric") == self.metric)
        lines = lines.filter(selected, pl.col("value").is_not_null())
        if self.slice:
            inside = [s for s in lines["slice"].unique() if self._covers(json.loads(s))]
            lines = lines.filter(pl.col("slice").is_in(inside))
        chosen = np.empty(len(lines), _LINE)
        chosen["id"], chosen["index"] = lines["id"].hash(), lines["index"]
        chosen["merit"] = self.goal.merit(lines["value"].to_numpy())  # type: ignore[arg-type]
        chosen["short"] = lines["short"]
        return chosen

    def _covers(self, values: dict[str, str | None]) -> bool:
        return values.items() >= set(self.slice)


@dataclass
class Collector:
    """Keeps the worst lines of a selection. With a `store`, it also shuffles them all by id."""

    selection: RowSelection
    store: Store | None
    shards: int
    worst: Array = field(default_factory=lambda: np.empty(0, _LINE))
    best: float = -math.inf
    blobs: list[RoutedBlob] = field(default_factory=list)

    @property
    def indices(self) -> list[int]:
        """The worst lines, without any that is as good as the best, unless all are."""
        flawed = self.worst[self.worst["merit"] < self.best]
        return (flawed if len(flawed) else self.worst)["index"].tolist()

    def add(self, batch: pl.DataFrame) -> None:
        lines = self.selection.of(batch)
        both = np.concatenate([self.worst, lines])
        self.best = lines["merit"].max(initial=self.best)
        lowest = np.concatenate([_lowest(both[both["short"] == short]) for short in (False, True)])
        self.worst = lowest[np.argsort(lowest["merit"] == self.best, kind="stable")][:KEPT]
        if self.store is not None and len(lines):
            table, name = pl.DataFrame(lines).to_arrow(), str(len(self.blobs))
            shard_of_line = by_hash(lines["id"], self.shards)
            self.blobs.append(write_routed(self.store, name, table, shard_of_line, self.shards))

    def by_shard(self) -> Iterator[pl.DataFrame]:
        assert self.store is not None
        for shard in shards_of(InProcessExecutor(self.store), self.blobs, self.shards):
            yield pl.DataFrame(shard.read() if shard else np.empty(0, _LINE))


def _collect(file: pq.ParquetFile, collectors: Sequence[Collector]) -> None:
    """Passes every line of the file to the collectors.

    Short references are marked and listed last: one wrong word gives them the worst score.
    """
    start, typical = 0, None
    length = pl.col("reference").str.len_chars().fill_null(0)
    for batch in _batches(file, ["system", "id", "slice", "metric", "value", "reference"]):
        typical = batch.select(length.median()).item() if typical is None else typical
        short = length < (typical / 2 if typical >= _PROSE_LENGTH else 0)
        batch = batch.with_columns(index=pl.int_range(start, start + len(batch)), short=short)
        for collector in collectors:
            collector.add(batch)
        start += len(batch)


def _metrics_in(file: pq.ParquetFile) -> set[str]:
    return {metric for batch in _batches(file, ["metric"]) for metric in batch["metric"].unique()}


def _most_regressed(system: Collector, baseline: Collector) -> list[tuple[int, int]]:
    """The indices of the lines that lost most, each with its index in the baseline's file."""

    def losers(pairs: pl.DataFrame) -> pl.DataFrame:
        return pairs.bottom_k(KEPT, by=order).sort(order)

    order = ["short", "gain", "index"]
    gain = (pl.col("merit") - pl.col("merit_right")).alias("gain")
    both = zip(system.by_shard(), baseline.by_shard(), strict=True)
    shards = (ours.join(theirs, on="id") for ours, theirs in both)
    worst = [losers(pairs.with_columns(gain).filter(pl.col("gain") < 0)) for pairs in shards]
    return losers(pl.concat(worst)).select("index", "index_right").rows()


def _fetch(file: pq.ParquetFile, indices: Iterable[int]) -> dict[int, dict[str, Any]]:
    """Whole lines, by their index."""
    sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
    starts, wanted = offsets_of(np.array(sizes)), np.array(sorted(set(indices)), np.int64)
    lines = {}
    for group in np.unique(np.searchsorted(starts, wanted, "right") - 1).tolist():
        start = starts[group]
        for batch in file.iter_batches(2048, [group], use_threads=False):
            for index in wanted[(start <= wanted) & (wanted < start + len(batch))].tolist():
                [lines[index]] = batch.slice(index - start, 1).to_pylist()
            start += len(batch)
    return lines


def _batches(file: pq.ParquetFile, columns: list[str]) -> Iterator[pl.DataFrame]:
    for group in range(file.num_row_groups):
        yield pl.DataFrame(file.read_row_group(group, columns, use_threads=False))


def _lowest(lines: Array) -> Array:
    """The few lines with the least merit. Of equal lines, the earliest are kept."""
    if len(lines) > KEPT:
        lines = lines[lines["merit"] <= np.partition(lines["merit"], KEPT - 1)[KEPT - 1]]
    return lines[np.argsort(lines["merit"], kind="stable")[:KEPT]]
