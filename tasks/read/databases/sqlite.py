"""A query on an SQLite file. Any cell may have any type, so values widen as those of JSON do."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import pyarrow as pa

from saiten.tasks.read.databases.errors import failed, not_a_query, refused
from saiten.tasks.read.formats.frame import Fault
from saiten.tasks.read.formats.jsonl import column_of
from saiten.tasks.read.formats.spool import Batch, Batches

_BATCH_ROWS = 2048
_LOCK_SECONDS = 30
"""How long to wait for a writer that has locked the file."""


def sqlite_batches(path: str, sql: str) -> Batches:
    address = f"{Path(path).as_uri()}?mode=ro"
    try:
        connection = sqlite3.connect(address, _LOCK_SECONDS, uri=True, check_same_thread=False)
    except sqlite3.Error as error:
        raise refused(path, str(error)) from None
    with closing(connection):
        connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # ATTACH and VACUUM INTO make files
        try:
            connection.execute(f"EXPLAIN {sql}")
        except sqlite3.Error as error:
            raise refused(path, str(error)) from None
        try:
            cursor = connection.execute(sql)
            if cursor.description is None:
                raise not_a_query(path)
            names = [column[0] for column in cursor.description]
            while rows := cursor.fetchmany(_BATCH_ROWS):
                yield _batch(names, rows)
        except sqlite3.Error as error:
            raise failed(path, str(error)) from None


def _batch(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> Batch:
    columns, faults = [], {}
    for name, values in zip(names, zip(*rows, strict=True), strict=True):
        classes = set(map(type, values)) - {type(None)}
        if bytes in classes and len(classes) > 1:
            faults[name] = Fault("only some of its values are BLOBs")
            values = (None,) * len(rows)
        columns.append(column_of(values, name, frozenset(), str))
    return Batch(pa.table(columns, names), faults)
