"""A 64-bit hash of Arrow values that is part of the stored format, and so never changes.

A whole number hashes alike as an integer, a float or text, so that ids keep their buckets when
a dataset is saved in another format.
"""

import hashlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import (
    Array,
    is_list,
    list_buffers,
    plain,
    read_only,
    text_buffers,
    to_numpy,
)
from saiten.infra.jit import inlined, kernel

_NULL = np.uint64(0x6E756C6C6E756C6C)
_PRIME = np.uint64(0x100000001B3)
_MINUS, _ZERO, _NINE = b"-09"


def hash_rows(columns: Sequence[pa.Array]) -> Array:
    """One uint64 for each row of one or more columns."""
    hashes = _hash_column(plain(columns[0]))
    for column in columns[1:]:
        hashes = _mixed(hashes * _PRIME + _hash_column(plain(column)))
    return hashes


def _hash_column(column: pa.Array) -> Array:
    dtype = column.type
    if pa.types.is_integer(dtype) or pa.types.is_boolean(dtype):
        integers = column.cast(pa.int64(), safe=False)
        integers = to_numpy(integers.fill_null(0) if column.null_count else integers)
        hashes = _mixed(integers.view(np.uint64))
    elif pa.types.is_floating(dtype):
        floats = to_numpy(column.cast(pa.float64()).fill_null(0))
        whole = (floats == np.trunc(floats)) & (np.abs(floats) < 2.0**63)
        integers = np.where(whole, floats, 0).astype(np.int64)
        hashes = _mixed(np.where(whole, integers, floats.view(np.int64)).view(np.uint64))
    elif is_list(dtype):
        items, offsets = list_buffers(column)
        hashes = _hash_lists(_hash_column(items), offsets)
    elif pa.types.is_struct(dtype):
        hashes = hash_rows(column.flatten())
    elif pa.types.is_map(dtype):
        entry = pa.struct([dtype.key_field, dtype.item_field])
        hashes = _hash_column(plain(column.cast(pa.list_(entry))))
    else:
        texts = column.cast(pa.large_binary() if "binary" in str(dtype) else pa.large_string())
        hashes = _hash_texts(*text_buffers(texts))
    if column.null_count:
        hashes[to_numpy(column.is_null())] = _NULL
    return hashes


@inlined
def mix(word: np.uint64) -> np.uint64:
    """One step of SplitMix64 (Steele, Lea and Flood, 2014)."""
    word += np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


def _mixed(words: Array) -> Array:
    return _mix_all(read_only(words), np.empty_like(words))


@kernel
def _mix_all(words: Array, mixed: Array) -> Array:
    for index in range(len(words)):
        mixed[index] = mix(words[index])
    return mixed


@kernel
def _hash_texts(data: Array, offsets: Array) -> Array:
    """FNV-1a, except that the usual spelling of an integer hashes as that integer."""
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for row in range(len(hashes)):
        start, end = offsets[row], offsets[row + 1]
        negative = end - start > 1 and data[start] == _MINUS
        digits = start + negative
        integer = 0 < end - digits <= 19 and (data[digits] != _ZERO or end - start == 1)
        word = np.uint64(0)
        while integer and digits < end:
            integer = _ZERO <= data[digits] <= _NINE
            word = word * np.uint64(10) + np.uint64(data[digits] - _ZERO)
            digits += 1
        if not integer:
            word = np.uint64(0xCBF29CE484222325)
            for position in range(start, end):
                word = (word ^ np.uint64(data[position])) * _PRIME
        elif negative:
            word = np.uint64(0) - word
        hashes[row] = mix(word)
    return hashes


@kernel
def _hash_lists(items: Array, offsets: Array) -> Array:
    """A list of one hashes as its item."""
    hashes = np.zeros(len(offsets) - 1, np.uint64)
    for row in range(len(hashes)):
        for position in range(offsets[row], offsets[row + 1]):
            before = np.uint64(0) if position == offsets[row] else mix(hashes[row])
            hashes[row] = before + items[position]
    return hashes


def digest(*parts: object) -> str:
    """Equal for parts that print alike, in any process."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
