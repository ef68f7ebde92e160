"""JSON that is not one row a line: arrays of rows, data frames, and answers by id."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import pyarrow as pa

from saiten.infra.errors import InputError
from saiten.infra.quoting import private
from saiten.tasks.plan.layout import folded
from saiten.tasks.read.formats.json_cursor import Cursor
from saiten.tasks.read.formats.records import JsonRecords, Run
from saiten.tasks.read.formats.streams import Stream, TextSource

_BATCH_ROWS = 50_000


@dataclass(frozen=True)
class JsonDocument(JsonRecords, TextSource):
    key_of_rows: str | None
    """Where an outer object keeps the array of rows."""
    keyed: bool = False
    """Whether an outer object has a key for each row, whatever it looks like."""
    answer: str | None = None
    """If its keys are ids to join by, the column for values that are not rows themselves."""

    unit = "record"

    @staticmethod
    def open(stream: Stream, expected: Collection[str], answer: str | None) -> "JsonDocument":
        key = _key_of_rows(stream, expected)
        source = JsonDocument(stream.file, pa.schema([]), stream, key, answer=answer and "")
        if key or any(_has_expected(row, expected) for row in source.head()):
            return source
        keyed = replace(source, keyed=True)
        if _has_expected(next(keyed.runs(0), [(0, None)])[0][1], expected):
            return keyed
        return replace(keyed, answer=answer) if answer else source

    def pieces(self) -> Sequence[Self]:
        return [self]

    def runs(self, size: int) -> Iterator[Run]:
        cursor, run, start = Cursor(self.stream), [], 0
        for row in enumerate(self._values(cursor), 1):
            run.append(row)
            if cursor.parsed - start > size or len(run) == _BATCH_ROWS:
                yield run
                run, start = [], cursor.parsed
        yield from filter(None, [run])

    def _values(self, cursor: Cursor) -> Iterator[Any]:
        while mark := cursor.peek():
            if mark == "[":
                yield from cursor.elements()
            elif self.key_of_rows is not None:
                yield from self._rows_within(cursor)
            else:
                first, value = not cursor.parsed, cursor.value()
                cursor.parsed = 1  # a frame is in memory already, so only its rows count
                alone = first and not cursor.peek() and isinstance(value, dict)
                yield from self._rows_of_frame(value) if alone else [value]

    def _rows_within(self, cursor: Cursor) -> Iterator[Any]:
        """A later array of the same rows, such as another split, must not be passed over."""
        fields = None
        for key, rows in cursor.members():
            if key == self.key_of_rows:
                for row in rows:
                    fields = fields or (isinstance(row, dict) and row.keys())
                    yield row
            elif isinstance(row := next(rows, None), dict) and row.keys() == fields:
                keys = private(f"both {self.key_of_rows!r} and {key!r}", "two keys")  # or ids
                raise InputError(
                    f"{self} has rows under {keys}. Save those to score as a file of their own."
                )

    def _rows_of_frame(self, frame: dict[str, Any]) -> list[Any]:
        """A lone object as a data frame's `to_json` or `to_dict` writes it, or else as one row."""
        columns = list(frame.values())
        if self.answer:
            return [{"id": key, self.answer: value} for key, value in frame.items()]
        if isinstance(names := frame.get("columns"), list) and isinstance(frame.get("data"), list):
            named = (
                dict(zip(map(str, names), row, strict=False)) if isinstance(row, list) else row
                for row in frame["data"]
            )
            return list(named)
        if all(isinstance(c, list) and len(c) == len(columns[0]) for c in columns):
            return [dict(zip(frame, row, strict=True)) for row in zip(*columns, strict=True)]
        if not all(isinstance(column, dict) for column in columns):
            return [frame]
        alike = all(column.keys() == columns[0].keys() for column in columns)
        if self.keyed or (alike and all(map(str.isdigit, frame))):
            return columns if self.answer is None else [{"id": k} | row for k, row in frame.items()]
        return [{name: frame[name][n] for name in frame} for n in columns[0]] if alike else [frame]


def _has_expected(row: Any, expected: Collection[str]) -> bool:
    return isinstance(row, dict) and any(folded(name) in expected for name in row)


def _key_of_rows(stream: Stream, expected: Collection[str]) -> str | None:
    """The first array of objects that have an expected field, unless the outer object has one."""
    cursor, fallback = Cursor(stream), None
    for key, rows in cursor.members() if cursor.peek() == "{" else ():
        if folded(key) in expected:
            return None
        if isinstance(row := next(rows, None), dict) and key not in ("licenses", "categories"):
            if key == "annotations" or "sentences" in row or "paragraphs" in row:
                return key
            if key != "images" and _has_expected(row, expected):
                return key
            fallback = fallback or (key if key != "images" else None)
    return None if cursor.peek() else fallback
