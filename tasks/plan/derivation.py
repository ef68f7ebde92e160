"""How the rows to score are made from the rows as read: new columns, a filter, more columns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from saiten.infra.buffers import is_number, is_text
from saiten.infra.errors import InputError
from saiten.metrics.base.kinds import NUMBER, TEXT, Kind
from saiten.tasks.plan.extraction import Extraction
from saiten.tasks.plan.slice_columns import SliceColumn
from saiten.tasks.read.expressions import Expression
from saiten.tasks.read.tables.pruning import RowFilter
from saiten.tasks.read.text_types import TextType
from saiten.tasks.settings.sections import Shaping
from saiten.tasks.table import ColumnIndex, describe

SYSTEM = "<system>"
"""The column that `--system-per-column` names the systems in."""
_POSSIBLE: tuple[TextType, ...] = ("text", "float", "time", "boolean")


class DerivedColumn(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def needs(self) -> tuple[str, ...]: ...

    def compute(
        self, columns: Mapping[str, pa.Array], rows: int, locate: Callable[[int], str]
    ) -> pa.Array: ...


@dataclass(frozen=True)
class SystemColumns:
    """The columns of `--system-per-column`, which are read in turn under one name."""

    name: str
    columns: Mapping[str, str]
    """By system."""
    dtype: pa.DataType


@dataclass(frozen=True)
class Derivation:
    """In the order of its fields."""

    expressions: tuple[Expression, ...] = ()
    where: Expression | None = None
    systems: SystemColumns | None = None
    extraction: Extraction | None = None
    slices: tuple[SliceColumn, ...] = ()

    def __bool__(self) -> bool:
        return any(vars(self).values())

    @property
    def row_filter(self) -> RowFilter | None:
        if self.where is None:
            return None
        made = {expression.name for expression in self.expressions}
        return RowFilter(self.where, tuple(name for name in self.where.needs if name not in made))

    @property
    def sql(self) -> list[Expression]:
        return [*self.expressions, *filter(None, [self.where])]

    def sources(self, wanted: Mapping[str, set[Kind]]) -> dict[str, set[Kind]]:
        """The columns of the data from which the wanted ones are made, with their kinds."""
        return self._trace(wanted)[0]

    def needed_expressions(self, wanted: Mapping[str, set[Kind]]) -> list[Expression]:
        return self._trace(wanted)[1]

    def _trace(
        self, wanted: Mapping[str, set[Kind]]
    ) -> tuple[dict[str, set[Kind]], list[Expression]]:
        """Follows the steps backwards, from the wanted columns to those of the data."""
        columns = {name: set(kinds) for name, kinds in wanted.items() if name != SYSTEM}

        def need(names: Iterable[str], kinds: Iterable[Kind] = ()) -> None:
            for name in names:
                columns.setdefault(name, set()).update(kinds)

        for binned in self.slices:
            if columns.pop(binned.name, None) is not None:
                need(binned.needs, [NUMBER] if binned.reads == "float" else [])
        if self.extraction and columns.pop(self.extraction.name, None) is not None:
            need(self.extraction.needs, [TEXT])
        if self.systems and (kinds := columns.pop(self.systems.name, None)) is not None:
            need(self.systems.columns.values(), kinds)
        need(self.where.needs if self.where else ())
        needed: list[Expression] = []
        for expression in reversed(self.expressions):
            if columns.pop(expression.name, None) is not None:
                need(expression.needs)
                needed.insert(0, expression)
        return columns, needed


def derive(
    settings: Shaping, index: ColumnIndex, readings: Mapping[str, Sequence[TextType]] | None
) -> Derivation:
    """All up to `--system-per-column`. The new columns are added to `index`.

    `readings` are the ways in which each text column can be read in SQL, best first. Before the
    rows have been seen they are None, and any way is thought possible.
    """
    if readings is None:
        readings = {name: _POSSIBLE for name, dtype in index.types.items() if is_text(dtype)}
    readings, expressions = dict(readings), []
    unread: dict[str, str] = {}
    for definition in settings.column:
        name, equals, sql = (part.strip() for part in definition.partition("="))
        if not (name and equals):
            raise InputError(f"Write --column {definition!r} as NAME=SQL, as in 'miss=ABS(a - b)'.")
        name = index.find(name) or name
        parsed = Expression.parse(name, f"--column {name}", sql, index, settings.timezone)
        unread = {column: text for column, text in unread.items() if column not in parsed.needs}
        if unread.setdefault(name, sql) != sql:
            raise InputError(f"--column defines {name!r} twice, so the first is lost. Keep one.")
        expression, dtype = parsed.typed(index, readings)
        expressions.append(expression)
        index.add(name, dtype)
        readings.pop(name, None)
        if is_text(dtype) and any(readings.get(column) == _POSSIBLE for column in parsed.needs):
            readings[name] = _POSSIBLE
    where = None
    if settings.where:
        parsed = Expression.parse("<where>", "--where", settings.where, index, settings.timezone)
        where, dtype = parsed.typed(index, readings)
        if (
            is_text(dtype)
            and len(parsed.needs) == 1
            and "boolean" in readings.get(parsed.needs[0], ())
        ):
            where, dtype = parsed.typed(index, {parsed.needs[0]: ["boolean"]})
        if dtype not in (pa.bool_(), pa.null()):
            raise InputError(
                f"--where {settings.where!r} gives {describe(dtype)}, and must be true or false. "
                "Compare it with something."
            )
    return Derivation(tuple(expressions), where, _system_columns(settings, index))


def _system_columns(settings: Shaping, index: ColumnIndex) -> SystemColumns | None:
    if not settings.system_per_column:
        return None
    columns = {
        name: index.require(name, "--system-per-column") for name in settings.system_per_column
    }
    types = {index.types[column] for column in columns.values()} - {pa.null()} or {pa.null()}
    if len(types) > 1 and not all(is_number(t) or is_text(t) or t == pa.bool_() for t in types):
        raise InputError(
            "The columns of --system-per-column hold "
            f"{' and '.join(sorted(map(describe, types)))}. Give them one type."
        )
    if len(types) > 1:
        whole = all(map(pa.types.is_integer, types))
        types = {
            pa.large_string() if any(map(is_text, types)) else pa.int64() if whole else pa.float64()
        }
    systems = SystemColumns(" or ".join(columns.values()), columns, types.pop())
    index.add(systems.name, systems.dtype, listed=False)
    return systems
