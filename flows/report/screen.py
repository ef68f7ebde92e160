"""A result as a terminal or a notebook shows it: the verdict, the headlines, and then the tables.

A small result is shown whole. A large one becomes a table of systems by metrics, with as many
tables of slices as the screen has room for.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from saiten.flows.report import listings, panels
from saiten.flows.report.formatting import counted, rank_range, wins_and_losses
from saiten.flows.report.headlines import headlines
from saiten.flows.report.overview import Entry, Overview, grouped
from saiten.flows.report.tables import Table
from saiten.tasks.result import TABLES, GateResult
from saiten.tasks.slices import name_slice

WIDTH = 120
"""Of output that goes to a file or a notebook."""
_WHOLE_LINES = 30
"""A result is shown whole if it has no more scores and comparisons than this."""
_TABLE_LINES = 72
"""What the scores and slices of a larger one may take. The verdict and the rest need room too."""
_GATES, _LINES, _COLUMNS, _CELL_LENGTH = 5, 12, 7, 64
"""The most gates that are listed, the size of a table beside the scores, and of a cell."""
_METRICS_ACROSS = 6
_EXTRAS = ("95% interval", listings.WINS)
"""The columns that a metric gets only if the width allows."""
_SHARED_LENGTH = 12
"""Systems' names keep what they share if it is shorter than this, as in model-v1 and model-v2."""
_SEPARATOR = re.compile(r"[-_/ ]|(?<!\d)\.|\.(?!\d)")
_MARKS = {"better": "▲", "worse": "▼", "": ""}


class Sentence(NamedTuple):
    text: str
    tone: str = ""
    """`headline`, or a gate's outcome."""


Block: TypeAlias = Sentence | Table


def screen(
    overview: Overview, long: bool = False, width: int = WIDTH, rest_in: str = "--long and --json"
) -> Iterator[Block]:
    """With `long`, nothing is left out or shortened. Else `rest_in` says where to find it all."""
    if not overview.entries:  # every task of a suite has failed
        return
    overview, full_names = (overview, "") if long else _with_short_names(overview)
    result = overview.result
    is_small = len(result.score_list) + len(result.comparison_list) <= _WHOLE_LINES
    is_whole = long or (is_small and not overview.suite)
    yield from _verdict(result.verdict_list, long)
    yield from (Sentence(text, "headline") for text in headlines(overview))
    if long:
        yield from listings.result_tables(overview)
    else:
        yield from _cut(listings.findings_table(overview), rest_in)
        whole = listings.score_tables(overview, overview.entries_best_first)
        tables = whole if is_whole else _condensed(overview, width)
        yield from (table.clipped(_CELL_LENGTH) for table in tables)
        for table in listings.further_tables(overview):
            yield from _cut(table, rest_in)
    legend = [overview.differs_within_cluster] if is_whole else _legend(overview, rest_in)
    yield from map(Sentence, filter(None, [full_names, *legend]))


def _verdict(verdicts: Sequence[GateResult], long: bool) -> Iterator[Sentence]:
    """A few gates speak for themselves. Of many, only those that did not pass are listed."""
    verdicts = sorted(verdicts, key=lambda gate: (gate.passed, gate.tested))
    if len(verdicts) > _GATES:
        outcome = verdicts[0].outcome
        count = sum(gate.outcome == outcome for gate in verdicts)
        total = counted(len(verdicts), "gate check")
        yield Sentence(f"{outcome.capitalize()}: {count:,} of {total}.", outcome)
        if not long:
            verdicts = [gate for gate in verdicts if gate.outcome != "passed"][:_GATES]
    yield from (Sentence(str(gate), gate.outcome) for gate in verdicts)


def _cut(table: Table | None, rest_in: str) -> Iterator[Block]:
    if table is not None:
        yield table.corner(_LINES, _COLUMNS + 1).clipped(_CELL_LENGTH)
        if len(table.rows) > _LINES or len(table.headings) > _COLUMNS + 1:
            yield Sentence(f"That table is cut. {rest_in} have all of it.")


