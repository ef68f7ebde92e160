"""`--table`: systems by metrics or by a suite's tasks, best first, as Markdown, LaTeX or CSV."""

import csv
import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from saiten.flows.report.formatting import printable
from saiten.flows.report.overview import Entry, Overview, grouped
from saiten.flows.report.tables import LATEX, MARKDOWN, Figure, Markup, Table
from saiten.tasks.slices import name_slice


def leaderboard(overview: Overview, suffix: str) -> str:
    """The text of a file that ends in `md`, `tex` or `csv`."""
    board = _Leaderboard(overview)
    if suffix == "csv":
        return board.as_csv()
    if suffix == "md":
        table, legend = board.table().as_markdown(), board.legend(MARKDOWN)
        return f"{table}\n\n{legend}\n" if legend else f"{table}\n"
    table, legend = board.table().as_latex(), board.legend(LATEX)
    return f"% {legend}\n{table}\n" if legend else f"{table}\n"


@dataclass(frozen=True)
class _Leaderboard:
    overview: Overview

    @cached_property
    def metrics(self) -> list[str]:
        return list(self.overview.suite.values()) or self.overview.metrics

    @cached_property
    def lines(self) -> list[list[Entry]]:
        """There is a line for each slice and system. A suite's table has no slices."""
        entries = self.overview.entries_best_first
        if self.overview.suite:
            entries = [e for e in entries if not e.score.slice and e.score.metric in self.metrics]
        slices = grouped(entries, _slice).values()
        return [line for some in slices for line in grouped(some, _system).values()]

    @cached_property
    def labels(self) -> Mapping[str, Callable[[Entry], str]]:
        """The columns that name a line: its slice and its system, if the run has any."""
        labels: dict[str, Callable[[Entry], str]] = {}
        if any(_slice(line[0]) for line in self.lines):
            labels["slice"] = lambda entry: _slice(entry) or "all"
        if any(map(_system, self.overview.entries)):
            labels["system"] = _system
        return labels

    @cached_property
    def _best_merits(self) -> dict[tuple[str, str], float]:
        """By slice and metric, where several systems compete."""
        directed = (entry for entry in self.overview.entries if entry.goal.has_direction)
        rivals = grouped(directed, lambda entry: (_slice(entry), entry.score.metric))
        return {key: max(e.merit for e in some) for key, some in rivals.items() if len(some) > 1}

    @property
    def _has_direction(self) -> bool:
        return any(entry.goal.has_direction for entry in self.overview.overall)

    def is_best(self, entry: Entry) -> bool:
        best = self._best_merits.get((_slice(entry), entry.score.metric))
        return entry.score.value is not None and entry.merit == best

    def table(self) -> Table:
        titles = [self.overview.heading(metric) for metric in self.metrics]
        rows: list[list[str | Figure]] = [
            [*self._names(line), *(self._figure(e) if e else "" for e in self._by_metric(line))]
            for line in self.lines
        ]
        numeric = [False] * len(self.labels) + [True] * len(titles)
        return Table([*self.labels, *titles], rows, numeric)

    def legend(self, markup: Markup) -> str:
        notes = ["The best value is bold."] if self._best_merits else []
        if self._has_direction and (baseline := self.overview.baseline) is not None:
            notes.append(
                f"{markup.better} and {markup.worse}: significantly better and worse than "
                f"{markup.escape(baseline)} (Holm's adjusted p below 0.05)."
            )
        if self.overview.result.ranking_list:
            notes.append("In parentheses, the cluster: each beats all later ones significantly.")
        return " ".join(filter(None, [*notes, self.overview.differs_within_cluster]))

    def as_csv(self) -> str:
        """Programs read this form, so values are not rounded, and marks have their own columns."""
        overview = self.overview
        marks: dict[str, Callable[[Entry], object]] = {}
        if len(overview.systems) > 1 and self._has_direction:
            marks["best"] = lambda entry: (
                str(self.is_best(entry)).lower() if entry.goal.has_direction else None
            )
        if overview.baseline is not None:
            marks["significantly"] = lambda entry: entry.change
        if overview.result.ranking_list:
            marks["cluster"] = lambda entry: entry.rank and entry.rank.cluster

        def value(entry: Entry) -> float | None:
            scale = 100 if entry.score.metric in overview.in_percent else 1
            return None if entry.score.value is None else scale * entry.score.value

        titles = [*map(overview.heading, self.metrics)]
        titles += [f"{name} {mark}" for mark in marks for name in overview.suite or self.metrics]
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        writer.writerow([*self.labels, *map(_escape_formula, titles)])
        for line in self.lines:
            entries = self._by_metric(line)
            cells = [
                entry and cell(entry) for cell in (value, *marks.values()) for entry in entries
            ]
            writer.writerow([*map(_escape_formula, self._names(line)), *cells])
        return text.getvalue()

    def _by_metric(self, line: list[Entry]) -> list[Entry | None]:
        """In a suite, a system may lack a task."""
        entries = {entry.score.metric: entry for entry in line}
        return [entries.get(metric) for metric in self.metrics]

    def _names(self, line: list[Entry]) -> list[str]:
        return [label(line[0]) for label in self.labels.values()]

    def _figure(self, entry: Entry) -> Figure:
        number = self.overview.number(entry.score.metric, entry.score.value)
        cluster = entry.rank.cluster if entry.rank else None
        return Figure(number, self.is_best(entry), entry.change, cluster)


def _escape_formula(text: str) -> str:
    """A spreadsheet would run a cell that begins with one of these."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{printable(text)}" if is_formula else printable(text)


def _slice(entry: Entry) -> str:
    return name_slice(entry.score.slice)


def _system(entry: Entry) -> str:
    return entry.score.system or ""
