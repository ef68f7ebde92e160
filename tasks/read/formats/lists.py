"""Lists written inside text cells: as JSON, or as Python and NumPy print them."""

import ast
import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from saiten.tasks.read.formats import limits
from saiten.tasks.read.formats.jsonl import column_of, column_within, takes_maps
from saiten.tasks.read.formats.paths import DECODER, CellPath
from saiten.tasks.read.formats.source import Use, lists_of_text

_STRING = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
_ATOM = rf"{_STRING}|[-+]?\d++\.?\d*+(?:[eE][-+]?\d+)?|None|nan|True|False"
_ITEM = re.compile(rf"(?:np\.\w+\(|tensor\(|np\.)?({_ATOM})(?:\)(?!\Z)|_)?")
_ITEMS = rf"\s*+(?:{_ITEM.pattern}(?:\s*+,\s*+|\s++|(?=.\Z)))*+"
_PRINTED = re.compile(rf"\[{_ITEMS}\]|\{{{_ITEMS}\}}|\((?=.*,|\)){_ITEMS}\)", re.DOTALL)
_ARRAY = re.compile(r"(?:array|tensor)\((\[.*\])(?:,[^\]]*)?\)", re.DOTALL)
OPENING = r"^\s*(?:[\[({]|set\(\)|array\(|tensor\(\[)"


def read_lists(
    cells: pa.Array, uses: frozenset[Use], name: str, locate: Callable[[int], str]
) -> pa.Array:
    """Lists, if every use takes them and a cell spells one. Other cells become lists of one."""
    if not uses or not all(use.lists for use in uses):
        return cells
    rows = pc.indices_nonzero(pc.match_substring_regex(cells, OPENING).fill_null(False))
    maps, only_text, lists = takes_maps(uses), lists_of_text(uses), {}
    numeric = all(use.numeric for use in uses)
    for row, cell in zip(rows.to_pylist(), cells.take(rows).to_pylist(), strict=True):
        items = parse_cell(cell.strip())
        if only_text and isinstance(items, list) and not _are_texts(items, cell):
            continue
        is_vector = numeric and isinstance(items, dict) and "values" in items  # Spark's, as JSON
        if isinstance(items, list) or is_vector or (maps and isinstance(items, dict)):
            lists[row] = items
    if not lists:
        return cells
    values = [lists.get(row, cell) for row, cell in enumerate(cells.to_pylist())]
    return column_of(values, name, uses, locate)


def read_path(
    cells: pa.Array, path: CellPath, name: str, uses: frozenset[Use], locate: Callable[[int], str]
) -> pa.Array:
    """What a name such as `turns.-1` leads to within cells that Python may have printed."""

    def value_in(cell: str) -> Any:
        parsed = parse_cell(cell.strip())
        return path.value_in(parsed if isinstance(parsed, list | dict) else cell)

    return column_within(list(map(value_in, cells.to_pylist())), name, uses, locate)


def texts_in(cell: str | None) -> list[str | None] | None:
    """The texts that a cell lists, or None if it is a text itself.

    >>> texts_in("['Oslo', 'Christiania']"), texts_in("[1] Oslo")
    (['Oslo', 'Christiania'], None)
    """
    items = parse_cell(cell.strip()) if cell and re.match(OPENING, cell) else None
    return items if isinstance(items, list) and _are_texts(items, cell or "") else None


def _are_texts(items: list[Any], cell: str) -> bool:
    """Where a metric wants text, `[1]` is a footnote's mark and `()` is no list either."""
    return all(item is None or isinstance(item, str) for item in items) and bool(
        items or "[" in cell
    )


def parse_cell(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return DECODER.decode(text)
    text = "[]" if text == "set()" else array[1] if (array := _ARRAY.fullmatch(text)) else text
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if _PRINTED.fullmatch(text):  # NumPy prints no commas, so Python would join its strings
            return [
                None if item == "nan" else ast.literal_eval(item) for item in _ITEM.findall(text)
            ]
        if len(text) < limits.MIB and re.match(r"\[[\[{(]|\{", text):
            return DECODER.decode(json.dumps(ast.literal_eval(text)))
    return None
