"""The result that callers get, which prints itself, and its summary in Markdown."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from html import escape
from itertools import groupby
from typing import Any

from saiten.flows.report.formatting import printable
from saiten.flows.report.headlines import headlines
from saiten.flows.report.listings import result_tables
from saiten.flows.report.overview import Goal, Overview
from saiten.flows.report.screen import Sentence, screen
from saiten.flows.report.tables import NOT_MATHJAX, Table, escape_markdown
from saiten.tasks.plan.plan import Plan
from saiten.tasks.result import Result
from saiten.tasks.store.runs import DamagedRun, RunStore

_MARKDOWN_ROWS = 500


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
    def of_stored(result: Result, store: RunStore, percent: bool = False) -> PrintableResult:
        """A suite's goals are in the manifests of its tasks."""
        goals = _goals_in(store.manifest(result.run_id))
        for task, its_run in result.tasks.items():
            with suppress(DamagedRun):
                its_goals = _goals_in(store.manifest(its_run))
                goals |= {f"{task}/{label}": goal for label, goal in its_goals.items()}
        return PrintableResult(**_fields(result), goals=goals, percent=percent)

    @property
    def overview(self) -> Overview:
        suite: dict[str, str] = {}
        for score in self.score_list if self.tasks else ():
            suite.setdefault(score.task or score.metric, score.label)
        # A verdict's sentence names no metric, and so must keep its task.
        verdicts = [replace(verdict, metric=verdict.label) for verdict in self.verdict_list]
        result = replace(self.with_tasks_in_labels(), verdict_list=verdicts)
        return Overview(result, self.goals, self.percent, suite)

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
        """Tables, and the paragraphs between them."""
        notes = filter(None, [self.refusal, *self.warnings])
        shown = screen(self.overview, rest_in="The result's tables")
        blocks = [*shown, *(Sentence(f"Warning: {text}") for text in notes)]
        for kind, some in groupby(blocks, type):
            if kind is Table:
                yield from (block for block in some if isinstance(block, Table))
            else:
                yield "\n".join(printable(b.text) for b in some if isinstance(b, Sentence))


def _goals_in(manifest: Mapping[str, Any]) -> dict[str, Goal]:
    best, higher = manifest.get("best_value", {}), manifest["higher_is_better"]
    return {label: Goal(wins, best.get(label)) for label, wins in higher.items()}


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
