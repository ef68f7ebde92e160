"""The rows that share one score: all of a system's, or a slice of them."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, is_list, plain, to_numpy
from saiten.metrics.base.sums import constant, find_cells

Slice: TypeAlias = tuple[tuple[str, str | None], ...]


@dataclass(frozen=True)
class SliceKey:
    system: str | None
    slice: Slice = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "slice", tuple(sorted(self.slice, key=lambda pair: pair[0])))

    @property
    def key(self) -> str:
        """As text, which is what the column `group` of sums holds."""
        return json.dumps([self.system, dict(self.slice)], ensure_ascii=False, sort_keys=True)

    @staticmethod
    def parse(key: str) -> "SliceKey":
        system, values = json.loads(key)
        return SliceKey(system, tuple(values.items()))


def name_slice(values: Mapping[str, str | None]) -> str:
    """A bin at either end has its own sign.

    >>> name_slice({"age": "<18", "token": "<unk>", "shop": None})
    'age<18, token=<unk>, shop=null'
    """
    shown = {column: "null" if value is None else value for column, value in values.items()}
    signs = {column: "" if re.match(r"(<|>=)-?\d", text) else "=" for column, text in shown.items()}
    return ", ".join(f"{column}{signs[column]}{text}" for column, text in shown.items())


def as_text(column: pa.Array) -> pa.DictionaryArray:
    """A column's values as text, with any null in the dictionary. Bytes are in hexadecimal."""
    if pa.types.is_null(column.type):
        return constant(pa.nulls(1, pa.large_string()), len(column))
    encoded = plain(column).dictionary_encode(null_encoding="encode")
    values = encoded.dictionary
    if "binary" in str(values.type):
        values = pa.array([None if raw is None else raw.hex() for raw in values.to_pylist()])
    elif pa.types.is_floating(values.type):
        values = pc.add(values, pa.scalar(0, values.type))  # -0 becomes 0
    # Distinct values, such as two kinds of NaN, may be spelled alike.
    texts = values.cast(pa.large_string()).dictionary_encode(null_encoding="encode")
    same = len(texts.dictionary) == len(values)
    codes = encoded.indices if same else texts.indices.take(encoded.indices)
    return pa.DictionaryArray.from_arrays(codes, texts.dictionary, safe=False)


def tidied(names: pa.DictionaryArray) -> pa.DictionaryArray:
    """Names from `as_text` without their outer spaces, and composed, so that twins become one.

    >>> tidied(as_text(pa.array(["east ", "east", "East"]))).dictionary.to_pylist()
    ['east', 'East']
    """
    texts = pc.utf8_trim_whitespace(names.dictionary)
    if not pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        texts = pc.utf8_normalize(texts, "NFC")
    if texts.equals(names.dictionary):
        return names
    distinct = texts.dictionary_encode(null_encoding="encode")
    codes = distinct.indices.take(names.indices)
    return pa.DictionaryArray.from_arrays(codes, distinct.dictionary, safe=False)


def slice_values(columns: Sequence[pa.Array]) -> tuple[Array | None, list[pa.DictionaryArray]]:
    """Each slice that a row is in: the row, and the slice's value in each column.

    The rows are None if each is in one. A list puts its row in the slice of each distinct item,
    and in that of null if it has none.
    """
    if not any(is_list(column.type) for column in columns):
        return None, list(map(as_text, columns))
    frame = pl.DataFrame({str(place): column for place, column in enumerate(columns)})
    frame = frame.with_row_index("row")
    for name in (name for name, dtype in frame.schema.items() if dtype == pl.List):
        items = pl.col(name).list.drop_nulls().list.unique(maintain_order=True)
        frame = frame.with_columns(items).explode(name, empty_as_null=True, keep_nulls=True)
    rows, *values = frame.to_arrow().columns
    return to_numpy(plain(rows)).astype(np.int64), list(map(as_text, values))


def slice_keys(
    systems: pa.DictionaryArray, slicing: Mapping[str, pa.DictionaryArray]
) -> pa.DictionaryArray:
    """Each row's `SliceKey`, as text."""
    if not slicing:
        keys = [SliceKey(system).key for system in systems.dictionary.to_pylist()]
        return pa.DictionaryArray.from_arrays(systems.indices, keys, safe=False)
    columns = [systems, *slicing.values()]
    cells = find_cells(columns, len(systems))
    examples = zip(*(column.take(cells.first_rows).to_pylist() for column in columns), strict=True)
    keys = [
        SliceKey(system, tuple(zip(slicing, rest, strict=True))).key for system, *rest in examples
    ]
    return pa.DictionaryArray.from_arrays(cells.of_row, keys, safe=False)
