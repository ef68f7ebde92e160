"""The rows worth reading: the worst and the most regressed, where the run did worst."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from tempfile import TemporaryDirectory, mkdtemp

import pyarrow.parquet as pq

from saiten.flows.report import extremes
from saiten.flows.report.differences import Line
from saiten.flows.report.extremes import Collector, RowSelection
from saiten.flows.report.overview import Entry, Overview
from saiten.infra.storage.files import Folder
from saiten.tasks.result import RUN_ID
from saiten.tasks.store.runs import RunStore

LISTINGS = 6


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
    choices: Mapping[RowSelection, RowSelection]
    lacks_rows: bool = False


def examples(overview: Overview, store: RunStore) -> list[RowList] | None:
    """None if the run kept no per-row scores."""
    with ExitStack() as stack:
        if (file := stack.enter_context(store.rows(overview.result.run_id))) is None:
            return None
        entries = _worth_listing(overview, extremes.metrics_in(file))
        baseline = _counterparts(overview, store, entries, file, stack)
        folder = stack.enter_context(TemporaryDirectory(prefix="saiten-"))
        return _list(entries, file, baseline, folder) if entries else []


def _worth_listing(overview: Overview, metrics: set[str]) -> list[Entry]:
    """Failed gates and regressions first. Then the first metric of each system, and so on."""
    systems = {system: place for place, system in enumerate(overview.systems_by_concern)}

    def urgency(entry: Entry) -> tuple[bool, bool, int, float]:
        fine = not entry.failed and entry.change != "worse"
        within = systems[entry.score.system] if fine else entry.gain
        return fine, not entry.failed, overview.metrics.index(entry.score.metric), within

    usable = (each for each in overview.entries if each.score.metric in metrics and each.score.rows)
    notable = (f for f in usable if f.failed or f.change == "worse" or not f.score.slice)
    return sorted(notable, key=urgency)[:LISTINGS]


def _choice(entry: Entry) -> RowSelection:
    score = entry.score
    return RowSelection(score.system, score.metric, entry.goal, tuple(score.slice.items()))


def _counterparts(
    overview: Overview,
    store: RunStore,
    entries: Sequence[Entry],
    file: pq.ParquetFile,
    stack: ExitStack,
) -> Counterparts:
    compared = [_choice(entry) for entry in entries if entry.comparison]
    name = overview.baseline
    if store.manifest(overview.result.run_id)["settings"].get("unpaired"):
        return Counterparts(file, {})
    if name in overview.systems:
        return Counterparts(file, {c: RowSelection(name, c.metric, c.goal) for c in compared})
    if name is None or not RUN_ID.fullmatch(name):
        return Counterparts(file, {})
    if (stored := stack.enter_context(store.rows(name))) is None:
        return Counterparts(file, {}, lacks_rows=True)
    # As in the comparison itself: metrics meet by signature, and systems their namesakes.
    scores = store.result(name).score_list
    labels = {score.signature: score.metric for score in scores}
    signatures = {entry.score.metric: entry.score.signature for entry in entries}
    alone = len({score.system for score in scores}) == 1
    choices = {
        c: RowSelection(
            scores[0].system if alone else c.system,
            labels.get(signatures[c.metric], c.metric),
            c.goal,
        )
        for c in compared
    }
    return Counterparts(stored, choices)


def _list(
    entries: Sequence[Entry], file: pq.ParquetFile, baseline: Counterparts, folder: str
) -> list[RowList]:
    shards = 1 + baseline.file.metadata.num_rows // extremes.SHARD_LINES

    def collector(choice: RowSelection, paired: bool) -> Collector:
        return Collector(choice, Folder(mkdtemp(dir=folder)) if paired else None, shards)

    own = {c: collector(c, c in baseline.choices) for c in map(_choice, entries)}
    theirs = {choice: collector(choice, paired=True) for choice in set(baseline.choices.values())}
    extremes.collect(file, list(own.values()))
    if theirs:
        extremes.collect(baseline.file, list(theirs.values()))
    pairs = {c: extremes.most_regressed(own[c], theirs[o]) for c, o in baseline.choices.items()}
    worst = {choice: found.indices for choice, found in own.items()}

    paired = [pair for some in pairs.values() for pair in some]
    places = [place for some in worst.values() for place in some]
    lines = extremes.fetch(file, [*places, *(place for place, _ in paired)])
    before = extremes.fetch(baseline.file, (place for _, place in paired))
    return [
        RowList(
            entry,
            [lines[place] for place in worst[choice]],
            [(lines[now], before[then]) for now, then in pairs[choice]]
            if choice in pairs
            else None,
            baseline.lacks_rows,
        )
        for entry, choice in zip(entries, own, strict=True)
    ]
