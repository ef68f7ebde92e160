"""JSON Lines. Arrow parses runs of lines that fit the types seen so far, and Python any others."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.json as arrow_json

from saiten.infra.buffers import is_list, plain
from saiten.tasks.read.formats.columns import types_of
from saiten.tasks.read.formats.paths import Steps, pick, steps_of
from saiten.tasks.read.formats.records import DECODER, JsonRecords, Run, not_json
from saiten.tasks.read.formats.source import POSITION, Wanted
from saiten.tasks.read.formats.streams import TextSource


@dataclass(frozen=True)
class JsonLines(JsonRecords, TextSource):
    def runs(self, size: int) -> Iterator[Run]:
        return (self._parsed(first, text) for first, text in self.stream.lines(size))

    def batches(self, wanted: Wanted) -> Iterator[pa.Table]:
        types = {name: types_of(self.schema).get(name, pa.null()) for name in wanted}
        for first, text in self.stream.lines():
            table = self._as_expected(first, text, types) or self._table(
                self._parsed(first, text), wanted
            )
            types = types_of(table.drop_columns(POSITION).schema)
            yield table

    def _as_expected(
        self, first: int, text: bytes, types: Mapping[str, pa.DataType]
    ) -> pa.Table | None:
        """None unless every line is empty, or an object whose wanted fields have these types."""
        data = np.frombuffer(text, np.uint8)
        ends = np.flatnonzero(data == ord("\n"))
        starts = np.append(0, ends[:-1] + 1)
        lines = np.flatnonzero(ends - starts > (data[starts] == ord("\r")))
        if len(lines) and types and (data[starts[lines]] == ord("{")).all():
            with suppress(pa.ArrowInvalid, pa.ArrowTypeError):
                ways = {name: steps_of(self.schema, name) or (name,) for name in types}
                fields = [pa.schema(_holding(ways[name], types[name])) for name in types]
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

    def _parsed(self, first: int, text: bytes) -> Run:
        run = []
        for number, padded in enumerate(text.decode().split("\n"), first):
            try:
                if line := padded.strip(" \t\r\ufeff\x1a"):
                    run.append((number, DECODER.decode(line)))
            except (ValueError, RecursionError) as error:
                raise not_json(
                    self.locate(number), error, line[getattr(error, "pos", 0) :]
                ) from None
        return run


def _holding(steps: Steps, dtype: pa.DataType) -> pa.DataType:
    """The type in which Arrow's parser finds a value of `dtype` at these steps."""
    if steps:
        inner = _holding(steps[1:], dtype)
        if isinstance(steps[0], str):
            return pa.struct({steps[0]: inner})
        if inner != pa.null():
            return pa.list_(inner)
    elif is_list(dtype):
        return _holding((0,), dtype.value_type)
    elif not pa.types.is_struct(dtype):
        return dtype
    raise pa.ArrowTypeError("Arrow drops new fields of an object, and miscounts lists of nulls")
