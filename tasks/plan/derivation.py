"""How the rows to score are made from the rows as read: new columns, a filter, more columns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pyarrow as pa

from saiten.infra.buffers import is_number, is_text
from saiten.infra.errors import InputError
from saiten.infra.parsing import TextType
from saiten.metrics.base.kinds import NUMBER, TEXT, Kind
from saiten.tasks.plan.extraction import Extraction
from saiten.tasks.plan.slice_columns import SliceColumn
from saiten.tasks.read.expressions import Expression
from saiten.tasks.read.tables.pruning import RowFilter
from saiten.tasks.settings.sections import Shaping
from saiten.tasks.table import ColumnIndex, describe

SYSTEM = "<system>"
"""The column that `--system-per-column` names the systems in."""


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

    @property
    def parsed_columns(self) -> set[str]:
        """Those that are needed as what they spell: as numbers, booleans or times."""
        by_time = (cut.column for cut in self.slices if cut.reading.kind != "float")
        return {*by_time, *(name for expression in self.sql for name in expression.needs)}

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
                need(binned.needs, [NUMBER] if binned.reading.kind == "float" else [])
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
    settings: Shaping, index: ColumnIndex, text_types: Mapping[str, TextType] | None
) -> tuple[Derivation, Mapping[str, TextType]]:
    """The steps up to `--system-per-column`, whose columns are added to `index`.

    `text_types` are None before the rows have been read, and any text may then spell anything.
    Those of the columns that the steps leave as they are come back.
    """
    known, expressions = dict(text_types or {}), []
    unread = {name for name, dtype in index.types.items() if text_types is None and is_text(dtype)}
    unused: dict[str, str] = {}
    for definition in settings.column:
        name, equals, sql = (part.strip() for part in definition.partition("="))
        if not (name and equals):
            raise InputError(f"Write --column {definition!r} as NAME=SQL, as in 'miss=ABS(a - b)'.")
        name = index.find(name) or name
        parsed = Expression.parse(name, f"--column {name}", sql, index, settings.timezone)
        unused = {column: text for column, text in unused.items() if column not in parsed.needs}
        if unused.setdefault(name, sql) != sql:
            raise InputError(f"--column defines {name!r} twice, so the first is lost. Keep one.")
        expression, dtype = parsed.typed(index, known, unread)
        expressions.append(expression)
        index.add(name, dtype)
        # A plain copy of a text column spells what that column does.
        copied = (
            known.get(parsed.needs[0]) if len(parsed.tokens) == len(parsed.needs) == 1 else None
        )
        known.pop(name, None)
        known |= {name: copied} if copied and is_text(dtype) else {}
        from_unread = is_text(dtype) and not unread.isdisjoint(parsed.needs)
        unread = unread | {name} if from_unread else unread - {name}
    where = None
    if settings.where:
        parsed = Expression.parse("<where>", "--where", settings.where, index, settings.timezone)
        where, dtype = parsed.typed(index, known, unread, wanted=pa.bool_())
        if dtype not in (pa.bool_(), pa.null()):
            raise InputError(
                f"--where {settings.where!r} gives {describe(dtype)}, and must be true or false. "
                "Compare it with something."
            )
    return Derivation(tuple(expressions), where, _system_columns(settings, index)), known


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
        integers = all(map(pa.types.is_integer, types))
        types = {
            pa.large_string()
            if any(map(is_text, types))
            else pa.int64()
            if integers
            else pa.float64()
        }
    systems = SystemColumns(" or ".join(columns.values()), columns, types.pop())
    index.add(systems.name, systems.dtype, listed=False)
    return systems
