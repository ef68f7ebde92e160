"""What the command line prints on standard output."""

from __future__ import annotations

import json
import shutil
import sys
from collections.abc import Iterable

from saiten.flows.cli.terminal import log
from saiten.flows.report.formatting import printable
from saiten.flows.report.screen import WIDTH, screen
from saiten.flows.report.summary import PrintableResult
from saiten.flows.report.tables import Table
from saiten.infra.quoting import revealed, values_log, with_marks

_FOLDED_ROWS = 300
"""Rich folds a table to the terminal's width, but takes a millisecond for each row."""
_STYLES = {"headline": "bold", "passed": "green", "not tested": "yellow", "failed": "bold red"}


def print_result(result: PrintableResult, as_json: bool = False, long: bool = False) -> None:
    print_lines((), result.warnings)
    if as_json:
        print(json.dumps(result.to_dict(), allow_nan=False), flush=True)
        for verdict in result.verdict_list:
            if not verdict.passed:
                log.error("%s", printable(str(verdict)))
        return
    follows_text = False
    for block in screen(result.overview, long, _width() or WIDTH):
        if isinstance(block, Table):
            print_table(block, above="\n" * follows_text)
        else:
            _print_line(block.text, _STYLES.get(block.tone, ""))
        follows_text = not isinstance(block, Table)
    sys.stdout.flush()


def print_lines(lines: Iterable[str], warnings: Iterable[str] = ()) -> None:
    """The warnings go to standard error, where they may show the rows' values."""
    for warning in warnings:
        values_log.warning("%s", printable(revealed(with_marks(warning))))
    for line in lines:
        print(printable(line), flush=True)


def print_table(table: Table, above: str = "") -> None:
    if not (width := _width()) or len(table.rows) > _FOLDED_ROWS or table.width <= width:
        print(f"{above}{table.as_text()}\n")
        return
    from rich.console import Console

    Console().print(table.as_rich())


def _width() -> int | None:
    """That of the terminal, if standard output is one."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def _print_line(line: str, style: str) -> None:
    if not sys.stdout.isatty():
        print(printable(line))
        return
    from rich import console, text

    console.Console(soft_wrap=True).print(text.Text(printable(line), style))
