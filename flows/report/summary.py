"""A result as it is printed: its headlines, its tables of scores, and its gates."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from html import escape
from typing import Any

import polars as pl

from saiten.flows.report.formatting import p_value, plain_number, printable, rank_range
from saiten.flows.report.headlines import headlines
from saiten.flows.report.overview import Entry, Goal, Overview
from saiten.flows.report.tables import NOT_MATHJAX, Line, Table, escape_markdown
from saiten.tasks.plan.plan import Plan
from saiten.tasks.result import Comparison, Finding, Result, Score
from saiten.tasks.slices import name_slice

_NUMERIC = ("rank", "cluster", "value", "rest", "rows", "skipped", "difference", "p", "p (Holm)")
_PRINTED_ROWS, _MARKDOWN_ROWS = 100, 500


@dataclass(frozen=True, kw_only=True, repr=False)
class PrintableResult(Result):
    """The result that callers get: it prints as a table, and renders as one in a notebook."""

    goals: Mapping[str, Goal] = field(default_factory=dict)
    percent: bool = False

    @staticmethod
    def of_plan(result: Result, plan: Plan, percent: bool = False) -> PrintableResult:
        goals = {label: Goal(m.higher_wins(), m.best_value) for label, m in plan.metrics.items()}
        return PrintableResult(**_fields(result), goals=goals, percent=percent)

    @staticmethod
    def of_manifest(
        result: Result, manifest: Mapping[str, Any], percent: bool = False
    ) -> PrintableResult:
        best, higher = manifest.get("best_value", {}), manifest["higher_is_better"]
        goals = {label: Goal(wins, best.get(label)) for label, wins in higher.items()}
        return PrintableResult(**_fields(result), goals=goals, percent=percent)

    @property
    def overview(self) -> Overview:
        return Overview(self, self.goals, self.percent)

    def __repr__(self) -> str:
        return "\n\n".join(
            block.as_text() if isinstance(block, Table) else block for block in self._blocks()
        )

    def _repr_html_(self) -> str:
        return "\n".join(
            block.as_html() if isinstance(block, Table) else _paragraph(block)
            for block in self._blocks()
        )

    def _blocks(self) -> Iterator[str | Table]:
        overview = self.overview
        if sentences := headlines(overview):
            yield "\n".join(map(printable, sentences))
        for table in result_tables(overview):
            yield replace(table, rows=table.rows[:_PRINTED_ROWS])
            if (more := len(table.rows) - _PRINTED_ROWS) > 0:
                yield f"{more:,} more lines are in .scores and .comparisons."
        gates = sorted(self.verdict_list, key=lambda gate: (gate.passed, gate.tested))
        warnings = (f"Warning: {text}" for text in filter(None, [self.refusal, *self.warnings]))
        if notes := [*map(str, gates[:_PRINTED_ROWS]), *warnings]:
            yield "\n".join(map(printable, notes))


def _fields(result: Result) -> dict[str, Any]:
    return {each.name: getattr(result, each.name) for each in fields(Result)}


def _paragraph(text: str) -> str:
    return f"<p {NOT_MATHJAX}>{'<br>'.join(map(escape, text.splitlines()))}</p>"


def as_markdown(overview: Overview) -> str:
    """The summary for Prefect's artifact, with the gates that did not pass above the tables."""
    blocks = [f"Run `{overview.result.run_id}`", *map(escape_markdown, headlines(overview))]
    doubtful = (gate for gate in overview.result.verdict_list if gate.outcome != "passed")
    blocks += [f"**{escape_markdown(str(gate))}**" for gate in doubtful]
    for table in result_tables(overview):
        blocks.append(replace(table, rows=table.rows[:_MARKDOWN_ROWS]).as_markdown())
        if (more := len(table.rows) - _MARKDOWN_ROWS) > 0:
            blocks.append(f"{more:,} more rows are not shown.")
    return "\n\n".join([*blocks, *map(escape_markdown, overview.result.warnings)])


def artifact_key(name: str) -> str:
    """Prefect allows only [a-z0-9-]. A digest keeps names apart that have none of those."""
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    digest = "" if name.isascii() else hashlib.sha256(name.encode()).hexdigest()[:8]
    return "-".join(filter(None, ["scores", slug, digest]))


def result_tables(overview: Overview) -> Iterator[Table]:
    """The findings, the scores and the comparisons.

    Systems stand best first. With ranks, each slice and metric has its own order.
    """
    if findings := findings_table(overview):
        yield findings
    entries = overview.entries_best_first
    if overview.result.ranking_list:
        ranks = {id(rank): index for index, rank in enumerate(overview.result.ranking_list)}
        entries = sorted(entries, key=lambda entry: ranks.get(id(entry.rank), len(ranks)))
    yield Table.of((_score_line(overview, entry) for entry in entries), _NUMERIC)
    if comparisons := overview.result.comparison_list:
        order = {system: index for index, system in enumerate(overview.systems)}
        comparisons = sorted(comparisons, key=lambda comparison: order[comparison.system])
        yield Table.of((_comparison_line(overview, each) for each in comparisons), _NUMERIC)


def findings_table(overview: Overview, most: int | None = None) -> Table | None:
    findings = sorted(overview.result.finding_list, key=lambda finding: finding.rank)[:most]
    lines = [_finding_line(overview, finding) for finding in findings]
    return Table.of(lines, _NUMERIC) if lines else None


def history_table(scores: pl.DataFrame) -> Table:
    slices = {text: name_slice(json.loads(text)) for text in scores["slice"].unique()}
    return Table.of((_history_line(row, slices) for row in scores.iter_rows(named=True)), _NUMERIC)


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


def _comparison_line(overview: Overview, comparison: Comparison) -> Line:
    return {
        "system": comparison.system,
        "baseline": comparison.baseline,
        "slice": name_slice(comparison.slice),
        "metric": overview.title(comparison.metric),
        "difference": overview.number(comparison.metric, comparison.delta, "+"),
        "95% interval": _interval(overview, comparison, "+"),
        "p": p_value(comparison.p_value),
        "p (Holm)": p_value(comparison.p_adjusted),
        "note": comparison.unpaired,
    }


def _finding_line(overview: Overview, finding: Finding) -> Line:
    delta = finding.delta
    return {
        "slice": name_slice(finding.slice),
        "system": finding.system,
        "metric": overview.title(finding.metric),
        "rows": f"{finding.rows:,}",
        "value": overview.number(finding.metric, finding.value),
        "rest": overview.number(finding.metric, finding.rest),
        "difference": None if delta is None else overview.number(finding.metric, delta, "+"),
        "p": p_value(finding.p_adjusted),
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


def _interval(overview: Overview, record: Score | Comparison, sign: str = "") -> str:
    ends = (end for end in (record.ci_low, record.ci_high) if end is not None)
    return " to ".join(overview.number(record.metric, end, sign) for end in ends)
