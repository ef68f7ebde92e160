"""Brings columns whose types differ to one type."""

from collections.abc import Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import (
    is_list,
    is_number,
    list_buffers,
    offsets_of,
    plain,
    plain_type,
    to_numpy,
)

TEXT = pa.large_string()


class Incompatible(Exception):
    """No one type holds the values of both."""


def widen(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    """The narrowest plain type that holds both. Text holds any value, and a list any item."""
    both = plain_type(one), plain_type(other)
    if both[0] == both[1] or pa.null() in both:
        return both[both[0] == pa.null()]
    if any(map(is_list, both)):
        return pa.large_list(widen(*(t.value_type if is_list(t) else t for t in both)))
    if all(map(pa.types.is_struct, both)):
        return pa.struct(widen_all({f.name: f.type for f in dtype} for dtype in both))
    if any(map(pa.types.is_nested, both)):
        raise Incompatible
    if all(map(pa.types.is_timestamp, both)):
        return pa.timestamp(
            "ns" if "ns" in [t.unit for t in both] else "us", both[0].tz or both[1].tz
        )
    if pa.uint64() in both or not all(is_number(t) or t == pa.bool_() for t in both):
        return TEXT
    whole = all(pa.types.is_integer(t) or t == pa.bool_() for t in both)
    return pa.int64() if whole else pa.float64()


def widen_all(schemas: Iterable[Mapping[str, pa.DataType]]) -> dict[str, pa.DataType]:
    types: dict[str, pa.DataType] = {}
    for schema in schemas:
        types |= {name: widen(types.get(name, dtype), dtype) for name, dtype in schema.items()}
    return types


def conform(column: pa.Array | pa.ChunkedArray, dtype: pa.DataType) -> pa.Array | pa.ChunkedArray:
    """`column` in a type that `widen` gave for its own."""
    if column.type == dtype:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), dtype)
    values = plain(column)
    if values.type == dtype:
        return values
    if is_list(dtype):
        if is_list(values.type):
            items, offsets = list_buffers(values)
        else:
            items, offsets = values.drop_null(), offsets_of(to_numpy(values.is_valid()))
        items = conform(items, dtype.value_type)
        return pa.LargeListArray.from_arrays(offsets, items, mask=values.is_null())
    if pa.types.is_struct(dtype):
        own = dict(zip(values.type.names, values.flatten(), strict=True))
        children = [conform(own.get(f.name, pa.nulls(len(values))), f.type) for f in dtype]
        return pa.StructArray.from_arrays(children, fields=list(dtype), mask=values.is_null())
    return pc.cast(values, dtype, safe=dtype == TEXT)


def conformed(table: pa.Table, types: Mapping[str, pa.DataType]) -> pa.Table:
    """The columns that `types` names, in those types. There may be none."""
    result = table.select([])
    for name, dtype in types.items():
        result = result.append_column(name, conform(table[name], dtype))
    return result


def types_of(schema: pa.Schema) -> dict[str, pa.DataType]:
    return dict(zip(schema.names, schema.types, strict=True))