def _condensed(overview: Overview, width: int) -> list[Table]:
    if len(overview.systems) == 1 and not overview.suite:
        tables = list(listings.score_tables(overview, overview.overall))
    else:
        tasks = list(overview.suite.values())
        tables = [
            _systems_by_metric(overview, metrics[start : start + _METRICS_ACROSS], width)
            for metrics in (tasks, [metric for metric in overview.metrics if metric not in tasks])
            for start in range(0, len(metrics), _METRICS_ACROSS)
        ]
    for table in _slice_tables(overview):
        # Each also has a heading, a rule, and an empty line on either side.
        if sum(len(each.rows) + 4 for each in (*tables, table)) <= _TABLE_LINES:
            tables.append(table)
    return tables


def _legend(overview: Overview, rest_in: str) -> Iterator[str]:
    if any(entry.change for entry in overview.entries):
        yield "▲ and ▼ are significantly better and worse than the baseline."
    if any(entry.failed for entry in overview.entries):
        yield "✗ is a failed gate."
    ranked = (entry for entry in overview.overall if _shows_rank(overview, entry.score.metric))
    if any(entry.rank and entry.rank.rank_low < entry.rank.rank_high for entry in ranked):
        yield "In parentheses are the ranks that the tests of all pairs leave possible."
    if _ranks_part_more_than_marks(overview):
        yield "Ranks test each pair by itself. Marks are corrected for all tests, and are stricter."
    scores = counted(len(overview.entries), "score")
    yield f"{rest_in} have all {scores}, with their intervals."


def _ranks_part_more_than_marks(overview: Overview) -> bool:
    """Whether a system has no mark, although its range of ranks lies apart from the baseline's."""
    ranked = [entry for entry in overview.overall if _shows_rank(overview, entry.score.metric)]
    baseline = {e.score.metric: e.rank for e in ranked if e.score.system == overview.baseline}
    return any(
        ours.rank_low > theirs.rank_high or ours.rank_high < theirs.rank_low
        for entry in ranked
        if not entry.change and (ours := entry.rank) and (theirs := baseline.get(ours.metric))
    )


def _systems_by_metric(overview: Overview, metrics: Sequence[str], width: int) -> Table:
    """As far as the width allows, the metrics get their intervals, and then their wins."""
    entries = {(each.score.system, each.score.metric): each for each in overview.overall}
    scored = [s for s in overview.systems_by_concern if any((s, m) in entries for m in metrics)]
    shown = set(scored[: panels.SYSTEMS])
    title = "system" if len(shown) == len(scored) else f"{len(shown)} of the systems"
    extras = [(metric, name) for name in _EXTRAS for metric in metrics]

    def line(system: str | None, extras: Sequence[tuple[str, str]]) -> Iterator[tuple[str, str]]:
        yield (
            title,
            f"{system} (baseline)" if system and system == overview.baseline else system or "",
        )
        for metric in metrics:
            entry = entries.get((system, metric))
            yield overview.heading(metric), _cell(overview, entry)
            for name, cell in _beside(overview, entry).items():
                if name == "rank" and not _shows_rank(overview, metric):
                    continue
                if name not in _EXTRAS or (metric, name) in extras:
                    yield name, cell

    for count in range(len(extras), -1, -1):
        table = _grid([[*line(s, extras[:count])] for s in overview.systems if s in shown])
        if table.clipped(_CELL_LENGTH).width <= width:
            break
    return table


def _shows_rank(overview: Overview, metric: str) -> bool:
    """A suite's table has room for the ranks of the average alone."""
    return not overview.suite or metric == overview.metrics[0]


def _beside(overview: Overview, entry: Entry | None) -> dict[str, str]:
    """The cells that may follow a score's value, by their headings."""
    return {
        "95% interval": listings.interval(overview, entry.score) if entry else "",
        listings.WINS: wins_and_losses(entry.comparison) if entry else "",
        "rank": rank_range(entry.rank) if entry and entry.rank else "",
        "note": listings.note(overview, entry.score) if entry else "",
    }


