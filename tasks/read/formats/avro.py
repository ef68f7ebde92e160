"""Avro's container files, as Kafka Connect, Spark and BigQuery write them.

Avro stores whole records, with unions and maps, so they become columns just as JSON's objects do.
"""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from saiten.infra.buffers import is_list
from saiten.infra.errors import InputError, SaitenError
from saiten.infra.platforms import Extra
from saiten.infra.quoting import private
from saiten.infra.storage.files import File
from saiten.tasks.read.formats import limits
from saiten.tasks.read.formats.columns import conform
from saiten.tasks.read.formats.jsonl import Chunk, JsonRecords
from saiten.tasks.read.formats.source import Wanted, shown

MAGIC = rb"Obj\x01"
_EXTRA = Extra("avro", "fastavro")
_CHUNK_ROWS = 1 << 14
_COMPRESSION_RATIO = 5
"""A guess, as a block tells only its compressed size."""


@dataclass(frozen=True)
class Avro(JsonRecords):
    declared: Mapping[str, pa.DataType]
    """The types that Python's values do not show: a float32, and a decimal's digits."""

    unit = "record"

    @staticmethod
    def open(file: File) -> "Avro":
        if not _EXTRA.installed():
            raise InputError(f"{shown(file)} needs the {_EXTRA.name!r} extra. {_EXTRA.remedy}")
        with _blocks(file) as blocks:
            return Avro(file, pa.schema([]), dict(_declared_types(blocks.writer_schema, "")))

    def estimated_bytes(self, wanted: Wanted) -> float:
        return self.file.size * _COMPRESSION_RATIO

    def chunks(self, size: int) -> Iterator[Chunk]:
        chunk: list[tuple[int, Any]] = []
        position, held = 1, 0
        with _blocks(self.file) as blocks:
            for block in blocks:
                chunk += enumerate(block, position)
                position, held = position + block.num_records, held + block.size
                if held * _COMPRESSION_RATIO >= size or len(chunk) >= _CHUNK_ROWS:
                    yield chunk
                    chunk, held = [], 0
        yield chunk

    def batches(self, wanted: Wanted) -> Iterator[pa.Table]:
        for table in super().batches(wanted):
            for index, name in enumerate(table.column_names):
                if name in self.declared:
                    table = table.set_column(index, name, conform(table[name], self.declared[name]))
            yield table


@contextmanager
def _blocks(file: File) -> Iterator[Any]:
    from fastavro import block_reader

    with file.open() as stored:
        try:
            yield block_reader(io.BufferedReader(pa.PythonFile(stored, "r"), limits.MIB))
        except (SaitenError, MemoryError):
            raise
        except Exception as error:  # each codec has errors of its own
            raise InputError(
                f"{shown(file)} cannot be read as Avro{private(f': {error}'.rstrip('.: '))}. "
                "It may be cut off or damaged: write or copy it again."
            ) from None


def _declared_types(schema: Any, name: str) -> Iterator[tuple[str, pa.DataType]]:
    """The floats and decimals within an Avro schema, by their paths."""
    if isinstance(schema, list):
        branches = [branch for branch in schema if branch != "null"]
        schema = branches[0] if len(branches) == 1 else None
    schema = schema if isinstance(schema, dict) else {"type": schema}
    if schema["type"] == "float":
        yield name, pa.float32()
    elif schema.get("logicalType") == "decimal" and schema["precision"] <= 38:
        yield name, pa.decimal128(schema["precision"], schema.get("scale", 0))
    elif schema["type"] == "array":
        for path, dtype in _declared_types(schema["items"], name):
            if path == name and not is_list(dtype):
                yield name, pa.large_list(dtype)
    elif schema["type"] == "record":
        for field in schema["fields"]:
            yield from _declared_types(field["type"], f"{name}.{field['name']}".removeprefix("."))
