"""Writes Arrow's records, lists and maps as JSON text, a column at a time.

Polars' encoder is not used, as it writes a map as a list and a decimal as a string.
"""

import json

import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, is_list, is_number, list_buffers, plain


def as_json(values: pa.Array) -> pa.LargeStringArray:
    """The JSON of each value, or null. A map is an object, and a date or a time is a string."""
    values = plain(values)
    dtype = values.type
    if pa.types.is_struct(dtype):
        members = [
            _joined(json.dumps(field.name), ":", as_json(child).fill_null("null"), ",")
            for field, child in zip(dtype, values.flatten(), strict=True)
        ]
        inside = pc.ascii_rtrim(_joined(pa.repeat(_text(""), len(values)), *members), ",")
        return pc.if_else(values.is_null(), None, _joined("{", inside, "}"))
    if pa.types.is_map(dtype):
        pairs = pa.large_list(pa.struct([dtype.key_field, dtype.item_field]))
        entries, offsets = list_buffers(values.cast(pairs))
        keys, items = entries.flatten()
        members = _joined(_quoted(keys), ":", as_json(items).fill_null("null"))
        return _enclosed("{", members, offsets, values.is_null(), "}")
    if is_list(dtype):
        items, offsets = list_buffers(values)
        return _enclosed("[", as_json(items).fill_null("null"), offsets, values.is_null(), "]")
    if pa.types.is_floating(dtype):  # pandas writes NaN for a missing number
        values = pc.if_else(pc.is_finite(values), values, None)
    if is_number(dtype) or dtype in (pa.bool_(), pa.null()):
        return values.cast(pa.large_string())
    return _quoted(values)


def _quoted(values: pa.Array) -> pa.LargeStringArray:
    cells = (
        cell.isoformat() if hasattr(cell, "isoformat") else cell for cell in values.to_pylist()
    )
    texts = [None if cell is None else json.dumps(str(cell)) for cell in cells]
    return pa.array(texts, pa.large_string())


def _enclosed(
    opening: str, items: pa.Array, offsets: Array, nulls: pa.Array, closing: str
) -> pa.LargeStringArray:
    lists = pa.LargeListArray.from_arrays(offsets, items, mask=nulls)
    return _joined(opening, pc.binary_join(lists, _text(",")), closing)


def _joined(*parts: pa.Array | str) -> pa.LargeStringArray:
    texts = (_text(part) if isinstance(part, str) else part for part in parts)
    return pc.binary_join_element_wise(*texts, _text(""))


def _text(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.large_string())
