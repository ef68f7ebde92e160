"""Column names that reach into objects and lists: `output.text`, `turns.-1`, `contexts.*.id`.

Where a name leads into a cell of JSON text or into a map, only the rows show what is there. Such a
column is null in the schema, and has a `CellPath` that says how to find its values.
"""

import json
import re
from collections.abc import Container, Iterable, Iterator
from functools import lru_cache
from types import EllipsisType
from typing import Any, Final, NamedTuple

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import is_list, is_text, list_buffers, plain, plain_type
from saiten.tasks.table import normalize_name

EACH: Final = ...
"""The step `*`. A name with several of them still gives one flat list."""
Steps = tuple[str | int | EllipsisType, ...]
"""The keys, list positions and `EACH` that a name stands for."""

DECODER = json.JSONDecoder(
    strict=False, parse_constant=lambda word: None if word == "NaN" else float(word)
)
"""Reads a bare NaN as null: pandas writes it for a missing value, also in a column of text."""

_POSITION = re.compile(r"-?[0-9]{1,9}")
_FENCED = re.compile(r"```\w*+(.*)```", re.DOTALL)
_REASONING = re.compile(r".*(?:</(?:think|thinking|thought)>|\[/THINK\])", re.DOTALL)
_PATH = b"saiten.path"
"""In a field's metadata, it tells a position in the list `a` from a stored column called `a.0`.
Its value is the field's `CellPath`, if it has one."""


class CellPath(NamedTuple):
    """A name in two parts: a column of JSON text or of maps, and the path within its cells."""

    column: str
    rest: str

    @staticmethod
    def of(field: pa.Field) -> "CellPath | None":
        noted = (field.metadata or {}).get(_PATH)
        return CellPath(*json.loads(noted)) if noted else None

    @property
    def names_a_key(self) -> bool:
        return not all(map(_is_list_step, self.rest.split(".")))

    def value_in(self, cell: Any) -> Any:
        """Text that is no JSON object or list, such as a model's broken output, gives None."""
        return value_at(_parsed(cell) if isinstance(cell, str) else cell, self.rest)


def addressable(fields: Iterable[pa.Field]) -> pa.Schema:
    """The columns, each followed by its nested fields under dotted names."""

    def walk(field: pa.Field) -> Iterator[tuple[str, pa.DataType]]:
        yield field.name, plain_type(field.type)
        for child in field.flatten() if pa.types.is_struct(field.type) else ():
            yield from walk(child)

    return pa.schema([column for field in fields for column in walk(field)])


def with_paths(schema: pa.Schema, names: Iterable[str]) -> pa.Schema:
    """Adds those of the names that lead into a list, a map or a text."""
    stored = pa.struct(field for field in schema if not _is_path(field))
    for name in names:
        if normalize_name(name) in map(normalize_name, schema.names):
            continue
        if path := _follow(stored, name):
            schema = schema.append(pa.field(name, _type_at(*path), metadata={_PATH: ""}))
        elif within := _cell_path(stored, name):
            schema = with_paths(schema, [within.column])
            schema = schema.append(pa.field(name, pa.null(), metadata={_PATH: json.dumps(within)}))
    return schema


def steps_of(schema: pa.Schema, name: str) -> Steps | None:
    """The steps to a name from the outermost columns of an `addressable` schema, or None."""
    fields = [field for field in schema if not _is_path(field)]
    if any(field.name == name for field in fields):
        fields = [field for field in fields if field.name == name or not is_list(field.type)]
    path = _follow(pa.struct(fields), name)
    return path[0] if path else None


def stored_name(schema: pa.Schema, name: str) -> str:
    """What to read for a name: its part before the first step into a list."""
    steps = (*(steps_of(schema, name) or [name]), 0)
    return ".".join(map(str, steps[: [isinstance(step, str) for step in steps].index(False)]))


def pick(table: pa.Table, names: Iterable[str]) -> dict[str, pa.ChunkedArray]:
    """The columns at these names. A position beyond a list's end gives null."""
    picked = {}
    for name in names:
        first, *steps = [name] if name in table.column_names else steps_of(table.schema, name) or ()
        column = table[first]
        picked[name] = pa.chunked_array([_take(plain(column), tuple(steps))]) if steps else column
    return picked


