"""A query on PostgreSQL, through ADBC, which streams the server's binary COPY as Arrow."""

import os
import re
from contextlib import ExitStack, closing, suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import is_list
from saiten.infra.errors import RunError
from saiten.infra.platforms import Extra
from saiten.tasks.read.databases.errors import failed, not_a_query, refused, require
from saiten.tasks.read.formats.spool import PART_BYTES, Batch, Batches

_EXTRA = Extra("postgres", "adbc_driver_postgresql")
_CONNECT_SECONDS = 30
"""By itself, libpq waits for a silent host without end."""
_CASTS = {
    # A JSON string loses its quotes, and an object or a list stays JSON text.
    **dict.fromkeys(["json", "jsonb"], "{} #>> '{{}}'"),
    **dict.fromkeys(["_json", "_jsonb", "record", "_record"], "to_jsonb({})::text"),
    **dict.fromkeys(["uuid", "bpchar", "interval", "numeric"], "{}::text"),
    **dict.fromkeys(["_uuid", "_bpchar", "_interval"], "{}::text[]"),
    "_numeric": "{}::float8[]",
    "money": "{}::numeric::float8",
    # Arrow has no infinite times.
    **dict.fromkeys(["date", "timestamp", "timestamptz"], "CASE WHEN isfinite({0}) THEN {0} END"),
}
"""What the server makes of the types that would otherwise arrive in a form that no metric reads."""


def postgres_batches(url: str, sql: str) -> Batches:
    require(_EXTRA, url)
    from adbc_driver_postgresql import dbapi

    with ExitStack() as stack:
        try:
            connection = stack.enter_context(closing(dbapi.connect(_with_timeout(url))))
            cursor = stack.enter_context(connection.cursor())
            cursor.execute("SET TRANSACTION READ ONLY")
            if not (schema := cursor.adbc_execute_schema(sql)):
                raise not_a_query(url)
            cursor.adbc_execute_schema(query := _with_casts(sql, schema))
        except dbapi.Error as error:
            raise refused(url, _words(error)) from None
        try:
            limit = {"adbc.postgresql.batch_size_hint_bytes": str(PART_BYTES // 4)}
            cursor.adbc_statement.set_options(**limit)
            cursor.execute(query)
            for batch in cursor.fetch_record_batch():
                pairs = zip(schema, batch.columns, strict=True)
                columns = [_numbers(c) if _type(f) == "numeric" else c for f, c in pairs]
                yield Batch(pa.table(columns, schema.names))
        except (dbapi.Error, OSError, pa.ArrowException) as error:
            if _answers(connection):
                raise failed(url, _words(error)) from None
            raise RunError(
                f"The connection to {url} was lost before the last row, so nothing is scored. "
                f"Run again. The driver says: {_words(error)}"
            ) from None


def _with_timeout(url: str) -> str:
    if "connect_timeout=" in url or "PGCONNECT_TIMEOUT" in os.environ:
        return url
    return f"{url}{'&' if '?' in url else '?'}connect_timeout={_CONNECT_SECONDS}"


def _with_casts(sql: str, schema: pa.Schema) -> str:
    """The query within another. The server also refuses a statement that writes, once it is."""
    names = [f"c{number}" for number in range(len(schema))]
    casts = [_cast(field).format(name) for name, field in zip(names, schema, strict=True)]
    return f"SELECT {', '.join(casts)} FROM (\n{sql}\n) AS query ({', '.join(names)})"


def _type(field: pa.Field) -> str:
    return field.metadata[b"POSTGRESQL:type"].decode()


def _cast(field: pa.Field) -> str:
    """A type that the driver does not know, such as inet or pgvector's, is read as its text."""
    if cast := _CASTS.get(_type(field)):
        return cast
    if "arrow.opaque" not in str(field.type):
        return "{}"
    if is_list(field.type):
        return "{}::text[]"
    return _CASTS["record"] if pa.types.is_struct(field.type) else "{}::text"


def _numbers(texts: pa.Array) -> pa.Array:
    """NUMERIC as integers or floats. Integers too long for 64 bits are ids, and stay text."""
    whole = pc.replace_substring_regex(texts, r"\.0*$", "")
    with suppress(pa.ArrowInvalid):
        return whole.cast(pa.int64())
    if pc.all(pc.match_substring_regex(whole, r"^-?\d+$")).as_py():
        return whole
    return texts.cast(pa.float64())


def _answers(connection: Any) -> bool:
    """Whether the server is still there. The errors of a stream have no code that would tell."""
    from adbc_driver_postgresql import dbapi

    with suppress(dbapi.Error):
        connection.rollback()
        return True
    return False


def _words(error: Exception) -> str:
    """The server's message, without the driver's prefixes and its copy of the query."""
    message = str(error).partition("Query was:")[0]
    return re.sub(r"\A.*?(?:(?:ERROR|FATAL): +|Failed to connect: )", "", message, count=1).strip()
