"""Arrow's buffers as NumPy arrays, which is how kernels read them."""

from functools import cache
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
_TEXT_TYPES = pa.string(), pa.large_string(), pa.string_view()


def is_text(dtype: pa.DataType) -> bool:
    return dtype in _TEXT_TYPES


def is_number(dtype: pa.DataType) -> bool:
    return pa.types.is_integer(dtype) or pa.types.is_floating(dtype) or pa.types.is_decimal(dtype)


def is_list(dtype: pa.DataType) -> bool:
    return isinstance(dtype, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def plain_type(dtype: pa.DataType) -> pa.DataType:
    """The one type that stands for all of Arrow's encodings of the same values."""
    if pa.types.is_dictionary(dtype):
        return plain_type(dtype.value_type)
    if isinstance(dtype, pa.BaseExtensionType):
        return plain_type(dtype.storage_type)
    if is_text(dtype):
        return pa.large_string()
    if is_list(dtype):
        return pa.large_list(plain_type(dtype.value_type))
    return dtype


def plain(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """`column` in one piece and in its plain type."""
    if pa.types.is_dictionary(column.type) and is_text(column.type.value_type):
        column = column.cast(pa.dictionary(column.type.index_type, pa.large_string()))
    if is_list(column.type) or column.type != plain_type(column.type):
        column = column.cast(plain_type(column.type))
    if isinstance(column, pa.ChunkedArray):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column


def to_numpy(column: pa.Array) -> Array:
    return column.to_numpy(zero_copy_only=False)


def text_buffers(texts: pa.LargeStringArray) -> tuple[Array, Array]:
    """Read-only UTF-8 `data` and `offsets`: text i is `data[offsets[i]:offsets[i + 1]]`."""
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets or bytes(8), np.int64)[texts.offset :][: len(texts) + 1]
    return read_only(np.frombuffer(data or b"", np.uint8)), read_only(bounds)


def text_bytes(texts: pa.LargeStringArray) -> Array:
    """The UTF-8 of all the texts, end to end."""
    data, offsets = text_buffers(texts)
    return data[offsets[0] : offsets[-1]]


def list_buffers(lists: pa.LargeListArray) -> tuple[pa.Array, Array]:
    """All `items` and `offsets` from 0: list i is `items[offsets[i]:offsets[i + 1]]`."""
    if len(lists) and not lists.null_count and isinstance(lists, pa.LargeListArray):
        offsets = to_numpy(lists.offsets)
        return lists.flatten(), offsets - offsets[0]
    return lists.flatten(), offsets_of(to_numpy(lists.value_lengths().fill_null(0)))


def offsets_of(lengths: Array) -> Array:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def zeros(size: int, dtype: DTypeLike) -> Array:
    """Read-only and shared, which spares filling new memory each time."""
    return np.frombuffer(_zero_bytes((size * np.dtype(dtype).itemsize).bit_length()), dtype, size)


@cache
def _zero_bytes(bits: int) -> bytes:
    return bytes(1 << bits)


def read_only(array: Array) -> Array:
    """Numba compiles a kernel again for each mix of writable and read-only arguments."""
    view = array.view()
    view.flags.writeable = False
    return view
