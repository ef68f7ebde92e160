"""Several files as one table, though their columns differ in order, spelling or type."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import PurePosixPath
from typing import Self

import pyarrow as pa

from saiten.infra.errors import InputError
from saiten.infra.hashing import digest
from saiten.infra.platforms import version
from saiten.infra.storage.files import File
from saiten.tasks.read.formats.clues import Clues
from saiten.tasks.read.formats.columns import TEXT, Incompatible, widen
from saiten.tasks.read.formats.lines import Lines
from saiten.tasks.read.formats.registry import COMPRESSED
from saiten.tasks.read.formats.source import POSITION, ItemSource, Source, Use, Wanted, shown
from saiten.tasks.read.formats.trec import TrecRun
from saiten.tasks.read.lakehouse.live_files import LiveFile
from saiten.tasks.read.tables.decoding import decode, decoded_type
from saiten.tasks.settings.sections import Reading
from saiten.tasks.table import ColumnIndex, describe, normalize_name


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
        own: dict[str, frozenset[Use]] = {}
        for name, uses in wanted.items():
            if (origin := self.columns.get(name)) and origin.constant is None:
                own[origin.field.name] = own.get(origin.field.name, frozenset()) | uses
        return own

    def weight(self, wanted: Wanted) -> float:
        return self.source.weight(self.own(wanted))

    def types(self, wanted: Wanted) -> dict[str, pa.DataType]:
        own = self.columns
        return {n: decoded_type(own[n].field, wanted[n]) if n in own else pa.null() for n in wanted}

    def complete(self, table: pa.Table, wanted: Wanted) -> pa.Table:
        """A table of the source's with the wanted columns, null where it has none."""
        completed = table.select([])
        for name, uses in wanted.items():
            if (origin := self.columns.get(name)) is None:
                column = pa.nulls(len(table))
            elif origin.constant is None:
                column = decode(table[origin.field.name], origin.field, uses)
            else:
                column = decode(pa.repeat(origin.constant, len(table)), origin.field, uses)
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
        known = set(map(normalize_name, self.schema.names))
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
        counts = Counter(map(normalize_name, names))
        return {
            first.setdefault(normalize_name(n), n) if counts[normalize_name(n)] == 1 else n: n
            for n in names
        }

    return [member.renamed(spellings(*member.columns)) for member in members]


def with_systems(
    files: Collection, settings: Reading, aligned: bool, days: Sequence[Reading] = ()
) -> Collection:
    """Several files that are each `aligned` with all of the truth can only be systems."""
    column = ColumnIndex(files.schema, files.name).find(settings.system or "system")
    if settings.system_per_file and (column or settings.system is not None):
        raise InputError(
            f"--system-per-file names systems after files, but "
            f"{f'{files.name} has a column {column!r}' if column else '--system is given'} too. "
            "Use one of the two."
        )
    if not settings.system_per_file and (
        column or not aligned or len(files.members) + len(files.empty) == 1
    ):
        _refuse_merged_runs(files, column)
        return files
    files.refuse_empty()
    names: dict[str, str] = {}
    for day in [{*day.input} for day in days] or [set()]:
        urls = {_url(m) for m in files.members if not day or m.locations & day}
        names |= dict(zip(urls, _names([*urls]), strict=True)) if urls else {}
    members = [
        member.adding({"system": Origin.of_value(pa.scalar(names[_url(member)], TEXT))})
        for member in files.members
    ]
    return Collection.of(files.name, members)


def _url(member: TableFile) -> str:
    """All the files of a Delta or Iceberg table are one system."""
    return member.source.table if isinstance(member.source, LiveFile) else member.source.file.url


def _refuse_merged_runs(files: Collection, system: str | None) -> None:
    tags = sorted({m.source.tag for m in files.members if isinstance(m.source, TrecRun)})
    if len(tags) > 1 and not system:
        raise InputError(
            f"{files.name} holds different runs, such as {tags[0]!r} and {tags[1]!r}. "
            "Pass --system-per-file to score each of them."
        )


def _names(urls: Sequence[str]) -> list[str]:
    """The shortest form that tells all the files apart: stem, name, folder or path."""
    paths = [PurePosixPath("/", url) for url in urls]
    common = os.path.commonpath([path.parent for path in paths])
    forms = (
        [re.sub(r"(?<=.)\.[A-Za-z]+$", "", COMPRESSED.sub("", path.name)) for path in paths],
        [path.name for path in paths],
        [str(path.parent.relative_to(common)) for path in paths],
        [str(path.relative_to(common)) for path in paths],
    )
    return next(form for form in forms if len(set(form)) == len(form) and "." not in form)
