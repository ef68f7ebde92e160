"""Opens the rows of `--sql` as a collection: one query on each database, for each day."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from saiten.infra.buffers import is_text, plain
from saiten.infra.errors import InputError
from saiten.infra.hashing import digest
from saiten.infra.storage import files
from saiten.infra.storage.filesystems import absolute, is_local, is_postgres
from saiten.tasks.read.databases.duckdb import duckdb_batches
from saiten.tasks.read.databases.postgres import postgres_batches
from saiten.tasks.read.databases.sqlite import sqlite_batches
from saiten.tasks.read.formats.lists import read_lists
from saiten.tasks.read.formats.registry import SQLITE, database_in
from saiten.tasks.read.formats.source import POSITION, Wanted
from saiten.tasks.read.formats.spool import Batches, Spool, Spooled
from saiten.tasks.read.tables.collection import Collection, TableFile
from saiten.tasks.settings.sections import Reading

_LAST_SEMICOLON = re.compile(r";(?:\s|--[^\n']*+)*+\Z")
"""It must go, with any comments after it, for the query to stand within another."""


@dataclass(frozen=True)
class QueryRows(Spooled):
    """SQLite has no lists, and the others often keep them as JSON, so a text may spell one."""

    def batches(self, wanted: Wanted) -> Iterator[pa.Table]:
        return (self._with_lists(table, wanted) for table in super().batches(wanted))

    def _with_lists(self, table: pa.Table, wanted: Wanted) -> pa.Table:
        def locate(row: int) -> str:
            return self.locate(table[POSITION][row].as_py())

        for index, (name, uses) in enumerate(wanted.items()):
            if is_text(table[name].type):
                cells = read_lists(plain(table[name]), uses, name, locate)
                table = table.set_column(index, name, cells)
        return table


def open_queries(
    settings: Reading, days: Sequence[Reading], named: Sequence[str]
) -> tuple[Collection, list[Reading]]:
    """Starts the first query, whose columns any others must have too. Those wait for their turn.

    The days of a window are told apart by their locations, and may all query one database. So they
    come back with a location for each of their queries.
    """
    queries = {_location(at, day): (at, day) for day in days or [settings] for at in day.input}
    spools: dict[str, tuple[str, Spool]] = {}
    types: dict[str, pa.DataType] = {}
    for location, (database, day) in queries.items():
        url = absolute(database)
        name = f"the query on {database}"
        name += f" for day {days.index(day) + 1} of the window" if days and len(queries) > 1 else ""
        sql = _LAST_SEMICOLON.sub("", day.sql or "").strip()
        spool = Spool.of(name, _batches(database, url, sql), types)
        spools[location] = url, spool
    schema = next(iter(spools.values()))[1].schema(named)
    members = [
        replace(TableFile.of(QueryRows.of(url, schema, spool)), locations=frozenset([location]))
        for location, (url, spool) in spools.items()
    ]
    located = [
        day.model_copy(update={"input": tuple(_location(at, day) for at in day.input)})
        for day in days
    ]
    return Collection.of(f"the query on {settings.input[0]}", members), located


def _location(database: str, day: Reading) -> str:
    return f"{absolute(database)}#{digest(day.sql)}"


def _batches(location: str, url: str, sql: str) -> Batches:
    if not sql:
        raise InputError('--sql is empty. Give a query, such as "SELECT * FROM predictions".')
    if is_postgres(url):
        return postgres_batches(url, sql)
    if not is_local(url):
        raise InputError(
            f"--sql needs postgresql://, or an SQLite or DuckDB file on this machine, and "
            f"{location} is neither. Copy a database here, or filter other files with --where."
        )
    if (file := files.stat(url)) is None and not files.find(url):
        if "@" in location:  # it may be USER:PASSWORD@HOST, and the error is stored and posted
            raise InputError(
                "The input of --sql is no file. For a server, write "
                "postgresql://USER@HOST:PORT/DATABASE, and give the password in PGPASSWORD."
            )
        raise InputError(f"{location} does not exist. Check the path.")
    if (database := file and database_in(file)) is None:
        raise InputError(
            f"--sql needs postgresql://, or an SQLite or DuckDB file, and {location} is neither. "
            "For other files, filter rows with --where, and make columns with --column."
        )
    return (sqlite_batches if database == SQLITE else duckdb_batches)(url, sql)
