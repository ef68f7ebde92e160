"""Results as tables of text, for a terminal, a notebook or Markdown to show."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl
from rich.cells import cell_len

from saiten.flows.report.formatting import p_value, rank_range
from saiten.flows.report.overview import Entry, Overview, plain_number
from saiten.flows.report.printable import printable
from saiten.tasks.result import Comparison, Finding, Score
from saiten.tasks.slices import name_slice

NUMERIC = {"rank", "cluster", "value", "rest", "rows", "skipped", "difference", "p", "p (Holm)"}

Line = Mapping[str, str | None]


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]

    @staticmethod
    def of(lines: Iterable[Line]) -> Table:
        """From one or more lines that each map headings to cells, without empty columns."""
        lines = list(lines)
        headings = [heading for heading in lines[0] if any(line[heading] for line in lines)]
        return Table(headings, [[printable(line[h] or "") for h in headings] for line in lines])

    def __str__(self) -> str:
        columns = []
        for cells in zip(self.headings, *self.rows, strict=True):
            widths = {cell: cell_len(cell) for cell in set(cells)}
            widest, pad = max(widths.values()), str.rjust if cells[0] in NUMERIC else str.ljust
            padded = {cell: pad(cell, len(cell) + widest - width) for cell, width in widths.items()}
            columns.append([padded[cells[0]], "-" * widest, *map(padded.__getitem__, cells[1:])])
        return "\n".join("   ".join(row).rstrip() for row in zip(*columns, strict=True))


def result_tables(overview: Overview) -> Iterator[Table]:
    """Systems stand best first. With ranks, each slice and metric has its own order."""
    if findings := findings_table(overview):
        yield findings
    places = {system: place for place, system in enumerate(overview.systems)}
    entries = sorted(overview.entries, key=lambda entry: places[entry.score.system])
    if overview.result.ranking_list:
        ranks = {id(rank): place for place, rank in enumerate(overview.result.ranking_list)}
        entries.sort(key=lambda entry: ranks.get(id(entry.rank), len(ranks)))
    yield Table.of(_score_line(overview, entry) for entry in entries)
    if compared := overview.result.comparison_list:
        in_order = sorted(compared, key=lambda comparison: places[comparison.system])
        yield Table.of(_comparison_line(overview, comparison) for comparison in in_order)


def findings_table(overview: Overview, most: int | None = None) -> Table | None:
    findings = sorted(overview.result.finding_list, key=lambda finding: finding.rank)[:most]
    return Table.of(_finding_line(overview, finding) for finding in findings) if findings else None


def history_table(scores: pl.DataFrame) -> Table:
    slices = {text: name_slice(json.loads(text)) for text in scores["slice"].unique()}
    return Table.of(_history_line(row, slices) for row in scores.iter_rows(named=True))


def _score_line(overview: Overview, entry: Entry) -> Line:
    score, rank = entry.score, entry.rank
    no_interval = score.details.get("no_interval", "").partition(":")[0]
    return {
        "cluster": str(rank.cluster) if rank else None,
        "rank": rank_range(rank) if rank else None,
        "system": score.system,
        "slice": name_slice(score.slice),
        "metric": overview.title(score.metric),
        "value": overview.number(score.metric, score.value),
        "95% interval": _interval(overview, score) or no_interval,
        "rows": f"{score.rows:,}",
        "skipped": f"{score.skipped:,}" if score.skipped else None,
        "note": score.details.get("reason"),
    }


def _comparison_line(overview: Overview, found: Comparison) -> Line:
    return {
        "system": found.system,
        "baseline": found.baseline,
        "slice": name_slice(found.slice),
        "metric": overview.title(found.metric),
        "difference": overview.number(found.metric, found.delta, "+"),
        "95% interval": _interval(overview, found, "+"),
        "p": p_value(found.p_value),
        "p (Holm)": p_value(found.p_adjusted),
        "note": found.unpaired,
    }


def _finding_line(overview: Overview, found: Finding) -> Line:
    return {
        "slice": name_slice(found.slice),
        "system": found.system,
        "metric": overview.title(found.metric),
        "rows": f"{found.rows:,}",
        "value": overview.number(found.metric, found.value),
        "rest": overview.number(found.metric, found.rest),
        "difference": None
        if found.delta is None
        else overview.number(found.metric, found.delta, "+"),
        "p": p_value(found.p_adjusted),
    }


def _history_line(score: Mapping[str, Any], slices: Mapping[str, str]) -> Line:
    ends = (plain_number(score[end]) for end in ("ci_low", "ci_high") if score[end] is not None)
    return {
        "date": str(score["date"]),
        "run": score["run_id"],
        "name": score["name"],
        "gates": None if score["passed"] else "failed",
        "system": score["system"],
        "slice": slices[score["slice"]],
        "metric": score["metric"],
        "value": plain_number(score["value"]),
        "95% interval": " to ".join(ends),
    }


def _interval(overview: Overview, of: Score | Comparison, sign: str = "") -> str:
    ends = (end for end in (of.ci_low, of.ci_high) if end is not None)
    return " to ".join(overview.number(of.metric, end, sign) for end in ends)
