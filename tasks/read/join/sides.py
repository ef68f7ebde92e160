"""Puts predictions and truth side by side: which side's column each name means, and the matching
of rows by their order, as in line-aligned text."""

from collections.abc import Collection as Names
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import plain
from saiten.infra.errors import InputError
from saiten.infra.hashing import digest
from saiten.tasks.read.formats.columnar import CLASSES
from saiten.tasks.read.formats.columns import TEXT
from saiten.tasks.read.formats.source import POSITION, Quoting, Source, Use, Wanted
from saiten.tasks.read.tables.collection import Collection, Origin, TableFile, with_systems
from saiten.tasks.settings.sections import Reading
from saiten.tasks.table import ROLES, normalize_name

OURS, THEIRS = "input.", "truth."
"""Before a name, they say which side's column it is."""


def name_apart(
    predictions: Collection,
    truth: Collection,
    keys: Mapping[str, str],
    settings: Reading,
    named: Sequence[str],
) -> tuple[Collection, Collection]:
    """Both sides, sharing no names but those of `keys`, which maps each to the truth's name.

    A prediction or a score comes from the predictions, and whatever else both have from the truth.
    """
    sided = _prefixed(OURS, named, predictions.schema.names)
    sided |= _prefixed(THEIRS, named, truth.schema.names)
    predictions, truth = (_without_cell_paths(side, sided) for side in (predictions, truth))
    theirs = [name for name in truth.schema.names if name not in keys.values()]
    offered = {normalize_name(name): name for name in theirs}
    references = offered.keys() & set(map(normalize_name, settings.reference or ROLES["reference"]))
    given = {normalize_name(name) for name in (settings.prediction, settings.score) if name}
    claimed = given | ({*ROLES["prediction"], *ROLES["score"]} - references)
    for name in filter(lambda name: normalize_name(name) in given & references, settings.reference):
        raise InputError(
            f"{name!r} cannot mean a column of both {predictions.name} and {truth.name}. "
            f"Write --reference truth.{name} for the second."
        )
    stale = set(ROLES["reference"]) if references and not settings.reference else set()
    ours = {}
    for name in predictions.schema.names:
        if name in keys or normalize_name(name) not in (offered.keys() | stale) - claimed:
            ours[name] = name
        elif normalize_name(name) not in references | stale:
            ours[OURS + offered[normalize_name(name)]] = name
    if "prediction" not in map(normalize_name, ours) and not given:
        ours |= _prediction_among(predictions.schema.names, references)
    renamed = {THEIRS + name if normalize_name(name) in claimed else name: name for name in theirs}
    if references and references <= claimed:
        renamed["reference"] = next(name for name in theirs if normalize_name(name) in references)
    taken = set(map(normalize_name, [*ours, *renamed]))
    free = [name for name in named if normalize_name(name) not in taken]
    ours |= _prefixed(OURS, free, predictions.schema.names)
    renamed |= _prefixed(THEIRS, free, truth.schema.names)
    return predictions.renamed(ours), truth.renamed({**keys, **renamed})


def without_side(names: Iterable[str], side: str) -> tuple[str, ...]:
    """The names that the user gave, also without the prefix of one side."""
    return tuple(dict.fromkeys(own for name in names for own in (name, name.removeprefix(side))))


def _prefixed(side: str, named: Iterable[str], columns: Iterable[str]) -> dict[str, str]:
    own = {normalize_name(side + column): column for column in columns}
    return {name: own[normalize_name(name)] for name in named if normalize_name(name) in own}


def _without_cell_paths(side: Collection, names: Names[str]) -> Collection:
    """`input.topic` is the input's column, and no path into a text column that is called input."""
    paths = {name for name in names if any(origin.cell_path for origin in side.origins(name))}
    return side.renamed({n: n for n in side.schema.names if n not in paths}) if paths else side


def _prediction_among(names: Names[str], references: Names[str]) -> dict[str, str]:
    """In Kaggle's way, a submission calls its predictions what the solution calls its answers."""
    alike = [name for name in names if normalize_name(name) in references]
    return {"prediction": alike[0]} if len(alike) == 1 else {}


def align(
    predictions: Collection,
    truth: Collection,
    settings: Reading,
    named: Sequence[str],
    days: Sequence[Reading],
) -> Collection:
    """Each file of predictions beside all of the truth, or in a window all of its day's."""
    name = f"{predictions.name} with {truth.name}"
    if len({day.input for day in days}) > 1:
        own = (align(_at(predictions, d.input), _at(truth, d.truth), d, named, ()) for d in days)
        return Collection.of(name, [member for day in own for member in day.members])
    predictions = with_systems(predictions, settings, aligned=True)
    if truth.is_lines:
        truth.refuse_empty()
    if len(truth.members) > 1 and truth.is_lines:
        sources = tuple(member.source for member in truth.members)
        schema = pa.schema([("references", pa.large_list(TEXT))])
        truth = Collection.of(
            truth.name, [TableFile.of(_References(sources[0].file, schema, sources))]
        )
    predictions, truth = name_apart(predictions, truth, {}, settings, named)
    return Collection.of(name, [_beside(member, truth) for member in predictions.members])


