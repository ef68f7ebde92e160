"""One file of a table: where each of the table's columns comes from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import pyarrow as pa

from saiten.infra.errors import InputError
from saiten.infra.executors.remote import version
from saiten.metrics.base.kinds import Kind
from saiten.tasks.digest import digest
from saiten.tasks.read.formats.clues import Clues
from saiten.tasks.read.formats.columns import TEXT
from saiten.tasks.read.formats.source import POSITION, Source, Wanted
from saiten.tasks.read.tables.decoding import decode, decoded_type


@dataclass(frozen=True)
class Origin:
    """A column of a source, or one value for all of its rows."""

    field: pa.Field
    """Under the source's own name."""
    constant: pa.Scalar | None = None
    untyped: bool = False
    """Whether it is text whatever it spells."""

    @staticmethod
    def of_value(value: pa.Scalar, untyped: bool = False) -> "Origin":
        return Origin(_unnamed(value.type), value, untyped)


@dataclass(frozen=True)
class TableFile:
    source: Source
    columns: Mapping[str, Origin]
    """By the table's names."""
    locations: frozenset[str] = frozenset()
    """Those of the user's that lead to it."""
    assumed_absent: tuple[str, ...] = ()
    """Fields that would have changed the plan, had the head of any file shown them."""

    @staticmethod
    def of(source: Source) -> "TableFile":
        return TableFile(source, {f.name: Origin(f, None, source.untyped) for f in source.schema})

    def adding(self, columns: Mapping[str, Origin]) -> Self:
        """Its own columns win."""
        added = {name: origin for name, origin in columns.items() if name not in self.columns}
        return replace(self, columns={**self.columns, **added})

    def in_folders(self, keys: Mapping[str, str | None]) -> Self:
        return self.adding({n: Origin.of_value(pa.scalar(v, TEXT), True) for n, v in keys.items()})

    def renamed(self, names: Mapping[str, str]) -> Self:
        """Only the columns that `names` maps new names to."""
        own = self.columns
        return replace(self, columns={new: own[old] for new, old in names.items() if old in own})

    def knowing(self, clues: Clues) -> Self:
        return replace(self, source=self.source.knowing(clues))

    def has(self, name: str) -> bool:
        origin = self.columns.get(name)
        return origin is not None and (
            origin.constant is not None or origin.field.name in self.source.schema.names
        )

    def own(self, wanted: Wanted) -> Wanted:
        """What to ask the source for."""
        own: dict[str, frozenset[Kind]] = {}
        for name, kinds in wanted.items():
            if (origin := self.columns.get(name)) and origin.constant is None:
                own[origin.field.name] = own.get(origin.field.name, frozenset()) | kinds
        return own

    def weight(self, wanted: Wanted) -> float:
        return self.source.weight(self.own(wanted))

    def types(self, wanted: Wanted) -> dict[str, pa.DataType]:
        own = self.columns
        return {n: decoded_type(own[n].field, wanted[n]) if n in own else pa.null() for n in wanted}

    def complete(self, table: pa.Table, wanted: Wanted) -> pa.Table:
        """A table of the source's with the wanted columns, null where it has none."""
        completed = table.select([])
        for name, kinds in wanted.items():
            if (origin := self.columns.get(name)) is None:
                column = pa.nulls(len(table))
            elif origin.constant is None:
                column = decode(table[origin.field.name], origin.field, kinds)
            else:
                column = decode(pa.repeat(origin.constant, len(table)), origin.field, kinds)
            completed = completed.append_column(name, column)
        return completed

    def batches(self, wanted: Wanted) -> Iterator[pa.Table]:
        watched: Wanted = dict.fromkeys(self.assumed_absent, frozenset())
        for table in self.source.batches({**watched, **self.own(wanted)}):
            for name in watched:
                self._refuse_late(table, name)
            if len(table):
                yield self.complete(table, wanted).append_column(POSITION, table[POSITION])

    def _refuse_late(self, table: pa.Table, name: str) -> None:
        if table[name].null_count < len(table):
            position = table[POSITION].filter(table[name].is_valid())[0].as_py()
            raise InputError(
                f"{self.source.locate(position)}: the field {name!r} first appears here, too far "
                f"into the file to be the default --{name}. Give it to the first rows too, or "
                "rename it."
            )

    def __str__(self) -> str:
        return str(self.source)

    def key(self, types: Mapping[str, pa.DataType] | None = None) -> str:
        """For these columns in these types, or for all.

        It leaves out whatever is as in the file, so that asking for a column more keeps it.
        Another version of Saiten may read the same bytes otherwise.
        """
        types = {n: o.field.type for n, o in self.columns.items()} if types is None else types
        changed = [
            (name, str(types[name]), origin and (origin.field.name, repr(origin.constant)))
            for name in sorted(types)
            for origin in [self.columns.get(name)]
            if not origin or (origin.field.name, origin.field.type) != (name, types[name])
        ]
        return digest(version(), self.source.key, changed)


@cache
def _unnamed(dtype: pa.DataType) -> pa.Field:
    return pa.field("", dtype)
