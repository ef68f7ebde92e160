"""Rows that come only once and only to the driver: those of a query, or a stream of batches.

Their first part gives the schema. The stage `read` spools all parts into the run's scratch storage,
where any worker can read them as often as the run needs.
"""

import math
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from hashlib import sha256
from itertools import chain, islice
from secrets import token_hex
from typing import NamedTuple, Self, TypeAlias

import pyarrow as pa

from saiten.infra.buffers import plain_type
from saiten.infra.errors import InputError
from saiten.infra.executor import Store
from saiten.infra.hashing import digest
from saiten.infra.storage.files import File
from saiten.tasks.read.formats.columnar import annotated
from saiten.tasks.read.formats.columns import Incompatible, conformed, types_of, widen
from saiten.tasks.read.formats.frame import Fault, Frame, serialised
from saiten.tasks.read.formats.limits import MIB
from saiten.tasks.read.formats.paths import with_paths
from saiten.tasks.read.formats.source import Source, Wanted

PART_BYTES = 8 * MIB
PART_BATCHES = 2048
"""A part ends at either size. A batch takes a few kilobytes, however few its rows are."""


class Batch(NamedTuple):
    table: pa.Table
    faults: Mapping[str, Fault] = {}


Batches: TypeAlias = Generator[Batch, None, None]


class Part(NamedTuple):
    """Consecutive rows in scratch storage, with all their columns."""

    store: Store
    name: str
    rows_before: int
    size: int
    checksum: str
    faults: Mapping[str, Fault]


@dataclass
class Spool:
    name: str
    """What messages call the rows."""
    pending: Iterator[Batch] | None
    """The parts that are still to be stored."""
    parts: list[Part] = field(default_factory=list)
    estimated_bytes: float = math.inf
    """A stream does not tell its length until it has ended."""
    _origin: Batches | None = None

    @staticmethod
    def of(name: str, batches: Batches, types: dict[str, pa.DataType]) -> "Spool":
        """Takes no batch yet. `types` widen as rows come, and one table's spools share them."""
        return Spool(name, _gathered(name, batches, types), _origin=batches)

    def schema(self, named: Iterable[str]) -> pa.Schema:
        """The addressable columns, as the first part shows them."""
        assert self.pending is not None
        with closed_on_error(self):
            head = list(islice(self.pending, 2))
        first = head[0].table
        self.estimated_bytes = math.inf if head[1:] else first.nbytes
        self.pending = chain(iter(head), self.pending)
        return with_paths(annotated(first.schema, lambda: -1), named)

    def fill(self, store: Store) -> None:
        """Takes the rest of the rows. A second call finds nothing left to do."""
        if self.pending is None:
            return
        assert self._origin, "a spool that was closed early has lost rows"
        folder, rows = f"spool/{token_hex(8)}", 0
        with closing(self):
            for number, (table, faults) in enumerate(self.pending):
                name, data = f"{folder}/{number}.arrow", memoryview(serialised(table)).cast("B")
                store.write(name, data)
                checksum = sha256(data).hexdigest()
                self.parts.append(Part(store, name, rows, len(data), checksum, faults))
                rows += len(table)
        self.estimated_bytes, self.pending = sum(part.size for part in self.parts), None

    def close(self) -> None:
        """Ends the query. An open one would keep its locks for as long as a traceback lives."""
        if self._origin:
            self._origin.close()
        self._origin = None


@contextmanager
def closed_on_error(*spools: Spool) -> Iterator[None]:
    try:
        yield
    except BaseException:
        for spool in spools:
            spool.close()
        raise


@dataclass(frozen=True)
class Spooled(Source):
    """The rows of a spool, which must be filled before they are read."""

    spool: Spool

    unit = "row"

    @classmethod
    def of(cls, location: str, schema: pa.Schema, spool: Spool) -> Self:
        return cls(File(location, 0, ""), schema, spool)

    @property
    def key(self) -> str:
        """The content tells the rows, as the same query may give others tomorrow."""
        assert self.spool.pending is None
        parts = [(part.rows_before, part.checksum) for part in self.spool.parts]
        return digest(type(self).__name__, self.spool.name, parts)

    def pieces(self) -> Sequence[Self]:
        spools = (Spool(self.spool.name, None, [part], part.size) for part in self.spool.parts)
        return [replace(self, spool=spool) for spool in spools]

    def estimated_bytes(self, wanted: Wanted) -> float:
        return self.spool.estimated_bytes

    def batches(self, wanted: Wanted) -> Iterator[pa.Table]:
        for part in self.spool.parts:
            table = pa.ipc.open_stream(part.store.read(part.name)).read_all()
            frame = Frame(self.file, self.schema, table, part.faults, part.rows_before)
            yield from frame.batches(wanted)

    def locate(self, position: int) -> str:
        return f"Row {position:,} of {self} (counting from 1)"

    def __str__(self) -> str:
        return self.spool.name


def _gathered(
    name: str, batches: Iterable[Batch], types: dict[str, pa.DataType]
) -> Iterator[Batch]:
    """Regroups the batches into parts. Each has the narrowest types that hold all rows so far."""
    held: list[pa.Table] = []
    faults: dict[str, Fault] = {}
    size = 0

    def part() -> Batch:
        table = pa.concat_tables(conformed(rows, types) for rows in held).combine_chunks()
        return Batch(table.replace_schema_metadata(held[0].schema.metadata), faults)

    for batch in batches:
        _check_names(name, batch.table.column_names, types)
        table, misfits = _widened(types, batch.table)
        step = max(1, PART_BYTES * len(table) // max(table.nbytes, 1))
        for start in range(0, len(table), step):
            if size >= PART_BYTES or len(held) >= PART_BATCHES:
                yield part()
                held, faults, size = [], {}, 0
            held.append(table.slice(start, step))
            lost = {column: fault for column, fault in faults.items() if not fault.is_json}
            faults |= {**batch.faults, **misfits, **lost}
            size += PART_BYTES if start + step < len(table) else held[-1].nbytes
    if not held:
        raise InputError(f"There are no rows to score in {name}.")
    yield part()


def _check_names(source: str, names: Sequence[str], earlier: Mapping[str, pa.DataType]) -> None:
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two columns of {source} are named {twice[0]!r}. Keep one, or rename it.")
    if earlier and (odd := sorted(earlier.keys() ^ set(names))):
        raise InputError(
            f"In {source}, only some rows have a column {odd[0]!r}. Give all the same columns."
        )


def _widened(types: dict[str, pa.DataType], table: pa.Table) -> tuple[pa.Table, dict[str, Fault]]:
    """Widens `types` to hold the table too. A column that no type can hold becomes a fault."""
    faults = {}
    for index, (name, dtype) in enumerate(types_of(table.schema).items()):
        try:
            types[name] = _widen(types.get(name, dtype), plain_type(dtype))
        except Incompatible:
            faults[name] = Fault(f"it holds both {types[name]} and {dtype}")
            table = table.set_column(index, name, pa.nulls(len(table)))
    return table, faults


def _widen(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    """As `widen`, but bytes are no text, and an object is no list of one."""
    if pa.null() not in (one, other):
        for is_apart in (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_struct):
            if is_apart(plain_type(one)) != is_apart(other):
                raise Incompatible
    return widen(one, other)
