"""Which column plays which part, settled once from the schema."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from saiten.infra.buffers import is_list, is_number, is_text, plain_type
from saiten.infra.errors import InputError, suggest
from saiten.metrics.base.kinds import Kind
from saiten.tasks.settings.columns import Columns
from saiten.tasks.slices import tidied

MAX_SYSTEMS = 1_000
ROLES = {
    "prediction": ("prediction",),
    "reference": ("references", "reference", "target", "label", "relevant"),
    "score": ("probabilities", "probability", "score"),
    "source": ("source",),
}
UNLABELLED = "<unlabelled>"
"""With `--unlabelled skip`, the column that marks the predictions that have no truth."""


@dataclass(frozen=True)
class Layout:
    """How rows are read, sliced and bucketed: all that sums depend on, except the statistic."""

    inputs: Mapping[str, tuple[str, ...]]
    """The columns behind each input, for the metrics that name none of their own."""
    system: str | None
    ids: tuple[str, ...]
    """Without any, a row's id is its position in its system."""
    cluster_by: str | None
    slicings: tuple[Mapping[str, str], ...]
    """Each maps the names that the user typed to columns."""
    bucketed: bool
    normalize: str | None
    skip_invalid: bool
    source: str | None = None
    """The column of the model's input, if per-row output shows it."""
    unlabelled: bool = False
    """Whether partitions have the column `UNLABELLED`."""
    tidy_names: bool = True
    """Whether systems and slices that differ by outer spaces or Unicode form are one."""

    def names(self, texts: pa.DictionaryArray) -> pa.DictionaryArray:
        """What the systems or slices are called, given their values as text."""
        return tidied(texts) if self.tidy_names else texts

    @property
    def slice_columns(self) -> dict[str, str]:
        return {name: column for slicing in self.slicings for name, column in slicing.items()}

    @property
    def group_columns(self) -> list[str]:
        return [*filter(None, [self.system]), *self.slice_columns.values()]

    @property
    def bucket_columns(self) -> list[str]:
        return [*self.ids, *filter(None, [self.cluster_by])] if self.bucketed else []


def too_many_systems(column: str | None) -> InputError:
    return InputError(
        f"Column {column!r} has more than {MAX_SYSTEMS:,} values, too many to be systems. "
        "Name another with --system, or score all rows together with --system ''."
    )


def folded(name: str) -> str:
    """What a column's name has in common with its other spellings."""
    return name.strip().lower()


class ColumnIndex:
    """The columns that a dataset has, looked up by what users call them."""

    def __init__(self, schema: pa.Schema, source: str) -> None:
        self.source = source
        self.names = [name for name in schema.names if name != UNLABELLED]
        self.types = {field.name: plain_type(field.type) for field in schema}

    def add(self, name: str, dtype: pa.DataType, listed: bool = True) -> None:
        """A column that the run makes. Users can name it only if it is `listed`."""
        self.types[name] = dtype
        if listed:
            self.names = [*(other for other in self.names if other != name), name]

    def find(self, name: str) -> str | None:
        """The column of this name or, failing that, the one that differs by case and spaces."""
        similar = [other for other in self.names if folded(other) == folded(name)]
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
        return column

    def listing(self) -> str:
        shown = ", ".join(map(repr, self.names[:30]))
        return f"Its columns are {shown}{', ...' if len(self.names) > 30 else '.'}"

    def roles(self, settings: Columns) -> dict[str, tuple[str, ...]]:
        """The columns of each role that the dataset fills."""
        roles = {}
        for role, usual in ROLES.items():
            named = getattr(settings, role)
            if named:
                named = [named] if isinstance(named, str) else named
                roles[role] = tuple(self.require(name, f"--{role}") for name in named)
            elif column := next(filter(None, map(self.find, usual)), None):
                roles[role] = (column,)
        return roles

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

    def check(self, metric: str, name: str, kind: Kind, columns: Sequence[str]) -> None:
        """Refuse an input that the schema shows to be missing or of the wrong type."""
        if not columns:
            wanted = " or ".join(map(repr, ROLES.get(name, (name,))))
            remedy = f" Name the right one with --{name}." if name in ROLES else ""
            raise InputError(
                f"{metric} needs a column {wanted}, and {self.source} has none. "
                f"{self.listing()}{remedy}"
            )
        if len(columns) > 1 and not kind.plural:
            raise InputError(f"{metric} needs {kind.description}. Give --{name} once.")
        if not kind.takes(dtype := self.type_of(columns)):
            flag = f", name another with --{name}" if name in ROLES else ""
            raise InputError(
                f"{metric} needs {kind.description}, but column {columns[0]!r} of {self.source} "
                f"holds {describe(dtype)}. Convert the column{flag} or choose another metric."
            )


def describe(dtype: pa.DataType) -> str:
    if is_list(dtype):
        return f"lists of {describe(dtype.value_type)}"
    if pa.types.is_struct(dtype):
        return f"records with the fields {', '.join(field.name for field in dtype)}"
    return "text" if is_text(dtype) else f"numbers ({dtype})" if is_number(dtype) else str(dtype)
