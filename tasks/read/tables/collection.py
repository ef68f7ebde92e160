"""Several files as one table, though their columns differ in order, spelling or type."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import pyarrow as pa

from saiten.infra.errors import InputError
from saiten.infra.storage.files import File
from saiten.tasks.plan.layout import describe, folded
from saiten.tasks.read.formats.columns import Incompatible, widen
from saiten.tasks.read.formats.lines import Lines
from saiten.tasks.read.formats.source import ItemSource, Source, Wanted, shown
from saiten.tasks.read.tables.member import Origin, TableFile


@dataclass(frozen=True)
class Collection:
    name: str
    members: tuple[TableFile, ...]
    schema: pa.Schema
    empty: Mapping[File, Mapping[str, str | None]] = field(default_factory=dict)
    """The files that were left out, because they have not even a header, and their Hive keys."""

    @staticmethod
    def of(name: str, members: Sequence[TableFile]) -> "Collection":
        # The many files of a Delta or Iceberg table share their fields.
        unlike = {(*m.columns, *(id(o.field) for o in m.columns.values())): m for m in members}
        schemas = [
            (m.source, m.types(dict.fromkeys(m.columns, frozenset()))) for m in unlike.values()
        ]
        types = common_types(schemas, strict=False)
        # A name that a file has twice is listed twice, for the planner to refuse if it is used.
        twice = {
            name: types[name]
            for member in unlike.values()
            for counts in [Counter(member.source.schema.names)]
            for name, origin in member.columns.items()
            if counts[origin.field.name] > 1 and origin.constant is None
        }
        return Collection(name, tuple(members), pa.schema([*types.items(), *twice.items()]))

    @staticmethod
    def gather(name: str, members: Sequence[TableFile]) -> "Collection":
        """The table of files that were written apart."""
        if not members:
            raise no_rows(name)
        _refuse_mixture([member.source for member in members])
        members = _spelled_alike(members)
        # A column that other files show may yet come up in this one, after its head.
        names = dict.fromkeys(name for member in members for name in member.columns)
        later = {name: Origin(pa.field(name, pa.null())) for name in names}
        return Collection.of(name, [m.adding(later) if m.source.open_ended else m for m in members])

    @property
    def itemised(self) -> ItemSource | None:
        source = self.members[0].source
        return source if isinstance(source, ItemSource) else None

    @property
    def is_lines(self) -> bool:
        return isinstance(self.members[0].source, Lines)

    def origins(self, name: str) -> list[Origin]:
        return [member.columns[name] for member in self.members if name in member.columns]

    def assuming_absent(self, names: Iterable[str]) -> "Collection":
        """Refuses, when it is read, any of these fields that no head has shown."""
        known = set(map(folded, self.schema.names))
        absent = tuple(name for name in names if name not in known)
        members = (
            replace(m, assumed_absent=absent) if m.source.open_ended else m for m in self.members
        )
        return replace(self, members=tuple(members))

    def refuse_empty(self) -> None:
        """For where each file is a system or a reference, and not just a part."""
        for file in self.empty:
            raise no_rows(shown(file))

    def require(self, inputs: Iterable[Sequence[str]]) -> None:
        """A file may lack a slice's column or a further reference, but not a whole input."""
        for columns in inputs:
            lacking = [member for member in self.members if not any(map(member.has, columns))]
            if 0 < len(lacking) < len(self.members):
                raise InputError(
                    f"{lacking[0].source} has no column {columns[0]!r}, which other files of "
                    f"{self.name} have. Rename its column, or leave the file out."
                )

    def renamed(self, names: Mapping[str, str]) -> "Collection":
        """Only the columns that `names` maps new names to."""
        members = [member.renamed(names) for member in self.members]
        return replace(Collection.of(self.name, members), empty=self.empty)

    def weight(self, wanted: Wanted) -> float:
        return sum(member.weight(wanted) for member in self.members)


def no_rows(name: str) -> InputError:
    return InputError(f"{name} has no rows. Check that it is the right file, and is complete.")


def common_types(
    schemas: Iterable[tuple[Source, Mapping[str, pa.DataType]]], strict: bool = True
) -> dict[str, pa.DataType]:
    """Unless `strict`, a column keeps its earlier type where no type holds both."""
    types: dict[str, pa.DataType] = {}
    for source, schema in schemas:
        for name, dtype in schema.items():
            if types.get(name) == dtype:
                continue
            try:
                types[name] = widen(types.get(name, dtype), dtype)
            except Incompatible:
                if strict:
                    raise InputError(
                        f"Column {name!r} holds {describe(dtype)} in {shown(source.file)}, but "
                        f"{describe(types[name])} in the rows before. Give it one type."
                    ) from None
    return types


def _refuse_mixture(sources: Sequence[Source]) -> None:
    """Tables mix with tables. A stray log among them would be scored as lines of text."""

    def family(source: Source) -> type[Source]:
        return type(source) if isinstance(source, Lines | ItemSource) else Source

    for source in sources:
        if family(source) is not family(sources[0]):
            raise InputError(
                f"{sources[0]} and {source} are different kinds of file, and cannot be read as "
                "one table. Name only the data files, as with a glob like '*.jsonl'."
            )


def _spelled_alike(members: Sequence[TableFile]) -> list[TableFile]:
    """A name that differs from an earlier file's by case or spaces is the same column."""
    first: dict[str, str] = {}

    @cache
    def spellings(*names: str) -> dict[str, str]:
        counts = Counter(map(folded, names))
        return {first.setdefault(folded(n), n) if counts[folded(n)] == 1 else n: n for n in names}

    return [member.renamed(spellings(*member.columns)) for member in members]