def with_sources(rows: Collection, lines: Collection, name: str) -> Collection:
    """Each file of the rows beside the lines, as a column of this name and as `source`."""
    taken = set(map(normalize_name, rows.schema.names)) - {normalize_name(name)}
    sources = lines.renamed({n: lines.schema.names[0] for n in (name, "source") if n not in taken})
    rows = rows.renamed({own: own for own in rows.schema.names if own != name})
    return Collection.of(rows.name, [_beside(member, sources) for member in rows.members])


def _at(files: Collection, locations: Sequence[str]) -> Collection:
    members = [member for member in files.members if member.locations & {*locations}]
    return Collection.gather(locations[0], members)


def _beside(predictions: TableFile, truth: Collection) -> TableFile:
    types = predictions.types(dict.fromkeys(predictions.columns, frozenset()))
    schema = pa.schema([*types.items(), *truth.schema])
    columns = {}
    for field in schema:
        origins = truth.origins(field.name) or [predictions.columns[field.name]]
        classes = {key: v for key, v in (origins[0].field.metadata or {}).items() if key == CLASSES}
        untyped = any(origin.untyped for origin in origins)
        columns[field.name] = Origin(field.with_metadata(classes), None, untyped)
    return TableFile(_Aligned(predictions.source.file, schema, predictions, truth), columns)


@dataclass(frozen=True)
class _Aligned(Source):
    predictions: TableFile
    truth: Collection

    @property
    def key(self) -> str:
        return digest(*(member.key() for member in [self.predictions, *self.truth.members]))

    def find_quoting(self) -> frozenset[Quoting]:
        members = [self.predictions, *self.truth.members]
        return frozenset().union(*(member.source.find_quoting() for member in members))

    def with_quoting(self, shown: frozenset[Quoting]) -> Self:
        members = tuple(member.with_quoting(shown) for member in self.truth.members)
        truth = replace(self.truth, members=members)
        return replace(self, predictions=self.predictions.with_quoting(shown), truth=truth)

    def estimated_bytes(self, wanted: Wanted) -> float:
        return self.predictions.estimated_bytes(wanted) + self.truth.estimated_bytes(wanted)

    def notation(self, column: str) -> tuple[str, str | None]:
        files = (member for member in self.truth.members if column in member.columns)
        return next(files, self.predictions).notation(column)

    def locate(self, position: int) -> str:
        return f"{self.predictions.source.locate(position)} (beside {self.truth.name})"

    def batches(self, wanted: Wanted) -> Iterator[pa.Table]:
        theirs = {name: uses for name, uses in wanted.items() if name in self.truth.schema.names}
        ours = {name: uses for name, uses in wanted.items() if name not in theirs}
        truth = chain.from_iterable(member.batches(theirs) for member in self.truth.members)
        sides = [(str(self), self.predictions.batches(ours)), (self.truth.name, truth)]
        for predicted, true in _in_step(sides):
            columns = {name: (true if name in theirs else predicted)[name] for name in wanted}
            yield pa.table(columns | {POSITION: predicted[POSITION]})


@dataclass(frozen=True)
class _References(Source):
    """Text files that each hold one reference for every row."""

    sources: tuple[Source, ...]

    @property
    def key(self) -> str:
        return digest(*(source.key for source in self.sources))

    def estimated_bytes(self, wanted: Wanted) -> float:
        return sum(source.estimated_bytes(wanted) for source in self.sources)

    def batches(self, wanted: Wanted) -> Iterator[pa.Table]:
        own = {"reference": frozenset([Use(text=True, lists=True)])}
        for tables in _in_step([(str(source), source.batches(own)) for source in self.sources]):
            rows, count = len(tables[0]), len(tables)
            texts = pa.concat_arrays([plain(table["reference"]) for table in tables])
            by_row = texts.take(np.arange(rows * count).reshape(count, rows).T.ravel())
            lists = pa.LargeListArray.from_arrays(np.arange(rows + 1) * count, by_row)
            yield pa.table({"references": lists, POSITION: tables[0][POSITION]})


def _in_step(sides: Sequence[tuple[str, Iterator[pa.Table]]]) -> Iterator[list[pa.Table]]:
    """Equally long batches from every side. Sides that end apart are counted, and refused."""
    held: list[pa.Table] = [pa.table({})] * len(sides)
    done = 0
    while True:
        held = [table or next(rest, table) for table, (_, rest) in zip(held, sides, strict=True)]
        if not (rows := min(map(len, held))):
            break
        yield [table.slice(0, rows) for table in held]
        held, done = [table.slice(rows) for table in held], done + rows
    if any(held):
        counts = (
            f"{name} has {done + len(table) + sum(map(len, rest)):,}"
            for table, (name, rest) in zip(held, sides, strict=True)
        )
        raise InputError(
            f"Files matched line by line need as many rows, but {' and '.join(counts)}. "
            "A blank line counts, also at the end: look for one, or for a line break within a row."
        )
