"""Brings the types that pandas, Polars, Spark and warehouses write to those that metrics read."""

from functools import cache
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import (
    is_list,
    is_text,
    list_buffers,
    offsets_of,
    plain,
    plain_type,
    to_numpy,
)
from saiten.infra.parsing import as_floats
from saiten.tasks.read.formats.columnar import INT96
from saiten.tasks.read.formats.columns import TEXT
from saiten.tasks.read.formats.limits import CELL_BYTES
from saiten.tasks.read.formats.source import Use

UUID = pa.binary(16)
_SPARK_VECTOR = ["type", "size", "indices", "values"]
"""The fields of Spark ML's `VectorUDT`, whose type is 0 for a sparse vector and 1 for a dense."""
_UUID_DIGITS = [place for place in range(36) if place not in (8, 13, 18, 23)]

Values: TypeAlias = pa.Array | pa.ChunkedArray


def has_stored_form(field: pa.Field) -> bool:
    """Whether stored runs have hashed such ids in another form than the decoded one."""
    return field.type == UUID or INT96 in (field.metadata or {})


def decoded_type(field: pa.Field, uses: frozenset[Use]) -> pa.DataType:
    """The type in which a column of this field is read."""
    if any(use.as_stored for use in uses) and has_stored_form(field):
        return UUID if field.type == UUID else pa.timestamp("ns")
    return _decoded_type(plain_type(field.type), uses)


def decode(column: Values, field: pa.Field, uses: frozenset[Use]) -> Values:
    """A column in its `decoded_type`. Where no metric is there to refuse a NaN, it is null."""
    dtype, own = decoded_type(field, uses), column.type
    if dtype != _decoded_type(own, uses) and not has_stored_form(field):
        # Text formats have their types from their rows, and not from the schema.
        dtype = _decoded_type(plain_type(own), uses)
    if own == pa.float16() and not uses:
        column = pa.array(_shortest_halves()[to_numpy(plain(column)).view(np.uint16)])
    elif field.type == pa.null() and column.null_count == len(column):
        return pa.nulls(len(column))
    elif not _is_ready(own, dtype):
        column = _cast(column, dtype)
    if not uses and pa.types.is_floating(dtype) and pc.any(gaps := pc.is_nan(column)).as_py():
        return pc.if_else(gaps, pa.scalar(None, dtype), column)
    return column


def as_id_text(ids: Values) -> Values:
    """Text in which a whole number is spelled as an integer, whatever type held it."""
    if pa.types.is_floating(ids.type):
        ids = ids.cast(pa.float64())
        whole = pc.and_(pc.equal(pc.floor(ids), ids), pc.less(pc.abs(ids), 2.0**63))
        integers = pc.if_else(whole, ids, 0).cast(pa.int64(), safe=False)
        return pc.if_else(whole, integers.cast(TEXT), ids.cast(TEXT))
    if pa.types.is_decimal(ids.type):
        texts = pc.replace_substring_regex(ids.cast(TEXT), r"^0E-\d+$", "0")
        return pc.replace_substring_regex(texts, r"\.0+$|(\.\d*[1-9])0+$", r"\1")
    return ids.cast(TEXT)


@cache
def _decoded_type(dtype: pa.DataType, uses: frozenset[Use]) -> pa.DataType:
    if is_list(dtype):
        return pa.large_list(_decoded_type(dtype.value_type, uses))
    if pa.types.is_struct(dtype) and _is_spark_vector(dtype, uses):
        return pa.large_list(pa.float64())
    if pa.types.is_decimal(dtype) and not all(use.numeric for use in uses):
        # As labels or as the ids in a ranking, 1.000 must be 1.
        if any(use.ids for use in uses):
            return TEXT
        return pa.float64() if dtype.scale or dtype.precision > 18 else pa.int64()
    return {UUID: TEXT, pa.float16(): pa.float64()}.get(dtype, dtype)


