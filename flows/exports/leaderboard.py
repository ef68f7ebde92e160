"""Systems by metrics, best first, as Markdown, LaTeX or CSV. Names stay text in each."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from saiten.flows.report.markdown import escape_markdown, markdown_table
from saiten.flows.report.overview import Entry, Overview, grouped
from saiten.flows.report.printable import printable
from saiten.tasks.slices import name_slice

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
    **{"[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}"},
}


def leaderboard(overview: Overview, suffix: str) -> str:
    return {"md": _markdown, "tex": _latex, "csv": _csv}[suffix](_Board(overview))


@dataclass(frozen=True)
class _Board:
    overview: Overview

    @cached_property
    def lines(self) -> list[list[Entry]]:
        """One for each slice and system, with an entry for each metric."""
        places = {system: place for place, system in enumerate(self.overview.systems)}
        entries = sorted(self.overview.entries, key=lambda entry: places[entry.score.system])
        slices = grouped(entries, _slice).values()
        return [line for some in slices for line in grouped(some, _system).values()]

    @cached_property
    def labels(self) -> Mapping[str, Callable[[Entry], str]]:
        """The columns that name a line."""
        named = {"slice": lambda entry: _slice(entry) or "all", "system": _system}
        used = {"slice": _slice, "system": _system}
        return {key: named[key] for key in named if any(map(used[key], self.overview.entries))}

    @cached_property
    def _best(self) -> dict[tuple[str, str], float]:
        directed = (entry for entry in self.overview.entries if entry.goal.has_direction)
        rivals = grouped(directed, lambda entry: (_slice(entry), entry.score.metric))
        return {key: max(e.merit for e in some) for key, some in rivals.items() if len(some) > 1}

    def is_best(self, entry: Entry) -> bool:
        best = self._best.get((_slice(entry), entry.score.metric))
        return entry.score.value is not None and entry.merit == best

    def rows(self, escape: Callable[[str], str], markup: Mapping[str, str]) -> Iterator[list[str]]:
        """The headings, and then the lines. `markup` has a template for each kind of mark."""
        yield [*self.labels, *(escape(self.overview.title(m)) for m in self.overview.metrics)]
        for line in self.lines:
            names = [escape(label(line[0])) for label in self.labels.values()]
            yield [*names, *(self._cell(entry, markup) for entry in line)]

    def _cell(self, entry: Entry, markup: Mapping[str, str]) -> str:
        number = self.overview.number(entry.score.metric, entry.score.value)
        number = number.replace("-", markup["minus"])
        value = markup["best"] % number if self.is_best(entry) else number
        cluster = f" ({entry.rank.cluster})" if entry.rank else ""
        return value + markup.get(entry.change, "") + cluster

    def legend(self, escape: Callable[[str], str], markup: Mapping[str, str]) -> str:
        notes = ["The best value is bold."] if self._best else []
        directed = any(entry.goal.has_direction for entry in self.overview.overall)
        if directed and (baseline := self.overview.baseline) is not None:
            notes.append(
                f"{markup['better']} and {markup['worse']}: significantly better and worse than "
                f"{escape(baseline)} (Holm's adjusted p below 0.05)."
            )
        if self.overview.result.ranking_list:
            notes.append("In parentheses, the cluster: each beats all later ones significantly.")
        return " ".join(notes)


def _markdown(board: _Board) -> str:
    markup = {"best": "**%s**", "better": "†", "worse": "‡", "minus": "-"}
    headings, *rows = board.rows(escape_markdown, markup)
    numeric = [place >= len(board.labels) for place in range(len(headings))]
    blocks = [markdown_table(headings, numeric, rows), board.legend(escape_markdown, markup)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _latex(board: _Board) -> str:
    """A bare `tabular`, which needs no package."""
    markup = {"best": r"\textbf{%s}", "better": r"$^\dagger$", "worse": r"$^\ddagger$"}
    markup["minus"] = "$-$"
    headings, *rows = (" & ".join(row) + r" \\" for row in board.rows(_escape_latex, markup))
    columns = "l" * len(board.labels) + "r" * len(board.overview.metrics)
    legend = board.legend(_escape_latex, markup)
    body = [r"\hline", headings, r"\hline", *rows, r"\hline"]
    lines = [legend and f"% {legend}", rf"\begin{{tabular}}{{{columns}}}", *body, r"\end{tabular}"]
    return "\n".join(filter(None, lines)) + "\n"


def _csv(board: _Board) -> str:
    """Values are plain numbers, so their marks have columns of their own."""
    overview = board.overview
    marks: dict[str, Callable[[Entry], object]] = {}
    if len(overview.systems) > 1 and any(entry.goal.has_direction for entry in overview.overall):
        marks["best"] = lambda entry: (
            str(board.is_best(entry)).lower() if entry.goal.has_direction else None
        )
    if overview.baseline is not None:
        marks["significantly"] = lambda entry: entry.change
    if overview.result.ranking_list:
        marks["cluster"] = lambda entry: entry.rank and entry.rank.cluster

    def value(entry: Entry) -> float | None:
        scale = 100 if entry.score.metric in overview.in_percent else 1
        return None if entry.score.value is None else scale * entry.score.value

    titles = [*map(overview.title, overview.metrics)]
    titles += [f"{metric} {mark}" for mark in marks for metric in overview.metrics]
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow([*board.labels, *map(_escape_formula, titles)])
    for line in board.lines:
        names = (_escape_formula(label(line[0])) for label in board.labels.values())
        writer.writerow([*names, *(of(entry) for of in (value, *marks.values()) for entry in line)])
    return text.getvalue()


def _escape_latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", printable(text).translate(str.maketrans(_LATEX)))


def _escape_formula(text: str) -> str:
    """A spreadsheet would run a cell that begins with one of these."""
    return "'" * text.lstrip().startswith(("=", "+", "-", "@")) + printable(text)


def _slice(entry: Entry) -> str:
    return name_slice(entry.score.slice)


def _system(entry: Entry) -> str:
    return entry.score.system or ""
