"""Lists written inside text cells: as JSON, or as pandas prints Python's lists and NumPy's."""

import ast
import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from saiten.metrics.contract.kinds import Kind, Texts
from saiten.tasks.reading.formats.records import column_of, takes_maps
from saiten.tasks.reading.source import read_as

_ITEM = re.compile(
    r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[-+]?\d+\.?\d*(?:[eE][-+]?\d+)?|None|True|False"""
)
_PRINTED = re.compile(rf"\[\s*+(?:(?:{_ITEM.pattern})(?:\s*+,\s*+|\s++|(?=\])))*+\]")


def read_lists(
    cells: pa.Array, kinds: frozenset[Kind], name: str, locate: Callable[[int], str]
) -> pa.Array:
    """Lists, if every kind takes them and a cell spells one. Other cells become lists of one."""
    if not kinds or not all(kind.plural for kind in kinds):
        return cells
    openers = ("[", "{") if takes_maps(kinds) else ("[",)
    trimmed = pc.ascii_ltrim_whitespace(cells)
    if not any(pc.starts_with(trimmed, opener).true_count for opener in openers):
        return cells
    only_text = read_as(kinds, Texts)
    values = [cell and _value(cell, openers, only_text) for cell in cells.to_pylist()]
    return column_of(values, name, kinds, locate)


def _value(cell: str, openers: tuple[str, ...], only_text: bool) -> Any:
    """Where a metric wants text, `[1]` is a footnote's mark and not a list."""
    items = _items(text) if (text := cell.strip()).startswith(openers) else None
    if items is None or (only_text and not all(i is None or isinstance(i, str) for i in items)):
        return cell
    return items


def _items(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text, strict=False)
    if _PRINTED.fullmatch(text):
        with suppress(ValueError, SyntaxError):
            return [ast.literal_eval(item) for item in _ITEM.findall(text)]
    return None
