"""Reads text cells as the metrics will use them. Text stays text; numbers stay spelled."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import plain, text_buffers
from saiten.infra.errors import InputError
from saiten.infra.quoting import quote
from saiten.tasks.read.formats.clues import Clues
from saiten.tasks.read.formats.lists import read_lists, read_path
from saiten.tasks.read.formats.source import POSITION, Source, Use, Wanted

_DECIMALS = {
    ",": r"[-+]?(\d+|[1-9]\d{0,2}([. \x{a0}\x{202f}]\d{3})+)?,\d+([eE][-+]?\d+)?",
    ".": r"[-+]?\d*\.\d+([eE][-+]?\d+)?",
}
_GROUPED = {",": r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", ".": r"[-+]?[1-9]\d{0,2}(\.\d{3})+"}
_EITHER = r"[-+]?[1-9]\d{0,2}[%s]\d{3}"
"""1,234 and 1.234: a thousand, or a little over one."""


@dataclass(frozen=True)
class Untyped(Source):
    decimal: str | None
    """As the user declared it."""
    _: KW_ONLY
    separator: str = "\n"
    """Between semicolons, commas are likely to be decimal."""
    clues: Clues = field(default_factory=Clues)

    untyped = True

    def knowing(self, clues: Clues) -> Self:
        return replace(self, clues=clues)

    def typed(self, table: Mapping[str, pa.Array], wanted: Wanted) -> pa.Table:
        def where(row: int) -> str:
            return self.locate(table[POSITION][row].as_py())

        numeric = [name for name in wanted if name in table and self._takes_numbers(wanted[name])]
        witnesses = table.keys() - {POSITION} if numeric and self.separator == ";" else numeric
        self.clues.note(*(clue for name in witnesses for clue in self._marks(name, table[name])))
        columns = {}
        for name, uses in wanted.items():
            if name not in table:
                columns[name] = read_path(table, name, uses, where)
                continue
            cells = plain(table[name])
            if not uses:  # an id or a slice
                cells = pc.utf8_trim_whitespace(cells)
                cells = pc.if_else(pc.equal(cells, ""), None, cells)
            if name in numeric and (
                self._commas or self.decimal or any(use.numeric for use in uses)
            ):
                cells = self._with_points(cells, name, where)
            columns[name] = read_lists(cells, uses, name, where)
        return pa.table(columns | {POSITION: table[POSITION]})

    def _takes_numbers(self, uses: frozenset[Use]) -> bool:
        """Labels do where `1,0` is likely to be a number, and not a class of that name."""
        taken = all(use.numeric or (use.takes_floats and not use.ids) for use in uses)
        likely = any(use.numeric or self.decimal or self.separator == ";" for use in uses)
        return taken and likely and not any(use.text for use in uses)

    @property
    def _commas(self) -> bool:
        return any(clue.startswith(self._clue(",", "")) for clue in self.clues.shared)

    def _clue(self, mark: str, name: str) -> str:
        return f"decimal {mark} between {self.separator} in {name}"

    def _marks(self, name: str, cells: pa.Array) -> Iterator[str]:
        """The decimal marks that a column shows beyond doubt. Points matter only beside commas."""
        for mark, pattern in _DECIMALS.items():
            matters = mark == "," or self._commas or self.decimal == ","
            likely = mark == "," and (self.decimal or self.separator == ";")
            if matters and self._clue(mark, name) not in self.clues.own and _may_hold(cells, mark):
                numbers = plain(cells.filter(_match(cells, pattern)))
                if len(numbers) if likely else _match(numbers, _EITHER % mark).false_count:
                    yield self._clue(mark, name)

    def _with_points(self, cells: pa.Array, name: str, where: Callable[[int], str]) -> pa.Array:
        """Numbers with a decimal point, and with nothing between their thousands."""
        point, comma = self._clue(".", name), self._clue(",", name)
        only_points = any(
            point in c and comma not in c for c in (self.clues.own, self.clues.shared)
        )
        decimal = "." if only_points else self.decimal or ("," if self._commas else ".")
        if text_buffers(cells)[0].max(initial=0) > 0x7F:
            cells = pc.replace_substring(cells, "\N{MINUS SIGN}", "-")
            cells = pc.replace_substring_regex(cells, r"[\x{a0}\x{202f}](\d{3})", r"\1")
        if _may_hold(cells, other := "," if decimal == "." else "."):
            if not self.decimal and (unclear := _match(cells, _EITHER % other)).true_count:
                row = pc.index(unclear, True).as_py()
                raise InputError(
                    f"{where(row)}: column {name!r} holds {quote(cells[row].as_py(), 'a number')}, "
                    f"in which {other!r} may mark the decimals or the thousands. "
                    "Pass --decimal , or --decimal . to say."
                )
            grouped = _match(cells, _GROUPED[other])
            cells = pc.if_else(grouped, pc.replace_substring(cells, other, ""), cells)
        if decimal == ".":
            return cells
        bare = pc.replace_substring(pc.replace_substring(cells, ".", ""), " ", "")
        return pc.if_else(
            _match(cells, _DECIMALS[","]), pc.replace_substring(bare, ",", "."), cells
        )


def _may_hold(cells: pa.Array, mark: str) -> bool:
    """One search of all the cells' bytes."""
    return bool((text_buffers(plain(cells))[0] == ord(mark)).any())


def _match(cells: pa.Array, pattern: str) -> pa.BooleanArray:
    return pc.match_substring_regex(cells, rf"^\s*{pattern}\s*$").fill_null(False)
