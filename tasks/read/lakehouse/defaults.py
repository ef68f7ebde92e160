"""Gives an old file's structs the fields that were added later, with their default values."""

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from saiten.infra.buffers import is_list, list_buffers, plain


@dataclass(frozen=True)
class Default:
    path: tuple[str, ...]
    """The names of the column and of the fields within it. A list's items take no name."""
    value: pa.Scalar


def with_defaults(column: pa.Array, defaults: Iterable[Default]) -> pa.Array:
    """A struct that is null stays null, and a field that is there keeps its values.

    >>> site = Default(("meta", "site"), pa.scalar("old"))
    >>> with_defaults(pa.array([{"n": 1}, None]), [site]).to_pylist()
    [{'n': 1, 'site': 'old'}, None]
    """
    for default in defaults:
        column = _with_field(column, default.path[1:], default.value)
    return column


def _with_field(column: pa.Array, path: tuple[str, ...], value: pa.Scalar) -> pa.Array:
    if is_list(column.type):
        items, offsets = list_buffers(plain(column))
        items = _with_field(items, path, value)
        return pa.LargeListArray.from_arrays(offsets, items, mask=column.is_null())
    if not pa.types.is_struct(column.type):
        return column
    name, fields = path[0], dict(zip(column.type.names, column.flatten(), strict=True))
    if len(path) == 1 and name not in fields:
        fields[name] = pa.repeat(value, len(column))
    elif len(path) > 1 and name in fields:
        fields[name] = _with_field(fields[name], path[1:], value)
    return pa.StructArray.from_arrays(list(fields.values()), list(fields), mask=column.is_null())