def value_at(value: Any, name: str) -> Any:
    """What a name leads to within parsed JSON, or None. A single value is a list of one."""
    if isinstance(value, str):
        value = value if (parsed := _parsed(value)) is None else parsed
    if isinstance(value, dict):
        if name in value or "." not in name:
            return value.get(name)
        inner = (value_at(value[key], rest) for key, rest in heads(name, value))
        return next((item for item in inner if item is not None), None)
    first, _, rest = name.partition(".")
    items = value if isinstance(value, list) else [value]
    if first == "*" and value is not None:
        each = [value_at(item, rest) for item in items] if rest else items
        if "*" in rest.split("."):
            return [item for some in each if isinstance(some, list) for item in some]
        return each
    if _POSITION.fullmatch(first) and -len(items) <= int(first) < len(items):
        return value_at(items[int(first)], rest) if rest else items[int(first)]
    return None


def heads(name: str, keys: Container[str]) -> list[tuple[str, str]]:
    """The keys with which a name begins, shortest first, each with the rest of the name."""
    return [(key, rest) for key, rest in _cuts(name) if key in keys]


@lru_cache(maxsize=1024)
def _cuts(name: str) -> list[tuple[str, str]]:
    """Each way to cut a name in two, as any dot may belong to a key."""
    return [(name[: dot.start()], name[dot.end() :]) for dot in re.finditer(r"\.(?=.)|\Z", name)]


def _is_path(field: pa.Field) -> bool:
    return _PATH in (field.metadata or {})


def _is_list_step(part: str) -> bool:
    return part == "*" or bool(_POSITION.fullmatch(part))


def _parsed(text: str) -> Any:
    """The object or list that a text spells, perhaps after a model's reasoning, or else None."""
    if (whole := _document(text)) is None and (reasoning := _REASONING.match(text)):
        return _document(text[reasoning.end() :])
    return whole


def _document(text: str) -> Any:
    """The object or list that a text spells, in a code fence or not, or else None."""
    text = text.strip()
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1].strip()
    try:
        return DECODER.decode(text) if text.startswith(("{", "[")) else None
    except (ValueError, RecursionError):
        return None


def _cell_path(stored: pa.StructType, name: str) -> CellPath | None:
    """Cuts a name after its longest part that leads to text or to a map."""
    spellings = {normalize_name(field.name): field.name for field in stored}
    for typed, rest in reversed(_cuts(name)[:-1]):
        column = typed if _follow(stored, typed) else spellings.get(normalize_name(typed), typed)
        if (path := _follow(stored, column)) and (is_text(path[1]) or pa.types.is_map(path[1])):
            return CellPath(column, f"*.{rest}" if EACH in path[0] else rest)
    return None


def _follow(dtype: pa.DataType, name: str) -> tuple[Steps, pa.DataType] | None:
    """The steps that a name takes within a type, and the type at their end."""
    first_steps: list[tuple[str | int | EllipsisType, pa.DataType, str]] = []
    first, _, rest = name.partition(".")
    if pa.types.is_struct(dtype):
        types = {field.name: field.type for field in dtype}
        first_steps = [(key, types[key], after) for key, after in heads(name, types)]
    elif is_list(dtype) and _is_list_step(first):
        first_steps = [(EACH if first == "*" else int(first), dtype.value_type, rest)]
    for step, inner, after in first_steps:
        if path := _follow(plain_type(inner), after) if after else ((), plain_type(inner)):
            return (step, *path[0]), path[1]
    return None


def _type_at(steps: Steps, end: pa.DataType) -> pa.DataType:
    return pa.large_list(end) if EACH in steps else end


def _take(values: pa.Array, steps: Steps) -> pa.Array:
    if not steps:
        return values
    step, later = steps[0], steps[1:]
    if isinstance(step, str):
        return _take(plain(values.flatten()[values.type.get_field_index(step)]), later)
    items, offsets = list_buffers(values)
    if isinstance(step, int):
        indices = (offsets[1:] if step < 0 else offsets[:-1]) + step
        beyond = np.logical_or(indices < offsets[:-1], indices >= offsets[1:])
        return _take(items.take(pa.array(indices, mask=beyond)), later)
    items = _take(items, later)
    if EACH in later:
        items, inner_offsets = list_buffers(items)
        offsets = inner_offsets[offsets]
    return pa.LargeListArray.from_arrays(offsets, items, mask=values.is_null())
