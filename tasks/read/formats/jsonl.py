"""JSON Lines, and what all JSON formats share: turning parsed objects into Arrow columns."""

import json
import re
from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import Any, Self
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.json as arrow_json

from saiten.infra.buffers import is_list, offsets_of, plain
from saiten.infra.errors import InputError
from saiten.infra.quoting import private
from saiten.tasks.read.formats import limits, streams
from saiten.tasks.read.formats.columns import TEXT, Incompatible, types_of
from saiten.tasks.read.formats.paths import (
    DECODER,
    EACH,
    Steps,
    addressable,
    pick,
    steps_of,
    value_at,
)
from saiten.tasks.read.formats.source import POSITION, Source, Use, Wanted
from saiten.tasks.read.formats.streams import TextSource

Record = dict[str, Any]
Chunk = Sequence[tuple[int, Any]]
"""Consecutive values, each with its position."""


@dataclass(frozen=True)
class JsonRecords(Source):
    """A file with a JSON object for each row. A subclass says how to find the objects."""

    open_ended = True
    enters_cells = True

    @abstractmethod
    def chunks(self, size: int) -> Iterator[Chunk]:
        """The parsed rows, from about `size` bytes of the file at a time."""

    def head(self) -> list[Record]:
        size = min(streams.HEAD_BYTES, streams.BLOCK_BYTES)
        return self._objects(next(filter(None, self.chunks(size)), []))

    def with_schema(self, sought: Sequence[str] = ()) -> Self:
        """Infers the columns from the first rows, and from the first that has each `sought` one."""
        records, later = self.head(), chain.from_iterable(self.chunks(streams.BLOCK_BYTES))
        while sought := [n for n in sought if all(value_at(r, n) is None for r in records)]:
            having = (r for _, r in later if any(value_at(r, name) is not None for name in sought))
            if (record := next(having, None)) is None:
                break
            records.append(record)
        return replace(self, schema=addressable(_lenient_type(records, 0) if records else []))

    def batches(self, wanted: Wanted) -> Iterator[pa.Table]:
        return (self._table(chunk, wanted) for chunk in self.chunks(streams.BLOCK_BYTES))

    def _table(self, chunk: Chunk, wanted: Wanted) -> pa.Table:
        def locate(row: int) -> str:
            return self.locate(chunk[row][0])

        records, paths, columns = self._objects(chunk), self.cell_paths(wanted), {}
        for name, uses in wanted.items():
            if path := paths.get(name):
                values = [path.value_in(value_at(record, path.column)) for record in records]
                columns[name] = column_within(values, name, uses, locate)
            else:
                values = list(map(value_at if "." in name else dict.get, records, repeat(name)))
                columns[name] = column_of(values, name, uses, locate)
        return pa.table(columns | {POSITION: pa.array([row[0] for row in chunk], pa.int64())})

    def _objects(self, chunk: Chunk) -> list[Record]:
        for position, value in chunk:
            if not isinstance(value, dict):
                raise InputError(
                    f"{self.locate(position)}: this is not a JSON object. "
                    'Write each row as {"prediction": ...}, or pass --format text for plain lines.'
                )
        return [record for _, record in chunk]


def not_json(where: str, error: ValueError | RecursionError, rest: str) -> InputError:
    """`rest` is the text from where the parser stopped."""
    if isinstance(error, RecursionError):
        return InputError(f"{where}: values are {_TOO_DEEP}")
    if rest.startswith(streams.CODE_FENCE):
        return streams.code_fence(where)
    problem = getattr(error, "msg", "A number is too long").removesuffix(" at")
    if rest.startswith(("//", "/*", "#")):
        problem = "JSON has no comments"
    elif rest.startswith(("}", "]")) and "property name" in problem:
        problem = "No comma may follow the last field"
    elif rest.startswith(("'", "\u201c")):
        problem = "Text needs straight double quotes"
    return InputError(
        f"{where}: this is not valid JSON ({problem}{private(f' at {rest[:20]!r}')}). "
        "Correct it or, if the file is cut off, write it again."
    )


def takes_maps(uses: frozenset[Use]) -> bool:
    return bool(uses) and all(use.maps for use in uses)


def as_document(value: Any) -> str | None:
    """A value as JSON text. A text is taken to be that already."""
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, default=str)


