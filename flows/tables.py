"""Results as tables for people: on a terminal, and in Markdown. Users' text stays text."""

import hashlib
import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import polars as pl
from rich import box
from rich.console import Console
from rich.table import Column
from rich.table import Table as RichTable
from rich.text import Text

from saiten.flows.terminal import printable
from saiten.metrics.engine.groups import name_slice
from saiten.metrics.result import Result

_MARKDOWN_ROWS = 500


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Collection[str] = ()

    def without_empty_columns(self) -> "Table":
        kept = [
            place for place in range(len(self.headings)) if any(row[place] for row in self.rows)
        ]
        rows = [[row[place] for place in kept] for row in self.rows]
        return Table([self.headings[place] for place in kept], rows, self.numeric)


def result_tables(result: Result) -> Iterator[Table]:
    yield Table(
        ["system", "slice", "metric", "value", "95% interval", "rows", "skipped", "note"],
        [
            [
                *(s.system or "", name_slice(s.slice), s.metric, _number(s.value)),
                *(
                    _interval(s.ci_low, s.ci_high),
                    f"{s.rows:,}",
                    f"{s.skipped:,}" * bool(s.skipped),
                ),
                s.details.get("reason") or s.details.get("no_interval", ""),
            ]
            for s in result.score_list
        ],
        {"value", "rows", "skipped"},
    ).without_empty_columns()
    if result.comparison_list:
        yield Table(
            [
                "system",
                "baseline",
                "slice",
                "metric",
                "difference",
                "95% interval",
                "p",
                "p (Holm)",
                "note",
            ],
            [
                [
                    *(c.system or "", c.baseline, name_slice(c.slice), c.metric),
                    *(_number(c.delta, "+"), _interval(c.ci_low, c.ci_high, "+")),
                    *("" if p is None else _number(p) for p in (c.p_value, c.p_adjusted)),
                    c.unpaired or "",
                ]
                for c in result.comparison_list
            ],
            {"difference", "p", "p (Holm)"},
        ).without_empty_columns()


def history_table(scores: pl.DataFrame) -> Table:
    return Table(
        ["date", "run", "name", "gates", "system", "slice", "metric", "value", "95% interval"],
        [
            [
                *(str(s["date"]), s["run_id"], s["name"], "" if s["passed"] else "failed"),
                *(s["system"] or "", name_slice(json.loads(s["slice"])), s["metric"]),
                *(_number(s["value"]), _interval(s["ci_low"], s["ci_high"])),
            ]
            for s in scores.iter_rows(named=True)
        ],
        {"value"},
    ).without_empty_columns()


def print_table(table: Table) -> None:
    columns = [
        Column(heading, justify="right" if heading in table.numeric else "left", overflow="fold")
        for heading in table.headings
    ]
    shown = RichTable(*columns, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in table.rows:
        shown.add_row(*(Text(printable(cell)) for cell in row))
    console = Console()
    (console if console.is_terminal else Console(width=1000)).print(shown)


def print_result(result: Result) -> None:
    for table in result_tables(result):
        print_table(table)
    for verdict in result.verdict_list:
        style = "green" if verdict.passed else "bold red"
        Console(soft_wrap=True).print(Text(printable(str(verdict)), style))


def as_markdown(result: Result) -> str:
    failed = [verdict for verdict in result.verdict_list if not verdict.passed]
    blocks = [f"Run `{result.run_id}`", *(f"**{_escaped(str(verdict))}**" for verdict in failed)]
    for table in result_tables(result):
        rule = ["---:" if heading in table.numeric else "---" for heading in table.headings]
        rows = ([_escaped(cell) for cell in row] for row in table.rows[:_MARKDOWN_ROWS])
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in (table.headings, rule, *rows)))
        if len(table.rows) > _MARKDOWN_ROWS:
            blocks.append(f"{len(table.rows) - _MARKDOWN_ROWS:,} more rows are not shown.")
    return "\n\n".join([*blocks, *map(_escaped, result.warnings)])


def artifact_key(name: str) -> str:
    """Prefect allows only [a-z0-9-]. A digest keeps names apart that have none of those."""
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    digest = "" if name.isascii() else hashlib.sha256(name.encode()).hexdigest()[:8]
    return "-".join(filter(None, ["scores", slug, digest]))


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|!#&~$]", lambda match: f"&#{ord(match[0])};", printable(text))


def _number(value: float | None, sign: str = "") -> str:
    if value is None:
        return "undefined"
    return f"{value:{sign}.4f}" if value == 0 or 1e-4 <= abs(value) < 1e9 else f"{value:{sign}.3e}"


def _interval(low: float | None, high: float | None, sign: str = "") -> str:
    return "" if low is None else f"{_number(low, sign)} to {_number(high, sign)}"
