"""Opens rows that a Python caller passes: a whole frame, or batches that come one after another."""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from saiten.infra.buffers import plain
from saiten.infra.errors import InputError
from saiten.infra.storage.files import File
from saiten.tasks.read.formats.columnar import annotated
from saiten.tasks.read.formats.frame import Frame, as_table, has_columns
from saiten.tasks.read.formats.paths import with_paths
from saiten.tasks.read.formats.source import Source
from saiten.tasks.read.formats.spool import Batch, Batches, Spool, Spooled
from saiten.tasks.read.tables.collection import Collection, TableFile


def open_in_memory(data: Any, name: str, named: Sequence[str], stored: bool) -> Collection:
    """Only for a run that is `stored` is a frame hashed, to key its checkpoints."""
    is_stream = False
    if isinstance(data, Iterable) and not has_columns(data):
        items = iter(data)
        head = list(islice(items, 1))
        is_stream = any(_is_batch(first, isinstance(data, Sequence)) for first in head)
        data = chain(iter(head), items) if is_stream else [*head, *items]
    source: Source
    if is_stream:
        spool = Spool.of(name, _batches(data), {})
        source = Spooled.of(name, spool.schema(named), spool)
    else:
        source = _frame(data, name, named, stored)
    return Collection.of(name, [replace(TableFile.of(source), locations=frozenset([name]))])


def _frame(data: Any, name: str, named: Sequence[str], stored: bool) -> Frame:
    table, faults = as_table(data)
    if not table.num_rows:
        raise InputError(f"{name.capitalize()} has no rows to score.")
    schema = with_paths(annotated(table.schema, table.__len__), named)
    return Frame(
        File(name, table.nbytes, "" if stored else secrets.token_hex(16)), schema, table, faults
    )


def _is_batch(item: Any, listed: bool) -> bool:
    """A dict is a row if it stands in a list, or unless it holds only equally long arrays."""
    if isinstance(item, list):
        return any(isinstance(row, Mapping) for row in item[:1])
    if not isinstance(item, Mapping):
        return has_columns(item)
    lengths = set(map(_length, item.values()))
    return not listed and len(lengths) == 1 and None not in lengths


def _length(values: Any) -> int | None:
    is_single = isinstance(values, str | bytes | Mapping) or getattr(values, "ndim", 1) == 0
    return None if is_single or not hasattr(values, "__len__") else len(values)


def _batches(frames: Iterable[Any]) -> Batches:
    """Each is copied, as a generator may fill the same array again for its next batch."""
    for number, frame in enumerate(frames, 1):
        try:
            table, faults = as_table(frame)
        except InputError as error:
            raise InputError(
                f"Batch {number:,}: {error.message} If each dict is one row, pass them in a list."
            ) from None
        if table.num_rows:
            columns = [pa.concat_arrays([plain(column)]) for column in table.columns]
            yield Batch(
                pa.table(columns, table.column_names, metadata=table.schema.metadata), faults
            )
