"""What Parquet, Arrow and frames share: typed columns, and what writers note in the schema."""

import json
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa

from saiten.tasks.read.formats.paths import addressable, pick
from saiten.tasks.read.formats.source import POSITION, Source, Wanted

Bounds: TypeAlias = Mapping[str, tuple[Any, Any]]
"""For some columns, the least and the greatest value that is not null."""

CLASSES, INT96, _RANGE = b"classes", b"int96", b"range"
"""Keys of a field's metadata."""


@dataclass(frozen=True)
class Columnar(Source):
    """Consecutive rows whose columns can be read one by one, where they lie."""

    unit = "row"

    @property
    @abstractmethod
    def rows(self) -> int: ...

    @abstractmethod
    def row_bytes(self, wanted: Wanted) -> float:
        """Roughly what the wanted columns of a row take in memory."""

    @abstractmethod
    def packed(self, wanted: Wanted, rows: int) -> Iterator[Self]:
        """Parts that have at most `rows` rows, or else cannot be divided."""

    @abstractmethod
    def read(self, names: Sequence[str]) -> pa.Table:
        """The columns, whole. One of them may be `POSITION`."""

    def estimated_bytes(self, wanted: Wanted) -> float:
        return self.rows * self.row_bytes(wanted)


def annotated(stored: pa.Schema, count_rows: Callable[[], int]) -> pa.Schema:
    """The addressable columns, with Hugging Face's class names and pandas' named RangeIndex."""
    fields, notes = list(addressable(stored)), stored.metadata or {}
    malformed = suppress(KeyError, TypeError, ValueError, AttributeError)
    with malformed:
        features = json.loads(notes[b"huggingface"])["info"]["features"]
        names = {f.name: _class_names(features.get(f.name)) for f in fields}
        fields = [
            f.with_metadata({CLASSES: json.dumps(names[f.name])}) if names[f.name] else f
            for f in fields
        ]
    with malformed:
        [index] = json.loads(notes[b"pandas"])["index_columns"]
        name, ends = index["name"], [index["start"], index["stop"], index["step"]]
        # The note outlives a filter or a slice of the table, and is then wrong.
        if name is not None and name not in stored.names and len(range(*ends)) == count_rows():
            fields.append(pa.field(str(name), pa.int64(), metadata={_RANGE: json.dumps(ends)}))
    return pa.schema(fields)


def columns_of(stored: pa.Table, schema: pa.Schema, names: Iterable[str], before: int) -> pa.Table:
    """These columns of an `annotated` schema, or `POSITION`, of rows after `before` others."""
    table = pa.table({"": pa.nulls(len(stored))}).select([])  # which keeps its length
    for name in names:
        if name == POSITION:
            column = pa.arange(before + 1, before + 1 + len(stored))
        elif ends := (schema.field(name).metadata or {}).get(_RANGE):
            start, _, step = json.loads(ends)
            column = pa.array(start + step * np.arange(before, before + len(stored)))
        else:
            column = pick(stored, [name])[name]
        table = table.append_column(name, column)
    return table


def _class_names(feature: Any) -> list[str]:
    """Of a ClassLabel, or of the one in a list."""
    if isinstance(feature, list):
        return _class_names(feature[0])
    if not isinstance(feature, dict):
        return []
    if feature.get("_type") == "ClassLabel":
        return list(map(str, feature["names"]))
    return _class_names(feature.get("feature"))
