"""What CSV, workbooks and lines of text share: every cell is text, whatever it spells."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass

import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import plain
from saiten.tasks.read.formats.lists import read_lists, read_path
from saiten.tasks.read.formats.source import POSITION, Source, Wanted


@dataclass(frozen=True)
class Untyped(Source):
    decimal: str | None
    """As the user declared it."""
    _: KW_ONLY
    separator: str = "\n"
    """Between semicolons, commas are likely to be decimal."""

    untyped = True
    enters_cells = True

    def notation(self, column: str) -> tuple[str, str | None]:
        return self.separator, self.decimal

    def typed(self, table: Mapping[str, pa.Array], wanted: Wanted) -> pa.Table:
        """The wanted columns, with lists parsed. Numbers stay text until all rows are seen."""

        def locate(row: int) -> str:
            return self.locate(table[POSITION][row].as_py())

        columns, paths = {}, self.cell_paths(wanted)
        for name, uses in wanted.items():
            if path := paths.get(name):
                columns[name] = read_path(table[path.column], path, name, uses, locate)
                continue
            cells = plain(table[name])
            if not uses:  # an id or a slice
                cells = pc.utf8_trim_whitespace(cells)
                cells = pc.if_else(pc.equal(cells, ""), None, cells)
            columns[name] = read_lists(cells, uses, name, locate)
        return pa.table(columns | {POSITION: table[POSITION]})
