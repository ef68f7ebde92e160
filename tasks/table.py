"""The table that the stages hand on, and how its columns are found by the names that users type."""

from collections.abc import Mapping, Sequence, Set
from copy import copy
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from saiten.infra.buffers import is_list, is_number, is_text, plain_type
from saiten.infra.errors import InputError, suggest
from saiten.infra.executor import Partition
from saiten.infra.parsing import TextType
from saiten.infra.quoting import private

MAX_SYSTEMS = 1_000
ROLES = {
    "prediction": ("prediction",),
    "reference": ("references", "reference", "target", "label", "relevant"),
    "score": ("probabilities", "probability", "score"),
    "source": ("source",),
}
"""The roles that a column can play, each with the names under which it is found by default."""
UNLABELLED = "<unlabelled>"
"""With `--unlabelled skip`, the column that marks the predictions that have no truth."""


@dataclass(frozen=True, kw_only=True)
class Table:
    """The rows of a run, as handles that any worker can read. The driver holds none of them."""

    name: str
    """What messages call the data."""
    partitions: Sequence[Partition]
    schema: pa.Schema
    """Every column that can be named. The types of those that were asked for are final."""
    warnings: Sequence[str] = ()
    counts: Mapping[Any, int] = field(default_factory=dict)
    """What was counted as the rows were made: the findings of `--extract`, and the `copies`."""
    untyped: frozenset[str] = frozenset()
    """The columns that come from a format without types, such as CSV, or from folders' names."""
    text_types: Mapping[str, TextType] = field(default_factory=dict)
    """What each text column spells, for those that SQL or a slice by time parses."""
    class_names: Mapping[str, Set[tuple[str, ...]]] = field(default_factory=dict)
    """For each ClassLabel column of Hugging Face, the lists of names that its files give it."""
    qrels: bool = False
    """Whether the references come from a file of judgements in TREC's or BEIR's format."""
    joined: bool = False
    """Whether the rows come from a join by id, which has refused repeated ids."""
    days: Sequence[int] = ()
    """Under `--window`, the index of each partition's day."""


def too_many_systems(column: str | None) -> InputError:
    return InputError(
        f"Column {column!r} has more than {MAX_SYSTEMS:,} values, too many to be systems. "
        "Name another with --system, or score all rows together with --system ''."
    )


def normalize_name(name: str) -> str:
    """Names that differ only by case and outer spaces mean the same column."""
    return name.strip().lower()


class ColumnIndex:
    """The columns that a dataset has, looked up by what users call them."""

    def __init__(self, schema: pa.Schema, source: str) -> None:
        self.source = source
        self.names = [name for name in schema.names if name != UNLABELLED]
        self.types = {field.name: plain_type(field.type) for field in schema}
        self._keys: dict[tuple[str, bool], str] = {}

    def with_types(self, schema: pa.Schema) -> "ColumnIndex":
        """The same columns with their final types. Those that group rows are checked again."""
        index = copy(self)
        index.types = self.types | {field.name: plain_type(field.type) for field in schema}
        index._keys = {}
        for (name, lists), flag in self._keys.items():
            index.key(name, flag, lists)
        return index

    def add(self, name: str, dtype: pa.DataType, listed: bool = True) -> None:
        """A column that the run makes. Users can name it only if it is `listed`."""
        self.types[name] = dtype
        if listed:
            self.names = [*(other for other in self.names if other != name), name]

    def find(self, name: str) -> str | None:
        """The column of this name or, failing that, the one that differs by case and spaces."""
        similar = [other for other in self.names if normalize_name(other) == normalize_name(name)]
        matches = [other for other in similar if other == name] or similar
        if len(matches) > 1:
            raise InputError(f"{self.source} has {len(matches)} columns named {name!r}. Keep one.")
        return matches[0] if matches else None

    def require(self, name: str, flag: str) -> str:
        if (column := self.find(name)) is None:
            raise InputError(
                f"{self.source} has no column {name!r}, which {flag} names."
                f"{suggest(name, self.names)} {self.listing()}"
            )
        return column

    def key(self, name: str, flag: str, lists: bool = False) -> str:
        """A column that rows are grouped by: by its values or, with `lists`, by their items."""
        made = name in self.types and name not in self.names
        dtype = self.types[column := name if made else self.require(name, flag)]
        if pa.types.is_nested(dtype.value_type if lists and is_list(dtype) else dtype):
            raise InputError(
                f"{flag} needs one plain value a row, but column {column!r} of {self.source} "
                f"holds {describe(self.types[column])}. Name another column."
            )
        self._keys.setdefault((column, lists), flag)
        return column

    def listing(self) -> str:
        """In a file without a header, the names are the first row's values, so they are private."""
        shown = ", ".join(map(repr, self.names[:30]))
        names = f"Its columns are {shown}{', ...' if len(self.names) > 30 else '.'}"
        return private(names, f"The number of its columns is {len(self.names):,}.")

    def type_of(self, columns: Sequence[str]) -> pa.DataType:
        """The type of an input. Several columns are read as one list."""
        types = [self.types[column] for column in columns]
        if len(types) == 1:
            return types[0]
        items = {dtype.value_type if is_list(dtype) else dtype for dtype in types} - {pa.null()}
        if len(items) > 1:
            raise InputError(
                f"The columns {', '.join(map(repr, columns))} of {self.source} hold different "
                "types, so they cannot be references together. Give them one type."
            )
        return pa.large_list(items.pop() if items else pa.null())


def describe(dtype: pa.DataType) -> str:
    if is_list(dtype):
        return f"lists of {describe(dtype.value_type)}"
    if pa.types.is_struct(dtype):
        return "records" + private(f" with the fields {', '.join(field.name for field in dtype)}")
    return "text" if is_text(dtype) else f"numbers ({dtype})" if is_number(dtype) else str(dtype)