def column_of(
    values: Sequence[Any], name: str, uses: frozenset[Use], locate: Callable[[int], str]
) -> pa.Array:
    """The values in the narrowest type that holds them all. An error names the first misfit."""

    def fails(row: int) -> bool:
        try:
            return _to_array(values[: row + 1]) is None
        except Incompatible:
            return True

    if any(use.documents for use in uses):
        values = list(map(as_document, values))
    elif takes_maps(uses):
        values = [_entries(value) if isinstance(value, dict) else value for value in values]
    try:
        return _to_array(values)
    except Incompatible as error:
        where = locate(bisect_left(range(len(values)), True, key=fails))
        raise InputError(f"{where}: in column {name!r}, values are {error}") from None


def column_within(
    values: Sequence[Any], name: str, uses: frozenset[Use], locate: Callable[[int], str]
) -> pa.Array:
    """As `column_of`, for what was found within cells. A model may have written anything there, so
    an object or a list that the column's uses do not take stays JSON text, and ends no run.

    Labels are text, as only among text is a missing label a wrong answer and not an invalid one.
    """
    takes_lists = all(use.lists for use in uses)
    are_labels = any(use.takes_floats and not (use.numeric or use.text) for use in uses)

    def flat(value: Any) -> Any:
        if isinstance(value, dict | list):
            return as_document(value)
        return _as_text(value) if are_labels and value is not None else value

    if not (takes_maps(uses) or any(use.documents for use in uses)):
        values = [[*map(flat, v)] if takes_lists and type(v) is list else flat(v) for v in values]
    return column_of(values, name, uses, locate)


_TOO_DEEP = f"nested deeper than the limit of {limits.NESTING} levels. Flatten them."
_TOO_WIDE = (
    f"objects with more than the limit of {limits.FIELDS:,} keys. Name a field, or store lists."
)
_MIXED = "objects in some rows only. Give it one type, or name a field within it."


def _to_array(values: Sequence[Any], level: int = 0) -> pa.Array:
    """Agrees with `columns.widen`, so that it cannot matter where batches are cut."""
    if level > limits.NESTING:
        raise Incompatible(_TOO_DEEP)
    classes = set(map(type, values)) - {type(None)}
    if classes.isdisjoint([list, dict]):
        return _scalars(values, classes)
    nulls = pa.array([value is None for value in values], pa.bool_())
    if list in classes:
        lists = _as_lists(values)
        offsets = offsets_of(np.fromiter(map(len, lists), np.int64, len(lists)))
        items = _to_array(list(chain.from_iterable(lists)), level + 1)
        return pa.LargeListArray.from_arrays(offsets, items, mask=nulls)
    if len(classes) > 1:
        raise Incompatible(_MIXED)
    names = list(dict.fromkeys(chain.from_iterable(filter(None, values)))) or [""]
    if len(names) > limits.FIELDS:
        raise Incompatible(_TOO_WIDE)
    fields = [_to_array([(v or {}).get(name) for v in values], level + 1) for name in names]
    return pa.StructArray.from_arrays(fields, list(map(_as_text, names)), mask=nulls)


def _lenient_type(values: Sequence[Any], level: int) -> pa.DataType:
    """A type for the schema. It never fails, as the column may be one that nobody reads."""
    if level > limits.NESTING:
        return pa.null()
    if objects := [value for value in values if isinstance(value, dict)]:
        names = list(dict.fromkeys(chain.from_iterable(objects)))[: limits.FIELDS]
        columns = {_as_text(name): [o[name] for o in objects if name in o] for name in names}
        return pa.struct({name: _lenient_type(v, level + 1) for name, v in columns.items()})
    if list not in map(type, values):
        return _to_array(values).type
    items = _lenient_type(list(chain.from_iterable(_as_lists(values))), level + 1)
    return pa.null() if items == pa.null() and level > 1 else pa.large_list(items)


def _as_lists(values: Sequence[Any]) -> list[list[Any]]:
    return [v if isinstance(v, list) else [] if v is None else [v] for v in values]


def _entries(mapping: Record) -> list[Record]:
    """An object whose keys are data, such as document ids, as a list of keys and values."""
    if mapping.keys() == {"id", "grade"}:
        return [mapping]
    return [{"key": key, "value": value} for key, value in mapping.items()]


