"""A query on a DuckDB file."""

from contextlib import ExitStack, closing
from tempfile import TemporaryDirectory

import pyarrow as pa

from saiten.infra.platforms import Extra
from saiten.infra.threads import usable_cores
from saiten.tasks.read.databases.errors import failed, not_a_query, refused, require
from saiten.tasks.read.formats.spool import Batch, Batches

_EXTRA = Extra("duckdb", "duckdb")
_BATCH_ROWS = 1 << 14
_MEMORY = "1GB"
"""By itself, DuckDB keeps what it has read until most of the machine's memory is full. Sorts and
joins that need more than this go to a temporary folder."""
_THREADS = 4
"""Each thread needs its share of that memory."""


def duckdb_batches(path: str, sql: str) -> Batches:
    require(_EXTRA, path)
    import duckdb

    with ExitStack() as stack:
        config: dict[str, str | bool | int | float | list[str]] = {
            "memory_limit": _MEMORY,
            "threads": min(_THREADS, usable_cores()),
            "temp_directory": stack.enter_context(TemporaryDirectory(prefix="saiten-")),
            "autoinstall_known_extensions": False,
            "python_enable_replacements": False,
        }
        try:
            connection = stack.enter_context(closing(duckdb.connect(path, True, config)))
            connection.execute("SET enable_progress_bar = false")  # it draws on standard output
            # A read-only database would still let COPY write a file.
            kinds = [statement.type for statement in connection.extract_statements(sql)]
            if kinds != [duckdb.StatementType.SELECT]:
                raise not_a_query(path)
            rows = connection.sql(sql)
            # A JSON string loses its quotes, and an object or a list stays JSON text.
            casts = (
                f"#{number} ->> '$'" if str(dtype) == "JSON" else f"#{number}"
                for number, dtype in enumerate(rows.types, 1)
            )
            names, rows = rows.columns, rows.project(", ".join(casts))
        except duckdb.Error as error:
            raise refused(path, str(error)) from None
        try:
            for batch in rows.to_arrow_reader(_BATCH_ROWS):
                yield Batch(pa.table(batch.columns, names))
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            raise failed(path, str(error)) from None
