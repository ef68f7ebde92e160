"""Several files as one table, though their columns differ in order, spelling or type."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import pyarrow as pa

from saiten.infra.files import File
from saiten.metrics.engine.layout import describe
from saiten.metrics.errors import InputError
from saiten.tasks.reading.columns import TEXT, Incompatible, folded, types_of, widen
from saiten.tasks.reading.listing import list_files
from saiten.tasks.reading.source import POSITION, Source, Wanted, digest, shown


@dataclass(frozen=True)
class Member:
    """A source, under the column names of its collection."""

    source: Source
    names: Mapping[str, str]
    """The source's own name for each column that it has."""
    constants: Mapping[str, str | None]
    """Columns that come from the file's path."""

    def own(self, wanted: Wanted) -> Wanted:
        return {self.names[name]: kinds for name, kinds in wanted.items() if name in self.names}

    def types(self, names: Iterable[str]) -> dict[str, pa.DataType]:
        types = types_of(self.source.schema)
        own = {name: types[spelling] for name, spelling in self.names.items()}
        return {n: own.get(n, TEXT if n in self.constants else pa.null()) for n in names}

    def has(self, name: str) -> bool:
        return name in self.names or name in self.constants

    def complete(self, table: pa.Table, names: Iterable[str]) -> pa.Table:
        """A table of the source's with the collection's columns, null where it has none."""
        result = table.select([POSITION] if POSITION in table.column_names else [])
        for name in names:
            if name in self.names:
                result = result.append_column(name, table[self.names[name]])
            elif name in self.constants:
                value = pa.scalar(self.constants[name], TEXT)
                result = result.append_column(name, pa.repeat(value, len(table)))
            else:
                result = result.append_column(name, pa.nulls(len(table)))
        return result

    def batches(self, wanted: Wanted) -> Iterator[pa.Table]:
        for table in self.source.batches(self.own(wanted)):
            if len(table):
                yield self.complete(table, wanted)

    def key(self, types: Mapping[str, pa.DataType]) -> str:
        """Leaves out whatever is as in the file, so that asking for a column more keeps it."""
        own = self.types(types)
        changed = sorted((name, str(dtype)) for name, dtype in types.items() if dtype != own[name])
        renamed = [pair for pair in self.names.items() if pair[0] != pair[1]]
        return digest(self.source.key, renamed, self.constants, changed)


@dataclass(frozen=True)
class Collection:
    name: str
    members: tuple[Member, ...]
    schema: pa.Schema

    @staticmethod
    def open(locations: Sequence[str], open_source: Callable[[File], Source]) -> "Collection":
        listed = list_files(locations)
        filled = [file for file in listed if file.size]
        with ThreadPoolExecutor(16) as pool:
            sources = [source for source in pool.map(open_source, filled) if source.schema.names]
        name = locations[0] + (f" and {len(locations) - 1} more" if len(locations) > 1 else "")
        if not sources:
            raise no_rows(name)
        members = [Member(s, {n: n for n in s.schema.names}, listed[s.file]) for s in sources]
        return Collection.of(name, _spelled_alike(members))

    @staticmethod
    def of(name: str, members: Sequence[Member]) -> "Collection":
        schemas = [(m.source, m.types([*m.names, *m.constants])) for m in members]
        types = common_types(schemas, strict=False)
        # A name that a file has twice is listed twice, for the planner to refuse if it is used.
        twice = {
            name: types[name]
            for member in members
            for counts in [Counter(member.source.schema.names)]
            for name, own in member.names.items()
            if counts[own] > 1
        }
        return Collection(name, tuple(members), pa.schema([*types.items(), *twice.items()]))

    def weight(self, wanted: Wanted) -> float:
        return sum(member.source.weight(member.own(wanted)) for member in self.members)


def no_rows(name: str) -> InputError:
    return InputError(f"{name} has no rows. Check that it is the right file, and is complete.")


def common_types(
    schemas: Iterable[tuple[Source, Mapping[str, pa.DataType]]], strict: bool = True
) -> dict[str, pa.DataType]:
    """Unless `strict`, a column keeps its earlier type where no type holds both."""
    types: dict[str, pa.DataType] = {}
    for source, schema in schemas:
        for name, dtype in schema.items():
            try:
                types[name] = widen(types.get(name, dtype), dtype)
            except Incompatible:
                if strict:
                    raise InputError(
                        f"Column {name!r} holds {describe(dtype)} in {shown(source.file)}, but "
                        f"{describe(types[name])} in the rows before. Give it one type."
                    ) from None
    return types


def _spelled_alike(members: Sequence[Member]) -> list[Member]:
    """A name that differs from an earlier file's by case or spaces is the same column."""
    first: dict[str, str] = {}
    result = []
    for member in members:
        counts = Counter(map(folded, member.names))
        names = {
            first.setdefault(folded(own), own) if counts[folded(own)] == 1 else own: own
            for own in member.names
        }
        result.append(replace(member, names=names))
    return result
