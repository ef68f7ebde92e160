"""Several files as one table, though their columns differ in order, case or type."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import PurePosixPath
from typing import ClassVar, Self

import pyarrow as pa

from saiten.infra.buffers import is_text
from saiten.infra.errors import InputError
from saiten.infra.hashing import digest
from saiten.infra.parsing import with_decimal_points
from saiten.infra.platforms import version
from saiten.infra.storage.files import File
from saiten.tasks.read.formats.columnar import CLASSES
from saiten.tasks.read.formats.columns import TEXT, Incompatible, widen
from saiten.tasks.read.formats.jsonl import column_within
from saiten.tasks.read.formats.lines import Lines
from saiten.tasks.read.formats.paths import CellPath
from saiten.tasks.read.formats.registry import COMPRESSED
from saiten.tasks.read.formats.source import (
    POSITION,
    ItemSource,
    Quoting,
    Source,
    Use,
    Wanted,
    shown,
)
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
    """Whether it is text only because its format or its folder's name has no types."""

    @staticmethod
    def of_value(value: pa.Scalar, untyped: bool = False) -> "Origin":
        return Origin(_unnamed(value.type), value, untyped)

    @property
    def cell_path(self) -> CellPath | None:
        return CellPath.of(self.field)

    @property
    def class_names(self) -> tuple[str, ...]:
        """Those of a Hugging Face ClassLabel, in the order of their numbers."""
        noted = (self.field.metadata or {}).get(CLASSES)
        return tuple(json.loads(noted)) if noted else ()


@dataclass(frozen=True)
class TableFile:
    """One file of a collection, and where each of the collection's columns comes from in it."""

    source: Source
    columns: Mapping[str, Origin]
    """By the table's names."""
    locations: frozenset[str] = frozenset()
    """The paths and globs on the command line that lead to this file."""
    assumed_absent: tuple[str, ...] = ()
    """Fields that would have changed the plan, had the head of any file shown them."""
    decimal_marks: Mapping[str, str] = field(default_factory=dict)
    """For the columns whose numbers must be rewritten for the metrics, once all rows are seen."""

    position_columns: ClassVar = (POSITION,)

    @staticmethod
    def of(source: Source) -> "TableFile":
        return TableFile(source, {f.name: Origin(f, None, source.untyped) for f in source.schema})

    def adding(self, columns: Mapping[str, Origin]) -> Self:
        """With these columns too, except where the file has one of the same name."""
        added = {name: origin for name, origin in columns.items() if name not in self.columns}
        return replace(self, columns={**self.columns, **added})

    def in_folders(self, keys: Mapping[str, str | None]) -> Self:
        return self.adding({n: Origin.of_value(pa.scalar(v, TEXT), True) for n, v in keys.items()})

    def renamed(self, names: Mapping[str, str]) -> Self:
        """Only the columns that `names` maps new names to."""
        kept = {new: self.columns[old] for new, old in names.items() if old in self.columns}
        return replace(self, columns=kept)

    def with_quoting(self, quoting: frozenset[Quoting]) -> Self:
        return replace(self, source=self.source.with_quoting(quoting))

    def has(self, name: str) -> bool:
        origin = self.columns.get(name)
        return origin is not None and (
            origin.constant is not None or origin.field.name in self.source.schema.names
        )

    def source_columns(self, wanted: Wanted) -> Wanted:
        """The wanted columns that the source holds, under the source's names."""
        asked: dict[str, frozenset[Use]] = {}
        for name, uses in wanted.items():
            if (origin := self.columns.get(name)) and origin.constant is None:
                asked[origin.field.name] = asked.get(origin.field.name, frozenset()) | uses
        return asked

    def estimated_bytes(self, wanted: Wanted) -> float:
        return self.source.estimated_bytes(self.source.stored_columns(self.source_columns(wanted)))

    def types(self, wanted: Wanted) -> dict[str, pa.DataType]:
        return {
            name: decoded_type(self.columns[name].field, uses)
            if name in self.columns
            else pa.null()
            for name, uses in wanted.items()
        }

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

    def notation(self, name: str) -> tuple[str, str | None]:
        """The source's `notation` for one of the table's columns."""
        origin = self.columns.get(name)
        return self.source.notation(origin.field.name) if origin else ("", None)

    def with_decimal_points(self, table: pa.Table) -> pa.Table:
        for index, name in enumerate(table.column_names):
            if name in self.decimal_marks and is_text(table[name].type):
                numbers = with_decimal_points(table[name], self.decimal_marks[name])
                table = table.set_column(index, name, numbers)
        return table

    def batches(self, wanted: Wanted) -> Iterator[pa.Table]:
        watched: Wanted = dict.fromkeys(self.assumed_absent, frozenset())
        for table in _batches_of(self.source, {**watched, **self.source_columns(wanted)}):
            for name in watched:
                self._refuse_late(table, name)
            if len(table):
                yield self.complete(table, wanted).append_column(POSITION, table[POSITION])

    def locate_in(self, positions: pa.Table, row: int) -> str:
        return self.source.locate(positions[POSITION][row].as_py())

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
        """Identifies the rows of these columns in these types, or of all columns.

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
        return digest(version(), self.source.key, changed, sorted(self.decimal_marks.items()))


def _batches_of(source: Source, wanted: Wanted) -> Iterator[pa.Table]:
    """The source's batches, with the columns that lie within the cells of others."""
    paths = {} if source.enters_cells else source.cell_paths(wanted)

    def with_values_within(table: pa.Table) -> pa.Table:
        def locate(row: int) -> str:
            return source.locate(table[POSITION][row].as_py())

        for name, path in paths.items():
            cells = table[path.column].to_pylist(maps_as_pydicts="lossy")
            values = column_within(list(map(path.value_in, cells)), name, wanted[name], locate)
            table = table.append_column(name, values)
        return table

    return map(with_values_within, source.batches(source.stored_columns(wanted)))


@cache
def _unnamed(dtype: pa.DataType) -> pa.Field:
    return pa.field("", dtype)


@dataclass(frozen=True)
class Collection:
    """The files of one side, the predictions or the truth, with the schema that they share."""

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
        members = _with_common_names(members)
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
        """Refuses an empty file. That matters where each file is a system or a reference."""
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

    def estimated_bytes(self, wanted: Wanted) -> float:
        return sum(member.estimated_bytes(wanted) for member in self.members)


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


def _with_common_names(members: Sequence[TableFile]) -> list[TableFile]:
    """A name that differs from an earlier file's by case or spaces is the same column."""
    first: dict[str, str] = {}

    @cache
    def common_names(*names: str) -> dict[str, str]:
        counts = Counter(map(normalize_name, names))
        return {
            first.setdefault(normalize_name(n), n) if counts[normalize_name(n)] == 1 else n: n
            for n in names
        }

    return [member.renamed(common_names(*member.columns)) for member in members]


def with_systems(
    files: Collection, settings: Reading, aligned: bool, days: Sequence[Reading] = ()
) -> Collection:
    """Makes each file a system that is named after it, if `--system-per-file` asks for that.

    So it does for several files that are each `aligned`, line by line, with all of the truth.
    """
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