def _slice_tables(overview: Overview) -> Iterator[Table]:
    """Those with a failed gate come first. A table that is cut keeps the slices of most concern."""
    if len(overview.systems) == 1:
        sliced = (entry for entry in overview.entries if entry.score.slice)
        slicings = grouped(sliced, lambda entry: tuple(entry.score.slice)).values()
        for entries in sorted(slicings, key=_none_failed):
            yield _slices_by_metric(overview, entries)
        return
    grids = (table for table in panels.slices(overview) if isinstance(table, panels.SliceTable))
    for grid in sorted(grids, key=lambda table: _none_failed(table.entries)):
        title = f"{overview.title(grid.metric)} by {grid.slicing}"
        title += f" ({len(grid.columns)} worst)" * bool(grid.left_out)
        rows = [
            [str(system), *(_cell(overview, entry) for entry in grid.rows[system])]
            for system in overview.systems
            if system in grid.rows
        ]
        yield Table.of_rows([title, *grid.columns], rows)


def _slices_by_metric(overview: Overview, entries: Sequence[Entry]) -> Table:
    slices = list(grouped(entries, lambda entry: name_slice(entry.score.slice)).items())
    title = "slice"
    if len(slices) > panels.SLICES:
        title = f"{panels.SLICES} worst of {len(slices):,} slices"
        slices.sort(key=lambda pair: (_none_failed(pair[1]), pair[1][0].concern))
    metrics, rows = list(grouped(entries, lambda entry: entry.score.metric))[:_COLUMNS], []
    for name, some in slices[: panels.SLICES]:
        by_metric, size = {e.score.metric: e for e in some}, max(e.score.rows for e in some)
        rows.append([name, f"{size:,}", *(_cell(overview, by_metric.get(m)) for m in metrics)])
    return Table.of_rows([title, "rows", *map(overview.title, metrics)], rows)


def _grid(lines: Sequence[Sequence[tuple[str, str]]]) -> Table:
    """From each line's headings and cells. Headings may repeat, and empty columns are left out."""
    filled = [index for index in range(len(lines[0])) if any(line[index][1] for line in lines)]
    rows = [[line[index][1] for index in filled] for line in lines]
    return Table.of_rows([lines[0][index][0] for index in filled], rows)


def _cell(overview: Overview, entry: Entry | None) -> str:
    """A value with its mark, or with a space in the mark's place, so that the digits line up."""
    if entry is None:
        return ""
    number = overview.number(entry.score.metric, entry.score.value)
    if overview.baseline is None and not overview.failures:
        return number
    return f"{number} {'✗' if entry.failed else _MARKS[entry.change] or ' '}"


def _none_failed(entries: Sequence[Entry]) -> bool:
    return not any(entry.failed for entry in entries)


def _with_short_names(overview: Overview) -> tuple[Overview, str]:
    """Drops the start and the end that all systems' names share, as files' names often do.

    Also returns a sentence that says so.
    """
    names = [system or "" for system in overview.systems]
    start = _shared_words(names)
    end = _shared_words([name[len(start) :][::-1] for name in names])[::-1]
    short = {name: name.removeprefix(start).removesuffix(end) for name in names}
    if len(names) < 2 or len(start + end) < _SHARED_LENGTH or not all(short.values()):
        return overview, ""

    def renamed(record: Any) -> Any:
        held = {name: getattr(record, name, None) for name in ("system", "baseline")}
        return replace(record, **{name: short[one] for name, one in held.items() if one in short})

    lines: dict[str, Any] = {
        n: [*map(renamed, getattr(overview.result, n))] for n in TABLES.values()
    }
    result = replace(overview.result, **lines)
    return replace(overview, result=result), f"The systems' full names are {start}…{end}"


def _shared_words(names: Sequence[str]) -> str:
    """The longest start of all names that ends with a separator, and so cuts no word or number.

    >>> _shared_words(["out/llama-3.1.txt", "out/llama-3.2.txt"])
    'out/llama-'
    """
    starts = (names[0][: match.end()] for match in _SEPARATOR.finditer(names[0]))
    return max((s for s in starts if all(name.startswith(s) for name in names)), default="")
