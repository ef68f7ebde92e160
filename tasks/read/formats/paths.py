"""Column names that reach into objects and lists: `output.text`, `choices.0.text`, `turns.-1`."""

import re
from collections.abc import Container, Iterable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import is_list, list_buffers, plain, plain_type
from saiten.tasks.table import normalize_name

Steps = tuple[str | int, ...]
"""The keys and list positions that a name stands for."""

_POSITION = re.compile(r"-?[0-9]{1,9}")
_PATH = {b"saiten": b"path"}
"""Tells a position in the list `a` from a stored column called `a.0`."""


def addressable(fields: Iterable[pa.Field]) -> pa.Schema:
    """The columns, each followed by its nested fields under dotted names."""

    def walk(field: pa.Field) -> Iterator[tuple[str, pa.DataType]]:
        yield field.name, plain_type(field.type)
        for child in field.flatten() if pa.types.is_struct(field.type) else ():
            yield from walk(child)

    return pa.schema([column for field in fields for column in walk(field)])


def with_paths(schema: pa.Schema, names: Iterable[str], untyped: bool = False) -> pa.Schema:
    """Adds those of the names that lead to a position in a list, or to a field of what is there.

    In a format that is `untyped`, any cell may hold a list as text.
    """
    for name in names:
        if normalize_name(name) in map(normalize_name, schema.names):
            continue
        if path := _follow(pa.struct(schema), name):
            schema = schema.append(pa.field(name, plain_type(path[1]), metadata=_PATH))
        elif untyped and any(_has_position(rest) for _, rest in heads(name, schema.names)):
            schema = schema.append(pa.field(name, pa.null()))
    return schema


def steps_of(schema: pa.Schema, name: str) -> Steps | None:
    """The steps to a name from the outermost columns of an `addressable` schema, or None."""
    stored = any(schema[index].metadata != _PATH for index in schema.get_all_field_indices(name))
    fields = [f for f in schema if not (stored and is_list(f.type) and f.name != name)]
    path = _follow(pa.struct(fields), name)
    return path[0] if path else None


def stored_name(schema: pa.Schema, name: str) -> str:
    """What to read for a name: its part before the first list position."""
    steps = (*(steps_of(schema, name) or [name]), 0)
    return ".".join(map(str, steps[: [type(step) for step in steps].index(int)]))


def pick(table: pa.Table, names: Iterable[str]) -> dict[str, pa.ChunkedArray]:
    """The columns at these names. A position beyond a list's end gives null."""
    picked = {}
    for name in names:
        first, *steps = [name] if name in table.column_names else steps_of(table.schema, name) or ()
        column = table[first]
        for step in steps:
            values = plain(column)
            inner = _item(values, step) if isinstance(step, int) else _field(values, step)
            column = pa.chunked_array([inner])
        picked[name] = column
    return picked


def value_at(value: Any, name: str) -> Any:
    """What a name leads to within parsed JSON, or None. A single value is a list of one."""
    if isinstance(value, dict):
        if name in value or "." not in name:
            return value.get(name)
        inner = (value_at(value[key], rest) for key, rest in heads(name, value))
        return next((item for item in inner if item is not None), None)
    first, _, rest = name.partition(".")
    items = value if isinstance(value, list) else [value]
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


def _has_position(name: str) -> bool:
    return any(map(_POSITION.fullmatch, name.split(".")))


def _follow(dtype: pa.DataType, name: str) -> tuple[Steps, pa.DataType] | None:
    """The steps that a name takes within a type, and the type at their end."""
    first_steps: list[tuple[str | int, pa.DataType, str]] = []
    first, _, rest = name.partition(".")
    if pa.types.is_struct(dtype):
        types = {field.name: field.type for field in dtype}
        first_steps = [(key, types[key], after) for key, after in heads(name, types)]
    elif is_list(dtype) and _POSITION.fullmatch(first):
        first_steps = [(int(first), dtype.value_type, rest)]
    for step, inner, after in first_steps:
        if path := _follow(plain_type(inner), after) if after else ((), inner):
            return (step, *path[0]), path[1]
    return None


def _field(objects: pa.StructArray, key: str) -> pa.Array:
    return objects.flatten()[objects.type.get_field_index(key)]


def _item(lists: pa.LargeListArray, position: int) -> pa.Array:
    items, offsets = list_buffers(lists)
    indices = (offsets[1:] if position < 0 else offsets[:-1]) + position
    beyond = np.logical_or(indices < offsets[:-1], indices >= offsets[1:])
    return items.take(pa.array(indices, mask=beyond))
