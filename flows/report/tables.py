"""One model of a table, and its forms: plain text, a terminal, HTML, Markdown and LaTeX.

Cells hold plain text. Each form escapes it, so users' names never become markup.
"""

from __future__ import annotations

import html
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from rich.cells import cell_len

from saiten.flows.report.formatting import clipped, printable

if TYPE_CHECKING:
    import rich.table

Line = Mapping[str, str | None]
"""One row's cells, by their headings."""

NOT_MATHJAX = 'class="tex2jax_ignore mathjax_ignore"'
"""Keeps a notebook from reading a name with dollar signs as a formula."""


@dataclass(frozen=True)
class Figure:
    """A number in a leaderboard, with the marks that papers give it."""

    number: str
    best: bool = False
    change: str = ""
    """`better` or `worse` than the baseline, if significantly so."""
    cluster: int | None = None


@dataclass(frozen=True)
class Markup:
    """How one language writes text, and the marks of a `Figure`."""

    escape: Callable[[str], str]
    bold: str = "%s"
    better: str = "†"
    worse: str = "‡"
    minus: str = "-"

    def write(self, cell: str | Figure) -> str:
        if isinstance(cell, str):
            return self.escape(cell)
        number = cell.number.replace("-", self.minus)
        change = {"better": self.better, "worse": self.worse}.get(cell.change, "")
        cluster = "" if cell.cluster is None else f" ({cell.cluster})"
        return (self.bold % number if cell.best else number) + change + cluster


# An underscore inside a word starts no emphasis. The last three would become links or mentions.
_MARKDOWN_SYNTAX = re.compile(
    r"[\\`*\[\]<>|!#&~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@(?=\D)"
)
_LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
    **{"[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}"},
}


def escape_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(lambda match: f"&#{ord(match[0])};", printable(text))


def _escape_latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", printable(text).translate(str.maketrans(_LATEX_ESCAPES)))


_PLAIN = Markup(str)
_HTML = Markup(html.escape, "<b>%s</b>")
MARKDOWN = Markup(escape_markdown, "**%s**")
LATEX = Markup(_escape_latex, r"\textbf{%s}", r"$^\dagger$", r"$^\ddagger$", "$-$")


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    rows: Sequence[Sequence[str | Figure]]
    numeric: Sequence[bool]
    """For each column, whether it holds numbers, which are aligned on the right."""

    @staticmethod
    def of(lines: Iterable[Line], numeric: Sequence[str] = ()) -> Table:
        """Makes a table from one or more lines, and leaves out the columns that are empty."""
        lines = list(lines)
        headings = [heading for heading in lines[0] if any(line[heading] for line in lines)]
        rows = [[printable(line[heading] or "") for heading in headings] for line in lines]
        return Table(headings, rows, [heading in numeric for heading in headings])

    @staticmethod
    def of_rows(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
        """Makes a table whose first column names the rows, and whose others hold numbers."""
        numeric = [False, *[True] * (len(headings) - 1)]
        return Table([*map(printable, headings)], [[*map(printable, r)] for r in rows], numeric)

    def corner(self, rows: int, columns: int) -> Table:
        """Its first rows and columns."""
        kept = [row[:columns] for row in self.rows[:rows]]
        return Table(self.headings[:columns], kept, self.numeric[:columns])

    def clipped(self, length: int) -> Table:
        """With the middle of each longer text left out."""
        rows = [[clipped(c, length) if isinstance(c, str) else c for c in row] for row in self.rows]
        return replace(self, headings=[clipped(text, length) for text in self.headings], rows=rows)

    @property
    def width(self) -> int:
        """Of its plain text on a screen."""
        return cell_len(self.as_text().splitlines()[1])

    def as_text(self) -> str:
        """Pads the cells by their width on a screen, where a CJK character takes two places."""
        columns = []
        for numeric, *cells in zip(self.numeric, *self._written(_PLAIN), strict=True):
            widths = {cell: cell_len(cell) for cell in set(cells)}
            widest, pad = max(widths.values()), str.rjust if numeric else str.ljust
            padded = {cell: pad(cell, len(cell) + widest - width) for cell, width in widths.items()}
            heading, *body = (padded[cell] for cell in cells)
            columns.append([heading, "-" * widest, *body])
        return "\n".join("   ".join(row).rstrip() for row in zip(*columns, strict=True))

    def as_rich(self) -> rich.table.Table:
        """For a terminal, to whose width Rich folds the cells."""
        from rich import box, table, text

        headings, *rows = self._written(_PLAIN)
        folded = table.Table(box=box.SIMPLE_HEAD, pad_edge=False)
        for heading, numeric in zip(headings, self.numeric, strict=True):
            folded.add_column(heading, justify="right" if numeric else "left", overflow="fold")
        for row in rows:
            folded.add_row(*map(text.Text, row))
        return folded

    def as_html(self) -> str:
        """For a notebook. The report styles its tables itself, in `templates/parts.html`."""
        sides = ["right" if numeric else "left" for numeric in self.numeric]

        def line(tag: str, cells: Sequence[str]) -> str:
            aligned = zip(sides, cells, strict=True)
            inner = (f'<{tag} style="text-align:{side}">{cell}</{tag}>' for side, cell in aligned)
            return f"<tr>{''.join(inner)}</tr>"

        headings, *rows = self._written(_HTML)
        head, body = line("th", headings), "".join(line("td", row) for row in rows)
        return f"<table {NOT_MATHJAX}><thead>{head}</thead><tbody>{body}</tbody></table>"

    def as_markdown(self) -> str:
        headings, *rows = self._written(MARKDOWN)
        rule = ["---:" if numeric else "---" for numeric in self.numeric]
        return "\n".join(f"| {' | '.join(row)} |" for row in (headings, rule, *rows))

    def as_latex(self) -> str:
        """A bare `tabular`, which needs no package."""
        headings, *rows = (" & ".join(row) + r" \\" for row in self._written(LATEX))
        columns = "".join("r" if numeric else "l" for numeric in self.numeric)
        body = [r"\hline", headings, r"\hline", *rows, r"\hline"]
        return "\n".join([rf"\begin{{tabular}}{{{columns}}}", *body, r"\end{tabular}"])

    def _written(self, markup: Markup) -> list[list[str]]:
        """The headings, and then the rows."""
        return [[*map(markup.write, row)] for row in (self.headings, *self.rows)]