def _is_spark_vector(dtype: pa.StructType, uses: frozenset[Use]) -> bool:
    """Spark's JSON leaves out the null fields. Such objects stay objects for a metric of JSON."""
    if dtype.names == _SPARK_VECTOR:
        return True
    if not {"type", "values"} <= set(dtype.names) <= set(_SPARK_VECTOR):
        return False
    shaped = pa.types.is_integer(dtype["type"].type) and is_list(dtype["values"].type)
    return shaped and all(use.numeric for use in uses)


def _is_ready(own: pa.DataType, dtype: pa.DataType) -> bool:
    """Arrow's kernels take any encoding of the type but views and extensions."""
    return plain_type(own) == dtype and "_view" not in str(own) and "extension" not in str(own)


def _cast(column: Values, dtype: pa.DataType) -> pa.Array:
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_struct(column.type) and is_list(dtype):
        return _dense(column)
    if is_list(column.type):
        lists = column.cast(pa.large_list(column.type.value_type))
        items, offsets = list_buffers(lists)
        items = _cast(items, dtype.value_type)
        return pa.LargeListArray.from_arrays(offsets, items, mask=lists.is_null())
    values = plain(column)
    if values.type == UUID and is_text(dtype):
        return _spelled_uuids(values)
    if pa.types.is_decimal(values.type) and values.type != dtype:
        values = as_id_text(values)  # Arrow's own cast to floats does not round correctly
    return values.cast(dtype, safe=False)


def _dense(vectors: pa.StructArray) -> pa.LargeListArray:
    """A sparse vector has a size, and the indices of its values. One that is malformed is null."""
    fields = dict(zip(vectors.type.names, map(plain, vectors.flatten()), strict=True))
    absent = pa.nulls(len(vectors))
    kinds, sizes = (to_numpy(as_floats(fields.get(n, absent))) for n in ("type", "size"))
    values, offsets = _numbers_in(fields["values"])
    indices, index_offsets = _numbers_in(fields.get("indices", absent))
    counts, index_counts, sparse = np.diff(offsets), np.diff(index_offsets), kinds == 0
    fits = (index_counts == counts) & (sizes >= 0) & (sizes <= CELL_BYTES // 8)
    sound = np.where(sparse, fits, kinds == 1) & to_numpy(fields["values"].is_valid())
    rows_of_indices = np.repeat(np.arange(len(vectors)), index_counts)
    sound[rows_of_indices[~((indices >= 0) & (indices < sizes[rows_of_indices]))]] = False

    starts = offsets_of(np.where(sound, np.where(sparse, sizes, counts), 0).astype(np.int64))
    rows = np.repeat(np.arange(len(vectors)), counts)
    places = np.arange(len(values)) - offsets[rows]
    places[(sparse & sound)[rows]] = indices[(sparse & sound)[rows_of_indices]]
    dense = np.zeros(starts[-1])
    dense[(starts[rows] + places)[sound[rows]]] = values[sound[rows]]
    return pa.LargeListArray.from_arrays(starts, dense, mask=pa.array(~sound))


def _numbers_in(lists: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The items as floats, and the offsets of the lists. What is no list of numbers has none."""
    if not is_list(lists.type) or pa.types.is_nested(lists.type.value_type):
        return np.zeros(0), np.zeros(len(lists) + 1, np.int64)
    items, offsets = list_buffers(lists)
    return to_numpy(as_floats(items)), offsets


def _spelled_uuids(uuids: pa.FixedSizeBinaryArray) -> pa.Array:
    stored = memoryview(uuids.buffers()[1] or b"")[16 * uuids.offset :][: 16 * len(uuids)]
    letters = np.full((len(uuids), 36), ord("-"), np.uint8)
    letters[:, _UUID_DIGITS] = np.frombuffer(stored.hex().encode(), np.uint8).reshape(-1, 32)
    texts = pa.array(letters.view("S36").ravel(), pa.binary(36), to_numpy(uuids.is_null()))
    return texts.cast(pa.large_binary()).cast(TEXT)


@cache
def _shortest_halves() -> np.ndarray:
    """Each float16 as the number that it was written as: 0.7, and not 0.7001953125."""
    return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(str).astype(np.float64)