def _scalars(values: Sequence[Any], classes: set[type]) -> pa.Array:
    with suppress(OverflowError, UnicodeEncodeError):
        if len(classes) < 2 and UUID not in classes:  # Avro has those
            return pa.array(values, {str: TEXT, int: pa.int64()}.get(next(iter(classes), bool)))
        if classes <= {bool, int, float}:
            number = float if float in classes else int
            return _scalars([None if v is None else number(v) for v in values], {number})
    return pa.array([None if value is None else _as_text(value) for value in values], TEXT)


def _as_text(value: Any) -> str:
    """Replaces half a surrogate pair, as from a cut emoji, which JSON can hold and UTF-8 cannot."""
    if isinstance(value, str):
        return re.sub("[\ud800-\udfff]", "\ufffd", value)
    return str(pa.scalar(value).cast(TEXT) if isinstance(value, float) else value).lower()


@dataclass(frozen=True)
class JsonLines(JsonRecords, TextSource):
    """Arrow parses the blocks whose lines fit the types seen so far, and Python any others."""

    def chunks(self, size: int) -> Iterator[Chunk]:
        return (self._parse_lines(first, text) for first, text in self.stream.lines(size))

    def batches(self, wanted: Wanted) -> Iterator[pa.Table]:
        types = {name: types_of(self.schema).get(name, pa.null()) for name in wanted}
        documents = [name for name, uses in wanted.items() if any(u.documents for u in uses)]
        needs_python = self.cell_paths(wanted) or any(types[name] != TEXT for name in documents)
        for first, text in self.stream.lines():
            table = None if needs_python else self._read_with_arrow(first, text, types)
            table = table or self._table(self._parse_lines(first, text), wanted)
            types = types_of(table.drop_columns(POSITION).schema)
            yield table

    def _read_with_arrow(
        self, first: int, text: bytes, types: Mapping[str, pa.DataType]
    ) -> pa.Table | None:
        """The fast path. Gives None unless each line is empty, or an object with these types."""
        data = np.frombuffer(text, np.uint8)
        ends = np.flatnonzero(data == ord("\n"))
        starts = np.append(0, ends[:-1] + 1)
        lines = np.flatnonzero(ends - starts > (data[starts] == ord("\r")))
        if len(lines) and types and (data[starts[lines]] == ord("{")).all():
            with suppress(pa.ArrowInvalid, pa.ArrowTypeError):
                paths = {name: steps_of(self.schema, name) or (name,) for name in types}
                fields = [pa.schema(_enclosing_type(paths[name], types[name])) for name in types]
                table = arrow_json.read_json(
                    pa.BufferReader(text),
                    arrow_json.ReadOptions(use_threads=False, block_size=len(text)),
                    arrow_json.ParseOptions(pa.unify_schemas(fields), None, "ignore"),
                )
                if len(table) == len(lines) and all(
                    n in self.schema.names or "." not in n for n in types
                ):
                    columns = {n: plain(c) for n, c in pick(table, types).items()}
                    return pa.table(columns | {POSITION: first + lines})
        return None

    def _parse_lines(self, first: int, text: bytes) -> Chunk:
        chunk = []
        for number, padded in enumerate(text.decode().split("\n"), first):
            try:
                if line := padded.strip(" \t\r\ufeff\x1a"):
                    chunk.append((number, DECODER.decode(line)))
            except (ValueError, RecursionError) as error:
                raise not_json(
                    self.locate(number), error, line[getattr(error, "pos", 0) :]
                ) from None
        return chunk


def _enclosing_type(steps: Steps, dtype: pa.DataType) -> pa.DataType:
    """The type in which Arrow's parser finds a value of `dtype` at these steps."""
    if steps:
        is_last_each = steps[0] is EACH and EACH not in steps[1:] and is_list(dtype)
        inner = _enclosing_type(steps[1:], dtype.value_type if is_last_each else dtype)
        if isinstance(steps[0], str):
            return pa.struct({steps[0]: inner})
        if inner != pa.null():
            return pa.list_(inner)
    elif is_list(dtype):
        return _enclosing_type((0,), dtype.value_type)
    elif not pa.types.is_struct(dtype):
        return dtype
    raise pa.ArrowTypeError("Arrow drops new fields of an object, and miscounts lists of nulls")
